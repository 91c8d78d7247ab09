"""Reading the state of one of the framework's own schedulers, to take over from it.

That scheduler counted its calls, which may have been one for each epoch or for each process. Its
count is accepted as the number of updates only if nothing contradicts that.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from lrplan.core import ScheduleError, brief, count, curve_of, rate
from lrplan.scheduler._driver import Driver

_SCHEDULER_KEYS = {"base_lrs", "_last_lr", "milestones"}
_LENGTHS = ("T_max", "T_0", "total_iters", "total_steps", "step_size", "milestones", "_milestones")
_CHOICES = (
    'on_change="continue" to get to the new schedule by its end, without a jump, or '
    'on_change="new" to jump to it'
)


def is_our_state(state: Any) -> bool:
    """Return whether lrplan wrote a scheduler's state.

    A `LambdaLR` that has loaded one of ours keeps our key, and saves it again when it is stale.
    """
    is_mapping = isinstance(state, Mapping)
    return is_mapping and isinstance(state.get("lrplan"), str) and "base_lrs" not in state


def take_over(
    driver: Driver,
    state: Mapping[str, Any],
    counter: str,
    updates: int | None,
    trust_updates: bool,
    why_it_miscounts: str | None,
) -> tuple[Driver, int]:
    """Return the driver and the step to continue with. The given driver is not changed.

    Args:
        driver: The driver of our scheduler.
        state: The old scheduler's state.
        counter: The key of its count.
        updates: The optimizer's or the trainer's count, if there is one.
        trust_updates: Whether `updates` wins if the two counts disagree. If not, that is an error.
        why_it_miscounts: A reason why, in this job, the old scheduler did not count updates.
    """
    step = _saved_step(state, counter)
    driver = driver.with_base_rates(_base_rates(state, counter))
    if updates and not counts_agree(step, updates):
        if not trust_updates:
            raise ScheduleError(miscount_message(step, updates))
        step = updates
    if not step or driver.on_change == "new":
        return driver, step

    jump = _describe_jump(state, driver, step)
    if driver.on_change == "continue" and (updates or not why_it_miscounts):
        driver.continue_from(_rates(state.get("_last_lr")), step)
    elif updates and jump:
        raise ScheduleError(f"{jump} Pass {_CHOICES}.")
    elif not updates and (doubt := why_it_miscounts or jump or _other_length(state, driver, step)):
        choices = 'on_change="new"' if why_it_miscounts else _CHOICES
        raise ScheduleError(
            f"{doubt} If it has counted epochs or processes, call seek(updates_done) instead of "
            f"loading its state. If {step} is the number of updates, pass {choices}."
        )
    return driver, step


def _saved_step(state: Any, counter: str) -> int:
    """Return the old scheduler's count."""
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


def _base_rates(state: Mapping[str, Any], counter: str) -> list[float]:
    """Return the old scheduler's `base_lrs`."""
    return _rates(_part_with_counter(state, counter).get("base_lrs"))


def _part_with_counter(state: Any, counter: str) -> Any:
    match state:
        case {"_schedulers": [first, *_]} if counter not in state:  # torch's ChainedScheduler
            return first
    return state


def counts_agree(step: int, updates: int) -> bool:
    """Return whether a scheduler's count matches its optimizer's, allowing for skipped updates.

    A count of epochs or of processes is off by a factor of 2 or more.
    """
    return step == updates or max(step, updates) < 1.5 * min(step, updates)


def miscount_message(step: int, updates: int) -> str:
    """Return the error's text for counts that do not agree."""
    return (
        f"The old scheduler is at step {step}, but its optimizer has made {updates} updates. It "
        f"may have counted epochs or processes. Call seek({updates}) instead of loading its state."
    )


def _describe_jump(state: Mapping[str, Any], driver: Driver, step: int) -> str | None:
    """Return a sentence about the jump from the old scheduler's rate to ours, if there is one."""
    last_rates = _rates(state.get("_last_lr"))
    groups = zip(last_rates, driver.rates(step), driver.group_schedules(), strict=False)
    for theirs, ours, (schedule, ratio) in groups:
        if not _near(theirs, ours, schedule.peak * ratio):
            return (
                f"Taking over at step {step}, the rate would jump from {theirs:.4g} to {ours:.4g}."
            )
    return None


def _other_length(state: Mapping[str, Any], driver: Driver, step: int) -> str | None:
    """Return a sentence that says so, if none of the old scheduler's lengths is one of ours.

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
