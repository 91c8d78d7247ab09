"""The builders behind `Schedule`'s methods, which are documented there."""

from __future__ import annotations

from fractions import Fraction
from typing import Annotated

from lrplan.core._arguments import Count, Length, Level, Period, Positive, Rate, one_of
from lrplan.core._calls import Call, register
from lrplan.core._curve import Curve, join_phases
from lrplan.core._cycles import MAX_CYCLES
from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._nodes import Combine, Const, Node, Stair
from lrplan.core._numbers import format_number
from lrplan.core._parts import own_length
from lrplan.core._phases import WARMUP
from lrplan.core._repeats import repeated
from lrplan.core._span import Span, check_fits, too_long

Mode = Annotated[str, one_of("shift", "overlay", "mask")]


@register("warmup", inputs=1, passes=3)
def _warmup(span: Span, inner: Call, length: Length, mode: Mode = "shift") -> Curve:
    check_fits(None, ("length", length))
    own = own_length(inner, span)
    if own is not None and span.whole is None:
        inner.place(span)  # This raises if its length is a share of a run that is not known yet.
    whole = span.with_total(own)
    warm = whole.after(span.start, length)
    steps = span.step(warm)
    if whole.length and (own is None or mode != "shift") and steps > span.step(whole.end):
        raise too_long(f"the run of {span.step(whole.end)} steps", ("length", length))

    if mode == "shift":
        rest = span.starting_at(warm, span.previous)
        if own is None and span.length:
            rest = rest.with_length(span.between(warm, span.end))
        curve = inner.place(rest)
        if curve.length:
            curve = curve.replace(length=span.between(span.start, span.after(warm, curve.length)))
        curve = curve.after(steps)
    else:
        curve = inner.place(span)
    rise: Node = span.ramp(0.0, 1.0 if mode == "mask" else curve.value(steps), span.start, warm)
    if mode == "mask":
        rise = Combine("*", curve.node, rise)
    warmed = join_phases((WARMUP, steps, rise), (None, None, curve), peak=curve.peak)
    return curve.replace(
        node=warmed.node, phase_starts=warmed.phase_starts, breakpoints=warmed.breakpoints
    )


@register("staircase", inputs=1)
def _staircase(span: Span, inner: Call, every: Period) -> Curve:
    curve = inner.place(span)
    span = span.with_total(curve.length)
    stairs = Stair(curve.node, span.cycles(span.start, every))
    return curve.replace(
        node=stairs, breakpoints=(*curve.breakpoints, *span.breakpoints(span.start, every))
    )


@register("clip", inputs=1)
def _clip(span: Span, inner: Call, low: Level | None = None, high: Level | None = None) -> Curve:
    if isinstance(low, float) and isinstance(high, float):  # Refuse even if the run is unknown.
        _check_order(low, high)
    curve = inner.place(span)
    bottom = 0.0 if low is None else curve.level("low", low)
    top = float("inf") if high is None else curve.level("high", high)
    _check_order(bottom, top)
    node = curve.node
    if low is not None:
        node = Combine("max", node, Const(bottom))
    if high is not None:
        node = Combine("min", node, Const(top))
    floor = None if curve.floor is None else min(max(curve.floor, bottom), top)
    return curve.replace(node=node, peak=min(max(curve.peak, bottom), top), floor=floor)


def _check_order(low: float, high: float) -> None:
    if low > high:
        raise ScheduleError(f"low={low} is above high={high}. Swap them.", key="low")


@register("repeat", inputs=1, passes=3)
def _repeat(
    span: Span, inner: Call, times: Count | None = None, *, grow: Positive = 1, shrink: Rate = 1
) -> Curve:
    if times is None and grow < 1:
        raise ScheduleError(f"With grow={grow}, the cycles dwindle to nothing. Give `times`.")
    if own_length(inner, span) is not None:
        return repeated(span, inner.place, times, grow, shrink)
    if times is None:
        raise ScheduleError("An endless repeat needs a cycle of known length. Give it a total.")
    if span.length is None:
        raise UnresolvedError("total_steps")
    growth = Fraction(repr(grow))
    shares = times if grow == 1 else (growth ** min(times, MAX_CYCLES) - 1) / (growth - 1)
    share = span.length.times(1 / Fraction(shares))
    return repeated(span, lambda where: inner.place(where.with_length(share)), times, grow, shrink)


@register("times", inputs=1)
def _times_number(span: Span, inner: Call, by: Rate) -> Curve:
    curve = inner.place(span)
    if curve.relative and 0 < by < 0.01:
        raise ScheduleError(
            f"{format_number(by)} looks like a rate, but the schedule has no peak, "
            "so its values multiply "
            f"the optimizer's rates. To give it that peak, call replace(peak={format_number(by)}). "
            "For rates that much lower, set them in the optimizer."
        )
    return scaled(curve, by)


def scaled(curve: Curve, by: float) -> Curve:
    """Multiply a curve by a number."""
    return _times(curve, Curve(Const(by), by, (), floor=by))


@register("product", inputs=2)
def _product(span: Span, left: Call, right: Call) -> Curve:
    try:
        first = left.place(span)
    except UnresolvedError:  # If the run has no length, one factor takes the other's total.
        second = right.place(span)
        first = left.place(span if span.length else span.with_total(second.length))
    else:
        second = right.place(span if span.length else span.with_total(first.length))
    # The product takes its phases from the factor that has more of them.
    lead, other = sorted((first, second), key=lambda curve: -len(curve.phase_starts))
    length = max(first, second, key=lambda curve: curve.total or 0).length
    product = _times(lead, other).replace(length=length).derived_from(first, second)
    # A factor that peaks at 1 is a shape as well. Any other peak is a rate, and so is the product.
    return product.replace(relative=product.relative and all(map(_is_shape, (first, second))))


def _is_shape(curve: Curve) -> bool:
    return curve.relative or curve.peak == 1


def _times(curve: Curve, other: Curve) -> Curve:
    if curve.peak * other.peak > 1e18:
        raise OverflowError
    return curve.replace(
        node=Combine("*", curve.node, other.node),
        peak=curve.peak * other.peak,
        floor=None if curve.floor is None or other.floor is None else curve.floor * other.floor,
        breakpoints=(*curve.breakpoints, *other.breakpoints),
        preview_steps=max(curve.preview_steps, other.preview_steps),
    )
