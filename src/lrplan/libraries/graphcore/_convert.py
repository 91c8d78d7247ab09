"""Converting a schedule to Graphcore's `get_lr_scheduler`, whose epochs are set to one step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each base curve, with each kind of warm-up."""
    warmup = {
        "warmup_mode": "shift" if curve.decay_start else "mask",
        "warmup_epochs": curve.warmup,
    }
    kind = partial(
        kit.propose,
        global_batch_size=1,
        weight_updates_per_epoch=1,
        warmup_params=warmup if curve.warmup else None,
    )
    peak = {"initial_learning_rate": curve.peak}
    decay = peak | {"epochs_to_total_decay": curve.decay_steps}
    yield kind("const", schedule_params=peak)
    yield kind("cosine", schedule_params=decay)
    ending = {"end_learning_rate_ratio": kit.ratio(curve.floor, curve.peak), "power": curve.power}
    yield kind("polynomial", schedule_params=decay | ending)
    if len(curve.levels) > 1:
        boundaries = [step - curve.decay_start - 1 for step in curve.levels][1:]
        yield kind(
            "stepped",
            schedule_params={"boundaries": boundaries, "values": [*curve.levels.values()]},
        )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    return (
        "from schedules.scheduler_factory import get_lr_scheduler\n\n"
        f"schedule = {kit.python_call('get_lr_scheduler', name, **params)}\n"
    )


TARGET = kit.Target(_proposals, _code)
