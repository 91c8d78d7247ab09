"""The line that shows a long task's progress."""

import io
import sys
from contextlib import suppress

from lrplan._progress import ProgressLine


def test_a_line_shows_its_share_and_is_erased_after_an_error(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys, "stderr", screen)
    with suppress(KeyError), ProgressLine() as line:
        line.show("Reading a\x1b[2J.csv", 0.25)
        raise KeyError
    shown, erased, rest = screen.getvalue().split("\r")
    assert shown == "[#####               ]  25% Reading a[2J.csv"
    assert (erased, rest) == (" " * len(shown), "")
