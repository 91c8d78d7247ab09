"""Reading a log's text a block at a time, with a progress bar and a rule for its last line."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

from lrplan._progress import ProgressLine
from lrplan.configs import detect_encoding, tidy
from lrplan.core import Note, ScheduleError, brief

MAX_BYTES = 8 * 2**30
MAX_LINE = 16 * 2**20
PROGRESS_FROM_BYTES = 16 * 2**20
BLOCK = 2**18

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ARCHIVES = (b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_CONTROL_CODE = re.compile("[\x01-\x07]")
_NUMBER = re.compile(r"[-+]?\d[\d.]*(?:e[-+]?\d*)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=[ =/])\d{1,3}(?:,\d{3})+\b")
_FINAL_NUMBER = re.compile(rf"{_NUMBER.pattern},?$", re.IGNORECASE)
_FULL_EXPONENT = re.compile(r"e[-+]\d\d", re.IGNORECASE)

OnProgress = Callable[[int], object]
"""Takes the number of bytes read since it was last called."""


def no_progress(count: int) -> None:
    """Show no progress."""


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise ScheduleError(f"The log is over the limit of {MAX_BYTES // 2**30} GiB.")


def damaged(name: str) -> str:
    """Return the note for a file that ends too early, as one that is being written does."""
    return f"{name} is cut off or damaged, and was read as far as it is whole."


def read_blocks(
    file: IO[bytes], notes: list[str], on_progress: OnProgress = no_progress
) -> Iterator[bytes]:
    """Yield a file's bytes from its start, decompressed if they are compressed."""
    file.seek(0)
    magic = file.read(8)
    if magic.startswith(_ARCHIVES):
        raise ScheduleError("Of compressed logs, gzip, bzip2 and xz are read. Unpack this first.")
    file.seek(0)
    unpack = next((f for start, f in _DECOMPRESSORS.items() if magic.startswith(start)), None)
    source = unpack(file) if unpack else file
    size = position = 0
    block = io.BytesIO()
    ended = False
    while not ended:
        try:  # `read` would lose what it had gathered when it met the damage.
            ended = not block.write(source.read1(BLOCK - block.tell()))  # type: ignore[union-attr]
        except (EOFError, OSError, zlib.error, lzma.LZMAError):
            if not unpack:
                raise
            notes.append(damaged("The file"))
            ended = True
        if ended or block.tell() == BLOCK:
            _check_bytes(size := size + block.tell())
            on_progress(file.tell() - position)
            yield block.getvalue()
            block = io.BytesIO()
            position = file.tell()


@contextmanager
def progress_bar(name: str, size: int) -> Iterator[OnProgress]:
    """Refuse too large a log, and show a bar for a large one if stderr is a terminal."""
    _check_bytes(size)
    bytes_read = 0

    def advance(count: int) -> None:
        nonlocal bytes_read
        bytes_read += count
        line.show(f"Reading {name}", bytes_read / size)

    with ProgressLine() as line:
        yield advance if size >= PROGRESS_FROM_BYTES else no_progress


class LogText:
    """A log's text, which can be read once, by `blocks` or by `lines`.

    Attributes:
        head: The first block, from which a reader detects whether the log is in its format.
        notes: What `lines` left out.
        line_count: How many lines have been read.
    """

    def __init__(self, file: IO[bytes], on_progress: OnProgress = no_progress) -> None:
        self.notes: list[str] = []
        self.line_count = 0
        blocks = read_blocks(file, self.notes, on_progress)
        start = next(blocks)
        # The block may end inside a character, so the encoding is told from its whole lines.
        # Zeros complete the last line end of UTF-16 or UTF-32.
        sample = start[: start.rfind(b"\n") + 1] or start
        encoding = detect_encoding(sample + bytes(-len(sample) % 4))
        decoded = codecs.iterdecode(chain([start], blocks), encoding, "replace")
        head = next(decoded, "")
        if head[:4096].count("\0") > 4 and _CONTROL_CODE.search(head[:4096]):
            raise ScheduleError("This is neither a text file nor a TensorBoard event file.")
        self.head = tidy(head)
        self._rest = map(tidy, decoded)

    def blocks(self) -> Iterator[str]:
        """Yield the whole text, in pieces that are not empty."""
        return filter(None, chain([self.head], self._rest))

    def lines(self) -> Iterator[str]:
        """Yield each line. The last lacks any number that may be cut off."""
        return chain.from_iterable(self.lines_by_block())

    def lines_by_block(self) -> Iterator[list[str]]:
        """Yield the same lines, many at a time."""
        recent: deque[str] = deque(maxlen=200)
        unfinished = ""
        for block in self.blocks():
            lines = (unfinished + block).split("\n")
            unfinished = lines.pop()
            if len(unfinished) > MAX_LINE:
                raise ScheduleError(f"A line is over the limit of {MAX_LINE // 2**20} MiB.")
            recent.extend(line for line in lines[-200:] if len(line) < BLOCK)
            self.line_count += len(lines) - lines.count("")
            yield lines
        # Half a character at the very end decodes as U+FFFD.
        yield [self._without_cut_number(unfinished.rstrip("\ufffd"), recent)]

    def _without_cut_number(self, line: str, above: Iterable[str]) -> str:
        """Keep the number that ends a file only if it is written like those on the lines above.

        A finished file may lack its last newline, and a growing one may stop inside a number.
        """
        number = _final_number(line)
        if not number or _FULL_EXPONENT.search(number):
            return line
        wording = _wording(line)
        similar = [_final_number(other) for other in above if _wording(other) == wording][-4:]
        if similar and all(_digits(number).startswith(_digits(other)) for other in similar):
            return line
        message = f"The file ends in {brief(number)}, which may be cut off, so it was left out."
        self.notes.append(Note(message, "cut-off"))
        # A line that is like no other stops at an unknown place, perhaps inside quotes.
        return line.removesuffix(number) + "nan" if similar else ""


def _final_number(line: str) -> str:
    """Return the number that ends a line, or "". A comma after it may be a decimal comma."""
    found = _FINAL_NUMBER.search(line[-60:])
    return found[0] if found else ""


def _wording(line: str) -> list[str]:
    """Return what the rows of a log have in common: all but their numbers and padding."""
    return _NUMBER.sub(" 0 ", _THOUSANDS.sub("0", line)).split()


def _digits(number: str) -> str:
    """Return how a number is written, as "0.999" for "0.125". Past 12 digits, none matters."""
    return re.sub("9{12,}", "9" * 12, re.sub(r"(?!^0)\d", "9", number.rstrip(",")))
