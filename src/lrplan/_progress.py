"""A line on standard error that shows how far a long task has come."""

from __future__ import annotations

import shutil
import sys
import time

_BAR_WIDTH = 20
_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BEFORE_FIRST_LOGGED_LINE = 1
_SECONDS_BETWEEN_LOGGED_LINES = 5


class ProgressLine:
    """Redraws one line on a terminal. As a context manager, it erases the line at the end.

    If standard error is no terminal, it prints nothing, or with `logged` a line now and then.
    """

    def __init__(self, *, logged: bool = False) -> None:
        self._on_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._logged = logged
        self._due: float | None = None
        self._width = 0

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *error: object) -> None:
        self.show("")

    def show(self, text: str, done: float | None = None) -> None:
        """Show a text, after a bar if the share that is `done` is known. "" erases the line."""
        if done is not None:
            bar = "#" * round(min(done, 1) * _BAR_WIDTH)
            text = f"[{bar:{_BAR_WIDTH}}] {min(done, 1):4.0%} {text}"
        if self._on_terminal:
            self._redraw(text)
        elif self._logged and text:
            self._log(text)

    def _redraw(self, text: str) -> None:
        now = time.monotonic()
        if text and now < (self._due or now):
            return
        self._due = now + _SECONDS_BETWEEN_REDRAWS
        text = "".join(filter(str.isprintable, text))  # It may hold a file's name.
        text = text[: shutil.get_terminal_size().columns - 1]
        if line := text.ljust(self._width):
            print(line, end="\r", file=sys.stderr, flush=True)
        self._width = len(text)

    def _log(self, text: str) -> None:
        now = time.monotonic()
        if self._due is None:
            self._due = now + _SECONDS_BEFORE_FIRST_LOGGED_LINE
        if now >= self._due:
            self._due = now + _SECONDS_BETWEEN_LOGGED_LINES
            print(f"lrplan: {text}", file=sys.stderr, flush=True)
