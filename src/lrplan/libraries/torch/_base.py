"""How one of torch's schedulers acts on the optimizer's rate.

Most do not compute a rate. They take the one in the optimizer and multiply its distance from a
fixed point, so inside `SequentialLR` and `ChainedScheduler` the result depends on the others.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from lrplan.libraries import kit


@dataclass(frozen=True)
class LRScheduler(ABC):
    """A class of torch, with its options as fields. `k` is its own count of steps."""

    SHARED: ClassVar[tuple[str, ...]] = ()
    """Options that it keeps in the parameter group, where a later scheduler can replace them."""

    @abstractmethod
    def curve(self, base: float) -> kit.Curve:
        """Build the curve that it gives alone, from the group's `initial_lr`."""

    def note_on_reaching(self, k: float, peak: float) -> str:
        """Give a note that holds only for a run that gets as far as step `k`."""
        return ""

    @property
    def own_rate(self) -> float | None:
        """The rate that its constructor puts in place of the optimizer's."""
        return None

    @property
    def fixed_point(self) -> float:
        """The rate that its ratios leave as it is."""
        return 0.0

    def sets(self, k: int) -> bool:
        """Tell whether from step `k` on it writes its own curve, whatever the rate was."""
        return False

    def moves(self, k: int) -> bool:
        """Tell whether it changes the rate between step `k` and its next event."""
        return True

    def event(self, k: int) -> int | None:
        """Find the first step after `k` that `gain(k)` does not cover."""
        return None

    def construct(self, rate: float, base: float) -> float:
        """Give the rate that the constructor leaves."""
        return self.start(rate, base)

    def start(self, rate: float, base: float) -> float:
        """Take a first step, which torch marks as such."""
        return rate

    def enter(self, rate: float, base: float) -> float:
        """Take over at a milestone of `SequentialLR`, which asks for the closed form."""
        return self.curve(base).value(0)

    def step(self, k: int, rate: float, base: float) -> float:
        """Move the rate on to step `k`."""
        return self.fixed_point + (rate - self.fixed_point) * self.ratio(k)

    def ratio(self, k: int) -> float:
        """Give what step `k` multiplies the distance from the fixed point by."""
        before = self.height(k - 1)
        return self.height(k) / before if before else 1.0

    def gain(self, k: int) -> kit.Node | None:
        """Multiply up the ratios after step `k`, on a clock that starts there."""
        height = self.height(k)
        return (
            kit.Combine("*", kit.Shift(self.unit, -k), kit.Const(1 / height))
            if height > 1e-30
            else None
        )

    @property
    def unit(self) -> kit.Node:
        """Its curve for a base of 1 and a fixed point of 0."""
        return self.curve(1.0).node

    @cached_property
    def height(self) -> Callable[[int], float]:
        """`unit` as a function. It is 1 before step 0."""
        return kit.scalar(self.unit, lambda _: 1.0)


@dataclass(frozen=True)
class AbsoluteScheduler(LRScheduler):
    """A class that computes each rate afresh."""

    def sets(self, k: int) -> bool:
        return True

    def start(self, rate: float, base: float) -> float:
        return self.enter(rate, base)
