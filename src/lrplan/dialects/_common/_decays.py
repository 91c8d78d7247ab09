"""Curves that hold, or that fall once."""

from __future__ import annotations

import math
from fractions import Fraction

from lrplan.core._curve import Curve, lay
from lrplan.core._cycles import Every
from lrplan.core._direct import value_at
from lrplan.core._nodes import Combine, Const, InverseSqrt, Node, Ramp, Stair, Stretch
from lrplan.core._numbers import MAX_STEP
from lrplan.core._shapes import Shape
from lrplan.dialects._common._clocks import decimal, delayed, multiples


def steady(value: float) -> Curve:
    """Hold one value."""
    return lay(("stable", None, Const(value)), peak=value, floor=value)


def decay(peak: float, floor: float, length: float, shape: Shape) -> Curve:
    """Go from the peak to the floor and stay, with every digit as the plain formula gives it."""
    ramp, end = Ramp(peak, floor, length, shape, pinned=False), math.ceil(length)
    last = value_at(ramp, end)
    return lay(("decay", end, ramp), ("floor", None, Const(last)), peak=peak, floor=last)


def glide(
    start: float, end: float, length: float | Fraction, shape: Shape, origin: float | Fraction = 0
) -> Curve:
    """Go from one value at `origin` to another and stay. The result is a `Piece` from there on."""
    ramp = Ramp(start, end, float(length), shape)
    last, peak = value_at(ramp, math.ceil(length)), max(start, end)
    moving, still = ("rise", "stable") if start < end else ("decay", "floor")
    return lay(
        (
            moving,
            math.ceil(decimal(origin) + decimal(length)),
            delayed(Curve(ramp, peak, ()), origin),
        ),
        (still, None, Const(last)),
        peak=peak,
        floor=last,
    )


def hyperbola(value: float, rate: float) -> Node:
    """Build `value / (1 + rate * t)`."""
    if rate < 1e-30:
        return Const(value)
    return Combine("*", InverseSqrt(value, 1 / rate), InverseSqrt(1.0, 1 / rate))


def in_periods(node: Node, period: float, staircase: bool) -> Curve:
    """Run an endless decay whose clock counts periods, or only whole ones."""
    stretched = Stretch(Stair(node, Every(1)) if staircase else node, 1 / decimal(period))
    drops = multiples(period) if staircase else ()
    glimpse = min(4 * math.ceil(period), MAX_STEP)
    return Curve(stretched, value_at(node, 0), ((0, "decay"),), drops, glimpse=glimpse).noting(
        staircase and "Every stair here is on time. In float32, one can come an update late."
    )


def trend(node: Node, peak: float, factor: float, period: float | None = None) -> Curve:
    """Describe a node that is multiplied by `factor` without end, smoothly or once a `period`."""
    if factor == 1:
        return steady(peak)
    names = ((0, "decay" if factor < 1 else "rise"),)
    if period is None:
        return Curve(node, peak, names)
    return Curve(node, peak, names, multiples(period), glimpse=math.ceil(4 * period))
