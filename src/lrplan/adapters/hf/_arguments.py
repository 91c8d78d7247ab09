"""Taking a schedule's rate and warm-up from `TrainingArguments`, and writing it back into them."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Collection
from functools import partial
from typing import Any

import yaml
from transformers import SchedulerType

from lrplan.analysis import convert
from lrplan.core import Schedule, ScheduleError, brief, curve_of

_WARMUPS = ("warmup_steps", "warmup_ratio")
_SCHEDULER_ARGUMENTS = ("lr_scheduler_type", "lr_scheduler_kwargs")
_NEEDS_ATTACH = "needs_lrplan_attach"
"""The option that states a schedule which the trainer's own schedulers cannot follow.

None of them takes it, so a plain trainer stops with this name before its first update.
"""


class _SchedulerType(str):
    """The name of one of the trainer's schedulers, which a model card shows as our schedule.

    It is saved as the trainer's own enum, to load without lrplan.
    """

    value: str
    """What the model card shows."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SchedulerType, (str(self),)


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
        self.attached_rate: float | None = None
        """The `learning_rate` when `attach` was called, or None once it has been set again."""
        self._last_run_rate: float | None = None
        self.resumed_from: str | bool | None = None
        """The `resume_from_checkpoint` that `train` was last called with."""

    def users(self) -> Any:
        """Return the user's arguments, updated with what other code has changed in the copy."""
        if self._trainer.args is self._copy:
            changed = {k: v for k, v in vars(self._copy).items() if v is not self._seen.get(k)}
            vars(self._users).update(changed)
            self._seen |= changed
            if "learning_rate" in changed:
                self.attached_rate = None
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

    def pass_on_new_rate(self, groups: list[dict[str, Any]]) -> None:
        """Rescale the groups' base rates if `learning_rate` has changed since the last run.

        A second `train` keeps the optimizer, which was built with the old `learning_rate`. If no
        group had that rate, the user has given the optimizer rates of its own, and they stay.
        """
        old = self._last_run_rate
        new = self._last_run_rate = self._trainer.args.learning_rate
        scheduled = [group for group in groups if "initial_lr" in group]
        bases = [float(group["initial_lr"]) for group in scheduled]
        if old and old != new and any(math.isclose(base, old, rel_tol=1e-6) for base in bases):
            for group, base in zip(scheduled, bases, strict=True):
                group["initial_lr"] = new * (base / old)

    def describe(self, groups: list[tuple[Schedule, float]], steps: int, rate_only: bool) -> None:
        """Write the first group's schedule and peak into the copy, as valid arguments.

        `learning_rate` stays if the schedule is relative and any group trains at it.

        Args:
            groups: Each group's schedule, and its ratio to that.
            steps: The length of the trainer's run.
            rate_only: Whether the run has no plateau, and schedules nothing but the rate.
        """
        args = self._trainer.args
        schedule, ratio = groups[0]
        rate = ratio if schedule.relative else float(f"{schedule.peak * ratio:.15g}")
        if schedule.relative and any(own == args.learning_rate for _, own in groups):
            rate = args.learning_rate
        text = brief(schedule, 1000)
        keys = _equivalent_arguments(groups, steps) if rate_only else None
        if keys is None:
            keys = {
                "lr_scheduler_type": "linear",
                "lr_scheduler_kwargs": {_NEEDS_ATTACH: text},
                "warmup_steps": curve_of(schedule).warmup,
            }
        kind = _SchedulerType(keys["lr_scheduler_type"])
        kind.value = text
        ran = {
            "learning_rate": rate,
            "warmup_ratio": 0,
            "warmup_steps": keys["warmup_steps"],
            "lr_scheduler_kwargs": keys.get("lr_scheduler_kwargs", {}),
        }
        # A value that is right already may be a trial's, which has to reach the user's arguments.
        ran = {name: value for name, value in ran.items() if getattr(args, name, value) != value}
        ran["lr_scheduler_type"] = kind
        vars(args).update(ran)
        self._seen |= ran


def _equivalent_arguments(
    groups: list[tuple[Schedule, float]], steps: int
) -> dict[str, Any] | None:
    """Return the arguments with which a plain trainer applies the same rates, if there are any."""
    schedule, ratio = groups[0]
    # The trainer's schedulers share one curve, which spans the run and peaks at `learning_rate`.
    scaled = schedule.peak != 1 if schedule.relative else ratio != 1
    if scaled or schedule.total != steps or any(other != schedule for other, _ in groups):
        return None
    try:
        code = convert(schedule, "transformers", yaml=True).code
    except ScheduleError:
        return None
    if code is None:
        return None
    keys: dict[str, Any] = yaml.safe_load(code)
    installed = {kind.value for kind in SchedulerType}
    return keys if keys["lr_scheduler_type"] in installed else None


def with_trial_rate(
    schedule: Schedule, args: Any, searched: Collection[str], attached_rate: float | None
) -> Schedule:
    """Make `learning_rate` the peak, if a search varies it or it was set after `attach`.

    Refuse a search over an argument that the schedule replaces.
    """
    replaced = [*_SCHEDULER_ARGUMENTS, *(_WARMUPS if curve_of(schedule).warmup else ())]
    if name := next((name for name in replaced if name in searched), None):
        raise ScheduleError(
            f"The search is over {name}, but {brief(schedule)} takes its place, so the trials "
            "would not differ. Take it out of the search, or a warm-up out of the schedule."
        )
    is_new = "learning_rate" in searched or args.learning_rate != attached_rate
    if is_new and not schedule.relative and schedule.peak:
        return _at_peak(schedule, args.learning_rate)
    return schedule


def _at_peak(schedule: Schedule, peak: float) -> Schedule:
    with contextlib.suppress(ScheduleError):  # A chain or a dialect has no `peak`.
        if (replaced := schedule.replace(peak=peak)).peak == peak:
            return replaced
    return schedule * (peak / schedule.peak)


def with_warmup(schedule: Schedule, args: Any, steps: int) -> Schedule:
    """Return the schedule with the arguments' warm-up, unless it has one of its own."""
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
