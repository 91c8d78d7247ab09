"""`chain` with its parts `ramp` and `hold`, and the schedules that are listed point by point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any

from lrplan.core._arguments import Length, Options, Rate, ShapeName, list_of, rate
from lrplan.core._calls import Call, register
from lrplan.core._curve import Curve, Piece, join_phases
from lrplan.core._diagnostics import ScheduleError, UnresolvedError, bad_value, brief
from lrplan.core._nodes import Const, Table
from lrplan.core._numbers import MAX_PARTS
from lrplan.core._phases import DECAY, RISE, STABLE, TABLE, WARMUP, PhaseKind
from lrplan.core._schedule import Schedule, as_schedule, call_of, recipe
from lrplan.core._shapes import SHAPES
from lrplan.core._span import Point, Span, check_fits
from lrplan.core._units import Duration, duration, length, order


def _points(name: str, value: Any) -> Options:
    if not isinstance(value, Mapping) or not 0 < len(value) <= MAX_PARTS:
        raise bad_value(
            name,
            value,
            f"is not 1 to {MAX_PARTS:,} positions with their values. "
            'Write it like {0: 0.0, "10%": 1e-3, "100%": 0.0}.',
        )
    points = {length("position", at): rate(f"{name}[{brief(at)}]", v) for at, v in value.items()}
    if len(points) < len(value):
        raise bad_value(name, value, "names one position twice. Keep one.")
    return Options(sorted(points.items(), key=lambda point: order(point[0])))


Points = Annotated[Mapping[Any, float], _points]
Values = Annotated[Sequence[float] | Any, list_of(rate)]


def _direction(start: float, end: float, *, opening: bool) -> PhaseKind:
    if end > start:
        return WARMUP if opening else RISE
    return DECAY if end < start else STABLE


def _or_previous(span: Span, value: float | None) -> float:
    if value is None and span.previous is None:
        raise UnresolvedError("start")
    return (span.previous or 0.0) if value is None else value


@recipe
def ramp(
    span: Span,
    start: Rate | None = None,
    to: Rate | None = None,
    *,
    over: Length | None = None,
    shape: ShapeName = "linear",
) -> Curve:
    """Move from the value `start` to the value `to` during `over`, and then stay there.

    In a chain, `start` defaults to the value that the previous part ended on. Without `over`, the
    ramp takes all the steps that are left. `shape` takes the same names as in `wsd`.

    >>> lp.ramp(0, 1.0, over=4).values(6)
    array([0.  , 0.25, 0.5 , 0.75, 1.  , 1.  ])
    """
    if to is None:
        raise ScheduleError("ramp needs a value to go to, as in ramp(0, 1e-3) or ramp(to=0).")
    SHAPES[shape].check(to if start is None else start, to)
    first = _or_previous(span, start)
    span = span.with_total(over)
    kind = _direction(first, to, opening=True)
    node = span.ramp(first, to, span.start, span.end, SHAPES[shape])
    pieces = (kind, span.step(span.end), node), (STABLE, None, Const(to))
    return join_phases(*pieces, peak=max(first, to), floor=to, length=span.length)


@recipe
def hold(span: Span, value: Rate | None = None, *, over: Length | None = None) -> Curve:
    """Keep one value during `over`.

    In a chain, `value` defaults to the value that the previous part ended on. Without `over`, it is
    held for all the steps that are left.

    >>> lp.chain(lp.hold(1.0, over=2), lp.hold(0.1)).values(4)
    array([1. , 1. , 0.1, 0.1])
    """
    held = _or_previous(span, value)
    return join_phases(
        (STABLE, None, Const(held)), peak=held, floor=held, length=span.with_total(over).length
    )


def chain(*parts: Schedule) -> Schedule:
    """Run schedules one after another, each counting its steps from 0.

    One part may have no length, and then takes the steps that the others leave. A part of length 0
    takes no steps, but the next part can still start from its value.

    >>> s = lp.chain(lp.ramp(0, 1.0, over="10%"), lp.hold(), lp.ramp(to=0, over="20%")).over(100)
    >>> s(5), s(50), s(90)
    (0.5, 1.0, 0.5)
    """
    calls = tuple(call_of(as_schedule("part", part)) for part in parts)
    return Schedule(Call.make("chain", calls, (), {}))


def own_length(call: Call, span: Span) -> Duration | None:
    """Return a schedule's own length, or None if it takes the steps that the run leaves."""
    # Made-up values for `whole` and `previous`, so that only a missing length can fail.
    probe = replace(span, length=None, whole=span.whole or Duration(Fraction(10**12)), previous=1.0)
    try:
        return call.place(probe).length
    except UnresolvedError as error:
        if error.needs != ("total_steps",):
            raise
        return None


@register("chain", inputs=None, passes=2)
def _chain(span: Span, *parts: Call) -> Curve:
    stated = [(k, part.args[k]) for part in parts for k in ("over", "total") if part.args.get(k)]
    check_fits(None, *stated)
    curves, starts, end = _place_in_turn(span, parts)
    _refuse_rates_among_factors(parts, curves)
    pieces: list[Piece] = [
        (None, stop, curve.after(start))
        for curve, start, stop in zip(curves, starts, [*starts[1:], None], strict=True)
    ]
    # Parts that are shares of the run have no total without it, so the run's length is the total.
    has_shares = any(duration(value).unit == "%" for _, value in stated)
    ends_early = has_shares and span.length and span.end.at > end.at
    own = None if curves[-1].length is None or ends_early else span.between(span.start, end)
    peak = max((curve.peak for curve in curves if curve.total != 0), default=0.0)
    joined = join_phases(*pieces, peak=peak, floor=curves[-1].floor, length=own)
    return joined.derived_from(*curves)


