"""Refusals that readers of configs share, and the ways out that they name."""

from __future__ import annotations

import re

from lrplan.core import UnreadableError, override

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


def ask_to_trace(cause: str, key: str | None = None) -> UnreadableError:
    """Return the refusal of a torch job whose curve no setting would make readable."""
    return UnreadableError(f"{cause} {TRACE_IT}", key=key)


def ask_to_set(
    lead: str, option: str, value: str = "...", key: str | None = None
) -> UnreadableError:
    """Return a refusal that ends in `--set option=value`. `lead` is the text before those words."""
    return UnreadableError(f"{lead} ", override(option, value), ".", key=key)


def not_drawn(key: str, effect: str, neutral: str = "None") -> UnreadableError:
    """Return the refusal of a key whose `effect` is not drawn. A `neutral` value has no effect."""
    lead = f"{key} {effect}, which is not drawn. For the curve without it, pass"
    return ask_to_set(lead, key, neutral, key=key)


def is_on_torch(names: str) -> bool:
    """Return whether a job's modules or programs name torch, and no other framework."""
    return bool(_ON_TORCH.search(names)) and not _NOT_ON_TORCH.search(names)


def way_out(names: str) -> str:
    """Return the advice for a job, given the modules or programs that it names.

    Only torch's jobs can be traced. Any job's log can be identified.
    """
    if is_on_torch(names):
        return TRACE_IT
    if _NOT_ON_TORCH.search(names):
        return IDENTIFY_IT
    return f"{IDENTIFY_IT}. A torch job needs no log: lrplan trace --preview -- YOUR COMMAND"
