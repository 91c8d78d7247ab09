"""Schedules in Lightning, under either of its package names."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from lrplan.core._diagnostics import ScheduleError, requires_extra
from lrplan.scheduler import RateSchedules, TrainerScheduler, monitored_metric, place_all_on_run

if TYPE_CHECKING or find_spec("lightning") or not find_spec("pytorch_lightning"):
    with requires_extra("lightning"):
        from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback

from lrplan.adapters.torch import Scheduler
from lrplan.adapters.torch._optimizers import overflowed

__all__ = ["configure"]


def configure(
    module: Any,
    optimizer: Any,
    schedule: RateSchedules,
    *,
    monitor: str = "val_loss",
    **options: Any,
) -> Any:
    """Give what `configure_optimizers` returns, for a schedule that moves with every update.

    The trainer supplies the run's length, an epoch's length and the batch size. During training,
    `module.lr_schedulers()` is a `lrplan.adapters.torch.Scheduler`.

    Args:
        module: The `LightningModule`, which is `self` in `configure_optimizers`.
        optimizer: Its optimizer, or under manual optimization a list of them on one clock.
        schedule: As for `lrplan.adapters.torch.Scheduler`.
        monitor: The logged metric that a plateau watches, after each validation.
        **options: As for `lrplan.adapters.torch.Scheduler`.
    """
    scheduler = _LightningScheduler(module.trainer, optimizer, schedule, options)
    if not module.automatic_optimization:
        scheduler.step_with_optimizer()
    # First, so that a checkpoint of the same moment holds a plateau's cut.
    module.trainer.callbacks = [_LightningCallback(scheduler, monitor), *module.trainer.callbacks]
    config = {"scheduler": scheduler, "interval": "step"}
    if isinstance(optimizer, (list, tuple)):
        return list(optimizer), [config]
    return {"optimizer": optimizer, "lr_scheduler": config}


class _LightningScheduler(TrainerScheduler, Scheduler):
    def __init__(
        self, trainer: Any, optimizer: Any, rates: RateSchedules, options: dict[str, Any]
    ) -> None:
        self._facts, self._rates, self._automatic = _TrainerFacts(trainer), rates, True
        self._estimate = self._steps = self._facts.steps()
        self.observed_at, self._resumed, self._update_pending = -1, False, False
        super().__init__(optimizer, self._facts.place(rates, self._steps), **options)

    def step_with_optimizer(self) -> None:
        """Count updates ourselves. Under manual optimization, Lightning steps no scheduler."""
        self._automatic = False
        for optimizer in self.optimizers:
            optimizer.register_step_post_hook(self._updated)

    def begin(self) -> None:
        """Settle the length and the step, now that the trainer is fully set up."""
        if not self._resumed:
            if (steps := self._facts.steps()) != self._steps:
                self._driver = self._driver.with_schedules(self._facts.place(self._rates, steps))
            self._steps = steps
            self.seek(self._facts.updates_done())
        self.set_trainer_steps(self._steps)

    def _updated(self, optimizer: Any, *_: Any) -> None:
        self._update_pending |= not overflowed(optimizer)
        if len(self.optimizers) == 1:
            self.count_pending_update()

    def count_pending_update(self) -> None:
        """Step for the updates just made, under manual optimization.

        Several optimizers count as one update a batch, unless `max_steps` gives the length.
        """
        due, self._update_pending = self._update_pending, False
        if due and self.optimizers[1:] and self._facts.is_max_steps(self._steps):
            self.seek(self._facts.updates_done())
        elif due:
            self._advance()
        if due and self._steering:
            self._steering.after_step(self._driver, self.last_epoch)

    def _must_be_stepped(self) -> bool:
        return False  # Lightning or our hook steps it, and not the user's loop.

    def step(self, epoch: int | None = None) -> None:
        if self._automatic or epoch is not None:
            super().step(epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lightning": [self._estimate, self._steps, self.observed_at]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Measure the run again, since only now the trainer knows how much of it is done."""
        if isinstance(state_dict, Mapping) and "lrplan" not in state_dict:
            return  # Another scheduler may have counted epochs. `begin` asks the trainer.
        driver, steps, observed_at = self._driver, self._steps, -1
        match state_dict:
            case {"lightning": [estimate, int() | None as steps, int(observed_at)]}:
                if estimate != self._estimate and self._automatic:
                    steps = self._facts.steps(resumed=True)
                elif estimate != self._estimate:
                    steps = self._facts.steps()
        try:
            if steps != self._steps:
                self._driver = driver.with_schedules(self._facts.place(self._rates, steps))
            super().load_state_dict(state_dict)
        except ScheduleError:
            self._driver = driver
            raise
        self._steps, self.observed_at, self._resumed = steps, observed_at, True


