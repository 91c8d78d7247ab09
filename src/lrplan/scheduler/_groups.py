"""Each parameter group's ratio: the number that its schedule is multiplied by."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from lrplan.core import Schedule, ScheduleError, brief, rate, rate_label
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
    """Whether the rate is the default of the optimizer's class, so that nobody may have set it."""
    stated: float | None = None
    """The `lr` that the script passed to its optimizer."""


def read_groups(optimizers: Sequence[Any], schedules: Mapping[str, Schedule]) -> list[ScriptGroup]:
    """Read the groups of all optimizers, in order."""
    found: list[ScriptGroup] = []
    for index, optimizer in enumerate(optimizers):
        stated = stated_rate(optimizer)
        is_default = has_default_rate(optimizer)
        for group in optimizer.param_groups:
            if group.get("lr") is None:
                raise ScheduleError(
                    "The optimizer has lr=None, so there is no rate to set. Give it one. "
                    "Adafactor then also needs relative_step=False and warmup_init=False."
                )
            base = remember_initial(group, "lr")
            name = schedule_name_for(schedules, len(found), group)
            key = next((key for key in ("lr_scale", "lr_mult") if group.get(key) is not None), None)
            scale = rate(key, group[key]) if key else 1.0
            found.append(
                ScriptGroup(index, name, base, scale, is_default and base == stated, stated)
            )
    return found


def stated_rate(optimizer: Any) -> float | None:
    """Return the `lr` that an optimizer was built with, if that is a plain number."""
    stated = getattr(_innermost(optimizer), "defaults", {}).get("lr")
    return float(stated) if isinstance(stated, (int, float)) else None


def has_default_rate(optimizer: Any) -> bool:
    """Return whether an optimizer was built with the default rate of its class."""
    stated = stated_rate(optimizer)
    return stated is not None and stated == _default_rate_of(type(_innermost(optimizer)))  # type: ignore[arg-type]


def _innermost(optimizer: Any) -> Any:
    while hasattr(getattr(optimizer, "optimizer", None), "param_groups"):
        optimizer = optimizer.optimizer
    return optimizer


@cache
def _default_rate_of(kind: type) -> object:
    for each in kind.__mro__:
        constructor = vars(each).get("__init__")
        if inspect.isfunction(constructor) and "lr" in inspect.signature(constructor).parameters:
            return inspect.signature(constructor).parameters["lr"].default
    return None


def _scale(group: ScriptGroup, groups: Sequence[ScriptGroup]) -> float:
    """Return a group's `lr_scale`. If its optimizer's rates differ they include it, so return 1."""
    equal = all(other.rate == group.rate for other in groups if other.optimizer == group.optimizer)
    return group.scale if equal else 1.0


def initial_ratios(groups: Sequence[ScriptGroup], schedules: Mapping[str, Schedule]) -> list[float]:
    """Return the ratios of the groups that a run starts with."""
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
    """Return the rate that a group added later must have in order to get a ratio of 1."""
    top = max(groups, key=lambda group: group.rate)
    return main.peak if top.default else top.rate


def added_group_ratio(
    group: ScriptGroup, groups: Sequence[ScriptGroup], schedule: Schedule, reference: float
) -> float:
    """Return the ratio of a group that is added during a run."""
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
    """Refuse group rates that are all 0, or that the schedule's peak makes ambiguous."""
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
        if group.rate not in (0, 1) and math.isclose(group.rate, shared.peak, rel_tol=1e-6):
            highest = rate_label(top, digits=6)
            raise ScheduleError(
                f"{brief(shared, 100)} peaks at the rate of group {index}, but a peak is for the "
                f"highest group, at {highest}. Every rate would be divided by "
                f"{top / shared.peak:.4g}. To train at the rates that are set, leave the peak out, "
                f"as in cosine(warmup=...), or make it {highest}. To divide them, do so in the "
                "optimizer."
            )
    own = [(index, group) for index, group in enumerate(groups) if 0 < group.rate < top]
    if own and all(group.default for group in groups if group.rate == top):
        index, group = own[0]
        raise ScheduleError(
            f"Group {index} has a rate of {rate_label(group.rate, digits=6)}, and the highest is "
            f"at the optimizer's default of {rate_label(top)}. Under {brief(shared, 100)}, it "
            f"could peak at its own rate, or keep its ratio and peak at "
            f"{rate_label(shared.peak * group.rate / top, digits=6)}. Give each group the rate "
            "that it should peak at, and leave the peak out, as in cosine(warmup=...)."
        )


def two_readings(
    groups: Sequence[ScriptGroup], rates: Sequence[float], schedules: Mapping[str, Schedule]
) -> str | None:
    """Return an error message if starting from `rates` and from `initial_lr` give different runs.

    A rate of 0 is ignored. It is where an earlier schedule ended, and no rate to start from.
    """
    now = [
        group._replace(rate=rate or group.rate) for group, rate in zip(groups, rates, strict=True)
    ]
    ratios = zip(initial_ratios(groups, schedules), initial_ratios(now, schedules), strict=True)
    differing = [at for at, pair in enumerate(ratios) if not math.isclose(*pair, rel_tol=1e-6)]
    if not differing:
        return None
    index = next((at for at in differing if now[at].rate != groups[at].rate), differing[0])
    return (
        f"Group {index} had lr={rate_label(now[index].rate, digits=6)} when the scheduler was "
        f"built, but initial_lr={rate_label(groups[index].rate, digits=6)} from an earlier one, so "
        "a new stage could start from either. Before you build the scheduler, set both to the "
        "rate that you mean, in every group."
    )
