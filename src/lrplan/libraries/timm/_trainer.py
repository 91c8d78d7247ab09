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

_FLAT: dict[str, Any] = {"decay_t": []}
_COUNTED = ("t_initial", "warmup_t", "decay_t", "stable_timescale")
_CHANGED = ("warmup_epochs", "warmup_lr", "min_lr", "decay_epochs", "decay_milestones")
"""Options whose defaults differ between timm's releases and the scripts copied from it."""
_DUMPED = ("patience_epochs", "decay_rate", "cooldown_epochs")


def _matches(keys: Mapping[str, Any]) -> bool:
    """Tell timm's arguments by keys that only it has."""
    marks = ("sched_on_updates", "lr_base_size", "lr_cycle_limit", "lr_cycle_decay", "lr_k_decay")
    named = isinstance(keys.get("sched"), str) and any(
        key in keys for key in ("lr", "lr_base", "epochs", "warmup_epochs")
    )
    return named or any(key in keys for key in marks)


def _read(config: Config) -> kit.Schedule:
    """Read the arguments as timm's scheduler factory does."""

    def get(key: str) -> Any:
        return config.get(key, _DEFAULTS[key])

    report_misspelt(config, _DEFAULTS, others=("epoch", "max_lr", "schedule"))
    sched = kit.one_of(*_SCHEDULERS)("sched", get("sched"))
    name, keys = _SCHEDULERS[sched]
    lr, epochs = _rate(config), kit.count("epochs", get("epochs"))
    _report_unused(config, sched, set(keys.values()))
    if sched == "none":
        return kit.constant(lr).over(f"{epochs} epochs")
    options = {option: get(key) for option, key in keys.items()}
    warmup = options["warmup_t"] = kit.count("warmup_epochs", options["warmup_t"], least=0)
    prefix = kit.boolean("warmup_prefix", get("warmup_prefix"))
    if sched == "plateau":
        options["mode"] = "min" if "loss" in str(config.get("eval_metric", "top1")) else "max"
    elif sched == "multistep" and not isinstance(options["decay_t"], list):
        options["decay_t"] = [options["decay_t"]]
    per_epoch = (
        _updates_per_epoch(config)
        if kit.boolean("sched_on_updates", get("sched_on_updates"))
        else None
    )
    if sched == "plateau" and kit.boolean("sched_on_updates", get("sched_on_updates")):
        config.report("refused", "sched_on_updates", "timm refuses this with plateau. Remove it.")
        per_epoch = None
    for option in _COUNTED:
        if options.get(option) is not None and per_epoch:
            options[option] = _times(keys[option], options[option], per_epoch)
    if name == "WSD":
        options |= _wsd(config, sched, options, (epochs - warmup * (not prefix)) * (per_epoch or 1))
        epochs += kit.count("cooldown_epochs", get("cooldown_epochs"), least=0)
    elif "cycle_limit" in options:
        epochs = _cycles(epochs, options) + kit.count(
            "cooldown_epochs", get("cooldown_epochs"), least=0
        )
    elif sched == "constant":
        options |= _FLAT
    if (
        "cycle_limit" in options
        and kit.as_fraction(options["lr_min"]) == kit.as_fraction(lr)
        and kit.as_fraction(options["cycle_limit"]) == 1
    ):
        config.report(
            "flat-decay", "min_lr", f"min_lr equals lr, so {sched} never decays. Lower it."
        )
        name, options = "MultiStep", {option: options[option] for option in _PREFIXED} | _FLAT
    if sched != "plateau":
        options["t_in_epochs"] = per_epoch is None
    if config.peek("lr_noise"):
        config.notes.append("lr_noise adds random noise to the rate, which is not drawn.")
    if unset := [key for key in _CHANGED if key in keys.values() and key not in config.tree]:
        config.notes.append(f"Not set, and so as in timm 1.0's train.py: {', '.join(unset)}.")
    schedule = kit.dialect(f"timm.{name}LRScheduler", lr=lr, **options)
    return schedule.over(f"{epochs + warmup * prefix} epochs")


def _rate(config: Config) -> float:
    """Give lr, or else lr_base scaled by the global batch size."""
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
        size = kit.count("world_size", world) * kit.count(
            "batch_size", config.get("batch_size", 128)
        )
        size *= kit.count("grad_accum_steps", config.get("grad_accum_steps", 1))
    ratio = size / kit.count("lr_base_size", config.get("lr_base_size", 256))
    scale = config.get("lr_base_scale", "")
    if not scale:
        optimizer = str(config.get("opt", "sgd")).lower()
        scale = "sqrt" if "ada" in optimizer or "lamb" in optimizer else "linear"
    config.notes.append(f"lr is not set, so it is lr_base, scaled ({scale}) to a batch of {size}.")
    return kit.rate("lr_base", config.get("lr_base", 0.1)) * (
        ratio**0.5 if scale == "sqrt" else ratio
    )


def _updates_per_epoch(config: Config) -> int | None:
    updates = kit.steps_in(config, "1 epochs")
    if updates is None:
        config.notes.append(
            "With sched_on_updates the rate changes at every update. Without --steps-per-epoch, "
            "this shows only its value at the start of each epoch."
        )
    return updates


def _times(key: str, value: Any, updates: int) -> Any:
    if isinstance(value, list):
        return [epoch * updates for epoch in kit.list_of(kit.rate)(key, value)]
    return kit.rate(key, value) * updates


def _cycles(epochs: int, options: Mapping[str, Any]) -> int:
    """Count the epochs of all cycles."""
    limit = max(1, kit.whole("lr_cycle_limit", options["cycle_limit"]))
    growth = kit.positive("lr_cycle_mul", options["cycle_mul"])
    if limit * math.log(growth) > 30:
        raise kit.bad_value("lr_cycle_limit", limit, "makes the run too long. Lower it.")
    return (
        epochs * limit if growth == 1 else math.floor(-epochs * (growth**limit - 1) / (1 - growth))
    )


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
    """Flag options of other schedulers, unless the file is a dump of every option."""
    if all(key in config.tree for key in _DUMPED):
        return
    used |= {"sched", "sched_on_updates", "epochs", "warmup_prefix"}
    used |= {"cooldown_epochs"} if "t_initial" in _SCHEDULERS[sched][1] else set()
    for key in [key for key in _DEFAULTS if key not in used]:
        if config.peek(key) is not None and config.get(key) not in (0, "0"):
            message = f"{key} has no effect with sched {sched}. Remove it, or change sched."
            config.report("warmup-ignored" if key == "warmup_epochs" else "no-effect", key, message)


def _processes(config: Config) -> int | None:
    """Count the processes that a command's launcher starts, if it tells."""
    keys = config.tree if config.launch else {}
    if match := _LAUNCHER.search(config.launch):
        return int(match[1])
    each, nodes = (
        kit.as_fraction(keys.get("nproc_per_node")),
        kit.as_fraction(keys.get("nnodes", 1)),
    )
    return int(each * nodes) if each and nodes else None


_LAUNCHER = re.compile(r"distributed_train\.sh (\d{1,6})\b")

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
