"""Converting a schedule to a class of `timm.scheduler`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each class, with the warm-up before its decay and on top of it."""
    warmup = {"warmup_t": curve.warmup, "warmup_lr_init": curve.start} if curve.warmup else {}
    kind = partial(kit.propose, lr=curve.peak, t_in_epochs=False, **warmup)
    after = partial(kind, warmup_prefix=curve.decay_start > 0 if curve.warmup else None)
    yield after("CosineLRScheduler", t_initial=curve.decay_steps, lr_min=curve.floor)
    yield after(
        "PolyLRScheduler", t_initial=curve.decay_steps, lr_min=curve.floor, power=curve.power
    )
    bent = {"power": 1, "k_decay": 2}  # That is 1 - x**2.
    yield after("PolyLRScheduler", t_initial=curve.decay_steps, lr_min=curve.floor, **bent)
    drops = [step + 1 - curve.decay_start for step in curve.milestones]  # It drops an update early.
    if len(drops) > 3:
        yield after("StepLRScheduler", decay_t=curve.every, decay_rate=curve.step_factor)
    yield after("MultiStepLRScheduler", decay_t=drops, decay_rate=curve.factor)
    yield after("StepLRScheduler", decay_t=1, decay_rate=curve.gamma)
    yield after(
        "CosineLRScheduler",
        t_initial=curve.cycles.first,
        lr_min=curve.cycles.low,
        cycle_mul=curve.cycles.growth,
        cycle_decay=curve.cycles.shrink,
        cycle_limit=curve.total // curve.cycles.first + 1,
    )
    root = {"stable_fn": "rsqrt", "stable_timescale": curve.timescale, "decay_t": 1}
    yield kind(
        "WSDLRScheduler", t_initial=curve.total - curve.warmup + 1, lr_min=curve.lower_bound, **root
    )
    for fall in ("linear", "cosine", "1-sqrt", "exp"):
        yield kind(
            "WSDLRScheduler",
            t_initial=curve.decay_end - curve.warmup,
            decay_t=curve.decay_steps,
            lr_min=curve.floor,
            decay_fn=fall,
        )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    usage = "# After the n-th update, call scheduler.step_update(n).\n"
    if params.get("t_in_epochs", True):
        usage = "# After the n-th epoch, call scheduler.step(n).\n"
    return kit.scheduler_code("timm.scheduler", name, params) + usage


TARGET = kit.Target(_proposals, _code, rates=("lr", "lr_min", "warmup_lr_init"))
