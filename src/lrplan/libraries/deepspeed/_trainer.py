"""DeepSpeed's JSON configs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, IncompleteError, UnrecognisedError
from lrplan.libraries import kit

_OWN = ("WarmupLR", "WarmupDecayLR", "WarmupCosineLR", "OneCycle", "LRRangeTest")
_ENGINE_KEYS = ("zero_optimization", "train_micro_batch_size_per_gpu", "steps_per_print")
_LR = "optimizer.params.lr"
_NEEDS = {"lr": "peak", "warmup_num_steps": "warmup_steps", "total_num_steps": "total_steps"}


def _matches(tree: Mapping[str, Any]) -> bool:
    scheduler = tree.get("scheduler")
    if isinstance(scheduler, Mapping) and "type" in scheduler:
        own = scheduler["type"] in _OWN
        return own or any(key in tree for key in (*_ENGINE_KEYS, "train_batch_size"))
    return any(key in tree for key in _ENGINE_KEYS)


def _read(config: Config) -> kit.Schedule:
    if not config.peek("scheduler"):
        raise UnrecognisedError(
            "This DeepSpeed config has no scheduler section, so the program that loads it chooses "
            "the schedule. Give that program's config or launch command instead."
        )
    name = _kind(config.get("scheduler.type"))
    options = config.section("scheduler.params")
    if "lr" in options:
        raise kit.ScheduleError(
            f"scheduler.params.lr is no option of a scheduler. Move it to {_LR}."
        )
    lr = config.get(_LR, None)
    lr = config.default("auto.lr", lr) if lr in (None, "auto") else lr
    _fill(config, options, lr)
    missing = [f"scheduler.params.{key}" for key, value in options.items() if value == "auto"]
    if lr not in (None, "auto"):
        options["lr"] = lr
    elif "lr" not in kit.find_builder(name).parameters.defaults or (
        name == "deepspeed.WarmupLR" and "warmup_max_lr" not in options
    ):
        missing.append(_LR)
    if missing:
        needs = [need for key, need in _NEEDS.items() if any(k.endswith(key) for k in missing)]
        if "total_num_steps" not in options and config.facts.length is None:
            needs.append("total_steps")
        raise IncompleteError(
            'The file leaves values to the program that loads it, as "auto" or by omitting them. '
            "Pass ",
            kit.override(missing),
            ".",
            format="deepspeed",
            needs=needs,
        )
    return kit.dialect(name, **options)


def _kind(name: Any) -> str:
    """Look among DeepSpeed's own schedulers and then among torch's, as the engine does."""
    kind = f"deepspeed.{name}" if name in _OWN else f"torch.{name}"
    try:
        kit.find_builder(kind)
    except kit.ScheduleError:
        raise kit.ScheduleError(
            f"scheduler.type={kit.brief(name)} is no scheduler of DeepSpeed or torch. ",
            kit.suggest(name, _OWN),
        ) from None
    return kind


def _fill(config: Config, options: dict[str, Any], lr: Any) -> None:
    """Replace each "auto" whose value follows from what is known, as transformers would."""
    length = config.facts.length
    known = {
        "warmup_min_lr": 0,
        "warmup_max_lr": lr,
        "total_num_steps": length if isinstance(length, int) else None,
        "warmup_num_steps": None,
    }
    for key, otherwise in known.items():
        value = config.default(f"auto.{key}", otherwise)
        if options.get(key) == "auto" and value not in (None, "auto"):
            options[key] = value
            config.notes.append(f'{key} is "auto", which transformers would fill with {value}.')


TRAINER = kit.Trainer(
    "deepspeed",
    _read,
    checked_against="DeepSpeed 0.20.4",
    matches=_matches,
    refines=("transformers",),
)
