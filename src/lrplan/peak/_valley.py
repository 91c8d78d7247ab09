"""The valley of the final loss over one setting, and how well a few runs place its bottom.

With x the logarithm of the setting, m that of its best value, and y the loss over the lowest one
in per-mille, `y = y0 + k * 2 * (exp(s * d) - 1 - s * d) / s**2` where `d = x - m`. That is a
parabola near the bottom, which `s` makes steeper on the right.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lrplan.forecast import Floats

DIVERGED = 1.1
"""A run above the best rate has diverged if its loss is this many times the lowest."""
_BOTTOMS = np.linspace(-3, 3, 121)
"""The values of m that are weighed, from the x of the best run."""
_LOG_CURVATURES = np.linspace(-2, 3, 16)
_CURVATURES = 8 * np.exp(_LOG_CURVATURES)
_SKEWS, _SKEW_WEIGHTS = np.array([-0.5, 0.01, 0.5, 1, 1.5, 2.5]), np.array([1, 2, 3, 3, 2, 1])
_NOISES, _NOISE_WEIGHTS = np.array([0.5, 1, 2, 4]), np.array([3, 4, 2, 0.5])
_LOG_PRIOR = np.log(_SKEW_WEIGHTS)[:, None] - _LOG_CURVATURES**2 / 2
_FARTHEST = 12
"""A larger d counts as this, where the valley's wall is already beyond any loss."""
_MARGIN = 0.1


class Valley(NamedTuple):
    """Where the bottom lies. All but `bracketed` and `curve` are logarithms of the setting.

    Attributes:
        best: The median, but after a divergence no higher than the last value that held.
        mean: With `variance`, the bottom as a normal distribution.
        low: With `high`, a 90% interval.
        cliff: The lowest value that diverged, or infinity.
        bracketed: Whether the bottom lies among the values tried, with 90% confidence.
        next: The value to try if it does not.
        curve: The likeliest valley's m, k and s, and the loss at its bottom.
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

    def losses(self, x: Floats) -> Floats:
        """Give the likeliest valley's loss."""
        bottom, curvature, skew, lowest = self.curve
        losses: Floats = lowest * np.exp(np.minimum(curvature * _height(x - bottom, skew) / 1e3, 9))
        return losses


def _height(d: Floats, skew: Floats | float) -> Floats:
    bent = skew * np.clip(d, -_FARTHEST, _FARTHEST)
    height: Floats = 2 * (np.expm1(bent) - bent) / skew**2
    return height


def fit_valley(
    values: Sequence[float], losses: Sequence[float], diverged: float = DIVERGED
) -> Valley:
    """Weigh a grid of valleys by how well each gives the runs. At least one loss is finite.

    Above the best value, a loss of over `diverged` times the lowest is a cliff.
    """
    x, loss = np.log(values), np.where(np.isfinite(losses), losses, np.inf)
    top, lowest = x[loss.argmin()], loss.min()
    fell = (x > top) & (loss > diverged * lowest)
    cliff = x[fell].min(initial=math.inf)
    kept = (x < cliff) & np.isfinite(loss)
    x, y, bottoms = x[kept], 1e3 * np.log(loss[kept] / lowest), top + _BOTTOMS

    weights = 1 / (0.7**2 + (0.15 * y) ** 2)  # Far up the walls, the formula holds less well.
    heights = _height(x - bottoms[:, None, None], _SKEWS[:, None])
    mean_height, mean_y = heights @ weights / weights.sum(), y @ weights / weights.sum()
    heights, y = heights - mean_height[..., None], y - mean_y  # That takes y0 out.
    squares, products = (heights**2 @ weights)[..., None], (heights @ (weights * y))[..., None]
    misfit = y**2 @ weights - 2 * _CURVATURES * products + _CURVATURES**2 * squares
    prior = -((_BOTTOMS / 1.2) ** 2) / 2 - np.logaddexp(0, (bottoms + 0.5 - cliff) / 0.15)
    by_noise = np.log(_NOISE_WEIGHTS) - (len(x) - 1) * np.log(_NOISES)
    log_chance = (_LOG_PRIOR + prior[:, None, None])[..., None] + by_noise
    log_chance -= misfit[..., None] / (2 * _NOISES**2)
    # Beyond 30, a weight no longer counts, and numbers near 0 are slow to compute.
    chance = np.exp(np.maximum(log_chance - log_chance.max(), -30)).sum(axis=(1, 2, 3))
    chance /= chance.sum()

    below = np.cumsum(chance) - chance / 2
    low, median, high = np.interp([0.05, 0.5, 0.95], below, bottoms).tolist()
    low, high, mean = low - _MARGIN, high + _MARGIN, float(chance @ bottoms)
    first, last = x.min(), x.max() if cliff == math.inf else cliff
    under, over = chance[bottoms < first - 1e-9].sum(), chance[bottoms > last + 1e-9].sum()
    beyond = min(low, first - math.log(2)) if under > over else max(high, last + math.log(2))
    m, s, k, _ = np.unravel_index(log_chance.argmax(), log_chance.shape)
    floor = lowest * math.exp((mean_y - _CURVATURES[k] * mean_height[m, s]) / 1e3)
    best = median if cliff == math.inf else min(median, x.max())
    return Valley(
        best=best,
        mean=mean,
        variance=float(chance @ (bottoms - mean) ** 2),
        low=min(low, best),
        high=high,
        cliff=cliff,
        bracketed=bool(under + over <= 0.1),
        next=None if under + over <= 0.1 else float(beyond),
        curve=(bottoms[m], _CURVATURES[k], _SKEWS[s], floor),
    )
