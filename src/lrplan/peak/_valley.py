"""The valley of the final loss over one setting, and how well a few runs place its bottom.

Let x be the logarithm of the setting, m that of its best value, and y the loss over the lowest one
in per-mille. A valley is `y = y0 + k * 2 * (exp(s * d) - 1 - s * d) / s**2`, where `d = x - m`.
Near the bottom that is a parabola of curvature k, and the skew s makes its right wall steeper.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lrplan.forecast import Floats

DIVERGED = 1.1
"""A run above the best rate has diverged if its loss is this many times the lowest."""

_DEVIATIONS = np.linspace(-2.5, 2.5, 101)
"""The values of m that are weighed, in prior deviations from the best value that was tried."""
_LEAST_DEVIATION = 1.2
_LOG_CURVATURES = np.linspace(-2, 4.5, 14)
_CURVATURES = 10 * np.exp(_LOG_CURVATURES)
_CURVATURE_PRIOR = -((_LOG_CURVATURES / 2) ** 2) / 2
"""This is wide, because an error rate has a far steeper valley than a language model's loss."""
_SKEWS = np.array([-0.5, 0.01, 0.5, 1, 1.5, 2.5])
_NOISES = np.array([0.5, 1, 2, 4])
_NOISE_PRIOR = np.log([3, 4, 2, 0.5])
_FARTHEST = 12
"""A larger d counts as this, where the valley's wall is already beyond any loss."""
_RUNS_FOR_A_SHAPE = 3
_DOUBLING = math.log(2)


class ValleyRules(NamedTuple):
    """The constants that `benchmarks/peak_priors.py` chooses for one sweep.

    Attributes:
        confidence: How probable it must be that leaving the best value tried lowers the loss.
        roughness: How far a loss strays from the formula, as a share of the curvature plus the
            height. The steeper a valley is, the less exactly the formula holds.
        margin: The share of the gap to the next value tried that widens each end of the interval.
        skew_weights: The prior weight of each skew.
    """

    confidence: float = 0.8
    roughness: float = 0.1
    margin: float = 0.1
    skew_weights: tuple[float, ...] = (2, 3, 3, 2, 1, 0.5)


RULES = ValleyRules()


class Valley(NamedTuple):
    """Where the bottom lies. All but `bracketed` and `curve` are logarithms of the setting.

    Attributes:
        best: The value to advise. It is the best one tried, unless the runs justify a move.
        mean: With `variance`, the bottom as a normal distribution.
        low: With `high`, a 90% interval. It always holds the best value tried.
        cliff: The lowest value that diverged, or infinity.
        bracketed: Whether the bottom lies among the values tried, with 90% confidence.
        next: The value to try if it does not.
        curve: The likeliest valley's m, k and s, and the loss at its bottom.
        tried: The value tried whose runs have the lowest mean loss.
    """

    best: float
    mean: float
    variance: float
    low: float
    high: float
    cliff: float
    bracketed: bool
    next: float | None
    curve: tuple[float, float, float, float]
    tried: float = math.nan

    def losses(self, x: Floats) -> Floats:
        """Return the likeliest valley's loss at each logarithm in `x`."""
        bottom, curvature, skew, lowest = self.curve
        losses: Floats = lowest * np.exp(np.minimum(curvature * _height(x - bottom, skew) / 1e3, 9))
        return losses


class _Bottom(NamedTuple):
    """The posterior of a valley's bottom: its possible places, and the chance of each."""

    places: Floats
    chances: Floats

    def quantile(self, share: float) -> float:
        below = np.cumsum(self.chances) - self.chances / 2
        return float(np.interp(share, below, self.places))


def justified_move(tried: float, wanted: float, at_least: float, at_most: float) -> float:
    """Move from `tried` towards `wanted`, but only as far as probably lowers the loss.

    All four are logarithms. With the confidence wanted, the bottom lies above `at_least` and below
    `at_most`. A move lowers the loss if the bottom lies beyond the move's midpoint, so it may go
    twice as far as such a bound. If `tried` lies between the bounds, it is returned unchanged.
    """
    if wanted > tried:
        return min(wanted, tried + 2 * max(at_least - tried, 0))
    return max(wanted, tried - 2 * max(tried - at_most, 0))


def fit_valley(
    values: Sequence[float],
    losses: Sequence[float],
    diverged: float = DIVERGED,
    rules: ValleyRules = RULES,
) -> Valley:
    """Place the bottom of the valley through some runs, of which at least one has a finite loss.

    Above the best value, a loss of over `diverged` times the lowest is a cliff. The runs from the
    cliff on show only that the bottom lies below it.
    """
    x = np.array([math.log(value) for value in values])
    loss = np.where(np.isfinite(losses), losses, np.inf)
    finite = np.isfinite(loss)
    tried = float(x[finite][_mean_of_seeds(x[finite], loss[finite]).argmin()])
    cliff = float(x[(x > tried) & (loss > diverged * loss.min())].min(initial=math.inf))
    held = (x < cliff) & finite
    steps = np.unique(x[x <= cliff])
    gaps_below = np.diff(steps[steps <= tried])
    gaps_above = np.diff(steps[steps >= tried])

    places, log_prior = _prior(tried, gaps_below, gaps_above, cliff)
    bottom, curve = _posterior(x[held], loss[held], places, log_prior, rules)
    best = _advised(bottom, tried, x[held], rules.confidence)
    low = bottom.quantile(0.05) - rules.margin * gaps_below[-1:].max(initial=_DOUBLING)
    high = bottom.quantile(0.95) + rules.margin * gaps_above[:1].max(initial=_DOUBLING)
    high = min(high, cliff)
    mean = float(bottom.chances @ places)
    next_value = _next_value(bottom, x[held].min(), steps[-1], low, high)
    return Valley(
        best=best,
        mean=mean,
        variance=float(bottom.chances @ (places - mean) ** 2),
        low=float(min(low, tried)),
        high=float(max(high, tried)),
        cliff=cliff,
        bracketed=next_value is None,
        next=next_value,
        curve=curve,
        tried=tried,
    )


