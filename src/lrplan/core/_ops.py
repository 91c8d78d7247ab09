"""The operations that every formula is written with, so that it runs in any framework.

A formula never branches on the step and never calls `math`. It uses Python's arithmetic
operators and the methods of `Ops`, so the same lines yield generated scalar code, NumPy arrays
and traced graphs.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

Value = Any
"""A Python number, or whatever a namespace computes with: a symbol, an array or a tensor."""


class Moment(NamedTuple):
    """A position: `n` whole steps, and the `part` of a step if the curve has been stretched.

    Boundaries look at the integer `n` alone, so they are exact in any float precision.
    """

    n: Value
    part: Value | None = None

    def real(self, ops: Ops) -> Value:
        """Convert to a float. Do all arithmetic on the integers first, or float32 loses steps."""
        return ops.real(self.n) if self.part is None else ops.real(self.n) + self.part


class Evaluable(Protocol):
    """Anything that has a value at each position."""

    def at(self, t: Moment, ops: Ops) -> Value:
        """Compute the value at `t`."""


class Progress:
    """How far a clock is through a span. Each share is computed only if a shape asks for it."""

    def __init__(self, t: Moment, length: float, ops: Ops) -> None:
        end = math.ceil(length)
        self.t = Moment(ops.minimum(t.n, min(end, ops.largest or end)), t.part)
        self.length = length
        self.ops = ops
        self.overshoots = t.part is not None or length != int(length)

    @property
    def done(self) -> Value:
        """The share of the span that has passed, from 0 to 1."""
        share = self.t.real(self.ops) / float(self.length)
        return self.ops.minimum(share, 1.0) if self.overshoots else share

    @property
    def left(self) -> Value:
        """The share of the span that remains, from 1 to 0."""
        return self.ops.left(self)


class Ops(ABC):
    """The operations that a formula may use, on Python numbers, arrays or a framework's tensors.

    The defaults suit float64. For float32, override `left`, `half_cosine` and `compound`.
    """

    largest: int | None
    """The largest integer that the namespace can hold, if there is one."""

    @abstractmethod
    def apply(self, function: str, *values: Value) -> Value:
        """Call `cos`, `sin`, `sqrt`, `exp` or `log` (the natural one) on a float."""

    @abstractmethod
    def real(self, n: Value) -> Value:
        """Convert an integer to a float."""

    @abstractmethod
    def floor(self, x: Value) -> Value:
        """Round a float down to an integer."""

    @abstractmethod
    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        """Pick between two values, both already computed."""

    @abstractmethod
    def take(self, table: Sequence[float], index: Value) -> Value:
        """Look an entry up in a table of floats, or of integers."""

    @abstractmethod
    def search(self, starts: Sequence[int], n: Value) -> Value:
        """Find the index of the last start at or before `n`. The first start is 0."""

    @abstractmethod
    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        """Evaluate the last part that starts at or before `t`. No part sees a step outside it."""

    def minimum(self, a: Value, b: Value) -> Value:
        """Take the lesser value."""
        return self.where(a < b, a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        """Take the greater value."""
        return self.where(b < a, a, b)

    def left(self, progress: Progress) -> Value:
        """Compute the share of a span that is still ahead."""
        return 1.0 - progress.done

    def half_cosine(self, progress: Progress) -> Value:
        """Fall from 1 to 0 along half a cosine."""
        return (1.0 + self.apply("cos", math.pi * progress.done)) * 0.5

    def compound(self, factor: float, times: Value) -> Value:
        """Raise a constant factor to a power that is not negative."""
        return factor**times

    def fit(self, ratio: Fraction) -> Fraction:
        """Return `ratio`, or the nearest fraction that `scale` can use without an overflow."""
        if self.largest is None:
            return ratio
        room = (self.largest + 1) // 4
        if ratio <= 1:
            return ratio.limit_denominator(room)
        return 1 / max((1 / ratio).limit_denominator(room), Fraction(1, room))

    def scale(self, n: Value, ratios: Sequence[Fraction], index: Value = None) -> tuple[Value, ...]:
        """Multiply by `ratios[index]`, and return the whole part, remainder and denominator.

        The product `n * numerator` would overflow int32 within a few thousand steps, so this is
        long multiplication, as many bits at a time as fit. Usually one round is enough.
        """
        tops = [ratio.numerator for ratio in ratios]
        bottoms = [ratio.denominator for ratio in ratios]
        top = tops[0] if len(set(tops)) == 1 else self.take(tops, index)
        bottom = bottoms[0] if len(set(bottoms)) == 1 else self.take(bottoms, index)
        if set(tops) == {1}:
            return n // bottom, n % bottom, bottom
        if self.largest is None:
            n = n * top
            return n // bottom, n % bottom, bottom
        width = ((self.largest + 1) // (2 * max(bottoms))).bit_length() - 1
        base = 2**width
        small = n % bottom
        quotient = rest = 0
        for shift in reversed(range(0, max(tops).bit_length(), width)):
            rest = rest * base + small * (top // 2**shift % base)
            quotient = quotient * base + rest // bottom
            rest = rest % bottom
        return n // bottom * top + quotient, rest, bottom


class _Direct(Ops):
    """Plain Python numbers, for a few steps at a time, where generating code would not pay."""

    largest = None

    def apply(self, function: str, *values: Value) -> Value:
        return getattr(math, function)(*values)

    def real(self, n: Value) -> Value:
        return n

    def floor(self, x: Value) -> Value:
        return math.floor(x)

    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        return yes if condition else no

    def take(self, table: Sequence[float], index: Value) -> Value:
        return table[index]

    def search(self, starts: Sequence[int], n: Value) -> Value:
        return bisect_right(starts, n) - 1

    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        return parts[self.search(starts, t.n)].at(t, self)


def value_at(formula: Evaluable, step: int) -> float:
    """Evaluate one step by walking the nodes."""
    return float(formula.at(Moment(step), _Direct()))
