"""PaddleDetection's configs, which list a decay and then a warm-up."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, UnrecognisedError
from lrplan.libraries import kit

_EPOCH = "steps_per_epoch"


def _matches(tree: Mapping[str, Any]) -> bool:
    return isinstance(tree.get("_BASE_"), list) or "LearningRate" in tree


def _scheduler(config: Config, index: int, *names: str) -> tuple[str, Mapping[str, Any]]:
    options = config.get(f"LearningRate.schedulers.{index}")
    name = options.get("_tag_") or options.get("name") if isinstance(options, Mapping) else options
    if name not in names:
        raise kit.UnreadableError(
            f"The scheduler {kit.brief(name)} is not drawn.", key="schedulers"
        )
    return name, options if isinstance(options, Mapping) else {}


def _read(config: Config) -> kit.Schedule:
    config.inherit("_BASE_")
    if config.peek("LearningRate") is None:
        raise UnrecognisedError("This PaddleDetection config has no LearningRate.")
    lr = kit.rate("base_lr", config.get("LearningRate.base_lr", 0.01))
    name, decay = _scheduler(config, 0, "CosineDecay", "PiecewiseDecay")
    warmup, rise = "0", ""
    if decay.get("use_warmup", True):
        kind, options = _scheduler(config, 1, "LinearWarmup", "ExpWarmup")
        by_epoch = options.get("epochs") is not None and options.get("epochs_first", True)
        if by_epoch:
            warmup = f"max(1, {kit.rate('epochs', options['epochs'])} * {_EPOCH})"
        else:
            steps = options.get("steps", 500 if kind == "LinearWarmup" else 1000)
            warmup = f"max(1, {kit.rate('steps', steps)})"
        start = kit.rate("start_factor", options.get("start_factor", 1 / 3))
        rise = f"{start} + {1 - start} * step / ({warmup})"
        if kind == "ExpWarmup":
            rise = f"(step / ({warmup})) ** {kit.rate('power', options.get('power', 2))}"
        rise += f" if step < {warmup} else "
    fall = _cosine(decay, warmup) if name == "CosineDecay" else _drops(decay)
    schedule = kit.dialect("python.formula", rate=f"{lr} * ({rise}{fall})")
    return kit.with_length(schedule, kit.read_epochs(config, "epoch"))


def _cosine(options: Mapping[str, Any], warmup: str) -> str:
    epochs, last, floor = (
        kit.rate(key, options.get(key, default))
        for key, default in (("max_epochs", 1000), ("last_plateau_epochs", 0), ("min_lr_ratio", 0))
    )
    done = f"((step - {warmup}) / ({epochs - last} * {_EPOCH} - {warmup}))"
    done = f"min(1, {done})" if last or warmup != "0" else done  # Paddle's own cosine runs on.
    return f"{floor} + {(1 - floor) / 2} * (1 + cos({math.pi} * {done}))"


def _drops(options: Mapping[str, Any]) -> str:
    if options.get("values") is not None:
        raise kit.UnreadableError(
            "A PiecewiseDecay with its own values is not drawn.", key="schedulers"
        )
    milestones = kit.list_of(kit.rate, most=50)("milestones", options.get("milestones", [8, 11]))
    gamma = options.get("gamma", [0.1, 0.01])
    if not isinstance(gamma, list):  # Whatever the first factor is, later drops are tenfold.
        gamma = [kit.rate("gamma", gamma) / 10**i for i in range(len(milestones))]
    levels = [1, *kit.list_of(kit.rate)("gamma", gamma)][: len(milestones) + 1]
    tests = (
        f"{level} if step < {at} * {_EPOCH} else "
        for level, at in zip(levels[:-1], milestones, strict=False)
    )
    return f"{''.join(tests)}{levels[-1]}"


TRAINER = kit.Trainer("paddledetection", _read, ignores=r"^(?!LearningRate)[A-Z]", matches=_matches)
