"""Megatron Core 0.16.1's `OptimizerParamScheduler`."""

from __future__ import annotations

import math
from fractions import Fraction

from lrplan.libraries import kit
from lrplan.libraries.megatron._batches import Batches

STYLES = ("constant", "linear", "cosine", "inverse-square-root", "WSD")
WSD_STYLES: dict[str | None, kit.Shape] = {
    "linear": kit.LINEAR,
    "cosine": kit.COSINE,
    "exponential": kit.LoweredExponential(0.5),
    "minus_sqrt": kit.SHAPES["1-sqrt"],
}


@kit.register("megatron.OptimizerParamScheduler")
def scheduler(
    span: kit.Span,
    *,
    init_lr: kit.Rate,
    max_lr: kit.Rate,
    min_lr: kit.Rate,
    lr_warmup_steps: kit.Position,
    lr_decay_steps: kit.Total[kit.Position],
    lr_decay_style: str,
    wsd_decay_steps: kit.Position | None = None,
    lr_wsd_decay_style: str | None = None,
    increment: kit.Count | None = 1,
    start_wd: float | None = None,
    end_wd: float | None = None,
    wd_incr_steps: float | None = None,
    wd_incr_style: str | None = None,
    use_checkpoint_opt_param_scheduler: bool | None = True,
    override_opt_param_scheduler: bool | None = False,
) -> kit.Curve:
    """Linear warm-up, then a decay to `min_lr`. Each update moves the count by `increment`.

    With `increment=None`, it moves by that update's batch size in the run, which may change.
    """
    _check(init_lr, max_lr, min_lr, lr_warmup_steps, lr_decay_steps, lr_decay_style)
    batches = None
    if increment is None:
        batches = Batches.of_run(span)
        increment = batches.common_size
    warm = kit.as_written(lr_warmup_steps) / increment
    end = kit.as_written(lr_decay_steps) / increment
    if lr_decay_style == "constant":
        main = kit.hold_value(max_lr)
    elif lr_decay_style == "inverse-square-root":
        main = _inverse_sqrt(max_lr, min_lr, max(warm, Fraction(1, increment)), end)
    elif lr_decay_style == "WSD":
        message = 'wsd_decay_steps is not set, and lr_decay_style="WSD" needs it. Give a length.'
        kit.require(wsd_decay_steps is not None, message, key="wsd_decay_steps")
        length = kit.as_written(wsd_decay_steps or 0) / increment
        main = _wsd(max_lr, min_lr, warm, end, length, lr_wsd_decay_style)
    else:
        main = kit.ramp_then_hold(max_lr, min_lr, end - warm, kit.SHAPES[lr_decay_style], warm)
    curve = kit.join_phases(
        (kit.WARMUP, math.ceil(warm), kit.Ramp(init_lr, max_lr, float(warm))),
        (None, None, main),
        peak=max_lr,
        floor=main.floor,
        horizon=kit.first_length(math.ceil(end)),
    )
    if batches:
        curve = batches.follow(curve, kit.as_written(lr_decay_steps))
    flaws = _flaws(init_lr, max_lr, min_lr, lr_warmup_steps, lr_decay_style, wsd_decay_steps)
    return curve.derived_from(main).with_notes(*flaws)


def _check(start: float, peak: float, low: float, warm: float, end: float, style: str) -> None:
    for name, value in (("min_lr", low), ("init_lr", start)):
        message = (
            f"{name}={kit.format_number(value)} is above max_lr={kit.format_number(peak)}. "
            "Lower it."
        )
        kit.require(value <= peak, message, key=name)
    kit.require(
        end > 0, f"lr_decay_steps={end} is not above 0. Use the run's length.", key="lr_decay_steps"
    )
    kit.require(
        warm < end,
        f"lr_warmup_steps={warm} is not below lr_decay_steps={end}, which includes the warm-up. "
        "Shorten the warm-up.",
        key="lr_warmup_steps",
    )
    if style not in STYLES:
        message = f"lr_decay_style={kit.brief(style)} is unknown. {kit.suggest(style, STYLES)}"
        raise kit.RefusalError(message, key="lr_decay_style")


def _flaws(
    start: float, peak: float, low: float, warm: float, style: str, wsd: float | None
) -> tuple[object, ...]:
    flat = f"min_lr equals max_lr, so the {style} decay is flat. Lower min_lr."
    unused = 'min_lr has no effect with the "constant" style. Choose a decay, or drop it.'
    not_wsd = f'wsd_decay_steps has no effect with the "{style}" style. Use "WSD", or drop it.'
    no_warmup = "init_lr has no effect without a warm-up. Set lr_warmup_steps, or drop it."
    return (
        style != "constant" and low == peak and kit.mistake("flat-decay", "min_lr", flat),
        style == "constant" and 0 < low < peak and kit.mistake("no-effect", "min_lr", unused),
        style != "WSD" and wsd and kit.mistake("no-effect", "wsd_decay_steps", not_wsd),
        warm <= 0 and 0 < start < peak and kit.mistake("no-effect", "init_lr", no_warmup),
    )


def _inverse_sqrt(peak: float, low: float, timescale: Fraction, end: Fraction) -> kit.Curve:
    first = math.ceil(timescale)
    stop = math.floor(end) + 1
    node = kit.at_least(
        kit.InverseSqrt(peak * math.sqrt(timescale / first), first).after(first), low
    )
    meets = (
        math.ceil(timescale * (kit.as_written(peak) / kit.as_written(low)) ** 2)
        if low
        else stop + 1
    )
    curve = kit.join_phases(
        (kit.DECAY, min(first, stop), kit.Const(peak)),
        (kit.DECAY, min(meets, stop), node),
        (kit.FLOOR, None, kit.Const(low)),
        peak=peak,
        floor=low,
    )
    return curve.with_notes(
        meets > stop
        and f"After lr_decay_steps, the rate drops from {curve.value(stop - 1):.4g} to min_lr."
    )


def _wsd(
    peak: float, low: float, warm: Fraction, end: Fraction, length: Fraction, style: str | None
) -> kit.Curve:
    if length <= 0:
        sudden = (
            (kit.STABLE, math.floor(end) + 1, kit.Const(peak)),
            (kit.FLOOR, None, kit.Const(low)),
        )
        return kit.join_phases(*sudden, peak=peak, floor=low).with_notes(
            "With wsd_decay_steps of 0, the rate drops to min_lr at once after lr_decay_steps."
        )
    if style not in WSD_STYLES:
        fix = kit.suggest(style, map(str, WSD_STYLES))
        message = f"lr_wsd_decay_style={kit.brief(style)} is unknown. {fix}"
        raise kit.RefusalError(message, key="lr_wsd_decay_style")
    overlaps = end - length < warm
    stable = math.floor(warm) + 1 if overlaps and warm > 0 else math.ceil(end - length)
    fall = kit.ramp_then_hold(peak, low, length, WSD_STYLES[style], end - length)
    return kit.join_phases(
        (kit.STABLE, stable, kit.Const(peak)), (None, None, fall), peak=peak, floor=low
    ).with_notes(overlaps and "The decay is so long that it is under way when the warm-up ends.")
