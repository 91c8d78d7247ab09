"""`get_scheduler` of transformers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Code, Proposal, call, literal, offer, setting_rate

OURS = ("warmup_ratio",)


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every type, on the same warm-up and length."""
    kind = partial(offer, lr=o.peak, num_warmup_steps=o.warmup, num_training_steps=o.end)
    share = ratio(o.floor, o.peak)
    yield kind("constant_with_warmup" if o.warmup else "constant")
    yield kind("linear")
    yield kind("cosine")
    yield kind("cosine_with_min_lr", min_lr_rate=share)
    yield kind("polynomial", lr_end=o.floor, power=o.power)
    yield kind("inverse_sqrt", timescale=max(round(o.timescale), 1))
    cycles = max(round((o.total - o.warmup) / o.cycles.first), 1)
    yield kind("cosine_with_restarts", num_training_steps=o.total, num_cycles=cycles)
    for rise in ("linear", "cosine"):
        for fall in ("linear", "cosine", "1-sqrt"):
            shapes = {"warmup_type": rise, "decay_type": fall}
            yield kind(
                "warmup_stable_decay", num_decay_steps=o.length, min_lr_ratio=share, **shapes
            )


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    options = dict(params)
    lr = options.pop("lr")
    lengths = {
        "num_warmup_steps": options.pop("num_warmup_steps", 0),
        "num_training_steps": options.pop("num_training_steps", None),
    }
    more = {"scheduler_specific_kwargs": options} if options else {}
    # These two options are divided by the optimizer's default rate, not by the group's.
    default = name == "polynomial" or "min_lr" in options
    return (
        f"from transformers import get_scheduler\n\n{setting_rate(lr)}"
        + (f'optimizer.defaults["lr"] = {literal(lr or Code("lr"))}\n' if default else "")
        + f"scheduler = {call('get_scheduler', name, Code('optimizer'), **lengths, **more)}\n"
    )
