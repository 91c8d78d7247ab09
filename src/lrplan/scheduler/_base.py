"""The methods that lrplan's schedulers have in every framework."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from lrplan.core import Plateau, Schedule, brief, curve_of, has_plus, rate_label
from lrplan.scheduler._clock import Clock
from lrplan.scheduler._edits import (
    begin_stage_of_all,
    cool_down_all,
    edit_key,
    extend_all,
    scale_all,
    switch_all,
)
from lrplan.scheduler._foreign_state import is_our_state, take_over
from lrplan.scheduler._hyperparameters import RateSchedules, last_to_end, schedules_by_name


def phase_at(schedule: Schedule, step: int) -> str:
    """Return the label of the phase that a step lies in, or "finished" after the end."""
    if step >= (schedule.total or math.inf):
        return "finished"
    return [kind.label for start, kind in curve_of(schedule).phase_starts if start <= step][-1]


class BaseScheduler(Clock):
    """Adds edits, a plateau and the saved state. List it before the framework's base class."""

    @property
    def finished(self) -> bool:
        """Whether the plan, with its edits, has ended. A plan without a total never ends."""
        self._driver.end_is_watched = True
        return self._updates_done >= self._driver.end

    def __repr__(self) -> str:
        if "_driver" not in vars(self):  # A traceback may show it after `__init__` has failed.
            return super().__repr__()
        step = max(self._updates_done, 0)
        end = self._driver.end
        of = f" of {end:,}" if end < math.inf else ""
        left = f"{max(end - step, 0):,} left" if end < math.inf else "no end"
        rate = rate_label(max(self.get_last_lr()))
        schedule = last_to_end(self._driver.schedules)
        phase = phase_at(schedule, step)
        plan = brief(schedule, 200)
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
        self._edit(edit_key("extend", total=total), extend_all, total, adds_up=has_plus(total))

    def cooldown(self, over: float | str, floor: float | str = 0, shape: str = "linear") -> None:
        """Let the learning rate fall from here to `floor`, as `Schedule.cooldown` does."""
        key = edit_key("cooldown", over=over, floor=floor, shape=shape)
        self._edit(key, cool_down_all, over, floor, shape)

    def switch(self, to: RateSchedules, blend: float | str = 0) -> None:
        """Follow another learning rate after the next update, as `Schedule.switch` does."""
        key = edit_key("switch", *schedules_by_name(to).values(), blend=blend)
        self._edit(key, switch_all, to, blend)

    def scale(self, by: float, blend: float | str = 0) -> None:
        """Multiply the learning rate from the next update on, as `Schedule.scale` does."""
        self._edit(edit_key("scale", by=by, blend=blend), scale_all, by, blend, adds_up=True)

    def new_stage(self, stage: RateSchedules) -> None:
        """Follow `stage`, whose step 0 is the next update, as `Schedule.new_stage` does."""
        key = edit_key("new_stage", *schedules_by_name(stage).values())
        self._edit(key, begin_stage_of_all, stage, adds_up=True)

    def _edit(
        self, key: str, edit: Callable[..., dict[str, Schedule]], *args: Any, adds_up: bool = False
    ) -> None:
        """Apply an edit, unless it repeats one that the loaded checkpoint already has."""
        history = self._driver.history
        step = self._updates_done
        if history.script_edits.is_repeat(key, step, adds_up=adds_up):
            return
        plan = history.plan_at(step, self._driver.schedules)
        self._apply_edit(plan.schedules | edit(plan.schedules, step, *args))
        history.requests_taken = plan.requests_taken
        history.script_edits.record(key, step)

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        """Follow edited schedules. An adapter whose framework cannot do so refuses here."""
        self._driver.follow(edited, self._updates_done)

    def get_last_lr(self) -> list[Any]:
        """Return each group's rate for the next update, as floats."""
        rates = self._driver.rates(max(self._updates_done, 0))
        for place, rate in self._driver.set_by_others(self._updates_done).items():
            rates[place] = rate
        return rates

    def state_dict(self) -> dict[str, Any]:
        """Return the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {self._COUNTER: self._updates_done, "lrplan": self._driver.save(self._updates_done)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        It also takes the state of one of the framework's own schedulers, if that counted updates.
        """
        if not is_our_state(state_dict):
            self._take_over(state_dict, self._optimizer_step_count())
            return
        state = self._driver.load(state_dict["lrplan"])
        self._restart(state.step, is_in_charge=state.in_charge)

    def _take_over(
        self, state: Mapping[str, Any], updates: int | None, *, trust_updates: bool = False
    ) -> None:
        """Continue from the state of one of the framework's own schedulers.

        `updates` is the optimizer's or the trainer's count, if there is one. A state that disagrees
        with it is refused, unless `trust_updates` says to continue from `updates`.
        """
        doubt = self._why_others_miscount()
        self._driver, step = take_over(
            self._driver, state, self._COUNTER, updates, trust_updates, doubt
        )
        self._restart(step)
        self._step_is_unconfirmed = not updates

    def _why_others_miscount(self) -> str | None:
        """Return a reason if, in this job, the framework's own schedulers do not count updates."""
        return None
