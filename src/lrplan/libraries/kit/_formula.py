"""Formulas that are given as the text of an expression in `step`. The text is never executed."""

from __future__ import annotations

import ast
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from lrplan.core import (
    Moment,
    Node,
    Ops,
    ScheduleError,
    Value,
    bad_value,
    brief,
)

_LONGEST = 10_000
_DEEPEST = 100
_TINY = 1e-30
_HUGE = 1e15
_FUNCTIONS = ("cos", "sin", "sqrt", "exp", "log", "floor", "ceil", "round", "int", "abs")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


def formula_text(name: str, value: Any) -> str:
    """Check that a value is a supported expression, and return it without needless brackets."""
    if not isinstance(value, (str, int, float)) or len(str(value)) > _LONGEST:
        raise bad_value(name, value, f"is no formula of at most {_LONGEST:,} characters.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(str(value).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise bad_value(name, value, 'is no formula. Write one like "0.1 / (1 + step)".') from None
    _check(name, tree, 0)
    return ast.unparse(tree)


def _check(name: str, node: ast.expr, depth: int) -> None:
    """Raise an error if the expression holds anything that `_value` cannot evaluate."""
    parts: list[ast.expr]
    match node:
        case _ if depth > _DEEPEST:
            raise ScheduleError(f"{name} is nested over the limit of {_DEEPEST} levels.", key=name)
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e30:
            parts = []
        case ast.Name("step" | "total" | "steps_per_epoch"):
            parts = []
        case ast.BinOp(left, kind, right) if isinstance(kind, _OPERATORS):
            parts = [left, right]
        case ast.Compare(left, [kind], [right]) if isinstance(kind, _COMPARISONS):
            parts = [left, right]
        case ast.UnaryOp(ast.USub() | ast.Not(), operand):
            parts = [operand]
        case ast.BoolOp(_, parts) | ast.Call(ast.Name("min" | "max"), [_, _, *_] as parts, []):
            pass
        case ast.Call(ast.Name(function), [_] as parts, []) if function in _FUNCTIONS:
            pass
        case ast.IfExp(test, yes, no):
            parts = [test, yes, no]
        case _:
            kind_of_node = getattr(node, "id", None) or type(node).__name__
            raise ScheduleError(
                f"{name} holds {brief(kind_of_node)}. A formula has numbers, step, total, "
                f"steps_per_epoch, arithmetic, conditions, min, max, {', '.join(_FUNCTIONS)}.",
                key=name,
            )
    for part in parts:
        _check(name, part, depth + 1)


@dataclass(frozen=True)
class Expression(Node):
    """A formula that `formula_text` accepts, with the values of its names other than `step`.

    Arrays and traced tensors need both branches of a condition to be computed. Each operation
    therefore clamps its input, so that a branch that is not taken cannot overflow or give NaN.
    """

    text: str
    facts: tuple[tuple[str, float], ...] = ()

    @cached_property
    def tree(self) -> ast.expr:
        """The parsed text."""
        return ast.parse(self.text, mode="eval").body

    def at(self, t: Moment, ops: Ops) -> Value:
        names = {name: float(value) for name, value in self.facts}
        return _value(self.tree, names | {"step": t.real(ops)}, ops)


def _value(node: Any, names: Mapping[str, Value], ops: Ops) -> Value:
    if isinstance(node, ast.Name):
        return names[node.id]
    if isinstance(node, ast.Constant):
        return float(node.value)  # type: ignore[arg-type]
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    values = [_value(child, names, ops) for child in children if isinstance(child, ast.expr)]
    match node:
        case ast.BinOp(_, kind):
            return _arithmetic(type(kind), values[0], values[1], ops)
        case ast.Compare(_, [kind]):
            less, more = (_flag(a < b, ops) for a, b in (values, values[::-1]))
            results = less, 1.0 - more, more, 1.0 - less, 1.0 - less - more, less + more
            return results[_COMPARISONS.index(type(kind))]
        case ast.UnaryOp(kind):
            return 0.0 - values[0] if isinstance(kind, ast.USub) else _if(values[0], 0.0, 1.0, ops)
        case ast.BoolOp(ast.Or()):
            return reduce(lambda a, b: _if(a, a, b, ops), values)
        case ast.BoolOp():
            return reduce(lambda a, b: _if(a, b, a, ops), values)
        case ast.IfExp():
            return _if(values[0], values[1], values[2], ops)
    if node.func.id in ("min", "max"):
        return reduce(ops.minimum if node.func.id == "min" else ops.maximum, values)
    return _function(node.func.id, values[0], ops)


def _where(condition: Value, yes: Value, no: Value, ops: Ops) -> Value:
    if isinstance(condition, bool):
        return yes if condition else no
    return ops.where(condition, yes, no)


def _flag(condition: Value, ops: Ops) -> Value:
    return _where(condition, 1.0, 0.0, ops)


def _if(test: Value, yes: Value, no: Value, ops: Ops) -> Value:
    return _where(test * test > 0.0, yes, no, ops)


def _within(x: Value, low: float, high: float, ops: Ops) -> Value:
    if isinstance(x, float):
        return min(max(x, low), high)
    return ops.minimum(ops.maximum(x, low), high)


def _floor(x: Value, ops: Ops) -> Value:
    limit = float(min(ops.largest or _HUGE, _HUGE) // 2)
    x = _within(x, -limit, limit, ops)
    return float(math.floor(x)) if isinstance(x, float) and x == x else ops.real(ops.floor(x))


def _arithmetic(kind: type, a: Value, b: Value, ops: Ops) -> Value:
    if kind is ast.Add:
        return a + b
    if kind is ast.Sub:
        return a - b
    if kind is ast.Mult:
        return _within(a * b, -1e30, 1e30, ops)
    if kind is ast.Pow:
        return _power(a, b, ops)
    quotient = a / _where(b * b > _TINY, b, 1.0, ops)
    if kind is ast.Div:
        return _within(quotient, -1e30, 1e30, ops)
    return _floor(quotient, ops) if kind is ast.FloorDiv else a - b * _floor(quotient, ops)


def _power(base: Value, exponent: Value, ops: Ops) -> Value:
    if isinstance(exponent, float) and abs(exponent) <= 10:
        low = -_HUGE if exponent.is_integer() and exponent >= 0 else _TINY if exponent < 0 else 0.0
        return _within(_within(base, low, _HUGE, ops) ** exponent, -1e30, 1e30, ops)
    if isinstance(base, float) and 0 < base < 1:
        return ops.compound(base, _within(exponent, 69 / math.log(base), 1e30, ops))
    grown = _function("exp", exponent * _function("log", base, ops), ops)
    return _where(base > 0.0, grown, _if(exponent, 0.0, 1.0, ops), ops)


def _function(name: str, x: Value, ops: Ops) -> Value:
    match name:
        case "floor" | "round":
            return _floor(x if name == "floor" else x + 0.5, ops)
        case "ceil":
            return 0.0 - _floor(0.0 - x, ops)
        case "int":
            return _where(x < 0.0, _function("ceil", x, ops), _floor(x, ops), ops)
        case "abs":
            return _where(x < 0.0, 0.0 - x, x, ops)
    limits = {"sqrt": (0.0, 1e30), "log": (_TINY, 1e30), "exp": (-700.0, 69.0)}
    x = _within(x, *limits[name], ops) if name in limits else x
    return getattr(math, name)(x) if isinstance(x, float) else ops.apply(name, x)
