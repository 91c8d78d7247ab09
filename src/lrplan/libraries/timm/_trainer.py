"""The arguments of timm's train.py."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

_DEFAULTS: dict[str, Any] = {
    "sched": "cosine",
    "sched_on_updates": False,
    "epochs": 300,
    "warmup_epochs": 5,
    "warmup_lr": 1e-5,
    "warmup_prefix": False,
    "min_lr": 0,
    "cooldown_epochs": 0,
    "decay_epochs": 90,
    "decay_milestones": [90, 180, 270],
    "decay_rate": 0.1,
    "patience_epochs": 10,
    "lr_cycle_mul": 1,
    "lr_cycle_decay": 0.5,
    "lr_cycle_limit": 1,
    "lr_k_decay": 1,
    "lr_decay_fn": None,
    "lr_stable_timescale": None,
}
_WARMUP = {"warmup_t": "warmup_epochs", "warmup_lr_init": "warmup_lr"}
_PREFIXED = _WARMUP | {"warmup_prefix": "warmup_prefix"}
_CYCLES = _PREFIXED | {"t_initial": "epochs", "lr_min": "min_lr"}
_CYCLES |= {f"cycle_{name}": f"lr_cycle_{name}" for name in ("mul", "decay", "limit")}
_WSD = _WARMUP | {"t_initial": "epochs", "lr_min": "min_lr", "decay_fn": "lr_decay_fn"}
_SCHEDULERS = {
    "cosine": ("Cosine", _CYCLES | {"k_decay": "lr_k_decay"}),
    "tanh": ("Tanh", _CYCLES),
    "poly": ("Poly", _CYCLES | {"k_decay": "lr_k_decay", "power": "decay_rate"}),
    "step": ("Step", _PREFIXED | {"decay_t": "decay_epochs", "decay_rate": "decay_rate"}),
    "multistep": (
        "MultiStep",
        _PREFIXED | {"decay_t": "decay_milestones", "decay_rate": "decay_rate"},
    ),
    "constant": ("MultiStep", _PREFIXED),
    "plateau": (
        "Plateau",
        _WARMUP | {"decay_rate": "decay_rate", "patience_t": "patience_epochs", "lr_min": "min_lr"},
    ),
    "wsd": ("WSD", _WSD | {"decay_t": "decay_epochs"}),
    "rsqrt": ("WSD", _WSD | {"decay_t": "decay_epochs", "stable_timescale": "lr_stable_timescale"}),
    "none": ("", {}),
}
"""For each sched: its class, and the key that fills each of the class's options."""

_COUNTED = ("t_initial", "warmup_t", "decay_t", "stable_timescale")
"""The options that are given in epochs, and that `sched_on_updates` turns into updates."""
_CHANGED = ("warmup_epochs", "warmup_lr", "min_lr", "decay_epochs", "decay_milestones")
"""Options whose defaults differ between timm's releases and the scripts copied from it."""
_DUMPED = ("patience_epochs", "decay_rate", "cooldown_epochs")
"""A file with all of these keys is taken for the `args.yaml` of a run, which lists every option."""
_LAUNCHER = re.compile(r"distributed_train\.sh (\d{1,6})\b")


def _matches(keys: Mapping[str, Any]) -> bool:
    """Detect timm's arguments by keys that only it has."""
    marks = ("sched_on_updates", "lr_base_size", "lr_cycle_limit", "lr_cycle_decay", "lr_k_decay")
    named = isinstance(keys.get("sched"), str) and any(
        key in keys for key in ("lr", "lr_base", "epochs", "warmup_epochs")
    )
    return named or any(key in keys for key in marks)


def _get(config: Config, key: str) -> Any:
    return config.get(key, _DEFAULTS[key])


