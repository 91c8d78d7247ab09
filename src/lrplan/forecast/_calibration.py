"""Back-tests, which measure a law's error by refitting it without some of its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lrplan.forecast._formula import Formula
from lrplan.forecast._history import COARSE_BINS, Floats, RateHistory, Steps
from lrplan.forecast._least_squares import FormulaFitter
from lrplan.forecast._runs import PreparedRun, noise_level

Z_90 = 1.645
"""90% of a normal distribution lies within this many standard deviations."""
_LEAST_DRIFT = 4e-3
_LEAST_SHAPE_ERROR = 1e-3
_UNTESTED_SHAPE_ERROR = 3e-3
"""The shape error of a law whose runs are too few for a back-test."""
_STEADY_ERROR = 1.5e-3
"""The error that each factor of e beyond the longest run adds."""
_CUT = 0.7
"""The back-test of the horizon fits on this share of the steps, and forecasts the rest."""
_BACKTEST_SHARE = 0.4
"""Only this share of a back-test's error counts. It has fewer and earlier rows than the fit, and
the spread among the formulas already holds a part of the same error."""
_FOLDS = 3
_FEWEST_ROWS = 10
_MOST_SHAPES = 60
_USUAL_DISTANCE = 0.3

FitFormula = Callable[[FormulaFitter], Formula]


class Calibration(NamedTuple):
    """A law's errors, as shares of the loss. The defaults serve a law that has no runs.

    Attributes:
        drift: The deviation at e times the longest run. Up to there, it grows as a random walk.
        trend: A correction for each factor of e beyond the longest run. A fit leaves it at 0. A
            law that an earlier release saved may have one, and keeps it.
        shape_error: The error on a run that was left out of the fit.
        shapes: What `_shapes_at` returns for some of the fitted rows.
    """

    drift: float = _LEAST_DRIFT
    trend: float = 0.0
    shape_error: float = 2 * _LEAST_SHAPE_ERROR
    shapes: tuple[tuple[float, ...], ...] = ()

    def correction(self, beyond: Floats) -> Floats:
        """Return the share that `trend` adds. `beyond` is log(step / the longest run), or 0."""
        share: Floats = max(self.trend, 0) * np.tanh(beyond)
        return share

    def horizon_error(self, beyond: Floats) -> Floats:
        """Return the deviation that comes from forecasting beyond the longest run."""
        steady = (_STEADY_ERROR**2 + self.trend**2) * beyond**2
        return np.sqrt(self.drift**2 * np.minimum(beyond, 1) + steady)

    def error_of_shape(self, history: RateHistory, rows: Steps) -> Floats:
        """Return the deviation that comes from rates unlike any that the runs had."""
        distance = np.full(len(rows), np.inf if self.shapes else _USUAL_DISTANCE)
        asked = _shapes_at(history, rows)
        for shape in self.shapes:
            np.minimum(distance, np.linalg.norm(asked - shape, axis=1), out=distance)
        error: Floats = self.shape_error * (0.5 + 2 * distance + 5 * np.minimum(asked[:, 3], 1))
        return error


def calibrate(runs: Sequence[PreparedRun], fit: FitFormula) -> Calibration:
    """Back-test a formula on the runs' last rows, and on each run from the others."""
    return Calibration(
        drift=_drift(runs, fit), shape_error=_shape_error(runs, fit), shapes=_fitted_shapes(runs)
    )


def _drift(runs: Sequence[PreparedRun], fit: FitFormula) -> float:
    """Measure how fast the error grows with the horizon, by forecasting the last rows."""
    cut = _CUT * max(run.steps.max() for run in runs)
    early = [_only(run, run.steps <= cut) for run in runs if (run.steps <= cut).sum() > 2]
    late = [_only(run, run.steps > cut) for run in runs if run.steps.max() > cut]
    if not _can_fit(early):
        return _LEAST_DRIFT
    noise = noise_level(np.log(run.losses) for run in runs)
    variance = max(np.mean(_errors(early, late, fit) ** 2) - noise**2, 0)
    beyond = np.log(np.concatenate([run.steps for run in late]) / cut)
    return max(_BACKTEST_SHARE * float(np.sqrt(variance / beyond.mean())), _LEAST_DRIFT)


def _shape_error(runs: Sequence[PreparedRun], fit: FitFormula) -> float:
    """Measure the error on a new schedule, by forecasting each third of the runs from the rest."""
    if len(runs) < _FOLDS:  # A fit on one of two runs is far worse than the fit on both.
        return _UNTESTED_SHAPE_ERROR
    sizes = []
    for fold in np.array_split(np.arange(len(runs)), _FOLDS):
        known = [run for index, run in enumerate(runs) if index not in fold]
        if not _can_fit(known):
            return _UNTESTED_SHAPE_ERROR
        errors = _errors(known, [runs[index] for index in fold], fit)
        # Average ten rows at a time, so that their noise does not count as the law's error.
        groups = np.array_split(errors, max(len(errors) // 10, 1))
        sizes.append(np.mean([abs(group.mean()) for group in groups]))
    return max(float(np.median(sizes)), _LEAST_SHAPE_ERROR)


def _can_fit(runs: Sequence[PreparedRun]) -> bool:
    """Return whether these rows are enough for a back-test.

    A formula that has seen no decay predicts no gain from one. Its error would be the whole gain,
    which says nothing about the law that was fitted on all rows.
    """
    enough_rows = sum(len(run.steps) for run in runs) >= _FEWEST_ROWS
    return enough_rows and any(run.history.has_decayed(run.steps.max()) for run in runs)


def _errors(
    known: Sequence[PreparedRun], unknown: Sequence[PreparedRun], fit: FitFormula
) -> Floats:
    """Fit on the known rows, and return the errors on the unknown ones, as shares of the loss."""
    held_out = FormulaFitter(unknown)
    shares: Floats = held_out.errors(fit(FormulaFitter(known))) / held_out.losses
    return shares.clip(-1, 1)


def _only(run: PreparedRun, rows: np.ndarray) -> PreparedRun:
    changes = list(run.history.binned(run.steps[rows], COARSE_BINS))
    return PreparedRun(run.history, changes, run.steps[rows], run.losses[rows])


def _shapes_at(history: RateHistory, rows: Steps) -> Floats:
    """Describe each row by its rate, its recent and overall mean rates, and its later rises."""
    shares = history.shares
    sums = np.concatenate([[0], np.cumsum(shares)])
    lately = (sums[rows + 1] - sums[rows * 9 // 10]) / (rows + 1 - rows * 9 // 10)
    risen = np.zeros(len(rows))
    if history.rises_again:
        rises = np.maximum(np.diff(shares, prepend=shares[0]), 0)
        risen = np.cumsum(rises * (np.arange(len(shares)) > history.warmup))[rows]
    return np.column_stack([shares[rows], lately, sums[rows + 1] / (rows + 1), risen])


def _fitted_shapes(runs: Sequence[PreparedRun]) -> tuple[tuple[float, ...], ...]:
    shapes = np.vstack([_shapes_at(run.history, run.steps) for run in runs])
    distinct = np.unique((shapes * 20).round() / 20, axis=0)
    return tuple(map(tuple, distinct[:: len(distinct) // _MOST_SHAPES + 1].tolist()))
