"""Converting a schedule to the `scheduler` section of a DeepSpeed config."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each class. Those with a warm-up lag by an update, so try them a step early too."""
    for lag in (1, 0):
        for shape in ("linear", "log"):
            kind = partial(
                kit.propose, warmup_num_steps=max(curve.warmup - lag, 2), warmup_type=shape
            )
            rise = {"warmup_min_lr": curve.value(0), "warmup_max_lr": curve.peak}
            yield kind("WarmupLR", **rise)
            yield kind("WarmupDecayLR", total_num_steps=curve.decay_end - lag, **rise)
            yield kind(
                "WarmupCosineLR",
                lr=curve.peak,
                total_num_steps=curve.decay_end,
                warmup_min_ratio=kit.ratio(curve.value(0), curve.peak),
                cos_min_ratio=kit.ratio(curve.floor, curve.peak),
            )
    yield kit.propose(
        "OneCycle",
        cycle_min_lr=curve.value(0),
        cycle_max_lr=curve.value(curve.cycles.top),
        cycle_first_step_size=curve.cycles.top,
        cycle_second_step_size=max(curve.decay_end - curve.cycles.top, 1),
    )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the sections to merge into a config."""
    options = dict(params)
    optimizer = {"optimizer": {"params": {"lr": options.pop("lr")}}} if "lr" in options else {}
    return json.dumps(optimizer | {"scheduler": {"type": name, "params": options}}, indent=2) + "\n"


TARGET = kit.Target(_proposals, _code)
