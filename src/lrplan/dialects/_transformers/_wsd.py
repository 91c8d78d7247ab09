"""`warmup_stable_decay`."""

from __future__ import annotations

import math
from typing import Annotated

from lrplan.core._arguments import Rate, one_of
from lrplan.core._calls import register
from lrplan.core._curve import Curve
from lrplan.core._flaws import flaw
from lrplan.core._nodes import Const, Ramp
from lrplan.core._shapes import SHAPES, Polynomial
from lrplan.core._span import Span
from lrplan.dialects._common import Amount, about_floor, horizon, starting
from lrplan.dialects._transformers._cosine import waves
from lrplan.dialects._transformers._frame import Frame, Ratio

Style = Annotated[str, one_of("linear", "cosine", "1-sqrt")]

_RISES = SHAPES | {"1-sqrt": Polynomial(0.5)}  # The decay's shape, played backwards.


@register("transformers.warmup_stable_decay")
def warmup_stable_decay(
    span: Span,
    *,
    lr: Rate,
    num_warmup_steps: Amount = 0,
    num_training_steps: Amount | None = None,
    warmup_ratio: Ratio | None = None,
    num_decay_steps: Amount,
    num_stable_steps: Amount | None = None,
    warmup_type: Style = "linear",
    decay_type: Style = "cosine",
    min_lr_ratio: Rate = 0.0,
    num_cycles: float = 0.5,
) -> Curve:
    """Up from `min_lr_ratio * lr`, a hold, and down to it again."""
    frame = Frame(span, lr, num_warmup_steps, num_training_steps, warmup_ratio)
    floor, steps, stable = lr * min_lr_ratio, max(1, num_decay_steps), num_stable_steps
    if stable is None:
        stable = frame.total - frame.warmup - num_decay_steps
    start = frame.warmup + stable
    end = math.ceil(start + num_decay_steps)
    if decay_type == "cosine":
        fall = waves(lr, floor, steps, num_cycles, start)
    else:
        node = starting(Ramp(lr, floor, steps, SHAPES[decay_type]), start)
        fall = Curve(node, lr, ((0, "decay"),))
    curve = frame.then(
        ("stable", math.ceil(start), Const(lr)),
        (None, end, fall),
        ("floor", None, Const(floor)),
        floor=floor,
        rise=Ramp(floor, lr, max(1, frame.warmup), _RISES[warmup_type]),
    )
    return curve.but(horizon=horizon(num_training_steps, end)).noting(
        about_floor("min_lr_ratio", floor, lr),
        floor and frame.warmup and "The warm-up starts at min_lr_ratio times lr, not at 0.",
        stable < 0 and "The warm-up and the decay overlap, so the decay is joined part-way.",
        num_cycles != 0.5
        and decay_type != "cosine"
        and flaw(
            "no-effect",
            "num_cycles",
            f'num_cycles has no effect with decay_type="{decay_type}". Remove it, or use "cosine".',
        ),
    )
