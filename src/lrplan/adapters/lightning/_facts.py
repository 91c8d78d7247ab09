"""What Lightning's trainer knows about the run."""

from __future__ import annotations

import math
from typing import Any

from lrplan.core import Run, Schedule
from lrplan.scheduler import RateSchedules, map_schedules, missing_facts, place_all_on_run

_MADE_UP_FACTS = {"total_steps": 10**9, "steps_per_epoch": 10**4, "batch_size": 1}


def _on_a_made_up_run(schedule: Schedule) -> Schedule:
    """Make up the missing facts. Under `fast_dev_run`, the trainer no longer has the real ones."""
    needed = {
        name: _MADE_UP_FACTS[name] for name in missing_facts(schedule) & _MADE_UP_FACTS.keys()
    }
    return schedule.over(Run(needed.pop("total_steps", None), **needed))


class TrainerFacts:
    """The run's length and batch size. The trainer's estimate is wrong if accumulation varies."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self._accumulation_schedulers = [
            c for c in trainer.callbacks if hasattr(c, "get_accumulate_grad_batches")
        ]

    def _accumulation(self, epoch: int) -> int:
        if self._accumulation_schedulers:
            return int(self._accumulation_schedulers[0].get_accumulate_grad_batches(epoch))
        return int(self.trainer.accumulate_grad_batches)

    def _updates_in_epoch(self, epoch: int) -> int:
        return math.ceil(int(self.trainer.num_training_batches) / self._accumulation(epoch))

    def _has_length(self) -> bool:
        if self.trainer.train_dataloader is None:
            self.trainer.fit_loop.setup_data()
        return bool(0 < self.trainer.num_training_batches < math.inf)

    def _optimizer_count(self) -> int:
        return len(self.trainer.optimizers) or 1  # The trainer's steps add up all of theirs.

    def is_max_steps(self, steps: int | None) -> bool:
        """Return whether `max_steps`, and not the epochs, gave this length."""
        return bool(steps == math.ceil(self.trainer.max_steps / self._optimizer_count()))

    def updates_done(self) -> int:
        """Count the updates so far."""
        return int(self.trainer.global_step) // self._optimizer_count()

    def share_of_max_steps(self) -> float:
        """Return how much of `max_steps` is used up, by the updates of all optimizers together."""
        limit = self.trainer.max_steps
        return float(self.trainer.global_step / limit) if limit > 0 else 0

    def steps(self, *, resumed: bool = False) -> int | None:
        """Count the updates of the whole run."""
        trainer = self.trainer
        loop = trainer.fit_loop
        if trainer.fast_dev_run:
            return None
        limits = []
        if trainer.max_steps > 0:
            limits.append(math.ceil(trainer.max_steps / self._optimizer_count()))
        if (trainer.max_epochs or 0) > 0 and self._has_length():
            epochs_started = loop.epoch_progress.current.started if resumed else 0
            steps = trainer.global_step if resumed else 0
            if epochs_started and not (batch := loop.epoch_loop.batch_progress).is_last_batch:
                done_in_epoch = batch.current.ready // self._accumulation(epochs_started - 1)
                steps += self._updates_in_epoch(epochs_started - 1) - done_in_epoch
            later = sum(map(self._updates_in_epoch, range(epochs_started, trainer.max_epochs)))
            limits.append(steps + later)
        return min(limits, default=None)

    def place(self, rates: RateSchedules, steps: int | None) -> RateSchedules:
        """Supply the facts that the schedules lack."""
        if self.trainer.fast_dev_run:
            return map_schedules(rates, _on_a_made_up_run)
        if self._accumulation_schedulers:
            return place_all_on_run(rates, steps)
        sized = self._has_length()
        loader = self.trainer.train_dataloader
        size = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
        batch_size = size and size * self.trainer.world_size * self._accumulation(0)
        return place_all_on_run(
            rates, steps, batch_size, lambda: self._updates_in_epoch(0) if sized else None
        )
