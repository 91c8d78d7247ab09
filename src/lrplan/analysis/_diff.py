"""Finds where two schedules differ, at a cost that stops growing at a million steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lrplan.core import Curve, Run, Schedule, curve_of, narrow, sample, values_at

Values = Callable[[NDArray[np.int64]], NDArray[np.float64]]

_EVERY_STEP = 10**6
_SAMPLES = 2**16
"""Each of the first `_EVERY_STEP` steps is compared, and a sample of this size after them."""
ENDLESS = 10**9
"""How far curves without a total are compared."""


@dataclass(frozen=True)
class Difference:
    """How two curves compare over `steps` updates.

    Attributes:
        same: Whether they stay within the tolerance.
        first_step: The first step where they do not, or None.
        max_error: Their widest gap, as a share of the higher peak.
        max_step: The step of that gap.
        steps: How many updates were compared.
        checked: Which of those steps were evaluated, in words.
    """

    same: bool
    first_step: int | None
    max_error: float
    max_step: int
    steps: int
    checked: str


def diff_schedules(a: Schedule, b: Schedule, tolerance: float) -> Difference:
    """Compare two schedules over the longer one's run."""
    first, second = map(curve_of, complete_each_other(a, b))
    steps = max(first.total or 0, second.total or 0) or ENDLESS
    return compare(first, second, steps, tolerance, max(first.peak, second.peak))


def complete_each_other(a: Schedule, b: Schedule) -> tuple[Schedule, Schedule]:
    """Return both schedules. One that lacks a length or a peak takes the other's."""
    return _completed(a, b), _completed(b, a)


def _completed(schedule: Schedule, other: Schedule) -> Schedule:
    if not (schedule.total or schedule.run.length):
        schedule = schedule.over(Run(other.total))
    if schedule.relative and not other.relative:
        # A relative schedule can peak below 1, as `0.5 * cosine()` does.
        schedule = schedule.replace(peak=other.peak / (schedule.peak or 1))
    return schedule


def compare(a: Curve, b: Curve | Values, stop: int, tolerance: float, peak: float) -> Difference:
    """Compare a curve with another, or with a function of steps, before step `stop`.

    `tolerance` and the gaps are shares of `peak`.
    """
    other = partial(values_at, b.node) if isinstance(b, Curve) else b
    curves = (a, b) if isinstance(b, Curve) else (a,)

    def errors(steps: NDArray[np.int64]) -> NDArray[np.float64]:
        return abs(values_at(a.node, steps) - other(steps)) / (peak or 1)

    steps = np.arange(min(stop, _EVERY_STEP))
    checked = f"all {stop:,} steps"
    if stop > _EVERY_STEP:
        later = sample(stop, *curves, count=_SAMPLES)
        steps = np.concatenate([steps, later[later >= _EVERY_STEP]])
        checked = (
            f"the first {_EVERY_STEP:,} steps, every boundary, "
            f"and {_SAMPLES:,} evenly spaced steps of {stop:,}"
        )
    gaps = errors(steps)
    first = narrow(steps, gaps > tolerance, lambda closer: errors(closer) > tolerance)
    worst = int(gaps.argmax())
    return Difference(first is None, first, float(gaps[worst]), int(steps[worst]), stop, checked)
