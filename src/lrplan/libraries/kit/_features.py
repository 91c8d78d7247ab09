"""Measures a curve's warm-up, peak, floor and other numbers that schedulers take as options.

Nothing here decides what kind of curve it is. Each target of `convert` builds all its schedulers
from these numbers, and `convert` keeps the first one whose curve is the same.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from lrplan.core import (
    COOLDOWN,
    COSINE,
    DECAY,
    EXPONENTIAL,
    LINEAR,
    Curve,
    Polynomial,
    Ramp,
    Shape,
    round_digits,
    value_at,
)

_MOST_PARTS = 1000
_EXACT = 1e-12
"""A gap of this share of the peak is only a rounding error."""


def _tidy(number: float) -> float:
    """Undo the rounding errors of measuring a number that had few digits."""
    short = round_digits(number, 7)
    return short if math.isclose(short, number, rel_tol=1e-11) else number


def ratio(a: float, b: float) -> float:
    """Return `a / b` without rounding errors, or 0 if `b` is 0. `convert` rejects a bad fit."""
    return _tidy(a / b) if b else 0.0


class Segment(NamedTuple):
    """A ramp that the curve follows from step `start` on."""

    start: int
    ramp: Ramp


@dataclass(frozen=True)
class CurveFeatures:
    """A warm-up to `peak`, and a decay to `floor` between two steps."""

    curve: Curve
    total: int
    warmup: int
    decay_start: int
    decay_end: int
    peak: float
    floor: float

    def value(self, step: int) -> float:
        """Return the curve's value, without the rounding errors of computing it."""
        return _tidy(self.curve.value(step))

    @property
    def start(self) -> float:
        """Where the warm-up starts, or 0 if there is none."""
        return self.value(0) if self.warmup else 0.0

    @property
    def decay_steps(self) -> int:
        """The steps of the decay."""
        return max(self.decay_end - self.decay_start, 1)

    @property
    def lower_bound(self) -> float:
        """The curve's floor, which bounds an endless decay, or 0 if it has none."""
        return self.curve.floor or 0.0

    @property
    def _probe(self) -> int:
        """A step to fit the decay at: well inside it, and before it reaches its lower bound."""
        first = max(self.decay_start, self.warmup)
        probes = (first + max((self.decay_end - first) >> k, 1) for k in range(1, 55))
        above = max(self.lower_bound, 1e-6 * self.peak)
        return next((step for step in probes if self.curve.value(step) > above), first + 1)

    @cached_property
    def power(self) -> float:
        """The power of a polynomial that passes through the decay."""
        left = 1 - (self._probe - self.decay_start) / self.decay_steps
        height = ratio(self.curve.value(self._probe) - self.floor, self.peak - self.floor)
        return ratio(math.log(height), math.log(left)) if min(height, left) > 0 else 1.0

    @cached_property
    def gamma(self) -> float:
        """The factor of a smooth exponential decay, for each step."""
        fallen = ratio(self.curve.value(self._probe), self.peak)
        return _tidy(fallen ** (1 / (self._probe - self.decay_start)))

    @cached_property
    def total_factor(self) -> float:
        """What a smooth exponential decay multiplies by over its whole length."""
        try:
            return self.gamma**self.decay_steps
        except OverflowError:  # A short rise was taken for the start of an exponential.
            return 1.0

    @cached_property
    def timescale(self) -> float:
        """The timescale of an inverse square root that passes through the decay."""
        square = (self.curve.value(self._probe) / (self.peak or 1)) ** 2
        return ratio((self._probe - self.decay_start) * square, 1 - square)

    @cached_property
    def levels(self) -> dict[int, float]:
        """The rate from each step at which it changes after the warm-up. Empty if it is smooth."""
        from lrplan.core import changing_steps  # Importing a library loads no NumPy.

        changes = changing_steps(self.curve, self.warmup, self.total)
        stepped = len(changes) <= _MOST_PARTS and sum(b == a + 1 for a, b in pairwise(changes)) <= 2
        return {step: self.value(step) for step in changes} if stepped else {}

    @cached_property
    def factor(self) -> float:
        """What the smallest drop multiplies the rate by."""
        return max((ratio(b, a) for a, b in pairwise(self.levels.values())), default=1.0)

    @cached_property
    def milestones(self) -> list[int]:
        """The steps of the drops. A drop that applies `factor` twice is listed twice."""
        found = []
        for (_, high), (step, low) in pairwise(self.levels.items()):
            repeatable = low > 0 and 0 < self.factor < 1 and low < high
            times = round(math.log(low / high, self.factor)) if repeatable else 1
            found += [step] * min(times, 10)
        return found

    @cached_property
    def first_drop(self) -> int:
        """The first step after the warm-up at which the rate changes, or else the total."""
        level = self.curve.value(self.warmup)
        steps = range(self.warmup, self.total)
        return self.warmup + bisect_left(steps, True, key=lambda n: self.curve.value(n) != level)

    @property
    def every(self) -> int:
        """The period of a step decay."""
        return max(self.first_drop - self.decay_start, 1)

    @property
    def step_factor(self) -> float:
        """The factor of a step decay. The first drop shows it, as a floor may shorten the last."""
        return ratio(self.curve.value(self.first_drop), self.curve.value(self.warmup))

    @cached_property
    def cycles(self) -> CycleFeatures:
        """The first two cycles, taken from the tops that follow the warm-up."""
        from lrplan.core import turning_points

        tops, lows = turning_points(self.curve, self.total)
        restarts = [*(top for top in tops if top > self.warmup), self.total, self.total]
        first = max(restarts[0] - self.warmup, 1)
        return CycleFeatures(
            first=first,
            growth=ratio(restarts[1] - restarts[0], first) if restarts[1] < self.total else 1.0,
            shrink=ratio(self.curve.value(restarts[0]), self.peak),
            low=_fitted(self.curve, self.warmup, restarts[0], COSINE).end,
            top=[*tops, self.total][0],
            trough=[*lows, self.total][0],
        )

    @cached_property
    def segments(self) -> list[Segment]:
        """The curve as a list of ramps, which follow one another."""
        edges = sorted(
            {0, *self.curve.breakpoints[:_MOST_PARTS], *(s for s, _ in self.curve.phase_starts)}
        )
        last = next((edge for edge in edges if edge >= self.total), self.total)
        edges = [*(edge for edge in edges if 0 <= edge < self.total), last]
        if self.levels and self.warmup < self.total:
            edges = sorted({*(e for e in edges if e < self.warmup), *self.levels, self.total})
        return [each for a, b in pairwise(edges) for each in _segments(self.curve, a, b)]


