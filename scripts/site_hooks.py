"""Adapt the manual's pages to the site, and fill in the API reference from what the package exports."""

import re
from pathlib import Path

import assay
import assay.testing

MARK = "<!-- exports -->"
DOCS = Path(__file__).parents[1] / "docs"


def on_page_markdown(markdown, **_):
    # GitHub needs a bar escaped in a table's code, and here the backslash would show.
    markdown = re.sub(r"^\|.*", lambda row: row[0].replace("\\|", "|"), markdown, flags=re.M)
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
        members = list(getattr(export, "__dataclass_fields__", ()))
        members += (member for base in export.__mro__ for member in vars(base) if not member.startswith("_"))
        named = [member for member in dict.fromkeys(members) if re.search(rf"[`.]{member}\b", manual)]
        options = f"    options:\n      members: {named}\n"
    return f"::: {module.__name__}.{name}\n{options}"
