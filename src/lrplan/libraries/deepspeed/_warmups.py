"""The three `Warmup` classes. Their count starts at -1, so update k sees iteration k - 1."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from lrplan.libraries import kit
from lrplan.libraries.deepspeed._options import Iteration, PerGroup, first_group, from_iteration

_TYPES = ("log", "linear")


@dataclass(frozen=True)
class _Logarithmic(kit.Shape):
    """The logarithm of the step, counted from 1."""

    def between(self, start: float, end: float, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        share = ops.apply("log", 1.0 + x.done * x.length) / math.log(1 + x.length)
        return start + (end - start) * share


def _with_warmup(
    main: kit.Curve, opening: float, low: float, high: float, steps: int, kind: str
) -> kit.Curve:
    """Put the warm-up before a main curve, which takes over at update `steps + 1`."""
    linear = kind == "linear"
    rise = kit.Ramp(low, high, steps) if linear else kit.Ramp(low, high, steps - 1, _Logarithmic())
    following = next(name for start, name in reversed(main.phase_starts) if start <= steps + 1)
    curve = kit.join_phases(
        (kit.WARMUP, 1, kit.Const(opening)),
        (kit.WARMUP, steps + 1 if linear else steps, rise.after(1)),
        (following, steps + 1, kit.Const(high)),
        (None, None, main),
        peak=high,
        floor=main.floor,
    )
    return curve.with_notes(
        "DeepSpeed's count lags by one update, so the warm-up begins to rise at update 2.",
        not linear and 'The warm-up is logarithmic. For a line, set warmup_type="linear".',
        low > high and "The warm-up starts above its target, so it slopes downwards.",
        kind not in _TYPES
        and kit.mistake(
            "misspelt",
            "warmup_type",
            f'warmup_type={kit.brief(kind)} is unknown, and means "log". '
            f"{kit.suggest(kind, _TYPES)}",
        ),
    )


def _overridden(lr: float | None, high: float, iteration: int) -> str | None:
    if lr is None or lr == high or iteration != -1:
        return None
    message = (
        f"The optimizer's lr={kit.format_number(lr)} has no effect: the rate goes to "
        f"warmup_max_lr={kit.format_number(high)}. Give both the same value."
    )
    return kit.mistake("no-effect", "lr", message)


@kit.register("deepspeed.WarmupLR")
def warmup(
    span: kit.Span,
    *,
    lr: kit.Rate | None = None,
    warmup_min_lr: PerGroup = 0.0,
    warmup_max_lr: PerGroup | None = None,
    warmup_num_steps: kit.Count = 1000,
    warmup_type: str = "log",
    last_batch_iteration: Iteration = -1,
) -> kit.Curve:
    """Warm up to `warmup_max_lr`, or else to the optimizer's rate, and stay."""
    target = lr if warmup_max_lr is None else warmup_max_lr
    message = "warmup_max_lr is not set. Give it, or the optimizer's rate as lr=..."
    kit.require(target is not None, message, key="warmup_max_lr")
    low, high = first_group(warmup_min_lr), first_group(target or 0.0)
    main = kit.hold_value(high)
    curve = _with_warmup(main, low, low, high, max(2, warmup_num_steps), warmup_type)
    curve = curve.with_notes(_overridden(lr, high, last_batch_iteration))
    return from_iteration(curve, last_batch_iteration, lr, warmup_min_lr, warmup_max_lr)


@kit.register("deepspeed.WarmupDecayLR")
def warmup_decay(
    span: kit.Span,
    *,
    total_num_steps: kit.Total[kit.Position],
    lr: kit.Rate | None = None,
    warmup_min_lr: PerGroup = 0.0,
    warmup_max_lr: PerGroup | None = 0.001,
    warmup_num_steps: kit.Count = 1000,
    warmup_type: str = "log",
    last_batch_iteration: Iteration = -1,
) -> kit.Curve:
    """Warm up, then follow a line back down to `warmup_min_lr`."""
    target = lr if warmup_max_lr is None else warmup_max_lr
    kit.require(
        target is not None, "warmup_max_lr=None needs the optimizer's lr=...", key="warmup_max_lr"
    )
    low, high = first_group(warmup_min_lr), first_group(target or 0.0)
    steps = max(2, warmup_num_steps)
    end = kit.as_written(total_num_steps) + 1
    length = max(Fraction(1), end - steps - 1)
    main = kit.ramp_then_hold(high, low, length, kit.LINEAR, end - length)
    flat = "warmup_min_lr equals warmup_max_lr, so the rate never changes. Lower warmup_min_lr."
    curve = _with_warmup(main, low, low, high, steps, warmup_type).with_notes(
        _overridden(lr, high, last_batch_iteration),
        0 < low < high and "The decay ends at warmup_min_lr, not at 0.",
        low == high and kit.mistake("flat-decay", "warmup_min_lr", flat),
    )
    curve = curve.replace(horizon=kit.first_length(total_num_steps))
    return from_iteration(curve, last_batch_iteration, lr, warmup_min_lr, warmup_max_lr)


@kit.register("deepspeed.WarmupCosineLR")
def warmup_cosine(
    span: kit.Span,
    *,
    lr: kit.Rate,
    total_num_steps: kit.Total[kit.Position],
    warmup_min_ratio: kit.Rate = 0.0,
    warmup_num_steps: kit.Count = 1000,
    cos_min_ratio: kit.Rate = 0.0001,
    warmup_type: str = "log",
    last_batch_iteration: Iteration = -1,
) -> kit.Curve:
    """Warm up to the optimizer's rate, then follow half a cosine to `cos_min_ratio` of it."""
    steps = max(2, warmup_num_steps)
    length = max(Fraction(1), kit.as_written(total_num_steps) - steps)
    main = kit.ramp_then_hold(lr, lr * cos_min_ratio, length, kit.COSINE, steps)
    flat = "cos_min_ratio=1 makes the cosine flat. Lower it."
    curve = _with_warmup(main, 0.0, lr * warmup_min_ratio, lr, steps, warmup_type).with_notes(
        warmup_min_ratio > 0 and "Update 0 has rate 0, whatever warmup_min_ratio is.",
        cos_min_ratio == 1 and kit.mistake("flat-decay", "cos_min_ratio", flat),
    )
    return from_iteration(
        curve.replace(horizon=kit.first_length(total_num_steps)), last_batch_iteration, lr
    )
