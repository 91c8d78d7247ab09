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
    """Report a group that a fine-tuning callback adds at rate 0. After step 0, only warn."""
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
    updates = trainer.estimated_stepping_batches
    if _counts_epochs(scheduler, _epoch_count(trainer), updates):
        return
    check_total(scheduler.schedule, int(updates) if 0 < updates < math.inf else None)
    configs[0].interval = "step"
    if scheduler.last_epoch <= trainer.current_epoch < trainer.global_step:
        scheduler._go_to(trainer.global_step)  # The checkpoint's scheduler counted epochs.


def _epoch_count(trainer: Any) -> int:
    """Return the number of epochs that the trainer will run, or 0 if that is unknown."""
    updates = trainer.estimated_stepping_batches
    if not 0 < updates < math.inf:
        return max(trainer.max_epochs or 0, 0)
    batches = min(trainer.num_training_batches, 2**53)
    epochs: int = math.ceil(updates / math.ceil(batches / trainer.accumulate_grad_batches))
    return epochs


def _counts_epochs(scheduler: Any, epochs: int, updates: float) -> bool:
    """Return whether a schedule's lengths are in epochs. Refuse one that could mean either."""
    curve = curve_of(scheduler.schedule)
    if curve.total:
        # The total is compared with the two counts on a log scale.
        nearer_to_updates = 0 < updates < math.inf and curve.total**2 >= epochs * updates
        return curve.total < 2 * epochs and not nearer_to_updates
    length = curve.preview_steps // 4 or curve.phase_starts[-1][0] or 1
    if scheduler._driver.varies and length < epochs < updates:
        raise ScheduleError(
            f"Lightning would step this Scheduler once an epoch, and its length of {length} could "
            "count epochs or updates. Return lrplan.adapters.lightning.configure(self, optimizer, "
            f'schedule) from configure_optimizers, and write "{length} epochs" if that is meant.'
        )
    return False
