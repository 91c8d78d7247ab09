"""Shapes that the core does not have."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from lrplan.core._ops import Ops, Progress, Value
from lrplan.core._shapes import Shape


@dataclass(frozen=True)
class Falling(Shape):
    """A shape that is given by its height above the end."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * self.height(x, ops)

    @abstractmethod
    def height(self, x: Progress, ops: Ops) -> Value:
        """Compute the share of the way that is left, from about 1 to about 0."""


@dataclass(frozen=True)
class LoweredExponential(Falling):
    """`ratio ** done`, lowered and rescaled so that it ends at 0."""

    ratio: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return ops.maximum(ops.compound(self.ratio, x.done) - self.ratio, 0.0) / (1 - self.ratio)
