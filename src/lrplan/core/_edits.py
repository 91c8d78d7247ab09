"""The builders behind the edits of a run that has started, which `Schedule` documents."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from lrplan.core._arguments import Length, Level, Period, ShapeName, level_of
from lrplan.core._calls import Call, register
from lrplan.core._curve import Curve, lay
from lrplan.core._cycles import Listed
from lrplan.core._errors import ScheduleError, UnresolvedError
from lrplan.core._nodes import Combine, Const, Repeat
from lrplan.core._numbers import spell
from lrplan.core._replan import landing, replanned
from lrplan.core._shapes import SHAPES
from lrplan.core._span import Point, Span
from lrplan.core._timeline import Timeline

_LOW = 0.2
"""With less than this share of a decay's height left, extending it is worth a warning."""


def _edited(span: Span, inner: Call, at: float | str) -> tuple[Curve, Span, Point]:
    """Place the schedule as it ran. Give it, the span that percentages are of, and the step."""
    span = span.offering(None).lasting(None)
    try:
        curve = inner.place(span)
    except UnresolvedError as error:
        raise ScheduleError(f"Only a schedule that can run can be edited. {error}") from None
    span = span.lasting(curve.length)
    return curve, span, span.whole_step(span.after(span.start, at))


@register("extend", inputs=1, simplify=replanned)
def _extend(span: Span, inner: Call, at: Length, total: Period) -> Curve:
    curve, span, now = _edited(span, inner, at)
    end = span.after(span.start, total)
    step, steps = span.step(now), span.step(end)
    if steps <= step:
        raise ScheduleError(f"total={total} is not after at={at}. It counts from the run's start.")
    holds = curve.names[-1][1] == "stable" and curve.floor  # Holding a rate longer makes sense.
    if step >= (curve.total or 0) or (step >= landing(curve) and not holds):
        raise ScheduleError(
            f"By step {step} the schedule has run its course, so there is nothing to extend. "
            "Resume from an earlier checkpoint, or use switch(at, to, blend) to raise the rate."
        )
    warp = _Warp(span.timeline, now, span.whole_step(span.end), span.whole_step(end))
    origin = span.whole_step(span.start).at

    def moved(old: int) -> int:
        return math.ceil(warp.inverse(origin + old) - origin)

    rate, last = curve.value(step), curve.value(curve.total or 0)
    low = steps > (curve.total or 0) and 0 < rate - last < _LOW * (curve.peak - last)
    return curve.but(
        node=Repeat(curve.node, warp.cycles(origin)),
        names=tuple({moved(start): name for start, name in curve.names}.items()),
        marks=(step, steps, *map(moved, curve.marks[:10_000])),
        length=span.between(span.start, end),
    ).noting(
        low
        and f"Step {step} is late in the decay, so the rest of the run will be at a low rate, from "
        f"{rate / curve.peak:.1%} of the peak down. Consider extending from an earlier checkpoint."
    )


@dataclass(frozen=True)
class _Warp:
    """Maps the rest of the new run onto the rest of the old one, each measured in its own unit."""

    timeline: Timeline
    now: Point
    old_end: Point
    new_end: Point

    def _map(self, position: Fraction, source: Point, target: Point) -> Fraction:
        if not self.now.at < position < source.at:
            return position if position <= self.now.at else position - source.at + target.at
        since = partial(self.timeline.between, self.now.at)
        share = since(position, source.unit).amount / since(*source).amount
        return self.timeline.advance(self.now.at, since(*target).times(share))

    def inverse(self, old: Fraction) -> Fraction:
        return self._map(old, self.old_end, self.new_end)

    def cycles(self, origin: Fraction) -> Listed:
        """Cut the map into its straight stretches, so that the old curve is evaluated once."""
        bends = {origin, self.now.at, self.new_end.at}
        for stage in self.timeline.stages if "samples" in (*self.old_end, *self.new_end) else ():
            bends |= {Fraction(stage.step), self.inverse(Fraction(stage.step))}
        starts = sorted({Fraction(math.ceil(bend)) for bend in bends if bend >= origin})
        olds = [self._map(start, self.new_end, self.old_end) for start in starts]
        speeds = [
            self._map(start + 1, self.new_end, self.old_end) - old
            for start, old in zip(starts, olds, strict=True)
        ]
        leads = tuple(float(old % 1 / speed) for old, speed in zip(olds, speeds, strict=True))
        return Listed(
            tuple(int(start - origin) for start in starts),
            tuple(speeds),
            leads if any(leads) else None,
            offsets=tuple(math.floor(old - origin) for old in olds),
        )


@register("cooldown", inputs=1)
def _cooldown(
    span: Span, inner: Call, at: Length, over: Period, floor: Level = 0, shape: ShapeName = "linear"
) -> Curve:
    curve, span, now = _edited(span, inner, at)
    step, end = span.step(now), span.after(now, over)
    rate, low = curve.value(step), level_of(curve.peak, floor)
    if low > rate:
        raise ScheduleError(
            f"floor={floor} is above the rate of {spell(rate)} at step {step}. Lower it."
        )
    if span.step(end) == step:
        raise ScheduleError(f"over={over} is shorter than one step. Use a longer one.")
    cooled = lay(
        (None, step + 1, curve),
        ("cooldown", span.step(end), span.ramp(rate, low, now, end, SHAPES[shape])),
        ("floor", None, Const(low)),
        peak=curve.peak,
        first_peak=curve.first_peak,
        floor=low,
        length=span.between(span.start, end),
    )
    # Step `at` keeps its old formula, and so its every digit, but it opens the cooldown.
    names = [(start, name) for start, name in curve.names if start < step]
    names += [(step, "cooldown"), (span.step(end), "floor")]
    return cooled.but(names=tuple(names)).inheriting(curve)


@register("switch", inputs=2)
def _switch(span: Span, inner: Call, to: Call, *, at: Length, blend: Length = 0) -> Curve:
    curve, old, now = _edited(span, inner, at)
    step, end = old.step(now), old.after(now, blend)
    still_running = curve.total is not None and step < curve.total
    new = to.place(span if span.length or not still_running else old)
    if new.total is not None and (new.total <= step or new.total < old.step(end)):
        raise ScheduleError(
            f"The new schedule ends at step {new.total}, before the switch at={at} and its "
            f"blend={blend} are over. It counts from the start of the run, so lengthen it."
        )
    fading = old.ramp(curve.value(step), 0.0, now, end)
    mixed = Combine("+", fading, Combine("*", new.node, old.ramp(0.0, 1.0, now, end)))
    return lay(
        (None, step + 1, curve),
        ("blend", old.step(end), new.but(node=mixed)),
        (None, None, new),
        peak=max(curve.peak, new.peak),
        first_peak=curve.first_peak or curve.peak,
        floor=new.floor,
        length=new.length,
    ).inheriting(curve, new)
