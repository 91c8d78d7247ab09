"""The two places for a warm-up: before a curve, or over its first steps."""

from __future__ import annotations

import math

from lrplan.core._curve import WARMUP, Curve, lay
from lrplan.core._nodes import Node, Ramp
from lrplan.dialects._common._clocks import delayed


def warmed(main: Curve, start: float, peak: float, steps: float) -> Curve:
    """Put a line from `start` to `peak` before a curve, whose clock begins when the line ends."""
    curve = lay(
        (WARMUP, math.ceil(steps), Ramp(start, peak, steps)),
        (None, None, delayed(main, steps)),
        peak=peak,
        floor=main.floor,
    )
    return curve.inheriting(main).noting(
        steps > 0 and start > peak and "The warm-up starts above its target, so it slopes down."
    )


def overlaid(main: Curve, steps: int, rise: Node) -> Curve:
    """Replace the first steps of a curve, whose clock is not delayed."""
    curve = lay((WARMUP, steps, rise), (None, None, main), peak=main.peak)
    return main.but(node=curve.node, names=curve.names, marks=curve.marks)
