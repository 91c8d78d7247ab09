"""Candidates in the order of their final loss, and which of them are too close to call."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lrplan.core._schedule import Schedule
from lrplan.forecast._history import Steps
from lrplan.forecast._law import Forecast, Law, first_step, told_apart

_POINTS = 300


class Candidate(NamedTuple):
    """A schedule's forecast up to its last update. `ties` are indices in the ranking."""

    name: str
    schedule: Schedule
    steps: Steps
    forecast: Forecast
    ties: tuple[int, ...] = ()

    @property
    def final(self) -> tuple[float, float, float]:
        """The last loss, and the edges of its band."""
        f = self.forecast
        return float(f.loss[-1]), float(f.low[-1]), float(f.high[-1])

    @property
    def notes(self) -> tuple[str, ...]:
        """Why it deserves less trust."""
        return self.forecast.notes


def rank(law: Law, schedules: Mapping[str, Schedule]) -> list[Candidate]:
    """Forecast schedules that have totals, best first. Warnings are left in their notes."""
    found = []
    for name, schedule in schedules.items():
        last = (schedule.total or 1) - 1
        first = min(first_step(law, schedule), last)
        steps = np.unique(np.linspace(first, last, _POINTS).round().astype(np.intp))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            found.append(Candidate(name, schedule, steps, law.predict(schedule, steps)))
    found.sort(key=lambda each: each.final)

    def ties(a: Candidate) -> tuple[int, ...]:
        others = ((i, b) for i, b in enumerate(found) if b is not a)
        return tuple(i for i, b in others if not told_apart(law, a.forecast, b.forecast))

    return [each._replace(ties=ties(each)) for each in found]
