"""Schedules in the Hugging Face `Trainer` and its subclasses."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import Any

from lrplan.adapters._plan import Rates, each
from lrplan.adapters._trainer import all_on_run, check_total, monitored
from lrplan.analysis._output import write_whole
from lrplan.core._errors import ScheduleError
from lrplan.core._extras import needs
from lrplan.core._plateau import Plateau

with needs("hf", "transformers"):
    from transformers import Trainer, TrainerCallback

from lrplan.adapters.torch import Scheduler

__all__ = ["attach"]


def attach(
    trainer: Trainer, schedule: Rates, *, monitor: str | None = None, **options: Any
) -> None:
    """Make a trainer follow a schedule, in place of its own rate, warm-up and scheduler type.

    The trainer supplies the run's length, an epoch's length and the batch size. During training,
    `trainer.lr_scheduler` is a `lrplan.adapters.torch.Scheduler`. Each checkpoint gets a
    `schedule.json` with the schedule as edited so far.

    Args:
        trainer: A trainer that was given no scheduler.
        schedule: As for `lrplan.adapters.torch.Scheduler`.
        monitor: The metric for a plateau. It defaults to `metric_for_best_model`, or the loss.
        **options: As for `lrplan.adapters.torch.Scheduler`.
    """
    if trainer.lr_scheduler is not None and not trainer._created_lr_scheduler:
        raise ScheduleError("The trainer has a scheduler. Pass optimizers=(optimizer, None) to it.")
    if trainer.args.warmup_steps or getattr(trainer.args, "warmup_ratio", None):
        warnings.warn(
            "The warm-up in TrainingArguments has no effect now. Give the schedule a warmup.",
            stacklevel=2,
        )
    link = _Link(trainer, each(schedule, lambda s: s), monitor, options)
    trainer.remove_callback(_Link)
    trainer.add_callback(link)
    vars(trainer)["create_scheduler"] = link.create_scheduler


class _Link(TrainerCallback):
    def __init__(
        self, trainer: Any, rates: Rates, monitor: str | None, options: dict[str, Any]
    ) -> None:
        self._trainer, self._rates, self._options = trainer, rates, options
        name = monitor or trainer.args.metric_for_best_model or "loss"
        self._monitor = name if name.startswith("eval_") else f"eval_{name}"
        self._scheduler: Scheduler | None = None
        self._training = False
        self._total: int | None = None

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Scheduler:
        trainer, args = self._trainer, self._trainer.args
        batch_size = trainer.get_total_train_batch_size(args)
        rates = all_on_run(self._rates, num_training_steps, batch_size, self._steps_per_epoch)
        self._scheduler = Scheduler(optimizer or trainer.optimizer, rates, **self._options)
        if self._scheduler.plateau and args.eval_strategy == "no":
            raise ScheduleError("A plateau needs evaluations. Set eval_strategy.")
        self._check_mode(self._scheduler.plateau, args)
        trainer.lr_scheduler, trainer._created_lr_scheduler = self._scheduler, True
        return self._scheduler

    def _check_mode(self, plateau: Plateau | None, args: Any) -> None:
        best, mode = args.metric_for_best_model, "max" if args.greater_is_better else "min"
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
        if state.global_step and not self._scheduler.last_epoch:  # The checkpoint had no scheduler.
            self._scheduler.seek(state.global_step)
        if self._scheduler._jump:  # The trainer swallows warnings while it loads.
            warnings.warn(self._scheduler._jump, stacklevel=2)
        check_total(self._scheduler.schedule, state.max_steps)
        self._training, self._total = True, self._scheduler.schedule.total

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Warn once of an edit that the trainer's own length does not follow."""
        if self._scheduler is None or (total := self._scheduler.schedule.total) == self._total:
            return
        self._total = total
        if total not in (None, state.max_steps):
            stop = "stop it there, or " if total < state.max_steps else ""
            warnings.warn(
                f"The schedule now ends at step {total}, but the trainer runs {state.max_steps}. "
                f"To follow it, {stop}resume from a checkpoint with max_steps={total}.",
                stacklevel=2,
            )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if self._scheduler and args.should_save and folder.is_dir():
            write_whole(folder / "schedule.json", self._scheduler.schedule.to_json().encode())

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.on_step_end(args, state, control)  # A later callback may have edited the last step.
        self._training = False

    def on_evaluate(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        if not (self._training and self._scheduler and self._scheduler.plateau):
            return
        metrics, sets = context["metrics"], self._trainer.eval_dataset
        # Named sets report one at a time, and only one of them has the metric.
        elsewhere = isinstance(sets, dict) and any(
            self._monitor.startswith(f"eval_{name}_") and f"eval_{name}_runtime" not in metrics
            for name in sets
        )
        if self._monitor in metrics or not elsewhere:
            self._scheduler.observe(monitored(metrics, self._monitor))
