"""Keeps a command from crashing when standard output or standard error is closed or full."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO


class GuardedStream:
    """Wraps stdout or stderr. A failed write is recorded, not raised, so the command can finish."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()
        self._missing = stream is None
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._missing:
            self.failure = OSError(0, "It is closed")
        self._attempt(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Any, *args: str) -> None:
        try:
            if not self.failure:
                action(*args)
        except OSError as error:
            self.failure = error
            with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())  # Python flushes it again at exit.
