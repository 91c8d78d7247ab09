"""kohya's sd-scripts, whose flags and TOML files name the schedulers of transformers."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import REQUIRED, Config, Flags, Tree
from lrplan.libraries import kit

_MARKS = {
    "network_module",
    "max_train_epochs",
    "lr_scheduler_num_cycles",
    "unet_lr",
    "save_model_as",
}
_SCRIPT = re.compile(
    r"\b(\w*train_(network|textual_inversion|control_net)\w*|(sdxl|sd3|flux|lumina|anima)_train"
    r"|train_db|fine_tune)\.py"
)
_TEXT_ENCODER_RATES = ("text_encoder_lr", "learning_rate_te", "learning_rate_te1")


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
    return bool(keys & _MARKS and keys & {"learning_rate", "lr_scheduler", "unet_lr"})


def _is_command(flags: Flags) -> bool:
    names_a_model = "pretrained_model_name_or_path" in flags
    names_a_file = str(flags.get("config_file")).endswith(".toml")
    return _matches(flags) or bool(_SCRIPT.search(flags.launch) and (names_a_model or names_a_file))


def _read(config: Config) -> kit.Schedule | kit.SchedulerCall:
    config.enter("", _flat(config.tree))
    key = _rate_key(config)
    lr = kit.rate(key, kit.read_or_default(config, key, 2e-6))
    length = kit.read_epochs(config, "max_train_epochs")
    length = length or kit.read_or_default(config, "max_train_steps", 1600, config.facts.length)
    name = str(config.get("lr_scheduler", "constant"))
    if _is_schedule_free(config):
        config.notes.append("A schedule-free optimizer gets no scheduler.")
        config.ignored.append("^lr_")
        return kit.with_length(kit.constant(lr), length)
    options = {"lr": lr, **_warmup(config, name, length), **_own_options(config, name, length)}
    return kit.SchedulerCall("transformers", name, options, length, "lr_scheduler")


def _rate_key(config: Config) -> str:
    """Name the key of the U-Net's rate, or of the text encoder's if only that is trained."""
    script = _SCRIPT.search(config.launch)
    trains_a_network = not script or "train_network" in script[0]
    key = "unet_lr" if trains_a_network and config.peek("unet_lr") is not None else "learning_rate"
    switch = "network_train_text_encoder_only"
    if kit.boolean(switch, config.get(switch, False)) or kit.as_fraction(config.peek(key)) == 0:
        config.notes.append("The U-Net is not trained, so this is the text encoder's rate.")
        return kit.first_set(config, *_TEXT_ENCODER_RATES, "learning_rate")
    return key


def _is_schedule_free(config: Config) -> bool:
    """Detect a schedule-free optimizer, and refuse any optimizer that has a schedule of its own."""
    optimizer = str(config.get("optimizer_type", "")).lower()
    # In a command, each of the optimizer's arguments after the first looks like a key of its own.
    loose = (
        f"{key}={config.peek(key)}" for key in ("relative_step", "warmup_init", "warmup_steps")
    )
    arguments = " ".join([str(config.peek("optimizer_args")), *loose])
    if optimizer == "adafactor" and (
        "relative_step=False" not in arguments or "warmup_init=True" in arguments
    ):
        raise kit.UnreadableError(
            "Adafactor sets its own rate, unless optimizer_args has relative_step=False and does "
            "not have warmup_init=True. Change those to train with the scheduler.",
            key="optimizer_type",
        )
    if re.search(r"warmup_steps=[1-9]", arguments):
        raise kit.UnreadableError(
            "warmup_steps in optimizer_args is a warm-up inside the optimizer, which is not drawn. "
            "For the curve without it, remove that argument.",
            key="optimizer_type",
        )
    if optimizer.startswith(("prodigy", "dadapt")):
        config.notes.append("The optimizer multiplies this rate by a step size that it estimates.")
    return optimizer.endswith("schedulefree")


def _processes(config: Config) -> int:
    """Count the processes. Each steps the scheduler, so a length in steps is divided by them."""
    default = REQUIRED if config.peek("multi_gpu") else 1
    return kit.count("num_processes", config.get("num_processes", default))


def _amount(config: Config, key: str) -> int | float:
    """Read a length as kohya does: an `int` counts steps, and a `float` is a share of the run."""
    written = config.get(key, 0)
    if re.fullmatch(r"\d+", str(written)):
        return kit.count(key, written, least=0)
    if str(written).endswith("%"):
        return kit.rate(key, written[:-1]) / 100
    if (share := float(kit.rate(key, written))) >= 1:
        message = (
            f"kohya takes {key}={written} as a share of the run or refuses it. Drop the point."
        )
        config.report("refused", key, message)
    return share


def _steps(config: Config, key: str, length: kit.RunLength) -> float:
    amount = _amount(config, key)
    if isinstance(amount, int):
        return amount and amount / _processes(config)
    return int(amount * kit.required_steps(config, length, f"{key} is a share of the run."))


def _warmup(config: Config, name: str, length: kit.RunLength) -> dict[str, float]:
    amount = _amount(config, "lr_warmup_steps")
    if name == "constant":
        message = "kohya refuses a warm-up with the scheduler constant. Use constant_with_warmup."
        if amount:
            config.report("refused", "lr_warmup_steps", message)
        return {}
    if amount < 1 and kit.steps_in(config, length) is None:
        return {"warmup_ratio": amount} if amount else {}
    return {"num_warmup_steps": _steps(config, "lr_warmup_steps", length)}


def _own_options(config: Config, name: str, length: kit.RunLength) -> dict[str, Any]:
    cycles = kit.count("lr_scheduler_num_cycles", config.get("lr_scheduler_num_cycles", 1))
    floor = config.get("lr_scheduler_min_lr_ratio", None)
    if name == "warmup_stable_decay":
        decay = _steps(config, "lr_decay_steps", length)
        return {"num_decay_steps": decay, "num_cycles": cycles / 2, "min_lr_ratio": floor or 0}
    if name == "inverse_sqrt" and (timescale := config.get("lr_scheduler_timescale", None)):
        return {"timescale": kit.count("lr_scheduler_timescale", timescale) / _processes(config)}
    by_name = {
        "cosine_with_restarts": {"num_cycles": cycles},
        "polynomial": {"power": config.get("lr_scheduler_power", 1)},
        "cosine_with_min_lr": {"num_cycles": cycles / 2, "min_lr_rate": floor},
    }
    return by_name.get(name, {})


TRAINER = kit.Trainer(
    "kohya",
    _read,
    checked_against="sd-scripts at 48d368f",
    ignores="^(learning_rate|unet_lr|max_train_steps|lr_decay_steps|lr_scheduler_timescale)$"
    "|^(huber_schedule|token_warmup_|warmup_init|safeguard_warmup|(save|sample|validate)_)",
    refuses={
        "lr_scheduler_type": "names a class to use as the scheduler",
        "lr_scheduler_args": "gives the scheduler more options",
        "block_lr": "gives each block of the U-Net a rate of its own",
        "initial_epoch": "shortens the run and not the schedule",
        "initial_step": "shortens the run and not the schedule",
    },
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(_is_command, switches=("multi_gpu",)),
    refines=("diffusers",),
)
