"""Bytes to text and back again without loss."""

import codecs
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from assay.errors import UsageError

MAX_TEXT_BYTES = 1_000_000
SAMPLE_BYTES = 64 * 1024

# What the detector chooses from.
LEGACY_ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "cp950", "euc_jp", "koi8_r", "cp1253")
# Used only where a file names one, as Python and XML files may.
DECLARED_ENCODINGS = (
    *("iso8859-1", "iso8859-2", "iso8859-5", "iso8859-7", "iso8859-9", "iso8859-15", "cp1254", "cp1255", "cp1256"),
    *("mac-roman", "koi8-r", "shift_jis", "gb2312", "gbk", "big5", "euc_kr", *LEGACY_ENCODINGS),
)
_WESTERN = "cp1252"
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DECLARATION = re.compile(rb"""(?:[^\n]*\n)??[ \t]*(?:#|<\?xml)[^\n]*?coding[:=][ \t]*["']?([\w.-]+)""")
_CONTROLS = bytes([*range(7), *range(14, 26), *range(28, 32)])
# Slow to compile, and of no use for ASCII, so it is left to the cache of `re`.
_UNDECODED = "[\ud800-\udfff]"


@dataclass(frozen=True)
class Text:
    """`encode(text)` gives back the very bytes. A byte that the encoding does not define is a lone surrogate."""

    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    @property
    def wide(self) -> bool:
        return self.encoding.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.wide else "surrogateescape"

    @property
    def newline(self) -> str:
        """The usual line ending. A bare CR ends lines only in a file that has no LF."""
        feeds = self.text.count("\n")
        if not feeds:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if self.text.count("\r\n") * 2 > feeds else "\n"

    @property
    def plain(self) -> str:
        """The text as a model should see it: LF line endings, and nothing that cannot be sent."""
        if "\r" not in self.text:
            return sendable(self.text)
        return sendable(self.text.replace("\r\n" if "\n" in self.text else "\r", "\n"))

    def encode(self, text: str) -> bytes:
        """Other text, saved the way that this was. Raises UnicodeEncodeError."""
        return self.bom + text.encode(self.encoding, self.errors)


def decode(data: bytes, partial: bool = False) -> Text | None:
    """The text in some bytes, or None if they are binary. `partial` says that they are only the start of a file."""
    for bom, encoding in _BOMS.items():
        if data.startswith(bom) and (found := _lossless(data, encoding, bom, partial)):
            return None if "\0" in found.text[:SAMPLE_BYTES] else found
    sample = data[:SAMPLE_BYTES]
    # Real text may hold the odd control character, even a NUL.
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if b"\0" in sample and controls * 50 > len(sample):
        return _unmarked_utf16(data, partial)
    declared = _declared_encoding(data)
    utf8 = _lossless(data, "utf-8", b"", partial)
    # ASCII fits every encoding, so only a declaration says how new text must be saved.
    if utf8 and (not declared if data.isascii() else _mostly_valid(utf8.text)):
        return utf8
    if b"\0" in sample or controls * 20 > len(sample):
        return None
    return (
        (declared and _lossless(data, declared, b"", partial))
        or _lossless(data, _detected_encoding(data), b"", partial)
        or _lossless(data, _WESTERN, b"", partial)
    )


def read_text(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> str:
    """A settings or instructions file, however it was saved, with LF line endings. Raises UsageError."""
    # DOS editors end a file with Ctrl-Z.
    return decode_file(path, limit).plain.removesuffix("\x1a")


def decode_file(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> Text:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(f"{path} is not a regular file. Replace it with a text file.")
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > limit else file.read(limit + 1) or b""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.") from None
    if max(size, len(data)) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes. Shorten it.")
    if (found := decode(data)) is None:
        raise UsageError(f"{path} is not text. Save it as UTF-8.")
    return found


def sendable(text: str) -> str:
    """Text in which each undecodable byte is U+FFFD."""
    return text if text.isascii() else re.sub(_UNDECODED, "\ufffd", text)


def _lossless(data: bytes, encoding: str, bom: bytes, partial: bool) -> Text | None:
    decoder = codecs.getincrementaldecoder(encoding)(Text("", encoding).errors)
    try:
        found = Text(decoder.decode(data[len(bom) :], final=not partial), encoding, bom)
        return found if encoding == "utf-8" or data.startswith(found.encode(found.text)) else None
    except UnicodeError:
        return None


def _mostly_valid(text: str) -> bool:
    """UTF-8 with a few stray bytes is still UTF-8."""
    stray = re.subn(_UNDECODED, "", text)[1]
    return stray * 2 <= len(text) - len(text.encode("ascii", "ignore"))


def _unmarked_utf16(data: bytes, partial: bool) -> Text | None:
    for encoding in ("utf-16-le", "utf-16-be"):
        if found := _lossless(data[:4096], encoding, b"", partial=True):
            latin = len(found.text.encode("latin-1", "ignore"))
            if latin * 2 > len(found.text) >= 4 and "".join(found.text.split()).isprintable():
                return _lossless(data, encoding, b"", partial)
    return None


def _declared_encoding(data: bytes) -> str:
    with suppress(LookupError):
        if (found := _DECLARATION.match(data[:400])) and (name := codecs.lookup(found[1].decode()).name):
            return name if name in DECLARED_ENCODINGS else ""
    return ""


def _detected_encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Code is mostly ASCII, which would drown the evidence.
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())
    matches = from_bytes(sample, cp_isolation=list(LEGACY_ENCODINGS))
    if (best := matches.best()) is None:
        return _WESTERN
    # A few accents fit many encodings about equally well, and are nearly always Western.
    close = [match for match in matches if match.chaos <= best.chaos + 0.1 and match.coherence >= best.coherence - 0.05]
    return _WESTERN if any(_WESTERN in match.could_be_from_charset for match in close) else best.encoding
