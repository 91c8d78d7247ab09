"""What torch's schedulers share with those of transformers and timm, which are built on torch."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any

from lrplan.core._arguments import is_listlike, rate, several
from lrplan.core._curve import Curve, lay
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._flaws import flaw
from lrplan.core._nodes import Const, Node, Stretch
from lrplan.core._numbers import MAX_STEP, real, spell, whole
from lrplan.core._span import Span
from lrplan.dialects._common import per_epoch, wave

MARKED_CYCLES = 100


def _position(name: str, value: Any) -> float:
    number = real(name, value)
    return whole(name, value) if number.is_integer() else number


def _amount(name: str, value: Any) -> float:
    if (number := _position(name, value)) < 0:
        raise ScheduleError(f"{name}={brief(value)} is negative. Use 0 or more.")
    return number


def _one_group(name: str, value: Any) -> float:
    rates = set(
        several(rate, most=100_000)(name, value) if is_listlike(value) else [rate(name, value)]
    )
    if len(rates) != 1:
        raise ScheduleError(
            f"{name}={brief(value)} is not one rate. A schedule describes one parameter group: "
            "give that group's value."
        )
    return float(rates.pop())


Position = Annotated[float, _position]
"""A step, which may be negative or lie between two others."""

Amount = Annotated[float, _amount]
"""A number of steps that need not be whole, as when a script computes `0.06 * total`."""

GroupRate = Annotated[float, _one_group]
"""A rate, or a list that gives every parameter group the same one."""


def decimal(number: float) -> Fraction:
    """Read a float as the decimal that it prints as."""
    return Fraction(repr(number))


def starting(node: Node, at: float) -> Node:
    """Start a node's clock at a position, which may lie between steps or before step 0."""
    first = max(0, math.ceil(at))
    return (node if first == at else Stretch(node, Fraction(1), first - Fraction(at))).after(first)


def multiples(period: Fraction | float, origin: float = 0) -> tuple[int, ...]:
    """List the first steps of the earliest cycles."""
    steps = (math.ceil(Fraction(origin) + i * period) for i in range(MARKED_CYCLES))
    return tuple(sorted({step for step in steps if 0 <= step <= MAX_STEP}))


def swinging(high: float, low: float, half: Fraction | None, origin: float = 0) -> Curve:
    """Follow a cosine that leaves `high` at `origin` and turns every `half` steps, if ever."""
    if half is None or high == low:
        return lay(("stable", None, Const(high)), peak=high, floor=high)
    node = starting(wave(high, low, 1 / half), origin)
    first, second = ("decay", "rise") if low < high else ("rise", "decay")
    trough, crest = (min(math.ceil(Fraction(origin) + i * half), MAX_STEP) for i in (1, 2))
    pieces = (first, trough, node), (second, crest, node), ("cycles", None, node)
    return lay(*pieces, peak=high, floor=low).but(marks=multiples(half, origin))


def about_floor(option: str, floor: float, peak: float) -> str:
    """Point out a floor that leaves a decay no room."""
    if floor == peak:
        return flaw(
            "flat-decay",
            option,
            f"{option} puts the floor at the peak of {spell(peak)}, so the rate never decays. "
            f"Lower {option}.",
        )
    return f"{option} puts the floor above the peak, so the rate rises." if floor > peak else ""


def in_epochs(curve: Curve, span: Span, rounding: Callable[[Fraction], int]) -> Curve:
    """Hold each value of a curve that counts epochs for one epoch of the run."""
    curve = per_epoch(curve, span.steps_per_epoch(rounding))
    return curve.but(marks=tuple(sorted({mark for mark in curve.marks if mark <= MAX_STEP})))


def trend(node: Node, peak: float, factor: float, period: float | None = None) -> Curve:
    """Describe a node that is multiplied by `factor` without end, smoothly or once a `period`."""
    if factor == 1:
        return lay(("stable", None, Const(peak)), peak=peak, floor=peak)
    names = ((0, "decay" if factor < 1 else "rise"),)
    if period is None:
        return Curve(node, peak, names)
    return Curve(node, peak, names, multiples(decimal(period)), glimpse=math.ceil(4 * period))
