"""ms-swift, which takes the Trainer's arguments with defaults of its own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

_COMMAND = re.compile(r"\bswift(?: |[./]cli[./])(sft|pt|rlhf)\b")


def _matches(tree: Mapping[str, Any]) -> bool:
    trains = "learning_rate" in tree or "num_train_epochs" in tree
    return (
        trains
        and "model" in tree
        and not tree.keys().isdisjoint(("tuner_type", "train_type", "rlhf_type"))
    )


def _is_command(flags: Flags) -> bool:
    return bool(_COMMAND.search(flags.launch)) or _matches(flags)


def _defaults(config: Config) -> dict[str, Any]:
    defaults: dict[str, Any] = {"lr_scheduler_type": "cosine"}
    if config.peek("learning_rate") is None:
        tuner = config.get(kit.first_set(config, "tuner_type", "train_type"), "lora")
        defaults["learning_rate"] = 1e-5 if tuner == "full" else 1e-4
    return defaults


TRAINER = kit.Trainer(
    "ms-swift",
    like="transformers",
    defaults=_defaults,
    matches=_matches,
    command=kit.CommandLine(_is_command),
)
