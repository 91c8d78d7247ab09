"""Schedulers that share an optimizer, with the counts that torch keeps for them."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lrplan.libraries import kit
from lrplan.libraries.torch._annealing import SWALR
from lrplan.libraries.torch._base import LRScheduler


@dataclass(eq=False)
class Leaf:
    """One scheduler with its count of steps. Its methods take the rate and return the next."""

    scheduler: LRScheduler
    base: float
    count: int = 0

    @cached_property
    def curve(self) -> kit.Curve:
        """Its curve when it is the only scheduler on the optimizer."""
        return self.scheduler.curve(self.base)

    @property
    def remaining(self) -> int | None:
        """The steps that are left of its planned length, such as `T_max`, if it has one."""
        return int(self.curve.horizon.amount) - self.count if self.curve.horizon else None

    @cached_property
    def _own(self) -> Callable[[int], float]:
        return kit.scalar(self.curve.node, self.curve.value)

    def adopt(self, scheduler: LRScheduler) -> None:
        """Replace the scheduler's options, and keep the count."""
        self.scheduler = scheduler
        for derived in ("curve", "_own"):
            vars(self).pop(derived, None)

    def start(self, rate: float) -> float:
        """Take the first step of a `SequentialLR`."""
        self.count = 0
        return self.scheduler.start(rate, self.base)

    def enter(self, rate: float) -> float:
        """Take over at a milestone."""
        self.count = self.count if isinstance(self.scheduler, SWALR) else 0
        return self.scheduler.enter(rate, self.base)

    def step(self, rate: float) -> float:
        """Take an ordinary step."""
        self.count += 1
        message = "A nested SequentialLR has a milestone that is not whole. Round it."
        kit.require(self.count >= 0, message)
        if self.scheduler.sets(self.count):
            return self._own(self.count)
        return self.scheduler.step(self.count, rate, self.base)

    def rewind(self) -> None:
        """Undo the constructor's step, as `SequentialLR` does. This misses SWALR's own counter."""
        self.count -= not isinstance(self.scheduler, SWALR)

    def skip(self, steps: int) -> None:
        """Advance the count over steps whose rates are known already."""
        self.count += steps

    def leaves(self, *, acting: bool) -> Iterator[Leaf]:
        """Yield the schedulers inside in the order that they step: all, or those now acting."""
        yield self

    def milestones(self) -> Iterator[int]:
        """Yield the number of steps until each milestone that is still ahead."""
        yield from ()


@dataclass(eq=False)
class Chained:
    """`ChainedScheduler`: at every step, each child in turn."""

    children: Sequence[Running]

    @property
    def _acting(self) -> Sequence[Running]:
        return self.children

    def start(self, rate: float) -> float:
        return self.step(rate)  # The children are not told that this step is the first.

    def enter(self, rate: float) -> float:
        raise kit.RefusalError(
            "torch fails when SequentialLR reaches a later child that is itself a SequentialLR or "
            "a ChainedScheduler. List the inner schedulers in the outer one."
        )

    def step(self, rate: float) -> float:
        for child in self.children:
            rate = child.step(rate)
        return rate

    def rewind(self) -> None:
        for child in self.children:
            child.rewind()

    def skip(self, steps: int) -> None:
        for child in self._acting:
            child.skip(steps)

    def leaves(self, *, acting: bool) -> Iterator[Leaf]:
        for child in self._acting if acting else self.children:
            yield from child.leaves(acting=acting)

    def milestones(self) -> Iterator[int]:
        for child in self._acting:
            yield from child.milestones()


@dataclass(eq=False)
class Sequential(Chained):
    """`SequentialLR`: one child between two milestones."""

    turns: Sequence[float]
    count: int = 0

    @property
    def _acting(self) -> Sequence[Running]:
        return [self.children[bisect_right(self.turns, self.count)]]

    def construct(self, initial: float) -> float:
        """Undo what the children's constructors did, and start the first child again."""
        self.rewind()
        return self._acting[0].start(initial)

    def step(self, rate: float) -> float:
        self.count += 1
        i = bisect_right(self.turns, self.count)
        child = self.children[i]
        return child.enter(rate) if i and self.turns[i - 1] == self.count else child.step(rate)

    def skip(self, steps: int) -> None:
        super().skip(steps)
        self.count += steps

    def milestones(self) -> Iterator[int]:
        yield from super().milestones()
        yield from (math.ceil(turn) - self.count for turn in self.turns if turn > self.count)


Running = Leaf | Chained
