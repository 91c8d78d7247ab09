"""Reading a text file, however it was saved."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lrplan.core import ScheduleError

MAX_BYTES = 256 * 2**20
DATA_FILES = (".yaml", ".yml", ".json", ".toml")
PYTHON_FILES = (".py", ".ipynb")

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""Any bytes are valid Latin-1, so a stray byte never makes a file unreadable."""
_MISREAD_BOM = "\ufeff".encode().decode("latin-1")
_PLAIN_CHARACTERS = {
    # What word processors and web pages leave in pasted text.
    **dict(zip("\u00a0\u2212\u2018\u2019\u201c\u201d", " -''\"\"", strict=True)),
    **dict.fromkeys("\ufeff\u200b", ""),
    # Latin-1 reads these bytes as control codes, which YAML refuses or takes for a line end.
    **dict.fromkeys(map(chr, range(0x80, 0xA0)), "\ufffd"),
}
_PLAIN_IN_CODE = {old: new for old, new in _PLAIN_CHARACTERS.items() if new not in ('"', "'")}


def read_text(path: Path) -> str:
    """Read a text file in any common encoding, with plain line ends, spaces and quotes."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # It is 0 for a pipe.
            data = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ScheduleError(f"Cannot read it: {reason}.") from None
    if max(size, len(data)) > MAX_BYTES:
        raise ScheduleError(f"The file is over the limit of {MAX_BYTES // 2**20} MiB.")
    text = data.decode(detect_encoding(data))
    if "\0\0" in text:  # Single zeros come from UTF-16 that has no byte-order mark.
        raise ScheduleError("This is not a text file. Give a config, or a saved schedule.")
    return tidy(text, quotes=path.suffix.lower() not in PYTHON_FILES)


def detect_encoding(data: bytes) -> str:
    """Name the encoding of a config or a log."""
    with suppress(UnicodeDecodeError):  # The usual case, which saves a slow import.
        data.decode()
        return "utf_8"
    from charset_normalizer import from_bytes

    # With chunks of size 0, only the byte-order mark and validity count. The library's statistics
    # are made for prose: they take a valid UTF-8 script with an emoji for Windows-1252.
    match = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    assert match is not None
    return match.encoding


def tidy(text: str, *, quotes: bool = True) -> str:
    """Make line ends, spaces and quotes plain, and remove zero bytes and DOS's end-of-file mark.

    Code keeps its `quotes`: a curly one in a string or a notebook's prose would end that string.
    """
    text = text.removeprefix(_MISREAD_BOM)
    text = text.replace("\0", "").replace("\x1a", "").replace("\r\n", "\n").replace("\r", "\n")
    table = _PLAIN_CHARACTERS if quotes else _PLAIN_IN_CODE
    for old, new in table.items():  # `str.translate` is slow on any text that is not ASCII.
        text = text.replace(old, new)
    return text
