"""The part of a scheduler that works on any optimizer with `param_groups`, in any framework."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.core import (
    ON_CHANGE,
    Const,
    Plateau,
    Schedule,
    ScheduleError,
    as_plateau,
    constant,
    continue_smoothly,
    curve_of,
    floor_of,
    function_of,
    one_of,
    trainable_curve,
)
from lrplan.scheduler import _groups
from lrplan.scheduler._edits import last_edit_key
from lrplan.scheduler._history import EditHistory, ScriptEdits
from lrplan.scheduler._hyperparameters import (
    RateSchedules,
    check_settable,
    collect_schedules,
    fill_or_replace,
    has_setting,
    is_rate,
    last_to_end,
    remember_initial,
    schedule_name_for,
    whole_run,
    write_setting,
)
from lrplan.scheduler._rates import FillTensors, GroupRates, Slot, fill_each
from lrplan.scheduler._resume import as_the_script_built, resume_state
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


def varies(schedule: Schedule) -> bool:
    """Return whether a schedule's value depends on the step."""
    return not isinstance(curve_of(schedule).node, Const)


class Driver:
    """Holds the schedules of one or more optimizers, and sets their groups' values from them.

    The scheduler that owns a driver counts the steps. The driver keeps the schedules and groups as
    the script built them, beside those that the run follows. Edits and loads change only the
    latter, and a load compares the two.
    """

    groups: GroupRates
    fill_tensors: FillTensors = staticmethod(fill_each)
    """Writes numbers into tensors. An adapter may set a faster way."""
    pickled_step = 0
    """The step that a pickle holds. The scheduler sets it, as it is being pickled."""
    loop_length: int | None = None
    """The largest number of updates that the job's loop can make, if that is known."""
    may_be_built_after_a_load = True
    """Whether the groups may already have held a checkpoint's rates when the driver was built."""
    end_is_watched = False
    """Whether the job's loop reads `scheduler.finished`."""

    def __init__(
        self,
        optimizer: Any,
        rates: RateSchedules,
        hyperparameters: Mapping[str, Any],
        plateau: Plateau | None,
        on_change: str,
    ) -> None:
        self._set_optimizers(optimizer if isinstance(optimizer, (list, tuple)) else [optimizer])
        self.on_change = one_of(*ON_CHANGE)("on_change", on_change)
        self._hyperparameters = hyperparameters
        groups = self._optimizer.param_groups
        self._script_schedules = collect_schedules(rates, hyperparameters, groups)
        self._script_groups = _groups.read_groups(self._optimizers, self._script_schedules)
        self.plateau = None if plateau is None else as_plateau(plateau)
        self.history = EditHistory()
        self._start_run()

    def _set_optimizers(self, optimizers: Sequence[Any]) -> None:
        self._optimizers = list(optimizers)
        self._optimizer = _OptimizerList(optimizers) if optimizers[1:] else optimizers[0]

    def _start_run(self) -> None:
        """Follow the script's schedules and rates, with no edits."""
        schedules = self._script_schedules
        groups = self._script_groups
        _groups.check_rates(groups, schedules)
        self._initial_schedules = self.schedules = schedules
        self.plateau = self.plateau or self.main.plateau
        self._reference = _groups.reference_rate(groups, self.main)
        ratios = _groups.initial_ratios(groups, schedules)
        parts = zip(ratios, self._follow_weight_decay(), groups, strict=False)
        self.groups = GroupRates(
            Group(ratio, decays, group.optimizer, initial_ratio=ratio, stated=group.stated)
            for ratio, decays, group in parts
        )
        self.history.script_edits = ScriptEdits()
        self._bind()

    @property
    def main(self) -> Schedule:
        """The learning-rate schedule, or the first of several."""
        return next(iter(self.schedules.values()))

    @property
    def end(self) -> float:
        """The step by which every group's schedule has ended, or infinity."""
        return last_to_end(self.schedules).total or math.inf

    @property
    def first_end(self) -> float:
        """The step at which the run was to end before any edit."""
        return last_to_end(self._initial_schedules).total or math.inf

    @property
    def end_moved(self) -> bool:
        """Whether an edit has moved the end of the run."""
        return self.end != self.first_end

    @property
    def varies(self) -> bool:
        """Whether any value depends on the step."""
        return any(map(varies, self.schedules.values()))

    @property
    def fading(self) -> bool:
        """Whether a group is on its way to another ratio, after `on_change="continue"`."""
        return any(group.fade for group in self.groups.saved)

    def with_schedules(self, rates: RateSchedules) -> Driver:
        """Return a driver that starts again, with other schedules and the script's group rates."""
        driver = copy.copy(self)
        groups = self._optimizer.param_groups
        driver._script_schedules = collect_schedules(rates, self._hyperparameters, groups)
        driver._start_run()
        return driver

    def with_base_rates(self, bases: list[float]) -> Driver:
        """Return a copy. If all ratios are 1, it takes those of another scheduler's `base_lrs`."""
        driver = copy.copy(self)
        saved = self.groups.saved
        are_equal = "lr" in self.schedules and {group.ratio for group in saved} == {1}
        if are_equal and not self.main.relative and len(bases) == len(saved) and any(bases):
            driver._reference = max(bases)
            pairs = zip(bases, saved, strict=True)
            driver.groups = GroupRates(
                replace(each, ratio=base / max(bases)) for base, each in pairs
            )
        return driver

    def continue_from(self, rates: list[float], step: int) -> None:
        """Start from `rates` at `step`, and blend into the planned rates by the end of the run."""
        slots = self._bound().slots
        if len(rates) != len(slots) or all(map(math.isclose, rates, self.rates(step))):
            return
        names = self._schedule_names()
        blended = {}
        for name, slot, rate in zip(names, slots, rates, strict=True):
            plan = self.schedules[name]
            if name not in blended and slot.ratio:
                level = constant(None if plan.relative else 1) * (rate / slot.ratio)
                past = level.over(whole_run(plan))
                blended[name] = continue_smoothly(past, past, plan, step)
        self._replace_schedules(blended)
        end = self.main.total or step + step // 10 + 1
        for slot, rate in zip(self.groups.slots, rates, strict=True):
            value = slot.curve(step)
            if value and not math.isclose(rate, value * slot.ratio):
                saved = self.groups.saved
                saved[slot.index] = replace(saved[slot.index], fade=(rate / value, step, end))

    def follow(self, edited: Mapping[str, Schedule], step: int) -> None:
        """Follow edited schedules, in place of those with the same names, from this update on."""
        end = self.end
        jumps = step >= 0 and any(s(step) != self.schedules[n](step) for n, s in edited.items())
        if jumps:
            self.keep_outside_rates(step)
        self._replace_schedules(edited)
        if jumps:
            self.write(step)
        self.history.note_edit(moves_end=self.end != end)

    def _replace_schedules(self, edited: Mapping[str, Schedule]) -> None:
        for schedule in edited.values():
            trainable_curve(schedule)
        self.schedules = {**self.schedules, **edited}
        self._bind()

    def _follow_weight_decay(self) -> list[bool]:
        """Return which groups follow the weight decay. A 0 exempts one, unless all have 0."""
        groups = self._optimizer.param_groups
        name = "weight_decay"
        if name not in self.schedules:
            return [False] * len(groups)
        starts = [has_setting(group, name) and remember_initial(group, name) for group in groups]
        return [bool(start) or not any(starts[: len(self._script_groups)]) for start in starts]

    def _bound(self) -> GroupRates:
        """Return the groups, which a load or the script may have replaced or added to."""
        if not self.groups.is_bound():
            self._bind()
        return self.groups

    def _bind(self) -> None:
        """Pair each of the optimizers' groups with its ratio and curve, and adopt any new group."""
        present = _groups.read_groups(self._optimizers, self.schedules)
        saved = self.groups.saved
        unmatched: dict[int, list[int]] = defaultdict(list)
        for index, known in reversed([*enumerate(saved)]):
            unmatched[known.optimizer].append(index)
        curves = {
            name: self._rate_function(s) for name, s in self.schedules.items() if is_rate(name)
        }
        slots = []
        live = zip(self._optimizer.param_groups, present, self._follow_weight_decay(), strict=True)
        for group, script, decays in live:
            schedule = self.schedules[script.schedule]
            if not unmatched[script.optimizer]:
                ratio = _groups.added_group_ratio(script, present, schedule, self._reference)
                unmatched[script.optimizer].append(len(saved))
                saved.append(Group(ratio, decays, script.optimizer))
            index = unmatched[script.optimizer].pop()
            slots.append(Slot(group, index, curves[script.schedule], schedule.peak))
        self.groups.bind(self._optimizers, slots, rates_only=len(curves) == len(self.schedules))

    def _rate_function(self, schedule: Schedule) -> Callable[[int], float]:
        if self.plateau is None:
            return function_of(schedule)
        floor_of(schedule, self.plateau.floor)  # Refuse a bad floor now, and not at the first cut.
        return partial(self.plateau.value, schedule)

    def _schedule_names(self) -> list[str]:
        groups = enumerate(self._optimizer.param_groups)
        return [schedule_name_for(self.schedules, index, group) for index, group in groups]

    def group_schedules(self) -> list[tuple[Schedule, float]]:
        """Return each group's learning-rate schedule, and its ratio to that."""
        pairs = zip(self._schedule_names(), self._bound().slots, strict=True)
        return [(self.schedules[name], slot.ratio) for name, slot in pairs]

    def rates(self, step: int) -> list[float]:
        """Return each group's planned learning rate at a step."""
        return self._bound().planned(step)

    def current_rates(self) -> list[float]:
        """Return the rates that the groups hold."""
        return [float(group["lr"]) for group in self._optimizer.param_groups]

    def two_readings(self, rates: list[float]) -> str | None:
        """Return an error message if taking `rates` as the base rates would give another run."""
        return _groups.two_readings(self._script_groups, rates, self.schedules)

    def measure_added_groups_against(self, rates: list[float]) -> None:
        """If the highest of `rates` is the schedule's peak, make it the reference rate."""
        if not self.main.relative and math.isclose(max(rates), self.main.peak, rel_tol=1e-6):
            self._reference = max(rates)

    def set_by_others(self, step: int) -> dict[int, float]:
        """Return the rates that other code has set, by the index of their group."""
        return self._bound().set_by_others(step) if step >= 0 else {}

    def keep_outside_rates(self, step: int, *, as_peaks: bool = False) -> bool:
        """Continue from any rates that other code has set, and return whether there are any."""
        if rates := self.set_by_others(step):
            self.groups.keep(rates, step, as_peaks=as_peaks)
        return bool(rates)

    def keep_outside_rates_for_seek(self, now: int, target: int, *, is_resume: bool) -> None:
        """Continue from the rates that other code has set, before the clock jumps to `target`.

        In a resume they are the rates of `target`, and otherwise those of `now`. A rate that the
        plan has at `target` anyway changes nothing.
        """
        if rates := self.set_by_others(now):
            planned = self.rates(target)
            changed = {at: r for at, r in rates.items() if not math.isclose(r, planned[at])}
            self.groups.keep(changed, target if is_resume else now)

    def keep_current_rate(self, place: int, step: int) -> None:
        """Make the group at index `place` continue from the rate that it holds now."""
        self._bound().keep({place: self.current_rates()[place]}, step)

    def put_back(self, rates: list[float] | None) -> None:
        """Set rates as other code would, so that the schedule continues from them."""
        for group, rate in zip(self._optimizer.param_groups, rates or (), strict=False):
            group["lr"] = fill_or_replace(group["lr"], rate)

    def write(self, step: int, places: list[int] | None = None) -> None:
        """Set the values for an update. With `places`, only those groups get their rate."""
        groups = self._bound()
        groups.write(step, self.fill_tensors, places)
        for name, schedule in self.schedules.items():
            if not is_rate(name):
                value = schedule(step)
                for slot in groups.slots:
                    if name != "weight_decay" or groups.saved[slot.index].decays:
                        write_setting(slot.group, name, value, schedule.relative)

    def observe(self, metric: float, step: int) -> None:
        """Pass a metric to the plateau, and apply a cut at once."""
        if self.plateau is None:
            raise ScheduleError(
                "There is no plateau to observe for. Pass plateau=lrplan.Plateau(...)."
            )
        self.keep_outside_rates(step)
        if self.plateau.observe(metric, self.main, step):
            self.write(step)

    def save(self, step: int) -> str:
        """Return the state at a step as versioned JSON, with any rate that other code has set."""
        plan = self.history.plan_at(step, self.schedules)
        return State(
            step=step,
            initial_schedules=self._initial_schedules,
            schedules=plan.schedules,
            reference=self._reference,
            groups=self._bound().going_on_from(self.set_by_others(step), step),
            plateau=self.plateau.state_dict() if self.plateau else None,
            in_charge=step >= 0,
            edit_keys=self.history.script_edits.to_save(),
            run_id=self.history.run_id,
            requests_taken=plan.requests_taken,
            unhurried_end=plan.unhurried_end,
        ).to_json()

    def load(self, text: str) -> State:
        """Continue a saved run. On an error, nothing has changed."""
        groups = self._optimizer.param_groups
        script = self._script_schedules
        state = State.from_json(text)
        script_groups = self._script_groups
        if self.may_be_built_after_a_load:
            script_groups = as_the_script_built(script_groups, state)
        state = resume_state(state, script, script_groups, self.on_change)
        for index, group in enumerate(groups):
            schedule_name_for(state.schedules, index, group)
        for name in state.schedules.keys() - script.keys():
            check_settable(name, groups)
        self.plateau = self._resumed_plateau(state)
        self._take_state(state)
        self._bind()
        groups_as_found = zip(self.groups.slots, self._script_groups, script_groups, strict=False)
        for slot, was, built in groups_as_found:
            if built.rate != was.rate:
                slot.group["initial_lr"] = built.rate
        self._script_groups = script_groups
        if "weight_decay" in script:  # The script, not the checkpoint, says which are exempt.
            saved = self.groups.saved
            for slot, decays in zip(self.groups.slots, self._follow_weight_decay(), strict=True):
                saved[slot.index] = replace(saved[slot.index], decays=decays)
        return state

    def _resumed_plateau(self, state: State) -> Plateau | None:
        """Return a copy of the run's plateau, with the saved cuts."""
        plateau = copy.copy(self.plateau) or next(iter(state.schedules.values())).plateau
        if plateau:
            plateau.load_state_dict(state.plateau or Plateau().state_dict())
        elif state.plateau and state.plateau.get("scale") != 1 and self.on_change != "new":
            raise ScheduleError(
                "The saved run had plateau cuts, but this scheduler has no plateau. Pass "
                'plateau=lrplan.Plateau(...) to keep them, or on_change="new" to undo them.'
            )
        return plateau

    def _take_state(self, state: State) -> None:
        self.history.load(state)
        self._initial_schedules = state.initial_schedules
        self.schedules = state.schedules
        self._reference = state.reference
        self.groups = GroupRates(state.groups)
        self.pickled_step = state.step

    def __copy__(self) -> Driver:
        driver = object.__new__(Driver)
        vars(driver).update(vars(self))
        driver.groups = GroupRates(self.groups.saved)
        driver.history = copy.copy(self.history)
        return driver

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the versioned state, and the script's arguments, which a later `load` needs."""
        return {
            "state": self.save(self.pickled_step),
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
        self.plateau = pickled["plateau"]
        self.on_change = pickled["on_change"]
        self.loop_length = pickled.get("loop_length")
        self.history = EditHistory()
        self._take_state(State.from_json(pickled["state"]))


def _upgrade_pickle(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert a pickle of the first release, which held the driver's attributes, and no step."""
    optimizers = [fields["_optimizer"]]
    schedules = fields["schedules"]
    original = fields["_founding_groups"]
    groups = [
        Group(group.ratio, group.decays, initial_ratio=group.ratio if index < original else None)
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
