"""Each parameter group's ratio: the number that its schedule is multiplied by."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lrplan.core._arguments import rate
from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._numbers import rate_label
from lrplan.core._schedule import Schedule
from lrplan.scheduler._hyperparameters import remember_initial, schedule_name_for

_LEAST_RATIO = 0.01
"""Beside a group at 1.0, a number below this is taken for a rate, and not for a ratio."""


class ScriptGroup(NamedTuple):
    """A parameter group as the user's script set it up. Pickles hold these fields by name."""

    optimizer: int
    """The index of its optimizer."""
    schedule: str
    """The name of the schedule that it follows."""
    rate: float
    scale: float
    """Its `lr_scale` or `lr_mult`."""
    default: bool
    """Whether nobody set the rate, so that it is the default of the optimizer's class."""


def read_groups(optimizers: Sequence[Any], schedules: Mapping[str, Schedule]) -> list[ScriptGroup]:
    """Read the groups of all optimizers, in order."""
    found: list[ScriptGroup] = []
    for index, optimizer in enumerate(optimizers):
        default = _default_rate(optimizer)
        for group in optimizer.param_groups:
            if group.get("lr") is None:
                raise ScheduleError(
                    "The optimizer has lr=None, so there is no rate to set. Give it one. "
                    "Adafactor then also needs relative_step=False and warmup_init=False."
                )
            scheduled = "initial_lr" in group
            base = remember_initial(group, "lr")
            name = schedule_name_for(schedules, len(found), group)
            key = next((key for key in ("lr_scale", "lr_mult") if group.get(key) is not None), None)
            scale = rate(key, group[key]) if key else 1.0
            # By identity: a user who writes lr=1e-3 has set it, though that equals the default.
            # Loading a state loses the identity, and leaves only the value to go by.
            is_default = base is default or (scheduled and base == default)
            found.append(ScriptGroup(index, name, base, scale, is_default))
    return found


def _default_rate(optimizer: Any) -> object:
    """Give the rate of an optimizer that was built without one, or None."""
    while hasattr(getattr(optimizer, "optimizer", None), "param_groups"):
        optimizer = optimizer.optimizer
    own = getattr(optimizer, "defaults", {}).get("lr")
    for kind in type(optimizer).__mro__:
        init = vars(kind).get("__init__")
        positional = getattr(init, "__defaults__", None) or ()
        keywords = getattr(init, "__kwdefaults__", None) or {}
        if any(own is default for default in (*positional, *keywords.values())):
            return own
    return None


def recover_script_rate(optimizer: Any) -> None:
    """Set `initial_lr` to the script's rate, after a checkpoint has overwritten the groups.

    Loading leaves `optimizer.defaults` alone, so the rate is still there if all groups share it.
    """
    groups, stated = optimizer.param_groups, optimizer.defaults.get("lr")
    rates = {float(group.get("initial_lr", group["lr"] or 0)) for group in groups}
    placeholder = not isinstance(stated, float) or stated == 1 or _default_rate(optimizer)
    if len(rates) == 1 and not placeholder:
        for group in groups:
            group["initial_lr"] = stated
    elif "initial_lr" not in groups[0] and rates != {stated}:
        raise ScheduleError(
            "The schedule has no peak, and the optimizer's rates are those of a checkpoint, which "
            "may have decayed. Build the scheduler before loading the optimizer, or give a peak."
        )


def _scale(group: ScriptGroup, groups: Sequence[ScriptGroup]) -> float:
    """Give a group's `lr_scale`, or 1 if its optimizer's rates differ, and so include it."""
    equal = all(other.rate == group.rate for other in groups if other.optimizer == group.optimizer)
    return group.scale if equal else 1.0


def initial_ratios(groups: Sequence[ScriptGroup], schedules: Mapping[str, Schedule]) -> list[float]:
    """Give the ratios of the groups that a run starts with."""
    top = max(group.rate for group in groups)
    scaled = any(group.scale != 1 for group in groups)
    ratios = []
    for group in groups:
        scale = _scale(group, groups) if scaled else 1.0
        if schedules[group.schedule].relative:
            ratios.append(group.rate * scale)
        elif group.schedule == "lr":
            ratios.append(scale * (group.rate / top if top else 1))
        else:  # It has a schedule of its own, with a peak.
            ratios.append(1.0)
    return ratios


def reference_rate(groups: Sequence[ScriptGroup], main: Schedule) -> float:
    """Give the rate that a group added later must have in order to get a ratio of 1."""
    top = max(groups, key=lambda group: group.rate)
    return main.peak if top.default else top.rate


def added_group_ratio(
    group: ScriptGroup, groups: Sequence[ScriptGroup], schedule: Schedule, reference: float
) -> float:
    """Give the ratio of a group that is added during a run."""
    scale = _scale(group, groups)
    if schedule.relative:
        return group.rate * scale
    if group.schedule != "lr":
        return 1.0
    if reference == 1 and group.rate < _LEAST_RATIO:
        reference = schedule.peak
    unstated = not reference or (group.default and any(g.default for g in groups if g is not group))
    return scale * (1.0 if unstated else group.rate / reference)


def check_rates(groups: Sequence[ScriptGroup], schedules: Mapping[str, Schedule]) -> None:
    """Refuse group rates that leave open what the user means to train at."""
    top = max(group.rate for group in groups)
    if not top and any(schedules[group.schedule].relative for group in groups):
        raise ScheduleError(
            "The schedule has no peak and the optimizer's rate is 0, so nothing would train. "
            "Give the optimizer its rate, or the schedule a peak."
        )
    shared = schedules.get("lr")
    if not shared or shared.relative or top == 1 or math.isclose(shared.peak, top, rel_tol=1e-6):
        return
    for index, group in enumerate(groups):
        placeholder = group.default or group.rate in (0, 1)
        if not placeholder and math.isclose(group.rate, shared.peak, rel_tol=1e-6):
            highest = rate_label(top, digits=6)
            raise ScheduleError(
                f"{brief(shared, 100)} peaks at the rate of group {index}, but a peak is for the "
                f"highest group, at {highest}. Every rate would be divided by "
                f"{top / shared.peak:.4g}. To train at the rates that are set, leave the peak out, "
                f"as in cosine(warmup=...), or make it {highest}. To divide them, do so in the "
                "optimizer."
            )
