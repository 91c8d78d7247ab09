"""Evaluation at one step: a formula is traced once into a plain Python function.

Walking the nodes at every step costs seven times a hand-written function, and the generated one
costs the same. Its source holds only numbered variables, fixed operators and the `repr` of exact
`int` and `float` values. Nothing that a user wrote reaches it.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lrplan.core._ops import Evaluable, Moment, Ops, Value

VARIABLE = re.compile(r"\b(v\d+)_\d+\b")
"""A variable that is set in one place. Those with the same first number can share a name."""
_MAX_INDENT = 50  # Python's compiler stops at 100.
_MOST_BRANCHES = 8
"""The parts of a longer chain are generated on first use, so that an edit need not redo them."""
_FUNCTIONS = {
    **{name: getattr(math, name) for name in ("cos", "sin", "sqrt", "exp", "log", "floor")},
    **{f.__name__: f for f in (bisect_right, type, int, OverflowError)},
}
_GUARDED = """\
def rate(n):
 if type(n) is not int or n < 0: return otherwise(n)
 try:
{}
 except OverflowError: return otherwise(n)
"""


def _operator(template: str) -> Callable[[_Symbol, Value], _Symbol]:
    return lambda self, other: self.writer.emit(template, self, other)


class _Symbol:
    """A variable of the generated function. Arithmetic on it writes the next line."""

    def __init__(self, writer: _Writer, name: str, most: float = math.inf) -> None:
        self.writer = writer
        self.name = name
        self.most = most  # A step's upper bound in this branch, which can save clamping it.

    def __sub__(self, other: Value) -> _Symbol:
        difference = self.writer.emit("{0} - {1}", self, other)
        difference.most = self.most - other if type(other) is int else math.inf
        return difference

    __add__, __radd__ = _operator("{0} + {1}"), _operator("{1} + {0}")
    __rsub__ = _operator("{1} - {0}")
    __mul__, __rmul__ = _operator("{0} * {1}"), _operator("{1} * {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __pow__, __rpow__ = _operator("{0} ** {1}"), _operator("{1} ** {0}")
    __lt__, __gt__ = _operator("{0} < {1}"), _operator("{0} > {1}")
    __floordiv__, __mod__ = _operator("{0} // {1}"), _operator("{0} % {1}")


def _source(value: Value) -> str:
    if isinstance(value, _Symbol):
        return value.name
    if type(value) not in (int, float) or not math.isfinite(value):
        raise OverflowError(value)
    return f"({value!r})"


def _compact(lines: list[str]) -> str:
    """Move each value that only the next line uses into that line, and share the other names."""
    uses = Counter(match[0] for match in VARIABLE.finditer("\n".join(lines)))
    kept: list[str] = []
    for line in lines:
        name, _, value = (kept[-1] if kept else "").strip().partition(" = ")
        before, used, after = line.partition(name) if uses[name] == 2 else ("", "", "")
        if used and before.strip() and not after[:1].isdigit() and len(value) < 200:
            kept[-1] = f"{before}({value}){after}"
        else:
            kept.append(line)
    return VARIABLE.sub(r"\1", "\n".join(kept))


class _Writer(Ops):
    """Operations that write a line of Python each, instead of computing."""

    largest = None

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope
        self.lines: list[str] = []
        self.indent = 2
        self.variables = 0

    def define(self, formula: Evaluable, t: Moment, template: str) -> Callable[..., float]:
        self.write(f"return {_source(formula.at(t, self))}")
        exec(template.format(_compact(self.lines)), self.scope)  # noqa: S102 - see the top
        function: Callable[..., float] = self.scope.pop("rate")
        return function

    def write(self, line: str) -> None:
        self.lines.append(" " * self.indent + line)

    def variable(self) -> _Symbol:
        self.variables += 1
        return _Symbol(self, f"v{self.variables}_{len(self.lines)}")

    def emit(self, template: str, *values: Value) -> _Symbol:
        result = self.variable()
        self.write(f"{result.name} = {template.format(*map(_source, values))}")
        return result

    def constant(self, value: object) -> _Symbol:
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return _Symbol(self, name)

    def apply(self, function: str, *values: Value) -> Value:
        return self.emit(function + "({})", *values)

    def real(self, n: Value) -> Value:
        return n

    def floor(self, x: Value) -> Value:
        return self.apply("floor", x)

    def where(self, condition: Value, yes: Value, no: Value) -> Value:
        if isinstance(condition, bool):
            return yes if condition else no
        return self.emit("{1} if {0} else {2}", condition, yes, no)

    def minimum(self, a: Value, b: Value) -> Value:
        bounded = isinstance(a, _Symbol) and type(b) is int and a.most <= b
        return a if bounded else super().minimum(a, b)

    def take(self, table: Sequence[float], index: Value) -> Value:
        return self.emit("{}[{}]", self.constant(table), index)

    def search(self, starts: Sequence[int], n: Value) -> Value:
        return self.emit("bisect_right({}, {}) - 1", self.constant(starts), n)

    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        result = self.variable()
        taken = self.variables

        def branch(low: int, high: int) -> None:
            if high - low == 1:
                n = _Symbol(self, _source(t.n), starts[high] - 1 if high < len(parts) else math.inf)
                self.write(f"{result.name} = {_source(self.nested(parts[low], Moment(n, t.part)))}")
                # Branches share their variables, since every call pays for each local variable.
                self.variables = taken
                return
            middle = (low + high) // 2
            test = f"if {_source(t.n)} < {_source(starts[middle])}:"
            for head, half in ((test, (low, middle)), ("else:", (middle, high))):
                self.write(head)
                self.indent += 1
                branch(*half)
                self.indent -= 1

        branch(0, len(parts))
        return result

    def nested(self, formula: Evaluable, t: Moment) -> Value:
        if self.indent < _MAX_INDENT:
            return formula.at(t, self)
        function = self.constant(self.function_of(formula, t))
        return self.emit("{}({}, {})", function, t.n, 0 if t.part is None else t.part)

    def function_of(self, formula: Evaluable, t: Moment) -> Callable[..., float]:
        """Generate a separate function for a formula, which takes `n` and `part`."""
        inner = type(self)(self.scope)
        clock = Moment(_Symbol(inner, "n"), None if t.part is None else _Symbol(inner, "part"))
        return inner.define(formula, clock, "def rate(n, part):\n{}")


class _OnFirstUse(dict[int, Callable[..., float]]):
    """The functions of a chain's parts, by their index."""

    def __init__(self, parts: Sequence[Evaluable], t: Moment) -> None:
        self._parts = parts
        self._clock = t

    def __missing__(self, index: int) -> Callable[..., float]:
        writer = _LazyWriter({"__builtins__": {}, **_FUNCTIONS})
        return self.setdefault(index, writer.function_of(self._parts[index], self._clock))


