"""Evaluation inside a framework's graph, where the step is a tensor and floats may be float32."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from lrplan.core._ops import Evaluable, Moment, Ops, Progress, Value


class Traced(Ops):
    """Operations from any module with NumPy's function names, such as `jax.numpy` or `keras.ops`.

    Args:
        module: The namespace of functions.
        cast: Turns a tensor, a number or a list into a tensor of the named type.
        integer: The name of the step's type.
        floating: The name of the result's type.
    """

    largest: int

    def __init__(
        self, module: Any, cast: Callable[[Value, str], Value], integer: str, floating: str
    ) -> None:
        self._module = module
        self._cast = cast
        self._integer = integer
        self._floating = floating
        self.largest = 2 ** (63 if integer == "int64" else 31) - 1

    def evaluate(self, formula: Evaluable, step: Value) -> Value:
        """Compute the value at a step, or at each of a tensor of steps."""
        n = self.maximum(self._cast(step, self._integer), 0)
        return self.real(formula.at(Moment(n), self)) + self._module.zeros_like(self.real(n))

    def _tensor(self, value: Value) -> Value:
        """Cast a Python number to our integer or float type, which a framework would guess."""
        if isinstance(value, int):
            return self._cast(min(value, self.largest), self._integer)
        return self.real(value) if isinstance(value, float) else value

    def apply(self, function: str, *values: Value) -> Value:
        return getattr(self._module, function)(*map(self._tensor, values))

    def real(self, n: Value) -> Value:
        return self._cast(n, self._floating)

    def floor(self, x: Value) -> Value:
        return self._cast(self.apply("floor", x), self._integer)

    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        return self._module.where(condition, self._tensor(yes), self._tensor(no))

    def minimum(self, a: Value, b: Value) -> Value:
        return self.apply("minimum", a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        return self.apply("maximum", a, b)

    def take(self, table: Sequence[float], index: Value) -> Value:
        if isinstance(table[0], int):
            entries = self._cast([min(entry, self.largest) for entry in table], self._integer)
        else:
            entries = self.real(list(table))
        return self._module.take(entries, index)

    def search(self, starts: Sequence[int], n: Value) -> Value:
        reachable = self._cast(list(starts[: bisect_right(starts, self.largest)]), self._integer)
        found = self._module.searchsorted(reachable, self._module.reshape(n, (-1,)), side="right")
        return self._cast(self._module.reshape(found, self._module.shape(n)), self._integer) - 1

    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        # Every part is computed. Each sees a clock clamped into its own span, so none makes a NaN.
        result = None
        for start, stop, part in zip(starts, [*starts[1:], self.largest + 1], parts, strict=True):
            if start <= self.largest:
                inside = self.minimum(self.maximum(t.n, start), stop - 1)
                value = part.at(Moment(inside, t.part), self)
                result = value if result is None else self.where(t.n < start, result, value)
        return result

    def left(self, progress: Progress) -> Value:
        # Subtract as integers. Compilers multiply by 1/length, so `1 - done` may miss 0 at the end.
        n, part = progress.t
        length = progress.length
        steps = min(math.floor(length), self.largest)
        ahead = self.real(steps - n) + float(length - steps)
        if progress.overshoots:
            ahead = self.maximum(ahead if part is None else ahead - part, 0.0)
        return ahead / float(length)

    def half_cosine(self, progress: Progress) -> Value:
        # Near the end, `1 + cos` cancels all its digits. The same value as a squared sine does not.
        sine = self.apply("sin", math.pi / 2 * progress.left)
        return sine * sine

    def compound(self, factor: float, times: Value) -> Value:
        # Rounding a factor near 1 to float32 errs more with every step. Its logarithm does not.
        if factor == 0:
            return self.where(self.real(times) > 0, 0.0, 1.0)
        return self.apply("exp", self.real(times) * math.log(factor))
