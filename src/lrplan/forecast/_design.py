"""The search for a decay: hold the peak, then fall along a few straight lines."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lrplan.core import Schedule, piecewise, requires_extra, round_digits
from lrplan.forecast._history import Floats, RateHistory

MIN_DECAY_STEPS = 100
"""A design needs at least this many steps after the warm-up."""

_KNOTS = np.array([0, 0.1, 0.3, 0.6, 1])
"""Where the lines meet, as shares of the decay. Good decays bend most at their start."""
_EDGES = np.concatenate([np.linspace(0, 0.9, 181), 1 - np.geomspace(0.1, 1e-4, 80)[1:], [1]])
"""The decay is scored as this staircase, whatever its length. The last changes count the most."""
_MIN_FINAL_SHARE = 0.01
"""A design ends no lower than this share of the peak, since the laws overrate tiny rates."""


def design(
    final_loss: Callable[[RateHistory], float], peak: float, start: float, warmup: int, total: int
) -> Schedule:
    """Return the schedule with the lowest `final_loss`, in round numbers.

    `start` is the warm-up's first rate, as a share of the peak.
    """
    with requires_extra("forecast", "scipy"):
        from scipy.optimize import minimize
    rise = np.linspace(start, 1, min(warmup, 32), endpoint=False)
    remaining = total - warmup
    middles = (_EDGES[1:] + _EDGES[:-1]) / 2

    def levels(falls: Floats) -> Floats:
        """Return each knot's share of the peak. Each line loses a share of the height left."""
        heights: Floats = np.cumprod([1, *(1 - falls)])
        return _MIN_FINAL_SHARE + (1 - _MIN_FINAL_SHARE) * heights

    def score(x: Floats) -> float:
        """Forecast for `x`: the decay's share of the remaining steps, and then the `falls`."""
        shares = np.concatenate([rise, [1], np.interp(middles, _KNOTS, levels(x[1:]))])
        spans = [np.full(len(rise), warmup / max(len(rise), 1)), [remaining * (1 - x[0])]]
        widths = np.concatenate([*spans, remaining * x[0] * np.diff(_EDGES)])
        return final_loss(RateHistory(shares, widths))

    # Start from the best of a few linear decays.
    linear = np.diff(_KNOTS) / (1 - _KNOTS[:-1])
    guess = min(
        ([share, *linear] for share in (0.1, 0.2, 0.4, 0.7, 1)), key=lambda x: score(np.array(x))
    )
    scale = 1000 / max(abs(score(np.array(guess))), 1e-100)
    bounds = [(max(0.02, min(MIN_DECAY_STEPS / remaining, 0.1)), 1)] + [(0, 1)] * len(linear)
    best = minimize(
        lambda x: scale * score(x), guess, method="L-BFGS-B", bounds=bounds, tol=1e-11
    ).x
    return _rounded(peak, start, warmup, total, remaining * best[0], levels(best[1:]))


def _rounded(
    peak: float, start: float, warmup: int, total: int, decay_steps: float, levels: Floats
) -> Schedule:
    """Write a decay as a `piecewise` with round steps and rates."""
    # A fitted peak with many digits is a sample near the top, not a number that someone chose.
    peak = round_digits(peak, 12 if round_digits(peak, 6) == round_digits(peak, 12) else 3)
    unit = 10 ** max(len(str(int(decay_steps))) - 3, 0)
    steps = np.rint((total - decay_steps * (1 - _KNOTS)) / unit).astype(int) * unit
    rates = [peak, *(min(round_digits(peak * level, 2), peak) for level in levels[1:])]
    knots = [max(int(steps[0]), warmup), *steps[1:-1].tolist(), total]
    decay = list(zip(knots, rates, strict=True))[rates.count(peak) - 1 :]
    points = {0: round_digits(peak * start, 3)} | {warmup: peak} | dict(decay)
    return piecewise(points)
