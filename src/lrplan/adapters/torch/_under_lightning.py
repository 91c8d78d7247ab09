"""Making the torch `Scheduler` right under Lightning, with or without `configure`.

Lightning tells neither a scheduler nor its optimizer of the trainer, so it is found on the stack.
"""

from __future__ import annotations

import math
import sys
import warnings
from typing import Any

from lrplan.core import ScheduleError, curve_of
from lrplan.scheduler import calling_frame, check_total

_RUNNING = "_run_stage"
"""The private method of the trainer within which all training happens."""


def running_trainer() -> Any:
    """Return the Lightning trainer that has led to this call, or None."""
    packages = filter(None, map(sys.modules.get, ("lightning.pytorch", "pytorch_lightning")))
    if not (trainers := [package.Trainer for package in packages]):
        return None
    if not all(hasattr(each, _RUNNING) for each in trainers):
        warnings.warn(
            "lrplan cannot find the trainer in this version of Lightning. Build the scheduler with "
            "lrplan.adapters.lightning.configure, and add no groups through fine-tuning callbacks.",
            stacklevel=2,
        )
    frame = calling_frame(_RUNNING)
    trainer = frame.f_locals.get("self") if frame else None
    return trainer if hasattr(trainer, "lr_scheduler_configs") else None


def has_finetuning(trainer: Any) -> bool:
    """Return whether a trainer has a callback that unfreezes layers and sets their rates."""
    return any(hasattr(callback, "finetune_function") for callback in trainer.callbacks)


def require_a_rate(group: dict[str, Any], step: int) -> None:
    """Object to a group that a fine-tuning callback adds at rate 0, where it would stay."""
    if group["lr"]:
        return
    message = (
        "A fine-tuning callback has added a group at rate 0, a share of the schedule's value at "
        f"step {step}, so the group would never train. Give the callback a rate of its own for the "
        'group, or keep the schedule above 0 there, as with start="1%".'
    )
    if not step:
        raise ScheduleError(message)
    warnings.warn(message, stacklevel=2)


def step_every_update(trainer: Any, scheduler: Any) -> None:
    """Have Lightning step a scheduler after each update. Its default is once an epoch."""
    configs = [c for c in trainer.lr_scheduler_configs if c.scheduler is scheduler]
    if not (configs and trainer.lightning_module.automatic_optimization):
        return
    if configs[0].interval != "epoch" or trainer.fast_dev_run:
        return
    curve, updates = curve_of(scheduler.schedule), trainer.estimated_stepping_batches
    per_epoch = math.ceil(
        min(trainer.num_training_batches, 2**53) / trainer.accumulate_grad_batches
    )
    known = 0 < updates < math.inf
    epochs = math.ceil(updates / per_epoch) if known else max(trainer.max_epochs or 0, 0)
    nearer_to_updates = known and (curve.total or 0) ** 2 >= epochs * updates  # On a log scale.
    if curve.total and curve.total < 2 * epochs and not nearer_to_updates:
        return  # It was written in epochs.
    length = curve.preview_steps // 4 or curve.phase_starts[-1][0] or 1
    if not curve.total and scheduler._driver.varies and length < epochs < updates:
        raise ScheduleError(
            f"Lightning would step this Scheduler once an epoch, and its length of {length} could "
            "count epochs or updates. Return lrplan.adapters.lightning.configure(self, optimizer, "
            f'schedule) from configure_optimizers, and write "{length} epochs" if that is meant.'
        )
    check_total(scheduler.schedule, int(updates) if known else None)
    configs[0].interval = "step"
    if scheduler.last_epoch <= trainer.current_epoch < trainer.global_step:
        scheduler._go_to(trainer.global_step)  # The checkpoint's scheduler counted epochs.
