"""Graphcore's `get_lr_scheduler`, with one update an epoch so that its epochs are steps."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Proposal, call, offer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every base curve, under either kind of warm-up."""
    warmup = {"warmup_mode": "shift" if o.begin else "mask", "warmup_epochs": o.warmup}
    kind = partial(
        offer,
        global_batch_size=1,
        weight_updates_per_epoch=1,
        warmup_params=warmup if o.warmup else None,
    )
    peak = {"initial_learning_rate": o.peak}
    decay = peak | {"epochs_to_total_decay": o.length}
    yield kind("const", schedule_params=peak)
    yield kind("cosine", schedule_params=decay)
    ending = {"end_learning_rate_ratio": ratio(o.floor, o.peak), "power": o.power}
    yield kind("polynomial", schedule_params=decay | ending)
    if len(o.levels) > 1:
        boundaries = [step - o.begin - 1 for step in o.levels][1:]
        yield kind(
            "stepped", schedule_params={"boundaries": boundaries, "values": [*o.levels.values()]}
        )


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    return (
        "from schedules.scheduler_factory import get_lr_scheduler\n\n"
        f"schedule = {call('get_lr_scheduler', name, **params)}\n"
    )
