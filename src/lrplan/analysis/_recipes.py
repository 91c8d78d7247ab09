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
    """Propose single recipes with the curve's features, the simplest first."""
    if not f.peak:
        return
    yield _at_peak(f, recipes.constant, **_rise(f))
    yield from _lines_and_cosines(f)
    yield from _other_decays(f)
    for shape in ("cosine", "linear"):
        start = _level(f, f.start)
        yield _at_peak(f, recipes.one_cycle, rise=f.warmup, start=start, **_fall(f), shape=shape)
        yield from _cycles(f, shape)


def _level(f: CurveFeatures, value: float) -> float | str:
    """Write a rate as a recipe takes it. For a curve without a peak, that is a percentage."""
    return f"{round_digits(100 * value / f.peak, 12)}%" if f.curve.relative and value else value


def _rise(f: CurveFeatures) -> dict[str, object]:
    return {"warmup": f.warmup, "start": _level(f, f.start)}


def _fall(f: CurveFeatures) -> dict[str, object]:
    return {"floor": _level(f, f.floor), "total": f.decay_end}


def _at_peak(f: CurveFeatures, recipe: Callable[..., Schedule], /, **options: object) -> Build:
    """Return a function that calls a recipe with the curve's peak, or scales it to that peak."""
    if not f.curve.relative:
        return partial(recipe, f.peak, **options)
    unscaled = partial(recipe, None, **options)
    return lambda: unscaled() if f.peak == 1 else unscaled() * f.peak


def _lines_and_cosines(f: CurveFeatures) -> Iterator[Build]:
    """Propose both decays with each way to join a warm-up, and then stepped once an epoch."""

    def overlaid(decay: Build) -> Schedule:
        return decay().warmup(f.warmup, mode="overlay")

    def switched(decay: Build) -> Schedule:
        """Warm up towards the peak, and then jump onto a decay that began at step 0."""
        return _at_peak(f, recipes.constant, **_rise(f))().switch(f.warmup - 1, decay())

    def held(build: Build) -> Schedule:
        return build().staircase(f.curve.stride)

    for recipe in (recipes.linear, recipes.cosine):
        smooth = [_at_peak(f, recipe, **_rise(f), **_fall(f))]
        if f.warmup:
            decay = _at_peak(f, recipe, **_fall(f))
            smooth += [partial(overlaid, decay), partial(switched, decay)]
        yield from smooth
        if f.curve.stride > 1:
            yield from (partial(held, each) for each in smooth)


def _other_decays(f: CurveFeatures) -> Iterator[Build]:
    propose = partial(_at_peak, f, **_rise(f))
    bounds: list[dict[str, object]] = [{}, {"floor": _level(f, f.lower_bound)}]
    # A few drops that were listed one by one stay a list, even if they are evenly spaced.
    is_listed = len(f.milestones) <= 3 and LEVEL in dict(f.curve.phase_starts).values()
    if f.every > 1 and not is_listed:
        for bound in bounds:
            yield propose(recipes.step, every=f.every, factor=f.step_factor, **bound)
    yield propose(recipes.multistep, at=f.milestones, factor=f.factor)
    yield propose(recipes.polynomial, **_fall(f), power=f.power)
    if round_digits(f.gamma, 6) != f.gamma:  # Otherwise the factor is the rounder number.
        yield propose(recipes.exponential, **_fall(f))
    for bound in bounds:
        yield propose(recipes.exponential, **bound, factor=f.gamma)
        if round(f.timescale) == max(f.warmup, 1):
            yield propose(recipes.inverse_sqrt, **bound)
        yield propose(recipes.inverse_sqrt, **bound, timescale=round(f.timescale))
    for shape in SHAPES:
        yield propose(recipes.wsd, **_fall(f), decay=f.decay_steps, shape=shape)


def _cycles(f: CurveFeatures, shape: str) -> Iterator[Build]:
    """Propose restarts, a repeated decay and waves, all of one shape."""
    first, grow, shrink, low, top, trough = f.cycles
    floor = _level(f, low)

    def repeated_decay() -> Schedule:
        cycle = _at_peak(f, getattr(recipes, shape), floor=floor, total=first)()
        repeated = cycle.repeat(grow=grow, shrink=shrink)
        return repeated.warmup(f.warmup) if f.warmup else repeated

    if first < f.total:
        height = (shrink * f.peak - low) / (f.peak - low) if f.peak > low else 1
        cycles = {"period": first, "grow": grow, "shrink": round_digits(height, 9)}
        yield _at_peak(f, recipes.restarts, **_rise(f), **cycles, floor=floor, shape=shape)
        yield repeated_decay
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
    own = segment.ramp
    steps = int(own.length)
    if own.start == own.end:
        return hold(own.start, over=steps)
    if isinstance(own.shape, Polynomial):
        return recipes.polynomial(own.start, power=own.shape.power, floor=own.end, total=steps)
    name = next(name for name, shape in SHAPES.items() if shape == own.shape)
    return ramp(own.start, own.end, over=steps, shape=name)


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
    errors = np.full(len(steps), 1e-10 * curve.peak)
    rows = LoggedRates(steps.astype(float), rates, errors, numbered=True)
    fit = exact_fit(rows, curve.total, edits=False) if len(steps) > 2 and curve.peak else None
    if not fit or _has_dialect(call_of(fit.schedule)):
        raise ScheduleError("No schedule fits.")
    return fit.schedule