def _read(config: Config) -> kit.Schedule:
    """Read the arguments as timm's scheduler factory does."""
    report_misspelt(config, _DEFAULTS, others=("epoch", "max_lr", "schedule"))
    sched = kit.one_of(*_SCHEDULERS)("sched", _get(config, "sched"))
    name, keys = _SCHEDULERS[sched]
    lr = _rate(config)
    epochs = kit.count("epochs", _get(config, "epochs"))
    _report_unused(config, sched, set(keys.values()))
    if sched == "none":
        return kit.constant(lr).over(f"{epochs} epochs")
    options = {option: _get(config, key) for option, key in keys.items()}
    warmup = options["warmup_t"] = kit.count("warmup_epochs", options["warmup_t"], least=0)
    prefix = kit.boolean("warmup_prefix", _get(config, "warmup_prefix"))
    options |= _special_options(config, sched, options)
    per_epoch = _updates_per_epoch(config, sched)
    if per_epoch:
        options |= _in_updates(options, keys, per_epoch)
    if name == "WSD":
        after_warmup = epochs if prefix else epochs - warmup
        options |= _wsd(config, sched, options, after_warmup * (per_epoch or 1))
    if "cycle_limit" in options:
        epochs = _cycles(epochs, options)
    if "t_initial" in options:
        epochs += kit.count("cooldown_epochs", _get(config, "cooldown_epochs"), least=0)
    if _is_flat(options, lr):
        message = f"min_lr equals lr, so {sched} never decays. Lower it."
        config.report("flat-decay", "min_lr", message)
        name = "MultiStep"
        options = {option: options[option] for option in _PREFIXED} | {"decay_t": []}
    if sched != "plateau":
        options["t_in_epochs"] = per_epoch is None
    _add_notes(config, keys)
    schedule = kit.dialect(f"timm.{name}LRScheduler", lr=lr, **options)
    return schedule.over(f"{epochs + warmup * prefix} epochs")


