"""PaddleDetection's configs, which list a decay and then a warm-up."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, UnrecognisedError
from lrplan.libraries import kit

_EPOCH = "steps_per_epoch"
_DECAYS: dict[str, dict[str, Any]] = {
    "PiecewiseDecay": {"gamma": [0.1, 0.01], "milestones": [8, 11], "use_warmup": True},
    "CosineDecay": {
        "max_epochs": 1000,
        "min_lr_ratio": 0,
        "last_plateau_epochs": 0,
        "use_warmup": True,
    },
}
_WARMUPS: dict[str, dict[str, Any]] = {
    "LinearWarmup": {"steps": 500, "start_factor": 1 / 3, "epochs": None, "epochs_first": True},
    "ExpWarmup": {"steps": 1000, "epochs": None, "power": 2},
}
"""Each scheduler's options, with their defaults. The first scheduler is the default one."""


def _matches(tree: Mapping[str, Any]) -> bool:
    return isinstance(tree.get("_BASE_"), list) or "LearningRate" in tree


def _scheduler(
    config: Config, index: int, known: Mapping[str, Mapping[str, Any]]
) -> tuple[str, dict[str, Any]]:
    """Read the name and the options of one entry in the list of schedulers."""
    key = f"LearningRate.schedulers.{index}"
    entry = config.get(key) if config.peek("LearningRate.schedulers") else next(iter(known))
    written = entry if isinstance(entry, Mapping) else {"name": entry}
    given = {option: value for option, value in written.items() if value is not None}
    name = given.pop("_tag_", None) or given.pop("name", None)
    if not isinstance(name, str) or name not in known:
        cause = f"{key} is {kit.brief(name)}, and only {' and '.join(known)} are drawn there."
        raise kit.UnreadableError(cause, key=key)
    if unknown := given.keys() - known[name].keys():
        lead = f"{name} is not drawn with {min(unknown)}. For the curve without it, pass"
        raise kit.ask_to_set(lead, f"{key}.{min(unknown)}", "None", key=key)
    return name, {**known[name], **given}


def _read(config: Config) -> kit.Schedule:
    config.inherit("_BASE_")
    if config.peek("LearningRate") is None:
        raise UnrecognisedError("This PaddleDetection config has no LearningRate.")
    lr = kit.rate("base_lr", config.get("LearningRate.base_lr", 0.01))
    name, decay = _scheduler(config, 0, _DECAYS)
    warmup, rise = _warmup(config) if decay["use_warmup"] else ("0", "")
    fall = _cosine(decay, warmup) if name == "CosineDecay" else _drops(decay)
    schedule = kit.dialect("python.formula", rate=f"{lr} * ({rise}{fall})")
    return kit.with_length(schedule, kit.read_epochs(config, "epoch"))


def _warmup(config: Config) -> tuple[str, str]:
    """Write the warm-up's length, and the branch of the formula that applies during it."""
    name, options = _scheduler(config, 1, _WARMUPS)
    if options["epochs"] is not None and options.get("epochs_first", True):
        length = f"max(1, {kit.rate('epochs', options['epochs'])} * {_EPOCH})"
    else:
        length = f"max(1, {kit.rate('steps', options['steps'])})"
    if name == "ExpWarmup":
        rise = f"(step / {length}) ** {kit.rate('power', options['power'])}"
    else:
        start = kit.rate("start_factor", options["start_factor"])
        rise = f"{start} + {1 - start} * step / {length}"
    return length, f"{rise} if step < {length} else "


def _cosine(options: Mapping[str, Any], warmup: str) -> str:
    epochs = kit.rate("max_epochs", options["max_epochs"])
    plateau = kit.rate("last_plateau_epochs", options["last_plateau_epochs"])
    floor = kit.rate("min_lr_ratio", options["min_lr_ratio"])
    end = f"{epochs - plateau} * {_EPOCH}"
    step = "step"  # Paddle's own cosine climbs again after its end.
    if plateau:
        step = f"min(step, {end})"
    elif options["use_warmup"]:  # This one is a table, whose last entry is held.
        step = f"min(step, {end} - 1)"
    done = f"({step} - {warmup}) / ({end} - {warmup})"
    return f"{floor} + {(1 - floor) / 2} * (1 + cos({math.pi} * {done}))"


def _drops(options: Mapping[str, Any]) -> str:
    """Write the factors between the milestones. After the last one, the last factor applies."""
    milestones = kit.list_of(kit.rate, most=50)("milestones", options["milestones"])
    gamma = options["gamma"]
    if not isinstance(gamma, list):  # Whatever the first factor is, later drops are tenfold.
        gamma = [kit.rate("gamma", gamma) / 10**i for i in range(len(milestones))]
    levels = [1, *kit.list_of(kit.rate)("gamma", gamma)]
    message = "Paddle refuses fewer gammas than milestones. List one gamma for each milestone."
    kit.require(len(levels) > len(milestones), message, key="schedulers.0")
    tests = (
        f"{level} if step < {at} * {_EPOCH} else "
        for level, at in zip(levels, milestones, strict=False)
    )
    return f"{''.join(tests)}{levels[-1]}"


TRAINER = kit.Trainer(
    "paddledetection",
    _read,
    checked_against="PaddleDetection at 666f597",
    # Other modules only scale some layers' rates, and only the decay's use_warmup turns that on.
    ignores=r"^(?!LearningRate)[A-Z]\w*\.|^use_warmup$|^LearningRate\.schedulers\.1\.",
    matches=_matches,
)
