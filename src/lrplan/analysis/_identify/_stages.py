"""A run that was scaled, or that has several stages.

The log is cut where its rate jumps or climbs again. Each stage reaches as far as one plain
schedule explains the rows, if every jump inside it is taken for a `scale`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from lrplan.analysis._identify._breaks import Jump, find_jumps, find_rewarmups, without_jumps
from lrplan.analysis._identify._edits import INFERRED, fit_edits
from lrplan.analysis._identify._families import smooth_families, without_decay
from lrplan.analysis._identify._fitting import (
    CurveFamily,
    FamilyFitter,
    Numbers,
    ScheduleFit,
    digits,
)
from lrplan.analysis._identify._rows import Floats, LoggedRates
from lrplan.core import Schedule, ScheduleError, curve_of, roundest

_DECAYS = ("linear", "cosine", "wsd", "inverse_sqrt")
_MOST_BREAKS = 8
_FEWEST_ROWS = 8
"""A stage has up to six numbers, and must explain more rows than that."""
_FEWEST_ROWS_OF_A_PART = 3
"""Fewer rows after a jump, or in a decay, would fit whatever they are."""
_MOST_FAILURES = 8
"""The search gives up after this many stages that nothing fits, which are the slow ones."""

_BETWEEN_ROWS = "An edit lies somewhere between two rows. The roundest step that fits was chosen."
_STILL_RISING = "The log ends in a stage's warm-up, so that stage only reproduces the rows."


class StageFit(NamedTuple):
    """The `fit` of one stage on its own clock, and its `scales`, each a step and a factor."""

    fit: ScheduleFit
    scales: list[tuple[int, float]]

    def scaled(self, schedule: Schedule, start: int = 0) -> Schedule:
        """Apply the scales to a schedule in which this stage begins at step `start`."""
        for at, by in self.scales:
            schedule = schedule.scale(start + at, by)
        return schedule


@np.errstate(over="ignore", invalid="ignore")  # A wild row makes a fit fail, and no more.
def fit_stages(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Explain the jumps and re-warm-ups of a log as edits. Return None at once if it has none."""
    jumps = find_jumps(rows)
    if len(jumps) > _MOST_BREAKS:
        return None
    rewarmups = find_rewarmups(rows, jumps)
    if not 0 < len(jumps) + len(rewarmups) <= _MOST_BREAKS:
        return None
    with warnings.catch_warnings(), suppress(ScheduleError):
        warnings.simplefilter("ignore", UserWarning)  # The user did not write these edits.
        return _StageSearch(rows, total, jumps, rewarmups).fit()
    return None


@dataclass
class _StageSearch:
    """A log, the `total` that it states, and the rows at which it breaks."""

    rows: LoggedRates
    total: int | None
    jumps: list[Jump]
    rewarmups: list[int]
    _failures: int = field(default=0, init=False)

    def fit(self) -> ScheduleFit | None:
        """Find the longest first stage after which the other rows can be explained too."""
        for end, jumps in self._extents(0):
            stage = self._fitted(self.rows.only(slice(end)), jumps, end, start=0)
            if not stage:
                continue
            offset = stage.fit.numbers["offset"]
            if found := self._completed(stage.scaled(stage.fit.schedule), stage, end, offset):
                return self._described(stage.fit.family, offset, *found)
        return None

    def _completed(
        self, past: Schedule, latest: StageFit, first: int, offset: float
    ) -> tuple[Schedule, StageFit] | None:
        """Add stages for the rows from `first` on. Return the schedule and its last stage."""
        steps = replace(self.rows, x=self.rows.x + offset, numbered=True)
        if first == len(steps):
            return (past, latest) if steps.fits(curve_of(past).node, 0) else None
        for end, jumps in self._extents(first):
            rows = steps.only(slice(first, end))
            stages = {}
            for at in _first_steps(steps, first, past):
                if stage := self._fitted(replace(rows, x=rows.x - at), jumps, end, start=at):
                    stages[at] = stage
            for at in sorted(stages, key=lambda at: _complexity(at, stages[at])):
                schedule = stages[at].scaled(past.new_stage(at, stages[at].fit.schedule), at)
                # A stage that begins at the row before its first must explain that row too.
                if steps.only([first - 1]).fits(curve_of(schedule).node, 0):
                    if found := self._completed(schedule, stages[at], end, offset):
                        return found
                    break
        return None

    def _fitted(
        self, rows: LoggedRates, jumps: list[Jump], end: int, start: int
    ) -> StageFit | None:
        """Fit the stage that begins at step `start` and ends before row `end`."""
        if self._failures >= _MOST_FAILURES:
            return None
        is_last = end == len(self.rows)
        left = (self.total or 0) - start
        stage = _fit_stage(rows, jumps, left if is_last and left > 0 else None)
        self._failures += stage is None
        return stage if stage and (is_last or _can_precede_a_stage(stage.fit, rows)) else None

    def _described(
        self, family: str, offset: float, schedule: Schedule, last: StageFit
    ) -> ScheduleFit:
        numbers = {"offset": offset}
        if "total" in last.fit.numbers and schedule.total:
            numbers["total"] = schedule.total
        notes = [INFERRED]
        if self.rows.gap > 1:
            notes.append(_BETWEEN_ROWS)
        if last.fit.family == "warmup_only":
            notes.append(_STILL_RISING)
        return ScheduleFit(family, schedule, numbers, tuple(notes))

    def _extents(self, first: int) -> Iterator[tuple[int, list[Jump]]]:
        """Yield the rows that a stage may end before, the latest first, with its own jumps."""
        bottom = next((row for row in self.rewarmups if row > first + 1), None)
        # The lowest row before a re-warm-up may belong to either stage.
        ends = {len(self.rows)} if bottom is None else {bottom, bottom + 1}
        for jump in [jump for jump in self.jumps if jump.row <= max(ends)]:
            # A jump upwards may be a short warm-up, which began a row earlier.
            ends |= {jump.row, jump.row - 1} if jump.factor > 1 else {jump.row}
        for end in sorted(ends, reverse=True):
            inside = [jump for jump in self.jumps if first + 1 < jump.row < end]
            cuts = [*(jump.row for jump in inside), end]
            spaced = all(b - a >= _FEWEST_ROWS_OF_A_PART for a, b in pairwise(cuts))
            if end - first >= _FEWEST_ROWS and spaced and all(jump.factor > 0 for jump in inside):
                yield end, [Jump(jump.row - first, jump.factor) for jump in inside]


