"""verl, whose commands set Hydra's keys. A step is one batch of rollouts, or one of fine-tuning."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags, Tree, compose, nested
from lrplan.libraries import kit

_ACTOR = "actor_rollout_ref.actor"
_MODULE = re.compile(r"\bverl\.trainer\.(main_ppo|(fsdp_)?sft_trainer)")
_OTHER_ENGINE = re.compile(r"(?i)veomni|torchtitan|automodel")
"""The engines that take their scheduler from another package."""
_RATES = {_ACTOR: 1e-6, "critic": 1e-5, "": 1e-3}


def _matches(tree: Mapping[str, Any]) -> bool:
    fine_tunes = kit.has_keys(tree, "optim", "lr_warmup_steps_ratio") and "model" in tree
    return "trainer" in tree and ("actor_rollout_ref" in tree or fine_tunes)


def _is_command(flags: Flags) -> bool:
    return _matches(flags) or bool(_MODULE.search(flags.launch))


def _read(config: Config) -> kit.Schedule | kit.SchedulerCall:
    _compose(config)
    model = _model(config)
    config.ignored.append("^actor_rollout_ref" if model == "critic" else "^critic")
    config.spellings = {
        name: (f"{model}.{name}".lstrip("."),) for name in ("strategy", "optim", "optim._target_")
    }
    _refuse_other_engines(config)
    at = config.key("optim")
    if "fsdp_sft" in config.launch or config.peek("optim.lr_scheduler"):
        return _older_fine_tuning(config)
    lr = kit.read_or_default(config, f"{at}.lr", _RATES[model])
    length = _length(config, 30 if model else 4)
    warmup = max(0, kit.whole("lr_warmup_steps", config.get(f"{at}.lr_warmup_steps", 0)))
    share = kit.rate("lr_warmup_steps_ratio", config.get(f"{at}.lr_warmup_steps_ratio", 0))
    if (
        config.get(f"{at}.lr_decay_style", "constant") != "constant"
        or kit.rate("lr_warmup_init", config.get(f"{at}.lr_warmup_init", 0))
        or config.peek(f"{at}.lr_decay_steps")
    ):
        return kit.with_length(_megatrons_scheduler(config, at, lr, warmup, share, length), length)
    options: dict[str, Any] = {"lr": lr}
    options |= {"num_warmup_steps": warmup} if warmup else _share(config, share, length)
    key = kit.first_set(config, f"{at}.warmup_style", f"{at}.lr_scheduler_type")
    if kit.read_choice(config, key, ("constant", "cosine"), "constant") == "constant":
        return kit.SchedulerCall("transformers", "constant_with_warmup", options, length, key)
    if not kit.boolean("zero_indexed_step", config.get(f"{at}.zero_indexed_step", True)):
        effect = "is false and moves the curve one step earlier"
        raise kit.not_drawn(f"{at}.zero_indexed_step", effect, "true")
    options["min_lr_rate"] = config.get(f"{at}.min_lr_ratio", 0)
    options["num_cycles"] = config.get(f"{at}.num_cycles", 0.5)
    return kit.SchedulerCall("transformers", "cosine_with_min_lr", options, length, key)


def _compose(config: Config) -> None:
    """Merge the files under `defaults`. Only those that come with verl may be missing."""
    for name in compose(config):
        if _OTHER_ENGINE.search(name) or not re.search(r"/|^(ppo|sft)_\w*trainer", name):
            raise kit.UnreadableError(
                f"{name} is listed under defaults and is not found, so the schedule is not known. "
                "Put that file beside this one."
            )
    if isinstance(group := config.peek("optim"), str):  # As in `optim=megatron optim.lr=1e-5`.
        tree = config.includes.lay(config.tree, Tree(), None, "")
        tree["optim"] = Tree()
        tree.put("optim._target_", group, None)
        config.flags = {}
        config.enter("", nested(tree))


def _model(config: Config) -> str:
    """Return the section of the model whose rate is wanted. Fine-tuning has none."""
    if "actor_rollout_ref" not in config.tree and "main_ppo" not in config.launch:
        return ""
    has_choice = config.peek("critic.optim") and config.wants_selection
    if has_choice and config.select(["actor", "critic"], "models") == "critic":
        return "critic"
    if config.peek("critic.optim.lr"):
        config.notes.append("This is the actor's rate. --select critic shows the critic's.")
    if kit.whole("critic_warmup", config.get("trainer.critic_warmup", 0)) > 1:
        raise kit.not_drawn("trainer.critic_warmup", "holds back the actor's first updates", "0")
    return _ACTOR


def _refuse_other_engines(config: Config) -> None:
    for option in ("model_engine", "engine", "strategy", "optim._target_", "config_name"):
        value = config.peek(option)
        if isinstance(value, str) and (engine := _OTHER_ENGINE.search(value)):
            raise kit.UnreadableError(
                f"{config.key(option)} chooses the {engine[0]} engine, whose own scheduler is not "
                f"drawn. {kit.IDENTIFY_IT}",
                key=config.key(option),
            )
    if config.peek("trainer.v1.trainer_mode") == "separate_async" or config.peek("async_training"):
        raise kit.UnreadableError(
            "Asynchronous training (trainer_mode or async_training) steps the scheduler on a clock "
            f"of its own, which is not drawn. {kit.IDENTIFY_IT}"
        )


def _length(config: Config, default_epochs: int) -> kit.RunLength:
    """Read the schedule's length. `total_training_steps` sets it even if the epochs end first."""
    steps = config.get("trainer.total_training_steps", None)
    epochs = kit.read_epochs(config, "trainer.total_epochs", default_epochs)
    if steps is None:
        return epochs
    total = kit.count("total_training_steps", steps)
    kit.stop_early(config, "trainer.total_epochs", epochs, total)
    return total


