"""How the best rate and batch size move with the model's size and the run's length."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from lrplan.forecast import Z_90, Floats
from lrplan.peak._valley import Valley

Kind = Literal["pretraining", "finetuning", "mup"]
"""The kind of run, which sets how the best rate is expected to move with size and length."""

_USUAL = np.array([3e8, 1e10, 5e5])
_RATE_PRIOR = np.array([[math.log(2e-3), 5], [-0.45, 0.25], [0.1, 0.15], [0.1, 0.15], [-0.7, 0.3]])
"""The mean and deviation of each coefficient of `_features`."""
_BATCH_PRIOR = np.array([[math.log(5e5), 5], [0, 0.1], [0.5, 0.1], [0, 0], [0, 0]])
_LEVEL_WITHOUT_RUNS = 0.8
"""The deviation of the first coefficient among recipes with AdamW."""
_DRIFT, _DRIFT_LENGTH, _NOISE = 0.2, 1.5, 0.15
_NEAR_CLIFF, _MOST_LOWERED = 0.8, 0.7


class Size(NamedTuple):
    """A run's parameters, its tokens, and the tokens in one batch."""

    params: float
    tokens: float
    batch: float


class Estimate(NamedTuple):
    """A suggestion and its 90% interval, as logarithms."""

    best: float
    low: float
    high: float


def published_rules(params: float, tokens: float) -> dict[str, tuple[float, float]]:
    """Give each rule's peak, and its batch in tokens."""
    compute = 6 * params * tokens
    return {
        "Step Law": (1.79 * params**-0.713 * tokens**0.307, 0.58 * tokens**0.571),
        "DeepSeek LLM": (0.3118 * compute**-0.125, 0.292 * compute**0.3271),
    }


def prior_rate(target: Size) -> Estimate:
    """Estimate the best rate of a language model under AdamW, from its size alone."""
    prior = np.vstack([[_RATE_PRIOR[0, 0], _LEVEL_WITHOUT_RUNS], _RATE_PRIOR[1:]])
    mean, deviation = _regress([], [], target, prior)
    return Estimate(mean, mean - Z_90 * deviation, mean + Z_90 * deviation)


def scaled_rate(sizes: Sequence[Size], valleys: Sequence[Valley], target: Size) -> Estimate:
    """Carry the sweeps' best rates over to a target. Too high a rate costs more than too low."""
    mean, deviation = _regress(sizes, valleys, target, _RATE_PRIOR)
    near_cliff = any(each.cliff - each.best < _NEAR_CLIFF for each in valleys)
    best = mean - min(deviation if near_cliff else deviation**2 / 2, _MOST_LOWERED)
    if len(sizes) == 1:  # One sweep shows no slope, and the usual rule does about as well.
        by_rule = math.log(sizes[0].params / target.params * target.batch / sizes[0].batch) / 2
        best = float(np.clip((best + valleys[0].best + by_rule) / 2, mean - 1.5 * deviation, mean))
    return Estimate(best, mean - Z_90 * deviation, mean + Z_90 * deviation)


def scaled_batch(sizes: Sequence[Size], valleys: Sequence[Valley], target: Size) -> float:
    """Carry the best batches over to a target, in tokens."""
    unbatched = [size._replace(batch=_USUAL[2]) for size in (target, *sizes)]
    return math.exp(_regress(unbatched[1:], valleys, unbatched[0], _BATCH_PRIOR)[0])


def _features(sizes: Floats) -> Floats:
    """Give 1, the three logarithms, and a term by which very long runs want a lower rate."""
    long = np.log1p((sizes[:, 1] / sizes[:, 2] / 50_000) ** 2) / 2
    return np.column_stack([np.ones(len(sizes)), np.log(sizes / _USUAL), long])


def _regress(
    sizes: Sequence[Size], valleys: Sequence[Valley], target: Size, prior: Floats
) -> tuple[float, float]:
    """Give the mean and deviation at the target of a Gaussian process: a plane, and a drift."""
    features = _features(np.array([target, *sizes], float))
    logs, scaled = features[:, 1:4], features * prior[:, 1]
    distances = ((logs[:, None] - logs) ** 2).sum(axis=2)
    covariance = scaled @ scaled.T + _DRIFT**2 * np.exp(-distances / (2 * _DRIFT_LENGTH**2))
    covariance += np.diag([_NOISE**2 + v for v in (0, *(each.variance for each in valleys))])
    expected = features @ prior[:, 0]
    weights = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:]) if sizes else np.zeros(0)
    mean = expected[0] + weights @ ([each.mean for each in valleys] - expected[1:])
    return float(mean), math.sqrt(covariance[0, 0] - weights @ covariance[0, 1:])
