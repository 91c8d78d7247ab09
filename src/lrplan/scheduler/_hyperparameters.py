"""Which schedule sets which hyperparameter, and how that is kept in a parameter group.

A scheduler holds its schedules in one dict, by the names that its saved state uses too: "lr", or
"lr[0]" or "lr['head']" for one group's own rate, and then others such as "weight_decay".
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lrplan.core import (
    Run,
    Schedule,
    ScheduleError,
    as_fraction,
    as_schedule,
    bad_value,
    brief,
    call_of,
    curve_of,
    merge_runs,
    stated_total,
    suggest,
    trainable_curve,
)

RateSchedules = Schedule | str | Sequence[Schedule | str] | Mapping[str, Schedule | str]
"""One learning-rate schedule, or one for each parameter group by its index or its name."""
ParamGroups = Sequence[dict[str, Any]]

BETAS = {"beta1": 0, "beta2": 1, "beta3": 2}
"""The index of each name in a group's `betas`."""


def is_rate(name: str) -> bool:
    """Return whether a name is that of a learning-rate schedule."""
    return name == "lr" or name.startswith("lr[")


def map_schedules(rates: Any, change: Callable[[Schedule], Schedule]) -> RateSchedules:
    """Apply a function to one schedule, or to each in a list or a dict."""
    if isinstance(rates, Mapping):
        return {name: change(as_schedule("schedule", s)) for name, s in rates.items()}
    if isinstance(rates, (list, tuple)):
        return [change(as_schedule("schedule", s)) for s in rates]
    return change(as_schedule("schedule", rates))


def schedules_by_name(rates: RateSchedules) -> dict[str, Schedule]:
    """Return the learning-rate schedules by their names, such as "lr" or "lr[0]"."""
    given: dict[str, Any] = {"lr": rates}
    if isinstance(rates, Mapping):
        given = {f"lr[{name!r}]": s for name, s in rates.items()}
    elif isinstance(rates, (list, tuple)):
        given = {f"lr[{i}]": s for i, s in enumerate(rates)}
    return {name: as_schedule(name, s) for name, s in given.items()}


def collect_schedules(
    rates: RateSchedules, hyperparameters: Mapping[str, Any], groups: ParamGroups
) -> dict[str, Schedule]:
    """Check a scheduler's arguments against the groups, and return all its schedules by name."""
    if isinstance(rates, (list, tuple)) and len(rates) > len(groups):
        raise ScheduleError(f"There are {len(rates)} schedules for {len(groups)} parameter groups.")
    schedules = schedules_by_name(rates)
    for index, group in enumerate(groups):
        schedule_name_for(schedules, index, group)
    run = whole_run(next(iter(schedules.values())))
    for name, value in _checked_hyperparameters(hyperparameters, groups).items():
        schedule = as_schedule(name, value)
        schedules[name] = schedule if schedule.total else schedule.over(run)
        starts = [initial_setting(group, name) for group in groups if has_setting(group, name)]
        if schedule.relative and not any(starts):
            raise bad_value(
                name, schedule, f"has no peak, and every group's {name} is 0. Give it a peak."
            )
        if name in BETAS and schedule.peak * (max(starts) if schedule.relative else 1) >= 1:
            raise bad_value(name, schedule, "reaches 1, where Adam divides by 0. Stay below.")
    for schedule in schedules.values():
        trainable_curve(schedule)
    return schedules


def whole_run(schedule: Schedule) -> Run:
    """Return a schedule's run, with its own total as the length if the run has none."""
    if schedule.run.length is not None:
        return schedule.run
    return merge_runs(schedule.run, Run(stated_total(call_of(schedule), curve_of(schedule))))