def _mean_of_seeds(x: Floats, y: Floats) -> Floats:
    """Return, for each run, the mean y of all the runs that share its x."""
    _, which = np.unique(x, return_inverse=True)
    means: Floats = np.bincount(which, y) / np.bincount(which)
    return means[which]


def _prior(
    tried: float, gaps_below: Floats, gaps_above: Floats, cliff: float
) -> tuple[Floats, Floats]:
    """Return the possible places of the bottom, and the logarithm of each one's prior weight.

    The prior is half a normal distribution on each side of the best value tried. Each half is as
    wide as the widest gap between the values on its side, and it fades out before a cliff.
    """
    below = gaps_below.max(initial=_LEAST_DEVIATION)
    above = gaps_above.max(initial=_LEAST_DEVIATION)
    places = tried + _DEVIATIONS * np.where(_DEVIATIONS < 0, below, above)
    log_prior = np.log(np.gradient(places)) - _DEVIATIONS**2 / 2
    return places, log_prior - np.logaddexp(0, (places + 0.5 - cliff) / 0.15)


def _height(d: Floats, skew: Floats | float) -> Floats:
    bent = skew * np.clip(d, -_FARTHEST, _FARTHEST)
    height: Floats = 2 * (np.expm1(bent) - bent) / skew**2
    return height


def _posterior(
    x: Floats, loss: Floats, places: Floats, log_prior: Floats, rules: ValleyRules
) -> tuple[_Bottom, tuple[float, float, float, float]]:
    """Weigh a grid of valleys by how well each fits the runs, and return the likeliest one too.

    The grid's axes are the bottom, the skew, the curvature and the noise, in that order.
    """
    y = 1e3 * np.log(loss / loss.min())
    heights = _height(x - places[:, None, None], _SKEWS[:, None])
    steepness = np.hypot(_CURVATURES[:, None], _mean_of_seeds(x, y))
    weights = 1 / (0.7**2 + (rules.roughness * steepness) ** 2)
    total = weights.sum(axis=1)

    # This is weighted least squares, expanded so that no array has both the grid and the runs.
    floors = (weights @ y - _CURVATURES * (heights @ weights.T)) / total
    misfit = weights @ y**2 - 2 * _CURVATURES * (heights @ (weights * y).T)
    misfit += _CURVATURES**2 * (heights**2 @ weights.T) - total * floors**2

    by_curvature = _CURVATURE_PRIOR + (np.log(weights).sum(axis=1) - np.log(total)) / 2
    by_noise = _NOISE_PRIOR - (len(x) - 1) * np.log(_NOISES)
    by_shape = log_prior[:, None, None] + np.log(rules.skew_weights)[:, None] + by_curvature
    log_chance = by_shape[..., None] + by_noise - misfit[..., None] / (2 * _NOISES**2)

    # Beyond 30, a weight no longer counts, and numbers near 0 are slow to compute.
    chances = np.exp(np.maximum(log_chance - log_chance.max(), -30)).sum(axis=(1, 2, 3))
    m, s, k, _ = np.unravel_index(log_chance.argmax(), log_chance.shape)
    lowest = loss.min() * math.exp(floors[m, s, k] / 1e3)
    curve = float(places[m]), float(_CURVATURES[k]), float(_SKEWS[s]), float(lowest)
    return _Bottom(places, chances / chances.sum()), curve


def _advised(bottom: _Bottom, tried: float, held: Floats, confidence: float) -> float:
    """Return the best value tried, moved towards the median bottom as far as the runs justify.

    It moves by a factor of 2 at most, and stays among the values that did not diverge, because no
    run shows how near a cliff lies beyond them.
    """
    if len(np.unique(held)) < _RUNS_FOR_A_SHAPE:
        return tried
    lowest = max(tried - _DOUBLING, held.min())
    highest = min(tried + _DOUBLING, held.max())
    wanted = float(np.clip(bottom.quantile(0.5), lowest, highest))
    at_least = bottom.quantile(1 - confidence)
    at_most = bottom.quantile(confidence)
    return justified_move(tried, wanted, at_least, at_most)


def _next_value(
    bottom: _Bottom, first: float, last: float, low: float, high: float
) -> float | None:
    """Return the value to try next, or None if the bottom very probably lies among those tried."""
    under = bottom.chances[bottom.places < first - 1e-9].sum()
    over = bottom.chances[bottom.places > last + 1e-9].sum()
    if under + over <= 0.1:
        return None
    if under > over:
        return float(min(low, first - _DOUBLING))
    return float(max(high, last + _DOUBLING))
