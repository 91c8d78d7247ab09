"""The `scheduler` section of a DeepSpeed config."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Proposal, offer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every class. The three with a warm-up lag by an update, so a step earlier may fit best."""
    for lag in (1, 0):
        for shape in ("linear", "log"):
            kind = partial(offer, warmup_num_steps=max(o.warmup - lag, 2), warmup_type=shape)
            rise = {"warmup_min_lr": o.value(0), "warmup_max_lr": o.peak}
            yield kind("WarmupLR", **rise)
            yield kind("WarmupDecayLR", total_num_steps=o.end - lag, **rise)
            yield kind(
                "WarmupCosineLR",
                lr=o.peak,
                total_num_steps=o.end,
                warmup_min_ratio=ratio(o.value(0), o.peak),
                cos_min_ratio=ratio(o.floor, o.peak),
            )
    yield offer(
        "OneCycle",
        cycle_min_lr=o.value(0),
        cycle_max_lr=o.value(o.cycles.top),
        cycle_first_step_size=o.cycles.top,
        cycle_second_step_size=max(o.end - o.cycles.top, 1),
    )


def code(name: str, params: dict[str, Any]) -> str:
    """Write the sections to merge into a config."""
    options = dict(params)
    optimizer = {"optimizer": {"params": {"lr": options.pop("lr")}}} if "lr" in options else {}
    return json.dumps(optimizer | {"scheduler": {"type": name, "params": options}}, indent=2) + "\n"
