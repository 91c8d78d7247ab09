"""Fitting a family's numbers to rows, and then making them as round as the rows allow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from lrplan.analysis._identify._rows import SLACK, Floats, LoggedRates
from lrplan.core import Schedule, ScheduleError, curve_of, round_digits, roundest

Numbers = dict[str, float]

_LENGTHS = ("warmup", "total", "decay", "period", "rise", "timescale", "at")
_OFFSETS = (0.0, -1.0, 1.0, 0.5, -2.0, 2.0, -0.5)
_ROUNDING_ORDERS = (("start", "offset", "floor", "total"), ("start", "offset", "total", "floor"))
_MOST_REFITS = 200
_FEW_REFITS = 25
"""Rounder numbers seldom mend a fit that already misses a row, so few are tried for it."""


class CurveFamily(NamedTuple):
    """A kind of schedule.

    `values(x, numbers)` takes fractional steps and lengths, so that a fit can move them smoothly.
    `build(numbers)` returns the real schedule, against which every fit is finally checked.
    """

    name: str
    guess: Numbers
    values: Callable[[Floats, Numbers], Floats]
    build: Callable[[Numbers], Schedule]


class ScheduleFit(NamedTuple):
    """A schedule that explains the rows, when the row numbered n shows it at n + offset.

    `rows` is set if the fit renumbered the rows, for example to leave out skipped updates.
    """

    family: str
    schedule: Schedule
    numbers: Numbers
    notes: tuple[str, ...] = ()
    rows: LoggedRates | None = None


def first_fit(
    families: Iterable[CurveFamily], rows: LoggedRates, total: int | None
) -> ScheduleFit | None:
    """Fit one family after another, until one reproduces the rows."""
    sample = rows.thinned()
    for family in families:
        # With as many numbers as rows, anything would fit.
        enough = len(family.guess) < len(rows) or family.name in ("constant", "warmup_only")
        if enough and (fit := FamilyFitter(family, rows, total, sample).best()):
            return fit
    return None


def digits(number: float) -> int:
    """Count significant digits."""
    return len(Decimal(repr(float(number))).normalize().as_tuple().digits) if number else 0


def _moved(numbers: Numbers, changes: Iterable[tuple[str, float]]) -> Numbers:
    """Add a change to some numbers, and keep each within its range."""
    moved = dict(numbers)
    for name, change in changes:
        low, high = (-2, 2) if name == "offset" else (0, 1e15)
        moved[name] = min(max(numbers[name] + change, low), high)
    return moved


@dataclass
class FamilyFitter:
    """Fits one family to a sample of `rows`. `total` is the length that the log states."""

    family: CurveFamily
    rows: LoggedRates
    total: int | None
    sample: LoggedRates
    _refits_left: int = field(default=0, init=False)

    def best(self) -> ScheduleFit | None:
        """Return the fit with the roundest numbers, or None if the family does not fit."""
        guess = self.family.guess
        # Where the rows show no warm-up, none is the simplest.
        rises = "warmup" not in guess or self.rows.y[:2].argmax()
        no_rise: Numbers = {key: 0.0 for key in ("warmup", "start") if key in guess}
        starts = [{}] if rises else [no_rise, {}]
        with np.errstate(all="ignore"):
            return next(filter(None, map(self._best_with, starts)), None)

    def _best_with(self, fixed: Numbers) -> ScheduleFit | None:
        """Fit the numbers that are not `fixed`: roughly at first, and then to each row's digits."""
        shape = [name for name in self.family.guess if name not in fixed]
        free = shape if self.rows.numbered else [*shape, "offset"]
        flat = np.full(len(self.sample), self.rows.peak or 1)
        for offset in _OFFSETS[: 1 if self.rows.numbered else 3]:
            if self.rows.allowance.left <= 0:
                return None
            numbers = self.family.guess | fixed | {"offset": offset}
            numbers, rough = self._solve(numbers, shape, flat, 25)
            if rough > self._leeway(numbers):
                return None
            numbers, worst = self._solve(numbers, free, self.sample.error, 40)
            if worst <= 2 * SLACK:
                refits = _MOST_REFITS if worst <= SLACK else _FEW_REFITS
                return self._roundest(numbers, free, refits)
            # Another start helps only if the fit is stuck at a bend, about a step from the rows.
            if np.median(abs(self._gaps(numbers) / flat)) * self.rows.x[-1] > 0.5:
                return None
        return None

    def _leeway(self, numbers: Numbers) -> float:
        """Return the share of the peak that rounding and a shift of two steps could explain."""
        peak = self.rows.peak or 1
        length = self.family.guess.get("warmup", 0) or self.rows.x[-1]
        shifted = self._gaps(numbers | {"offset": numbers["offset"] + 1}) - self._gaps(numbers)
        shift = max(2 / max(length, 1), abs(shifted[:3]).max() / peak)
        return float(0.005 + shift + SLACK * self.sample.error.max() / peak)

    def _roundest(self, numbers: Numbers, free: list[str], refits: int) -> ScheduleFit | None:
        fits = []
        for order in _ROUNDING_ORDERS[: 1 + ("total" in numbers)]:
            self._refits_left = refits
            names = [name for name in dict.fromkeys([*order, *free]) if name in free]
            fits.append(self._settle(numbers, names))
            if (fit := fits[-1]) and "offset" in free and digits(fit.numbers.get("peak", 0)) > 3:
                for offset in _OFFSETS[1:3]:  # Rows that are numbered one off make a peak odd.
                    self._refits_left = refits
                    rest = [name for name in names if name != "offset"]
                    shifted, _ = self._solve(
                        numbers | {"offset": offset}, rest, self.sample.error, 8
                    )
                    fits.append(self._settle(shifted, rest))
        return min(filter(None, fits), key=self._complexity, default=None)

    def _gaps(self, numbers: Numbers) -> Floats:
        self.rows.allowance.spend()
        x = np.maximum(self.sample.x + numbers["offset"], 0)
        try:
            gaps = self.family.values(x, numbers) - self.sample.y
        except (OverflowError, ValueError):
            return np.full(len(x), 1e9)
        # The check is much cheaper than the repair, which is seldom needed.
        return gaps if math.isfinite(gaps @ gaps) else np.nan_to_num(gaps, nan=1e9)

    def _solve(
        self, numbers: Numbers, free: list[str], error: Floats, rounds: int
    ) -> tuple[Numbers, float]:
        """Take damped Gauss-Newton steps. Return the numbers, and the worst row over its error."""
        misfit = self._gaps(numbers) / error
        damping = 1e-6
        for _ in range(rounds if free else 0):
            slopes, nudges = self._slopes(numbers, free, error, misfit)
            sizes = np.maximum(np.sqrt(np.einsum("ij,ij->j", slopes, slopes)), 1e-100)
            left, singular, right = np.linalg.svd(slopes / sizes, full_matrices=False)
            units = np.where(sizes > 1e-100, nudges / sizes, 0)
            wanted = singular * (-misfit @ left)
            for _ in range(8):
                changes = (wanted / (singular**2 + damping)) @ right * units
                trial = _moved(numbers, zip(free, changes.tolist(), strict=True))
                if (tried := self._gaps(trial) / error) @ tried < misfit @ misfit:
                    break
                damping *= 30
            else:
                break
            stalled = tried @ tried > 0.99 * (misfit @ misfit)
            numbers = trial
            misfit = tried
            damping /= 30
            if stalled and damping < 1e-6:
                break
        return numbers, float(abs(misfit).max())

    def _slopes(
        self, numbers: Numbers, free: list[str], error: Floats, misfit: Floats
    ) -> tuple[Floats, Floats]:
        """Nudge each free number. Return how the misfit moves, a column each, and the nudges."""
        nudges = [1e-7 * max(abs(numbers[name]), self._scale(name)) for name in free]
        gaps = [self._gaps(_moved(numbers, [pair])) for pair in zip(free, nudges, strict=True)]
        slopes = np.array(gaps) / error - misfit
        for name, slope in zip(free, slopes, strict=True):
            if name != "offset" and not numbers[name] and misfit @ slope > 0:
                slope[:] = 0  # It is at 0, and would be pushed below it.
        return slopes.T, np.array(nudges)

    def _scale(self, name: str) -> float:
        if name == "offset" or name.startswith(_LENGTHS):
            return max(self.rows.gap, 1)
        return self.rows.peak if name.startswith(("peak", "floor", "start", "value")) else 1

    def _settle(self, numbers: Numbers, free: list[str]) -> ScheduleFit | None:
        """Fix one number after another at the roundest value that the rest can make up for."""
        if not free:
            try:
                schedule = self.family.build(numbers)
            except ScheduleError:
                return None
            node, offset = curve_of(schedule).node, numbers["offset"]
            fits = self.sample.fits(node, offset) and self.rows.fits(node, offset)
            return ScheduleFit(self.family.name, schedule, numbers) if fits else None
        name, *rest = free
        for value in dict.fromkeys(self._choices(name, numbers)):
            if min(self._refits_left, self.rows.allowance.left) <= 0:
                break
            self._refits_left -= 1
            trial, worst = self._solve(numbers | {name: value}, rest, self.sample.error, 8)
            if worst <= 1.3 * SLACK and (fit := self._settle(trial, rest)):
                return fit
        return None

    def _choices(self, name: str, numbers: Numbers) -> Iterator[float]:
        """Yield round values to try for one number, the roundest first."""
        value = numbers[name]
        last = self.rows.x[-1]
        if name == "offset":
            yield from _OFFSETS
            return
        if name.startswith(("start", "floor", "warmup", "at0", "value")):
            yield 0.0
        if name == "total":
            yield from [float(self.total)] if self.total else []
            yield float(roundest(last - 1, last + self.rows.gap))
        if name in ("floor", "start"):
            yield round_digits(round_digits(value / (numbers["peak"] or 1), 1) * numbers["peak"], 2)
        for count in (1, 2, 3, 4, 5, 6, 7, 9, 12):
            rounded = round_digits(value, count)
            yield float(round(rounded)) if name.startswith(_LENGTHS) else rounded
        if name.startswith(_LENGTHS):
            yield from (float(math.floor(value)), float(math.ceil(value)))

    def _complexity(self, fit: ScheduleFit) -> float:
        """Count digits. An end that the log neither states nor reaches counts a little more."""
        numbers = dict(fit.numbers)
        total = numbers.pop("total", None)
        beyond = total is not None and total > self.rows.x[-1] + 2 * self.rows.gap
        length = 0 if total in (None, self.total) else digits(total or 0) + 1.5 * beyond
        return sum(map(digits, numbers.values())) + length + 9 * bool(self.total and length)
