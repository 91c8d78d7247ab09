"""Keras 3.16's `LearningRateSchedule` classes, and how to write one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Annotated, Any

from lrplan.libraries import kit


def _length(name: str, value: Any) -> float:
    steps = kit.position(name, value)
    message = f"{name}={kit.brief(value)} is not above 0. Use 1 or more."
    kit.require(steps > 0, message, key=name)
    return steps


Length = Annotated[float, _length]


def _integer_rate_note(rate: float) -> object:
    """Return a note for a whole initial rate: Keras casts every option, even pi, to its type."""
    return rate % 1 == 0 and (
        f"In Keras, write initial_learning_rate={rate:.1f}. Given the integer {rate:.0f}, "
        "it cuts the other options to integers too, and the rates come out wrong."
    )


@kit.register("keras.ExponentialDecay")
def exponential(
    span: kit.Span,
    *,
    initial_learning_rate: kit.Rate,
    decay_steps: Length,
    decay_rate: kit.Rate,
    staircase: bool = False,
    name: str | None = "ExponentialDecay",
) -> kit.Curve:
    """Times `decay_rate` over every `decay_steps`."""
    curve = kit.periodic_decay(
        kit.Geometric(initial_learning_rate, decay_rate), decay_steps, staircase
    )
    return curve.replace(phase_starts=((0, kit.RISE if decay_rate > 1 else kit.DECAY),)).with_notes(
        decay_rate == 1 and kit.no_decay_note("decay_rate", decay_rate, "Use a factor below 1."),
        _integer_rate_note(initial_learning_rate),
    )


@kit.register("keras.InverseTimeDecay")
def inverse_time_decay(
    span: kit.Span,
    *,
    initial_learning_rate: kit.Rate,
    decay_steps: Length,
    decay_rate: kit.Rate,
    staircase: bool = False,
    name: str | None = "InverseTimeDecay",
) -> kit.Curve:
    """`initial_learning_rate / (1 + decay_rate * step / decay_steps)`."""
    curve = kit.periodic_decay(
        kit.inverse_time(initial_learning_rate, decay_rate), decay_steps, staircase
    )
    return curve.with_notes(
        decay_rate == 0 and kit.no_decay_note("decay_rate", decay_rate, "Raise it."),
        _integer_rate_note(initial_learning_rate),
    )


@kit.register("keras.PiecewiseConstantDecay")
def piecewise_constant(
    span: kit.Span,
    *,
    boundaries: Sequence[kit.Position],
    values: Sequence[kit.Rate],
    name: str | None = "PiecewiseConstant",
) -> kit.Curve:
    """Each value up to and including its boundary."""
    kit.require(
        len(values) == len(boundaries) + 1,
        f"values has {len(values)} entries for {len(boundaries)} boundaries. "
        f"Give {len(boundaries) + 1}.",
    )
    kit.require(boundaries, "boundaries is empty. Give one, or use a constant rate.")
    edges = [0, *(max(0, int(boundary) + 1) for boundary in boundaries), None]
    changes: dict[int, Fraction] = defaultdict(Fraction)
    for start, stop, value in zip(edges, edges[1:], values, strict=False):
        if stop is None or (start or 0) < stop:  # Keras adds up the values whose ranges overlap.
            changes[start or 0] += Fraction(value)
            if stop is not None:
                changes[stop] -= Fraction(value)
    starts = sorted(changes)
    held = [float(value) for value in accumulate(changes[start] for start in starts)]
    unsorted = (
        f"boundaries={kit.brief(list(boundaries))} do not rise, so Keras skips a value, and adds "
        "up any whose ranges overlap. Count each boundary from step 0."
    )
    return kit.levels(starts, held, max(held)).with_notes(
        "Each value also holds at its boundary, so the rate changes one update after it.",
        any(int(a) >= int(b) for a, b in pairwise(boundaries))
        and kit.mistake("no-effect", "boundaries", unsorted),
    )


@kit.register("keras.PolynomialDecay")
def polynomial(
    span: kit.Span,
    *,
    initial_learning_rate: kit.Rate,
    decay_steps: Length,
    end_learning_rate: kit.Rate = 0.0001,
    power: kit.Rate = 1.0,
    cycle: bool = False,
    name: str | None = "PolynomialDecay",
) -> kit.Curve:
    """`(initial - end) * (1 - step / decay_steps) ** power + end`, once or in widening cycles."""
    start, end = initial_learning_rate, end_learning_rate
    shape = kit.LINEAR if power == 1 else kit.Polynomial(power)
    curve = kit.ramp_then_hold(start, end, decay_steps, shape).replace(
        peak=start, horizon=kit.first_length(decay_steps)
    )
    if cycle:
        period = kit.as_written(decay_steps)
        node = kit.Repeat(kit.Ramp(start, end, decay_steps, shape), kit.Widening(period))
        body = kit.Curve(
            node, curve.peak, (), kit.cycle_starts(decay_steps), preview_steps=4 * math.ceil(period)
        )
        opening = curve.phase_starts[0][1], math.floor(period) + 1, body
        curve = kit.join_phases(opening, (kit.RESTARTS, None, body), peak=curve.peak).with_notes(
            "With cycle, each restart is lower than the last.",
            "Every restart here is on time. Keras' float32 can put one an update early.",
        )
    return curve.with_notes(
        start < end and "end_learning_rate is above initial_learning_rate, so the rate rises.",
        start == end
        and kit.no_decay_note("end_learning_rate", end, "Put it below initial_learning_rate."),
        power == 0 and kit.no_decay_note("power", power, "Use a power above 0."),
        _integer_rate_note(start),
    )


@kit.register("keras.CosineDecay")
def cosine(
    span: kit.Span,
    *,
    initial_learning_rate: kit.Rate,
    decay_steps: Length,
    alpha: kit.Rate = 0.0,
    name: str | None = "CosineDecay",
    warmup_target: kit.Rate | None = None,
    warmup_steps: kit.Position = 0,
) -> kit.Curve:
    """A line to `warmup_target` if there is one, then half a cosine over `decay_steps` more."""
    start = initial_learning_rate
    peak, steps = (start, 0) if warmup_target is None else (warmup_target, warmup_steps)
    curve = kit.warmup_before(
        kit.ramp_then_hold(peak, peak * alpha, decay_steps, kit.COSINE), start, peak, steps
    )
    ignored = (
        "warmup_steps has no effect without warmup_target. Set warmup_target to the peak, and "
        "initial_learning_rate to the rate that the warm-up starts from."
    )
    unused = "initial_learning_rate has no effect: warmup_target replaces it. Set warmup_steps."
    return curve.replace(
        horizon=kit.first_length(float(kit.as_written(steps) + kit.as_written(decay_steps)))
    ).with_notes(
        steps > 0 and "decay_steps does not include the warm-up.",
        _integer_rate_note(start),
        warmup_steps > steps and kit.mistake("warmup-ignored", "warmup_steps", ignored),
        steps <= 0
        and start not in (0, peak)
        and kit.mistake("no-effect", "initial_learning_rate", unused),
        alpha == 1 and kit.no_decay_note("alpha", alpha, "Give the floor as a share of the peak."),
    )


@kit.register("keras.CosineDecayRestarts")
def cosine_decay_restarts(
    span: kit.Span,
    *,
    initial_learning_rate: kit.Rate,
    first_decay_steps: Length,
    t_mul: kit.Positive = 2.0,
    m_mul: kit.Rate = 1.0,
    alpha: kit.Rate = 0.0,
    name: str | None = "SGDRDecay",
) -> kit.Curve:
    """Half cosines, each `t_mul` times as long and `m_mul` times as far above the floor."""
    peak = initial_learning_rate
    low = peak * alpha
    if t_mul == 1:
        node = kit.cosine_restarts(peak - low, 0.0, 1 / kit.as_written(first_decay_steps), m_mul)
        waves = kit.Curve(node, peak, (), kit.cycle_starts(first_decay_steps))
    else:
        waves = _uneven_cycles(span, peak - low, first_decay_steps, t_mul, m_mul)
    body = waves.replace(
        node=kit.Combine("+", waves.node, kit.Const(low)), preview_steps=waves.breakpoints[:5][-1]
    )
    return kit.join_phases(
        (kit.DECAY, math.ceil(first_decay_steps), body),
        (kit.RESTARTS, waves.total, body),
        (kit.FLOOR, None, kit.Const(low)),
        peak=peak,
        floor=low if waves.total else None,
        preview_steps=body.preview_steps,
    ).with_notes(
        "Keras finds the cycle in float32, which can move a restart by an update. Here none moves.",
        waves.total and f"From step {waves.total} on, the cycles end and the floor is held here.",
        _integer_rate_note(peak),
        alpha == 1 and kit.no_decay_note("alpha", alpha, "Give the floor as a share of the peak."),
    )


def _uneven_cycles(
    span: kit.Span, height: float, first: float, growth: float, shrink: float
) -> kit.Curve:
    """Build cycles that change in length. The total is where they end, if they do."""
    cycles = list(islice(_cycles(first, growth), kit.LISTED_CYCLES))
    numbers, begins, ends = zip(*cycles, strict=True)
    starts = tuple(map(math.ceil, begins))
    stop = math.ceil(ends[-1])
    model = math.ceil(first)  # Every cycle runs through one ramp of this length, at its own speed.
    if len(cycles) == kit.LISTED_CYCLES:
        kit.require_cycles_listed(span, stop)
    speeds = tuple(Fraction(model / (first * growth**number)) for number in numbers)
    leads = tuple(start - begin for start, begin in zip(starts, begins, strict=True))
    waves = kit.Repeat(kit.Ramp(height, 0.0, model, kit.COSINE), kit.Listed(starts, speeds, leads))
    heights = kit.cycle_heights(shrink, numbers, starts)
    total = stop if stop < kit.MAX_STEP else None
    return kit.Curve(
        kit.Combine("*", waves, heights), height, (), starts[: kit.MARKED_CYCLES], total=total
    )


def _cycles(first: float, growth: float) -> Iterator[tuple[int, float, float]]:
    """Yield the number, the exact beginning and the exact end of each cycle that holds a step."""
    begin, end = 0.0, float(first)
    for number in range(20 * kit.LISTED_CYCLES):
        if math.ceil(begin) < math.ceil(end):
            yield number, begin, end
        begin, end = end, first + growth * end
        if abs(end - round(end)) < 1e-14 * end:  # 1.1 * 100 is meant to be 110.
            end = float(round(end))
        if not begin < min(end, kit.MAX_STEP):
            return


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each of Keras' classes. Only the cosine has a warm-up."""
    kind = partial(kit.propose, initial_learning_rate=curve.peak, decay_steps=curve.decay_steps)
    warmup = {
        "initial_learning_rate": curve.start,
        "warmup_target": curve.peak,
        "warmup_steps": curve.warmup,
    }
    stairs = replace(curve, warmup=0).levels
    if len(stairs) > 4:
        yield kind(
            "ExponentialDecay", decay_steps=curve.every, decay_rate=curve.factor, staircase=True
        )
    if len(stairs) > 1 and not (curve.warmup and curve.value(0) != curve.value(1)):
        boundaries = [step - 1 for step in stairs][1:]  # A boundary still has the old value.
        yield kit.propose(
            "PiecewiseConstantDecay", boundaries=boundaries, values=[*stairs.values()]
        )
    yield kind(
        "CosineDecay", alpha=kit.ratio(curve.floor, curve.peak), **(warmup if curve.warmup else {})
    )
    yield kind("PolynomialDecay", end_learning_rate=curve.floor, power=curve.power)
    yield kind("ExponentialDecay", decay_rate=curve.total_factor)
    yield kit.propose(
        "CosineDecayRestarts",
        initial_learning_rate=curve.peak,
        first_decay_steps=curve.cycles.first,
        t_mul=curve.cycles.growth,
        m_mul=kit.ratio(
            curve.cycles.shrink * curve.peak - curve.cycles.low, curve.peak - curve.cycles.low
        ),
        alpha=kit.ratio(curve.cycles.low, curve.peak),
    )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    call = kit.python_call(f"keras.optimizers.schedules.{name}", **params)
    return f"import keras\n\nschedule = {call}\n"


TARGET = kit.Target(_proposals, _code)
