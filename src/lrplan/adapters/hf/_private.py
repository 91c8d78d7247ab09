"""The private names of the `Trainer` that the adapter uses. No other module names them."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Any

import transformers

from lrplan.core import ScheduleError


def was_given_a_scheduler(trainer: Any) -> bool:
    """Return whether the trainer holds a scheduler that it did not build for an earlier run."""
    if not hasattr(trainer, "_created_lr_scheduler"):
        raise ScheduleError(
            f"The Trainer of transformers {transformers.__version__} has no _created_lr_scheduler, "
            "so lrplan cannot replace its scheduler. Upgrade lrplan, or install transformers 5.27."
        )
    return trainer.lr_scheduler is not None and not trainer._created_lr_scheduler


def set_scheduler(trainer: Any, scheduler: Any) -> None:
    """Give the trainer a scheduler as if it had built it, so that its next run builds another."""
    trainer.lr_scheduler = scheduler
    trainer._created_lr_scheduler = True


def searched_arguments(trainer: Any) -> Collection[str]:
    """Return the names of the arguments that the current trial of a search has set."""
    if hasattr(trainer, "_trial"):
        trial = trainer._trial
        return getattr(trial, "params", trial) or ()  # It is Optuna's trial, or a dict.
    if trainer.hp_search_backend is not None:
        warnings.warn(
            f"The Trainer of transformers {transformers.__version__} has no _trial, so lrplan "
            "cannot see what this search varies. Check that the schedule does not replace it.",
            stacklevel=2,
        )
    return ()
