"""The methods that lrplan's schedulers have in every framework."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._numbers import rate_label
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule, curve_of
from lrplan.scheduler import _foreign_state as foreign
from lrplan.scheduler._edits import cool_down_all, edit_key, extend_all, switch_all
from lrplan.scheduler._hyperparameters import RateSchedules, last_to_end, schedules_by_name
from lrplan.scheduler._step_counter import StepCounter


def phase_at(schedule: Schedule, step: int) -> str:
    """Name the phase that a run is in, or say that it has finished."""
    if step >= (schedule.total or math.inf):
        return "finished"
    return [kind.label for start, kind in curve_of(schedule).phase_starts if start <= step][-1]


class BaseScheduler(StepCounter):
    """Edits, a plateau and the saved state. It goes before the framework's own base class."""

    @property
    def finished(self) -> bool:
        """Whether the plan has ended, wherever edits have put its end. Without a total, never."""
        self._driver.end_is_watched = True
        return self._updates_done >= self._driver.end

    def __repr__(self) -> str:
        if "_driver" not in vars(self):  # It was refused, and a traceback shows it.
            return super().__repr__()
        step, end = max(self._updates_done, 0), self._driver.end
        of, left = (
            (f" of {end:,}", f"{max(end - step, 0):,} left") if end < math.inf else ("", "no end")
        )
        rate, schedule = (
            rate_label(max(self._driver.rates(step))),
            last_to_end(self._driver.schedules),
        )
        phase, plan = phase_at(schedule, step), brief(schedule, 200)
        return f"<Scheduler at step {step:,}{of}: {phase}, rate {rate}, {left}, on {plan}>"

    @property
    def schedule(self) -> Schedule:
        """The learning-rate schedule being followed, or the first of several."""
        return self._driver.main

    @property
    def plateau(self) -> Plateau | None:
        """The plateau in use, with its cuts so far."""
        return self._driver.plateau

    def observe(self, metric: Any) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update."""
        self._driver.observe(metric, self._updates_done)

    def extend(self, total: float | str) -> None:
        """Move the run's end to `total`, as `Schedule.extend` does at the current step.

        Other hyperparameters are extended too, if their schedules end with the run. Like the
        other edits, it does nothing if it repeats the last edit of a run that was just loaded.
        """
        self._edit(edit_key("extend", total=total), extend_all, total)

    def cooldown(self, over: float | str, floor: float | str = 0, shape: str = "linear") -> None:
        """Let the learning rate fall from here to `floor`, as `Schedule.cooldown` does."""
        key = edit_key("cooldown", over=over, floor=floor, shape=shape)
        self._edit(key, cool_down_all, over, floor, shape)

    def switch(self, to: RateSchedules, blend: float | str = 0) -> None:
        """Follow another learning rate after the next update, as `Schedule.switch` does."""
        key = edit_key("switch", *schedules_by_name(to).values(), blend=blend)
        self._edit(key, switch_all, to, blend)

    def _edit(self, key: str, edit: Callable[..., dict[str, Schedule]], *args: Any) -> None:
        driver, step = self._driver, self._updates_done
        if not driver.recent_edits.is_repeat(key, step):
            self._apply_edit(edit(driver.schedules, step, *args))
            driver.recent_edits.record(key, step)

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        """Follow edited schedules. An adapter whose framework cannot do so refuses here."""
        self._driver.replace_schedules(edited)

    def get_last_lr(self) -> list[Any]:
        """Give each group's rate for the next update, as floats."""
        return self._driver.rates(max(self._updates_done, 0))

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {self._COUNTER: self._updates_done, "lrplan": self._driver.save(self._updates_done)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        The state of one of the framework's own schedulers gives the step, if it counted updates.
        """
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("lrplan"), str):
            self._take_over(state_dict, self._optimizer_step_count())
        elif (state := self._driver.load(state_dict["lrplan"])).in_charge:
            self.seek(state.step)
        else:
            setattr(self, self._COUNTER, state.step)
            self._placed_at, self._inactive_at, self._pending_refusal = None, state.step, None

    def _take_over(
        self, state: Mapping[str, Any], updates: int | None, *, trust_updates: bool = False
    ) -> None:
        """Continue from the state of one of the framework's own schedulers.

        `updates` is the optimizer's or the trainer's count, if there is one. Where the state
        disagrees with it, it wins under `trust_updates`, and otherwise the state is refused.
        """
        step = foreign.saved_step(state, self._COUNTER)
        driver = self._driver.with_base_rates(foreign.base_rates(state, self._COUNTER))
        if updates and not foreign.counts_agree(step, updates):
            if not trust_updates:
                raise ScheduleError(foreign.miscount_message(step, updates))
            step = updates
        jump = foreign.describe_jump(state, driver, step)
        doubt = jump or foreign.describe_other_length(state, driver, step)
        doubt = doubt or self._why_others_miscount()
        if doubt and step and not updates and driver.on_change != "new":
            raise ScheduleError(
                f"{doubt} It may have counted epochs or processes, and not updates. Call "
                'seek(updates_done) instead of loading its state, or pass on_change="new" to go on '
                f"from step {step}."
            )
        self._driver = driver
        self.seek(step)
        self._step_unconfirmed = not updates
        if jump and driver.on_change != "new":
            warnings.warn(f"{jump} The step is right, so the two schedules differ.", stacklevel=3)

    def _why_others_miscount(self) -> str | None:
        """Say why, in this job, the framework's own schedulers do not count updates, if so."""
        return None
