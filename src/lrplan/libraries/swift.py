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
    has_own_key = any(key in tree for key in ("tuner_type", "train_type", "rlhf_type"))
    return trains and has_own_key and "model" in tree


def _is_command(flags: Flags) -> bool:
    return bool(_COMMAND.search(flags.launch)) or _matches(flags)


def _defaults(config: Config) -> dict[str, Any]:
    defaults: dict[str, Any] = {"lr_scheduler_type": "cosine", "num_train_epochs": 3}
    if config.peek("learning_rate") is None:
        tuner = config.get(kit.first_set(config, "tuner_type", "train_type"), "lora")
        defaults["learning_rate"] = 1e-5 if tuner == "full" else 1e-4
    if config.peek("rlhf_type") == "grpo":
        defaults["num_generations"] = 8
    return defaults


def _adjust(config: Config, call: kit.SchedulerCall) -> kit.SchedulerCall:
    share = kit.rate("warmup_ratio", config.get("warmup_ratio", 0))
    if share >= 1 or (share and kit.rate("warmup_steps", config.get("warmup_steps", 0))):
        message = "ms-swift refuses warmup_ratio beside warmup_steps, or of 1. Keep warmup_steps."
        config.report("refused", "warmup_ratio", message)
    if kit.boolean("freeze_llm", config.get("freeze_llm", False)):
        _use_vision_rate(config, call)
    if (limit := kit.read_epochs(config, "max_epochs")) and limit != call.length:
        stop = kit.required_steps(config, limit, "max_epochs may end the run before its schedule.")
        kit.stop_early(config, "max_epochs", stop, call.length)
    return call


def _use_vision_rate(config: Config, call: kit.SchedulerCall) -> None:
    """With the language model frozen, take the rate of the first part that is still trained."""
    for part in ("vit", "aligner"):
        if not kit.boolean(f"freeze_{part}", config.get(f"freeze_{part}", True)):
            call.options["lr"] = config.get(f"{part}_lr", call.options["lr"])
            config.notes.append(f"The language model is frozen, so this is the {part}'s rate.")
            return


TRAINER = kit.Trainer(
    "ms-swift",
    checked_against="ms-swift 4.6.0",
    like="transformers",
    defaults=_defaults,
    ignores="^fipo_decay_rate$",
    adjust=_adjust,
    matches=_matches,
    command=kit.CommandLine(_is_command),
)
