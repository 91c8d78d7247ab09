"""The schedules that most runs use, each in one call.

In every recipe, `total` includes the warm-up. The warm-up is a line from `start` that reaches the
peak at step `warmup`. For `start` and `floor`, a percentage is a share of the peak. A recipe
without a peak is relative: it multiplies the rates that the optimizer has.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from lrplan.core._arguments import (
    MAX_ENTRIES,
    Length,
    Level,
    Period,
    Positive,
    Rate,
    ShapeName,
    below_peak,
    is_listlike,
    level_of,
    list_of,
    require_share,
)
from lrplan.core._curve import Curve, drops, join_phases
from lrplan.core._diagnostics import ScheduleError, bad_value
from lrplan.core._nodes import Combine, Const, Geometric, InverseSqrt, Repeat
from lrplan.core._phases import CYCLES, DECAY, STABLE, WARMUP
from lrplan.core._recipe_builder import RecipeBuilder, peak_or_1
from lrplan.core._repeats import repeated
from lrplan.core._schedule import recipe
from lrplan.core._shapes import COSINE, EXPONENTIAL, LINEAR, SHAPES, Polynomial
from lrplan.core._span import Amount, Span, check_fits
from lrplan.core._units import length, order


def _positions(name: str, value: Any) -> tuple[int | str, ...]:
    positions = list_of(length, most=MAX_ENTRIES)(name, value if is_listlike(value) else [value])
    return tuple(sorted(positions, key=order))


Positions = Annotated[Sequence[float | str] | float | str, _positions]


@recipe
def constant(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then hold the peak.

    As in the other recipes, the rate at step `n` of the warm-up is
    `start + (peak - start) * n / warmup`.

    >>> lp.constant(1.0, warmup=4).values(6)
    array([0.  , 0.25, 0.5 , 0.75, 1.  , 1.  ])
    """
    builder = RecipeBuilder(span, peak, warmup, start, 0, total)
    return builder.then((STABLE, None, Const(builder.peak)), floor=builder.peak)


