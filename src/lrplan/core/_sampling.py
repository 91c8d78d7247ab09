"""Questions about a whole curve, answered at a cost that does not grow with its length.

Short curves are evaluated in full. Long ones are sampled evenly and around every breakpoint, and
the answer is then narrowed down to the step.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lrplan.core._arrays import values_at
from lrplan.core._curve import Curve

_SAMPLES = 2**12


def _spread(first: int, last: int, count: int = _SAMPLES) -> NDArray[np.int64]:
    return np.linspace(first, last, min(last - first + 1, count)).round().astype(np.int64)


def sample(stop: int, *curves: Curve, count: int = _SAMPLES) -> NDArray[np.int64]:
    """Return sorted steps below `stop`: an even spread, and those around each breakpoint."""
    breakpoints = np.concatenate(
        [np.asarray(curve.breakpoints, dtype=np.int64) for curve in curves]
    )
    steps = np.concatenate(
        [_spread(0, stop - 1, count), breakpoints - 1, breakpoints, breakpoints + 1]
    )
    return distinct_steps(steps[(steps >= 0) & (steps < stop)])


def distinct_steps(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sort steps and drop repeats. `np.unique` is slower, and imports `numpy.ma`."""
    steps = np.sort(steps, kind="stable")  # They are nearly sorted.
    return steps[np.diff(steps, prepend=-1) > 0]


def highest(curve: Curve, stop: int) -> float:
    """Find the highest value before step `stop`."""
    return float(values_at(curve.node, highest_step(curve, stop)))


def highest_step(curve: Curve, stop: int) -> int:
    """Find the first step that has the highest value before step `stop`."""
    steps = sample(stop, curve)
    while True:
        values = values_at(curve.node, steps)
        best = int(values.argmax())
        low, high = int(steps[max(best - 1, 0)]), int(steps[min(best + 1, len(steps) - 1)])
        if high - low <= 2:
            return int(steps[best])
        steps = distinct_steps(np.append(_spread(low, high), steps[best]))


def first_difference(a: Curve, b: Curve, stop: int, tolerance: float = 1e-12) -> int | None:
    """Find the first step before `stop` where two curves differ by over `tolerance` of the peak."""
    if stop <= 0 or a.node == b.node:
        return None

    def apart(steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        gaps = abs(values_at(a.node, steps) - values_at(b.node, steps))
        return gaps > tolerance * max(a.peak, b.peak)

    steps = sample(stop, a, b)
    return narrow(steps, apart(steps), apart)


def narrow(
    steps: NDArray[np.int64],
    hits: NDArray[np.bool_],
    test: Callable[[NDArray[np.int64]], NDArray[np.bool_]],
) -> int | None:
    """Find the exact first step that passes `test`, given which sampled steps are `hits`."""
    while hits.any():
        i = int(hits.argmax())
        if i == 0 or steps[i] - steps[i - 1] == 1:
            return int(steps[i])
        hits = test(steps := _spread(int(steps[i - 1]), int(steps[i])))
    return None


def changing_steps(curve: Curve, start: int, stop: int) -> list[int]:
    """List `start`, and each later step before `stop` whose value differs from the one before."""
    steps = distinct_steps(np.append(np.arange(min(stop, 10**6)), sample(stop, curve)))
    steps = steps[steps >= start]
    changes: list[int] = steps[np.diff(values_at(curve.node, steps), prepend=-1) != 0].tolist()
    return changes


def turning_points(curve: Curve, stop: int) -> tuple[list[int], list[int]]:
    """List the steps of the local maxima before `stop`, and those of the local minima."""
    steps = sample(stop, curve)
    slopes, inner = np.sign(np.diff(values_at(curve.node, steps))), steps[1:-1]
    return inner[np.diff(slopes) == -2].tolist(), inner[np.diff(slopes) == 2].tolist()
