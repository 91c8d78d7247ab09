"""Curves that hold one value after another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from lrplan.core._curve import Curve
from lrplan.core._nodes import Table


def drops(peak: float, steps: Sequence[int], factor: float, floor: float = 0.0) -> Curve:
    """Build `peak * factor ** k`, where k counts the `steps` that have been reached."""
    counts = Counter(max(0, step) for step in steps)
    starts = sorted({0, *counts})
    values = [max(floor, peak * factor**k) for k in accumulate(counts[start] for start in starts)]
    return levels(starts, values, peak)


def levels(starts: Sequence[int], values: Sequence[float], peak: float) -> Curve:
    """Build a curve that holds each value from its start on. The starts rise from 0."""
    if max(values) > 1e30:
        raise OverflowError
    names = [
        (start, f"level {i}" if len(starts) > 1 else "stable") for i, start in enumerate(starts, 1)
    ]
    return Curve(
        Table(tuple(map(float, values)), tuple(starts)),
        peak,
        tuple(names),
        tuple(starts),
        values[-1],
    )