class CycleFeatures(NamedTuple):
    """A curve's first cycles, read as restarts and as waves."""

    first: int
    """The steps until the first restart."""
    growth: float
    """The second cycle's length over the first one's."""
    shrink: float
    """The second cycle's top over the first one's."""
    low: float
    top: int
    """The step of the first wave's top."""
    trough: int
    """The step of the trough after it."""


def _fitted(curve: Curve, start: int, stop: int, shape: Shape) -> Ramp:
    """Fit a ramp to the steps before `stop`, since the curve may jump at `stop` itself."""
    first = curve.value(start)
    steps = max(stop - start, 1)
    gone = value_at(Ramp(0.0, 1.0, steps, shape), steps - 1)
    end = first + (curve.value(start + steps - 1) - first) / (gone or 1)
    return Ramp(_tidy(first), _tidy(end) if end > 1e-13 * first else 0.0, steps, shape)


def _segments(curve: Curve, start: int, stop: int) -> list[Segment]:
    """Fit the stretch between two boundaries: one ramp, or two if the curve levels off in it."""
    whole = _best_fit(curve, start, stop)
    last = curve.value(stop - 1)
    level_from = start + bisect_left(range(start, stop), True, key=lambda n: curve.value(n) == last)
    if level_from in (start, stop - 1) or _misfit(curve, start, whole) <= _EXACT * curve.peak:
        return [Segment(start, whole)]
    edges = pairwise((start, level_from, stop))
    return [Segment(a, _best_fit(curve, a, b)) for a, b in edges]


def _best_fit(curve: Curve, start: int, stop: int) -> Ramp:
    """Return the ramp, of any shape, that is closest to the curve between two steps."""
    first = _tidy(curve.value(start))
    end = _tidy(curve.value(stop))
    steps = stop - start
    ramps = [_fitted(curve, start, stop, shape) for shape in (LINEAR, COSINE)]
    height = ratio(curve.value(start + steps // 2) - end, first - end)
    if 0 < height < 1 and steps > 1:
        power = ratio(math.log(height), math.log(1 - steps // 2 / steps))
        ramps.append(Ramp(first, end, steps, Polynomial(power)))
    if min(first, end) > 0:
        ramps.append(Ramp(first, end, steps, EXPONENTIAL))
    return min(ramps, key=lambda ramp: max(_EXACT * curve.peak, _misfit(curve, start, ramp)))


def _misfit(curve: Curve, start: int, ramp: Ramp) -> float:
    """Return the widest gap at nine steps between the curve and a ramp that begins at `start`."""
    steps = (i * (int(ramp.length) - 1) // 8 for i in range(9))
    return max(abs(value_at(ramp, n) - curve.value(start + n)) for n in steps)


def curve_features(curve: Curve, total: int) -> list[CurveFeatures]:
    """Measure a curve in each way that a library might count its warm-up.

    The plain way comes first. In some libraries the warm-up reaches the peak one step early, and
    in others the decay begins at step 0, underneath the warm-up.
    """
    warmup = curve.warmup
    names = curve.phase_starts
    falls = [i for i, (_, name) in enumerate(names) if name in (DECAY, COOLDOWN)]
    begin = max(names[falls[0]][0], warmup) if falls else warmup
    end = names[falls[-1] + 1][0] if falls and falls[-1] + 1 < len(names) else total
    floor = curve.value(end)
    if floor > curve.value(max(end - 1, 0)) and curve.floor is not None:  # It has restarted.
        floor = curve.floor
    plain = CurveFeatures(
        curve, total, warmup, begin, end, _tidy(curve.value(warmup)), _tidy(floor)
    )
    found = [plain]
    if warmup and plain.value(warmup - 1) == plain.peak:  # It reaches the peak a step early.
        found.append(replace(plain, warmup=warmup - 1))
    if warmup and plain.peak < _tidy(curve.peak):  # The decay runs under it.
        found.append(replace(plain, decay_start=0, peak=_tidy(curve.peak)))
    return found
