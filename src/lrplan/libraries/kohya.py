"""kohya's sd-scripts, whose flags and TOML files name the schedulers of transformers."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, Flags, Tree
from lrplan.libraries import kit

_MARKS = {
    "network_module",
    "max_train_epochs",
    "lr_scheduler_num_cycles",
    "unet_lr",
    "save_model_as",
}
_SCRIPT = re.compile(r"\b(\w*train_network|sdxl_train|sd3_train|flux_train|train_db|fine_tune)\.py")


def _flat(tree: Mapping[str, Any]) -> Tree:
    """Join a file's tables, whose names kohya ignores."""
    flat = Tree()
    for table in (*(value for value in tree.values() if isinstance(value, Mapping)), tree):
        flat.update({key: value for key, value in table.items() if not isinstance(value, Mapping)})
        flat.lines |= getattr(table, "lines", {})
        flat.files |= getattr(table, "files", {})
    return flat


def _matches(tree: Mapping[str, Any]) -> bool:
    keys = {key for table in (tree, *tree.values()) if isinstance(table, dict) for key in table}
    return not keys.isdisjoint(_MARKS) and not keys.isdisjoint(
        ("learning_rate", "lr_scheduler", "unet_lr")
    )


def _is_command(flags: Flags) -> bool:
    is_script = _SCRIPT.search(flags.launch)
    return _matches(flags) or bool(is_script and "pretrained_model_name_or_path" in flags)


def _read(config: Config) -> kit.Schedule | kit.SchedulerCall:
    config.enter("", _flat(config.tree))
    key = "unet_lr" if config.peek("unet_lr") else "learning_rate"
    lr = kit.rate(key, kit.read_or_default(config, key, 2e-6))
    length = kit.read_epochs(config, "max_train_epochs")
    length = length or kit.read_or_default(config, "max_train_steps", 1600, config.facts.length)
    optimizer = str(config.peek("optimizer_type")).lower()
    if optimizer.endswith("schedulefree"):
        config.notes.append("A schedule-free optimizer gets no scheduler.")
        return kit.with_length(kit.constant(lr), length)
    arguments = f"{config.peek('optimizer_args')} relative_step={config.peek('relative_step')}"
    if optimizer == "adafactor" and "relative_step=False" not in arguments:
        cause = "Without relative_step=False, Adafactor sets its own rate."
        raise kit.UnreadableError(cause, key="optimizer_type")
    name = str(config.get("lr_scheduler", "constant"))
    options = {"lr": lr, **_warmup(config, name, length), **_own_options(config, name, length)}
    return kit.SchedulerCall("transformers", name, options, length, "lr_scheduler")


def _steps(config: Config, key: str, length: kit.RunLength) -> float:
    """Read a length. One that is not a whole number is a share of the run."""
    if re.fullmatch(r"\d+", str(written := config.get(key, 0))):
        # The scheduler steps once for each process, and only its total is multiplied to match.
        processes = kit.count("num_processes", config.get("num_processes", 1))
        return kit.count(key, written, least=0) / processes
    return int(
        kit.rate(key, written) * kit.required_steps(config, length, f"{key} is a share of the run.")
    )


def _warmup(config: Config, name: str, length: kit.RunLength) -> dict[str, float]:
    written = kit.real("lr_warmup_steps", config.get("lr_warmup_steps", 0))
    if name == "constant":
        message = "kohya refuses a warm-up with the scheduler constant. Use constant_with_warmup."
        if written:
            config.report("refused", "lr_warmup_steps", message)
        return {}
    if 0 < written < 1 and kit.steps_in(config, length) is None:
        return {"warmup_ratio": written}
    return {"num_warmup_steps": _steps(config, "lr_warmup_steps", length)}


def _own_options(config: Config, name: str, length: kit.RunLength) -> dict[str, Any]:
    cycles = kit.count("lr_scheduler_num_cycles", config.get("lr_scheduler_num_cycles", 1))
    floor = config.get("lr_scheduler_min_lr_ratio", None)
    if name == "warmup_stable_decay":
        decay = _steps(config, "lr_decay_steps", length)
        return {"num_decay_steps": decay, "num_cycles": cycles / 2, "min_lr_ratio": floor or 0}
    by_name = {
        "cosine_with_restarts": {"num_cycles": cycles},
        "polynomial": {"power": config.get("lr_scheduler_power", 1)},
        "inverse_sqrt": {"timescale": config.get("lr_scheduler_timescale", None)},
        "cosine_with_min_lr": {"num_cycles": cycles / 2, "min_lr_rate": floor},
    }
    return by_name.get(name, {})


TRAINER = kit.Trainer(
    "kohya",
    _read,
    ignores="^(learning_rate|lr_decay_steps|lr_scheduler_(type|args))$",
    refuses={
        "lr_scheduler_type": "names a class to use as the scheduler",
        "lr_scheduler_args": "gives the scheduler more options",
    },
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(_is_command),
    refines=("diffusers",),
)
