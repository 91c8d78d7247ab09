"""The configs of WeNet, and those of ESPnet, from which it took its `warmuplr`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit


def _matches(tree: Mapping[str, Any]) -> bool:
    return kit.has_keys(tree, "optim_conf", "lr") and isinstance(tree.get("scheduler"), str)


def _read(config: Config) -> kit.Schedule:
    if str(name := config.get("scheduler")).lower() != "warmuplr":
        raise kit.UnreadableError(
            f"The scheduler {kit.brief(name)} is not drawn, only warmuplr.", key="scheduler"
        )
    lr = kit.rate("lr", config.get("optim_conf.lr"))
    warmup = kit.count("warmup_steps", config.get("scheduler_conf.warmup_steps", 25_000))
    is_wenet = "dataset_conf" in config.tree or "collate_conf" in config.tree
    n = "max(step, 1)" if is_wenet else "(step + 1)"  # WeNet's trainer rewinds the counter by one.
    schedule = kit.dialect(
        "python.formula", rate=f"{lr} * min({n} / {warmup}, sqrt({warmup} / {n}))"
    )
    return kit.with_length(schedule, kit.read_epochs(config, "max_epoch"))


TRAINER = kit.Trainer("wenet", _read, epoch=math.floor, matches=_matches)
