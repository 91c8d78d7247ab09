"""The `LR_Schedules` of Graphcore's TensorFlow 1 CNN examples. `lr` is the scaled rate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from lrplan.libraries import kit

_IN_BLOCKS = "The trainer holds each rate for a block of device_iterations, which is not drawn."


@dataclass(frozen=True, kw_only=True)
class _LengthOptions(kit.SharedOptions):
    """The lengths of the run and of the warm-up."""

    span: kit.Span
    epochs: kit.Positive | None = None
    warmup_epochs: kit.Rate = 5

    def in_steps(self) -> tuple[int, Fraction]:
        """Return the steps of the run, and those of the warm-up, which is a share of `epochs`."""
        epochs = self.epochs
        span = self.span.with_total(None if self.span.length or not epochs else f"{epochs} epochs")
        total = max(1, span.step(span.end))
        warmup = kit.as_written(self.warmup_epochs)
        if epochs or not warmup:
            return total, total * warmup / kit.as_written(epochs or 1)
        return total, span.after(span.start, f"{self.warmup_epochs} epochs").at - span.origin


def _masked(main: kit.Curve, steps: float) -> kit.Curve:
    rise = kit.Combine("*", main.node, kit.Ramp(0.0, 1.0, steps))
    curve = kit.join_phases(
        (kit.WARMUP, math.ceil(steps), rise), (None, None, main), peak=main.peak
    )
    return curve.replace(floor=main.floor).with_notes(
        _IN_BLOCKS, steps > 0 and "The warm-up multiplies the schedule, and does not delay it."
    )


@kit.register("graphcore_tf1.cosine")
def cosine(span: kit.Span, *, lr: kit.Rate, lengths: _LengthOptions) -> kit.Curve:
    """Half a cosine from step 0 down to 0."""
    total, warm = lengths.in_steps()
    return _masked(kit.decay_curve(lr, 0.0, total, kit.COSINE), math.floor(warm))


@kit.register("graphcore_tf1.stepped")
def stepped(
    span: kit.Span,
    *,
    lr: kit.Rate,
    learning_rate_schedule: Sequence[kit.Rate],
    learning_rate_decay: kit.Rate = 0.1,
    lengths: _LengthOptions,
) -> kit.Curve:
    """Multiply the rate by `learning_rate_decay` one step after each listed share of the run."""
    total, warm = lengths.in_steps()
    steps = [int(share * total) + 1 for share in learning_rate_schedule]
    return _masked(kit.drops(lr, steps, learning_rate_decay), math.floor(warm))


@kit.register("graphcore_tf1.exponential")
def exponential(
    span: kit.Span,
    *,
    lr: kit.Rate,
    lr_decay_rate: kit.Rate,
    lr_drops: kit.Count,
    lengths: _LengthOptions,
) -> kit.Curve:
    """Multiply the rate by `lr_decay_rate` after each of `lr_drops` equal parts of the run."""
    total, warm = lengths.in_steps()
    speed = Fraction(lr_drops, total)
    stairs = kit.Stretch(kit.Repeat(kit.Const(lr), kit.Every(1), lr_decay_rate), speed)
    main = kit.join_phases((kit.DECAY, None, stairs), peak=lr)
    marks = tuple(math.ceil(k / speed) for k in range(min(lr_drops, 1000)))
    return _masked(main.replace(breakpoints=marks), float(warm))


@kit.register("graphcore_tf1.polynomial_decay_lr")
def polynomial(
    span: kit.Span,
    *,
    lr: kit.Rate,
    poly_lr_decay_power: kit.Positive = 2.0,
    poly_lr_end_ratio: kit.Rate = 1e-5,
    abs_end_learning_rate: kit.Rate | None = None,
    lengths: _LengthOptions,
) -> kit.Curve:
    """Rise from 0, then fall by a power of the share left, to the end rate."""
    total, warm = lengths.in_steps()
    floor = lr * poly_lr_end_ratio if abs_end_learning_rate is None else abs_end_learning_rate
    steps = math.floor(warm)
    fall = kit.decay_curve(
        lr, floor, max(1, total - steps), kit.Polynomial(poly_lr_decay_power)
    ).after(steps)
    curve = kit.join_phases(
        (kit.WARMUP, steps, kit.Ramp(0.0, lr, steps)), (None, None, fall), peak=lr, floor=floor
    )
    return curve.with_notes(_IN_BLOCKS)
