"""The shapes that timm has beyond the usual ones."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lrplan.libraries import kit


@dataclass(frozen=True)
class BentCosine(kit.Falling):
    """Half a cosine of `done ** k`."""

    k: float

    def height(self, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        return (1.0 + ops.apply("cos", math.pi * x.done**self.k)) * 0.5


@dataclass(frozen=True)
class BentPolynomial(kit.Falling):
    """`(1 - done ** k) ** power`."""

    k: float
    power: float

    def height(self, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        return ops.maximum(1.0 - x.done**self.k, 0.0) ** self.power


@dataclass(frozen=True)
class Tanh(kit.Falling):
    """`(1 - tanh(z)) / 2`, as z goes from `low` to `high`. It reaches neither end."""

    low: float
    high: float

    def height(self, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        z = self.low * x.left + self.high * x.done
        return 1.0 / (1.0 + ops.apply("exp", 2.0 * ops.minimum(z, 40.0)))


@dataclass(frozen=True)
class PowerLaw(kit.Falling):
    """`(1 + done * timescales) ** -power`, which does not reach its end."""

    timescales: float
    power: float

    def height(self, x: kit.Progress, ops: kit.Ops) -> kit.Value:
        return (1.0 + x.done * self.timescales) ** -self.power
