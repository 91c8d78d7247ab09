"""A log's rates, with how far each may be from the rate that was used."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrplan.core import Node, values_between
from lrplan.logs import Log, rounding_errors

Floats = NDArray[np.float64]

_FLOAT32 = 1e-6
"""The error, as a share of the peak, of a rate that a trainer computes or stores in float32."""
_BLOCK = 4096
SLACK = 1.5
"""A row fits if it is within this many times its rounding error."""
OFFSETS = (0, -1, 1)
"""A trainer may log the rate of the step that it names, of the one before, or of the next."""


@dataclass
class Allowance:
    """How many more trial curves a search may evaluate. Unlike a time limit, it is repeatable."""

    left: float = math.inf

    def spend(self, trials: int = 1) -> bool:
        """Count some trials, and return whether they were still allowed."""
        self.left -= trials
        return self.left >= 0


@dataclass(frozen=True)
class LoggedRates:
    """Steps `x`, rates `y`, each rate's rounding `error`, and the steps in an `epoch` if known.

    They are `numbered` if each is surely the rate of the step that it names. Rows that are
    derived from these share their `allowance`.
    """

    x: Floats
    y: Floats
    error: Floats
    epoch: int | None = None
    numbered: bool = False
    allowance: Allowance = field(default_factory=Allowance, compare=False)

    @staticmethod
    def from_log(log: Log) -> LoggedRates:
        """Take a log's rows, as it numbers them."""
        rounding = rounding_errors(log.rates) if log.rounding is None else log.rounding
        error = rounding + _FLOAT32 * (log.rates.max() or 1)
        return LoggedRates(log.steps.astype(float), log.rates, error, log.steps_per_epoch)

    def at(self, x: Floats) -> LoggedRates:
        """Put the rows on another clock. Of those that then share a step, the last is kept."""
        return replace(self, x=x).only(np.diff(x, append=np.inf) > 0)

    def __len__(self) -> int:
        return len(self.x)

    def only(self, index: Any) -> LoggedRates:
        """Keep some rows."""
        return replace(self, x=self.x[index], y=self.y[index], error=self.error[index])

    def limited(self, trials: float) -> LoggedRates:
        """Let the searches of these rows evaluate only so many trial curves."""
        return replace(self, allowance=Allowance(trials))

    def loosened(self, share: float) -> LoggedRates:
        """Raise each row's error to at least this share of the peak."""
        return replace(self, error=np.maximum(self.error, share * self.peak))

    def tightened(self) -> LoggedRates:
        """Shrink the errors so that a row fits only within its own rounding, without `SLACK`."""
        return replace(self, error=self.error * 1.02 / SLACK)

    def thinned(self, count: int = 150, around: Sequence[int] = ()) -> LoggedRates:
        """Keep enough rows to fit on: evenly spread, early ones, those at the top and `around`."""
        last = len(self) - 1
        spread = np.linspace(0, last, count), np.geomspace(1, last + 1, count // 4) - 1
        near = np.add.outer([self.top, self.last_top, last, *around], np.arange(-3, 4)).ravel()
        if self.creeps:  # Coarse rows are precise only about where their last digit changes.
            changes = np.flatnonzero(np.diff(self.y))
            changes = changes[:: len(changes) // count + 1]
            near = np.concatenate([near, changes, changes + 1])
        return self.only(np.unique(np.concatenate([*spread, near]).clip(0, last).astype(int)))

    @cached_property
    def peak(self) -> float:
        return float(self.y.max())

    @cached_property
    def top(self) -> int:
        """The first row with the highest rate."""
        return int(self.y.argmax())

    @cached_property
    def last_top(self) -> int:
        return len(self) - 1 - int(self.y[::-1].argmax())

    @cached_property
    def gap(self) -> float:
        """The usual distance between two rows."""
        return float(np.median(np.diff(self.x[-1000:]))) if len(self) > 1 else 1.0

    @cached_property
    def creeps(self) -> bool:
        """Whether the rate mostly moves by its last digit, so that its stairs are only rounding."""
        moves = abs(np.diff(self.y[self.top :]))
        small = (moves > 0) & (moves <= 4.1 * self.error[self.top : -1])
        if np.count_nonzero(moves) == 1:  # A drop from 0.002 to 0.001 is more likely a real one.
            return bool(small.any() and moves.max() < self.peak / 5)
        return bool(small.sum() > max(1, np.count_nonzero(moves) / 2))

    @cached_property
    def has_one_top(self) -> bool:
        """Whether the rate only rises and then only falls, to within its errors."""
        lows, highs = self.y - SLACK * self.error, self.y + SLACK * self.error
        highest_before = np.maximum.accumulate(lows)
        highest_after = np.maximum.accumulate(lows[::-1])[::-1]
        return bool((highs >= np.minimum(highest_before, highest_after)).all())

    def gaps(self, node: Node, offset: float) -> Floats:
        """Return each row's distance from a curve, which the row numbered n shows at n + offset."""
        return abs(values_between(node, self.x + offset) - self.y)

    def fits(self, node: Node, offset: float) -> bool:
        return self.departure(node, offset) == len(self)

    def departure(self, node: Node, offset: float, first: int = 0) -> int:
        """Return the index of the first row, from `first` on, that leaves a curve.

        If no row does, return the number of rows.
        """
        for start in range(first, len(self), _BLOCK):
            block = self.only(slice(start, start + _BLOCK))
            apart = ~(block.gaps(node, offset) <= SLACK * block.error)
            if apart.any():
                return start + int(apart.argmax())
        return len(self)
