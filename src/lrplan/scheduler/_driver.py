"""The part of a scheduler that works on any optimizer with `param_groups`, in any framework."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.core._arguments import one_of
from lrplan.core._diagnostics import ScheduleError
from lrplan.core._nodes import Const
from lrplan.core._plateau import Plateau, as_plateau, floor_of
from lrplan.core._schedule import Schedule, curve_of, function_of, trainable_curve
from lrplan.scheduler import _groups
from lrplan.scheduler._edits import RecentEdits, last_edit_key
from lrplan.scheduler._group_writer import GroupWriter
from lrplan.scheduler._hyperparameters import (
    RateSchedules,
    check_settable,
    collect_schedules,
    has_setting,
    is_rate,
    last_to_end,
    remember_initial,
    schedule_name_for,
)
from lrplan.scheduler._resume import CHOICES, resume_state
from lrplan.scheduler._state import Group, State


class Detached:
    """Stands in for an optimizer whose rate is not set through `param_groups`."""

    def __init__(self, rate: float) -> None:
        self.param_groups = [{"lr": rate}]


class _OptimizerList:
    """Several optimizers, with their groups in one list."""

    def __init__(self, optimizers: Sequence[Any]) -> None:
        self.optimizers = optimizers

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]


class Driver(GroupWriter):
    """Holds the schedules of one or more optimizers, and each group's ratio to its schedule.

    The scheduler that owns a driver counts the steps. What the user's script asked for is kept
    beside what the run follows, since edits and loading change only the latter.
    """

    loop_length: int | None = None
    """The updates that the job's loop makes at most, if that is known."""
    end_is_watched = False
    """Whether the job's loop asks if the plan has ended."""
    run_id: str | None = None
    requests_taken: tuple[str, ...] = ()

    def __init__(
        self,
        optimizer: Any,
        rates: RateSchedules,
        hyperparameters: Mapping[str, Any],
        plateau: Plateau | None,
        on_change: str,
    ) -> None:
        self._set_optimizers(optimizer if isinstance(optimizer, (list, tuple)) else [optimizer])
        self.on_change = one_of(*CHOICES)("on_change", on_change)
        self._hyperparameters = hyperparameters
        groups = self._optimizer.param_groups
        self._script_schedules = collect_schedules(rates, hyperparameters, groups)
        self._script_groups = _groups.read_groups(self._optimizers, self._script_schedules)
        self.plateau = None if plateau is None else as_plateau(plateau)
        self._start_run()

    def _set_optimizers(self, optimizers: Sequence[Any]) -> None:
        self._optimizers = list(optimizers)
        self._optimizer = _OptimizerList(optimizers) if optimizers[1:] else optimizers[0]

    def _start_run(self) -> None:
        """Follow the script's schedules and rates, with no edits."""
        schedules, groups = self._script_schedules, self._script_groups
        _groups.check_rates(groups, schedules)
        self._first_schedules = self.schedules = schedules
        self.plateau = self.plateau or self.main.plateau
        self._reference = _groups.reference_rate(groups, self.main)
        ratios, decaying = _groups.initial_ratios(groups, schedules), self._follow_weight_decay()
        self._groups = [
            Group(ratio, decays, group.optimizer, ratio)
            for ratio, decays, group in zip(ratios, decaying, groups, strict=False)
        ]
        self.recent_edits, self._warned = RecentEdits(), False
        self._clear_caches()
        self._prepare()

    @property
    def main(self) -> Schedule:
        """The learning-rate schedule, or the first of several."""
        return next(iter(self.schedules.values()))

    @property
    def end(self) -> float:
        """The step by which every group's schedule has ended, or infinity."""
        return last_to_end(self.schedules).total or math.inf

    @property
    def end_moved(self) -> bool:
        """Whether an edit has moved the end of the run."""
        return last_to_end(self.schedules).total != last_to_end(self._first_schedules).total

    @property
    def varies(self) -> bool:
        """Whether any value depends on the step."""
        return not all(isinstance(curve_of(s).node, Const) for s in self.schedules.values())

    @property
    def fading(self) -> bool:
        """Whether a group is on its way to another ratio, after `on_change="continue"`."""
        return any(group.fade for group in self._groups)

    def with_schedules(self, rates: RateSchedules) -> Driver:
        """Give a driver that starts again, with other schedules and the script's group rates."""
        driver, groups = copy.copy(self), self._optimizer.param_groups
        driver._script_schedules = collect_schedules(rates, self._hyperparameters, groups)
        driver._start_run()
        return driver

    def with_base_rates(self, bases: list[float]) -> Driver:
        """Copy, with the ratios of another scheduler's `base_lrs` if the script's are all 1."""
        driver = copy.copy(self)
        equal = "lr" in self.schedules and {group.ratio for group in self._groups} == {1}
        if equal and not self.main.relative and len(bases) == len(self._groups) and any(bases):
            driver._reference = max(bases)
            pairs = zip(bases, self._groups, strict=True)
            driver._groups = [replace(group, ratio=base / max(bases)) for base, group in pairs]
        driver._prepare()
        return driver

    def replace_schedules(self, edited: Mapping[str, Schedule]) -> None:
        """Follow edited schedules, in place of those with the same names."""
        for schedule in edited.values():
            trainable_curve(schedule)
        self.schedules = {**self.schedules, **edited}
        self._prepare()

    def _follow_weight_decay(self) -> list[bool]:
        """Tell which groups follow a weight decay schedule. A 0 exempts one, unless all have 0."""
        groups, name = self._optimizer.param_groups, "weight_decay"
        if name not in self.schedules:
            return [False] * len(groups)
        starts = [has_setting(group, name) and remember_initial(group, name) for group in groups]
        return [bool(start) or not any(starts[: len(self._script_groups)]) for start in starts]

    def _prepare(self) -> None:
        """Take on new groups, and look up once what `write` needs at every step."""
        present = _groups.read_groups(self._optimizers, self.schedules)
        # `_groups` is in the order of joining, and may hold loaded groups that are yet to be added.
        unmatched: dict[int, list[int]] = defaultdict(list)
        for index, known in reversed([*enumerate(self._groups)]):
            unmatched[known.optimizer].append(index)
        self._saved_indices: list[int] = []
        for group, decays in zip(present, self._follow_weight_decay(), strict=True):
            if not unmatched[group.optimizer]:
                schedule = self.schedules[group.schedule]
                ratio = _groups.added_group_ratio(group, present, schedule, self._reference)
                unmatched[group.optimizer].append(len(self._groups))
                self._groups.append(Group(ratio, decays, group.optimizer))
            self._saved_indices.append(unmatched[group.optimizer].pop())
        if len(present) != len(self._ratios):
            self.forget_written()
        rates = {
            name: self._rate_function(s) for name, s in self.schedules.items() if is_rate(name)
        }
        self._live_groups = [self._groups[index] for index in self._saved_indices]
        fading = any(group.fade for group in self._live_groups)
        self._shared_rate = None if fading else rates.get("lr")
        self._group_rates = [rates[group.schedule] for group in present]
        self._ratios, self._paired_list = [group.ratio for group in self._live_groups], None
        self._other_schedules = [
            (name, s, s.relative) for name, s in self.schedules.items() if not is_rate(name)
        ]

    def _rate_function(self, schedule: Schedule) -> Callable[[int], float]:
        if self.plateau is None:
            return function_of(schedule)
        floor_of(schedule, self.plateau.floor)  # Refuse a bad floor now, and not at the first cut.
        return partial(self.plateau.value, schedule)

    def group_schedules(self) -> list[tuple[Schedule, float]]:
        """Give each group's learning-rate schedule, and its ratio to that."""
        self._prepare()
        groups = zip(self._optimizer.param_groups, self._ratios, strict=True)
        return [
            (self.schedules[schedule_name_for(self.schedules, index, group)], ratio)
            for index, (group, ratio) in enumerate(groups)
        ]

    def set_ratios(self, step: int, ratios: Mapping[int, float]) -> None:
        """Give groups, by their index, new ratios to their schedules, and write the rates."""
        for index, ratio in ratios.items():
            saved = self._saved_indices[index]
            self._groups[saved] = replace(self._groups[saved], ratio=ratio, fade=None)
        self._prepare()
        self.write(step)

    def ratio_for(self, index: int, rate: float, step: int) -> float | None:
        """Find the ratio that gives a group this rate at a step, or None if its schedule is 0."""
        self.rates(step)  # The group may be new.
        return rate / value if (value := self._group_rates[index](step)) else None

    def observe(self, metric: float, step: int) -> None:
        """Pass a metric to the plateau, and apply a cut at once."""
        if self.plateau is None:
            raise ScheduleError(
                "There is no plateau to observe for. Pass plateau=lrplan.Plateau(...)."
            )
        if self.plateau.observe(metric, self.main, step):
            self.write(step)

    def save(self, step: int) -> str:
        """Give the state at a step, as versioned JSON."""
        self._prepare()
        return State(
            step,
            self._first_schedules,
            self.schedules,
            self._reference,
            self._groups,
            self.plateau.state_dict() if self.plateau else None,
            self.in_charge(step),
            self.recent_edits.to_save(),
            run_id=self.run_id,
            requests_taken=self.requests_taken,
        ).to_json()

    def load(self, text: str) -> State:
        """Continue a saved run. On an error, nothing has changed."""
        groups, script = self._optimizer.param_groups, self._script_schedules
        state = resume_state(State.from_json(text), script, self._script_groups, self.on_change)
        for index, group in enumerate(groups):
            schedule_name_for(state.schedules, index, group)
        for name in state.schedules.keys() - script.keys():
            check_settable(name, groups)
        plateau = copy.copy(self.plateau) or next(iter(state.schedules.values())).plateau
        if plateau:
            plateau.load_state_dict(state.plateau or Plateau().state_dict())
        elif state.plateau and state.plateau.get("scale") != 1 and self.on_change != "new":
            raise ScheduleError(
                "The saved run had plateau cuts, but this scheduler has no plateau. Pass "
                'plateau=lrplan.Plateau(...) to keep them, or on_change="new" to undo them.'
            )
        self.plateau = plateau
        self._take_state(state)
        self.forget_written()
        self._prepare()
        if "weight_decay" in script:  # The script, not the checkpoint, says which are exempt.
            for index, decays in zip(self._saved_indices, self._follow_weight_decay(), strict=True):
                self._groups[index] = replace(self._groups[index], decays=decays)
            self._prepare()
        return state

    def _take_state(self, state: State) -> None:
        self._step, self.recent_edits = state.step, RecentEdits(state.requests, state.step)
        self._first_schedules, self.schedules = state.began, state.schedules
        self._reference, self._groups = state.reference, list(state.groups)
        self.run_id, self.requests_taken = state.run_id, state.requests_taken

    def __copy__(self) -> Driver:
        driver = object.__new__(Driver)
        vars(driver).update(vars(self))
        driver._clear_caches()
        return driver

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the versioned state, and the script's arguments, which a later `load` needs."""
        return {
            "state": self.save(self._step),
            "optimizers": self._optimizers,
            "schedules": self._script_schedules,
            "groups": [group._asdict() for group in self._script_groups],
            "hyperparameters": self._hyperparameters,
            "plateau": self.plateau,
            "on_change": self.on_change,
            "loop_length": self.loop_length,
        }

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        # The groups are not read until the first use: the optimizer may be only half unpickled.
        pickled = pickled if "state" in pickled else _upgrade_pickle(pickled)
        self._set_optimizers(pickled["optimizers"])
        self._script_schedules = pickled["schedules"]
        self._script_groups = [_groups.ScriptGroup(**group) for group in pickled["groups"]]
        self._hyperparameters = pickled["hyperparameters"]
        self.plateau, self.on_change = pickled["plateau"], pickled["on_change"]
        self.loop_length = pickled.get("loop_length")
        self._take_state(State.from_json(pickled["state"]))
        self._clear_caches()


def _upgrade_pickle(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert a pickle of the first release, which held the driver's attributes, and no step."""
    optimizers, schedules = [fields["_optimizer"]], fields["schedules"]
    original = fields["_founding_groups"]
    groups = [
        Group(group.ratio, group.decays, began=group.ratio if index < original else None)
        for index, group in enumerate(fields["_groups"])
    ]
    edits = last_edit_key(next(iter(schedules.values())))
    state = State(0, fields["_began"], schedules, fields["_reference"], groups, None, True, edits)
    return {
        "state": state.to_json(),
        "optimizers": optimizers,
        "schedules": fields["_built"],
        "groups": [g._asdict() for g in _groups.read_groups(optimizers, schedules)[:original]],
        "hyperparameters": fields["_asked"],
        "plateau": fields["plateau"],
        "on_change": fields["_on_change"],
    }