def _checked_hyperparameters(keywords: Mapping[str, Any], groups: ParamGroups) -> dict[str, Any]:
    """Split `betas`, drop each None, and refuse a name that is no number in the groups."""
    wanted = dict(keywords)
    for name in ("last_epoch", "last_step", "current_epoch"):
        if (step := wanted.pop(name, -1)) != -1:
            raise bad_value(
                name,
                step,
                "is not an option. Build the scheduler without it, and call seek(updates_done).",
            )
    if "betas" in wanted:
        betas = wanted.pop("betas")
        if not isinstance(betas, (list, tuple)) or len(betas) > len(BETAS):
            raise ScheduleError("betas takes a pair, such as (schedule, None). Or pass beta1=...")
        wanted |= dict(zip(BETAS, betas, strict=False))
    wanted = {name: value for name, value in wanted.items() if value is not None}
    known = _schedulable_names(groups)
    for name in wanted:
        if name not in known:
            meant = "beta1" if name == "momentum" and "beta1" in known else name
            raise ScheduleError(
                f"The optimizer has no hyperparameter {brief(name)} to schedule. ",
                suggest(meant, known),
                key=name,
            )
    return wanted


def _schedulable_names(groups: ParamGroups) -> list[str]:
    """Return the names of the numbers in the groups, apart from the rate."""
    numbers = (key for group in groups for key in group if as_fraction(group[key]) is not None)
    names = [
        key for key in dict.fromkeys(numbers) if key != "lr" and not key.startswith("initial_")
    ]
    beta_count = max(len(group.get("betas") or ()) for group in groups)
    return names + list(BETAS)[:beta_count]


def last_to_end(schedules: Mapping[str, Schedule]) -> Schedule:
    """Return the learning-rate schedule that ends last, and so ends the run."""
    rates = (schedule for name, schedule in schedules.items() if is_rate(name))
    return max(rates, key=lambda schedule: schedule.total or math.inf)


def schedule_name_for(
    schedules: Mapping[str, Schedule], index: int, group: Mapping[str, Any]
) -> str:
    """Return the name of the learning-rate schedule that a group follows."""
    for name in ("lr", f"lr[{index}]", f"lr[{group.get('name')!r}]"):
        if name in schedules:
            return name
    given = ", ".join(name for name in schedules if is_rate(name)) or "nothing"
    raise ScheduleError(
        f"Parameter group {index}, with name={brief(group.get('name'))}, has no schedule. "
        f'There is one for {given}. Give every group one, by place or by its "name".'
    )


def check_settable(name: str, groups: ParamGroups) -> None:
    """Refuse a saved schedule that would overwrite a group's entry that is not a number."""
    for group in () if is_rate(name) else groups:
        no_such_beta = 0 < len(group.get("betas") or ()) <= BETAS.get(name, -1)
        if no_such_beta or as_fraction(group.get(name, 0)) is None:
            raise ScheduleError(
                f"The saved run scheduled {brief(name)}, which is not a number in this optimizer. "
                'Pass on_change="new" to do without it.'
            )


def has_setting(group: Mapping[str, Any], name: str) -> bool:
    """Return whether a group has a hyperparameter, under its own key or in `betas`."""
    return name in group or len(group.get("betas") or ()) > BETAS.get(name, len(BETAS))


def initial_setting(group: Mapping[str, Any], name: str) -> float:
    """Return a hyperparameter as it was before any scheduler changed it."""
    return float(group.get(f"initial_{name}", setting_of(group, name)))


def remember_initial(group: dict[str, Any], name: str) -> float:
    """Return `initial_setting`, and store it in the group, as torch stores `initial_lr`."""
    return float(group.setdefault(f"initial_{name}", initial_setting(group, name)))


def write_setting(group: dict[str, Any], name: str, value: float, is_relative: bool) -> None:
    """Set a hyperparameter in a group that has it. A relative value multiplies its initial one."""
    if not has_setting(group, name):
        return
    value = value * remember_initial(group, name) if is_relative else value
    if name in group:
        group[name] = fill_or_replace(group[name], value)
    else:
        betas = list(group["betas"])
        betas[BETAS[name]] = fill_or_replace(betas[BETAS[name]], value)
        group["betas"] = tuple(betas)


def setting_of(group: Mapping[str, Any], name: str) -> Any:
    """Return a hyperparameter as a group holds it: as a number or as a tensor."""
    return group[name] if name in group else group["betas"][BETAS[name]]


def fill_or_replace(current: Any, value: float) -> Any:
    """Return a setting's new value. A tensor is filled in place, since compiled code holds it."""
    return current.fill_(value) if hasattr(current, "fill_") else value
