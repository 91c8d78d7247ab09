"""How one of torch's schedulers acts on the optimizer's rate.

Most of them do not compute the rate from the step. They take the rate that is in the optimizer, and
multiply its distance from a fixed point, such as 0 or `eta_min`. Inside `SequentialLR` and
`ChainedScheduler`, the result therefore depends on what the other schedulers did.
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
    """A model of one of torch's classes, with its options as fields.

    In the methods, `k` is the scheduler's own count of steps (torch's `last_epoch`), `rate` is the
    rate that it finds in the optimizer, and `base` is the group's `initial_lr`.
    """

    SHARED: ClassVar[tuple[str, ...]] = ()
    """Options that it keeps in the parameter group, where a later scheduler can replace them."""

    @abstractmethod
    def curve(self, base: float) -> kit.Curve:
        """Return its curve when it is the only scheduler on the optimizer."""

    def note_on_reaching(self, k: float, peak: float) -> str:
        """Return a note that holds only for a run that gets as far as step `k`."""
        return ""

    @property
    def own_rate(self) -> float | None:
        """The rate that its constructor puts in place of the optimizer's."""
        return None

    @property
    def fixed_point(self) -> float:
        """The rate that its steps leave unchanged, such as a cosine's `eta_min`."""
        return 0.0

    def sets(self, k: int) -> bool:
        """Return whether, from step `k` on, it ignores the rate it finds and sets its own."""
        return False

    def moves(self, k: int) -> bool:
        """Return whether it changes the rate between step `k` and its next event."""
        return True

    def event(self, k: int) -> int | None:
        """Return the first step after `k` at which `gain(k)` no longer holds, if any."""
        return None

    def construct(self, rate: float, base: float) -> float:
        """Return the rate that the constructor leaves in the optimizer."""
        return self.start(rate, base)

    def start(self, rate: float, base: float) -> float:
        """Return the rate after the initial step, which torch treats specially."""
        return rate

    def enter(self, rate: float, base: float) -> float:
        """Return the rate at the milestone where `SequentialLR` switches to this scheduler."""
        return self.curve(base).value(0)

    def step(self, k: int, rate: float, base: float) -> float:
        """Return the rate at step `k`, given the rate of the step before."""
        return self.fixed_point + (rate - self.fixed_point) * self.ratio(k)

    def ratio(self, k: int) -> float:
        """Return the factor by which step `k` multiplies the distance from the fixed point."""
        before = self.height(k - 1)
        return self.height(k) / before if before else 1.0

    def gain(self, k: int) -> kit.Node | None:
        """Return a node whose value at `n` is the product of the `n` ratios after step `k`.

        Return None if there is no such formula.
        """
        height = self.height(k)
        if height <= 1e-30:
            return None
        return kit.Combine("*", kit.Shift(self.unit, -k), kit.Const(1 / height))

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
    """A scheduler that computes each rate from the step, and ignores the optimizer's rate."""

    def sets(self, k: int) -> bool:
        return True

    def start(self, rate: float, base: float) -> float:
        return self.enter(rate, base)
