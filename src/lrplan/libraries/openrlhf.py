"""OpenRLHF's commands, under their dotted flags and under the older plain ones."""

from __future__ import annotations

import math
import re
from typing import Any

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

_MODULE = re.compile(r"\bopenrlhf[./]cli[./]train_(sft|dpo|rm|ppo)")
_RATES = {"sft": 5e-6, "dpo": 1e-5, "rm": 9e-6, "ppo": 1e-6}


def _method(config: Config) -> str:
    match = _MODULE.search(config.launch)
    return match[1] if match else "sft"


def _keys(config: Config) -> dict[str, Any]:
    at = "actor." if _method(config) == "ppo" else ""
    optimizer = "muon" if config.peek(f"{at}optim") == "muon" else "adam"
    epochs = "num_episodes" if at else "max_epochs"
    return {
        "learning_rate": (f"{at}{optimizer}.lr", f"{at.replace('.', '_')}learning_rate"),
        "lr_scheduler_type": (f"{at}lr_scheduler", "lr_scheduler"),
        "warmup_ratio": (f"{at}lr_warmup_ratio", "lr_warmup_ratio"),
        "min_lr_rate": f"{at}min_lr_ratio",
        "num_generations": ("rollout.n_samples_per_prompt", "n_samples_per_prompt"),
        "num_train_epochs": (f"train.{epochs}", epochs),
    }


def _defaults(config: Config) -> dict[str, Any]:
    is_muon = "muon" in config.key("learning_rate")
    return {
        "learning_rate": 0.02 if is_muon else _RATES[_method(config)],
        "lr_scheduler_type": "cosine_with_min_lr",
        "warmup_ratio": 0.03,
        "num_train_epochs": 2 if _method(config) == "sft" else 1,
    }


def _adjust(config: Config, call: kit.SchedulerCall) -> kit.SchedulerCall:
    if _method(config) == "ppo":  # Each episode's rollouts are gone through several times.
        key = kit.first_set(config, "train.max_epochs", "max_epochs")
        passes = kit.count("max_epochs", config.get(key, 1))
        call.length = f"{passes * kit.count('num_episodes', config.get('num_train_epochs'))} epochs"
    if call.name.endswith("with_min_lr"):
        call.options["min_lr_rate"] = config.get("min_lr_rate", 0.1)
    return call


def _is_command(flags: Flags) -> bool:
    return bool(_MODULE.search(flags.launch))


TRAINER = kit.Trainer(
    "openrlhf",
    checked_against="OpenRLHF 0.11.2",
    like="transformers",
    keys=_keys,
    defaults=_defaults,
    ignores=r"^critic[._]|(adam|muon)\.lr$|min_lr_ratio$",
    epoch=math.floor,
    adjust=_adjust,
    command=kit.CommandLine(_is_command),
)
