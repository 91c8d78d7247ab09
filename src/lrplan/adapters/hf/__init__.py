"""Schedules in the Hugging Face `Trainer` and its subclasses."""

from __future__ import annotations

import copy
import io
import logging
import math
from functools import partial
from pathlib import Path
from typing import Any

from lrplan.core import Plateau, Schedule, ScheduleError, requires_extra
from lrplan.render import write_whole
from lrplan.scheduler import (
    RateSchedules,
    TrainerScheduler,
    is_our_state,
    map_schedules,
    monitored_metric,
    place_on_run,
)

with requires_extra("hf", "transformers"):
    import torch
    from transformers import DefaultFlowCallback, Trainer, TrainerCallback
    from transformers.trainer import SCHEDULER_NAME
    from transformers.trainer_utils import get_last_checkpoint

from lrplan.adapters.hf import _private
from lrplan.adapters.hf._arguments import ArgumentsCopy, with_trial_rate, with_warmup
from lrplan.adapters.torch import Scheduler
from lrplan.adapters.torch._optimizers import unwrap

__all__ = ["attach"]

_OPTIONS_THAT_SET_NOTHING = {"on_change", "control", "finish_in", "check_loop"}
_log = logging.getLogger("lrplan")


def attach(
    trainer: Trainer, schedule: RateSchedules, *, monitor: str | None = None, **options: Any
) -> None:
    """Make a trainer follow a schedule, in place of its `lr_scheduler_type`.

    The trainer supplies what the schedule leaves out: the rate, the warm-up, the run's length, an
    epoch's length and the batch size. During training, `trainer.lr_scheduler` is a
    `lrplan.adapters.torch.Scheduler`, and `trainer.args` is a copy that states what runs. Each
    checkpoint gets a `schedule.json` with the schedule as edited so far.

    Args:
        trainer: A trainer that was given no scheduler.
        schedule: As for `lrplan.adapters.torch.Scheduler`.
        monitor: The metric for a plateau. It defaults to `metric_for_best_model`, or the loss.
        **options: As for `lrplan.adapters.torch.Scheduler`.
    """
    if _private.was_given_a_scheduler(trainer):
        raise ScheduleError("The trainer has a scheduler. Pass optimizers=(optimizer, None) to it.")
    callback = _HFCallback(trainer, map_schedules(schedule, lambda s: s), monitor, options)
    if isinstance(earlier := trainer.pop_callback(_HFCallback), _HFCallback):
        callback.arguments = earlier.arguments
        callback.batches = earlier.batches
    else:
        vars(trainer)["train"] = callback.arguments.train
        vars(trainer)["get_batch_samples"] = callback.batches.get_batch_samples
    callback.arguments.attached_rate = callback.arguments.users().learning_rate
    # Before the loggers, so that they see the arguments that really run.
    trainer.callback_handler.callbacks.insert(1, callback)
    vars(trainer)["create_scheduler"] = callback.create_scheduler


class _HFScheduler(TrainerScheduler, Scheduler):
    def state_dict(self) -> dict[str, Any]:
        """Add the key that the plain trainer's `LambdaLR` needs, which then takes our step.

        An empty dict adds no key to a `torch.distributed.checkpoint`, so older ones still load.
        """
        return super().state_dict() | {"lr_lambdas": {}}

    def begin(self, done: int, steps: int) -> None:
        """Go to the trainer's step, unless a loaded state of ours has set the step."""
        if not self.last_epoch:
            self.go_to_trainers_step(done)
        self.set_trainer_steps(steps)


class _Batches:
    """Passes the trainer its batches, or none if it has resumed a run that is already finished.

    The trainer asks whether to stop only after an update, so a flag would come one update late.
    """

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._wrapper = vars(trainer).get("get_batch_samples")  # Another library's.
        self.withheld = False

    def get_batch_samples(self, *args: Any, **keywords: Any) -> Any:
        if self.withheld:
            return [], None
        fetch = self._wrapper or partial(type(self._trainer).get_batch_samples, self._trainer)
        return fetch(*args, **keywords)