class _TrainerFacts:
    """The run's length and batch size. The trainer's estimate is wrong if accumulation varies."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._accumulation_schedulers = [
            c for c in trainer.callbacks if hasattr(c, "get_accumulate_grad_batches")
        ]

    def _accumulation(self, epoch: int) -> int:
        if self._accumulation_schedulers:
            return int(self._accumulation_schedulers[0].get_accumulate_grad_batches(epoch))
        return int(self._trainer.accumulate_grad_batches)

    def _updates_in_epoch(self, epoch: int) -> int:
        return math.ceil(int(self._trainer.num_training_batches) / self._accumulation(epoch))

    def _has_length(self) -> bool:
        if self._trainer.train_dataloader is None:
            self._trainer.fit_loop.setup_data()
        return bool(0 < self._trainer.num_training_batches < math.inf)

    def _optimizer_count(self) -> int:
        return len(self._trainer.optimizers) or 1  # The trainer's steps add up all of theirs.

    def is_max_steps(self, steps: int | None) -> bool:
        """Tell whether `max_steps`, and not the epochs, gave this length."""
        return bool(steps == math.ceil(self._trainer.max_steps / self._optimizer_count()))

    def updates_done(self) -> int:
        """Count the updates so far."""
        return int(self._trainer.global_step) // self._optimizer_count()

    def steps(self, *, resumed: bool = False) -> int | None:
        """Count the updates of the whole run."""
        trainer, loop = self._trainer, self._trainer.fit_loop
        limits = []
        if trainer.max_steps > 0:
            limits.append(math.ceil(trainer.max_steps / self._optimizer_count()))
        if (trainer.max_epochs or 0) > 0 and self._has_length():
            begun = loop.epoch_progress.current.started if resumed else 0
            steps = trainer.global_step if resumed else 0
            if begun and not (batch := loop.epoch_loop.batch_progress).is_last_batch:
                done_in_epoch = batch.current.ready // self._accumulation(begun - 1)
                steps += self._updates_in_epoch(begun - 1) - done_in_epoch
            later = sum(map(self._updates_in_epoch, range(begun, trainer.max_epochs)))
            limits.append(steps + later)
        return min(limits, default=None)

    def place(self, rates: RateSchedules, steps: int | None) -> RateSchedules:
        """Supply the facts that the schedules lack."""
        if self._accumulation_schedulers:
            return place_all_on_run(rates, steps)
        sized, loader = self._has_length(), self._trainer.train_dataloader
        size = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
        batch_size = size and size * self._trainer.world_size * self._accumulation(0)
        return place_all_on_run(
            rates, steps, batch_size, lambda: self._updates_in_epoch(0) if sized else None
        )


class _LightningCallback(Callback):
    """Passes the trainer's events on to the scheduler, for one call of `fit`."""

    def __init__(self, scheduler: _LightningScheduler, monitor: str) -> None:
        self._scheduler, self._monitor = scheduler, monitor

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._scheduler.begin()

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self._scheduler.count_pending_update()
        schedulers = (config.scheduler for config in trainer.lr_scheduler_configs)
        if self._scheduler.should_stop and all(
            getattr(each, "should_stop", False) for each in schedulers
        ):
            trainer.should_stop = True
            trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        """Save where an edit has ended the run, since checkpoints were timed for another end."""
        checkpoints = trainer.checkpoint_callbacks
        saved = {getattr(each, "_last_global_step_saved", None) for each in checkpoints}
        folder = getattr(trainer.checkpoint_callback, "dirpath", None)
        path = f"{folder}/end-step={trainer.global_step}.ckpt"
        if self._scheduler.should_stop and folder and trainer.global_step not in saved:
            trainer.save_checkpoint(path)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._observe(trainer)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if not (trainer.enable_validation and sum(trainer.num_val_batches)):
            self._observe(trainer)

    def _observe(self, trainer: Any) -> None:
        scheduler = self._scheduler
        # A resume may validate a step again.
        if scheduler.plateau and scheduler.observed_at != scheduler.last_epoch:
            scheduler.observe(monitored_metric(trainer.callback_metrics, self._monitor))
            scheduler.observed_at = scheduler.last_epoch

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._scheduler.set_trainer_steps(None)
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]
