"""Passing on what a previewed job prints."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import TextIO

_LAST_LINES = 40
_LAST_BYTES = 20_000


class JobOutput:
    """One of the job's streams. It goes to a file, so that a slow terminal cannot hold it up."""

    def __init__(self, path: Path, stream: TextIO) -> None:
        self.path = path
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._shown = 0
        self._ends_mid_line = False
        path.touch()

    def show_new(self) -> None:
        """Show all that has not been shown."""
        self._show(self._read_from(self._shown))

    def show_last_lines(self) -> None:
        """Show the end of what has not been shown, which is where a job says why it has ended."""
        start = max(self._shown, self.path.stat().st_size - _LAST_BYTES)
        is_all = start == self._shown
        lines = self._read_from(start).split(b"\n")
        if not is_all or len(lines) > _LAST_LINES:
            lines = [b"...", *(line.rpartition(b"\r")[2] for line in lines[-_LAST_LINES:])]
        self._show(b"\n".join(lines))
        self.end_line()

    def end_line(self) -> None:
        """Finish a line that the job has left open, as a progress bar does."""
        if self._ends_mid_line:
            self._show(b"\n")

    def _read_from(self, start: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            content = file.read()
        self._shown = start + len(content)
        return content

    def _show(self, content: bytes) -> None:
        if content:
            self._ends_mid_line = not content.endswith(b"\n")
            self._stream.write(self._decoder.decode(content))
            self._stream.flush()
