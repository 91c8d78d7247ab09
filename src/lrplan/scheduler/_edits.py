"""Editing all of a scheduler's schedules, and recognising an edit that a restart repeats."""

from __future__ import annotations

import contextlib
import inspect
import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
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

_log = logging.getLogger("lrplan")


def extend_all(
    schedules: Mapping[str, Schedule], at: Position, total: float | str
) -> dict[str, Schedule]:
    """Extend the learning rates, and each other schedule that ends when they do.

    A group that has ended before the run's end stays as it is.
    """
    main = last_to_end(schedules)
    old_total, step = next(iter(schedules.values())).total, main.step_at(at)
    rates = {name: s for name, s in schedules.items() if is_rate(name)}
    running = {name: s for name, s in rates.items() if main.total and (s.total or 0) > step}
    edited = {name: s.extend(at, total) for name, s in (running or rates).items()}
    end, first = total, next(iter(edited.values()))
    if str(total).rstrip().endswith("%"):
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
    """Give every learning rate a cooldown."""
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
    names, targets = [*filter(is_rate, schedules)], schedules_by_name(given)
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
    total, old = (last_to_end(each).total or 0 for each in ({**schedules, **edited}, schedules))
    if limit and total > max(limit, old):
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

    def __init__(self) -> None:
        self._start = 0
        self._expected: list[str] = []
        self._made: list[tuple[int, str]] = []
        self._asked: set[str] = set()
        """Every edit that the script has asked of this scheduler."""
        self._asked_before: frozenset[str] = frozenset()
        """Those asked before the latest load. A restarted script would have a new scheduler."""

    def after_load(self, saved: Iterable[str], start: int) -> RecentEdits:
        """Return the edits to expect once a state has been loaded."""
        loaded = RecentEdits()
        loaded._expected, loaded._start = list(saved), start
        loaded._asked, loaded._asked_before = set(self._asked), frozenset(self._asked)
        return loaded

    def to_save(self) -> list[str]:
        """List the keys that the next process has to recognise."""
        return [*(key for _, key in self._made), *self._expected]

    def is_repeat(self, key: str, step: int, *, adds_up: bool) -> bool:
        """Tell whether the loaded run has this edit already. Each is recognised once.

        An edit that `adds_up`, such as a `scale`, may well be meant twice, for two loss spikes. It
        is a repeat only right after the load, and only in a script that has been restarted.
        """
        if key not in self._expected:
            return False
        if adds_up:
            if step > self._start + 1 or key in self._asked_before:
                return False
            _log.warning(
                "lrplan: The checkpoint has %s already, so it is not made again. To make it once "
                "more, call it twice.",
                key.replace("at=0, ", ""),
            )
        self._expected.remove(key)
        self._made.append((step, key))
        self._asked.add(key)
        return True

    def record(self, key: str, step: int) -> None:
        """Remember a new edit."""
        kept = [(at, earlier) for at, earlier in self._made if at in (self._start, step)]
        self._made = [*kept, (step, key)]
        self._asked.add(key)
        if step > self._start:
            self._expected = []
