"""The classes that do not share the usual linear warm-up."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from lrplan.libraries import kit
from lrplan.libraries.mindformers._options import Integer, flat_cosine_note, notes_on_ignored


@kit.register("mindformers.AnnealingLR")
def annealing_lr(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    warmup_steps: kit.Steps,
    num_iters: int,
    total_steps: kit.Total[int],
    decay_style: str | None = "cosine",
    last_iter: int = -1,
    decay_ratio: kit.Rate = 0.1,
    auto_warmup_steps: int = 100,
    auto_warmup_rate: kit.Rate = 0.05,
) -> kit.Curve:
    """A capped start, a linear warm-up, then a decay that lasts `num_iters` steps."""
    peak = learning_rate
    style = (decay_style or "").lower()
    capped = last_iter + auto_warmup_steps + 1
    kit.require(
        decay_ratio,
        "decay_ratio=0 divides by zero. Use a small one, like 1e-6.",
        key="decay_ratio",
        original=ZeroDivisionError,
    )
    main = kit.hold_value(peak)
    if decays := style in ("linear", "cosine"):
        kit.require(
            num_iters > 0,
            f"num_iters={num_iters} leaves no decay. Use 1 or more.",
            key="num_iters",
            original=ZeroDivisionError,
        )
        floor, shape = (0.0, kit.LINEAR) if style == "linear" else (peak * decay_ratio, kit.COSINE)
        main = kit.decay_curve(peak, floor, num_iters, shape)
    cap = kit.Ramp(0.0, peak * auto_warmup_rate, warmup_steps * auto_warmup_rate)
    return kit.join_phases(
        (kit.WARMUP, min(capped, warmup_steps), cap),
        (kit.RISE.labelled("cap"), capped, cap),
        (kit.WARMUP, warmup_steps, kit.Ramp(0.0, peak, warmup_steps)),
        (None, None, main.after(warmup_steps)),
        peak=peak,
        floor=main.floor,
        horizon=kit.first_length(total_steps),
    ).with_notes(
        capped > 0
        and capped - 1 > warmup_steps * auto_warmup_rate
        and f"The first {capped} steps are capped at {auto_warmup_rate:g} of the peak, "
        "and the rate then jumps.",
        capped > 0
        and not warmup_steps
        and "Without a warm-up MindFormers gives NaN at step 0. Here it is the cap.",
        last_iter != -1 and "last_iter only moves the end of the cap. It does not offset the step.",
        decays and f"total_steps is unused: the decay ends at step {warmup_steps + num_iters}.",
        style == "linear"
        and "linear ignores decay_ratio and turns negative after its end. Here it stops at 0.",
        not decays
        and style not in ("", "constant", "none")
        and kit.mistake(
            "misspelt",
            "decay_style",
            f"decay_style={kit.brief(decay_style)} acts as constant. "
            + kit.suggest(style, ("linear", "cosine", "constant")),
        ),
        style == "linear"
        and decay_ratio != 0.1
        and kit.mistake(
            "no-effect", "decay_ratio", 'decay_ratio has no effect. Use decay_style="cosine".'
        ),
        style == "cosine"
        and decay_ratio == 1
        and kit.mistake(
            "flat-decay", "decay_ratio", "With decay_ratio=1, the cosine is flat. Lower it."
        ),
    )


@kit.register("mindformers.CosineAnnealingLR")
def cosine_annealing_lr(
    span: kit.Span,
    *,
    base_lr: kit.Rate,
    t_max: kit.Total[Integer],
    eta_min: kit.Rate = 0.0,
    **more: Any,
) -> kit.Curve:
    """A cosine wave with its trough of `eta_min` at `t_max`."""
    kit.require(t_max >= 1, f"t_max={t_max} is below 1. Use the length of the decay.", key="t_max")
    return (
        kit.cosine_annealing(span, base_lr, eta_min, t_max)
        .replace(horizon=kit.first_length(t_max))
        .with_notes(
            *notes_on_ignored("CosineAnnealingLR", more),
            flat_cosine_note("eta_min", eta_min, base_lr),
        )
    )


@kit.register("mindformers.CosineAnnealingWarmRestarts")
def warm_restarts(
    span: kit.Span,
    *,
    base_lr: kit.Rate,
    t_0: Integer,
    t_mult: Integer = 1,
    eta_min: kit.Rate = 0.0,
    **more: Any,
) -> kit.Curve:
    """Half cosines of `t_0` steps, then each `t_mult` times as long."""
    kit.require(
        min(t_0, t_mult) >= 1, f"t_0={t_0} and t_mult={t_mult} must both be 1 or more.", key="t_0"
    )
    cycle = kit.decay_curve(base_lr, eta_min, t_0, kit.COSINE).replace(
        length=kit.Duration(Fraction(t_0)), total=t_0
    )
    return kit.repeated(span, lambda _: cycle, None, t_mult, 1).with_notes(
        *notes_on_ignored("CosineAnnealingWarmRestarts", more),
        flat_cosine_note("eta_min", eta_min, base_lr),
    )


@kit.register("mindformers.LearningRateWiseLayer")
def wise_layer(span: kit.Span, *, base_lr: Any, lr_scale: kit.Rate) -> kit.Curve:
    """`lr_scale` times another class, given as a mapping of its `type` and its keywords."""
    kit.require(
        isinstance(base_lr, Mapping) and "type" in base_lr,
        f"base_lr={kit.brief(base_lr)} names no class. "
        f'Write it like {{"type": "ConstantWarmUpLR", ...}}.',
        key="base_lr",
    )
    options = {key: value for key, value in base_lr.items() if key != "type"}
    return kit.scaled(
        kit.Call.make(f"mindformers.{base_lr['type']}", (), (), options).place(span), lr_scale
    )
