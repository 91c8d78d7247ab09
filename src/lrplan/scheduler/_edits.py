"""Editing all of a scheduler's schedules, and recognising an edit that a restart repeats."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from lrplan.core import (
    Call,
    Schedule,
    ScheduleError,
    call_of,
    duration,
    from_json,
    one_of,
    trainable_curve,
    with_options,
    write_text,
)
from lrplan.scheduler._hyperparameters import RateSchedules, is_rate, last_to_end, schedules_by_name


def extend_all(
    schedules: Mapping[str, Schedule], at: int, total: float | str
) -> dict[str, Schedule]:
    """Extend the learning rates, and each other schedule that ends when they do."""
    old_total = next(iter(schedules.values())).total
    edited = {name: s.extend(at, total) for name, s in schedules.items() if is_rate(name)}
    end = next(iter(edited.values())).total if duration(total).unit == "%" else total
    for name, schedule in schedules.items():
        if not is_rate(name) and schedule.total == old_total:
            with contextlib.suppress(ScheduleError):  # It has stopped changing, so it can stay.
                edited[name] = Schedule(call_of(schedule).then("extend", (at, end), {}))
    return edited


def cool_down_all(
    schedules: Mapping[str, Schedule],
    at: int,
    over: float | str,
    floor: float | str = 0,
    shape: str = "linear",
) -> dict[str, Schedule]:
    """Give every learning rate a cooldown."""
    return {n: s.cooldown(at, over, floor, shape) for n, s in schedules.items() if is_rate(n)}


def switch_all(
    schedules: Mapping[str, Schedule], at: int, to: RateSchedules, blend: float | str = 0
) -> dict[str, Schedule]:
    """Switch every learning rate to one schedule, or each group's to its own."""
    names, targets = [*filter(is_rate, schedules)], schedules_by_name(to)
    if "lr" not in targets and targets.keys() != set(names):
        raise ScheduleError(
            f"The scheduler follows {', '.join(names)}, but `to` has {', '.join(targets)}. "
            "Give one schedule, or one for each of those."
        )
    return {n: schedules[n].switch(at, targets.get(n) or targets["lr"], blend) for n in names}


def require_in_time(
    schedules: Mapping[str, Schedule], edited: Mapping[str, Schedule], limit: int | None
) -> None:
    """Refuse an edit that moves the end beyond the length that a trainer has fixed."""
    total, old = (last_to_end(each).total or 0 for each in ({**schedules, **edited}, schedules))
    if limit and total > max(limit, old):
        raise ScheduleError(
            f"The schedule would end at step {total}, but the trainer has fixed its length at "
            f"{limit}. Nothing was changed. Resume from a checkpoint with max_steps={total}, or as "
            'many epochs, and on_change="continue". Or make an edit that ends in time.'
        )


class Edit(NamedTuple):
    """An edit as data, without its step. A switch has the JSON of its schedule under "to"."""

    name: str
    options: dict[str, Any]

    def applied(
        self, schedules: Mapping[str, Schedule], at: int
    ) -> tuple[dict[str, Schedule], list[str]]:
        """Give the edited schedules, and what the edit warns of."""
        edit, options = _EDITS[one_of(*_EDITS)("edit", self.name)], self._arguments()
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
        return {key: from_json(v) if key == "to" else v for key, v in self.options.items()}

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self._arguments().items())
        return f"{self.name}({options[:500]})"


_EDITS: dict[str, Callable[..., dict[str, Schedule]]] = {
    "cooldown": cool_down_all,
    "extend": extend_all,
    "switch": switch_all,
}


def edit_key(edit: str, *to: Schedule, **options: Any) -> str:
    """Identify an edit by all but its step, which differs each time that a script is restarted."""
    inputs: list[tuple[Call, ...]] = [(call_of(schedule),) for schedule in to] or [()]
    return ", ".join(write_text(Call.make(edit, of, (), {"at": 0, **options})) for of in inputs)


def last_edit_key(schedule: Schedule) -> list[str]:
    """List the key of a schedule's last edit, if it has one. Version 1 of the state had no keys."""
    call = call_of(schedule)
    return [write_text(with_options(call.of[-1], {"at": 0}))] if call.name == "edited" else []


class RecentEdits:
    """The keys of the edits that a script may ask for again when it is restarted.

    A script that calls `cooldown` after loading does so at every restart, and only the first call
    may count. So the state saves the edits that were made at the step where this process started,
    and those made at the step of the latest edit.
    """

    def __init__(self, saved: Iterable[str] = (), start: int = 0) -> None:
        self._expected, self._start = list(saved), start
        self._made: list[tuple[int, str]] = []

    def to_save(self) -> list[str]:
        """List the keys that the next process has to recognise."""
        return [*(key for _, key in self._made), *self._expected]

    def is_repeat(self, key: str, step: int) -> bool:
        """Tell whether the loaded run has this edit already. Each is recognised once."""
        if key not in self._expected:
            return False
        self._expected.remove(key)
        self._made.append((step, key))
        return True

    def record(self, key: str, step: int) -> None:
        """Remember a new edit."""
        kept = [(at, earlier) for at, earlier in self._made if at in (self._start, step)]
        self._expected, self._made = [], [*kept, (step, key)]
