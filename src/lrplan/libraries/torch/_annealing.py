"""The classes that move the rate towards a floor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated

from lrplan.libraries import kit
from lrplan.libraries.torch._base import AbsoluteScheduler, LRScheduler

STRATEGIES = {"cos": kit.COSINE, "linear": kit.LINEAR}
Strategy = Annotated[str, kit.one_of(*STRATEGIES)]


@dataclass(frozen=True)
class CosineAnnealingLR(LRScheduler):
    """A cosine wave with its trough of `eta_min` at `T_max`."""

    T_max: kit.FractionalSteps
    eta_min: kit.Rate = 0.0

    def __post_init__(self) -> None:
        kit.require(self.T_max, "T_max=0 divides by zero. Use the decay's length.", key="T_max")

    def curve(self, base: float) -> kit.Curve:
        curve = kit.cosine_waves(base, self.eta_min, kit.as_written(self.T_max))
        return curve.replace(horizon=kit.first_length(self.T_max)).with_notes(
            kit.floor_note("eta_min", self.eta_min, base)
        )

    def note_on_reaching(self, k: float, peak: float) -> str:
        note = "The cosine is not held at its minimum: after T_max it climbs again."
        return note if self.eta_min < peak and k > self.T_max else ""

    @property
    def fixed_point(self) -> float:
        return self.eta_min

    @property
    def unit(self) -> kit.Node:
        return replace(self, eta_min=0.0).curve(1.0).node

    def event(self, k: int) -> int | None:
        if self.T_max % 1:
            return None  # No step falls on a trough.
        return k + max(1, int((self.T_max - k) % (2 * self.T_max)))

    def step(self, k: int, rate: float, base: float) -> float:
        if (k - 1 - self.T_max) % (2 * self.T_max) == 0:  # No ratio leads out of the trough.
            return rate + (base - self.eta_min) * self.height(k)
        return super().step(k, rate, base)

    def ratio(self, k: int) -> float:
        return super().ratio(k) if k else 1 / self.height(1)


@dataclass(frozen=True)
class CosineAnnealingWarmRestarts(AbsoluteScheduler):
    """Half cosines, the first of `T_0` steps and each `T_mult` times as long as the last."""

    T_0: kit.Count
    T_mult: kit.Count = 1
    eta_min: kit.Rate = 0.0

    def curve(self, base: float) -> kit.Curve:
        cycles: kit.Cycles = kit.Every(self.T_0)
        starts = kit.cycle_starts(self.T_0)
        if self.T_mult > 1:
            starts = (0,)
            while (start := starts[-1] * self.T_mult + self.T_0) <= kit.MAX_STEP:
                starts += (start,)
            cycles = kit.Listed(
                starts, tuple(Fraction(1, self.T_mult**i) for i in range(len(starts)))
            )
        node = kit.Repeat(kit.Ramp(base, self.eta_min, self.T_0, kit.COSINE), cycles)
        body = kit.Curve(node, base, (), starts, preview_steps=starts[:5][-1])
        curve = kit.join_phases((kit.DECAY, self.T_0, body), (kit.RESTARTS, None, body), peak=base)
        return curve.with_notes(kit.floor_note("eta_min", self.eta_min, base))


@dataclass(frozen=True)
class SWALR(LRScheduler):
    """From the rate that it finds to `swa_lr` in `anneal_epochs` steps, and `swa_lr` after."""

    SHARED = ("swa_lr",)

    swa_lr: kit.GroupRate
    anneal_epochs: kit.Steps = 10
    anneal_strategy: Strategy = "cos"

    def curve(self, base: float) -> kit.Curve:
        steps = self.anneal_epochs
        end = self.swa_lr
        name = kit.DECAY if end < base else kit.RISE if end > base else kit.STABLE
        return kit.join_phases(
            (name, steps, kit.Ramp(base, end, steps, STRATEGIES[self.anneal_strategy])),
            (kit.FLOOR if end < base else kit.STABLE, None, kit.Const(end)),
            peak=max(base, end),
            floor=end,
        )

    @property
    def fixed_point(self) -> float:
        return self.swa_lr

    @property
    def unit(self) -> kit.Node:
        return replace(self, swa_lr=0.0).curve(1.0).node

    def sets(self, k: int) -> bool:
        return k >= self.anneal_epochs

    def event(self, k: int) -> int | None:
        return None if self.sets(k) else self.anneal_epochs

    def start(self, rate: float, base: float) -> float:
        return self.swa_lr if self.sets(0) else rate

    def enter(self, rate: float, base: float) -> float:
        return self.start(rate, base)
