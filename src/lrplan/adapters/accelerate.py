"""Schedules in a training loop under Accelerate."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.core import ScheduleError, positive, requires_extra
from lrplan.scheduler import RateSchedules, check_total, place_all_on_run

with requires_extra("accelerate"):
    from accelerate import Accelerator

from lrplan.adapters.torch import Scheduler

__all__ = ["prepare"]

_MOST_EPOCHS = 1000
"""The number of epochs that is assumed if `prepare` was given no `epochs`."""
_log = logging.getLogger("lrplan")


def prepare(
    accelerator: Accelerator,
    optimizer: Any,
    schedule: RateSchedules,
    *,
    dataloader: Any = None,
    epochs: float | None = None,
    **options: Any,
) -> Scheduler:
    """Return a prepared scheduler that counts updates. Call its `step()` after `optimizer.step()`.

    If an edit moves the plan's end, as `control` and `finish_in` may, `dataloader` stops there,
    and is empty for the rest of the `epochs`. So an ordinary loop ends, and the script goes on.
    Without a `dataloader`, leave the loop when `scheduler.finished`.

    Args:
        accelerator: Its `save_state` and `load_state` then include the scheduler.
        optimizer: The optimizer, prepared or not, or a list of them on one clock.
        schedule: As for `lrplan.adapters.torch.Scheduler`.
        dataloader: The prepared training loader. It supplies the batch size and an epoch's length.
        epochs: With `dataloader`, it supplies the run's length.
        **options: As for `lrplan.adapters.torch.Scheduler`.
    """
    accumulation = accelerator.gradient_accumulation_steps
    per_epoch = batch_size = None
    if dataloader is not None:
        if not hasattr(type(dataloader), "total_batch_size"):
            raise ScheduleError(
                "The dataloader is not prepared, so its length is not this process's. "
                "Pass the one that accelerator.prepare returns."
            )
        per_epoch = _steps_per_epoch(
            dataloader, accumulation, accelerator.gradient_state.sync_with_dataloader
        )
        size = _batch_size(dataloader, accelerator.num_processes)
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
    if dataloader is not None:
        loop = _Loop(accelerator, scheduler, math.ceil(epochs or _MOST_EPOCHS))
        loop.watch(dataloader)
        vars(accelerator)["skip_first_batches"] = partial(_skip_first_batches, accelerator)
    prepared: Scheduler = accelerator.prepare_scheduler(scheduler)
    return prepared


class _AccelerateScheduler(Scheduler):
    """Pickles name this class."""


class _Loop:
    """Ends the script's loop over its loader where an edit has put the end of the plan.

    Every rank makes an edit at the same step, so all stop after the same batch. Once the loop has
    had its epochs, the loader works again. An export can then take a batch from it, and a `while`
    loop that waits for a number of updates does not spin for ever.
    """

    def __init__(self, accelerator: Accelerator, scheduler: Scheduler, epochs: int) -> None:
        self._accelerator = accelerator
        self._scheduler = scheduler
        self._epochs_left = epochs
        self._announced = False

    def watch(self, loader: Any) -> None:
        """Take charge of a loader, in place of any earlier scheduler's loop.

        The script already holds the loader, and Python looks `__iter__` up on the class. So the
        loader gets a subclass of its own.
        """
        base = getattr(type(loader), "lrplan_base", type(loader))

        def iterate(loader: Any) -> Iterator[Any]:
            return self._epoch(loader, base)

        members = {"__iter__": iterate, "lrplan_base": base, "lrplan_loop": self}
        # Accelerate's loaders hide `__class__` behind a property that cannot be set.
        vars(object)["__class__"].__set__(loader, type(base.__name__, (base,), members))

    def _epoch(self, loader: Any, base: Any) -> Iterator[Any]:
        if self._must_stop():
            self._epochs_left -= 1
            self._announce()
            return
        first_step = self._scheduler.last_epoch
        for batch in base.__iter__(loader):
            yield batch
            if self._must_stop() and not getattr(loader, "end_of_dataloader", False):
                self._announce()
                if hasattr(loader, "end"):  # Accelerate would take it to be still running.
                    loader.end()
                break
        if self._scheduler.last_epoch != first_step:  # Otherwise it was no epoch of training.
            self._epochs_left -= 1

    def _must_stop(self) -> bool:
        driver = self._scheduler._driver
        ended = self._scheduler.last_epoch >= driver.end and driver.end_moved
        return ended and self._epochs_left > 0

    def _announce(self) -> None:
        if self._accelerator.is_main_process and not self._announced:
            _log.warning(
                "lrplan: The plan ended at step %s. The loader is empty for the remaining epochs.",
                f"{self._scheduler._driver.end:,}",
            )
        self._announced = True


def _skip_first_batches(accelerator: Accelerator, dataloader: Any, num_batches: int = 0) -> Any:
    """Build the loader for the rest of a resumed epoch, which stops where `dataloader` does."""
    rest = type(accelerator).skip_first_batches(accelerator, dataloader, num_batches)
    if loop := getattr(type(dataloader), "lrplan_loop", None):
        loop.watch(rest)
    return rest


def _batch_size(dataloader: Any, processes: int) -> int | None:
    """Return the samples in one batch of all processes together, if the loader knows it."""
    size: int | None = getattr(dataloader, "total_batch_size", None)
    if size is None:  # A loader that dispatches from rank 0 asks its data set, which may not know.
        size = getattr(dataloader.batch_sampler, "batch_size", None)
        if size and not getattr(dataloader, "split_batches", False):
            size *= processes
    return size


def _steps_per_epoch(dataloader: Any, accumulation: int, ends_with_update: bool) -> float | None:
    try:
        updates: float = len(dataloader) / accumulation
    except TypeError:
        return None
    return math.ceil(updates) if ends_with_update else updates