def _special_options(config: Config, sched: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are not simply the value of a key."""
    if sched == "plateau":
        return {"mode": "min" if "loss" in str(config.get("eval_metric", "top1")) else "max"}
    if sched == "multistep" and not isinstance(options["decay_t"], list):
        return {"decay_t": [options["decay_t"]]}
    return {"decay_t": []} if sched == "constant" else {}


def _is_flat(options: Mapping[str, Any], lr: float) -> bool:
    """Return whether the scheduler has a single cycle, whose floor is its peak."""
    has_one_cycle = kit.as_fraction(options.get("cycle_limit")) == 1
    return has_one_cycle and kit.as_fraction(options["lr_min"]) == kit.as_fraction(lr)


def _add_notes(config: Config, keys: Mapping[str, str]) -> None:
    if config.peek("lr_noise"):
        config.notes.append("lr_noise adds random noise to the rate, which is not drawn.")
    if unset := [key for key in _CHANGED if key in keys.values() and key not in config.tree]:
        config.notes.append(f"Not set, and so as in timm 1.0's train.py: {', '.join(unset)}.")


def _rate(config: Config) -> float:
    """Return lr, or else lr_base scaled by the global batch size."""
    if lr := kit.rate("lr", config.get("lr", 0)):
        return lr
    size = config.facts.batch_size
    if not isinstance(size, int):
        if (world := config.get("world_size", _processes(config))) is None:
            raise kit.UnreadableError(
                "lr is not set, so it is lr_base scaled by the global batch size. "
                "Pass --batch-size, or ",
                kit.override("world_size", "DEVICES"),
                ".",
            )
        size = kit.count("world_size", world)
        size *= kit.count("batch_size", config.get("batch_size", 128))
        size *= kit.count("grad_accum_steps", config.get("grad_accum_steps", 1))
    ratio = size / kit.count("lr_base_size", config.get("lr_base_size", 256))
    scale = config.get("lr_base_scale", "")
    if not scale:
        optimizer = str(config.get("opt", "sgd")).lower()
        scale = "sqrt" if "ada" in optimizer or "lamb" in optimizer else "linear"
    config.notes.append(f"lr is not set, so it is lr_base, scaled ({scale}) to a batch of {size}.")
    factor: float = ratio**0.5 if scale == "sqrt" else ratio
    return kit.rate("lr_base", config.get("lr_base", 0.1)) * factor


def _updates_per_epoch(config: Config, sched: str) -> int | None:
    """Return the updates in an epoch if the scheduler steps at each, and the user gave that."""
    if not kit.boolean("sched_on_updates", _get(config, "sched_on_updates")):
        return None
    updates = kit.steps_in(config, "1 epochs")
    if updates is None:
        config.notes.append(
            "With sched_on_updates the rate changes at every update. Without --steps-per-epoch, "
            "this shows only its value at the start of each epoch."
        )
    if sched == "plateau":
        config.report("refused", "sched_on_updates", "timm refuses this with plateau. Remove it.")
        return None
    return updates


def _in_updates(
    options: Mapping[str, Any], keys: Mapping[str, str], per_epoch: int
) -> dict[str, Any]:
    """Return the options that count epochs, in updates. `keys` names them for errors."""
    counted: dict[str, Any] = {}
    for option in _COUNTED:
        value = options.get(option)
        if isinstance(value, list):
            epochs = kit.list_of(kit.rate)(keys.get(option, option), value)
            counted[option] = [epoch * per_epoch for epoch in epochs]
        elif value is not None:
            counted[option] = kit.rate(keys[option], value) * per_epoch
    return counted


def _cycles(epochs: int, options: Mapping[str, Any]) -> int:
    """Count the epochs of all cycles."""
    limit = max(1, kit.whole("lr_cycle_limit", options["cycle_limit"]))
    growth = kit.positive("lr_cycle_mul", options["cycle_mul"])
    if limit * math.log(growth) > 30:
        raise kit.bad_value("lr_cycle_limit", limit, "makes the run too long. Lower it.")
    if growth == 1:
        return epochs * limit
    return math.floor(-epochs * (growth**limit - 1) / (1 - growth))


def _wsd(config: Config, sched: str, options: Mapping[str, Any], length: int) -> dict[str, Any]:
    decay = kit.rate("decay_epochs", config.get("decay_epochs", 0.2))
    return {
        "t_initial": length,
        "decay_t": round(
            decay * length if decay < 1 else kit.rate("decay_epochs", options["decay_t"])
        ),
        "stable_fn": "rsqrt" if sched == "rsqrt" else "constant",
        "decay_fn": options["decay_fn"] or ("linear" if sched == "rsqrt" else "1-sqrt"),
    }


def _report_unused(config: Config, sched: str, used: set[str]) -> None:
    """Report options of other schedulers, unless the file is a dump of every option."""
    if all(key in config.tree for key in _DUMPED):
        return
    used |= {"sched", "sched_on_updates", "epochs", "warmup_prefix"}
    used |= {"cooldown_epochs"} if "t_initial" in _SCHEDULERS[sched][1] else set()
    for key in [key for key in _DEFAULTS if key not in used]:
        if config.peek(key) is not None and config.get(key) not in (0, "0"):
            message = f"{key} has no effect with sched {sched}. Remove it, or change sched."
            config.report("warmup-ignored" if key == "warmup_epochs" else "no-effect", key, message)


def _processes(config: Config) -> int | None:
    """Return the number of processes that a command's launcher starts, if the command says."""
    keys = config.tree if config.launch else {}
    if match := _LAUNCHER.search(config.launch):
        return int(match[1])
    each = kit.as_fraction(keys.get("nproc_per_node"))
    nodes = kit.as_fraction(keys.get("nnodes", 1))
    return int(each * nodes) if each and nodes else None


TRAINER = kit.Trainer(
    "timm",
    _read,
    checked_against="timm 1.0.32",
    ignores="|".join(("^lr_(base|noise)", *(f"^{key}$" for key in _DEFAULTS))),
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(
        lambda flags: _matches(flags) or bool(_LAUNCHER.search(flags.launch)),
        aliases={"b": "batch_size", "dr": "decay_rate"},
        switches=("sched_on_updates", "warmup_prefix"),
        lists=("decay_milestones", "lr_noise"),
    ),
    refines=("transformers",),
)
