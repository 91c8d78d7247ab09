"""The builders behind the edits of a run that has started, which `Schedule` documents."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Annotated, Any

from lrplan.core._arguments import Length, Level, Period, Positive, ShapeName
from lrplan.core._calls import Call, register
from lrplan.core._curve import Curve, Piece, join_phases
from lrplan.core._diagnostics import Note, ScheduleError, UnresolvedError, kind_of
from lrplan.core._methods import scaled
from lrplan.core._nodes import Chain, Combine, Const, Node
from lrplan.core._numbers import format_number
from lrplan.core._phases import BLEND, COOLDOWN, FLOOR, RISE, STABLE
from lrplan.core._replan import decay_end, simplified_extension
from lrplan.core._shapes import SHAPES
from lrplan.core._span import Point, Span
from lrplan.core._stretch import Warp, stretched
from lrplan.core._units import period_or_more

NewTotal = Annotated[float | str, period_or_more]

_LOW = 0.2
"""`extend` warns if less than this share of the decay's height is left."""

_RECENT: deque[tuple[tuple[Call, ...], Any, Curve]] = deque(maxlen=8)
"""The last few lists of edits and their curves, so that one more edit need not redo them all."""


@register("edited", inputs=None)
def _edited(span: Span, *calls: Call) -> Curve:
    """Place the schedule as it first ran, and apply each edit in turn."""
    past = replace(span, length=None, whole=None)  # Only the last edit may take the run's length.
    where = replace(span.timeline.run, length=None), span.origin, span.previous
    done = 1  # The number of calls that `curve` covers.
    curve = None
    for known, known_where, known_curve in list(_RECENT):
        if done < len(known) < len(calls) and (known, known_where) == (calls[: len(known)], where):
            done = len(known)
            curve = known_curve
    try:
        curve = curve or calls[0].place(past)
        for edit in calls[done:-1]:
            curve = edit.apply(past, curve)
    except UnresolvedError as error:
        raise ScheduleError(f"Only a schedule that can run can be edited. {error}") from None
    if done < len(calls) - 1:
        _RECENT.append((calls[:-1], where, curve))
    return calls[-1].apply(span, curve)


def _position(span: Span, curve: Curve, at: float | str) -> tuple[Span, Point]:
    """Return the span of the run before the edit, which percentages refer to, and `at` in it."""
    span = span.with_length(None).with_total(curve.length)
    return span, span.whole_step(span.after(span.start, at))


def _then(curve: Curve, end: int, *pieces: Piece, **fields: Any) -> Curve:
    """Keep a curve's steps before `end`, and go on with pieces, in one flat chain."""
    joined = join_phases((None, end, curve), *pieces, **fields)
    old = curve.node
    new = joined.node
    if not (end and isinstance(old, Chain) and isinstance(new, Chain)):
        return joined
    kept = old.index(end - 1) + 1
    flat = Chain(old.starts[:kept] + new.starts[1:], old.parts[:kept] + new.parts[1:])
    return joined.replace(node=flat)


@register("extend", simplify=simplified_extension)
def _extend(span: Span, curve: Curve, at: Length, total: NewTotal) -> Curve:
    span, now = _position(span, curve, at)
    end = span.after(span.start, total)
    step = span.step(now)
    new_total = span.step(end)
    if new_total <= step:
        raise ScheduleError(
            f"total={total} is not after at={at}. It counts from the run's start.", key="total"
        )
    ends_on_a_hold = curve.phase_starts[-1][1] == STABLE and curve.floor  # A hold can be longer.
    if step >= (curve.total or 0) or (step >= decay_end(curve) and not ends_on_a_hold):
        raise ScheduleError(
            f"By step {step} the schedule has run its course, so there is nothing to extend. "
            "Resume from an earlier checkpoint, or add a second stage with a warm-up of its own, "
            f'as in new_stage({step}, cosine(warmup="10%", total={new_total - step})).'
        )
    origin = span.whole_step(span.start).at
    old_end, new_end = map(span.whole_step, (span.end, end))
    warp = Warp(span.timeline, origin, now.at, now.at, old_end, new_end)
    breakpoints = (step, new_total, *warp.moved(curve.breakpoints[:10_000]))
    starts, phases = zip(*curve.phase_starts, strict=True)
    return curve.replace(
        node=stretched(curve.node, warp),
        phase_starts=tuple(dict(zip(warp.moved(starts), phases, strict=True)).items()),
        breakpoints=tuple(dict.fromkeys(breakpoints)),
        length=span.between(span.start, end),
        notes=tuple(note for note in curve.notes if kind_of(note) != "late-extension"),
    ).with_notes(_late_extension(curve, step, new_total))


def _late_extension(curve: Curve, step: int, new_total: int) -> Note | None:
    """Return a warning if a run is lengthened when little of its decay is left."""
    old_total = curve.total or 0
    rate = curve.value(step)
    last = curve.value(old_total)
    peak = curve.latest_peak or curve.peak
    if new_total <= old_total or not 0 < rate - last < _LOW * (peak - last):
        return None
    return Note(
        f"Step {step} is late in the decay, so the rest of the run will be at a low rate, from "
        f"{rate / peak:.1%} of the peak down. Consider extending from an earlier checkpoint.",
        "late-extension",
    )


