"""Schedules of one formula, with or without a warm-up before it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lrplan.libraries import kit


@dataclass(frozen=True)
class _CosinePower(kit.Falling):
    """Half a cosine wave from 1 to 0, raised to a power."""

    power: float

    def height(self, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        return ops.half_cosine(x) ** self.power


@kit.register("optax.constant_schedule")
def constant(span: kit.Span, *, value: kit.Rate) -> kit.Curve:
    """One value."""
    return kit.hold_value(value)


@kit.register("optax.polynomial_schedule")
def polynomial(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    end_value: kit.Rate,
    power: kit.Rate,
    transition_steps: kit.Position,
    transition_begin: kit.Position = 0,
) -> kit.Curve:
    """`(init - end) * (1 - x) ** power + end`, where x leaves 0 at `transition_begin`."""
    if transition_steps <= 0:
        message = (
            f"With transition_steps={transition_steps}, the rate stays at init_value and never "
            "reaches end_value. Use 1 or more."
        )
        held = kit.hold_value(init_value)
        return held.with_notes(
            init_value != end_value and kit.mistake("no-effect", "end_value", message)
        )
    begin = max(transition_begin, 0)
    rises = init_value < end_value
    shape = kit.LINEAR if power == 1 else kit.Polynomial(power)
    main = kit.ramp_then_hold(init_value, end_value, transition_steps, shape, begin)
    end = main.phase_starts[-1][0]
    return kit.join_phases(
        (kit.WARMUP if rises else kit.STABLE, math.ceil(begin), kit.Const(init_value)),
        (kit.WARMUP if rises else kit.DECAY, end, main),
        (None, None, main),
        peak=main.peak,
        floor=main.floor,
        horizon=None if rises else kit.first_length(end),
    ).with_notes(
        init_value == end_value
        and kit.no_decay_note("end_value", end_value, "Put it below init_value."),
        power == 0 and kit.no_decay_note("power", power, "Use a power above 0."),
        power % 1 and "Under jit, optax can give NaN once the transition ends. Here it does not.",
    )


@kit.register("optax.linear_schedule")
def linear(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    end_value: kit.Rate,
    transition_steps: kit.Position,
    transition_begin: kit.Position = 0,
) -> kit.Curve:
    """A line that leaves `init_value` at `transition_begin`."""
    return polynomial(
        span,
        init_value=init_value,
        end_value=end_value,
        power=1,
        transition_steps=transition_steps,
        transition_begin=transition_begin,
    )


@kit.register("optax.cosine_decay_schedule")
def cosine(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    decay_steps: kit.Position,
    alpha: kit.Rate = 0.0,
    exponent: kit.Rate = 1.0,
) -> kit.Curve:
    """Half a cosine, raised to `exponent`, down to `alpha * init_value`."""
    message = f"decay_steps={decay_steps} is not above 0. Use the length of the decay."
    kit.require(decay_steps > 0, message, key="decay_steps")
    curve = _cosine(init_value, init_value * alpha, decay_steps, exponent)
    return curve.replace(horizon=kit.first_length(decay_steps)).with_notes(
        alpha == 1 and kit.no_decay_note("alpha", alpha, "Give the floor as a share of init_value.")
    )


def _cosine(peak: float, floor: float, length: float, exponent: float) -> kit.Curve:
    curve = kit.ramp_then_hold(
        peak, floor, length, kit.COSINE if exponent == 1 else _CosinePower(exponent)
    )
    return curve.replace(peak=peak).with_notes(
        exponent == 0 and kit.no_decay_note("exponent", 0, "Use 1 for a cosine.")
    )


@kit.register("optax.exponential_decay")
def exponential(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    transition_steps: kit.Position,
    decay_rate: kit.Rate,
    transition_begin: kit.Position = 0,
    staircase: bool = False,
    end_value: kit.Rate | None = None,
) -> kit.Curve:
    """Multiply the rate by `decay_rate` over each `transition_steps`, until it is `end_value`."""
    if transition_steps <= 0 or decay_rate == 0:
        name, idle = ("transition_steps", transition_steps) if decay_rate else ("decay_rate", 0)
        return kit.hold_value(init_value).with_notes(
            kit.no_decay_note(name, idle, "Use a value above 0.")
        )
    begin = max(transition_begin, 0)
    falls = decay_rate < 1
    settles = None
    main = kit.periodic_decay(kit.Geometric(init_value, decay_rate), transition_steps, staircase)
    if end_value is not None:
        main = main.replace(
            node=kit.Combine("max" if falls else "min", main.node, kit.Const(end_value))
        )
        periods = _periods(init_value, end_value, decay_rate)
        if periods * transition_steps < kit.MAX_STEP:
            whole = math.ceil(periods) if staircase else periods
            settles = math.ceil(begin + whole * transition_steps)
    moving = kit.shift_curve(main, begin)
    curve = kit.join_phases(
        (kit.STABLE, math.ceil(begin), kit.Const(main.value(0))),
        (kit.DECAY if decay_rate <= 1 else kit.RISE, settles, moving),
        (kit.FLOOR if falls else kit.STABLE, None, moving),
        peak=init_value,
        floor=None if settles is None else end_value,
        preview_steps=max(moving.preview_steps, (settles or 0) * 5 // 4),
    )
    return curve.derived_from(main).with_notes(
        decay_rate == 1 and kit.no_decay_note("decay_rate", decay_rate, "Use a factor below 1."),
        falls
        and end_value is not None
        and end_value >= init_value
        and kit.no_decay_note("end_value", end_value, "Put it below the peak."),
    )


def _periods(start: float, bound: float, factor: float) -> float:
    """Count how often `factor` applies before the rate meets its bound."""
    if (bound >= start) if factor < 1 else (bound <= start):
        return 0
    if factor == 1 or min(start, bound) == 0:
        return math.inf
    return round((math.log(bound) - math.log(start)) / math.log(factor), 12)


@kit.register("optax.warmup_constant_schedule")
def warmup_constant(
    span: kit.Span, *, init_value: kit.Rate, peak_value: kit.Rate, warmup_steps: kit.Position
) -> kit.Curve:
    """A line up to `peak_value`, which then stays."""
    if warmup_steps > 0:
        return kit.warmup_before(kit.hold_value(peak_value), init_value, peak_value, warmup_steps)
    message = (
        f"With warmup_steps={warmup_steps}, the rate stays at init_value and never reaches "
        "peak_value. Use constant_schedule."
    )
    held = kit.hold_value(init_value)
    return held.with_notes(
        init_value != peak_value and kit.mistake("no-effect", "peak_value", message)
    )


@kit.register("optax.warmup_cosine_decay_schedule")
def warmup_cosine(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    peak_value: kit.Rate,
    warmup_steps: kit.Position,
    decay_steps: kit.Position,
    end_value: kit.Rate = 0.0,
    exponent: kit.Rate = 1.0,
) -> kit.Curve:
    """A line up, then half a cosine that reaches `end_value` at step `decay_steps`."""
    kit.require(
        decay_steps > warmup_steps,
        f"decay_steps={decay_steps} is not above warmup_steps={warmup_steps}. "
        "It includes the warm-up, so use the run's length.",
        key="decay_steps",
    )
    length = float(kit.as_written(decay_steps) - kit.as_written(warmup_steps))
    main = _cosine(peak_value, end_value if peak_value else 0.0, length, exponent)
    curve = kit.warmup_before(main, init_value, peak_value, warmup_steps)
    return curve.replace(horizon=kit.first_length(decay_steps)).with_notes(
        end_value == peak_value
        and kit.no_decay_note("end_value", end_value, "Put it below peak_value.")
    )


@kit.register("optax.warmup_exponential_decay_schedule")
def warmup_exponential(
    span: kit.Span,
    *,
    init_value: kit.Rate,
    peak_value: kit.Rate,
    warmup_steps: kit.Position,
    transition_steps: kit.Position,
    decay_rate: kit.Rate,
    transition_begin: kit.Position = 0,
    staircase: bool = False,
    end_value: kit.Rate | None = None,
) -> kit.Curve:
    """A line up, then `exponential_decay`, with `transition_begin` counted from the peak."""
    main = exponential(
        span,
        init_value=peak_value,
        transition_steps=transition_steps,
        decay_rate=decay_rate,
        transition_begin=transition_begin,
        staircase=staircase,
        end_value=end_value,
    )
    return kit.warmup_before(main, init_value, peak_value, warmup_steps)
