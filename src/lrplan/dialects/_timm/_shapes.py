"""The shapes that timm has beyond the usual ones."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

from lrplan.core._ops import Ops, Progress, Value
from lrplan.core._shapes import Shape


@dataclass(frozen=True)
class _Falling(Shape):
    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * self.height(x, ops)

    @abstractmethod
    def height(self, x: Progress, ops: Ops) -> Value:
        """Compute the share of the way that is left, from about 1 to about 0."""


@dataclass(frozen=True)
class BentCosine(_Falling):
    """Half a cosine of `done ** k`."""

    k: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return (1.0 + ops.apply("cos", math.pi * x.done**self.k)) * 0.5


@dataclass(frozen=True)
class BentPolynomial(_Falling):
    """`(1 - done ** k) ** power`."""

    k: float
    power: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return ops.maximum(1.0 - x.done**self.k, 0.0) ** self.power


@dataclass(frozen=True)
class Tanh(_Falling):
    """`(1 - tanh(z)) / 2`, as z goes from `low` to `high`. It reaches neither end."""

    low: float
    high: float

    def height(self, x: Progress, ops: Ops) -> Value:
        z = self.low * x.left + self.high * x.done
        return 1.0 / (1.0 + ops.apply("exp", 2.0 * ops.minimum(z, 40.0)))


@dataclass(frozen=True)
class PowerLaw(_Falling):
    """`(1 + done * timescales) ** -power`, which does not reach its end."""

    timescales: float
    power: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return (1.0 + x.done * self.timescales) ** -self.power


@dataclass(frozen=True)
class LoweredExponential(_Falling):
    """`ratio ** done`, lowered and rescaled so that it ends at 0."""

    ratio: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return ops.maximum(ops.compound(self.ratio, x.done) - self.ratio, 0.0) / (1 - self.ratio)