@register("cooldown")
def _cooldown(
    span: Span,
    curve: Curve,
    at: Length,
    over: Period,
    floor: Level = 0,
    shape: ShapeName = "linear",
) -> Curve:
    span, now = _position(span, curve, at)
    step = span.step(now)
    end = span.after(now, over)
    rate = curve.value(step)
    low = curve.level("floor", floor)
    if low > rate:
        raise ScheduleError(
            f"floor={floor} is above the rate of {format_number(rate)} at step {step}. Lower it.",
            key="floor",
        )
    if span.step(end) == step:
        raise ScheduleError(f"over={over} is shorter than one step. Use a longer one.", key="over")
    cooled = _then(
        curve,
        step + 1,
        (COOLDOWN, span.step(end), span.ramp(rate, low, now, end, SHAPES[shape])),
        (FLOOR, None, Const(low)),
        peak=curve.peak,
        first_peak=curve.first_peak,
        latest_peak=curve.latest_peak,
        floor=low,
        length=span.between(span.start, end),
    )
    # Step `at` keeps its old formula, so that no digit changes, but it is listed as cooldown.
    phases = [(start, kind) for start, kind in curve.phase_starts if start < step]
    phases += [(step, COOLDOWN), (span.step(end), FLOOR)]
    return cooled.replace(phase_starts=tuple(phases)).derived_from(curve)


def _on_rates_of(curve: Curve, new: Curve, peak: float) -> Curve:
    """Prepare `new` to take over from `curve`. If only `curve` has a peak, `new` gets `peak`."""
    if curve.relative and new.peak and not new.relative:
        raise ScheduleError(
            "The new schedule has a peak, and the old one has none to compare it with. Leave "
            "the peak out, as in constant() * 0.1, or give the old one its own with replace."
        )
    if new.relative and not curve.relative:
        return scaled(new, peak).replace(relative=False)
    return new


@register("switch", inputs=1)
def _switch(span: Span, curve: Curve, to: Call, at: Length, blend: Length = 0) -> Curve:
    old, now = _position(span, curve, at)
    step = old.step(now)
    end = old.after(now, blend)
    still_running = curve.total is not None and step < curve.total
    new = to.place(span if span.length or not still_running else old)
    new = _on_rates_of(curve, new, curve.peak)
    if new.total is not None and (new.total <= step or new.total < old.step(end)):
        raise ScheduleError(
            f"The new schedule ends at step {new.total}, before the switch at={at} and its "
            f"blend={blend} are over. It counts from the start of the run, so lengthen it."
        )
    rises_again = any(kind == RISE and start >= step for start, kind in new.phase_starts)
    is_over = curve.total is not None and not still_running
    if is_over and 0 < new.warmup <= step and not rises_again:
        note = (
            f"The new schedule counts from step 0, so its warm-up is long over at step {step}, "
            f"where it has {new.value(step) / (new.peak or 1):.1%} of its peak. For a second stage "
            "with a warm-up of its own, use new_stage(at, new)."
        )
        new = new.with_notes(Note(note, "missed-warmup"))
    fading = old.ramp(curve.value(step), 0.0, now, end)
    mixed = Combine("+", fading, Combine("*", new.node, old.ramp(0.0, 1.0, now, end)))
    return _then(
        curve,
        step + 1,
        (BLEND, old.step(end), new.replace(node=mixed)),
        (None, None, new),
        peak=max(curve.peak, new.peak),
        first_peak=curve.first_peak or curve.peak,
        floor=new.floor,
        length=new.length,
    ).derived_from(curve, new)


@register("new_stage", inputs=1)
def _new_stage(span: Span, curve: Curve, stage: Call, at: Length) -> Curve:
    old, now = _position(span, curve, at)
    step = old.step(now)
    run = span if span.length else old
    is_running = run.length is not None and step < run.step(run.end)
    left = run.between(now, run.end) if is_running else None
    try:
        new = stage.place(old.starting_at(now, curve.value(step)).with_total(left))
    except UnresolvedError as error:
        if error.needs != ("total_steps",):
            raise
        raise ScheduleError(
            f"The plan leaves no steps after at={at} for the stage to fill. Give it a total.",
            key="stage",
        ) from None
    new = _on_rates_of(curve, new, curve.first_peak or curve.peak)
    if step:
        new = new.as_later_part()
    return _then(
        curve,
        step,
        (None, None, new.after(step)),
        peak=max(curve.peak, new.peak),
        first_peak=curve.first_peak or curve.peak,
        latest_peak=new.peak,
        floor=new.floor,
        length=new.length and old.between(old.start, old.after(now, new.length)),
    ).derived_from(curve, new)


@register("scale")
def _scale(span: Span, curve: Curve, at: Length, by: Positive, blend: Length = 0) -> Curve:
    span, now = _position(span, curve, at)
    step = span.step(now)
    end = span.after(now, blend)
    fading = Combine("*", _times_from(curve.node, step, 1.0), span.ramp(1.0, by, now, end))
    pieces = (BLEND, span.step(end), fading), (STABLE, None, _times_from(curve.node, step, by))
    return curve.replace(
        node=_then(curve, step, *pieces, peak=curve.peak).node,
        breakpoints=(*curve.breakpoints, step, span.step(end)),
        latest_peak=(curve.latest_peak or curve.peak) * by,
        floor=curve.floor and curve.floor * by,
    )


def _times_from(node: Node, step: int, by: float) -> Node:
    """Return the parts of a node from `step` on, times `by`. Factors merge rather than nest."""
    if isinstance(node, Chain):
        now = node.index(step)
        parts = tuple(_times_from(part, step, by) for part in node.parts[now:])
        return Chain((0, *node.starts[now + 1 :]), parts) if parts[1:] else parts[0]
    if isinstance(node, Combine) and node.how == "*" and isinstance(node.right, Const):
        if node.right.value * by > 1e18:
            raise OverflowError
        return replace(node, right=Const(node.right.value * by))
    return Combine("*", node, Const(by))
