"""LitGPT's pretraining schedule. Its finetuning scripts follow `transformers.cosine`."""

from __future__ import annotations

import math
from fractions import Fraction

from lrplan.core._arguments import Count, Rate
from lrplan.core._calls import register
from lrplan.core._curve import WARMUP, Curve, lay
from lrplan.core._nodes import Const, Node, Ramp, Stretch
from lrplan.core._shapes import COSINE
from lrplan.core._span import Span
from lrplan.dialects._common import Steps, horizon, require


@register("litgpt.pretrain")
def pretrain(
    span: Span,
    *,
    lr: Rate,
    min_lr: Rate = 4e-5,
    lr_warmup_steps: Steps | None = None,
    lr_warmup_fraction: Rate | None = None,
    gradient_accumulation_iters: Count = 1,
) -> Curve:
    """A warm-up and a cosine that count micro-batches. An update has the rate of its last one."""
    message = "lr_warmup_fraction and lr_warmup_steps are both set. Empty one of them."
    require(not (lr_warmup_fraction and lr_warmup_steps), ValueError, message)
    each = gradient_accumulation_iters
    end = math.floor(span.between(span.start, span.end._replace(unit="steps")).amount * each)
    require(end >= each, ValueError, "The run is shorter than one update. Raise max_tokens.")
    warm = (lr_warmup_steps or 0) * each
    if lr_warmup_fraction:
        warm = math.ceil(lr_warmup_fraction * (span.steps_per_epoch(math.floor) * each))
    cut, warm = warm > end, min(warm, end)

    def on_updates(node: Node, origin: int) -> Node:
        if each == 1:
            return node.after(origin)
        return Stretch(node, Fraction(each), Fraction(each - 1 - origin))

    return lay(
        (WARMUP, warm // each, on_updates(Ramp(0.0, lr, warm), 0)),
        ("decay", end // each, on_updates(Ramp(lr, min_lr, end - warm, COSINE), warm)),
        ("floor", None, Const(min_lr)),
        peak=lr,
        floor=min_lr,
        length=horizon(end // each),
    ).noting(
        cut and "The warm-up is cut to the run's length.",
        each > 1 and "The schedule counts micro-batches. An update has the rate of its last one.",
    )
