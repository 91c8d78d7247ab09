"""Schedules in Lightning, under either of its package names."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from lrplan.core import ScheduleError, requires_extra
from lrplan.scheduler import (
    RateSchedules,
    TrainerScheduler,
    is_our_state,
    missing_facts,
    monitored_metric,
    schedules_by_name,
)

if TYPE_CHECKING or find_spec("lightning") or not find_spec("pytorch_lightning"):
    with requires_extra("lightning"):
        from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback

from lrplan.adapters.lightning._facts import TrainerFacts
from lrplan.adapters.torch import Scheduler
from lrplan.adapters.torch._private import overflowed

__all__ = ["configure"]


def configure(
    module: Any,
    optimizer: Any,
    schedule: RateSchedules,
    *,
    monitor: str = "val_loss",
    **options: Any,
) -> Any:
    """Return what `configure_optimizers` returns, for a schedule that moves with every update.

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
    _counts_batches = False
    """Whether its lengths come from the trainer, which under manual optimization knows batches."""

    def __init__(
        self, trainer: Any, optimizer: Any, rates: RateSchedules, options: dict[str, Any]
    ) -> None:
        self._facts = TrainerFacts(trainer)
        self._rates = rates
        self._automatic = True
        self._estimate = self._steps = self._facts.steps()
        self._resumed = False
        self._update_pending = False
        self.observed_at = -1
        super().__init__(optimizer, self._facts.place(rates, self._steps), **options)

    def step_with_optimizer(self) -> None:
        """Move the clock ourselves. Under manual optimization, Lightning steps no scheduler."""
        self._automatic = False
        self._counts_batches = any(map(missing_facts, schedules_by_name(self._rates).values()))
        for optimizer in self.optimizers:
            optimizer.register_step_post_hook(self._updated)

    def begin(self) -> None:
        """Settle the length and the step, now that the trainer is fully set up."""
        done = self._facts.updates_done()
        if not self._resumed and (steps := self._facts.steps()) != self._steps:
            self._driver = self._driver.with_schedules(self._facts.place(self._rates, steps))
            self._steps = steps
        elif not done:  # The rate finder has put its peak into the groups.
            self._driver.keep_outside_rates(0, as_peaks=True)
        if not (self._resumed and done):
            self.go_to_trainers_step(done)
        self.set_trainer_steps(self._steps)

    def _updated(self, optimizer: Any, *_: Any) -> None:
        self._update_pending |= not overflowed(optimizer)
        if self._update_pending and len(self.optimizers) == 1 and not self._counts_batches:
            self._move_to(self.last_epoch + 1)

    def end_batch(self) -> None:
        """Move the clock for a batch of manual optimization."""
        if not (self._counts_batches or self._update_pending):
            return
        if self._facts.is_max_steps(self._steps):
            self._move_to(self._facts.updates_done())
        elif self._counts_batches:  # Whichever limit the run reaches first, the plan ends there.
            by_max_steps = int(self._facts.share_of_max_steps() * (self._steps or 0))
            self._move_to(max(self.last_epoch + 1, by_max_steps))
        else:
            self._move_to(self.last_epoch + 1)

    def _move_to(self, step: int) -> None:
        self._update_pending = False
        self.seek(step)
        if self._steering:
            self._steering.after_step(self._driver, step)

    def _patience(self) -> float:
        return math.inf  # Lightning or our hook steps it, and not the user's loop.

    def step(self, epoch: int | None = None) -> None:
        if self._automatic or epoch is not None:
            super().step(epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lightning": [self._estimate, self._steps, self.observed_at]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load a state, and count the run's length again now that the trainer knows its step."""
        if not is_our_state(state_dict):
            super().load_state_dict(state_dict)
            return
        driver = self._driver
        steps = self._steps
        observed_at = -1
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
        self._steps = steps
        self.observed_at = observed_at
        self._resumed = True
        _stop_if_all_have_ended(self._facts.trainer)  # Else it would save its checkpoints again.


def _stop_if_all_have_ended(trainer: Any) -> None:
    """Stop a trainer if edits have ended the plans of all its schedulers."""
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    if schedulers and all(getattr(each, "should_stop", False) for each in schedulers):
        trainer.should_stop = True
        trainer.fit_loop.min_epochs = 0
        trainer.fit_loop.epoch_loop.min_steps = None


class _LightningCallback(Callback):
    """Passes the trainer's events on to the scheduler, for one call of `fit`."""

    def __init__(self, scheduler: _LightningScheduler, monitor: str) -> None:
        self._scheduler = scheduler
        self._monitor = monitor

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._scheduler.begin()

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self._scheduler.end_batch()
        _stop_if_all_have_ended(trainer)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        """Save a checkpoint if an edit has ended the run at a step where none was saved."""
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
