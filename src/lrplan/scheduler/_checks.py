"""The checks of a run's first updates, which refuse a loop or a start that contradicts the plan."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from lrplan.core import Schedule, ScheduleError, units_of

_CHECKED_UPDATES = 10
"""The number of updates that are checked. The check never ends a job that is past them."""
_STEADY = 5
"""How many times in a row something must happen to count as a pattern."""
_MOST_EPOCHS = 10_000
"""A longer schedule surely counts updates. A shorter one may be meant to be stepped each epoch."""
_WAY_OUT = "If the loop is meant to work in this way, pass check_loop=False."


class LoopCheck:
    """Refuses a steady pattern in a run's first updates that contradicts the plan.

    An adapter need not report every update. A `shard` identifies the parameters that one call of
    the optimizer's `step` updates: all of them, or under DeepSpeed a part.
    """

    def __init__(self, *, is_over: bool = False) -> None:
        self.is_over = is_over
        self._updates: Counter[int] = Counter()
        self._step: int | None = None
        """The scheduler's step at the latest update."""
        self._was_stepped = False
        self._too_fast_in_a_row = 0
        self._overruled_at: list[int] = []

    @property
    def has_begun(self) -> bool:
        """Whether an update has been checked."""
        return bool(self._updates)

    def note_seek(self) -> None:
        """Record a `seek`. It counts as stepping, and its jump says nothing of the loop."""
        self._step = None
        self._was_stepped = True

    def check_update(self, shard: int, step: int, patience: Callable[[], float]) -> None:
        """Check the update that is about to be made.

        `patience` returns how many updates may pass before the first `step()`.
        """
        self._updates[shard] += 1
        updates = self._updates[shard]
        self.is_over = updates >= _CHECKED_UPDATES
        steps = 0 if self._step is None else step - self._step
        self._step = step
        if steps:
            self._was_stepped = True
            self._too_fast_in_a_row = self._too_fast_in_a_row + 1 if steps > 1 else 0
        if self._too_fast_in_a_row == _STEADY:
            raise ScheduleError(
                f"scheduler.step() is called {steps} times for one update of the optimizer, so the "
                f"schedule would run {steps} times too fast. Call it once, right after "
                f"optimizer.step(), and give the schedule's lengths in updates. {_WAY_OUT}"
            )
        if not self._was_stepped and updates > patience():
            raise ScheduleError(
                f"This is update {updates} of the optimizer, and scheduler.step() was never "
                "called, so the rate would stay where it starts. Call it after each "
                f"optimizer.step(), also if the lengths are in epochs. {_WAY_OUT}"
            )

    def check_outside_rate(self, step: int) -> None:
        """Check a step before which other code has set a rate."""
        if self.is_over or not self.has_begun:
            return
        self._overruled_at.append(step)
        if self._overruled_at[-_STEADY:] == [*range(step - _STEADY + 1, step + 1)]:
            raise ScheduleError(
                "Other code sets the rate before each call of scheduler.step(), so the run would "
                "not follow the schedule. Remove that code, or the other scheduler that is stepped "
                f"after each update. {_WAY_OUT}"
            )


def updates_before_a_step(schedule: Schedule, rates: list[float]) -> float:
    """Return how many updates may pass without a `step()`, under a schedule that has these rates.

    There is no limit if the schedule could be meant to be stepped once in each epoch.
    """
    epoch = schedule.run.steps_per_epoch
    if epoch and epoch >= 2:
        return min(_STEADY, math.floor(epoch) - 1)
    has_units = units_of(schedule) & {"samples", "tokens"}
    is_stuck = has_units or not any(rates) or (schedule.total or 0) > _MOST_EPOCHS
    return _STEADY if is_stuck else math.inf


class StartDoubts:
    """Reasons to refuse the first update. A load or a `seek` before that update can clear them."""

    def __init__(self) -> None:
        self.is_placed = False
        """Whether `seek` or a load has set the scheduler's step."""
        self._about_step: tuple[int, str] | None = None
        self._about_base: str | None = None
        self._may_be_a_resume = False

    def doubt_step(self, step: int, message: str) -> None:
        """Refuse an update at this step, unless `seek` or a load sets the step first."""
        self._about_step = step, message

    def doubt_base(self, message: str, *, may_be_a_resume: bool) -> None:
        """Refuse any update, since the groups' base rates can be read in two ways.

        With `may_be_a_resume`, a first update at a step after 0 confirms a resume, and is allowed.
        """
        self._about_base = message
        self._may_be_a_resume = may_be_a_resume

    def settle_step(self) -> None:
        """Record that `seek` or a load has set the step."""
        self.is_placed = True
        self._about_step = None

    def settle_base(self) -> None:
        """Record that the base rates are known to be those that the run started with."""
        self._about_base = None

    def refusal_at(self, step: int) -> str | None:
        """Return why an update at this step is refused, if it is."""
        if step and self._may_be_a_resume:
            self.settle_base()
        about_step = (
            self._about_step[1] if self._about_step and self._about_step[0] == step else None
        )
        return " ".join(filter(None, [about_step, self._about_base])) or None
