"""The nodes that every curve is made of. Each is a formula of the step, counted from 0."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from fractions import Fraction
from typing import Literal

from lrplan.core._cycles import Cycles, stretch
from lrplan.core._ops import Moment, Ops, Progress, Value
from lrplan.core._record import record
from lrplan.core._shapes import LINEAR, Shape

_MAX_GROWTH = 1e20
"""A factor above 1 stops compounding here, so that values stay finite even in float32."""


class Node(ABC):
    """A formula that has a value at every step."""

    @abstractmethod
    def at(self, t: Moment, ops: Ops) -> Value:
        """Compute the value at `t`."""

    def after(self, steps: int) -> Node:
        """Start this node's clock at a later step."""
        return Shift(self, steps) if steps else self


@record
class Const(Node):
    """One value."""

    value: float

    def at(self, t: Moment, ops: Ops) -> Value:
        return float(self.value)

    def after(self, steps: int) -> Node:
        return self


@record
class Ramp(Node):
    """From `start` at step 0 to `end` at step `length`, which need not be whole, and flat after.

    A shape can miss `start` in the last digit. A `pinned` ramp returns it exactly at step 0.
    """

    start: float
    end: float
    length: float
    shape: Shape = LINEAR
    pinned: bool = True

    def at(self, t: Moment, ops: Ops) -> Value:
        start, end = float(self.start), float(self.end)
        if start == end or self.length <= 0:
            return end
        x = Progress(t, self.length, ops)
        value = self.shape.between(start, end, x, ops)
        exact = self.shape == LINEAR if start < end else end + (start - end) == start
        if self.pinned and not exact:
            return ops.where(t.real(ops) > 0, value, start)
        return value


@record
class Geometric(Node):
    """`value`, multiplied smoothly by `factor` over every `every` steps."""

    value: float
    factor: float
    every: float = 1

    def at(self, t: Moment, ops: Ops) -> Value:
        return self.value * _compound(self.factor, t.real(ops) / float(self.every), ops)


@record
class InverseSqrt(Node):
    """`value * sqrt(timescale / (timescale + t))`."""

    value: float
    timescale: float

    def at(self, t: Moment, ops: Ops) -> Value:
        timescale = float(self.timescale)
        return self.value * ops.apply("sqrt", timescale / (timescale + t.real(ops)))


@record
class Table(Node):
    """`values[i]` from step `starts[i]` on, or else at step `i`. The last value is kept."""

    values: tuple[float, ...]
    starts: tuple[int, ...] | None = None

    def at(self, t: Moment, ops: Ops) -> Value:
        if self.starts is None:
            return ops.take(self.values, ops.minimum(t.n, len(self.values) - 1))
        return ops.take(self.values, ops.search(self.starts, t.n))


@record
class Chain(Node):
    """`parts[i]` from step `starts[i]` on. The parts count steps from the chain's start."""

    starts: tuple[int, ...]
    parts: tuple[Node, ...]

    def at(self, t: Moment, ops: Ops) -> Value:
        return ops.choose(t, self.starts, self.parts)

    def index(self, step: int) -> int:
        """Find the part that a step falls in."""
        return bisect_right(self.starts, step) - 1


@record
class Shift(Node):
    """`inner`, delayed by `by` steps. A `Chain` must keep earlier steps away from it."""

    inner: Node
    by: int

    def at(self, t: Moment, ops: Ops) -> Value:
        return self.inner.at(Moment(t.n - self.by, t.part), ops)


@record
class Stretch(Node):
    """`inner` at the position `lead + speed * step`."""

    inner: Node
    speed: Fraction
    lead: Fraction = Fraction(0)

    def at(self, t: Moment, ops: Ops) -> Value:
        steps, part = divmod(self.lead, 1)
        if ops.largest and self.speed > 1:  # The inner clock stops where it would wrap around.
            last = (ops.largest - max(steps, 0)) // ops.fit(self.speed) - 2
            t = Moment(ops.minimum(t.n, max(last, 0)), t.part)
        n, rest = stretch(t, [self.speed], None, ops, float(part) or None)
        return self.inner.at(Moment(n + steps if steps else n, rest), ops)


@record
class Stair(Node):
    """`inner`, held through each cycle at its value on the cycle's first step."""

    inner: Node
    cycles: Cycles

    def at(self, t: Moment, ops: Ops) -> Value:
        _, inside = self.cycles.locate(Moment(t.n), ops)
        return self.inner.at(Moment(t.n - inside.n), ops)


@record
class Repeat(Node):
    """`inner`, started again with each cycle and multiplied by `shrink` once more."""

    inner: Node
    cycles: Cycles
    shrink: float = 1.0

    def at(self, t: Moment, ops: Ops) -> Value:
        cycle, inside = self.cycles.locate(t, ops)
        value = self.inner.at(inside, ops)
        return value if self.shrink == 1 else value * _compound(self.shrink, ops.real(cycle), ops)


@record
class Combine(Node):
    """The sum, product, lesser or greater of two nodes."""

    how: Literal["+", "*", "min", "max"]
    left: Node
    right: Node

    def at(self, t: Moment, ops: Ops) -> Value:
        a, b = self.left.at(t, ops), self.right.at(t, ops)
        if self.how in ("min", "max"):
            return ops.minimum(a, b) if self.how == "min" else ops.maximum(a, b)
        return a + b if self.how == "+" else a * b


def at_least(node: Node, floor: float) -> Node:
    """Clip a node from below. A floor of 0 adds nothing, since no node is negative."""
    return Combine("max", node, Const(floor)) if floor else node


def _compound(factor: float, times: Value, ops: Ops) -> Value:
    if factor > 1:
        times = ops.minimum(times, math.log(_MAX_GROWTH) / math.log(factor))
    return ops.compound(float(factor), times)
