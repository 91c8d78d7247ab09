"""MindFormers' YAML configs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, UnrecognisedError
from lrplan.libraries import kit
from lrplan.libraries.mindformers._options import ALIASES, FROM_THE_RUN

_PARALLEL = ("data_parallel", "model_parallel", "pipeline_stage", "context_parallel")
_SPLITS_THE_MODEL = (1, 2, "semi_auto_parallel", "auto_parallel")


def _matches(tree: Mapping[str, Any]) -> bool:
    schedule = tree.get("lr_schedule")
    return (
        (isinstance(schedule, Mapping) and "type" in schedule)
        or "runner_config" in tree
        or _inherits(tree)
    )


def _inherits(tree: Mapping[str, Any]) -> bool:
    is_maxtexts = str(tree.get("base_config")).endswith(".yml")
    return (
        "base_config" in tree
        and not is_maxtexts
        and any(key in tree for key in ("run_mode", "trainer", "context"))
    )


def _read(config: Config) -> kit.Schedule:
    config.inherit("base_config")
    key = "grouped_lr_schedule.default" if config.peek("grouped_lr_schedule") else "lr_schedule"
    if key != "lr_schedule":
        config.notes.append(
            f"This is {key}, which MindFormers 1.8 prefers. Groups may have others."
        )
    name, options = _scheduler(config, key)
    if "learning_rate" in options and kit.boolean("lr_scale", config.get("lr_scale", False)):
        lr = kit.rate("learning_rate", options["learning_rate"])
        options["learning_rate"] = lr * _scale(config)
    unused = kit.as_fraction(config.peek("optimizer.learning_rate"))
    if unused not in (None, kit.as_fraction(options.get("learning_rate"))):
        config.notes.append("optimizer.learning_rate has no effect beside an lr_schedule.")
    if config.peek("layer_scale") is True:
        config.notes.append("With layer_scale, lower layers get a share of this rate.")

    total = kit.as_fraction(options.setdefault("total_steps", FROM_THE_RUN))
    if total is not None:
        options["total_steps"] = int(total)  # The trainer truncates it.
    if name == "LearningRateWiseLayer":
        del options["total_steps"]
    if name == "lrplan":
        schedule = kit.as_schedule("schedule", options.get("schedule"))
        if schedule.relative:
            schedule = schedule.replace(
                peak=config.get(f"{key}.learning_rate") and options["learning_rate"]
            )
        schedule = schedule if total == FROM_THE_RUN else schedule.over(options["total_steps"])
    else:
        schedule = kit.dialect(f"mindformers.{ALIASES.get(name, name)}", **options)
    epochs = config.get("runner_config.epochs", None)
    if epochs is None:
        return schedule
    if total != FROM_THE_RUN and config.facts.steps_per_epoch is None:
        config.notes.append(
            f"The run lasts {epochs} epochs, which may be more or less than total_steps."
        )
        return schedule
    return kit.with_length(schedule, _length(config))


def _scheduler(config: Config, key: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the options of the scheduler under `key`, or of the default one."""
    if options := config.section(key):
        name = str(config.get(f"{key}.type"))
        del options["type"]
        return name, options
    if config.peek("run_mode") in ("predict", "eval") or not config.peek("runner_config"):
        raise UnrecognisedError("lr_schedule is not set, and this is no config of a training run.")
    config.notes.append(
        "There is no lr_schedule, so this is the default of MindFormers 1.5 and later. "
        "Earlier releases keep optimizer.learning_rate."
    )
    return "CosineWithWarmUpLR", {"learning_rate": 5e-5, "warmup_steps": 0}


def _length(config: Config) -> kit.RunLength:
    """Read the epochs. In sink mode, the run is rounded down to a multiple of `sink_size`."""
    length = kit.read_epochs(config, "runner_config.epochs", None, int)
    per_epoch = config.facts.steps_per_epoch
    if per_epoch and kit.boolean("sink_mode", config.get("runner_config.sink_mode", True)):
        size = kit.whole("sink_size", config.get("runner_config.sink_size", 1))
        steps = per_epoch * kit.positive("epochs", config.get("runner_config.epochs"))
        if size > 1 and steps % size and steps > size:
            return int(steps // size) * size
    return length


def _scale(config: Config) -> float:
    """Return the factor of `lr_scale`: the devices times their batch size, over a constant."""

    def number(key: str) -> int:
        return kit.count(key.rpartition(".")[2], config.get(key, 1))

    is_parallel = kit.boolean("use_parallel", config.get("use_parallel", False))
    devices = math.prod(number(f"parallel_config.{key}") for key in _PARALLEL if is_parallel)
    # The trainer first replaces batch_size by all that one device loads for an update.
    factors = ["runner_config.batch_size", "runner_config.gradient_accumulation_steps"]
    if is_parallel and config.get("parallel.parallel_mode", 1) in _SPLITS_THE_MODEL:
        if number("parallel_config.pipeline_stage") > 1:
            factors[1] = "parallel_config.micro_batch_num"
        factors.append("micro_batch_interleave_num")
        if kit.boolean("full_batch", config.get("parallel.full_batch", True)):
            factors.append("parallel_config.data_parallel")
    size = math.prod(map(number, factors))
    divisor = kit.positive("lr_scale_factor", config.get("lr_scale_factor", 256))
    config.notes.append(
        f"lr_scale multiplies the rate by {devices} * {size} / {divisor:g}: devices, as counted "
        "from parallel_config, times their batch size, over lr_scale_factor."
    )
    return devices * size / divisor


TRAINER = kit.Trainer(
    "mindformers",
    _read,
    checked_against="MindFormers 1.6.0",
    ignores=r"optimizer\.learning_rate|lr_scale|^grouped_|^lr_schedule\.",
    keys={"runner_config.epochs": ("epochs", "runner_config.epochs")},  # A flag, and its key.
    matches=_matches,
    refines=("transformers",),
)
