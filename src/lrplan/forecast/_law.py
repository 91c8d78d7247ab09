"""A fitted law, and its forecasts."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lrplan.core import (
    Schedule,
    ScheduleError,
    as_schedule,
    bad_value,
    count,
    curve_of,
    highest,
    kind_of,
    positive,
    rate_label,
    real,
)
from lrplan.forecast import _design, _doubts, _saved
from lrplan.forecast._calibration import Z_90, Calibration
from lrplan.forecast._formula import Formula, Member
from lrplan.forecast._history import REFERENCE_PEAK, Floats, RateChanges, RateHistory, Steps
from lrplan.forecast._runs import as_steps

_BETWEEN_PEAKS_ERROR = 3e-3
_BEYOND_PEAKS_ERROR = 8e-3
"""Errors as shares of the loss. They are scaled by the distance from the nearest fitted peak."""
_FARTHEST_PEAK = 2.1
"""A forecast may lie this factor above the highest fitted peak, or below the lowest."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """The loss that a schedule is expected to reach.

    Attributes:
        loss: The forecast at each step that was asked for.
        low: The lower edge of a band that is meant to hold 90% of measured losses.
        high: Its upper edge.
        notes: Any reasons to trust this forecast less. Each is also issued as a warning.
    """

    loss: Floats
    low: Floats
    high: Floats
    notes: tuple[str, ...]
    _members: Floats = field(repr=False)
    _own_error: Floats = field(repr=False)
    """The part of the deviation that another schedule's forecast does not share."""


