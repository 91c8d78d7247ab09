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
        cause = f"The scheduler {kit.brief(name)} is not drawn, only warmuplr."
        raise kit.ask_to_trace(cause, key="scheduler")
    lr = kit.rate("lr", _of_group(config, config.get("optim_conf.lr")))
    warmup = _of_group(config, config.get("scheduler_conf.warmup_steps", 25_000))
    is_wenet = "dataset_conf" in config.tree or "collate_conf" in config.tree
    # WeNet takes a warm-up of 0, which gives the same rates as 1. ESPnet divides by it.
    warmup = max(1, kit.count("warmup_steps", warmup, least=0 if is_wenet else 1))
    n = "max(step, 1)" if is_wenet else "(step + 1)"  # WeNet's trainer rewinds the counter by one.
    formula = f"{lr} * min({n} / {warmup}, sqrt({warmup} / {n}))"
    schedule = kit.dialect("python.formula", rate=formula)
    length = kit.read_epochs(config, "max_epoch", 100 if is_wenet else None)
    if is_wenet and config.get("save_interval", None) is not None:
        config.notes.append("With save_interval, WeNet ignores max_epoch and runs one epoch.")
        length = "1 epoch"
    return kit.with_length(schedule, length)


def _of_group(config: Config, value: Any) -> Any:
    """If a value is a list with one entry for each parameter group, return the selected group's."""
    if not isinstance(value, list) or not value:
        return value
    names = [f"group-{index}" for index in range(len(value))]
    name = config.selected if config.selected in names else config.select(names, "parameter groups")
    return value[names.index(name)]


TRAINER = kit.Trainer(
    "wenet", _read, checked_against="WeNet at 0154699", epoch=math.floor, matches=_matches
)
