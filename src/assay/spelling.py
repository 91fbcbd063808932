"""Text that looks the same and is stored differently.

macOS has stored `é` as `e` and an accent, and names screenshots with a narrow no-break space. A model sees neither.
"""

import os
import re
import unicodedata
from pathlib import Path

_SPACES = "[\u00a0\u2000-\u200a\u202f\u205f\u3000]"
# A character with what combines with it: accents, Japanese voicing marks and the later parts of a Hangul syllable.
_CLUSTER = "(?s).[\u0300-\u036f\u0483-\u0489\u1160-\u11ff\u1dc0-\u1dff\u3099\u309a]*"


def folded(text: str) -> str:
    """One spelling for all that look alike."""
    return text if text.isascii() else re.sub(_SPACES, " ", unicodedata.normalize("NFC", text))


def forms(text: str) -> list[str]:
    """The text as written, composed and decomposed, without repeats."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def clusters(text: str) -> list[str]:
    return re.findall(_CLUSTER, text)


def as_stored(root: Path, path: Path) -> Path:
    """A path below `root`, with each name that does not exist replaced by the only one there that looks the same."""
    if not path.is_relative_to(root) or not re.search(r"[^!-~]", str(relative := path.relative_to(root))):
        return path
    stored = root
    for name in relative.parts:
        if not os.path.lexists(stored / name):
            try:
                wanted = folded(name)
                alike = [entry for entry in os.listdir(stored) if folded(entry) == wanted]
            except (OSError, ValueError):
                alike = []
            name = alike[0] if len(alike) == 1 else name
        stored /= name
    return stored
