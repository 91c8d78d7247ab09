"""Parts for libraries that do arithmetic on the step, and so take lengths that are not whole."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Annotated, Any

from lrplan.core._curve import Curve, lay
from lrplan.core._cycles import Every
from lrplan.core._direct import value_at
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._nodes import Combine, Const, InverseSqrt, Node, Ramp, Stair, Stretch
from lrplan.core._numbers import MAX_STEP, real
from lrplan.core._shapes import Shape


def position(name: str, value: Any) -> float:
    """Accept any number of steps, and keep a whole one as an `int`."""
    if abs(number := real(name, value)) > MAX_STEP:
        raise ScheduleError(f"{name}={brief(value)} is too large. The limit is 2**53.")
    if 0 < abs(number) < 0.001:  # Counting such periods would overflow the clock.
        raise ScheduleError(f"{name}={brief(value)} is far less than a step. Use 1 or more.")
    return int(number) if number.is_integer() else number


Position = Annotated[float, position]


def decimal(number: float | Fraction) -> Fraction:
    """Give the number as it was written, so that sums of lengths are exact."""
    return Fraction(str(number))


def delayed(curve: Curve, origin: float | Fraction) -> Curve:
    """Put a curve's step 0 at `origin`, which may lie between steps. The result is a `Piece`."""
    start = math.ceil(origin)
    if lead := start - decimal(origin):
        curve = curve.but(node=Stretch(curve.node, Fraction(1), lead))
    return curve.after(start)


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


def multiples(period: float) -> tuple[int, ...]:
    """List the steps that the first hundred periods begin on."""
    exact = decimal(period)
    return tuple(math.ceil(i * exact) for i in range(100) if i * exact < MAX_STEP)