class _LazyWriter(_Writer):
    """A writer that generates the parts of a long chain only when a step reaches them."""

    def choose(self, t: Moment, starts: Sequence[int], parts: Sequence[Evaluable]) -> Value:
        if len(parts) <= _MOST_BRANCHES:
            return super().choose(t, starts, parts)
        functions = self.constant(_OnFirstUse(parts, t))
        index = self.emit("bisect_right({}, {})", self.constant(starts[1:]), t.n)
        return self.emit("{}[{}]({}, {})", functions, index, t.n, 0 if t.part is None else t.part)


def source_of(formula: Evaluable) -> tuple[str, dict[str, Any]]:
    """Return the text of a function `schedule(step)`, and the tables that it refers to."""
    writer = _Writer({})
    writer.write(f"return {_source(formula.at(Moment(_Symbol(writer, 'step')), writer))}")
    return "def schedule(step):\n" + "\n".join(writer.lines), writer.scope


def scalar(formula: Evaluable, otherwise: Callable[[Any], Any]) -> Callable[[int], float]:
    """Generate the function of one step. Anything but a valid `int` is passed to `otherwise`."""
    writer = _LazyWriter({"__builtins__": {}, "otherwise": otherwise, **_FUNCTIONS})
    return writer.define(formula, Moment(_Symbol(writer, "n")), _GUARDED)
