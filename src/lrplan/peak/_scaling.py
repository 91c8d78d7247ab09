"""How the best rate and batch size move with the model's size and the run's length."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from lrplan.forecast import Z_90, Floats
from lrplan.peak._valley import Valley, justified_move

Kind = Literal["pretraining", "finetuning", "mup"]
"""The kind of run, which sets how the best rate is expected to move with size and length."""

_CONFIDENCE = 0.9
"""How probable a gain must be before the advice for another size leaves the best rate tried."""


class Size(NamedTuple):
    """A run's parameters, its tokens, and the tokens in one batch."""

    params: float
    tokens: float
    batch: float

    def distance(self, other: Size) -> float:
        """Return how far two sizes lie apart, in the logarithms of their three numbers."""
        return math.dist(map(math.log, self), map(math.log, other))


class Estimate(NamedTuple):
    """A suggestion and its 90% interval, as logarithms."""

    best: float
    low: float
    high: float


class Normal(NamedTuple):
    """A normal distribution."""

    mean: float
    deviation: float

    def quantile(self, share: float) -> float:
        """Return the value below which this share of the distribution lies."""
        return self.mean + NormalDist().inv_cdf(share) * self.deviation


class Prior(NamedTuple):
    """What is expected of the best rate before any run is seen, and how cautious the advice is.

    `benchmarks/peak_priors.py` chooses the values that the published sweeps can decide.

    Attributes:
        params: The exponent of the parameters in the best rate.
        tokens: The exponent of the tokens.
        batch: The exponent of the tokens in a batch.
        long_run: The exponent that is added for the steps beyond about 50,000.
        level: The logarithm of the best rate at 300M parameters, 10B tokens and 500k a batch.
        lowering: How many deviations below the expected best rate the advice aims, because too
            high a rate costs more than too low a one.
        confidence_to_lower: How probable a gain must be before the rate is lowered for a larger
            model. Every other move needs 90%.
        margin: How far the interval's lower end is moved out, in the rate's logarithm.
    """

    params: Normal
    tokens: Normal = Normal(-0.1, 0.3)
    batch: Normal = Normal(0.35, 0.15)
    long_run: Normal = Normal(-0.35, 0.2)
    level: Normal = Normal(math.log(2e-3), 5)
    lowering: float = 0.5
    confidence_to_lower: float = 0.6
    margin: float = 0.45


PRIORS: dict[Kind, Prior] = {
    "pretraining": Prior(params=Normal(-0.45, 0.25)),
    "finetuning": Prior(params=Normal(-0.16, 0.1), lowering=0.25),
    "mup": Prior(
        params=Normal(0, 0.03),
        tokens=Normal(0, 0.3),
        long_run=Normal(0, 0.2),
        confidence_to_lower=_CONFIDENCE,
    ),
}
_BATCH_PRIOR = Prior(
    params=Normal(0, 0.1),
    tokens=Normal(0.5, 0.1),
    batch=Normal(0, 0),
    long_run=Normal(0, 0),
    level=Normal(math.log(5e5), 5),
)
_PARAMS_AT_UNKNOWN_LENGTH = Normal(-0.25, 0.15)
"""DeepSeek's rule has this exponent if the tokens grow in proportion to the parameters."""
_PRIOR_WITHOUT_RUNS = PRIORS["pretraining"]._replace(
    level=Normal(math.log(2e-3), 0.8), tokens=Normal(-0.1, 0.15)
)
"""This describes usual recipes with AdamW, whose rates move less with length than tiny runs' do."""
_USUAL = Size(params=3e8, tokens=1e10, batch=5e5)
_LONG_RUN_STEPS = 50_000
_DRIFT = 0.2
_DRIFT_LENGTH = 1.5
_NOISE = 0.15
_MOST_LOWERED = 0.7


def published_rules(params: float, tokens: float) -> dict[str, tuple[float, float]]:
    """Return each pre-training rule's peak, and its batch in tokens."""
    compute = 6 * params * tokens
    return {
        "Step Law": (1.79 * params**-0.713 * tokens**0.307, 0.58 * tokens**0.571),
        "DeepSeek LLM": (0.3118 * compute**-0.125, 0.292 * compute**0.3271),
    }


