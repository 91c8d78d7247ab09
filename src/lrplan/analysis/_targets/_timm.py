"""`timm.scheduler`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline
from lrplan.analysis._targets import Proposal, offer, on_optimizer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every class, with the warm-up before its decay or over it."""
    warmup = {"warmup_t": o.warmup, "warmup_lr_init": o.start} if o.warmup else {}
    kind = partial(offer, lr=o.peak, t_in_epochs=False, **warmup)
    after = partial(kind, warmup_prefix=o.begin > 0 if o.warmup else None)
    yield after("CosineLRScheduler", t_initial=o.length, lr_min=o.floor)
    yield after("PolyLRScheduler", t_initial=o.length, lr_min=o.floor, power=o.power)
    drops = [step + 1 - o.begin for step in o.milestones]  # It drops an update early.
    if len(drops) > 3:
        yield after("StepLRScheduler", decay_t=o.every, decay_rate=o.factor)
    yield after("MultiStepLRScheduler", decay_t=drops, decay_rate=o.factor)
    yield after("StepLRScheduler", decay_t=1, decay_rate=o.gamma)
    yield after(
        "CosineLRScheduler",
        t_initial=o.cycles.first,
        lr_min=o.cycles.low,
        cycle_mul=o.cycles.growth,
        cycle_decay=o.cycles.shrink,
        cycle_limit=o.total // o.cycles.first + 1,
    )
    root = {"stable_fn": "rsqrt", "stable_timescale": o.timescale, "decay_t": 1}
    yield kind("WSDLRScheduler", t_initial=o.total - o.warmup + 1, lr_min=o.bound, **root)
    for fall in ("linear", "cosine", "1-sqrt", "exp"):
        yield kind(
            "WSDLRScheduler",
            t_initial=o.end - o.warmup,
            decay_t=o.length,
            lr_min=o.floor,
            decay_fn=fall,
        )


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    usage = "# After the n-th update, call scheduler.step_update(n).\n"
    if params.get("t_in_epochs", True):
        usage = "# After the n-th epoch, call scheduler.step(n).\n"
    return on_optimizer("timm.scheduler", name, params) + usage
