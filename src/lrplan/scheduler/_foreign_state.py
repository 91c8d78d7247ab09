"""Reading the state of one of the framework's own schedulers, to take over from it.

That scheduler counted its calls, which may have been one for each epoch or for each process. Its
count is taken for the number of updates only if nothing speaks against that.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from lrplan.core._arguments import rate
from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._numbers import count
from lrplan.core._schedule import curve_of
from lrplan.scheduler._driver import Driver

_SCHEDULER_KEYS = {"base_lrs", "_last_lr", "milestones"}
_LENGTHS = ("T_max", "T_0", "total_iters", "total_steps", "step_size", "milestones", "_milestones")


def saved_step(state: Any, counter: str) -> int:
    """Give the old scheduler's count."""
    if isinstance(state, Mapping) and "num_bad_epochs" in state:
        raise ScheduleError(
            "A ReduceLROnPlateau's state counts metrics, not updates. Call seek(updates_done)."
        )
    own = _part_with_counter(state, counter)
    if not (isinstance(own, Mapping) and counter in own and _SCHEDULER_KEYS & own.keys()):
        raise ScheduleError(
            f"{brief(state)} is not the state of a scheduler that lrplan knows. To continue from "
            "another kind of checkpoint, call seek(updates_done)."
        )
    return count(counter, own[counter], least=0)


def base_rates(state: Mapping[str, Any], counter: str) -> list[float]:
    """Give the old scheduler's `base_lrs`."""
    return _rates(_part_with_counter(state, counter).get("base_lrs"))


def _part_with_counter(state: Any, counter: str) -> Any:
    match state:
        case {"_schedulers": [first, *_]} if counter not in state:  # torch's ChainedScheduler
            return first
    return state


def counts_agree(step: int, updates: int) -> bool:
    """Compare a scheduler's count with its optimizer's, allowing for skipped updates.

    A count of epochs or of processes is off by a factor of 2 or more.
    """
    return step == updates or max(step, updates) < 1.5 * min(step, updates)


def miscount_message(step: int, updates: int) -> str:
    """Give the error's text for counts that do not agree."""
    return (
        f"The old scheduler is at step {step}, but its optimizer has made {updates} updates. It "
        f"may have counted epochs or processes. Call seek({updates}) instead of loading its state."
    )


def describe_jump(state: Mapping[str, Any], driver: Driver, step: int) -> str | None:
    """Say how the rate would jump from the old scheduler's to ours, or give None."""
    last_rates = _rates(state.get("_last_lr"))
    groups = zip(last_rates, driver.rates(step), driver.group_schedules(), strict=False)
    for theirs, ours, (schedule, ratio) in groups:
        if not _near(theirs, ours, schedule.peak * ratio):
            return f"Taking over at step {step}, the rate jumps from {theirs:.4g} to {ours:.4g}."
    return None


def describe_other_length(state: Mapping[str, Any], driver: Driver, step: int) -> str | None:
    """Say that none of the old scheduler's lengths is one of ours, or give None.

    This matters only where our rate is so flat that a wrong step would not show as a jump.
    """
    schedule = driver.main
    ours = {step for step in [*curve_of(schedule).breakpoints[:1000], schedule.total] if step}
    theirs = {*_lengths(state)}
    flat = _near(schedule(step), schedule(2 * step + 1), schedule.peak) and driver.varies
    if flat and ours and theirs and not any(abs(a - b) <= 1 for a in ours for b in theirs):
        return (
            f"The old scheduler, at step {step}, has a length of {min(theirs)} that the schedule "
            "does not."
        )
    return None


def _lengths(state: Any) -> Iterator[int]:
    match state:
        case {"_schedulers": list(parts)}:
            yield from (length for part in parts for length in _lengths(part))
    for value in map(state.get, _LENGTHS) if isinstance(state, Mapping) else ():
        values = value if isinstance(value, (list, tuple, Mapping)) else [value]
        yield from (length for length in values if isinstance(length, int))


def _near(first: float, second: float, peak: float) -> bool:
    return math.isclose(first, second, rel_tol=0.05, abs_tol=0.01 * peak)


def _rates(saved: Any) -> list[float]:
    if not isinstance(saved, list):
        return []
    return [rate("a saved rate", value) for value in saved]
