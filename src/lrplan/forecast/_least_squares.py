"""Fits a formula's parameters: three by linear least squares, inside a search over the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lrplan.core import requires_extra
from lrplan.forecast._formula import Formula
from lrplan.forecast._history import Floats
from lrplan.forecast._runs import PreparedRun, noise_level

Prior = Mapping[str, tuple[float, float]]
"""The mean and deviation of each parameter that is fitted. The others keep their defaults."""

_BOUNDS = {
    "alpha": (0.02, 3),
    "log_c": (-3, 12),
    "log_beta": (-5, 3),
    "gamma": (-1, 2),
    "p": (0.1, 2.5),
    "z": (-1, 1.5),
    "S0": (-0.25, 3),
    "rho": (0.1, 1.5),
}
_USUAL_STEPS = 24_000
"""S0's prior and bounds are for runs of this length, and are scaled to others."""
_HUBER_DELTA = 1e-3
_REWEIGHTINGS = 4
_TYPICAL_NOISE = 2.3e-4
"""The noise of a good validation set, as a share of the loss."""


class FormulaFitter:
    """Fits formulas to the rows of all runs at once. `run_index` holds each row's run."""

    def __init__(self, runs: Sequence[PreparedRun]) -> None:
        self.runs = runs
        self.losses = np.concatenate([run.losses for run in runs])
        self.steps = np.concatenate([run.steps for run in runs])
        self.run_index = np.repeat(np.arange(len(runs)), [len(run.steps) for run in runs])
        self._least_noise = _TYPICAL_NOISE * np.median(self.losses)

    def errors(self, formula: Formula) -> Floats:
        """Return the formula's loss minus the measured one, at each row."""
        fitted = [formula.loss(run.history, run.changes) for run in self.runs]
        return np.concatenate(fitted) - self.losses

    def noise(self, errors: Floats) -> float:
        """Estimate the part of the errors that changes from row to row."""
        return noise_level(errors[self.run_index == i] for i in range(len(self.runs)))

    def beats_noise(self, formula: Formula) -> bool:
        """Return whether training and decaying each lower the loss by more than its noise."""
        effects = np.ptp(self._terms(formula), axis=0)[1:] * [formula.A, formula.B]
        noise = max(self.noise(self.errors(formula)), self._least_noise)
        return bool(effects.min() > noise)

    def robust(
        self, prior: Prior, strength: float, *, counts_warmup: bool = False, late: bool = False
    ) -> Formula:
        """Minimise a Huber loss of the relative errors. `late` weighs each row by its step."""
        # The noisier the rows, the more the prior counts and the less an error is an outlier.
        noise = max(self.noise(np.log(self.losses)) / (2 * _TYPICAL_NOISE), 1)
        strength *= noise
        huber = _HUBER_DELTA * noise
        base = np.sqrt(self.steps / self.steps.mean() if late else 1) / self.losses
        formula = self._initial(prior, counts_warmup)
        weights = base
        for _ in range(_REWEIGHTINGS):
            formula = self._solve(formula, prior, strength, lambda x, w=weights: w[:, None] * x)  # type: ignore[misc]
            sizes = np.abs(self.errors(formula)) / self.losses
            weights = base * np.sqrt(huber / np.maximum(sizes, huber))
        return formula

    def correlated(self, prior: Prior, errors: Floats) -> Formula:
        """Fit by generalised least squares, given the errors of a first fit.

        A law's errors are not independent. Each run lies a little above or below it and wanders
        slowly, all runs share the law's own misfit, and all of this shrinks as training goes on.
        Counting every row as fresh evidence lets these patterns bend the exponents.
        """
        age = np.log(self.steps / self.steps.max())
        size = np.exp(-0.75 * age)
        apart = np.abs(age[:, None] - age)
        white = max(self.noise(errors / size), self._least_noise)
        slow = max(np.median(np.abs(errors / size)) - white, self._least_noise)
        same = self.run_index[:, None] == self.run_index
        sizes = np.outer(size, size)
        patterns = 2 * same * (1 + sizes * np.exp(-apart)) + 8 * sizes * np.exp(-2 * apart)
        spikes = np.maximum(np.abs(errors) - 10 * white * size, 0)
        covariance = slow**2 * patterns + np.diag((white * size) ** 2 + spikes**2)
        with requires_extra("forecast", "scipy"):
            from scipy.linalg import cholesky, solve_triangular
        root = cholesky(covariance, lower=True)
        whiten = solve_triangular(root, np.eye(len(root)), lower=True)
        return self._solve(self._initial(prior, False), prior, 1, whiten.__matmul__)

    def _terms(self, formula: Formula) -> Floats:
        return np.vstack([formula.terms(run.history, run.changes) for run in self.runs])

    def _initial(self, prior: Prior, counts_warmup: bool) -> Formula:
        means = {name: mean for name, (mean, _) in prior.items()}
        return Formula(**means, counts_warmup=counts_warmup)

    def _solve(
        self, start: Formula, prior: Prior, strength: float, weigh: Callable[[Floats], Floats]
    ) -> Formula:
        """Minimise the errors as `weigh` transforms them, plus `strength` times the prior's."""
        with requires_extra("forecast", "scipy"):
            from scipy.optimize import least_squares
        scale = np.array([self.steps.max() / _USUAL_STEPS if n == "S0" else 1 for n in prior])
        mean, deviation = np.array(list(prior.values())).T * scale
        target = weigh(self.losses[:, None])[:, 0]

        def project(numbers: Floats) -> tuple[Formula, Floats]:
            formula = start._replace(**dict(zip(prior, numbers.tolist(), strict=True)))
            terms = weigh(self._terms(formula))
            norms = np.maximum(np.linalg.norm(terms, axis=0), 1e-300)
            linear = np.linalg.lstsq(terms / norms, target, rcond=None)[0] / norms
            fitted = formula._replace(**dict(zip(("L0", "A", "B"), linear.tolist(), strict=True)))
            return fitted, terms @ linear - target

        found = least_squares(
            lambda x: np.concatenate([project(x)[1], strength * (x - mean) / deviation]),
            [getattr(start, name) for name in prior],
            bounds=np.array([_BOUNDS[name] for name in prior]).T * scale,
            x_scale=deviation,
            ftol=1e-4,
            max_nfev=50,
        )
        return project(found.x)[0]
