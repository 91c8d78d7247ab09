"""Schedules in a training loop under Accelerate."""

from __future__ import annotations

import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

from lrplan.core._arguments import positive
from lrplan.core._diagnostics import ScheduleError, requires_extra
from lrplan.scheduler import RateSchedules, check_total, place_all_on_run

with requires_extra("accelerate"):
    from accelerate import Accelerator

from lrplan.adapters.torch import Scheduler

__all__ = ["prepare"]


def prepare(
    accelerator: Accelerator,
    optimizer: Any,
    schedule: RateSchedules,
    *,
    dataloader: Any = None,
    epochs: float | None = None,
    **options: Any,
) -> Scheduler:
    """Give a prepared scheduler that counts updates. Call its `step()` after `optimizer.step()`.

    With `control` or `finish_in`, leave the loop when `scheduler.finished`. A loop that goes on
    past an edited end is saved with `save_state`, and the process exits.

    Args:
        accelerator: Its `save_state` and `load_state` then include the scheduler.
        optimizer: The optimizer, prepared or not, or a list of them on one clock.
        schedule: As for `lrplan.adapters.torch.Scheduler`.
        dataloader: The prepared training loader. It supplies the batch size and an epoch's length.
        epochs: With `dataloader`, it supplies the run's length.
        **options: As for `lrplan.adapters.torch.Scheduler`.
    """
    accumulation, per_epoch, batch_size = accelerator.gradient_accumulation_steps, None, None
    if dataloader is not None:
        if not hasattr(dataloader, "total_batch_size"):
            raise ScheduleError(
                "The dataloader is not prepared, so its length is not this process's. "
                "Pass the one that accelerator.prepare returns."
            )
        per_epoch = _steps_per_epoch(
            dataloader, accumulation, accelerator.gradient_state.sync_with_dataloader
        )
        size = getattr(dataloader, "total_batch_size", None)
        batch_size = size and size * accumulation
    if epochs is not None and per_epoch is None:
        raise ScheduleError(
            "epochs needs a dataloader with a length. Or give the schedule a total."
        )
    steps = None
    if epochs is not None and per_epoch:
        steps = math.floor(positive("epochs", epochs) * per_epoch)
    rates = place_all_on_run(schedule, steps, batch_size, lambda: per_epoch)
    scheduler = _AccelerateScheduler(optimizer, rates, **options)
    scheduler._driver.loop_length = steps
    check_total(scheduler.schedule, steps)
    if steering := scheduler._steering:
        steering.on_overrun = partial(_save_and_stop, accelerator, steering.folder, scheduler)
    prepared: Scheduler = accelerator.prepare_scheduler(scheduler)
    return prepared


class _AccelerateScheduler(Scheduler):
    """Pickles name this class."""


def _save_and_stop(accelerator: Accelerator, folder: Path | None, scheduler: Scheduler) -> None:
    """End a job whose loop does not ask whether the plan has, if there is a place to save it."""
    if accelerator.project_configuration.automatic_checkpoint_naming:
        saved = accelerator.save_state()
    elif folder := folder or accelerator.project_dir:
        saved = accelerator.save_state(Path(folder, f"checkpoint-{scheduler.last_epoch}"))
    else:
        return
    accelerator.print(f"lrplan: The plan has ended. The job is saved in {saved}.", file=sys.stderr)
    accelerator.end_training()
    sys.exit(0)


def _steps_per_epoch(dataloader: Any, accumulation: int, ends_with_update: bool) -> float | None:
    try:
        updates: float = len(dataloader) / accumulation
    except TypeError:
        return None
    return math.ceil(updates) if ends_with_update else updates
