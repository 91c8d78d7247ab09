"""Keeping count of each optimizer's updates, and of the steps of its schedulers."""

from __future__ import annotations

import math
import weakref
from typing import Any

from ._schedulers import (
    Groups,
    MethodCall,
    SchedulerWatcher,
    groups_of,
    moving_methods,
    name_of,
    planned_steps,
    position_of,
)
from ._trainers import TrainerRun
from ._updates import counted_updates, main_group

_OWN_SCALING = ("scheduled_lr", "d_coef", "relative_step")
"""Keys in the groups of schedule-free optimizers, Prodigy and Adafactor."""


class SchedulerTally:
    """What the job has done with one scheduler. It outlives the scheduler."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = weakref.ref(scheduler)
        self.name = name_of(scheduler)
        self.planned = planned_steps(scheduler)
        self.first_position = position_of(scheduler) or 0
        self.position: float = self.first_position
        self.steps = 0
        self.updates_at_last_step = 0
        self.counts_batches = False
        """Whether it is stepped for each of the batches that one update accumulates."""
        self._passes_at_last_step = 0
        self.methods = moving_methods(scheduler)
        self._first_rate = None
        if vars(scheduler).get("lr_lambdas"):
            self._first_rate = float(scheduler.get_last_lr()[0])

    def count(self, call: MethodCall, updates: int, backward_passes: int) -> None:
        """Count a step. `updates` and `backward_passes` are the job's counts at that moment."""
        if self.steps and updates == self.updates_at_last_step:
            self.counts_batches |= backward_passes != self._passes_at_last_step
        self._passes_at_last_step = backward_passes
        self.steps += 1
        self.updates_at_last_step = updates
        position = position_of(call.scheduler)
        if position is None:  # timm's schedulers are told where they are.
            position = call.count_given
        self.position = position if isinstance(position, (int, float)) else self.steps

    def catch_up(self, updates: int) -> None:
        """Count the steps that the probe has made in the job's place, up to `updates` in all."""
        position = position_of(self.scheduler())
        if position is None:
            self.planned = None
        else:
            self.steps += round(position - self.position)
            self.position = position
        self.updates_at_last_step = updates

    def reads_more_than_its_step(self) -> bool:
        """Return whether a `LambdaLR` now has another rate for its first step than it had then."""
        scheduler: Any = self.scheduler()
        if self._first_rate is None or "MultiplicativeLR" in self.name:
            return False
        again = float(scheduler.base_lrs[0] * scheduler.lr_lambdas[0](self.first_position))
        return not math.isclose(again, self._first_rate, rel_tol=1e-6)


class Stage:
    """The part of a job that one optimizer trains. It begins with that optimizer's first update.

    It lets go of the groups with their optimizer, as the next stage may need the memory.
    """

    def __init__(
        self, number: int, optimizer: Any, groups: Groups, run: TrainerRun | None, loaded: bool
    ) -> None:
        self.number = number
        self.groups = groups
        self.optimizer = weakref.ref(optimizer, lambda _: setattr(self, "groups", []))
        self.trainer = run.name if run else None
        self.total = run.total if run else None
        self.updates = 0
        self.tallies: list[SchedulerTally] = []
        self.set_by_hand = False
        """Whether a rate has changed outside the calls to the schedulers."""
        self.expected_rates = rates_of(groups)
        self.group_names: list[str] = []
        self._name = type(optimizer).__name__
        self._settings: dict[str, Any] = {}
        self._start: int | None = 0
        if run:
            self._start = run.done
        elif loaded and any(optimizer.state.values()):
            count = counted_updates(optimizer)
            self._start = count - 1 if count else None

    @property
    def start(self) -> int:
        """The updates before a resume, by the optimizer's count or else by its schedulers'."""
        if self._start is not None:
            return self._start
        for tally in self.tallies:
            if tally.steps:
                return round(tally.first_position * tally.updates_at_last_step / tally.steps)
        return 0

    def catch_up(self, updates: int) -> None:
        """Count the updates that the probe has added in the job's place."""
        self._start = self.start
        self.updates += updates
        for tally in self.tallies:
            tally.catch_up(self.updates)

    def note_groups(self) -> None:
        """Remember what the report says about the groups."""
        groups = self.groups
        self.group_names = [str(group.get("name", "")) for group in groups]
        self._settings = {
            "initial_rate": float(groups[main_group(groups)].get("initial_lr") or 0),
            "scales_itself": any(groups[0].get(key) for key in _OWN_SCALING),
        }

    def check_rates(self, rates: list[float]) -> None:
        """Set `set_by_hand` if the rates are not those that the schedulers have left."""
        if rates != self.expected_rates:
            self.set_by_hand = True

    def tally_of(self, scheduler: Any) -> SchedulerTally:
        """Return the tally of one of the optimizer's schedulers, which may be new."""
        for tally in reversed(self.tallies):
            if tally.scheduler() is scheduler:
                return tally
        self.tallies.append(SchedulerTally(scheduler))
        return self.tallies[-1]

    def describe(self) -> dict[str, Any]:
        """Return the facts of a `stage` event."""
        keys = ("name", "planned", "position", "steps", "updates_at_last_step")
        return {
            "number": self.number,
            "name": self._name,
            "start": self.start,
            "trainer": self.trainer,
            "total": self.total,
            "group_names": self.group_names,
            "schedulers": [{key: getattr(each, key) for key in keys} for each in self.tallies],
            **self._settings,
        }


class Stages:
    """The stages of one process."""

    def __init__(self, schedulers: SchedulerWatcher) -> None:
        self.all: list[Stage] = []
        self._schedulers = schedulers
        self._open: dict[int, Stage] = {}

    def of_optimizer(self, optimizer: Any) -> Stage | None:
        """Return the stage that an optimizer is in, if it has made an update."""
        stage = self._open.get(id(optimizer))
        return stage if stage and stage.optimizer() is optimizer else None

    def of_scheduler(self, scheduler: Any) -> list[Stage]:
        """Return the stages whose rates a scheduler sets."""
        own = {*map(id, groups_of(scheduler))}
        return [each for each in self._open.values() if each.groups and id(each.groups[0]) in own]

    def begin(self, optimizer: Any, groups: Groups, run: TrainerRun | None, loaded: bool) -> Stage:
        """Begin the stage of an optimizer that has just made its first update."""
        stage = Stage(len(self.all), optimizer, groups, run, loaded)
        self.all.append(stage)
        self._open = {key: each for key, each in self._open.items() if each.groups}
        self._open[id(optimizer)] = stage
        self.find_schedulers()
        return stage

    def find_schedulers(self) -> None:
        """Start a tally for each scheduler that has none, because it has never been called."""
        for stage in self._open.values():
            for scheduler in self._schedulers.schedulers_of(stage.groups):
                stage.tally_of(scheduler)

    def close(self) -> None:
        """End the open stages. An optimizer that updates again begins another."""
        self._open = {}


def rates_of(groups: Groups) -> list[float]:
    """Return the rate of each group. An optimizer that chooses its own may have None there."""
    return [float(group.get("lr") or 0) for group in groups]
