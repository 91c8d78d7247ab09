"""ms-swift's `megatron` commands: Megatron's flags, with other defaults and a length in epochs."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

_COMMAND = re.compile(r"\bmegatron (sft|pt|rlhf)\b|swift/cli/_megatron/(sft|pt|rlhf)")


def _matches(tree: Mapping[str, Any]) -> bool:
    names_a_model = isinstance(tree.get("model"), str)
    return names_a_model and {"lr", "global_batch_size", "dataset"} <= tree.keys()


def _read(config: Config) -> kit.Schedule:
    defaults: dict[str, Any] = {"lr_decay_style": "cosine"}
    if config.peek("lr") is None:
        tuner = config.get(kit.first_set(config, "tuner_type", "train_type"), "full")
        defaults["lr"] = 1e-5 if tuner == "full" else 1e-4
    config.defaults = defaults
    if config.peek("lr_warmup_fraction") is not None and config.peek("lr_warmup_iters"):
        message = "lr_warmup_iters has no effect beside lr_warmup_fraction. Remove one."
        config.report("no-effect", "lr_warmup_iters", message)
        config.enter("", {**config.tree, "lr_warmup_iters": None})
    epochs_key = kit.first_set(config, "num_train_epochs", "max_epochs")
    length = kit.read_epochs(config, epochs_key, rounding=math.floor)
    if length is not None and config.peek("train_iters") and not config.peek("streaming"):
        raise kit.UnreadableError(
            "Beside train_iters, the epochs win unless the data streams. Keep one.",
            key="train_iters",
        )
    if length is not None and config.peek("train_iters") is None:
        if config.peek("rlhf_type") == "grpo" and config.facts.dataset_size:
            raise kit.UnreadableError(
                "num_generations multiplies an epoch's steps. In place of the data's size, pass ",
                kit.Argument("steps_per_epoch"),
                ".",
            )
        if kit.steps_in(config, length) is None and _is_in_shares(config):
            share = kit.rate("lr_warmup_fraction", config.get("lr_warmup_fraction", 0))
            warmup = f"{100 * share:.10g}%"
            cosine = kit.cosine(config.get("lr"), warmup=warmup, floor=config.get("min_lr", 0))
            return cosine.over(length)
        defaults["train_iters"] = kit.required_steps(config, length, "The run is given in epochs.")
    return kit.trainer_of("megatron").schedule(config)


def _is_in_shares(config: Config) -> bool:
    """Return whether the curve is the same cosine on a run of any length."""
    counts = ("lr_warmup_iters", "lr_decay_iters", "lr_warmup_init")
    return config.get("lr_decay_style") == "cosine" and not any(map(config.peek, counts))


def _is_command(flags: Flags) -> bool:
    return bool(_COMMAND.search(flags.launch))


TRAINER = kit.Trainer(
    "megatron-swift",
    _read,
    checked_against="ms-swift 4.6.0",
    refuses={"muon_lr": "replaces the rate of the weight matrices"},
    epoch=float,
    matches=_matches,
    command=kit.CommandLine(_is_command),
    refines=("megatron", "swift"),
)
