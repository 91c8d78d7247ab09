"""Evaluation of a few steps while a curve is being built, where generating code would not pay."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence

from lrplan.core._ops import Clock, Formula, Ops, Value


class _Direct(Ops):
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

    def choose(self, t: Clock, starts: Sequence[int], parts: Sequence[Formula]) -> Value:
        return parts[self.search(starts, t.n)].at(t, self)


def value_at(formula: Formula, step: int) -> float:
    """Evaluate one step by walking the nodes."""
    return float(formula.at(Clock(step), _Direct()))