@dataclass(frozen=True, kw_only=True)
class Law:
    """How one model's loss depends on its schedule. `fit` and `Law.from_json` make one.

    Attributes:
        name: `"ensemble"` or `"mpl"`.
        peak: The highest rate of the fitted runs. The law holds for this peak only, unless it was
            fitted on three or more peaks.
        warmup: The number of steps that the runs took to reach their peak.
        notes: Any reasons to trust the fit less. Each is also issued as a warning.
    """

    name: str
    peak: float
    warmup: int
    notes: tuple[str, ...] = ()
    # Old pickles hold these names. docs/formats.md says what each means.
    _start: float = field(default=0, repr=False)
    _steps: tuple[int, int] = field(repr=False)
    _jitter: float = field(default=0, repr=False)
    _misfit: float = field(default=0, repr=False)
    _members: tuple[Member, ...] = field(repr=False)
    _calibration: Calibration = field(default=Calibration(), repr=False)
    _lower_peaks: tuple[Law, ...] = field(default=(), repr=False)
    """The laws of the other peaks, in rising order."""

    def predict(
        self, schedule: Schedule | str, steps: ArrayLike | None = None, *, exact: bool = False
    ) -> Forecast:
        """Forecast the loss after each of some updates.

        Args:
            schedule: A schedule with the fitted runs' peak, or with no peak. If the runs had three
                or more peaks, it needs a peak between half of their lowest and twice their highest.
            steps: The updates to forecast, counted from 0, in any order. The default is the last.
            exact: Whether to sum over every change of rate, instead of over bins of them. It is
                far slower, and moves the result by less than 1e-4.
        """
        schedule = self._with_known_rates(as_schedule("schedule", schedule))
        asked = _steps_to_forecast(schedule, steps)
        rows = asked.ravel()
        rates = schedule.values(rows.max() + 1)
        curve = curve_of(schedule)
        peak = highest(curve, max(len(rates), schedule.total or 0, self.warmup + 1))
        if self._lower_peaks:
            members, own, shared = self._across_peaks(rates, peak, rows, exact)
        else:
            self._require_one_peak("Fit it again.")
            _doubts.require_same_peak(peak, self.peak)
            members, own, shared = self._at_own_peak(RateHistory(rates / self.peak), rows, exact)
        history = RateHistory(rates)
        _doubts.require_enough_warmup(max(history.warmup, curve.warmup), self.warmup)
        loss = self._mean(members)
        half_width = Z_90 * np.sqrt(own**2 + shared**2 + self._spread(members) ** 2)
        warn(notes := tuple(_doubts.notes_on(history, rows, self.warmup, self._steps)))
        edges = loss, np.maximum(loss - half_width, np.minimum(loss, 0)), loss + half_width
        shaped = (each.reshape(asked.shape)[()] for each in edges)
        return Forecast(*shaped, notes, members, own)  # type: ignore[call-arg, arg-type]

    def _with_known_rates(self, schedule: Schedule) -> Schedule:
        """Fill in the runs' peak if the schedule has none, and refuse a plateau."""
        if schedule.relative:
            self._require_one_peak("The schedule has no peak. Give it one.")
            schedule = schedule.replace(peak=self.peak)
        if schedule.plateau:
            raise ScheduleError(
                "A plateau's cuts depend on a metric, so its loss cannot be forecast. Put the cuts "
                "that you expect into a multistep."
            )
        return schedule

    def _at_own_peak(self, history: RateHistory, rows: Steps, exact: bool) -> tuple[Floats, ...]:
        """Return the members' forecasts, this schedule's own error, and the shared error."""
        chunks = history.exact(rows) if exact else history.binned(rows)
        members = np.hstack([self._losses(history, chunk) for chunk in chunks])
        measured = self._calibration
        beyond = np.log(np.maximum(rows / self._steps[1], 1))
        members *= 1 + measured.correction(beyond)
        loss = abs(self._mean(members))
        setup = _doubts.error_of_setup(history, rows, self.warmup, self._steps[0])
        own = np.maximum(self._misfit, loss * measured.error_of_shape(history, rows))
        shared = np.hypot(self._jitter, loss * np.hypot(measured.horizon_error(beyond), setup))
        return members, own, shared

    def _across_peaks(
        self, rates: Floats, peak: float, rows: Steps, exact: bool
    ) -> tuple[Floats, ...]:
        """Forecast the same shape at the three nearest peaks, and join those by a parabola."""
        laws = (*self._lower_peaks, self)
        lowest = laws[0].peak
        if not lowest / _FARTHEST_PEAK < peak < self.peak * _FARTHEST_PEAK:
            raise ScheduleError(
                f"The schedule peaks at {rate_label(peak)}, over twice beyond the runs' peaks of "
                f"{rate_label(lowest)} to {rate_label(self.peak)}. {_doubts.USE_PEAK}",
                key="peak",
            )
        nearest = sorted(laws, key=lambda law: abs(math.log(law.peak / peak)))[:3]
        logs = np.log([law.peak / peak for law in nearest])
        history = RateHistory(rates / peak)
        weights = np.linalg.inv(np.vander(logs, 3))[2]
        parts = zip(*(law._at_own_peak(history, rows, exact) for law in nearest), strict=True)
        members, own, shared = map(np.array, parts)
        members = np.tensordot(weights, members, 1)
        error = _BETWEEN_PEAKS_ERROR if lowest <= peak <= self.peak else _BEYOND_PEAKS_ERROR
        between = error * abs(logs[0]) * np.ptp(logs) * self._mean(members)
        return members, np.sqrt(weights**2 @ own**2 + between**2), np.sqrt(weights**2 @ shared**2)

    def _require_one_peak(self, way: str) -> None:
        """Raise if the runs had several peaks. An earlier release recorded that only in a note."""
        if self._lower_peaks or "mixed-peaks" in map(kind_of, self.notes):
            raise ScheduleError(f"The runs had several peaks. {way} {_doubts.USE_PEAK}", key="peak")

    def design(self, total: float | str) -> Schedule:
        """Find the decay with the lowest final loss, for the fitted runs' peak and warm-up."""
        self._require_one_peak("A design keeps their peak, so give it the runs of the best one.")
        total = count("total", total)
        as_steps(total)
        if total < self.warmup + _design.MIN_DECAY_STEPS:
            raise bad_value(
                "total",
                total,
                "leaves no room to decay after the runs' warm-up of "
                f"{self.warmup:,} steps. Use {self.warmup + _design.MIN_DECAY_STEPS:,} or more.",
            )

        def final_loss(history: RateHistory) -> float:
            (changes,) = history.exact(np.array([len(history.shares) - 1]))
            return float(self._mean(self._losses(history, changes))[0])

        warn(_doubts.horizon_notes(total, self._steps[1]))
        return _design.design(final_loss, self.peak, self._start, self.warmup, total)

    def to_json(self) -> str:
        """Write the versioned form that `Law.from_json` reads, in this and every later release."""
        return _saved.write(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Law:
        """Read what `to_json` wrote."""
        fields, lower = _saved.read(text)
        return cls(**fields, _lower_peaks=tuple(cls(**each) for each in lower))

    def __reduce__(self) -> tuple[Any, ...]:
        return Law.from_json, (self.to_json(),)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Open a pickle from release 0.1, which holds the fields themselves."""
        vars(self).update(fields, notes=tuple(map(_saved.note_of_version_1, fields["notes"])))

    def _losses(self, history: RateHistory, changes: RateChanges) -> Floats:
        """Return the members' forecasts, with one row for each member."""
        return np.array([formula.loss(history, [changes]) for _, formula in self._members])

    def _mean(self, members: Floats) -> Floats:
        weights = np.array([weight for weight, _ in self._members])
        mean: Floats = weights @ members / weights.sum()
        return mean

    def _spread(self, members: Floats) -> Floats:
        spread: Floats = np.sqrt(np.mean((members - self._mean(members)) ** 2, axis=0))
        return spread


def _steps_to_forecast(schedule: Schedule, steps: ArrayLike | None) -> Steps:
    if steps is None and not curve_of(schedule).total:
        raise ScheduleError("The schedule has no total. Give the steps, or call .over(steps).")
    asked = as_steps((schedule.total or 0) - 1 if steps is None else steps)
    if not asked.size:
        raise ScheduleError("There are no steps to forecast. Give at least one.")
    return asked


def first_step(law: Law, schedule: Schedule) -> int:
    """Return the first step at which a law describes a schedule's loss."""
    return max(law._steps[0], curve_of(schedule).warmup)


def differ_significantly(law: Law, a: Forecast, b: Forecast) -> bool:
    """Return whether the last losses of two forecasts differ, with 90% confidence.

    Much of a band's width is shared by both, and cancels in each formula's difference.
    """
    gaps = a._members[:, -1:] - b._members[:, -1:]
    deviation = math.hypot(law._spread(gaps)[0], a._own_error[-1], b._own_error[-1])
    return bool(abs(law._mean(gaps)[0]) > Z_90 * deviation)


def warn(notes: Iterable[str]) -> None:
    """Warn at the line that called a public function."""
    for note in notes:
        warnings.warn(note, stacklevel=3)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence `warn`, for a caller that reports the notes itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def multi_power(
    *,
    L0: float,
    A: float,
    alpha: float,
    B: float,
    C: float,
    beta: float,
    gamma: float,
    peak: float,
    warmup: int,
    total: int,
) -> Law:
    """Return the Multi-Power Law of Luo et al. with known parameters, such as published ones.

    `peak`, `warmup` and `total` are those of the longest run that they were fitted on. The band
    has a default width, because the errors of that fit are not known.
    """
    peak = _saved.bounded("peak", positive("peak", peak))
    warmup = count("warmup", warmup, least=0)
    alpha = _saved.bounded("alpha", alpha)
    gamma = _saved.bounded("gamma", gamma)
    scale = math.log(peak / REFERENCE_PEAK)
    log_c = math.log(positive("C", C)) - gamma * math.log(peak) + scale
    formula = Formula(alpha, log_c, math.log(positive("beta", beta)), gamma)._replace(
        L0=real("L0", L0),
        A=real("A", A) * math.exp(-alpha * scale),
        B=real("B", B) * peak,
    )
    # Every law must be one that can be saved, because its pickle holds its JSON.
    given = {
        "log_c": ("C", C),
        "log_beta": ("beta", beta),
        "L0": ("L0", L0),
        "A": ("A", A),
        "B": ("B", B),
    }
    for saved_as, (name, value) in given.items():
        if not _saved.is_in_range(saved_as, getattr(formula, saved_as)):
            raise bad_value(name, value, "is far outside the range of any fitted law.")
    steps = (warmup, count("total", total))
    return Law(name="mpl", peak=peak, warmup=warmup, _steps=steps, _members=(Member(1, formula),))
