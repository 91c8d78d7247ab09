"""What a refusal advises when no setting would let the reader draw the curve."""

from __future__ import annotations

import re

TRACE_IT = "To see what the job really applies, run: lrplan trace --preview -- YOUR COMMAND"
IDENTIFY_IT = "To see what the job really applies, log its rate, and run: lrplan identify LOG"

_ON_TORCH = re.compile(
    r"(?i)(\b|_)(\w*torch\w*|transformers|trl|accelerate|diffusers|peft|unsloth|lightning|timm"
    r"|deepspeed|ultralytics|olmo_core)(\b|_)"
)
_NOT_ON_TORCH = re.compile(
    r"(?i)(\b|_)(jax|flax|optax|maxtext|levanter|t5x|keras|tensorflow|mlx|libai|oneflow|megengine"
    r"|paddle\w*|mindspore|mindformers?|msrun)(\b|_)"
)


def way_out(names: str) -> str:
    """Return the advice for a job, given the modules or programs that it names.

    Only torch's jobs can be traced. Any job's log can be identified.
    """
    if _NOT_ON_TORCH.search(names):
        return IDENTIFY_IT
    if _ON_TORCH.search(names):
        return TRACE_IT
    return f"{IDENTIFY_IT}. A torch job needs no log: lrplan trace --preview -- YOUR COMMAND"
