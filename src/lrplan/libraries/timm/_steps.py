"""The three classes that cut the rate by `decay_rate`."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from lrplan.libraries import kit
from lrplan.libraries.timm._options import Stepping, WarmupOptions


@kit.register("timm.StepLRScheduler")
def step(
    span: kit.Span,
    *,
    lr: kit.Rate,
    decay_t: kit.Positive,
    decay_rate: kit.Rate = 1.0,
    warmup: WarmupOptions,
    warmup_prefix: bool = True,
    stepping: Stepping,
) -> kit.Curve:
    """`lr * decay_rate ** (t // decay_t)`."""
    main = kit.geometric_curve(_stairs(lr, decay_t, decay_rate), lr, decay_rate, decay_t)
    return stepping.on_the_run(warmup.join(main, prefix=warmup_prefix))


def _stairs(lr: float, period: float, factor: float) -> kit.Node:
    """Return stairs that drop where `t // period` rises, when that is computed in floats.

    If the float `period` lies just above its decimal, a drop on a whole step comes one step late.
    """
    if period < 0.001:  # The count of drops would overflow.
        raise kit.ScheduleError(
            f"decay_t={kit.format_number(period)} is too small. Use 0.001 or more.", key="decay_t"
        )
    exact = Fraction(period)
    near = exact.limit_denominator(1000)
    if period < 1 or not math.isclose(near, exact, rel_tol=1e-15):
        return kit.Stretch(kit.Repeat(kit.Const(lr), kit.Every(1), factor), 1 / exact)
    if exact <= near:
        return kit.Repeat(
            kit.Const(lr), kit.Every(near, Fraction(1, 2) - Fraction(1, near.denominator)), factor
        )
    late = kit.Repeat(kit.Const(lr), kit.Every(near, Fraction(-1, 2)), factor)
    return kit.Chain((0, 1), (kit.Const(lr), late.after(1)))


@kit.register("timm.MultiStepLRScheduler")
def multi_step(
    span: kit.Span,
    *,
    lr: kit.Rate,
    decay_t: Sequence[kit.FractionalSteps],
    decay_rate: kit.Rate = 1.0,
    warmup: WarmupOptions,
    warmup_prefix: bool = True,
    stepping: Stepping,
) -> kit.Curve:
    """Multiply the rate by `decay_rate` one step or epoch before each entry of `decay_t`."""
    starts = sorted({0, *(max(0, math.ceil(milestone) - 1) for milestone in decay_t)})
    values = [lr * decay_rate ** bisect_right(decay_t, start + 1) for start in starts]
    unit = "epoch" if stepping.t_in_epochs else "step"
    main = kit.levels(starts, values, lr).with_notes(
        decay_t and f"Each drop comes one {unit} before its decay_t.",
        decay_t
        and warmup.warmup_t
        and warmup_prefix
        and "decay_t counts from the end of the warm-up.",
        any(a > b for a, b in pairwise(decay_t))
        and "decay_t is not sorted, so timm misplaces the drops. Sort it.",
        decay_t
        and decay_rate == 1
        and kit.mistake(
            "flat-decay", "decay_rate", "With decay_rate=1 the rate never drops. Lower it."
        ),
    )
    return stepping.on_the_run(warmup.join(main, prefix=warmup_prefix))


@kit.register("timm.PlateauLRScheduler")
def plateau(
    span: kit.Span,
    *,
    lr: kit.Rate,
    decay_rate: kit.Rate = 0.1,
    patience_t: kit.Steps = 10,
    threshold: kit.Rate = 1e-4,
    cooldown_t: kit.Steps = 0,
    warmup: WarmupOptions,
    lr_min: kit.Rate = 0.0,
    mode: kit.Mode = "max",
    noise_range_t: Any = None,
    noise_type: str = "normal",
    noise_pct: float = 0.67,
    noise_std: float = 1.0,
    noise_seed: int | None = None,
    initialize: bool = True,
) -> kit.Curve:
    """Warm up in epochs, then multiply the rate by `decay_rate` whenever the metric stalls."""
    main = kit.plateau_curve(
        lr,
        mode=mode,
        factor=decay_rate,
        patience=patience_t,
        threshold=threshold,
        cooldown=cooldown_t,
        floor=lr_min,
        called=("decay_rate", "lr_min"),
    )
    stepping = Stepping(span=span, t_in_epochs=warmup.warmup_t > 0, noise_range_t=noise_range_t)
    return stepping.on_the_run(warmup.join(main, prefix=True))
