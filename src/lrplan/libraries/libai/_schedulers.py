"""LiBai's six functions, on OneFlow 0.9. `lr` is the optimizer's rate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from lrplan.libraries import kit

_IGNORES_MAX_ITER = "max_iter has no effect on this curve."


def _with_warmup(
    main: kit.Curve, max_iter: int, factor: float, steps: int, method: str
) -> kit.Curve:
    """Replace the first steps of the main curve with the warm-up, without delaying the rest."""
    kit.require(
        steps == 0 or method in ("linear", "constant"),
        f'warmup_method={kit.brief(method)} is unknown. Use "linear" or "constant".',
        key="warmup_method",
    )
    main = main.replace(horizon=kit.first_length(max_iter))
    if steps <= 0:
        return main.with_notes(steps < 0 and "A negative warmup_iter means no warm-up.")
    kit.require(
        0 <= factor <= 1,
        f"warmup_factor={kit.format_number(factor)} is not in [0, 1].",
        key="warmup_factor",
    )
    start, target = factor * main.peak, main.value(steps)
    kit.require(
        method == "constant" or target <= main.peak,
        f"The curve is at {target:.4g} when the warm-up ends, "
        f"above lr={kit.format_number(main.peak)}. "
        'LiBai refuses that: lower the curve, or use warmup_method="constant".',
    )
    rise = kit.Ramp(start, target, steps) if method == "linear" else kit.Const(start)
    return kit.warmup_over(main, steps, rise).with_notes(
        target < main.peak
        and f"The warm-up does not delay the decay, so it ends at {target:.4g}, below lr.",
        method == "linear" and target < start and "The warm-up slopes downwards.",
        method == "constant" and "The warm-up is flat, and the rate jumps when it ends.",
    )


def _above_zero(name: str, value: float, original: type[Exception] = AssertionError) -> None:
    kit.require(
        value > 0,
        f"{name}={kit.format_number(value)} is not above 0. Use a positive number.",
        key=name,
        original=original,
    )


def _endless_decay(node: kit.Node, lr: float, gamma: float, preview_steps: int) -> kit.Curve:
    curve = kit.join_phases((kit.DECAY, None, node), peak=lr, preview_steps=preview_steps)
    return curve.with_notes(
        _IGNORES_MAX_ITER, gamma == 1 and kit.no_decay_note("gamma", gamma, verb="decays")
    )


@kit.register("libai.WarmupCosineLR")
def cosine(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    warmup_factor: float,
    warmup_iter: int,
    alpha: kit.Rate = 0.0,
    warmup_method: str = "linear",
) -> kit.Curve:
    """Half a cosine down to `alpha * lr` at `max_iter`."""
    _above_zero("max_iter", max_iter)
    main = kit.decay_curve(lr, lr * alpha, max_iter, kit.COSINE).with_notes(
        alpha == 1 and kit.no_decay_note("alpha", alpha, verb="decays")
    )
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


@kit.register("libai.WarmupCosineAnnealingLR")
def warmup_cosine_annealing(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    warmup_factor: float,
    warmup_iter: int,
    eta_min: kit.Rate = 0.0,
    warmup_method: str = "linear",
) -> kit.Curve:
    """A cosine wave with its trough of `eta_min` at `max_iter`."""
    kit.require(
        max_iter,
        "max_iter=0 divides by zero. Use the run's length.",
        key="max_iter",
        original=ZeroDivisionError,
    )
    main = kit.cosine_annealing(span, lr, eta_min, abs(max_iter)).with_notes(
        eta_min == lr and kit.no_decay_note("eta_min", eta_min, verb="decays")
    )
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


@kit.register("libai.WarmupStepLR")
def step(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    warmup_factor: float,
    warmup_iter: int,
    step_size: int,
    gamma: float = 0.1,
    warmup_method: str = "linear",
) -> kit.Curve:
    """Multiply the rate by `gamma` after every `step_size` steps, counted from step 0."""
    _above_zero("step_size", step_size)
    _above_zero("gamma", gamma)
    main = _endless_decay(
        kit.Repeat(kit.Const(lr), kit.Every(step_size), gamma), lr, gamma, 4 * step_size
    )
    main = main.replace(breakpoints=kit.cycle_starts(step_size))
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


@kit.register("libai.WarmupMultiStepLR")
def multi_step(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    warmup_factor: float,
    warmup_iter: int,
    milestones: Sequence[float],
    gamma: float = 0.1,
    warmup_method: str = "linear",
) -> kit.Curve:
    """Multiply the rate by `gamma` from each milestone on."""
    kit.require(
        all(a < b for a, b in pairwise(milestones)),
        f"milestones={kit.brief(list(milestones))} do not rise strictly. "
        "Sort them and drop repeats.",
        key="milestones",
        original=AssertionError,
    )
    _above_zero("gamma", gamma)
    main = kit.drops(lr, [math.ceil(milestone) for milestone in milestones], gamma).with_notes(
        _IGNORES_MAX_ITER,
        milestones and gamma == 1 and kit.no_decay_note("gamma", gamma, verb="decays"),
        any(0 < milestone < 1 for milestone in milestones)
        and "Milestones count steps here. Only LiBai's trainer reads them as shares of the run.",
    )
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


@kit.register("libai.WarmupExponentialLR")
def exponential(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    gamma: float,
    warmup_factor: float,
    warmup_iter: int,
    warmup_method: str = "linear",
) -> kit.Curve:
    """`lr * gamma ** step`."""
    _above_zero("gamma", gamma, ValueError)
    main = _endless_decay(kit.Geometric(lr, gamma), lr, gamma, 0)
    if gamma == 1:  # LiBai has no other way to hold a rate, and its own projects use this one.
        main = kit.hold_value(lr).with_notes(_IGNORES_MAX_ITER)
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


@kit.register("libai.WarmupPolynomialLR")
def polynomial(
    span: kit.Span,
    *,
    lr: kit.Rate,
    max_iter: kit.Total[int],
    warmup_factor: float,
    warmup_iter: int,
    end_learning_rate: kit.Rate = 0.0001,
    power: kit.Rate = 1.0,
    cycle: bool = False,
    warmup_method: str = "linear",
) -> kit.Curve:
    """`(lr - end) * (1 - step / max_iter) ** power + end`, once or in ever longer cycles."""
    _above_zero("max_iter", max_iter)
    main = kit.decay_curve(lr, end_learning_rate, max_iter, kit.Polynomial(power))
    if cycle:
        node = kit.Repeat(main.node, kit.Widening(max_iter))
        main = kit.join_phases(
            (kit.DECAY, 1, kit.Const(kit.value_at(node, 1))),
            (kit.DECAY, max_iter + 1, node),
            (kit.RESTARTS, None, node),
            peak=lr,
            preview_steps=4 * max_iter,
        ).with_notes(
            "With cycle, step 0 has the rate of step 1, and each restart is lower than the last."
        )
    main = main.with_notes(
        lr < end_learning_rate and "end_learning_rate is above lr, so the rate rises.",
        end_learning_rate == lr
        and kit.no_decay_note("end_learning_rate", end_learning_rate, verb="decays"),
    )
    return _with_warmup(main, max_iter, warmup_factor, warmup_iter, warmup_method)


TRAINED = "DefaultTrainer"


def in_steps(total: int, warmup_ratio: float, options: Mapping[str, Any]) -> dict[str, Any]:
    """Turn shares of the run into a scheduler's options, as LiBai's trainer does."""
    counted: dict[str, Any] = {"max_iter": total, "warmup_iter": math.ceil(total * warmup_ratio)}
    if shares := options.get("milestones"):
        counted["milestones"] = [
            int(share * total) for share in kit.list_of(kit.rate)("milestones", shares)
        ]
    return {**options, **counted}


@kit.register(f"libai.{TRAINED}")
def trained(
    span: kit.Span, *, scheduler: str, warmup_ratio: kit.Rate = 0.0, **options: Any
) -> kit.Curve:
    """A scheduler as the trainer builds it. The warm-up and milestones are shares of the run."""
    name = kit.one_of(*(name for name in kit.schedulers_of("libai") if name != TRAINED))(
        "scheduler", scheduler
    )
    builder = kit.find_builder(f"libai.{name}")
    counted = in_steps(span.step(span.end), warmup_ratio, options)
    return builder.curve(span, builder.parameters.bind((), counted))
