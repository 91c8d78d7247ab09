"""Ways to cut the clock into cycles. The cycle is found with integers, never a logarithm."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction

from lrplan.core._numbers import round_half_up
from lrplan.core._ops import Moment, Ops, Value
from lrplan.core._record import record

MAX_CYCLES = 20_000
"""The most cycles of unequal length in one curve. Equal ones have no limit."""


class Cycles(ABC):
    """A way to cut the steps into cycles."""

    @abstractmethod
    def locate(self, t: Moment, ops: Ops) -> tuple[Value, Moment]:
        """Return the number of the cycle, from 0, and the position inside it."""


@record
class Every(Cycles):
    """Cycle `k` starts at `phase + k * period`, rounded half up, so that no error builds up.

    The period must be at least one step, and the phase must round to 0.
    """

    period: Fraction | int
    phase: Fraction = Fraction(0)

    def locate(self, t: Moment, ops: Ops) -> tuple[Value, Moment]:
        if ops.largest is not None and self.period > ops.largest:
            return t.n * 0, t
        if self.period.denominator == 1 or ops.fit(Fraction(self.period)).denominator == 1:
            steps = round_half_up(Fraction(self.period))
            return t.n // steps, Moment(t.n % steps, t.part)
        speed = ops.fit(1 / Fraction(self.period))
        cycle, ticks, per_cycle = ops.scale(t.n, [speed])
        ticks = ticks + (math.ceil((Fraction(1, 2) - self.phase) * speed.numerator) - 1)
        return cycle + ticks // per_cycle, Moment(ticks % per_cycle // speed.numerator, t.part)


@record
class Listed(Cycles):
    """Cycles whose first steps are listed. With a `tail`, equal cycles follow the last start.

    At `t` steps into cycle `k`, the inner clock shows `(t + leads[k]) * speeds[k] + offsets[k]`.
    """

    starts: tuple[int, ...]
    speeds: tuple[Fraction, ...] | None = None
    leads: tuple[float, ...] | None = None
    tail: Every | None = None
    offsets: tuple[int, ...] | None = None

    def locate(self, t: Moment, ops: Ops) -> tuple[Value, Moment]:
        cycle = index = ops.search(self.starts, t.n)
        n = t.n - ops.take(self.starts, index)
        if self.tail:
            more, inside = self.tail.locate(Moment(n), ops)
            listed = index < len(self.starts) - 1
            cycle = ops.where(listed, index, index + more)
            n = ops.where(listed, n, inside.n)
        part = t.part
        if self.leads:
            part = ops.take(self.leads, index) + (0.0 if part is None else part)
        if self.speeds is None:
            return cycle, Moment(n, part)
        reachable = bisect_right(self.starts, ops.largest or self.starts[-1])
        n, part = stretch(Moment(n, part), self.speeds[:reachable], index, ops)
        if self.offsets:
            offset = ops.take(self.offsets, index)
            n = (ops.minimum(n, ops.largest - offset) if ops.largest else n) + offset
        return cycle, Moment(n, part)


@record
class Widening(Cycles):
    """Cycles where the inner clock shows `t / k` until step `k * period`, for k = 1, 2, ..."""

    period: Fraction | int

    def locate(self, t: Moment, ops: Ops) -> tuple[Value, Moment]:
        cycles, rest, _ = ops.scale(t.n, [ops.fit(1 / Fraction(self.period))])
        k = ops.maximum(ops.where(rest > 0, cycles + 1, cycles), 1)
        return k - 1, Moment(t.n // k, Moment(t.n % k, t.part).real(ops) / ops.real(k))


def stretch(
    t: Moment, speeds: Sequence[Fraction], index: Value, ops: Ops, lead: float | None = None
) -> Moment:
    """Multiply a clock by `speeds[index]`, and add a `lead` of less than a step."""
    n, rest, denominator = ops.scale(t.n, [ops.fit(speed) for speed in speeds], index)
    part = ops.real(rest) / ops.real(denominator)
    if t.part is None and lead is None:
        return Moment(n, part)
    if t.part is not None:
        speed = float(speeds[0]) if index is None else ops.take([*map(float, speeds)], index)
        part = part + t.part * speed
    part = ops.maximum(part + (lead or 0.0), 0.0)
    carry = ops.floor(part)
    return Moment(n + carry, part - ops.real(carry))