class _HFCallback(TrainerCallback):
    """Builds the scheduler for each run, and passes the trainer's events on to it."""

    def __init__(
        self, trainer: Any, rates: RateSchedules, monitor: str | None, options: dict[str, Any]
    ) -> None:
        self._trainer = trainer
        self._rates = rates
        self._options = options
        self.arguments = ArgumentsCopy(trainer)
        self.batches = _Batches(trainer)
        name = monitor or trainer.args.metric_for_best_model or "loss"
        self._monitor = name if name.startswith("eval_") else f"eval_{name}"
        self._scheduler: _HFScheduler | None = None
        self._training = False
        self._described: Schedule | None = None
        """The schedule that was last written into the trainer's arguments."""

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Scheduler:
        trainer = self._trainer
        args = trainer.args
        batch_size = trainer.get_total_train_batch_size(args)
        searched = _private.searched_arguments(trainer)

        def completed(schedule: Schedule) -> Schedule:
            schedule = place_on_run(schedule, num_training_steps, batch_size, self._steps_per_epoch)
            schedule = with_trial_rate(schedule, args, searched, self.arguments.attached_rate)
            return with_warmup(schedule, args, num_training_steps)

        optimizer = optimizer or trainer.optimizer
        # A layer-wise optimizer, such as GaLore's, is a stand-in for one for each parameter.
        layers = getattr(unwrap(optimizer), "optimizer_dict", None)
        optimizers = [*layers.values()] if layers else [optimizer]
        self.arguments.pass_on_new_rate([g for each in optimizers for g in each.param_groups])
        self._scheduler = _HFScheduler(
            optimizers, map_schedules(self._rates, completed), **self._options
        )
        if self._scheduler.plateau and args.eval_strategy == "no":
            raise ScheduleError("A plateau needs evaluations. Set eval_strategy.")
        self._check_mode(self._scheduler.plateau, args)
        _private.set_scheduler(trainer, self._scheduler)
        return self._scheduler

    def _check_mode(self, plateau: Plateau | None, args: Any) -> None:
        best = args.metric_for_best_model
        mode = "max" if args.greater_is_better else "min"
        if plateau and self._monitor in (best, f"eval_{best}") and plateau.mode != mode:
            raise ScheduleError(
                f"The trainer has greater_is_better={args.greater_is_better} for {best}, but the "
                f'plateau has mode="{plateau.mode}". Pass mode="{mode}".'
            )

    def _steps_per_epoch(self) -> int | None:
        try:
            batches = len(self._trainer.get_train_dataloader())
        except TypeError:
            return None
        return math.ceil(batches / int(self._trainer.args.gradient_accumulation_steps))

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        used = self._trainer.lr_scheduler
        if self._scheduler is None or getattr(used, "scheduler", used) is not self._scheduler:
            raise ScheduleError(
                "The trainer took its scheduler from elsewhere. "
                'If it has a DeepSpeed config, remove the "scheduler" section.'
            )
        if state.global_step and not self._scheduler.last_epoch:
            self._load_without_optimizer(self._scheduler, args)
        self._scheduler.begin(state.global_step, state.max_steps)
        self._training = True
        self._described = None
        self._update_arguments()
        finished = self._scheduler.should_stop or 0 < state.max_steps <= state.global_step
        self.batches.withheld = finished
        if finished:
            control.should_training_stop = True
            if state.is_world_process_zero:
                step = f"{state.global_step:,}"
                _log.warning("lrplan: The run ended at step %s, so no update is made.", step)

    def _load_without_optimizer(self, scheduler: _HFScheduler, args: Any) -> None:
        """Load our state from a checkpoint without an optimizer, as the trainer does not."""
        checkpoint = self.arguments.resumed_from
        if checkpoint is True:
            checkpoint = get_last_checkpoint(args.output_dir)  # type: ignore[no-untyped-call]
        if checkpoint and (path := Path(checkpoint, SCHEDULER_NAME)).is_file():
            saved = torch.load(path, weights_only=True)
            if is_our_state(saved):
                scheduler.load_state_dict(saved)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.batches.withheld:  # This step was evaluated and saved when the run ended.
            control.should_evaluate = control.should_save = False

    def _update_arguments(self) -> None:
        scheduler = self._scheduler
        if scheduler is None or scheduler.schedule is self._described:
            return
        self._described = scheduler.schedule
        given = {name for name, value in self._options.items() if value is not None}
        rate_only = given <= _OPTIONS_THAT_SET_NOTHING and scheduler.plateau is None
        groups = scheduler._driver.group_schedules()
        self.arguments.describe(groups, self._trainer.state.max_steps, rate_only)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._update_arguments()
        if self._scheduler and self._scheduler.should_stop:
            self._end_here(args, state, control)

    def _end_here(self, args: Any, state: Any, control: Any) -> None:
        """Stop, and let the trainer's own rules say what to evaluate and save at a last step."""
        at_end = copy.copy(state)
        at_end.max_steps = state.global_step
        for callback in self._trainer.callback_handler.callbacks:
            if isinstance(callback, DefaultFlowCallback):
                callback.on_step_end(args, at_end, control)
        if args.load_best_model_at_end and args.eval_strategy == "steps":
            # transformers 4.56 does not evaluate its last step, and would discard the cooled model.
            control.should_evaluate |= args.eval_delay <= state.global_step
        control.should_training_stop = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if not (self._scheduler and args.should_save and folder.is_dir()):
            return
        write_whole(folder / "schedule.json", self._scheduler.schedule.to_json().encode())
        # Under `save_only_model` the trainer leaves the state out, and a resume would undo edits.
        # A plain trainer logs `_last_lr` for its first update. That key is not in `state_dict`,
        # because `torch.distributed.checkpoint` would demand it of older checkpoints.
        saved = self._scheduler.state_dict() | {"_last_lr": self._scheduler.get_last_lr()}
        content = io.BytesIO()
        torch.save(saved, content)
        write_whole(folder / SCHEDULER_NAME, content.getvalue())

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._update_arguments()  # A later callback may have edited the last step.
        self._training = self.batches.withheld = False
        if self._scheduler:
            if not control.should_training_stop:  # Nobody asked it to, so the data ran out.
                self._scheduler.warn_if_unfinished()
            self._scheduler.set_trainer_steps(None)

    def on_evaluate(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        if not (self._training and self._scheduler and self._scheduler.plateau):
            return
        metrics = context["metrics"]
        sets = self._trainer.eval_dataset
        # Named evaluation sets report one at a time, and only one of them has the metric.
        elsewhere = isinstance(sets, dict) and any(
            self._monitor.startswith(f"eval_{name}_") and f"eval_{name}_runtime" not in metrics
            for name in sets
        )
        if self._monitor in metrics or not elsewhere:
            self._scheduler.observe(monitored_metric(metrics, self._monitor))
