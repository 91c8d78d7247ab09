"""Schedules whose value is scaled again at each of a list of boundaries."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import accumulate, islice, pairwise
from operator import mul
from typing import Annotated, Any

from lrplan.libraries import kit


def _scales(name: str, value: Any) -> kit.Options:
    if not isinstance(value, Mapping):
        raise kit.bad_value(name, value, "is no mapping. Write one like {1000: 0.1}.")
    pairs = list(islice(value.items(), kit.MAX_ENTRIES + 1))
    if len(pairs) > kit.MAX_ENTRIES:
        raise kit.ScheduleError(
            f"{name} is too long. The limit is {kit.MAX_ENTRIES:,} entries.", key=name
        )
    return kit.Options(
        sorted((kit.position(f"A key of {name}", k), kit.rate(f"{name}[{k}]", v)) for k, v in pairs)
    )


Scales = Annotated[Mapping[float, float], _scales]
Interpolation = Annotated[str, kit.one_of("linear", "cosine")]


def _corners(value: float, scales: Mapping[float, float] | None) -> list[tuple[float, float]]:
    """Pair step 0 and each boundary with the value there."""
    steps = sorted(scales or ())
    values = list(accumulate([value, *map((scales or {}).__getitem__, steps)], mul))
    if not all(value <= 1e30 for value in values):
        raise OverflowError
    return list(zip([0, *steps], values, strict=True))


@kit.register("optax.piecewise_constant_schedule")
def piecewise_constant(
    span: kit.Span, *, init_value: kit.Rate, boundaries_and_scales: Scales | None = None
) -> kit.Curve:
    """Multiply the rate by each scale from its boundary on."""
    corners = _corners(init_value, boundaries_and_scales)
    held = {max(0, math.ceil(step)): value for step, value in corners}
    return kit.levels(list(held), list(held.values()), max(held.values()))


def _interpolated(
    shape: kit.Shape, value: float, scales: Mapping[float, float] | None
) -> kit.Curve:
    corners = _corners(value, scales)
    pieces: list[kit.Piece] = []
    opening = True
    for (begin, start), (stop, end) in pairwise(corners):
        if stop > 0:
            opening = opening and start < end
            name = kit.STABLE if start == end else kit.DECAY if start > end else kit.RISE
            length = max(kit.as_written(stop) - kit.as_written(begin), kit.as_written(1))
            part = kit.ramp_then_hold(start, end, length, shape, begin)
            pieces.append((kit.WARMUP if opening else name, math.ceil(stop), part))
    stop, last = corners[-1]
    peak = max(value for _, value in corners)
    pieces.append((kit.FLOOR if last < peak else kit.STABLE, None, kit.Const(last)))
    return kit.join_phases(
        *pieces, peak=peak, floor=last, horizon=kit.first_length(stop) if last < peak else None
    )


@kit.register("optax.piecewise_interpolate_schedule")
def piecewise_interpolate(
    span: kit.Span,
    *,
    interpolate_type: Interpolation,
    init_value: kit.Rate,
    boundaries_and_scales: Scales | None = None,
) -> kit.Curve:
    """Follow lines or half cosines between the scaled values at the boundaries."""
    return _interpolated(kit.SHAPES[interpolate_type], init_value, boundaries_and_scales)


def _one_cycle(
    shape: kit.Shape, length: float, peak: float, divisor: float, *turns: tuple[str, float, float]
) -> kit.Curve:
    """Build a cycle through `turns`. Each is an option's name, its step, and its scale."""
    message = f"transition_steps={length} is not above 0. Use the run's length."
    kit.require(length > 0, message, key="transition_steps")
    curve = _interpolated(shape, peak / divisor, {step: scale for _, step, scale in turns})
    steps = [step for _, step, _ in turns]
    lost = [
        kit.mistake(
            "no-effect",
            name,
            f"{name} puts its turn on step {step}, where a later turn replaces it. Lower it.",
        )
        for i, (name, step, _) in enumerate(turns)
        if step in steps[i + 1 :]
    ]
    nominal = peak if math.isclose(peak, curve.peak) else curve.peak
    return curve.replace(peak=nominal, horizon=kit.first_length(length)).with_notes(*lost)


@kit.register("optax.linear_onecycle_schedule")
def linear_one_cycle(
    span: kit.Span,
    *,
    transition_steps: kit.Position,
    peak_value: kit.Rate,
    pct_start: kit.Rate = 0.3,
    pct_final: kit.Rate = 0.85,
    div_factor: kit.Positive = 25.0,
    final_div_factor: kit.Positive = 1e4,
) -> kit.Curve:
    """Lines up to the peak, back to the start, and on to `final_div_factor` times less."""
    turns = (
        ("pct_start", int(pct_start * transition_steps), div_factor),
        ("pct_final", int(pct_final * transition_steps), 1 / div_factor),
        ("transition_steps", transition_steps, 1 / final_div_factor),
    )
    return _one_cycle(kit.LINEAR, transition_steps, peak_value, div_factor, *turns)


@kit.register("optax.cosine_onecycle_schedule")
def cosine_one_cycle(
    span: kit.Span,
    *,
    transition_steps: kit.Position,
    peak_value: kit.Rate,
    pct_start: kit.Rate = 0.3,
    div_factor: kit.Positive = 25.0,
    final_div_factor: kit.Positive = 1e4,
) -> kit.Curve:
    """Half cosines up to the peak, and down to `final_div_factor` times less than the start."""
    turns = (
        ("pct_start", int(pct_start * transition_steps), div_factor),
        ("transition_steps", int(transition_steps), 1 / div_factor / final_div_factor),
    )
    return _one_cycle(kit.COSINE, transition_steps, peak_value, div_factor, *turns)
