"""Rates that hold and drop. Each drop is known only to lie between two rows."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lrplan.analysis._identify._families import constant, smooth_families
from lrplan.analysis._identify._fitting import FamilyFitter, ScheduleFit, digits, first_fit
from lrplan.analysis._identify._rows import OFFSETS, LoggedRates
from lrplan.core import (
    Schedule,
    ScheduleError,
    chain,
    curve_of,
    hold,
    recipes,
    round_digits,
    roundest,
)

_MOST_LEVELS = 20
_TRIALS_FOR_HEAD = 1500
"""The rows before the first drop have their own allowance, as smooth fits may have used theirs."""


def fit_held(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Fit a smooth curve that is stepped once an epoch, and logged more often."""
    changes = np.flatnonzero(np.diff(rows.y))
    if len(changes) <= 3 or (len(changes) > 0.7 * len(rows) and not rows.epoch):
        return None
    for offset in OFFSETS:
        lows, highs = rows.x[changes] + offset, rows.x[changes + 1] + offset
        if not (length := _epoch_length(lows, highs, rows.epoch)):
            continue
        epochs = rows.at(np.maximum(rows.x + offset, 0) // length * length)
        fit = first_fit(smooth_families(epochs, total), epochs, total)
        if fit and rows.fits(curve_of(held := fit.schedule.staircase(length)).node, offset):
            note = f"The rate holds for {length:,} steps, as when it is stepped once an epoch."
            return ScheduleFit(fit.family, held, fit.numbers | {"offset": offset}, (note,))
        return None
    return None


def _epoch_length(lows: np.ndarray, highs: np.ndarray, stated: int | None) -> int | None:
    """Find a length of which a multiple lies between the two rows of each change."""
    if stated and (highs // stated > lows // stated).all():
        return stated
    middles = (lows + highs) / 2
    moves = np.diff(middles)
    usual = moves[moves < 1.5 * np.median(moves)].mean()
    counts = np.cumsum(np.round(np.diff(middles, prepend=0) / usual))
    if not counts[0]:
        return None
    length = math.floor((highs / counts).min())
    if length <= max((highs - lows).min(), 1):  # Such a short epoch would not show in the rows.
        return None
    return roundest(low, length) if length > (low := (lows / counts).max()) else None


def fit_stairs(rows: LoggedRates, in_epochs: bool, any_levels: bool = True) -> ScheduleFit | None:
    """Fit a warm-up and a hold, then drops: by one factor, or with `any_levels` by several."""
    moves = np.diff(rows.y[rows.top :])
    changes = rows.top + 1 + np.flatnonzero(moves)
    if not 0 < len(changes) <= 0.6 * (len(rows) - rows.top) or (moves > 0).any():
        return None
    head = rows.only(slice(changes[0])).limited(_TRIALS_FOR_HEAD)
    if not (first := FamilyFitter(constant(head), head, None, head.thinned()).best()):
        return None
    before, after = rows.x[changes - 1], rows.x[changes]

    def oddness(offset: float) -> int:
        at = _milestones(before + offset, after + offset, rows.epoch)
        return sum(digits(n) for n in at if not rows.epoch or n % rows.epoch)

    offsets = list(dict.fromkeys([first.numbers["offset"], 0, -1, 1]))
    if not first.numbers["warmup"] and not rows.numbered:
        # Only the drops show how the rows are numbered.
        offsets.sort(key=oddness)
    for offset in offsets:
        lows, highs = before + offset, after + offset
        try:
            for family, schedule in _proposals(first, lows, highs, rows.y[changes], rows):
                if (any_levels or family) and rows.fits(curve_of(schedule).node, offset):
                    numbers = first.numbers | {"offset": offset}
                    fit = ScheduleFit(family or "multistep", schedule, numbers)
                    return _explained(fit, lows, highs, 1 if in_epochs else rows.epoch)
        except ScheduleError:
            continue
    return None


def _proposals(
    first: ScheduleFit, lows: np.ndarray, highs: np.ndarray, levels: np.ndarray, rows: LoggedRates
) -> Iterator[tuple[str | None, Schedule]]:
    """Yield schedules with their families. The family of a chain of holds is None."""
    peak, warmup = first.numbers["peak"], first.numbers["warmup"]
    rise = {"warmup": warmup, "start": first.numbers["start"] if warmup else 0}
    at = _milestones(lows, highs, rows.epoch)
    # The last level may be a floor, so it has no say in the factor.
    count = max(len(levels) - 1, 1)
    factors = dict.fromkeys(
        round_digits((levels[count - 1] / peak) ** (1 / count), n) for n in range(1, 8)
    )
    drops = np.arange(1, len(levels) + 1)
    low, high = ((lows - warmup) / drops).max(), ((highs - warmup) / drops).min()
    regular = len(levels) > 1 and math.floor(high) > low
    every = _place(low, high, rows.epoch)
    for floor in (0, levels[-1]):
        for factor in factors if regular else ():
            yield "step", recipes.step(peak, **rise, every=every, factor=factor, floor=floor)
        for factor in factors if at else ():
            yield "multistep", recipes.multistep(peak, **rise, at=at, factor=factor, floor=floor)
    if at and (np.diff(lows) > 1.5 * rows.gap).all():
        lengths = [*np.diff(at).tolist(), None]
        holds = (hold(level, over=n) for level, n in zip(levels, lengths, strict=True))
        yield None, chain(recipes.constant(peak, **rise, total=at[0]), *holds)


def _place(low: float, high: float, epoch: int | None) -> int:
    """Choose the end of an epoch between two rows, or else the roundest step."""
    end = int(high // epoch * epoch) if epoch else low
    return int(end) if end > low else roundest(low, high)


def _milestones(lows: np.ndarray, highs: np.ndarray, epoch: int | None) -> list[int]:
    """Place each drop. Return none if there are many, as in a smooth curve with few digits."""
    few = len(lows) <= _MOST_LEVELS
    return [_place(low, high, epoch) for low, high in zip(lows, highs, strict=True) if few]


def _explained(
    fit: ScheduleFit, lows: np.ndarray, highs: np.ndarray, epoch: int | None
) -> ScheduleFit:
    """Add notes on how the drops were placed. `epoch` is 1 in a log that counts epochs."""
    at = _milestones(lows, highs, epoch)
    at_epochs = bool(epoch and not any(n % epoch for n in at))
    notes = []
    if (highs - lows).max() > 1:
        chosen = "end of an epoch" if at_epochs and epoch != 1 else "roundest step"
        notes.append(f"Each drop lies somewhere between two rows. The {chosen} was chosen.")
    odd = any(n % 5 if epoch == 1 else digits(n) > 2 and not at_epochs for n in at)
    if fit.family == "multistep" and odd and len(at) > 1:
        notes.append(
            "The drops come at irregular points, as those of a plateau scheduler do. If so, the "
            "metric chose them, and another run will drop elsewhere."
        )
        return fit._replace(family="plateau" if epoch == 1 else "multistep", notes=tuple(notes))
    return fit._replace(notes=tuple(notes))
