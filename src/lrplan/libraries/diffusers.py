"""The flags of Diffusers' example scripts. Their defaults differ, so none is relied on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import REQUIRED, Config
from lrplan.libraries import kit


def _matches(keys: Mapping[str, Any]) -> bool:
    trains = not keys.keys().isdisjoint(("learning_rate", "lr_scheduler", "max_train_steps"))
    return trains and "pretrained_model_name_or_path" in keys and not keys.get("lr_scheduler_type")


def _adjust(config: Config, call: kit.SchedulerCall) -> kit.SchedulerCall:
    if call.name == "polynomial" and (power := config.get("lr_power", None)) is not None:
        call.options["power"] = power
    return call


def _defaults(config: Config) -> dict[str, Any]:
    required = ["learning_rate", "num_train_epochs"]
    required += ["warmup_steps"] if config.peek("lr_scheduler") not in (None, "constant") else []
    return {"lr_scheduler_type": "constant", **dict.fromkeys(required, REQUIRED)}


TRAINER = kit.Trainer(
    "diffusers",
    like="transformers",
    keys={
        "lr_scheduler_type": "lr_scheduler",
        "warmup_steps": "lr_warmup_steps",
        "num_cycles": "lr_num_cycles",
    },
    defaults=_defaults,
    ignores="lr_num_cycles|lr_power|lr_warmup_steps",
    adjust=_adjust,
    matches=_matches,
    command=kit.CommandLine(_matches, switches=("scale_lr",)),
)
