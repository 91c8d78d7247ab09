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
_RESERVE = 0.02
_MOST_FOR_A_PAUSE = 0.05
"""The share of the time that is kept for the last checkpoint, and the most that pauses add."""
_FIRST_MARGIN = 0.03
_WIDEST_MARGIN = 0.3
"""The share of the steps that an edit leaves unused. It doubles each time, to keep edits few."""
_WORTH_REGAINING = 0.1
"""A shortened run is lengthened again if that gains this share of the time, or its whole plan."""
_ALIKE = 1.2
"""Two rounds show one pace if they differ by less than this factor."""


def seconds(name: str, value: Any) -> float:
    """Accept seconds, a `timedelta`, or a time such as "1h 30m", "24:00:00" or "1-00:00:00"."""
    text = value.strip() if isinstance(value, str) else ""
    amount = 0.0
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
        self.end = now + budget
        self._budget = budget
        self.round_ends = now
        self._marks: deque[tuple[int, float]] = deque(maxlen=3)
        """The step and the time at which each of the latest rounds began."""
        self._waited = False
        self._pause = 0.0
        self._margin = _FIRST_MARGIN

    def note_pause(self, length: float) -> None:
        """Record a time without steps, such as for a checkpoint."""
        self._pause = min(max(self._pause, length), _MOST_FOR_A_PAUSE * self._budget)

    def new_total(
        self, now: float, step: int, total: int, planned: int | None, decay_start: int
    ) -> int | None:
        """Return the total that the run should have, or None to leave it as it is.

        If the deadline has already shortened the run, `planned` is the total that it had before,
        and `decay_start` is the step at which the shortened decay begins.
        """
        if not self._marks or self._marks[-1][0] > step:  # The run has started, or gone back.
            self._marks.clear()
        elif not self._round_has_ended(now, step, total if planned else None, decay_start):
            return None
        left = max(self.end - now - _RESERVE * self._budget - self._pause, 0)
        self.round_ends = now + _ROUND * left
        self._marks.append((step, now))
        if len(self._marks) < 3:
            return None
        fits = self._total_that_fits(left, step, total, planned)
        if fits == total:
            return None
        self._margin = min(2 * self._margin, _WIDEST_MARGIN)
        return fits

    def _round_has_ended(
        self, now: float, step: int, shortened_to: int | None, decay_start: int
    ) -> bool:
        """Return whether the current timing round has ended.

        In a shortened run, rounds are limited in steps too, so that a run that speeds up does not
        end within one. A resumed job must measure its pace even sooner, before its decay starts.
        """
        first = self._marks[-1][0]
        if step == first:
            return False
        if now >= self.round_ends:
            return True
        if shortened_to is None:
            return False
        is_resumed = len(self._marks) < 3 and decay_start > first
        limit = decay_start if is_resumed else shortened_to
        return step - first > 1.5 * _ROUND * (limit - first)

    def _total_that_fits(self, left: float, step: int, total: int, planned: int | None) -> int:
        """Return the total that ends within `left` seconds, at the pace of the last two rounds.

        Both rounds count, so neither a slow start nor a single pause is mistaken for the pace.
        """
        fast, slow = sorted(
            max((b[1] - a[1]) / (b[0] - a[0]), 1e-9) for a, b in pairwise(self._marks)
        )
        is_late = (total - step) * fast > left
        # If the rounds disagree, the slower may hold a pause or a new pace. One more round shows.
        can_wait = not self._waited and left > 3 * _RESERVE * self._budget
        self._waited = is_late and slow > _ALIKE * fast and can_wait
        if self._waited:
            return total
        usable = (1 - self._margin) * left
        if is_late:
            return step + max(int(usable / min(slow, _ALIKE * fast)), 1)
        fits = min(step + int(usable / slow), planned or total)
        gains_little = (fits - total) * slow < _WORTH_REGAINING * self._budget
        return total if gains_little and fits != planned else fits
