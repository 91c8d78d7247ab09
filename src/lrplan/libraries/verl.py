"""verl, whose commands set Hydra's keys. A step is one batch of rollouts, or one of fine-tuning."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags, compose
from lrplan.libraries import kit

_ACTOR = "actor_rollout_ref.actor.optim"


def _matches(tree: Mapping[str, Any]) -> bool:
    fine_tunes = kit.has_keys(tree, "optim", "lr_warmup_steps_ratio") and "model" in tree
    return "trainer" in tree and ("actor_rollout_ref" in tree or fine_tunes)


def _is_command(flags: Flags) -> bool:
    return _matches(flags) or bool(re.search(r"\bverl\.trainer\.(fsdp_)?sft_trainer", flags.launch))


def _read(config: Config) -> kit.Schedule | kit.SchedulerCall:
    compose(config)
    is_old_sft = "fsdp_sft" in config.launch or bool(config.peek("optim.lr_scheduler"))
    if "actor_rollout_ref" not in config.tree:
        at, lr = "optim", config.get("optim.lr", 1e-5) if is_old_sft else config.get("optim.lr")
    else:
        has_critic = config.peek("critic.optim") and config.wants_selection
        role = config.select(["actor", "critic"], "models", "actor") if has_critic else "actor"
        if config.peek("critic.optim.lr") and role == "actor":
            config.notes.append("This is the actor's rate. --select critic gives the critic's.")
        at = _ACTOR if role == "actor" else "critic.optim"
        lr = config.get(f"{at}.lr", 1e-6 if role == "actor" else 1e-5)
    steps = None if is_old_sft else config.get("trainer.total_training_steps", None)
    length = (
        kit.whole("total_training_steps", steps)
        if steps
        else kit.read_epochs(config, "trainer.total_epochs", 4 if at == "optim" else 30)
    )
    share = kit.rate(
        "lr_warmup_steps_ratio", config.get(f"{at}.lr_warmup_steps_ratio", 0.1 * is_old_sft)
    )
    warmup = (
        -1 if is_old_sft else kit.whole("lr_warmup_steps", config.get(f"{at}.lr_warmup_steps", -1))
    )
    style, start = (
        config.get(f"{at}.lr_decay_style", "constant"),
        config.get(f"{at}.lr_warmup_init", 0),
    )
    if style != "constant" or kit.rate("lr_warmup_init", start):  # Megatron's own scheduler.
        return _megatrons(config, at, lr, warmup, share, length)
    if not warmup and share:
        config.notes.append("lr_warmup_steps=0 wins over the ratio, except in the engine workers.")
    options = {"lr": lr, "num_warmup_steps": max(warmup, 0)}
    if warmup < 0 and share:
        total = kit.steps_in(config, length)
        options |= {"num_warmup_steps": int(share * total)} if total else {"warmup_ratio": share}
    names = ("lr_scheduler",) if is_old_sft else ("warmup_style", "lr_scheduler_type")
    key = kit.first_set(config, *(f"{at}.{name}" for name in names))
    name = kit.read_choice(
        config, key, ("constant", "cosine", "wsd"), "cosine" if is_old_sft else "constant"
    )
    if name == "constant":
        return kit.SchedulerCall("transformers", "constant_with_warmup", options, length, key)
    if name == "wsd":
        left = (
            kit.required_steps(config, length, "wsd is counted from the run's steps.")
            - options["num_warmup_steps"]
        )
        options["num_decay_steps"] = left - int(0.9 * left)
        return kit.SchedulerCall("transformers", "warmup_stable_decay", options, length, key)
    own = {
        "min_lr_rate": config.get(f"{at}.min_lr_ratio", 0),
        "num_cycles": config.get(f"{at}.num_cycles", 0.5),
    }
    return kit.SchedulerCall("transformers", "cosine_with_min_lr", options | own, length, key)


def _megatrons(
    config: Config, at: str, lr: Any, warmup: int, share: float, length: Any
) -> kit.Schedule:
    decay = config.get(f"{at}.lr_decay_steps", None)
    decay = kit.whole(
        "lr_decay_steps", decay or kit.required_steps(config, length, "The decay lasts the run.")
    )
    schedule = kit.dialect(
        "megatron.OptimizerParamScheduler",
        init_lr=config.get(f"{at}.lr_warmup_init", 0),
        max_lr=lr,
        min_lr=config.get(f"{at}.min_lr", 0),
        lr_warmup_steps=warmup if warmup > 0 else int(share * decay),
        lr_decay_steps=decay,
        lr_decay_style=config.get(f"{at}.lr_decay_style", "constant"),
        wsd_decay_steps=config.get(f"{at}.lr_wsd_decay_steps", None),
        lr_wsd_decay_style=config.get(f"{at}.lr_wsd_decay_style", "exponential"),
    )
    return kit.with_length(schedule, length)


TRAINER = kit.Trainer(
    "verl",
    _read,
    ignores=r"^(critic|actor_rollout_ref)\.(actor\.)?optim\.lr(_sch|_warm|_decay_sty|_wsd|$)|optim\.(min_lr|lr_decay_steps)",
    epoch=math.floor,
    matches=_matches,
    command=kit.CommandLine(_is_command),
    refines=("transformers",),
)
