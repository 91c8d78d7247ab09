"""LLaMA-Factory, which takes the Trainer's arguments and has its own default stages for a WSD."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit


def _matches(keys: Mapping[str, Any]) -> bool:
    arguments = ("learning_rate", "lr_scheduler_type", "num_train_epochs")
    trains = any(key in keys for key in arguments) or str(keys.get("do_train")).lower() == "true"
    return trains and ("finetuning_type" in keys or ("stage" in keys and "template" in keys))


def _default_stages(config: Config, call: kit.SchedulerCall) -> kit.SchedulerCall:
    """By default, a WSD decays for two thirds of what follows the warm-up."""
    options = call.options
    if call.name == "warmup_stable_decay" and {"num_stable_steps", "num_decay_steps"} - {*options}:
        why = "The stages are counted from the run's steps."
        steps = kit.required_steps(config, call.length, why)
        warmup = options.get("num_warmup_steps", math.ceil(steps * options.get("warmup_ratio", 0)))
        stable = (steps - warmup) // 3
        options.setdefault("num_stable_steps", stable)
        options.setdefault("num_decay_steps", steps - warmup - stable)
    return call


TRAINER = kit.Trainer(
    "llama-factory",
    checked_against="LLaMA-Factory 0.9.5",
    like="transformers",
    keys={"num_iterations": "ppo_buffer_size"},
    defaults={"warmup_ratio": 0},
    ignores="loraplus_lr_embedding|^ppo_epochs$",
    adjust=_default_stages,
    matches=_matches,
    command=kit.CommandLine(_matches),
)
