"""Taking a schedule's rate and warm-up from `TrainingArguments`, and writing it back into them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection
from functools import partial
from typing import Any

from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._schedule import Schedule, curve_of

_WARMUPS = ("warmup_steps", "warmup_ratio")
_SCHEDULER_ARGUMENTS = ("lr_scheduler_type", "lr_scheduler_kwargs")


class _SchedulerType(str):
    """Passes for the enum in a model card. It is saved as plain text, to load without lrplan."""

    @property
    def value(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class ArgumentsCopy:
    """Gives the trainer a copy of the user's arguments, and writes into that what really runs.

    Loggers and model cards read the copy. The next run or trial starts from the user's again.
    """

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._train = vars(trainer).get("train")  # Another library's wrapper.
        self._users: Any = None
        self._copy: Any = None
        self._seen: dict[str, Any] = {}
        """The copy's values as we last left them."""
        self.resumed_from: str | bool | None = None
        """The `resume_from_checkpoint` that `train` was last called with."""

    def users(self) -> Any:
        """Give the user's arguments, updated with what other code has changed in the copy."""
        if self._trainer.args is self._copy:
            now = vars(self._copy)
            vars(self._users).update({k: v for k, v in now.items() if v is not self._seen.get(k)})
        else:
            self._users = self._trainer.args
        return self._users

    def train(self, *args: Any, **keywords: Any) -> Any:
        """Train on a new copy of the user's arguments."""
        self._trainer.args = self._copy = copy.copy(self.users())
        self._seen = dict(vars(self._copy))
        self.resumed_from = args[0] if args else keywords.get("resume_from_checkpoint")
        train = self._train or partial(type(self._trainer).train, self._trainer)
        return train(*args, **keywords)

    def describe(self, groups: list[tuple[Schedule, float]]) -> None:
        """Write the first group's schedule and peak into the copy.

        `learning_rate` stays if the schedule is relative and any group trains at it.
        """
        args, (schedule, ratio) = self._trainer.args, groups[0]
        rate = ratio if schedule.relative else float(f"{schedule.peak * ratio:.15g}")
        if schedule.relative and any(own == args.learning_rate for _, own in groups):
            rate = args.learning_rate
        ran = dict.fromkeys(_WARMUPS, 0) | {
            "learning_rate": rate,
            "warmup_steps": curve_of(schedule).warmup,
            "lr_scheduler_type": _SchedulerType(brief(schedule, 1000)),
            "lr_scheduler_kwargs": {},
        }
        ran = {name: value for name, value in ran.items() if getattr(args, name, value) != value}
        vars(args).update(ran)
        self._seen |= ran


def with_trial_rate(
    schedule: Schedule, args: Any, searched: Collection[str], rate: float
) -> Schedule:
    """Make `learning_rate` the peak, if it is `searched` or has changed from `rate` since `attach`.

    Refuse a search over an argument that the schedule replaces.
    """
    replaced = [*_SCHEDULER_ARGUMENTS, *(_WARMUPS if curve_of(schedule).warmup else ())]
    if name := next((name for name in replaced if name in searched), None):
        raise ScheduleError(
            f"The search is over {name}, but {brief(schedule)} takes its place, so the trials "
            "would not differ. Take it out of the search, or a warm-up out of the schedule."
        )
    if (
        ("learning_rate" in searched or args.learning_rate != rate)
        and not schedule.relative
        and schedule.peak
    ):
        return _at_peak(schedule, args.learning_rate)
    return schedule


def _at_peak(schedule: Schedule, peak: float) -> Schedule:
    with contextlib.suppress(ScheduleError):  # A chain or a dialect has no `peak`.
        if (replaced := schedule.replace(peak=peak)).peak == peak:
            return replaced
    return schedule * (peak / schedule.peak)


def with_warmup(schedule: Schedule, args: Any, steps: int) -> Schedule:
    """Give a schedule without a warm-up the one in the arguments."""
    warmup = args.get_warmup_steps(steps)
    if not warmup or curve_of(schedule).warmup:
        return schedule
    try:
        return schedule.replace(warmup=warmup)
    except ScheduleError as error:
        raise ScheduleError(
            f"TrainingArguments has a warm-up of {warmup} steps, which {brief(schedule)} cannot "
            f"take. Remove it there, or give the schedule its own. ",
            *error.parts,
        ) from None
