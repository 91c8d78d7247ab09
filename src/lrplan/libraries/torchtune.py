"""The configs of torchtune's recipes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

_SCHEDULERS = {
    "get_cosine_schedule_with_warmup": ("cosine", "num_warmup_steps", "num_cycles"),
    "get_linear_schedule_with_warmup": ("linear", "num_warmup_steps"),
}
"""torchtune's one scheduler has the formula of its namesake in transformers."""


def _matches(tree: Mapping[str, Any]) -> bool:
    return any(kit.has_keys(tree, key, "_component_") for key in ("optimizer", "lr_scheduler"))


def _read(config: Config) -> kit.Schedule:
    report_misspelt(config, ["lr_scheduler", "epochs", "max_steps_per_epoch"])
    lr = config.get("optimizer.lr")
    if config.peek("lr_scheduler") is None:
        config.notes.append("There is no lr_scheduler, so the optimizer's rate stays throughout.")
        schedule = kit.constant(lr)
    else:
        schedule = _scheduler(config, lr)
    return kit.with_length(schedule, _length(config))


def _scheduler(config: Config, lr: Any) -> kit.Schedule:
    path = str(config.get("lr_scheduler._component_"))
    function = path.rpartition(".")[2]
    if function not in _SCHEDULERS or not path.startswith(("torchtune.", "transformers.")):
        raise kit.UnreadableError(
            f"lr_scheduler._component_={kit.brief(path, 100)} is not known. Looked for "
            f"{' and '.join(_SCHEDULERS)}, from torchtune or transformers."
        )
    name, *names = _SCHEDULERS[function]
    options = kit.read_section(config, names, "lr_scheduler", ("_component_", "num_training_steps"))
    if config.peek("lr_scheduler.num_training_steps") is not None:
        message = "The recipe replaces num_training_steps by the run's length. Remove it."
        config.report("no-effect", "lr_scheduler.num_training_steps", message)
    if "num_warmup_steps" not in options:
        options["num_warmup_steps"] = 0
        config.notes.append("num_warmup_steps is not set, and the recipe stops without it.")
    return kit.dialect(f"transformers.{name}", lr=lr, **options)


def _length(config: Config) -> int | str | None:
    def number(key: str) -> int:
        return kit.count(key, config.get(key))

    if config.peek("epochs") is None:
        if config.peek("ppo_epochs") is None:
            return None
        batches = number("num_steps") // number("batch_size")  # PPO's num_steps counts samples.
        return batches * number("ppo_epochs") * (number("batch_size") // number("ppo_batch_size"))
    epochs = number("epochs")
    if config.get("max_steps_per_epoch", None) is None:
        return f"{epochs} epochs"
    cap = number("max_steps_per_epoch")
    if (epoch := config.facts.steps_per_epoch) is None:
        config.notes.append("This assumes that an epoch's data lasts for max_steps_per_epoch.")
    return epochs * min(cap, int(epoch or cap))


TRAINER = kit.Trainer(
    "torchtune",
    _read,
    checked_against="torchtune 0.6.1",
    epoch=math.floor,
    matches=_matches,
    refines=("transformers",),
)
