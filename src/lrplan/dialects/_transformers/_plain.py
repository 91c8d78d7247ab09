"""The constant, linear, polynomial and inverse square root types."""

from __future__ import annotations

import math
from typing import Any

from lrplan.core._arguments import Positive, Rate
from lrplan.core._calls import register
from lrplan.core._curve import Curve
from lrplan.core._nodes import Const, InverseSqrt, Ramp
from lrplan.core._numbers import spell
from lrplan.core._shapes import Polynomial
from lrplan.core._span import Span
from lrplan.dialects._common import Amount, require, starting, steady
from lrplan.dialects._transformers._frame import Frame, Ratio, ignored


@register("transformers.constant")
def constant(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
    **more: Any,
) -> Curve:
    """`lr` from the first step, whatever the warm-up."""
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    curve = steady(lr).noting(*ignored("constant", more))
    return frame.without_warmup(curve, "constant", 'Use "constant_with_warmup".')


@register("transformers.constant_with_warmup")
def constant_with_warmup(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
    **more: Any,
) -> Curve:
    """Linear warm-up, then `lr`."""
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    curve = frame.then(("stable", None, Const(lr)), floor=lr)
    return curve.noting(*ignored("constant_with_warmup", more))


@register("transformers.linear")
def linear(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
) -> Curve:
    """Linear warm-up, then a line down to 0."""
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    steps = frame.total - frame.warmup
    fall = starting(Ramp(lr * min(steps, 1), 0.0, steps), frame.warmup)
    return frame.then(
        ("decay", math.ceil(frame.total), fall), ("floor", None, Const(0.0)), floor=0.0
    )


@register("transformers.polynomial")
def polynomial(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
    lr_end: Rate = 1e-7,
    power: Rate = 1.0,
) -> Curve:
    """Linear warm-up, then `(lr - lr_end) * share_left ** power + lr_end`."""
    message = f"lr_end={spell(lr_end)} is not below lr={spell(lr)}. Lower lr_end."
    require(lr_end < lr, ValueError, message)
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    steps = frame.total - frame.warmup
    fall = starting(Ramp(lr, lr_end, steps, Polynomial(power)), frame.warmup)
    end = math.ceil(frame.total) if power else math.floor(frame.total) + 1  # 0 ** 0 is 1.
    return frame.then(
        ("decay" if power else "stable", end, fall), ("floor", None, Const(lr_end)), floor=lr_end
    ).noting(
        not steps
        and "The warm-up fills the run, so transformers divides by zero when it ends. "
        "Here the rate drops to lr_end."
    )


@register("transformers.inverse_sqrt")
def inverse_sqrt(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
    timescale: Positive | None = None,
) -> Curve:
    """Linear warm-up, then `lr / sqrt(1 + steps_since / timescale)`."""
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    scale = timescale or frame.warmup or 10_000
    curve = frame.then(("decay", None, starting(InverseSqrt(lr, scale), frame.warmup)), floor=None)
    return curve.but(glimpse=4 * math.ceil(frame.warmup + scale)).noting(
        not (timescale or frame.warmup) and "Without a warm-up, the timescale is 10,000 steps."
    )