def _own_lengths(span: Span, parts: Sequence[Call]) -> list[Duration | None]:
    """Return the length of each part of a chain. At most one may be None, for an open length."""
    lengths = [own_length(part, span) for part in parts]
    if lengths.count(None) > 1:
        which = " and ".join(str(i) for i, size in enumerate(lengths, 1) if size is None)
        raise ScheduleError(
            f"Parts {which} of the chain have no length. Give all but one a length."
        )
    return lengths


def _place_in_turn(span: Span, parts: Sequence[Call]) -> tuple[list[Curve], list[int], Point]:
    """Return the curves of a chain's parts, the steps that they start on, and the chain's end."""
    lengths = _own_lengths(span, parts)
    while parts[1:] and (last := lengths[len(parts) - 1]) and not last.amount:
        parts = parts[:-1]  # An empty last part would supply the value after the end.
    point = span.start
    previous = span.previous
    warmup_steps = 0
    curves = []
    starts = []
    for i, part in enumerate(parts):
        place = span.starting_at(point, previous)
        if lengths[i] is None and (span.length or i + 1 < len(parts)):
            place = place.with_length(_remaining(span, point, lengths[i + 1 :]))
        curve = part.place(place)
        start = span.step(point)
        if start != warmup_steps:  # Something other than a warm-up came before this part.
            curve = curve.as_later_part()
        warmup_steps += curve.warmup
        curves.append(curve)
        starts.append(start)
        if curve.length is not None:
            point = span.after(point, curve.length)
            previous = curve.value(curve.total or 0)
    return curves, starts, point


def _refuse_rates_among_factors(parts: Sequence[Call], curves: Sequence[Curve]) -> None:
    if not any(curve.relative for curve in curves):
        return
    for number, (part, curve) in enumerate(zip(parts, curves, strict=False), 1):
        if _states_rate(part, curve):
            raise ScheduleError(
                f"Part {number} of the chain states a rate, and another part has no peak. Give "
                "every part a peak, or none: a stage at a tenth of the rate is cosine(...) * 0.1."
            )


def _states_rate(part: Call, curve: Curve) -> bool:
    """Return whether a part has a rate of its own. `hold()` and `ramp(to=0)` have none."""
    while len(part.of) == 1:
        (part,) = part.of
    has_value = any(part.args.get(name) for name in ("value", "start", "to"))
    if part.name in ("hold", "ramp") and not has_value:
        return False
    return bool(curve.peak) and not curve.relative


def _remaining(span: Span, start: Point, later: Sequence[Duration | None]) -> Duration:
    """Measure what the later parts leave for the one part that has no length."""
    end = span.end
    for size in reversed(later):
        end = span.before(end, size or 0)._replace(unit=span.end.unit)
    if span.step(end) < span.step(start):
        raise ScheduleError(
            f"The chain's parts are {span.step(start) - span.step(end)} steps longer than the run "
            f"of {span.step(span.end)} steps. Shorten them, or lengthen the run."
        )
    return span.between(start, end)


@recipe
def piecewise(span: Span, points: Points, *, shape: ShapeName = "linear") -> Curve:
    """Interpolate between points, written as `{position: value}`.

    The value is constant before the first point and after the last. Until the schedule is placed
    on a run with `over`, its total is the last position.

    >>> lp.piecewise({0: 0.0, 2: 1.0, 6: 0.0}).values()
    array([0.  , 0.5 , 1.  , 0.75, 0.5 , 0.25])
    """
    if len(points) > 1:
        SHAPES[shape].check(min(points.values()), max(points.values()))
    knots = sorted(
        ((span.after(span.start, at), v) for at, v in points.items()), key=lambda k: k[0].at
    )
    first, opening = knots[0]
    last, closing = knots[-1]
    pieces: list[Piece] = [(STABLE, span.step(first), Const(opening))]
    rising = not span.step(first)
    for (a, start), (b, end) in pairwise(knots):
        rising = rising and end > start
        kind = _direction(start, end, opening=rising)
        pieces.append((kind, span.step(b), span.ramp(start, end, a, b, SHAPES[shape])))
    return join_phases(
        *pieces,
        (STABLE, None, Const(closing)),
        peak=max(points.values()),
        floor=closing,
        horizon=span.between(span.start, last) if span.step(last) else None,
    )


@recipe
def table(span: Span, values: Values) -> Curve:
    """Use `values[n]` at step `n`, and keep the last value after the list ends.

    >>> lp.table([0.1, 0.3, 0.2]).values(4)
    array([0.1, 0.3, 0.2, 0.2])
    """
    if not values:
        raise ScheduleError("values is empty. List at least one value.")
    node = Table(tuple(values))
    steps = len(values)
    return Curve(
        node, max(values), ((0, TABLE),), range(steps), values[-1], Duration(Fraction(steps))
    )
