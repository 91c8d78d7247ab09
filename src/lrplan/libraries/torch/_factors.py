"""The classes that multiply the rate by a factor."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lrplan.libraries import kit
from lrplan.libraries.torch._base import LRScheduler


@dataclass(frozen=True)
class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` at every step."""

    gamma: kit.Rate

    def curve(self, base: float) -> kit.Curve:
        return kit.geometric_curve(kit.Geometric(base, self.gamma), base, self.gamma)

    def ratio(self, k: int) -> float:
        return self.gamma

    def gain(self, k: int) -> kit.Node:
        return self.unit


@dataclass(frozen=True)
class StepLR(LRScheduler):
    """Multiply the rate by `gamma` after every `step_size` steps."""

    step_size: kit.Count
    gamma: kit.Rate = 0.1

    def curve(self, base: float) -> kit.Curve:
        stairs = kit.Repeat(kit.Const(base), kit.Every(self.step_size), self.gamma)
        return kit.geometric_curve(stairs, base, self.gamma, self.step_size)

    def ratio(self, k: int) -> float:
        return self.gamma if k and k % self.step_size == 0 else 1.0

    def gain(self, k: int) -> kit.Node:
        return kit.Shift(self.unit, -(k % self.step_size))


@dataclass(frozen=True)
class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each milestone."""

    milestones: Sequence[kit.Milestone]
    gamma: kit.Rate = 0.1

    @cached_property
    def _reached(self) -> list[int]:
        return sorted(int(at) for at in self.milestones if at >= 0 and at % 1 == 0)

    def curve(self, base: float) -> kit.Curve:
        missed = next((at for at in self.milestones if at < 0 or at % 1), None)
        return kit.drops(base, self._reached, self.gamma).with_notes(
            missed
            and kit.mistake(
                "no-effect",
                "milestones",
                f"The milestone {kit.format_number(missed)} has no effect, "
                "because the count never equals "
                "it. Use a whole number from 0 on.",
            )
        )

    def moves(self, k: int) -> bool:
        return False

    def event(self, k: int) -> int | None:
        i = bisect_right(self._reached, k)
        return self._reached[i] if i < len(self._reached) else None

    def start(self, rate: float, base: float) -> float:
        return rate * self.ratio(0)

    def enter(self, rate: float, base: float) -> float:
        return base * self.gamma ** sum(at <= 0 for at in self.milestones)

    def ratio(self, k: int) -> float:
        return self.gamma ** (bisect_right(self._reached, k) - bisect_left(self._reached, k))


@dataclass(frozen=True, kw_only=True)
class _Finite(LRScheduler):
    """A class that leaves the rate alone after `total_iters`."""

    total_iters: kit.Steps = 5

    def moves(self, k: int) -> bool:
        return k < self.total_iters

    def event(self, k: int) -> int | None:
        return self.total_iters if k < self.total_iters else None

    def enter(self, rate: float, base: float) -> float:
        message = f"{type(self).__name__} divides by total_iters=0 at a milestone. Use 1 or more."
        kit.require(self.total_iters, message)
        return super().enter(rate, base)

    def _stuck(self, base: float, factor: float) -> kit.Curve:
        """Return the curve for `total_iters=0`, where the starting factor is never undone."""
        return kit.join_phases(
            (kit.STABLE, None, kit.Const(base * factor)), peak=base, floor=base * factor
        ).with_notes(
            f"With total_iters=0, {type(self).__name__} stays at {factor:.4g} times lr for good."
        )


@dataclass(frozen=True)
class ConstantLR(_Finite):
    """`factor` times the rate until `total_iters`."""

    factor: kit.Rate = 1 / 3

    def __post_init__(self) -> None:
        kit.require(
            self.factor <= 1,
            f"factor={kit.format_number(self.factor)} is not in [0, 1].",
            key="factor",
        )

    def curve(self, base: float) -> kit.Curve:
        if not self.total_iters:
            return self._stuck(base, self.factor)
        low = (
            kit.WARMUP if self.factor < 1 else kit.STABLE,
            self.total_iters,
            kit.Const(base * self.factor),
        )
        return kit.join_phases(
            low, (kit.STABLE, None, kit.Const(base)), peak=base, floor=base
        ).with_notes(
            not self.factor
            and "With factor=0, torch divides by zero if it reaches total_iters. "
            "Here the rate then returns to lr."
        )

    def moves(self, k: int) -> bool:
        return False

    def start(self, rate: float, base: float) -> float:
        return rate * self.factor

    def enter(self, rate: float, base: float) -> float:
        return base * self.factor if self.total_iters else base

    def step(self, k: int, rate: float, base: float) -> float:
        restores = not self.factor and 0 < k == self.total_iters
        return base if restores else super().step(k, rate, base)


@dataclass(frozen=True)
class LinearLR(_Finite):
    """A factor on a line from `start_factor` to `end_factor`."""

    start_factor: kit.Rate = 1 / 3
    end_factor: kit.Rate = 1.0

    def __post_init__(self) -> None:
        start, end = self.start_factor, self.end_factor
        message = (
            f"start_factor={kit.format_number(start)} is not in (0, 1]. "
            "For a start near 0, use 1e-8."
        )
        kit.require(0 < start <= 1, message, key="start_factor")
        kit.require(
            end <= 1, f"end_factor={kit.format_number(end)} is not in [0, 1].", key="end_factor"
        )

    def curve(self, base: float) -> kit.Curve:
        start, end = self.start_factor, self.end_factor
        steps = self.total_iters
        if not steps:
            return self._stuck(base, start)
        falls = end < start
        name = kit.DECAY if falls else kit.WARMUP if start < end else kit.STABLE
        return kit.join_phases(
            (name, steps, kit.Ramp(base * start, base * end, steps)),
            (kit.FLOOR if falls else kit.STABLE, None, kit.Const(base * end)),
            peak=base,
            floor=base * end,
            horizon=kit.first_length(falls and steps),
        )

    def start(self, rate: float, base: float) -> float:
        return rate * self.start_factor


@dataclass(frozen=True)
class PolynomialLR(_Finite):
    """The share left of `total_iters`, to a power."""

    power: kit.Rate = 1.0

    def curve(self, base: float) -> kit.Curve:
        if not self.total_iters:
            return self._stuck(base, 1.0)
        curve = kit.decay_curve(base, 0.0, self.total_iters, kit.Polynomial(self.power))
        return curve.replace(horizon=kit.first_length(self.total_iters))

    def ratio(self, k: int) -> float:
        if k:
            return super().ratio(k)
        kit.require(self.total_iters, "PolynomialLR divides by total_iters=0 here.")
        return float((self.total_iters / (self.total_iters + 1)) ** self.power)

    def gain(self, k: int) -> kit.Node:
        return kit.Ramp(1.0, 0.0, self.total_iters - k, kit.Polynomial(self.power), pinned=False)
