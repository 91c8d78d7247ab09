"""Applying one edit to all of a scheduler's schedules."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lrplan.core import (
    SCHEDULE_OPTIONS,
    Call,
    Schedule,
    ScheduleError,
    call_of,
    from_json,
    one_of,
    position_at,
    trainable_curve,
    with_options,
    write_text,
)
from lrplan.scheduler._hyperparameters import RateSchedules, is_rate, last_to_end, schedules_by_name

Position = int | str
"""A step, or an amount of data such as "5B tokens"."""


def extend_all(
    schedules: Mapping[str, Schedule], at: Position, total: float | str
) -> dict[str, Schedule]:
    """Extend the learning rates, and each other schedule that ends when they do.

    A group that has ended before the run's end stays as it is.
    """
    main = last_to_end(schedules)
    old_total = next(iter(schedules.values())).total
    step = main.step_at(at)
    rates = {name: s for name, s in schedules.items() if is_rate(name)}
    running = {name: s for name, s in rates.items() if main.total and (s.total or 0) > step}
    edited = {name: s.extend(at, total) for name, s in (running or rates).items()}
    end = total
    if str(total).rstrip().endswith("%"):
        first = next(iter(edited.values()))
        end = position_at(first, first.total or 0)
    for name, schedule in schedules.items():
        if not is_rate(name) and schedule.total == old_total:
            with contextlib.suppress(ScheduleError):  # It has stopped changing, so it can stay.
                edited[name] = Schedule(call_of(schedule).then("extend", (at, end), {}))
    return edited


def cool_down_all(
    schedules: Mapping[str, Schedule],
    at: Position,
    over: float | str,
    floor: float | str = 0,
    shape: str = "linear",
) -> dict[str, Schedule]:
    """Add a cooldown to every learning rate."""
    return {n: s.cooldown(at, over, floor, shape) for n, s in schedules.items() if is_rate(n)}


def scale_all(
    schedules: Mapping[str, Schedule], at: Position, by: float, blend: float | str = 0
) -> dict[str, Schedule]:
    """Multiply every learning rate."""
    return {n: s.scale(at, by, blend) for n, s in schedules.items() if is_rate(n)}


def switch_all(
    schedules: Mapping[str, Schedule], at: Position, to: RateSchedules, blend: float | str = 0
) -> dict[str, Schedule]:
    """Switch every learning rate to one schedule, or each group's to its own."""
    targets = _one_for_each(schedules, "to", to)
    return {name: schedules[name].switch(at, each, blend) for name, each in targets.items()}


def begin_stage_of_all(
    schedules: Mapping[str, Schedule], at: Position, stage: RateSchedules
) -> dict[str, Schedule]:
    """Begin one new stage in every learning rate, or in each group its own."""
    stages = _one_for_each(schedules, "stage", stage)
    return {name: schedules[name].new_stage(at, each) for name, each in stages.items()}


def _one_for_each(
    schedules: Mapping[str, Schedule], option: str, given: RateSchedules
) -> dict[str, Schedule]:
    """Return the new schedule for each learning rate, from one for all or one for each."""
    names = [*filter(is_rate, schedules)]
    targets = schedules_by_name(given)
    if "lr" not in targets and targets.keys() != set(names):
        raise ScheduleError(
            f"The scheduler follows {', '.join(names)}, but `{option}` has {', '.join(targets)}. "
            "Give one schedule, or one for each of those."
        )
    return {name: targets.get(name) or targets["lr"] for name in names}


def require_in_time(
    schedules: Mapping[str, Schedule], edited: Mapping[str, Schedule], limit: int | None
) -> None:
    """Refuse an edit that moves the end beyond the length that a trainer has fixed."""
    old_total = last_to_end(schedules).total or 0
    total = last_to_end({**schedules, **edited}).total or 0
    if limit and total > max(limit, old_total):
        raise ScheduleError(
            f"The schedule would end at step {total}, but the trainer has fixed its length at "
            f"{limit}. Nothing was changed. Resume from a checkpoint with max_steps={total}, or as "
            'many epochs, and on_change="continue". Or make an edit that ends in time.'
        )


class Edit(NamedTuple):
    """An edit as data, without its step. An option that is a schedule is held as its JSON."""

    name: str
    options: dict[str, Any]

    def applied(
        self, schedules: Mapping[str, Schedule], at: Position
    ) -> tuple[dict[str, Schedule], list[str]]:
        """Return the edited schedules, and the texts of the edit's warnings."""
        edit = _EDITS[one_of(*_EDITS)("edit", self.name)]
        options = self._arguments()
        try:
            inspect.signature(edit).bind(schedules, at, **options)
        except TypeError as error:
            raise ScheduleError(f"The request for {self.name} is not whole: {error}.") from None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            edited = edit(schedules, at, **options)
        for schedule in edited.values():
            trainable_curve(schedule)
        return edited, [*dict.fromkeys(str(each.message) for each in caught)]

    def _arguments(self) -> dict[str, Any]:
        schedule = SCHEDULE_OPTIONS.get(self.name)
        return {key: from_json(v) if key == schedule else v for key, v in self.options.items()}

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self._arguments().items())
        return f"{self.name}({options[:500]})"


_EDITS: dict[str, Callable[..., dict[str, Schedule]]] = {
    "cooldown": cool_down_all,
    "extend": extend_all,
    "new_stage": begin_stage_of_all,
    "scale": scale_all,
    "switch": switch_all,
}


def edit_key(edit: str, *to: Schedule, **options: Any) -> str:
    """Return a text that identifies an edit. It omits the step, which differs at each restart."""
    inputs: list[tuple[Call, ...]] = [(call_of(schedule),) for schedule in to] or [()]
    return ", ".join(write_text(Call.make(edit, of, (), {"at": 0, **options})) for of in inputs)


def last_edit_key(schedule: Schedule) -> list[str]:
    """List the key of a schedule's last edit, if it has one. Version 1 of the state had no keys."""
    call = call_of(schedule)
    return [write_text(with_options(call.of[-1], {"at": 0}))] if call.name == "edited" else []
