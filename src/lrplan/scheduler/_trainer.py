"""Finding out what a trainer knows about the run, and fitting a schedule to that."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from lrplan.core import Run, Schedule, ScheduleError, provisional_of, units_of
from lrplan.scheduler._base import BaseScheduler
from lrplan.scheduler._edits import require_in_time
from lrplan.scheduler._foreign_state import is_our_state
from lrplan.scheduler._hyperparameters import RateSchedules, map_schedules


def place_on_run(
    schedule: Schedule,
    steps: int | None,
    batch_size: int | None = None,
    steps_per_epoch: Callable[[], float | None] = lambda: None,
) -> Schedule:
    """Return the schedule, completed with the facts of the run that it lacks.

    `steps_per_epoch` is called only if it is needed, because counting may build a data loader.
    """
    steps = steps if steps and steps > 0 else None
    if {"steps_per_epoch", "batch_size"} & (needs := missing_facts(schedule)):
        epoch = steps_per_epoch() if "steps_per_epoch" in needs else None
        schedule = schedule.over(Run(steps_per_epoch=epoch, batch_size=batch_size))
    run = schedule.run
    size = None
    if isinstance(run.batch_size, int) or (isinstance(run.batch_size, str) and run.seq_len):
        size = schedule.batch_size_at(0)
    if batch_size and size and size != batch_size:
        difference = f"The schedule's batch_size is {size}, but the trainer's is {batch_size}."
        if units_of(schedule) & {"samples", "tokens"}:
            raise ScheduleError(
                f"{difference} Its samples or tokens would be miscounted. Leave batch_size out to "
                "take the trainer's, or give the lengths in steps."
            )
        _warn_of_difference(difference)
    return schedule if schedule.total else schedule.over(Run(steps))


def place_all_on_run(rates: RateSchedules, *facts: Any) -> RateSchedules:
    """Apply `place_on_run` to one schedule, or to each group's."""
    return map_schedules(rates, lambda schedule: place_on_run(schedule, *facts))


def check_total(schedule: Schedule, steps: int | None) -> None:
    """Warn if a schedule's total is not the trainer's. Refuse it if much would run at rate 0."""
    if not steps or steps < 0 or (total := schedule.total) is None or total == steps:
        return
    difference = f"The schedule's total is {total} updates, but the trainer runs {steps}."
    if steps - total >= max(0.02 * steps, 3) and not (schedule(total) or schedule(steps - 1)):
        raise ScheduleError(
            f"{difference} The last {steps - total} would be at rate 0. Leave the total out to "
            f"take the trainer's, or have the trainer stop at {total}."
        )
    _warn_of_difference(difference)


class TrainerScheduler(BaseScheduler):
    """A scheduler whose trainer has fixed its length. It can stop earlier, but not go on longer."""

    _foreign_state: Mapping[str, Any] | None = None
    """Another scheduler's state. It is kept until the trainer knows its step, after loading."""

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        is_foreign = isinstance(state_dict, Mapping) and not is_our_state(state_dict)
        if is_foreign and self._driver.loop_length is None:
            self._foreign_state = state_dict
        else:
            super().load_state_dict(state_dict)

    def go_to_trainers_step(self, done: int) -> None:
        """Continue after `done` updates, from another scheduler if the trainer has loaded one."""
        if self._foreign_state and "base_lrs" in self._foreign_state and done:
            self._take_over(self._foreign_state, done, trust_updates=True)
        else:
            self._go_to(done)

    @property
    def should_stop(self) -> bool:
        """Whether an edit has ended the run here, before the trainer's own end."""
        limit = self._driver.loop_length or math.inf
        return self._driver.end_moved and self._driver.end <= self._updates_done < limit

    def set_trainer_steps(self, steps: int | None) -> None:
        """Record the trainer's length and check it. Call this after any checkpoint is loaded."""
        self._driver.loop_length = steps
        self._doubts.settle_base()  # Each run of a trainer starts from the rates that it was given.
        ends_early = self._driver.end_moved and self._driver.end < (steps or math.inf)
        if not ends_early:
            check_total(self.schedule, steps)

    def warn_if_unfinished(self) -> None:
        """Warn if the trainer has run out of data well before the schedule's end."""
        step = self._updates_done
        end = min(self._driver.loop_length or 0, self._driver.end)
        if step < 0.98 * end:
            share = self.schedule(step) / (self.schedule.peak or 1)
            warnings.warn(
                f"The run ended before its plan, after {step} of {end} updates and at {share:.0%} "
                "of the peak. Does the data set yield fewer rows than its length says?",
                stacklevel=2,
            )

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        require_in_time(self._driver.schedules, edited, self._driver.loop_length)
        super()._apply_edit(edited)


def missing_facts(schedule: Schedule) -> set[str]:
    """Return the facts of the run that a schedule needs and does not state."""
    try:
        provisional = provisional_of(schedule)
    except ScheduleError:
        return {"steps_per_epoch", "batch_size"}
    return {*provisional.assumed, *provisional.curve.missing_facts}


def _warn_of_difference(difference: str) -> None:
    warnings.warn(
        f"{difference} The schedule's own holds. To take the trainer's, leave it out of the "
        'schedule, and resume with on_change="continue".',
        stacklevel=4,
    )


def monitored_metric(metrics: Any, name: str) -> Any:
    """Return the metric that a plateau watches."""
    if name not in metrics:
        raise ScheduleError(
            f"The plateau monitors {name!r}, which was not logged. "
            f"Pass monitor= with one of: {', '.join(metrics)}."
        )
    return metrics[name]


def calling_frame(function: str) -> FrameType | None:
    """Find the nearest caller with this name, for a framework that passes us no reference.

    The frame's `f_locals` then hold the trainer or graph.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame
