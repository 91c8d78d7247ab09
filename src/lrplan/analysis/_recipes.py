"""Proposals for `convert --to lrplan`: the recipes and chains that might equal a curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from lrplan.core import (
    LEVEL,
    LINEAR,
    SHAPES,
    Call,
    Curve,
    Polynomial,
    Schedule,
    ScheduleError,
    call_of,
    chain,
    curve_of,
    hold,
    piecewise,
    ramp,
    recipes,
    round_digits,
    sample,
    values_at,
)
from lrplan.libraries import CurveFeatures, Segment, curve_features

_MOST_SEGMENTS = 12
Build = Callable[[], Schedule]


def own_schedules(schedule: Schedule, stop: int) -> Iterator[Schedule]:
    """Yield the proposals, the simplest first. Each is made to last for the schedule's run."""
    curve = curve_of(schedule)
    for build in _builds(schedule, curve, stop):
        with suppress(ScheduleError, ArithmeticError):
            own = build()
            if curve.total and own.total and own.total < curve.total:
                own = chain(own, hold(over=curve.total - own.total))
            elif curve.total and not own.total:
                plain = not call_of(own).of and "total" in call_of(own).args
                own = own.replace(total=curve.total) if plain else own.over(curve.total)
            curve_of(own)
            yield own


def _builds(schedule: Schedule, curve: Curve, stop: int) -> Iterator[Build]:
    readings = curve_features(curve, stop)
    for features in readings:
        yield from _recipes(features)
    if not _has_dialect(call_of(schedule)):
        yield lambda: schedule
    if len(segments := readings[0].segments) <= _MOST_SEGMENTS and not curve.relative:
        yield partial(_lines, segments)
        yield lambda: chain(*map(_part, segments))
        yield partial(_joining_a_cosine, readings[0])
    if not curve.relative and curve.total:
        yield partial(_fitted, curve, stop)


def _has_dialect(call: Call) -> bool:
    return "." in call.name or any(map(_has_dialect, call.of))


def _recipes(f: CurveFeatures) -> Iterator[Build]:
    def level(value: float) -> float | str:
        return f"{round_digits(100 * value / f.peak, 12)}%" if f.curve.relative and value else value

    def kind(recipe: Callable[..., Schedule], **options: object) -> Build:
        if f.curve.relative:
            scaled = partial(recipe, None, **options)
            return lambda: scaled() if f.peak == 1 else scaled() * f.peak
        return partial(recipe, f.peak, **options)

    def overlaid(build: Build) -> Schedule:
        return build().warmup(f.warmup, mode="overlay")

    def switched(build: Build) -> Schedule:
        """Warm up towards the peak, and then jump onto a decay that began at step 0."""
        return kind(recipes.constant, **rise)().switch(f.warmup - 1, build())

    def held(build: Build) -> Schedule:
        return build().staircase(f.curve.stride)

    def after_warmup(build: Build, cycles: dict[str, float]) -> Schedule:
        repeated = build().repeat(grow=cycles["grow"], shrink=cycles["shrink"])
        return repeated.warmup(f.warmup) if f.warmup else repeated

    if not f.peak:
        return
    rise = {"warmup": f.warmup, "start": level(f.start)}
    fall = {"floor": level(f.floor), "total": f.decay_end}
    bound = {"floor": level(f.lower_bound)}
    yield kind(recipes.constant, **rise)
    for recipe in (recipes.linear, recipes.cosine):
        smooth = [kind(recipe, **rise, **fall)]
        smooth += [partial(way, kind(recipe, **fall)) for way in (overlaid, switched) if f.warmup]
        yield from smooth
        yield from (partial(held, each) for each in smooth if f.curve.stride > 1)
    # A few drops that were listed one by one stay a list, even if they are evenly spaced.
    is_listed = len(f.milestones) <= 3 and LEVEL in dict(f.curve.phase_starts).values()
    if f.every > 1 and not is_listed:
        stairs = {"every": f.every, "factor": f.step_factor}
        yield from (kind(recipes.step, **rise, **stairs, **options) for options in ({}, bound))
    yield kind(recipes.multistep, **rise, at=f.milestones, factor=f.factor)
    yield kind(recipes.polynomial, **rise, **fall, power=f.power)
    if round_digits(f.gamma, 6) != f.gamma:  # Otherwise the factor is the rounder number.
        yield kind(recipes.exponential, **rise, **fall)
    for options in ({}, bound):
        yield kind(recipes.exponential, **rise, **options, factor=f.gamma)
        if round(f.timescale) == max(f.warmup, 1):
            yield kind(recipes.inverse_sqrt, **rise, **options)
        yield kind(recipes.inverse_sqrt, **rise, **options, timescale=round(f.timescale))
    first, grow, shrink, low, top, trough = f.cycles
    for shape in SHAPES:
        yield kind(recipes.wsd, **rise, **fall, decay=f.decay_steps, shape=shape)
    for shape in ("cosine", "linear"):
        yield kind(recipes.one_cycle, rise=f.warmup, start=level(f.start), **fall, shape=shape)
        if first < f.total:
            cycles = {"grow": grow, "shrink": shrink}
            same = {"floor": level(low), "shape": shape}
            height = (shrink * f.peak - low) / (f.peak - low) if f.peak > low else 1
            lower = round_digits(height, 9)
            yield kind(recipes.restarts, period=first, **rise, **same, grow=grow, shrink=lower)
            cycle = kind(getattr(recipes, shape), floor=level(low), total=first)
            yield partial(after_warmup, cycle, cycles)
        if not f.curve.relative and top + 1 < f.total and (height := f.value(top) - f.value(0)) > 0:
            lower = round_digits((f.value(top + trough) - f.value(0)) / height, 9)
            waves = {"period": trough, "rise": top, "floor": f.value(0), "shrink": lower}
            yield partial(recipes.cyclic, f.value(top), **waves, shape=shape)


