"""The named configs of Graphcore's TensorFlow 2 CNN examples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit

_TRAINING_KEYS = ("lr-schedule", "lr-schedule-params", "micro-batch-size", "num-epochs")


def matches(entry: Mapping[str, Any]) -> bool:
    """Return whether a config has keys that only this layout has."""
    return "lr-schedule-params" in entry


def trains(entry: Mapping[str, Any]) -> bool:
    """Return whether a config of this layout describes a run."""
    return any(key in entry for key in _TRAINING_KEYS) and entry.get("training") is not False


def read(config: Config) -> kit.Schedule:
    """Read the schedule of the selected config."""
    params = config.section("lr-schedule-params")
    if not params:
        params = {"initial_learning_rate": 1e-4}
        config.notes.append("lr-schedule-params is not set, so the rate is the default of 1e-4.")
    epoch = kit.whole("weight-updates-per-epoch", config.get("weight-updates-per-epoch", -1))
    schedule = kit.dialect(
        f"graphcore.{config.get('lr-schedule', 'const')}",
        schedule_params=params,
        global_batch_size=_batch_size(config),
        weight_updates_per_epoch=None if epoch == -1 else epoch,
        warmup_params=config.section("lr-warmup-params") or None,
        staircase=config.get("lr-staircase", False),
    )
    epochs = kit.count("num-epochs", config.get("num-epochs", 1))
    return schedule.over(f"{epochs} epochs" if epoch == -1 else epochs * epoch)


def _batch_size(config: Config) -> int:
    """Find the batch size as the trainer does: a whole number of micro-batches on each replica."""
    asked = config.get("global-batch-size", None)
    accumulation = config.get("gradient-accumulation-count", None)
    if asked is None and accumulation is None and isinstance(config.facts.batch_size, int):
        return config.facts.batch_size
    if (asked is None) == (accumulation is None):
        raise kit.UnreadableError(
            "Set exactly one of global-batch-size and gradient-accumulation-count. "
            "The rate is multiplied by the batch size."
        )
    unit = kit.count("micro-batch-size", config.get("micro-batch-size", 1))
    unit *= kit.count("num-replicas", config.get("num-replicas", 1))
    if asked is None:
        return unit * kit.count("gradient-accumulation-count", accumulation)
    asked = kit.count("global-batch-size", asked)
    if (size := unit * round(asked / unit)) != asked:
        config.notes.append(
            f"The trainer rounds global-batch-size from {asked} to {size}, a multiple of "
            "micro-batch-size times num-replicas. The rate follows the rounded size."
        )
    return size
