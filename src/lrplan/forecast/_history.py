"""A run's rates as the laws see them: every change of rate, and how long ago it was."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.core import ScheduleError

Floats = NDArray[np.float64]
Steps = NDArray[np.intp]

REFERENCE_PEAK = 3e-4
"""Every peak is rescaled to this rate, so that one set of priors serves all."""
_MIN_SHARE = 1e-6
"""Lower shares of the peak count as this, because the laws take the rate's logarithm."""
_MAX_TURNS = 2000
"""Each change of direction needs a bin of its own, for every row."""
FINE_BINS = 1.11
COARSE_BINS = 1.4
"""The factor by which bins widen with age: in a forecast, and while fitting."""

_ROUNDING = 1e-9
"""A smaller relative change of the rate counts as none."""
_TERMS_PER_CHUNK = 2**20


class RateChanges(NamedTuple):
    """The changes of rate that come before each of some steps, as parallel arrays.

    Neighbouring changes may be merged into one, which then lies between two steps.

    Attributes:
        rows: The steps at which the loss is wanted.
        row: For each change, its index into `rows`.
        at: The step at which it counts as happening.
        fraction: How far it lies beyond that step, from 0 to 1.
        before: The logarithm of the rate before it, as a share of the peak.
        after: The same after it.
        during: The same at the step where it counts as happening.
        in_warmup: Whether it is part of the warm-up.
    """

    rows: Steps
    row: Steps
    at: Steps
    fraction: Floats
    before: Floats
    after: Floats
    during: Floats
    in_warmup: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RateHistory:
    """The rates of a run.

    Attributes:
        shares: Each step's rate, as a share of the peak.
        widths: How many updates each step stands for.
    """

    shares: Floats
    widths: Floats | float = 1.0

    @cached_property
    def warmup(self) -> int:
        """The step at which the first rise ends."""
        falls = self._differences < 0
        return int(self.shares[: falls.argmax() if falls.any() else None].argmax())

    @cached_property
    def rises_again(self) -> bool:
        """Whether the rate goes up after it has come down."""
        return bool((self._differences[self.warmup + 1 :] > 0).any())

    def has_decayed(self, step: int) -> bool:
        """Return whether the rate has fallen by 30% or more, between the warm-up and this step."""
        return bool(self.shares[self.warmup : step + 1].min() <= 0.7 * self.shares[self.warmup])

    def area(self, power: float) -> Floats:
        """Sum the rates, raised to a power. Entry `k` is the sum before step `k`."""
        if power not in self._areas:
            if len(self._areas) > 2:  # A fit asks for many, each several times in a row.
                del self._areas[next(iter(self._areas))]
            area = self._areas[power] = np.zeros(len(self.shares) + 1)
            rates = self.shares if power == 1 else np.exp(power * self._log_shares)
            np.cumsum(rates * (REFERENCE_PEAK * self.widths), out=area[1:])
        return self._areas[power]

    def exact(self, rows: Steps) -> Iterator[RateChanges]:
        """List every change before each row."""
        moved = np.flatnonzero(self._differences)
        for row in rows:
            at = moved[: moved.searchsorted(row, "right")]
            before, after = self._log_shares[at - 1], self._log_shares[at]
            index = np.zeros_like(at)
            fraction = np.zeros(len(at))
            in_warmup = at <= self.warmup
            yield RateChanges(np.array([row]), index, at, fraction, before, after, after, in_warmup)

    def binned(self, rows: Steps, growth: float = FINE_BINS) -> Iterator[RateChanges]:
        """Merge the changes before each row into bins that widen with their age.

        Within a bin the rate moves one way, so its changes telescope into one, placed at their
        mean step. A row then costs about log(steps) terms.
        """
        reach = math.ceil(math.log(len(self.shares), growth)) + 1
        ages = np.unique(np.floor(growth ** np.arange(reach + 1)).astype(np.intp) - 1)
        breaks = self._bin_breaks(growth**2.5)
        chunk_rows = max(_TERMS_PER_CHUNK // (len(ages) + len(breaks)), 1)
        # The laws weigh a change by a power of the rate, which is between 0.5 and 1.
        sizes = np.abs(np.diff(np.exp(0.65 * self._log_shares), prepend=0))
        sizes[self._differences == 0] = 0
        weight = np.cumsum(sizes)
        moment = np.cumsum(sizes * np.arange(len(sizes)))
        for chunk in np.split(rows, range(chunk_rows, len(rows), chunk_rows)):
            ends = chunk[:, None]
            edges = np.hstack([np.maximum(ends - ages, 0), np.minimum(breaks, ends)])
            edges.sort()
            row, column = np.nonzero(np.diff(weight[edges]))
            first, last = edges[row, column], edges[row, column + 1]
            mean = (moment[last] - moment[first]) / (weight[last] - weight[first])
            # Rounding must not move a jump off its step, where the rate is already the new one.
            mean = np.clip(mean.round(4), first + 1, last)
            at = mean.astype(np.intp)
            fraction = mean - at
            logs = self._log_shares
            during = logs[at] + fraction * (logs[np.minimum(at + 1, last)] - logs[at])
            in_warmup = last <= self.warmup
            yield RateChanges(chunk, row, at, fraction, logs[first], logs[last], during, in_warmup)

    @cached_property
    def _areas(self) -> dict[float, Floats]:
        return {}

    @cached_property
    def _log_shares(self) -> Floats:
        return np.log(np.maximum(self.shares, _MIN_SHARE))

    @cached_property
    def _differences(self) -> Floats:
        moves = np.diff(self.shares, prepend=self.shares[0])
        moves[np.abs(moves) < _ROUNDING * self.shares] = 0
        return moves

    def _bin_breaks(self, factor: float) -> Steps:
        """Find the steps that no bin may cross: where the rate turns, or has moved by a factor."""
        moved = np.flatnonzero(self._differences)
        turns = moved[:-1][np.diff(self._differences[moved] > 0)]
        if len(turns) > _MAX_TURNS:
            raise ScheduleError(
                f"The rate turns {len(turns):,} times, over a forecast's limit of {_MAX_TURNS:,}."
            )
        level = np.ceil(np.maximum(self._log_shares, math.log(1e-3)) / math.log(factor))
        crossed = np.flatnonzero(np.diff(level))
        jumps = crossed[np.abs(self._log_shares[crossed + 1] - self._log_shares[crossed]) > 0.05]
        return np.unique(np.concatenate([[0, self.warmup], turns, crossed, jumps + 1]))
