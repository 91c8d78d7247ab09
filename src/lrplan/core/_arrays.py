"""Evaluation over NumPy arrays, in blocks small enough to stay in the processor's cache."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrplan.core._diagnostics import ScheduleError, bad_value
from lrplan.core._numbers import MAX_STEP
from lrplan.core._ops import Evaluable, Moment, Ops, Value

_BLOCK = 2**14
"""Smaller blocks spend their time in Python, and larger ones outgrow the cache."""


class _Arrays(Ops):
    largest = 2**63 - 1

    def __init__(self) -> None:
        # Each entry holds on to its sequence, so that its id cannot be reused.
        self._tables: dict[int, tuple[Sequence[float], NDArray[Any]]] = {}

    def _array(self, table: Sequence[float]) -> NDArray[Any]:
        if not isinstance(table, tuple):
            return np.asarray(table)
        if id(table) not in self._tables:
            self._tables[id(table)] = table, np.asarray(table)
        return self._tables[id(table)][1]

    def apply(self, function: str, *values: Value) -> Value:
        return getattr(np, function)(*values)

    def real(self, n: Value) -> Value:
        return np.asarray(n, dtype=np.float64)

    def floor(self, x: Value) -> Value:
        return np.floor(x).astype(np.int64)

    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        return np.where(condition, yes, no)

    def minimum(self, a: Value, b: Value) -> Value:
        return np.minimum(a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        return np.maximum(a, b)

    def take(self, table: Sequence[float], index: Value) -> Value:
        return self._array(table)[index]

    def search(self, starts: Sequence[int], n: Value) -> Value:
        return np.searchsorted(self._array(starts), n, side="right") - 1

    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        first = bisect_right(starts, int(t.n.min())) - 1
        if first == bisect_right(starts, int(t.n.max())) - 1:
            return parts[first].at(t, self)
        index = self.search(starts, t.n)
        result = np.empty(t.n.shape)
        part = None if t.part is None else np.broadcast_to(t.part, t.n.shape)
        counts = np.bincount(index.ravel() - first)  # `np.unique` would import numpy.ma.
        for i in (first + np.flatnonzero(counts)).tolist():
            mask = index == i
            result[mask] = parts[i].at(
                Moment(t.n[mask], None if part is None else part[mask]), self
            )
        return result


def _blockwise(
    formula: Evaluable, count: int, steps: Callable[[int, int], NDArray[np.int64]]
) -> NDArray[np.float64]:
    ops = _Arrays()
    result = np.empty(count)
    with np.errstate(under="ignore"):  # A decay that reaches 0 is no fault.
        for start in range(0, count, _BLOCK):
            stop = min(start + _BLOCK, count)
            result[start:stop] = formula.at(Moment(steps(start, stop)), ops)
    return result


def first_values(formula: Evaluable, count: int) -> NDArray[np.float64]:
    """Evaluate steps 0 to `count - 1`, with no memory beyond the result."""
    return _blockwise(formula, count, lambda start, stop: np.arange(start, stop, dtype=np.int64))


def values_between(formula: Evaluable, positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """Evaluate at positions that may lie between steps. Those before step 0 count as step 0."""
    part, whole = np.modf(np.clip(positions, 0, MAX_STEP))
    with np.errstate(under="ignore"):
        values = formula.at(Moment(whole.astype(np.int64), part), _Arrays())
    return np.zeros(len(positions)) + values  # type: ignore[no-any-return]


def values_at(formula: Evaluable, steps: Any) -> NDArray[np.float64]:
    """Evaluate an array of steps of any shape."""
    try:
        given = np.asarray(steps)
    except (TypeError, ValueError) as error:
        raise bad_value(
            "steps",
            steps,
            "cannot be read as an array of steps. "
            "Under jax.jit, use lrplan.adapters.jax.schedule(s).",
        ) from error
    kind = given.dtype.kind
    flat = given.reshape(-1)
    if kind not in "iuf" or (kind == "f" and not np.array_equal(flat, np.floor(flat))):
        raise bad_value("steps", steps, "are not whole numbers. Count updates from 0.")
    if flat.size and not 0 <= float(flat.min()) <= float(flat.max()) <= MAX_STEP:
        raise ScheduleError(
            f"steps run from {flat.min()} to {flat.max()}. Use steps from 0 to 2**53."
        )
    values = _blockwise(formula, flat.size, lambda start, stop: flat[start:stop].astype(np.int64))
    return values.reshape(given.shape)
