"""What the dialects share. They build on the nodes, beneath the recipes' input checks."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Annotated, Any

from lrplan.core._curve import Curve, lay
from lrplan.core._cycles import Every
from lrplan.core._direct import value_at
from lrplan.core._errors import ScheduleError
from lrplan.core._nodes import Chain, Const, Node, Ramp, Repeat, Stair, Stretch
from lrplan.core._numbers import count
from lrplan.core._shapes import COSINE, Shape
from lrplan.core._units import Duration


class RefusalError(ScheduleError):
    """Options that the library refuses too. It raises an `original`."""

    def __init__(self, message: str, original: type[Exception] = ValueError) -> None:
        super().__init__(message)
        self.original = original


def require(condition: object, original: type[Exception], message: str) -> None:
    """Refuse what the library refuses."""
    if not condition:
        raise RefusalError(message, original)


def _not_negative(name: str, value: Any) -> int:
    return count(name, value, least=0)


Steps = Annotated[int, _not_negative]


def horizon(*candidates: float | None) -> Duration | None:
    """Take the first length that is set and above 0."""
    steps = next((steps for steps in candidates if steps and steps > 0), None)
    return None if steps is None else Duration(Fraction(math.ceil(steps)))


def decay(peak: float, floor: float, length: float, shape: Shape) -> Curve:
    """Go from the peak to the floor and stay, with every digit as the plain formula gives it."""
    ramp, end = Ramp(peak, floor, length, shape, pinned=False), math.ceil(length)
    last = value_at(ramp, end)
    return lay(("decay", end, ramp), ("floor", None, Const(last)), peak=peak, floor=last)


def wave(high: float, low: float, speed: Fraction) -> Node:
    """Follow a cosine down and up again without end, at `speed` half-waves a step."""
    down, up = Ramp(high, low, 1, COSINE), Ramp(low, high, 1, COSINE)
    return Stretch(Repeat(Chain((0, 1), (down, up.after(1))), Every(2)), abs(speed))


def annealing(high: float, low: float, steps: int) -> Curve:
    """Follow a cosine that reaches `low` after `steps`, and then climbs again."""
    node = wave(high, low, Fraction(1, steps))
    curve = lay(
        ("decay", steps, node),
        ("rise", 2 * steps, node),
        ("waves", None, node),
        peak=high,
        floor=low,
    )
    return curve.noting(
        f"The cosine is not held at its minimum: after step {steps} it climbs again."
    )


def restarts(high: float, low: float, speed: Fraction, shrink: float = 1.0) -> Node:
    """Follow half a cosine again and again, at `speed` cycles a step."""
    return Stretch(Repeat(Ramp(high, low, 1, COSINE), Every(1), shrink), speed)


def per_epoch(curve: Curve, steps: int) -> Curve:
    """Run a curve that counts epochs, for a scheduler that is stepped once every `steps`."""
    return curve.but(
        node=Stair(Stretch(curve.node, Fraction(1, steps)), Every(steps)),
        names=tuple((start * steps, name) for start, name in curve.names),
        marks=tuple(epoch * steps for epoch in (*curve.marks[:10_000], *range(100))),
        horizon=curve.horizon and curve.horizon.times(steps),
        glimpse=curve.glimpse * steps,
        stride=steps,
    )
