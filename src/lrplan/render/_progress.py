"""A line on standard error that says how far a long task is."""

from __future__ import annotations

import shutil
import sys
import time

_FIRST_AFTER = 1
_SECONDS_BETWEEN_LOGGED_LINES = 5


class ProgressLine:
    """Rewrites one line on a terminal. Elsewhere, it adds a line now and then."""

    def __init__(self) -> None:
        self._due: float | None = None
        self._width = 0

    def show(self, text: str) -> None:
        """Show a text, unless the task has only just begun. An empty one clears the line."""
        now = time.monotonic()
        self._due = self._due or now + _FIRST_AFTER
        if not sys.stderr.isatty():
            if text and now >= self._due:
                self._due = now + _SECONDS_BETWEEN_LOGGED_LINES
                print(f"lrplan: {text}", file=sys.stderr, flush=True)
        elif now >= self._due:
            text = text[: shutil.get_terminal_size().columns - 1]
            print(text.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._width = len(text)
