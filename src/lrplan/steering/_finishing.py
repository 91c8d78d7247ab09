"""Choosing the edit that makes a run end at a given step, as low as it would have ended."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

from lrplan.core import (
    CYCLES,
    STABLE,
    Duration,
    Schedule,
    ScheduleError,
    amount_at,
    call_of,
    curve_of,
    own_unit,
    position_at,
)
from lrplan.scheduler import Edit, is_rate, last_to_end

_COOLDOWN_START = 0.8
"""Where a curve with no last decay of its own gets one, as a share of the run."""
_LONGEST_WARMUP = 0.5


def finish_all(schedules: Mapping[str, Schedule], at: int, total: int) -> dict[str, Schedule]:
    """Return schedules that end at `total`, without a jump. Late in a decay, none is lengthened."""
    main = last_to_end(schedules)
    if main.total == total:
        return {}
    extension = Edit("extend", {"total": position_at(main, total)})
    longer = {name: s for name, s in schedules.items() if is_rate(name) and (s.total or 0) > total}
    if not longer:
        edited, warnings = extension.applied(schedules, at)
        return {} if warnings else edited
    others = {name: s for name, s in schedules.items() if not is_rate(name)}
    edited = {}
    with suppress(ScheduleError):  # The decay is over, and only its floor is left to cut.
        edited, _ = extension.applied(longer | others, at)
    for name, schedule in longer.items():
        edited[name] = _shortened(schedule, edited.get(name), at, total)
    return edited


def without_waiting_cooldown(schedule: Schedule, step: int) -> Schedule:
    """Take back the last edit, if it is a cooldown that has yet to begin."""
    call = call_of(schedule)
    is_cooled = call.name == "edited" and call.last_edit.name == "cooldown"
    if is_cooled and schedule.step_at(call.last_edit.args["at"]) >= step:
        return Schedule(call.before_last_edit)
    return schedule


def _shortened(schedule: Schedule, extended: Schedule | None, at: int, total: int) -> Schedule:
    """Return `extended`, the result of `extend`, or a cooldown if that would serve badly.

    `extend` serves badly if it ends on a higher rate than the plan, or squeezes the decay.
    """
    curve = curve_of(schedule)
    old_total = schedule.total or 0
    last = _last_value(schedule)
    ahead = [start for start, _ in curve.phase_starts if at < start < old_total]
    phase = [kind for start, kind in curve.phase_starts if start <= at][-1]
    holds = phase == STABLE and len(ahead) == 1
    if at < curve.warmup and curve.warmup > _LONGEST_WARMUP * total:
        # `extend` would keep the whole rise. It is cut off, and the decay starts from there.
        start = max(at, int(_LONGEST_WARMUP * total))
        return _cooled(schedule, start, total, last, "linear")
    if extended and _last_value(extended) <= last * (1 + 1e-6):
        call = call_of(extended)
        if not (holds and call.name == "edited" and call.last_edit.name == "extend"):
            return extended
    start = max(at, int(total * (ahead[0] / old_total if holds else _COOLDOWN_START)))
    if phase == CYCLES:  # It begins at a top nearby, and not in a trough.
        nearby = (max(at, total * percent // 100) for percent in range(60, 91))
        start = max(nearby, key=curve.value)
    return _cooled(schedule, start, total, last, _shape(schedule) if holds else "linear")


def _cooled(schedule: Schedule, start: int, total: int, last: float, shape: str) -> Schedule:
    """Return the schedule with a cooldown from `start` to `total`, down to the value `last`."""
    curve = curve_of(schedule)
    rate = schedule(start)
    floor: float | str = min(last, rate)
    if curve.relative:  # A share with few digits, which must not lie above the rate.
        most = math.floor(1e8 * rate / curve.peak * (1 - 1e-12)) / 1e6
        floor = f"{min(round(100 * last / curve.peak, 6), most):f}%"
    unit = own_unit(schedule)
    first, end = (amount_at(schedule, step, unit).rounded() for step in (start, total))
    over = Duration(end.amount - first.amount, unit)
    return schedule.cooldown(first.written, over.written, floor, shape)


def _last_value(schedule: Schedule) -> float:
    """Return the value that a run ends on. At the total itself, a cycle may have begun again."""
    curve = curve_of(schedule)
    return min(curve.value(curve.total or 0), curve.value((curve.total or 1) - 1))


def _shape(schedule: Schedule) -> str:
    """Return the shape of a `wsd` or a cooldown that is yet to begin."""
    call = call_of(schedule)
    calls = (each for each in (call, *reversed(call.of)) if each.name in ("wsd", "cooldown"))
    return next((str(each.args["shape"]) for each in calls), "linear")
