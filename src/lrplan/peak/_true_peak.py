"""The peak of a run whose log has no row at the top of its schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lrplan.core import Argument, ScheduleError, round_digits
from lrplan.logs import Log

_MOST_FITS = 20
_SPARSE_ROWS = 20
"""With at most so many rows, a log may miss the top of its schedule by far."""


class PeakFinder:
    """Finds the peaks of a sweep's logs. Runs share a schedule, so each shape is fitted once."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._factors: dict[bytes, float | None] = {}

    def peak(self, log: Log, stated: Sequence[float], name: str) -> float:
        """Return a stated peak that agrees with the log, or else the peak that its rows imply."""
        highest = float(log.rates.max())
        if not highest:
            if not stated:
                raise ScheduleError("The log has no rate. Name it with ", Argument("rate")).at(name)
            return stated[-1]
        # A stated rate that is far from the rows was scaled by the trainer, or is no peak.
        farthest = 20 if len(log.steps) <= _SPARSE_ROWS else 1.5
        if agreeing := [rate for rate in stated if 0.995 <= rate / highest < farthest]:
            return min(agreeing)
        peak = highest * self._factor(log)
        near = round_digits(peak, 2)
        return near if 0.999 <= near / peak < 1.01 else round_digits(peak, 3)

    def _factor(self, log: Log) -> float:
        """Return the peak as a multiple of the highest row."""
        top = int(log.rates.argmax())
        shape = log.rates / log.rates[top]
        if top + 1 == len(shape) or shape[top + 1] > 0.99 or log.steps[top] <= 1:
            return 1
        key = np.append(log.steps, shape.round(3)).tobytes()
        if key not in self._factors and len(self._factors) < _MOST_FITS:
            peak = _peak_of_line(log) or _identified_peak(log)
            self._factors[key] = peak / log.rates[top] if peak else None
        factor = self._factors.get(key)
        if factor and 0.999 < factor < 2.5:
            return factor
        if len(shape) <= _SPARSE_ROWS:
            self._notes.append(
                "A log has too few rows to show its peak, so its highest row is used, which may "
                "be too low. State the peak in the run's name, as in lr=3e-4."
            )
        return 1


def _identified_peak(log: Log) -> float | None:
    from lrplan.analysis import identify

    return identify(log).peak


def _peak_of_line(log: Log) -> float | None:
    """Return the peak of a linear decay whose warm-up ended before the first row.

    The decay may have begun at any earlier step, so the roundest rate at one of those is taken.
    """
    if len(log.steps) < 2 or (len(log.steps) == 2 and not log.total):
        return None
    slope, start = np.polyfit(log.steps, log.rates, 1)
    if slope >= 0 or abs(start + slope * log.steps - log.rates).max() > 1e-3 * log.rates[0]:
        return None
    if len(log.steps) == 2 and abs(start / -slope - (log.total or 0)) > 2:
        return None
    for digits in (1, 2):
        unit = 10.0 ** (math.floor(math.log10(log.rates[0])) - digits + 1)
        for multiple in range(int(start / unit + 1e-3), math.ceil(log.rates[0] / unit) - 1, -1):
            step = (multiple * unit - start) / slope
            if abs(step - round(step)) < 0.02:
                return multiple * unit
    return float(start)
