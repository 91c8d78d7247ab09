"""`get_lr_scheduler` of Graphcore's TensorFlow 2 examples."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from lrplan.adapters.keras import schedule
from lrplan.compat._original import build_dialect
from lrplan.core import brief, suggest
from lrplan.libraries import BASE_CURVES

if TYPE_CHECKING:
    from keras.optimizers.schedules import LearningRateSchedule

__all__ = ["AVAILABLE_SCHEDULERS", "get_lr_scheduler"]


def get_lr_scheduler(
    scheduler_name: str,
    schedule_params: Mapping[str, Any],
    global_batch_size: int,
    weight_updates_per_epoch: int,
    warmup_params: Mapping[str, Any] | None = None,
    staircase: bool = False,
    factor: float = 1.0,
) -> LearningRateSchedule:
    """Build a Keras learning rate.

    Unlike the original, which counts its calls, the result follows the step that it is given,
    and it can be saved with a model.
    """
    if scheduler_name not in BASE_CURVES:
        raise NameError(
            f"There is no scheduler {brief(scheduler_name)}. ", suggest(scheduler_name, BASE_CURVES)
        )
    return schedule(
        build_dialect(
            f"graphcore.{scheduler_name}",
            schedule_params=schedule_params,
            global_batch_size=global_batch_size,
            weight_updates_per_epoch=weight_updates_per_epoch,
            warmup_params=warmup_params or None,
            staircase=bool(staircase),
            factor=factor,
        )
    )


AVAILABLE_SCHEDULERS = {name: partial(get_lr_scheduler, name) for name in BASE_CURVES}
"""The names that `get_lr_scheduler` takes."""
