"""The manual's pages, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS]
# The line below an example that cannot run, which goes on to say why. It is in italics, or a comment.
NOT_RUN = ("*Not run by the tests: ", "<!-- Not run by the tests: ")


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    # The paragraph above it.
    introduction: str
    runs: bool

    @property
    def file(self):
        """The last file that the introduction names."""
        names = re.findall(r"`([\w./-]+\.(?:toml|jsonl?|yaml|md|py))`", self.introduction)
        return names[-1] if names else None


def name_of(page):
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


def examples_in(page):
    text = page.read_text()
    return [
        Example(
            language=block[1],
            code=block[2],
            introduction=text[: block.start()].rstrip().rpartition("\n\n")[2],
            runs=not text[block.end() :].lstrip().startswith(NOT_RUN),
        )
        for block in re.finditer(r"^```(\w+)\n(.*?)^```", text, re.S | re.M)
    ]
