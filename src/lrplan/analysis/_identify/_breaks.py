"""The rows at which a run may have been scaled, or may have begun a new stage."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.analysis._identify._rows import SLACK, LoggedRates

_SHARPNESS = 1.5
"""A jump exceeds the moves beside it by this many times their size, unlike the start of 1-sqrt."""
_PAUSE = 4
"""A rise has ended once the rate holds this many times longer than it did between its moves."""


class Jump(NamedTuple):
    """The first `row` after a sudden change, and roughly the `factor` of that change."""

    row: int
    factor: float


def find_jumps(rows: LoggedRates) -> list[Jump]:
    """Find the moves that neither rounding nor the slopes on their two sides explain."""
    widths = np.diff(rows.x)
    moves = np.diff(rows.y)
    slopes = np.pad(moves / widths, 1, mode="edge")
    before, after = slopes[:-2] * widths, slopes[2:] * widths
    expected = moves.clip(np.minimum(before, after), np.maximum(before, after))
    rounding = 3 * (rows.error[:-1] + rows.error[1:])
    sudden = abs(moves - expected) > _SHARPNESS * np.maximum(abs(before), abs(after)) + rounding
    # Each side is continued to the middle of the move.
    left, right = rows.y[:-1] + before / 2, rows.y[1:] - after / 2
    factors = np.divide(right, left, out=np.zeros(len(moves)), where=left > 0)
    return [Jump(int(move) + 1, float(factors[move])) for move in np.flatnonzero(sudden)]


def may_be_smooth(rows: LoggedRates) -> bool:
    """Check cheaply that the rate has one top, and does not jump in the middle of its decay."""
    if not rows.has_one_top:
        return False
    after = np.array([jump.row for jump in find_jumps(rows)], int)
    # Some warm-ups end in a jump, and a very short decay looks like one.
    after = after[(after > rows.top + 2) & (after < len(rows) - 2)]
    later = rows.y[after + 2]
    falls_on = later - rows.y[-1] > 2 * SLACK * rows.error[after + 2]
    return not (falls_on & (later > 0.7 * rows.y[after])).any()


def find_rewarmups(rows: LoggedRates, jumps: list[Jump]) -> list[int]:
    """Find the rows from which the rate climbs again, after it has fallen or has held."""
    moves = np.diff(rows.y)
    moves[[jump.row - 1 for jump in jumps]] = 0
    rises = np.flatnonzero(moves > 0)
    if not len(rises):
        return []
    falls_between = np.diff(np.cumsum(moves < 0)[rises], prepend=0)
    waits = np.diff(rises, prepend=0)
    padded = np.pad(waits, 1, constant_values=1)
    paused = waits > _PAUSE * np.maximum(padded[:-2], padded[2:])
    return [int(row) for row in rises[(falls_between > 0) | paused]]


def without_jumps(rows: LoggedRates, jumps: list[Jump]) -> LoggedRates:
    """Divide the jumps out of the rates, well enough for a first guess at the plan."""
    factors = np.ones(len(rows))
    for jump in jumps:
        factors[jump.row :] *= jump.factor
    rates = rows.y / factors
    # A rate that was held must come out level, for the guesses to see where the hold ends.
    level = rows.y[: jumps[0].row].max() if jumps else rows.peak
    rates[np.isclose(rates, level, rtol=1e-9, atol=0)] = level
    if jumps and rows.y[jumps[0].row - 2] >= rows.y[jumps[0].row - 1]:
        rates = rates.clip(max=level)  # The warm-up is over, so nothing later is higher.
    return LoggedRates(rows.x, rates, rows.error / factors)
