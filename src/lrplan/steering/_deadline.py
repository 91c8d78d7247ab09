"""Measuring a job's pace, and finding the length of run that ends in time."""

from __future__ import annotations

import re
from collections import deque
from datetime import timedelta
from itertools import pairwise
from typing import Any

from lrplan.core import as_fraction, bad_value

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_SLURM = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}):([0-5]?\d):([0-5]?\d)", re.ASCII)
_ROUND = 0.1
"""The pace is measured in rounds, each of this share of the time left."""
_RESERVE, _MOST_FOR_A_PAUSE = 0.02, 0.05
"""Shares of the time that are kept for the last checkpoint: always, and after long pauses."""
_FIRST_MARGIN, _WIDEST_MARGIN = 0.03, 0.3
"""The share of the steps that an edit leaves unused. It doubles each time, to keep edits few."""
_WORTH_REGAINING = 0.1
_ALIKE = 1.2
"""Two rounds show one pace if they differ by less than this factor."""


def seconds(name: str, value: Any) -> float:
    """Accept seconds, a `timedelta`, or a time such as "1h 30m", "24:00:00" or "1-00:00:00"."""
    text, amount = value.strip() if isinstance(value, str) else "", 0.0
    if isinstance(value, timedelta):
        amount = value.total_seconds()
    elif not isinstance(value, str):  # The text "90" is refused, since Slurm reads it as minutes.
        amount = float(min(as_fraction(value) or 0, 10**15))
    elif slurm := _SLURM.fullmatch(text):
        parts = zip(slurm.groups("0"), _SECONDS.values(), strict=True)
        amount = sum(int(count) * size for count, size in parts)
    elif re.fullmatch(rf"(?:{_PART} ?)+", text):
        amount = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_PART, text))
    if amount <= 0:
        raise bad_value(
            name,
            value,
            'is no clear length of time. Write one like "24 hours", "24:00:00" or "1-00:00:00", '
            "or give a number of seconds.",
        )
    return amount


class Deadline:
    """The time by which a run has to end, on the clock of `time.monotonic`."""

    def __init__(self, now: float, budget: float) -> None:
        self.end, self._budget = now + budget, budget
        self.round_ends = now
        self._marks: deque[tuple[int, float]] = deque(maxlen=3)
        """The step and the time at which each of the latest rounds began."""
        self._waited = False
        self._pause, self._margin = 0.0, _FIRST_MARGIN

    def note_pause(self, length: float) -> None:
        """Take note of a time without steps, such as for a checkpoint."""
        self._pause = min(max(self._pause, length), _MOST_FOR_A_PAUSE * self._budget)

    def _is_over(self, first: int, now: float, step: int, shortened_to: int | None) -> bool:
        """Tell whether a round is. A shortened run that speeds up must not end between two."""
        is_far = shortened_to is not None and step - first > 1.5 * _ROUND * (shortened_to - first)
        return is_far or now >= self.round_ends

    def new_total(
        self, now: float, step: int, total: int, planned: int | None, turn: int
    ) -> int | None:
        """Give the total that the run should have, or None to leave it.

        If a deadline has shortened the run, `planned` is the total that it had before. A
        resumed job then measures its pace before the `turn`, where the shortened decay begins.

        Two rounds in a row must agree, so neither a slow start nor one pause passes for the pace.
        """
        began = self._marks[-1] if self._marks and self._marks[-1][0] <= step else None
        shortened_to = None
        if planned:
            is_resumed = began and len(self._marks) < 3 and turn > began[0]
            shortened_to = turn if is_resumed else total
        if began and (step == began[0] or not self._is_over(began[0], now, step, shortened_to)):
            return None
        left = max(self.end - now - _RESERVE * self._budget - self._pause, 0)
        self.round_ends = now + _ROUND * left
        if not began:
            self._marks.clear()
        self._marks.append((step, now))
        if len(self._marks) < 3:
            return None
        fast, slow = sorted(
            max((b[1] - a[1]) / (b[0] - a[0]), 1e-9) for a, b in pairwise(self._marks)
        )
        if (total - step) * fast > left:
            # Where the two rounds disagree, the slower may hold a pause, or begin a new pace.
            if slow > _ALIKE * fast and not self._waited and left > 3 * _RESERVE * self._budget:
                self._waited = True
                return None
            fits = step + max(int((1 - self._margin) * left / min(slow, _ALIKE * fast)), 1)
        else:
            fits = min(step + int((1 - self._margin) * left / slow), planned or total)
            if fits != planned and (fits - total) * slow < _WORTH_REGAINING * self._budget:
                fits = total
        self._waited = False
        if fits == total:
            return None
        self._margin = min(2 * self._margin, _WIDEST_MARGIN)
        return fits
