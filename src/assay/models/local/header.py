"""Read a model's context length from its GGUF header.

`gguf.GGUFReader` takes seconds, since it builds an array for every token of the vocabulary. This key comes before them.
"""

import re
import struct
from pathlib import Path

SEARCHED_BYTES = 1 << 20

# A key, the type code of a 32-bit unsigned integer, and its value.
_CONTEXT_LENGTH = re.compile(rb"\.context_length\x04\x00\x00\x00(.{4})", re.DOTALL)


def trained_window(weights: Path) -> int | None:
    with weights.open("rb") as stream:
        found = _CONTEXT_LENGTH.search(stream.read(SEARCHED_BYTES))
    return struct.unpack("<I", found[1])[0] if found else None
