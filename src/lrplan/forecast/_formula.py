"""The loss formula. Each law is a weighted mean of fits of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lrplan.forecast._history import Floats, RateChanges, RateHistory


class Formula(NamedTuple):
    """The loss after update t, as a power law minus the gain from each fall of the rate so far.

        L0 + A (S + S0)^-alpha
           - B S^-z sum_k (u[k-1]^p - u[k]^p) (1 - (1 + c u[k]^-gamma S[k..t])^-beta)

    u is the rate as a share of the peak, S[k..t] sums `REFERENCE_PEAK` u^rho from step k to t, and
    S is S[0..t]. The defaults give the Multi-Power Law, whose sum includes the warm-up.
    """

    alpha: float
    log_c: float
    log_beta: float
    gamma: float
    p: float = 1
    z: float = 0
    S0: float = 0
    rho: float = 1
    counts_warmup: bool = True
    L0: float = 0
    A: float = 0
    B: float = 0

    def loss(self, history: RateHistory, chunks: Iterable[RateChanges]) -> Floats:
        """Return the loss at each row."""
        loss: Floats = self.terms(history, chunks) @ np.array([self.L0, self.A, self.B])
        return loss

    def terms(self, history: RateHistory, chunks: Iterable[RateChanges]) -> Floats:
        """Return the three columns that `L0`, `A` and `B` multiply, with a line for each row."""
        return np.vstack([self._terms(history.area(self.rho), chunk) for chunk in chunks])

    def _terms(self, area: Floats, changes: RateChanges) -> Floats:
        rows, row, at, fraction, before, after, during, in_warmup = changes
        total = area[rows + 1]
        since = total[row] - area[at] - fraction * (area[at + 1] - area[at])
        speed = np.exp(self.log_c - self.gamma * during)
        settled = 1 - np.exp(-np.exp(self.log_beta) * np.log1p(speed * since))
        gains = (np.exp(self.p * before) - np.exp(self.p * after)) * settled
        gain = np.bincount(row, gains if self.counts_warmup else gains * ~in_warmup, len(rows))
        # Long before the fitted rows, S or S + S0 can reach 0.
        total = np.maximum(total, 1e-9)
        progress = np.maximum(total + self.S0, total / 10) ** -self.alpha
        return np.column_stack([np.ones(len(rows)), progress, -gain * total**-self.z])


class Member(NamedTuple):
    """One fit in a law's ensemble, and its weight in a forecast."""

    weight: float
    formula: Formula
