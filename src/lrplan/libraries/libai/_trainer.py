"""LiBai's LazyConfig files, and the `config.yaml` that a run saves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit
from lrplan.libraries.libai._schedulers import TRAINED, in_steps


def _matches(tree: Mapping[str, Any]) -> bool:
    return "optim" in tree and kit.has_keys(tree, "train", "train_iter", "train_epoch")


def _read(config: Config) -> kit.Schedule:
    options = config.section("train.scheduler")
    target = options.pop("_target_", None) or config.get("train.scheduler._target_")
    name = str(target).rpartition(".")[2]
    if name not in kit.schedulers_of("libai") or name == TRAINED:
        raise kit.UnreadableError(
            f"train.scheduler is {kit.brief(name)}, a project's own code.", key="_target_"
        )
    for key in ("max_iter", "warmup_iter"):
        if options.pop(key, None):
            message = f"The trainer replaces {key}. Set warmup_ratio and train_iter instead."
            config.report("no-effect", f"train.scheduler.{key}", message)
    ratio = kit.share("warmup_ratio", config.get("train.warmup_ratio", 0))
    kit.require(ratio < 1, "warmup_ratio is not below 1. Lower it.", key="warmup_ratio")
    if options.get("milestones"):
        shares = kit.list_of(kit.rate)("milestones", options["milestones"])
        message = "LiBai's trainer takes milestones as shares of the run. Use numbers below 1."
        kit.require(max(shares) < 1, message, key="milestones")
    accumulation = config.peek("train.num_accumulation_steps")
    accumulates = isinstance(accumulation, int) and accumulation > 1
    if config.get("graph.enabled", True) is False and accumulates:
        config.notes.append("In eager mode the scheduler counts micro-batches, on the same curve.")
    options["lr"] = config.get("optim.lr")
    length = _length(config)
    if total := kit.steps_in(config, length):
        return kit.dialect(f"libai.{name}", **in_steps(total, ratio, options)).over(total)
    return kit.with_length(
        kit.dialect(f"libai.{TRAINED}", scheduler=name, warmup_ratio=ratio, **options), length
    )


def _length(config: Config) -> int | str | None:
    """Read the run's length, which is the longer of `train_iter` and `train_epoch`."""
    steps = kit.count("train_iter", config.get("train.train_iter", 0), least=0)
    if not kit.rate("train_epoch", config.get("train.train_epoch", 0)):
        return steps
    epochs = kit.read_epochs(config, "train.train_epoch")
    if config.facts.steps_per_epoch:
        return max(steps, kit.steps_in(config, epochs) or 0)
    if steps:
        config.notes.append(f"The run lasts train_iter={steps} steps if the epochs take fewer.")
    return epochs


TRAINER = kit.Trainer(
    "libai",
    _read,
    checked_against="LiBai at 9dcbe3b",
    ignores=r"^optim\.params",
    epoch=float,
    matches=_matches,
    script=kit.variables_if(_matches),
    refines=("hydra",),
)
