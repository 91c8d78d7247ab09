"""What a running trainer states about its run."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Callable, NamedTuple

from ._patching import around_when_imported


class TrainerRun(NamedTuple):
    """A trainer's account of its run, in updates.

    Attributes:
        name: The trainer, as a sentence would begin with it.
        done: The updates that it has finished, those before a resume included.
        total: The updates that it plans, if it knows them.
        is_unfinished: Whether it would be ending early if it ended now.
        rhythms: Each scheduler that it steps by the epoch, and the updates between two steps.
        later_change: The name of a callback that will set the rates in its own way.
    """

    name: str
    done: int
    total: int | None
    is_unfinished: bool
    rhythms: tuple[tuple[Any, int], ...] = ()
    later_change: str | None = None


class TrainerWatcher:
    """Tracks which trainer is running, and calls `ended` when one has returned."""

    def __init__(self, ended: Callable[[TrainerRun], object]) -> None:
        self._ended = ended
        self._ask: Callable[[], TrainerRun] | None = None

    def watch(self) -> None:
        """Begin to wait for the trainers' modules."""
        around_when_imported("transformers.trainer:Trainer.train", partial(self._run, _hf_run))
        for package in ("lightning.pytorch", "pytorch_lightning"):
            # A process that a strategy spawns does not pass through the public `fit`.
            loop = f"{package}.loops.fit_loop:_FitLoop.run"
            around_when_imported(loop, partial(self._run, _lightning_run))
        around_when_imported("fairseq.trainer:Trainer.begin_epoch", self._begin_fairseq_epoch)

    def current(self) -> TrainerRun | None:
        """Return the running trainer's account of its run, or None outside a trainer."""
        return self._ask() if self._ask else None

    def _run(self, ask: Any, train: Any, trainer: Any, /, *args: Any, **more: Any) -> Any:
        outer = self._ask
        self._ask = partial(ask, trainer)
        try:
            result = train(trainer, *args, **more)
        finally:
            self._ask = outer
        self._ended(ask(trainer))
        return result

    def _begin_fairseq_epoch(self, begin: Any, trainer: Any, *args: Any, **more: Any) -> Any:
        self._ask = partial(_fairseq_run, trainer)  # Its loop is no method, and lasts to the exit.
        return begin(trainer, *args, **more)


def _hf_run(trainer: Any) -> TrainerRun:
    state = trainer.state
    is_unfinished = state.global_step < state.max_steps
    return TrainerRun("The Trainer", state.global_step, state.max_steps, is_unfinished)


def _lightning_run(loop: Any) -> TrainerRun:
    trainer = loop.trainer
    run = TrainerRun("Lightning", loop.epoch_loop._batches_that_stepped, None, trainer.should_stop)
    if not trainer.lightning_module.automatic_optimization:
        return run  # It does not know in which batches the module updates.

    total = trainer.estimated_stepping_batches
    epoch = trainer.num_training_batches / trainer.accumulate_grad_batches
    step_hook = type(trainer.lightning_module).lr_scheduler_step
    is_regular = epoch < math.inf and step_hook.__qualname__.startswith("LightningModule.")
    rhythms = [
        (each.scheduler, each.frequency * math.ceil(epoch))
        for each in trainer.lr_scheduler_configs
        if is_regular and each.interval == "epoch" and not each.reduce_on_plateau
    ]
    callbacks = {kind.__name__ for each in trainer.callbacks for kind in type(each).__mro__}
    changes = {"StochasticWeightAveraging", "BaseFinetuning", "GradientAccumulationScheduler"}
    return run._replace(
        total=int(total) if 0 < total < math.inf else None,
        rhythms=tuple(rhythms),
        later_change=min(callbacks & changes, default=None),
    )


def _fairseq_run(trainer: Any) -> TrainerRun:
    limits = trainer.cfg.optimization
    done = trainer.get_num_updates()
    total = None if limits.max_epoch else limits.max_update or None
    return TrainerRun("fairseq", done, total, total is not None and done < total)
