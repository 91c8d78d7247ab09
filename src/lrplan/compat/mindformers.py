"""`AnnealingLR` of MindFormers' VisualGLM. It registers itself, if MindFormers is installed."""

from __future__ import annotations

from typing import ClassVar

from lrplan.adapters.mindspore._table import TableSchedule, register_in_mindformers
from lrplan.compat._original import build_dialect
from lrplan.core import requires_extra

with requires_extra("mindspore"):
    from mindspore import Tensor, float32

__all__ = ["AnnealingLR"]


class AnnealingLR(TableSchedule):
    """A capped start, a linear warm-up, then a decay that lasts `num_iters` steps.

    Args:
        learning_rate: The peak.
        warmup_steps: The length of the warm-up.
        num_iters: The length of the decay, after the warm-up.
        total_steps: Unused.
        decay_style: `"linear"` or `"cosine"`. Anything else holds the peak.
        last_iter: Moves the end of the cap, and nothing else.
        decay_ratio: The share of the peak that the cosine ends on.
        auto_warmup_steps: How long the cap lasts.
        auto_warmup_rate: The cap, as a share of the peak.
    """

    DECAY_STYLES: ClassVar[list[str]] = ["linear", "cosine", "exponential", "constant", "None"]

    def __init__(
        self,
        learning_rate: float,
        warmup_steps: int,
        num_iters: int,
        total_steps: int,
        decay_style: str | None = "cosine",
        last_iter: int = -1,
        decay_ratio: float = 0.1,
        auto_warmup_steps: int = 100,
        auto_warmup_rate: float = 0.05,
    ) -> None:
        style = decay_style.lower() if isinstance(decay_style, str) else None
        schedule = build_dialect(
            "mindformers.AnnealingLR",
            learning_rate=learning_rate,
            warmup_steps=warmup_steps,
            num_iters=num_iters,
            total_steps=0,
            decay_style=style,
            last_iter=last_iter,
            decay_ratio=decay_ratio,
            auto_warmup_steps=auto_warmup_steps,
            auto_warmup_rate=auto_warmup_rate,
        )
        super().__init__(schedule)
        # These are the original's attributes, for code that reads them.
        self.start_lr = learning_rate
        self.total_steps = total_steps
        self.init_step = last_iter
        self.warmup_iter = Tensor(warmup_steps, float32)
        self.end_iter = Tensor(num_iters, float32)
        self.num_iters = Tensor(last_iter + 1, float32)
        self.decay_style = style
        self.decay_ratio = 1 / decay_ratio
        self.auto_warmup_steps = auto_warmup_steps
        self.auto_warmup_rate = auto_warmup_rate


register_in_mindformers(AnnealingLR, "AnnealingLR")