def at_unknown_length(prior: Prior) -> Prior:
    """Return the pre-training prior for runs that state neither their tokens nor their steps.

    The steep fall of the rate with the model's size was measured at equal lengths, and cannot be
    assumed where the lengths are unknown.
    """
    return prior._replace(params=_PARAMS_AT_UNKNOWN_LENGTH)


def prior_rate(target: Size) -> Estimate:
    """Estimate the best rate for pre-training a language model with AdamW, from its size alone."""
    mean, deviation = _regress([], [], target, _PRIOR_WITHOUT_RUNS)
    return Estimate(mean, mean - Z_90 * deviation, mean + Z_90 * deviation)


def nearest_size(sizes: Sequence[Size], target: Size) -> int:
    """Return the index of the size that is nearest to the target."""
    return min(range(len(sizes)), key=lambda index: target.distance(sizes[index]))


def scaled_rate(
    sizes: Sequence[Size], valleys: Sequence[Valley], target: Size, prior: Prior
) -> Estimate:
    """Carry the sweeps' best rates over to a target of another size.

    The advice starts from the nearest sweep's best rate, and leaves it only as far as is justified.
    It rises no further than the change of size explains.
    """
    bottom = _regress(sizes, valleys, target, prior)
    nearest = nearest_size(sizes, target)
    is_larger = target.params > sizes[nearest].params
    start = min(valleys[nearest].tried, valleys[nearest].best)
    cautious = bottom.mean - min(prior.lowering * bottom.deviation, _MOST_LOWERED)
    rise_with_size = max(bottom.mean - valleys[nearest].mean, 0)
    best = justified_move(
        tried=start,
        wanted=min(cautious, start + rise_with_size),
        at_least=bottom.quantile(1 - _CONFIDENCE),
        at_most=bottom.quantile(prior.confidence_to_lower if is_larger else _CONFIDENCE),
    )
    low = bottom.quantile(0.05) - prior.margin
    high = bottom.quantile(0.95)
    return Estimate(best, min(low, best), max(high, best))


def scaled_batch(sizes: Sequence[Size], valleys: Sequence[Valley], target: Size) -> float:
    """Carry the best batches over to a target, in tokens."""
    unbatched = [size._replace(batch=_USUAL.batch) for size in sizes]
    bottom = _regress(unbatched, valleys, target._replace(batch=_USUAL.batch), _BATCH_PRIOR)
    return math.exp(bottom.mean)


def _features(sizes: Floats) -> Floats:
    """Return, for each size, the terms that the first five fields of a `Prior` multiply."""
    steps = sizes[:, 1] / sizes[:, 2]
    long_run = np.log1p((steps / _LONG_RUN_STEPS) ** 2) / 2
    return np.column_stack([np.log(sizes / _USUAL), long_run, np.ones(len(sizes))])


def _regress(
    sizes: Sequence[Size], valleys: Sequence[Valley], target: Size, prior: Prior
) -> Normal:
    """Predict the bottom at the target with a Gaussian process: a plane, a drift and noise."""
    means, deviations = np.array(prior[:5]).T
    features = _features(np.array([target, *sizes], float))
    logs = features[:, :3]
    distances = ((logs[:, None] - logs) ** 2).sum(axis=2)
    plane = (features * deviations**2) @ features.T
    drift = _DRIFT**2 * np.exp(-distances / (2 * _DRIFT_LENGTH**2))
    noise = _NOISE**2 + np.array([0, *(each.variance for each in valleys)])
    covariance = plane + drift + np.diag(noise)

    expected = features @ means
    surprises = [each.mean for each in valleys] - expected[1:]
    weights = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:]) if sizes else np.zeros(0)
    variance = covariance[0, 0] - weights @ covariance[0, 1:]
    return Normal(float(expected[0] + weights @ surprises), math.sqrt(variance))
