"""The seven classes that start with a linear warm-up."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from lrplan.libraries import kit
from lrplan.libraries.mindformers._options import (
    Integer,
    Lengths,
    Ratio,
    WarmupRamp,
    flat_cosine_note,
)


@dataclass(frozen=True)
class _Rebound(kit.Shape):
    """The rise after `decay_steps`, where MindFormers takes an even power of a negative number."""

    power: float

    def between(self, start: float, end: float, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        return start + (end - start) * x.done**self.power


def _check_end(learning_rate: float, lr_end: float) -> None:
    message = f"lr_end={lr_end} is not below learning_rate={learning_rate}. Lower it."
    kit.require(learning_rate > lr_end, message, key="lr_end")


def _check_lengths(total_steps: int | None, decay_steps: float | None) -> None:
    kit.require((total_steps, decay_steps) != (None, None), "This class needs total_steps=...")


@kit.register("mindformers.ConstantWarmUpLR")
def constant(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    warmup_steps: Integer | None = None,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    total_steps: kit.Total[Integer] | None = None,
    **more: Any,
) -> kit.Curve:
    """Hold the peak."""
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("ConstantWarmUpLR", span, total_steps, warmup, more)
    return lengths.warmup_then((kit.STABLE, None, kit.Const(learning_rate)), floor=learning_rate)


@kit.register("mindformers.LinearWithWarmUpLR")
def linear(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    total_steps: kit.Total[Integer],
    warmup_steps: Integer | None = None,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    **more: Any,
) -> kit.Curve:
    """Fall in a line to 0 at `total_steps`."""
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("LinearWithWarmUpLR", span, total_steps, warmup, more)
    fall = kit.Ramp(learning_rate, 0.0, lengths.after_warmup).after(lengths.warmup)
    return lengths.warmup_then(
        (kit.DECAY, lengths.total, fall), (kit.FLOOR, None, kit.Const(0.0)), floor=0.0
    )


@kit.register("mindformers.CosineWithWarmUpLR")
def cosine(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    warmup_steps: Integer | None = 0,
    total_steps: kit.Total[Integer] | None = None,
    num_cycles: float = 0.5,
    lr_end: kit.Rate = 0.0,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    decay_steps: Integer | None = None,
    decay_ratio: Ratio | None = None,
    **more: Any,
) -> kit.Curve:
    """Follow `num_cycles` cosine waves to `total_steps`, but drop to `lr_end` at `decay_steps`."""
    _check_lengths(total_steps, decay_steps)
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("CosineWithWarmUpLR", span, total_steps, warmup, more)
    cut = lengths.decay_length(decay_steps, decay_ratio)
    speed = abs(2 * kit.as_written(num_cycles)) / lengths.after_warmup
    trough = min(cut, lengths.warmup + math.ceil(1 / speed)) if speed else cut
    waves = kit.cosine_wave(learning_rate, lr_end, speed).after(lengths.warmup)
    return lengths.warmup_then(
        (kit.DECAY, trough, waves),
        (kit.WAVES, cut, waves),
        (kit.FLOOR, None, kit.Const(lr_end)),
        floor=lr_end,
        cut=cut,
    ).with_notes(
        cut < lengths.total
        and "The decay's length only cuts the cosine off: the rate jumps to lr_end there.",
        trough < cut
        and kit.runs_past(span, trough)
        and "The cosine passes its minimum and climbs again.",
        flat_cosine_note("lr_end", lr_end, learning_rate),
    )


@kit.register("mindformers.CosineWithRestartsAndWarmUpLR")
def cosine_with_restarts(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    warmup_steps: Integer | None = None,
    total_steps: kit.Total[Integer] | None = None,
    num_cycles: kit.Rate = 1.0,
    lr_end: kit.Rate = 0.0,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    decay_steps: int | None = None,
    **more: Any,
) -> kit.Curve:
    """Follow `num_cycles` half cosines to `total_steps`, but drop to `lr_end` at `decay_steps`."""
    _check_lengths(total_steps, decay_steps)
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("CosineWithRestartsAndWarmUpLR", span, total_steps, warmup, more)
    cut = lengths.decay_length(decay_steps, None)
    end = lengths.warmup + lengths.after_warmup
    speed = kit.as_written(num_cycles) / lengths.after_warmup
    marks = [math.ceil(i / speed) for i in range(1, min(100, math.ceil(num_cycles)))]
    cycles = kit.Curve(kit.cosine_restarts(learning_rate, lr_end, speed), learning_rate, (), marks)
    return lengths.warmup_then(
        (kit.CYCLES if marks else kit.DECAY, min(cut, end), cycles.after(lengths.warmup)),
        (kit.STABLE.labelled("zero"), cut, kit.Const(0.0)),
        (kit.FLOOR, None, kit.Const(lr_end)),
        floor=lr_end,
        cut=cut,
    ).with_notes(
        cut < lengths.total
        and "decay_steps only cuts the cycles off: the rate jumps to lr_end there.",
        cut > end and lr_end and "From total_steps to decay_steps the rate is 0, not lr_end.",
        marks and "Every restart here is on time. MindFormers' float32 can put one a step late.",
        flat_cosine_note("lr_end", lr_end, learning_rate),
    )


@kit.register("mindformers.PolynomialWithWarmUpLR")
def polynomial(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    total_steps: kit.Total[Integer],
    warmup_steps: Integer | None = None,
    lr_end: kit.Rate = 1e-7,
    power: kit.Rate = 1.0,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    decay_steps: int | None = None,
    **more: Any,
) -> kit.Curve:
    """Follow `(1 - x) ** power` down to `lr_end`, over `decay_steps` after the warm-up."""
    _check_end(learning_rate, lr_end)
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("PolynomialWithWarmUpLR", span, total_steps, warmup, more)
    steps = lengths.after_warmup if decay_steps is None else max(1, decay_steps)
    end = lengths.warmup + steps
    last = lengths.total + 1
    spare = max(0, lengths.total - end)
    even = power % 2 == 0
    top = lr_end + (learning_rate - lr_end) * (spare / steps) ** power if even else lr_end
    fall = kit.Ramp(learning_rate, lr_end, steps, kit.Polynomial(power)).after(lengths.warmup)
    rebound = kit.Ramp(lr_end, top, spare, _Rebound(power), pinned=False).after(end)
    return lengths.warmup_then(
        (kit.DECAY, end if spare else last, fall),
        (kit.RISE if even else kit.FLOOR, last, rebound),
        (kit.FLOOR, None, kit.Const(lr_end)),
        floor=lr_end,
    ).with_notes(
        spare and even and "After decay_steps, an even power makes the rate climb again.",
        spare
        and not even
        and "After decay_steps, MindFormers gives NaN or sinks below lr_end. "
        "Here it stays at lr_end.",
        end > lengths.total
        and decay_steps
        and "The decay outlasts total_steps, where it jumps to lr_end.",
    )


@kit.register("mindformers.WarmUpStableDecayLR")
def warmup_stable_decay(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    lr_end: kit.Rate = 1e-7,
    warmup_steps: Integer | None = None,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    total_steps: kit.Total[Integer] | None = None,
    decay_start_steps: Integer | None = None,
    decay_start_ratio: Ratio | None = None,
    **more: Any,
) -> kit.Curve:
    """Hold the peak, then follow a line through `lr_end` at `total_steps`."""
    _check_end(learning_rate, lr_end)
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("WarmUpStableDecayLR", span, total_steps, warmup, more)
    start = lengths.length("decay_start", decay_start_steps, decay_start_ratio)
    to_zero = (lengths.total - start) * (learning_rate / (learning_rate - lr_end))
    line: kit.Node = kit.Ramp(learning_rate, 0.0, to_zero) if to_zero else kit.Const(lr_end)
    if to_zero < 0:
        line = kit.Ramp(learning_rate, learning_rate * (1 - 2**30 / to_zero), 2**30)
    return lengths.warmup_then(
        (kit.STABLE, start, kit.Const(learning_rate)),
        (kit.DECAY if to_zero >= 0 else kit.RISE, None, line.after(start)),
        floor=lr_end,
    ).with_notes(
        to_zero > 0
        and "After total_steps the line keeps falling. "
        "MindFormers turns negative; here it stops at 0.",
        to_zero == 0
        and "A decay of no steps divides by zero in MindFormers. Here the rate drops to lr_end.",
        to_zero < 0 and "The decay starts after total_steps, so its line slopes upwards.",
        start < lengths.warmup
        and "The decay starts inside the warm-up, so the rate jumps down when that ends.",
        start
        and not lengths.warmup
        and "Without a warm-up MindFormers gives NaN at step 0. Here it is the peak.",
    )


@kit.register("mindformers.ConstantWithCoolDownLR")
def constant_with_cooldown(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    warmup_steps: Integer | None = None,
    warmup_lr_init: kit.Rate = 0.0,
    warmup_ratio: Ratio | None = None,
    keep_steps: int | None = 0,
    decay_steps: Integer | None = None,
    decay_ratio: Ratio | None = None,
    total_steps: kit.Total[Integer] | None = None,
    num_cycles: float = 0.5,
    lr_end1: kit.Rate = 0,
    final_steps: int | None = 0,
    lr_end2: kit.Rate | None = None,
    **more: Any,
) -> kit.Curve:
    """Hold the peak, follow a cosine to `lr_end1`, hold that, and end on `lr_end2`."""
    warmup = WarmupRamp(warmup_lr_init, learning_rate, warmup_steps, warmup_ratio)
    lengths = Lengths("ConstantWithCoolDownLR", span, total_steps, warmup, more)
    start = lengths.warmup + max(0, keep_steps or 0)
    steps = lengths.decay_length(decay_steps, decay_ratio)
    waves = kit.cosine_wave(learning_rate, lr_end1, 2 * kit.as_written(num_cycles) / max(steps, 1))
    return lengths.warmup_then(
        (kit.STABLE, start, kit.Const(learning_rate)),
        (kit.DECAY, start + steps, waves.after(start)),
        (kit.STABLE.labelled("hold"), start + steps + max(0, final_steps or 0), kit.Const(lr_end1)),
        (kit.FLOOR, None, kit.Const(lr_end2 or lr_end1)),
        floor=lr_end2 or lr_end1,
    ).with_notes(
        lr_end2 == 0
        and lr_end1
        and kit.mistake(
            "no-effect",
            "lr_end2",
            "lr_end2=0 counts as unset, so the rate stays at lr_end1. Use a tiny rate.",
        ),
        flat_cosine_note("lr_end1", lr_end1, learning_rate),
        start
        and (decay_steps, decay_ratio) == (None, None)
        and "The decay defaults to total_steps but starts later, so the run ends before it does.",
    )