def _share(config: Config, share: float, length: kit.RunLength) -> dict[str, Any]:
    """Return the option for a warm-up that is a share of the run, which verl rounds down."""
    total = kit.steps_in(config, length)
    if total is None:
        return {"warmup_ratio": share} if share else {}
    return {"num_warmup_steps": int(share * total)}


def _older_fine_tuning(config: Config) -> kit.SchedulerCall:
    """Read the options of `fsdp_sft_trainer`, which verl 0.6 has and 0.9 does not."""
    length = kit.read_epochs(config, "trainer.total_epochs", 4)
    if stop := config.get(key := "trainer.total_training_steps", None):  # The schedule ignores it.
        kit.stop_early(config, key, kit.count(key, stop), length)
    ratio = kit.first_set(config, "optim.lr_warmup_steps_ratio", "optim.warmup_steps_ratio")
    options = {"lr": config.get("optim.lr", 1e-5)}
    options |= _share(config, kit.rate(ratio, config.get(ratio, 0.1)), length)
    name = kit.read_choice(config, "optim.lr_scheduler", ("cosine", "wsd"), "cosine")
    if name == "wsd":
        total = kit.required_steps(config, length, "wsd is counted from the run's steps.")
        left = total - options["num_warmup_steps"]
        options["num_decay_steps"] = left - int(0.9 * left)
        name = "warmup_stable_decay"
    return kit.SchedulerCall("transformers", name, options, length, "optim.lr_scheduler")


def _megatrons_scheduler(
    config: Config, at: str, lr: Any, warmup: int, share: float, length: kit.RunLength
) -> kit.Schedule:
    decay = config.get(f"{at}.lr_decay_steps", None)
    if not decay:
        decay = kit.required_steps(config, length, "The decay lasts the run.")
    decay = kit.whole("lr_decay_steps", decay)
    return kit.dialect(
        "megatron.OptimizerParamScheduler",
        init_lr=config.get(f"{at}.lr_warmup_init", 0),
        max_lr=lr,
        min_lr=config.get(f"{at}.min_lr", 0),
        lr_warmup_steps=warmup or int(share * decay),
        lr_decay_steps=decay,
        lr_decay_style=config.get(f"{at}.lr_decay_style", "constant"),
        wsd_decay_steps=config.get(f"{at}.lr_wsd_decay_steps", None),
        lr_wsd_decay_style=config.get(f"{at}.lr_wsd_decay_style", "exponential"),
    )


TRAINER = kit.Trainer(
    "verl",
    _read,
    checked_against="verl 0.9.1",
    ignores=r"^(actor_rollout_ref\.ref|reward_model|algorithm|global_profiler)\.|ppo_epochs"
    r"|(^|\.)optim\.(min_lr|lr_wsd_|lr_decay_style|lr_warmup_init|warmup_style|num_cycles"
    "|lr_scheduler_type|total_training_steps|use_checkpoint_)",
    epoch=math.floor,
    matches=_matches,
    command=kit.CommandLine(
        _is_command, bundled_configs=r"\b(ppo(_megatron)?_trainer|sft_trainer(_engine)?)\.yaml$"
    ),
    refines=("transformers",),
)
