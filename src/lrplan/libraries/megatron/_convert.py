"""Converting a schedule to Megatron's flags."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit

_FLAGS = {
    "max_lr": "lr",
    "min_lr": "min_lr",
    "init_lr": "lr_warmup_init",
    "lr_warmup_steps": "lr_warmup_iters",
    "lr_decay_steps": "lr_decay_iters",
    "lr_decay_style": "lr_decay_style",
    "wsd_decay_steps": "lr_wsd_decay_iters",
    "lr_wsd_decay_style": "lr_wsd_decay_style",
}


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each decay style."""
    style = partial(
        kit.propose,
        "OptimizerParamScheduler",
        init_lr=curve.start,
        max_lr=curve.peak,
        min_lr=curve.floor,
        lr_warmup_steps=curve.warmup,
        lr_decay_steps=curve.decay_end,
    )
    for name in ("constant", "linear", "cosine"):
        yield style(lr_decay_style=name)
    yield style(lr_decay_style="inverse-square-root", min_lr=curve.lower_bound)
    for fall in ("linear", "cosine", "minus_sqrt", "exponential"):
        yield style(
            lr_decay_style="WSD", wsd_decay_steps=curve.decay_steps, lr_wsd_decay_style=fall
        )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the flags. The lengths are in iterations only if each update counts as 1."""
    flags = {flag: params[key] for key, flag in _FLAGS.items() if key in params}
    increment = params.get("increment", 1)
    if increment == 1:
        return kit.shell_flags(flags)
    flags = {flag.replace("_iters", "_samples"): value for flag, value in flags.items()}
    if increment is not None:
        flags["global_batch_size"] = increment
    return kit.shell_flags(flags)


TARGET = kit.Target(_proposals, _code)
