"""`WSDLRScheduler`."""

from __future__ import annotations

from typing import Annotated

from lrplan.libraries import kit
from lrplan.libraries.timm._options import Stepping, WarmupOptions
from lrplan.libraries.timm._shapes import BentPolynomial, PowerLaw

StableName = Annotated[str, kit.one_of("constant", "rsqrt", "power")]
DecayName = Annotated[str, kit.one_of("linear", "1-sqrt", "cosine", "power", "exp")]


@kit.register("timm.WSDLRScheduler")
def wsd(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_initial: kit.Total[kit.Count],
    decay_t: kit.Count,
    lr_min: kit.Rate = 0.0,
    stable_fn: StableName = "constant",
    stable_timescale: float | None = None,
    stable_power: kit.Positive = 0.5,
    decay_fn: DecayName = "1-sqrt",
    decay_power: kit.Positive = 0.5,
    decay_ratio: kit.Positive = 0.1,
    warmup: WarmupOptions,
    stepping: Stepping,
) -> kit.Curve:
    """After the warm-up, stay level or follow a power law, and decay in the last `decay_t`."""
    message = f"decay_t={decay_t} is longer than t_initial={t_initial}. Shorten it."
    kit.require(decay_t <= t_initial, message, key="decay_t")
    kit.require(
        decay_ratio < 1,
        f"decay_ratio={kit.format_number(decay_ratio)} is not below 1.",
        key="decay_ratio",
    )
    shapes = {"power": BentPolynomial(decay_power, 1.0), "exp": kit.LoweredExponential(decay_ratio)}
    shape = (kit.SHAPES | shapes)[decay_fn]
    start = t_initial - decay_t
    stable: kit.Node = kit.Const(max(lr, lr_min))
    fall = kit.Ramp(max(lr, lr_min), lr_min, decay_t, shape).after(start)
    if stable_fn != "constant":
        scale = warmup.warmup_t if stable_timescale is None else stable_timescale
        message = f'stable_fn="{stable_fn}" needs a stable_timescale or a warmup_t above 0.'
        kit.require(scale > 0, message, key="stable_fn")
        law = PowerLaw(
            float(t_initial / kit.as_written(scale)), 0.5 if stable_fn == "rsqrt" else stable_power
        )
        stable = kit.at_least(kit.Ramp(lr, 0.0, t_initial, law), lr_min)
        left = kit.Ramp(1.0, 0.0, decay_t, shape).after(start)
        above = kit.Combine("*", kit.Combine("+", stable, kit.Const(-lr_min)), left)
        fall = kit.Combine("+", kit.Const(lr_min), above)
    main = kit.join_phases(
        (kit.STABLE if stable_fn == "constant" else kit.DECAY, start, stable),
        (kit.DECAY, t_initial, fall),
        (kit.FLOOR, None, kit.Const(lr_min)),
        peak=lr,
        floor=lr_min,
    ).with_notes(kit.floor_note("lr_min", lr_min, lr))
    return stepping.on_the_run(warmup.join(main, prefix=True, length=t_initial))