@recipe
def linear(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then fall in a straight line to the floor at step `total`.

    After the warm-up, the rate is `floor + (peak - floor) * (1 - x)`, where `x` goes from 0 at the
    end of the warm-up to 1 at `total`. From then on it stays at the floor.

    >>> lp.linear(1.0, warmup=2, total=6).values()
    array([0.  , 0.5 , 1.  , 0.75, 0.5 , 0.25])
    """
    return RecipeBuilder(span, peak, warmup, start, floor, total).decay(LINEAR)


@recipe
def cosine(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then fall along half a cosine wave to the floor at step `total`.

    After the warm-up, the rate is `floor + (peak - floor) * (1 + cos(pi * x)) / 2`, where `x` goes
    from 0 at the end of the warm-up to 1 at `total`. From then on it stays at the floor.

    >>> s = lp.cosine(1.0, warmup=100, total=1100, floor="20%")
    >>> s(100), s(600), s(1100)
    (1.0, 0.6000000000000001, 0.2)
    """
    return RecipeBuilder(span, peak, warmup, start, floor, total).decay(COSINE)


@recipe
def polynomial(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    power: Positive = 2,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then fall along a power curve to the floor at step `total`.

    After the warm-up, the rate is `floor + (peak - floor) * (1 - x) ** power`, where `x` goes from
    0 at the end of the warm-up to 1 at `total`. From then on it stays at the floor.

    >>> lp.polynomial(1.0, total=10)(5)
    0.25
    """
    return RecipeBuilder(span, peak, warmup, start, floor, total).decay(Polynomial(power))


@recipe
def wsd(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    decay: Length = "20%",
    shape: ShapeName = "linear",
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, stay at the peak, then fall to the floor (warm-up, stable, decay).

    `decay` is the length of the fall, which ends at step `total`. Its `shape` is `"linear"`,
    `"cosine"`, `"1-sqrt"`, `"exponential"`, `"1-square"` or `"rex"`.

    >>> s = lp.wsd(1.0, warmup=10, total=100)
    >>> s(80), s(90), s(100)
    (1.0, 0.5, 0.0)
    """
    top = peak_or_1(peak)
    SHAPES[shape].check(top, level_of(top, floor))
    check_fits(total, ("warmup", warmup), ("decay", decay))
    return RecipeBuilder(span, peak, warmup, start, floor, total).decay(SHAPES[shape], over=decay)


@recipe
def step(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    every: Period,
    factor: Rate = 0.1,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then multiply the rate by `factor` at regular intervals.

    At `t` steps after the warm-up, the rate is `max(floor, peak * factor ** (t // every))`.

    >>> lp.step(1.0, every=2, factor=0.5).values(6)
    array([1.  , 1.  , 0.5 , 0.5 , 0.25, 0.25])
    """
    builder = RecipeBuilder(span, peak, warmup, start, floor, total)
    stairs = Repeat(Const(builder.peak), builder.span.cycles(builder.warmup_end, every), factor)
    curve = builder.endless(stairs.after(builder.warmup), every, factor)
    return curve.replace(
        breakpoints=(*curve.breakpoints, *builder.span.breakpoints(builder.warmup_end, every))
    )


@recipe
def exponential(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    factor: Rate | None = None,
    every: Period = 1,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then fall by the same factor at every step.

    At `t` steps after the warm-up, the rate is `max(floor, peak * factor ** (t / every))`. If you
    leave out `factor`, it is chosen so that the rate reaches `floor` at step `total`.

    >>> lp.exponential(1.0, factor=0.25, every=10)(5)
    0.5
    >>> lp.exponential(1.0, floor=0.25, total=10)(5)
    0.5
    """
    if factor is None and not level_of(peak_or_1(peak), floor):
        raise ScheduleError('exponential needs a factor, or a floor above 0 such as floor="1%".')
    if factor is None and every != 1:
        raise ScheduleError(
            f"every={every} has no effect without a factor. Give one, or drop it.", key="every"
        )
    builder = RecipeBuilder(span, peak, warmup, start, floor, total)
    if factor is None:
        return builder.decay(EXPONENTIAL)
    node = builder.span.with_timescale(
        partial(Geometric, builder.peak, factor), builder.warmup_end, every
    )
    return builder.endless(node, every, factor)


@recipe
def multistep(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    at: Positions,
    factor: Rate = 0.1,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then multiply the rate by `factor` at each of the positions in `at`.

    After `k` of the positions, the rate is `max(floor, peak * factor ** k)`. Positions count from
    the start of the run, and not from the end of the warm-up.

    >>> lp.multistep(1.0, at=[2, "75%"], factor=0.5, total=4).values()
    array([1.  , 1.  , 0.5 , 0.25])
    """
    builder = RecipeBuilder(span, peak, warmup, start, floor, total)
    span = builder.span
    steps = [span.step(span.after(span.start, position)) for position in _positions("at", at)]
    curve = drops(builder.peak, steps, factor, builder.floor)
    return builder.then((None, None, curve), floor=curve.floor)


@recipe
def inverse_sqrt(
    span: Span,
    peak: Rate | None = None,
    *,
    warmup: Length = 0,
    start: Level = 0,
    timescale: Period | None = None,
    floor: Level = 0,
    total: Period | None = None,
) -> Curve:
    """Warm up, then fall with the inverse square root of the step.

    At `t` steps after the warm-up, the rate is `peak * sqrt(timescale / (timescale + t))`, but at
    least `floor`. `timescale` defaults to the length of the warm-up, or to 1 step without one.

    >>> lp.inverse_sqrt(1.0, warmup=100)(400)
    0.5
    """
    builder = RecipeBuilder(span, peak, warmup, start, floor, total)
    in_steps = builder.warmup_end.unit == "steps" or not builder.warmup
    scale = timescale or (max(builder.warmup, 1) if in_steps else warmup)
    node = builder.span.with_timescale(
        partial(InverseSqrt, builder.peak), builder.warmup_end, scale
    )
    return builder.endless(node, scale)


@recipe
def one_cycle(
    span: Span,
    peak: Rate | None = None,
    *,
    rise: Length = "30%",
    start: Level = "4%",
    floor: Level = 0,
    shape: ShapeName = "cosine",
    total: Period | None = None,
) -> Curve:
    """Rise from `start` to the peak, then fall to the floor at step `total`.

    `rise` is the length of the rise. Both the rise and the fall follow `shape`, which takes the
    same names as in `wsd`.

    >>> s = lp.one_cycle(1.0, total=100)
    >>> s(0), s(30), s(65), s(102)
    (0.04, 1.0, 0.5, 0.0)
    """
    top = peak_or_1(peak)
    SHAPES[shape].check(level_of(top, start) if rise else top, level_of(top, floor))
    builder = RecipeBuilder(
        span, peak, rise, start, floor, total, rise=SHAPES[shape], called="rise"
    )
    return builder.decay(SHAPES[shape])


@recipe
def cyclic(
    span: Span,
    peak: Rate | None = None,
    *,
    period: Period,
    floor: Level = 0,
    rise: Length = "50%",
    shrink: Rate = 1,
    shape: ShapeName = "linear",
    total: Period | None = None,
) -> Curve:
    """Rise from the floor to the peak and fall back, once every `period`.

    `rise` is the length of the rise, and as a percentage it is a share of the period. Each cycle
    peaks `shrink` times as far above the floor as the one before.

    >>> lp.cyclic(1.0, period=4, shrink=0.5).values(8)
    array([0.  , 0.5 , 1.  , 0.5 , 0.  , 0.25, 0.5 , 0.25])
    """
    if peak is None:
        require_share("floor", floor)
    low = below_peak("floor", floor, peak_or_1(peak))
    form = SHAPES[shape]
    form.check(peak_or_1(peak), low)
    check_fits(None, ("rise", rise))

    def cycle(where: Span) -> Curve:
        builder = RecipeBuilder(where, peak, rise, floor, floor, period, rise=form, called="rise")
        return builder.decay(form).replace(phase_starts=((0, CYCLES.labelled("cycle")),))

    return _above_floor(span.with_total(total), cycle, period, low, shrink)


@recipe
def restarts(
    span: Span,
    peak: Rate | None = None,
    *,
    period: Period,
    warmup: Length = 0,
    start: Level = 0,
    floor: Level = 0,
    grow: Positive = 1,
    shrink: Rate = 1,
    shape: ShapeName = "cosine",
    total: Period | None = None,
) -> Curve:
    """Warm up and fall to the floor, and start again after every `period` (warm restarts).

    Each cycle is `grow` times as long as the one before, and peaks `shrink` times as far above the
    floor. Every cycle has a warm-up of the same length. The first warm-up rises from `start`, and
    the later ones from the floor.

    >>> lp.restarts(1.0, period=3, warmup=1, shrink=0.5, shape="linear").values(6)
    array([0.  , 1.  , 0.5 , 0.  , 0.5 , 0.25])
    """
    if grow < 1:
        raise bad_value("grow", grow, "would shorten the cycles to nothing. Use 1 or more.")
    top = peak_or_1(peak)
    SHAPES[shape].check(top, level_of(top, floor))
    builder = RecipeBuilder(span, peak, warmup, start, floor, total)
    span = builder.span
    rise = span.absolute(warmup)
    length = span.absolute(period)
    if builder.warmup >= span.step(span.after(span.start, length)):
        raise ScheduleError(
            f"warmup={warmup} leaves no step of period={period} for the decay. Shorten it.",
            key="warmup",
        )

    def cycle(where: Span) -> Curve:
        where = where.with_total(length)
        low = builder.floor
        top_at = where.after(where.start, rise)
        return join_phases(
            (WARMUP, where.step(top_at), where.ramp(low, top, where.start, top_at)),
            (DECAY, None, where.ramp(top, low, top_at, where.end, SHAPES[shape])),
            peak=top,
            length=length,
        )

    cycles = _above_floor(span, cycle, length, builder.floor, shrink, grow, rise)
    return builder.then((None, None, cycles), floor=None)


def _above_floor(
    span: Span,
    cycle: Callable[[Span], Curve],
    period: Amount,
    floor: float,
    shrink: float,
    grow: float = 1,
    warmup: Amount | None = None,
) -> Curve:
    """Repeat a cycle without end, where only the height above the floor shrinks."""
    lift = floor if shrink != 1 else 0.0

    def height(where: Span) -> Curve:
        wave = cycle(where)
        node = Combine("+", wave.node, Const(-lift)) if lift else wave.node
        return wave.replace(node=node, total=where.step(where.with_total(period).end))

    curve = repeated(span, height, None, grow, shrink, warmup).replace(length=span.length)
    return curve.replace(node=Combine("+", curve.node, Const(lift))) if lift else curve
