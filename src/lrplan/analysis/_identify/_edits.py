"""A run that was extended or cooled down: a plain schedule at first, and then an edit at a time."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from lrplan.analysis._identify._breaks import find_jumps
from lrplan.analysis._identify._families import constant, plain_decays
from lrplan.analysis._identify._fitting import ScheduleFit, first_fit
from lrplan.analysis._identify._rows import LoggedRates
from lrplan.core import (
    SHAPES,
    Ramp,
    Schedule,
    ScheduleError,
    curve_of,
    round_digits,
    roundest,
    value_at,
)

_MOST_EDITS = 4
_FEWEST_ROWS = 4
"""An edit has two numbers, and must explain more rows than that."""
_EARLIEST = 16
"""An edit is looked for up to this many rows before the first row that shows it."""
INFERRED = "The rates leave their first plan. The edits were inferred from where."


class OpenEdit(NamedTuple):
    """An edit whose end is still open.

    `schedule(end)` builds the edited schedule, and `rate(end, step)` returns one of its rates.
    Finding the end takes `cost` trials from the search's allowance.
    """

    schedule: Callable[[int], Schedule]
    rate: Callable[[int, int], float]
    cost: int


def fit_edits(rows: LoggedRates, *, scales: bool = False) -> ScheduleFit | None:
    """Fit the start of the run, and explain each departure from it. `scales` allows jumps."""
    if rows.creeps:
        return None
    jumps = {jump.row for jump in find_jumps(rows) if jump.row >= _FEWEST_ROWS}
    head = rows.only(slice(min(jumps, default=None)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A trial extension may warn that it is late.
        for share in (2, 5, 16):
            start = head.only(slice(head.top + max((len(rows) - head.top) // share, 6)))
            if not start.has_one_top:
                continue
            if first := first_fit([constant(start), *plain_decays(start, None)], start, None):
                return _with_edits(first, rows, jumps if scales else set())
    return None


def _with_edits(fit: ScheduleFit, rows: LoggedRates, jumps: set[int]) -> ScheduleFit | None:
    offset = fit.numbers["offset"]
    schedule = fit.schedule
    for _ in range(_MOST_EDITS):
        row = rows.departure(curve_of(schedule).node, offset)
        if row > len(rows) - _FEWEST_ROWS:
            return None
        best = schedule
        reach = row
        propose = _scalings if row in jumps else _extensions_and_cooldowns
        unchanged = int(rows.x.searchsorted(rows.x[max(row - 1, 0)] - _EARLIEST * rows.gap - 1))
        for candidate in propose(schedule, rows, row, offset):
            if (count := rows.departure(curve_of(candidate).node, offset, unchanged)) > reach:
                best = candidate
                reach = count
            if reach == len(rows):
                return ScheduleFit(fit.family, best, {"offset": offset}, (INFERRED,))
        if reach < row + max(_FEWEST_ROWS, len(rows) // 20):  # Short pieces would fit any curve.
            return None
        schedule = best
    return None


def _scalings(schedule: Schedule, rows: LoggedRates, row: int, offset: float) -> Iterator[Schedule]:
    """Yield scales made just before `row` that put it on the curve, the roundest first."""
    before, step = rows.x[[row - 1, row]] + offset
    planned = curve_of(schedule).value(round(step))
    for count in range(1, 5) if planned else ():
        with suppress(ScheduleError):
            yield schedule.scale(roundest(before, step), round_digits(rows.y[row] / planned, count))


def _extensions_and_cooldowns(
    schedule: Schedule, rows: LoggedRates, row: int, offset: float
) -> Iterator[Schedule]:
    """Yield edits made shortly before `row`, whose length puts a later row on the curve."""
    first, last = int(rows.x[max(row - 1, 0)] + offset), int(rows.x[row] + offset)
    # A smooth edit takes some rows to show.
    earlier = (roundest(max(first - back * rows.gap, 0), last - 1) for back in (0.5, 4, _EARLIEST))
    between = range(first, last) if last - first <= 10 else ()
    later = {min(row + count, len(rows) - 1) for count in (_FEWEST_ROWS - 1, 30)}
    floors = {0.0, round_digits(float(rows.y[-1]), 2)}
    for at in dict.fromkeys([*earlier, *between]):
        edits = [_extension(schedule, at)] if schedule.total else []
        for shape in (name for name in SHAPES if name != "exponential"):
            edits += [_cooldown(schedule, at, floor, shape) for floor in sorted(floors)]
        for edit in edits:
            for target in sorted(later):
                if not rows.allowance.spend(edit.cost):
                    return
                with suppress(ScheduleError):
                    step = round(rows.x[target] + offset)
                    end = _end_for(edit, step, rows.y[target], rows.error[target])
                    if end is None:
                        break
                    yield edit.schedule(end)


def _extension(schedule: Schedule, at: int) -> OpenEdit:
    extended = partial(schedule.extend, at)
    return OpenEdit(extended, lambda end, step: curve_of(extended(end)).value(step), cost=150)


def _cooldown(schedule: Schedule, at: int, floor: float, shape: str) -> OpenEdit:
    top = curve_of(schedule).value(at)
    return OpenEdit(
        lambda end: schedule.cooldown(at, end - at, floor, shape),
        lambda end, step: value_at(Ramp(top, floor, end - at, SHAPES[shape]), step - at),
        cost=5,
    )


def _end_for(edit: OpenEdit, step: int, rate: float, error: float) -> int | None:
    """Find the roundest end that leaves this rate at a step, or None if no end does."""
    low = step - 1
    high = 20 * step
    while low < high:  # A bisection at round numbers meets the roundest end that fits first.
        end = roundest(low, high)
        gap = edit.rate(end, step) - rate
        if abs(gap) <= error:
            return end
        if gap < 0:
            low = end
        else:
            high = end - 1
    return None
