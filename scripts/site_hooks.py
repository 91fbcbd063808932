"""Fill in the site's API reference from what the package exports, so that it cannot fall behind."""

import inspect
import re
from pathlib import Path

import assay
import assay.testing

MARK = "<!-- exports -->"
DOCS = Path(__file__).parents[1] / "docs"


def on_page_markdown(markdown, **_):
    if MARK not in markdown:
        return markdown
    manual = "".join(page.read_text() for page in DOCS.rglob("*.md"))
    sections = [
        f"## {module.__name__}\n\n" + "\n".join(_entry(module, name, manual) for name in module.__all__)
        for module in (assay, assay.testing)
    ]
    return markdown.replace(MARK, "\n".join(sections))


def _entry(module, name, manual):
    """An attribute or method of a class with behaviour is public only if the manual names it."""
    export, options = getattr(module, name), ""
    if name in ("Agent", "Coder", "Turn", "McpServers"):
        members = [member for member, _ in inspect.getmembers(export) if not member.startswith("_")]
        members += getattr(export, "__dataclass_fields__", ())
        named = [member for member in dict.fromkeys(members) if re.search(rf"[`.]{member}\b", manual)]
        options = f"    options:\n      members: {named}\n"
    return f"::: {module.__name__}.{name}\n{options}"