def _can_precede_a_stage(fit: ScheduleFit, rows: LoggedRates) -> bool:
    """Reject a bare warm-up, and a decay so short that it only takes the next stage's first row."""
    if "decay" not in fit.numbers:
        return fit.family != "warmup_only"
    decay_start = fit.numbers["total"] - fit.numbers["decay"]
    decaying = rows.x + fit.numbers["offset"] >= decay_start
    return int(decaying.sum()) >= _FEWEST_ROWS_OF_A_PART


def _first_steps(rows: LoggedRates, first: int, past: Schedule) -> list[int]:
    """List the likely steps for the start of the stage whose first row is `first`."""
    low, high = rows.x[first - 1], rows.x[first]
    steps = [past.total or -1, roundest(low, high)]
    if rows.y[first + 1] > rows.y[first]:
        slope = (rows.y[first + 1] - rows.y[first]) / (rows.x[first + 1] - high)
        for start in (0, curve_of(past).value(math.ceil(low))):
            # Where the warm-up's line leaves 0, or the rate that the run had.
            step = high - (rows.y[first] - start) / slope
            doubt = 0.5 + (2 * rows.error[first] + rows.error[first + 1]) / slope
            steps.append(roundest(max(step - doubt, low - 1), min(step + doubt, high)))
    return [step for step in dict.fromkeys(steps) if low <= step <= high]


def _complexity(at: int, stage: StageFit) -> int:
    """Count the digits that it takes to write a stage. One with edits of its own comes last."""
    numbers = stage.fit.numbers
    return digits(at) + sum(map(digits, numbers.values())) + 100 * ("peak" not in numbers)


def _fit_stage(rows: LoggedRates, jumps: list[Jump], total: int | None) -> StageFit | None:
    """Fit a plan and the factors of its jumps at once, or else find its edits one at a time."""
    plain = without_jumps(rows, jumps)
    sample = rows.thinned(around=[jump.row for jump in jumps])
    decays = (family for family in smooth_families(plain, total) if family.name in _DECAYS)
    for family in chain([without_decay(plain)], decays):
        if len(family.guess) + len(jumps) >= len(rows):
            continue
        if fit := FamilyFitter(_scaled(family, rows, jumps), rows, total, sample).best():
            plan = family.build(_plan_numbers(fit.numbers))
            return StageFit(fit._replace(schedule=plan), _scales(rows, jumps, fit.numbers))
    edited = fit_edits(rows, scales=True)
    return StageFit(edited, []) if edited else None


def _scaled(family: CurveFamily, rows: LoggedRates, jumps: list[Jump]) -> CurveFamily:
    """Add a number to a family for the factor of each jump: `by0`, `by1` and so on."""
    factors = {f"by{i}": jump.factor for i, jump in enumerate(jumps)}
    middles = [(rows.x[jump.row - 1] + rows.x[jump.row]) / 2 for jump in jumps]

    def values(x: Floats, p: Numbers) -> Floats:
        products = np.cumprod([1.0, *(p[name] for name in factors)])
        # A row stays on the side of a jump that it was seen on, whatever the offset is.
        scaled: Floats = family.values(x, p) * products[np.searchsorted(middles, x - p["offset"])]
        return scaled

    def build(p: Numbers) -> Schedule:
        schedule = family.build(_plan_numbers(p))
        for at, by in _scales(rows, jumps, p):
            schedule = schedule.scale(at, by)
        return schedule

    return CurveFamily(family.name, factors | family.guess, values, build)


def _plan_numbers(numbers: Numbers) -> Numbers:
    return {name: value for name, value in numbers.items() if not name.startswith("by")}


def _scales(rows: LoggedRates, jumps: list[Jump], numbers: Numbers) -> list[tuple[int, float]]:
    """Place each jump at the roundest step between its rows. A factor of 1 was no jump."""
    scales = []
    for i, jump in enumerate(jumps):
        low, high = rows.x[[jump.row - 1, jump.row]] + numbers["offset"]
        if (by := numbers[f"by{i}"]) != 1:
            scales.append((roundest(low, high), by))
    return scales