def _lines(segments: list[Segment]) -> Schedule:
    if any(each.ramp.shape != LINEAR for each in segments):
        raise ScheduleError("The curve bends.")
    last = segments[-1]
    points = {each.start: each.ramp.start for each in segments}
    return piecewise(points | {last.start + int(last.ramp.length): last.ramp.end})


def _part(segment: Segment) -> Schedule:
    start, end, steps, shape = (
        getattr(segment.ramp, n) for n in ("start", "end", "length", "shape")
    )
    if start == end:
        return hold(start, over=steps)
    if isinstance(shape, Polynomial):
        return recipes.polynomial(start, power=shape.power, floor=end, total=steps)
    return ramp(start, end, over=steps, shape=next(n for n, s in SHAPES.items() if s == shape))


def _joining_a_cosine(f: CurveFeatures) -> Schedule:
    """Chain the first segments, and then switch to a cosine that is already under way."""
    before = [each for each in f.segments if each.start < f.decay_start]
    peak = f.curve.peak
    height = (f.value(f.decay_start) - f.floor) / (peak - f.floor)
    if not (before and 0 < height < 1):
        raise ScheduleError("The decay starts at the peak.")
    share_left = 1 - math.acos(2 * height - 1) / math.pi
    began = f.decay_end - round(f.decay_steps / share_left)
    decay = recipes.cosine(peak, floor=f.floor, total=f.decay_end - began)
    if began:
        decay = chain(hold(peak, over=began), decay)
    return chain(*map(_part, before)).switch(f.decay_start - 1, decay)


def _fitted(curve: Curve, stop: int) -> Schedule:
    """Fit a schedule to samples of the curve, as `identify` does. That finds some more kinds."""
    from lrplan.analysis._identify._rows import LoggedRates
    from lrplan.analysis._identify._search import exact_fit

    steps = sample(stop, curve)
    rates = values_at(curve.node, steps)
    rows = LoggedRates(
        steps.astype(float), rates, np.full(len(steps), 1e-10 * curve.peak), None, True
    )
    fit = exact_fit(rows, curve.total, edits=False) if len(steps) > 2 and curve.peak else None
    if not fit or _has_dialect(call_of(fit.schedule)):
        raise ScheduleError("No schedule fits.")
    return fit.schedule
