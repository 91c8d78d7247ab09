"""Python's operators and numeric functions, on constants, formulas and unknown values."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from lrplan.configs._python._values import (
    Arithmetic,
    Imported,
    Instance,
    PythonCall,
    Tensors,
    first_unknown,
    formula,
    is_number,
    is_whole_list,
)
from lrplan.configs._tree import Tree, Unknown

_Operators = dict[type, tuple[str, Callable[[Any, Any], Any]]]
_ARITHMETIC: _Operators = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
}
_COMPARISONS: _Operators = {
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
_OF_ONE_NUMBER: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("cos", "sin", "sqrt", "exp", "log", "floor", "ceil")},
    **{function.__name__: function for function in (abs, int)},
}
"""The functions of one number that a formula has too."""
_NUMERIC: dict[str, Callable[..., Any]] = {
    **_OF_ONE_NUMBER,
    **{function.__name__: function for function in (min, max, round, float)},
}
_TEMPLATES = {**{name: name + "({})" for name in _OF_ONE_NUMBER}, "float": "{}"}
_SYNONYMS = {"minimum": "min", "maximum": "max", "power": "pow", "bisect": "bisect_right"}
_LONGEST = 100_000
"""The items in a list or a text that an operator may make."""


def _not_followed() -> Unknown:
    return Unknown("it is computed in a way that is not followed")


def _checked(function: Callable[..., Any], *values: Any) -> Any:
    try:
        result = function(*values)
    except (ArithmeticError, ValueError, TypeError) as error:
        return Unknown(f"computing it raises {type(error).__name__}")
    return result if is_number(result) and abs(result) < 1e300 else _not_followed()


def binary(kind: type, a: Any, b: Any) -> Any:
    """Apply an arithmetic operator."""
    if kind not in _ARITHMETIC:
        return first_unknown(a, b) or _not_followed()
    sign, function = _ARITHMETIC[kind]
    if is_number(a) and is_number(b):
        is_huge = sign in ("**", "<<") and abs(b) > 1000  # Exact integers would fill the memory.
        return _checked(function, float(a) if is_huge else a, b)
    if isinstance(a, Tensors) and isinstance(b, Tensors):
        return a
    if isinstance(a, (list, str)):
        return function(a, b) if _fits(sign, a, b) else _not_followed()
    if isinstance(a, Arithmetic) and sign in ("%", "//", "*") and type(b) is int and b == 1:
        is_whole = not any(mark in a.text for mark in (" / ", "."))
        if sign == "*" or is_whole:  # As under an accumulation of 1.
            return 0 if sign == "%" else a
    return formula(f"{{}} {sign} {{}}", a, b) if sign != "<<" else _not_followed()


def _fits(sign: str, a: list[Any] | str, b: Any) -> bool:
    """Return whether an operator joins or repeats a sequence, with a result that is not huge."""
    if sign == "+":
        return type(a) is type(b) and len(a) + len(b) <= _LONGEST
    return sign == "*" and isinstance(b, int) and 0 <= max(len(a), 1) * b <= _LONGEST


def truth(value: Any) -> bool | Arithmetic | Unknown:
    """Decide a condition, if its value allows it."""
    if isinstance(value, (Arithmetic, Unknown)):
        return value
    if _is_built(value):
        return True
    is_open = isinstance(value, list) and not is_whole_list(value)
    if is_open or isinstance(value, (PythonCall, Imported)) or getattr(value, "gap", None):
        return Unknown("it depends on code that is not read")
    return isinstance(value, Instance) or bool(value)


def _is_built(value: Any) -> bool:
    """Return whether a value is an optimizer, a scheduler or a gradient scaler of a library."""
    if not (isinstance(value, PythonCall) and value.is_known):
        return False
    return value.is_optimizer or "schedule" in value.target or value.name == "GradScaler"


def negated(value: Any) -> bool | Arithmetic | Unknown:
    """Apply `not`."""
    decided = truth(value)
    return not decided if isinstance(decided, bool) else formula("not {}", decided)


def compare(kind: type, a: Any, b: Any) -> Any:
    """Apply a comparison."""
    if kind in (ast.IsNot, ast.NotIn):
        return negated(compare(ast.Is if kind is ast.IsNot else ast.In, a, b))
    if kind is ast.In:
        return _contains(b, a)
    if kind is ast.Is or a is None or b is None:
        if unknown := first_unknown(a, b):
            return unknown
        calls = [x for x in (a, b) if isinstance(x, PythonCall) and not _is_built(x)]
        if any(isinstance(x, Imported) for x in (a, b)) or any(x.name.islower() for x in calls):
            return _not_followed()  # A function may return None, and a class cannot.
        return (a is b) != (kind is ast.NotEq)
    sign, function = _COMPARISONS[kind]
    if all(isinstance(x, (int, float, str)) for x in (a, b)):
        return _checked(function, a, b)
    return formula(f"{{}} {sign} {{}}", a, b)


def _contains(container: Any, item: Any) -> Any:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    is_known = type(container) in (Tree, Instance) and not container.gap
    if is_known and isinstance(item, (int, str)):
        return item in container
    if not isinstance(container, list) or len(container) > 1000:
        return first_unknown(container, item) or _not_followed()
    matches = [compare(ast.Eq, item, each) for each in container]
    undecided = [match for match in matches if not isinstance(match, bool)]
    if any(match is True for match in matches) or not undecided:
        return any(match is True for match in matches)
    return formula(" or ".join(["{}"] * len(undecided)), *undecided)


def numeric(name: str, args: list[Any]) -> Any:
    """Apply a function of `math`, NumPy or the built-ins. Return None if it is not one of these."""
    name = _SYNONYMS.get(name, name)
    if name in ("min", "max", "sum") and len(args) == 1 and isinstance(args[0], list):
        args = args[0][:1000] if len(args[0]) <= 1000 else [_not_followed()]
        if name == "sum" or len(args) == 1:
            total: Any = 0
            for item in args:
                total = binary(ast.Add, total, item)
            return total
    if name == "pow" and len(args) == 2:
        return binary(ast.Pow, *args)
    if name in ("bisect_right", "bisect_left") and len(args) == 2 and isinstance(args[0], list):
        kind = ast.GtE if name == "bisect_right" else ast.Gt
        return numeric("sum", [[compare(kind, args[1], each) for each in args[0][:1001]]])
    return _of_numbers(name, args) if name in _NUMERIC else None


def _of_numbers(name: str, args: list[Any]) -> Any:
    if all(is_number(arg) or (isinstance(arg, str) and name in ("int", "float")) for arg in args):
        too_precise = name == "round" and args[1:] and abs(args[1]) > 300
        return _not_followed() if too_precise else _checked(_NUMERIC[name], *args)
    if name in ("min", "max") and len(args) > 1:
        return formula(f"{name}({', '.join(['{}'] * len(args))})", *args)
    if name in _TEMPLATES and len(args) == 1:
        return formula(_TEMPLATES[name], *args)
    return first_unknown(*args) or _not_followed()


def name_of(value: Any) -> str:
    """Return the name by which a config refers to a class or a function."""
    return getattr(value, "name", "") if not isinstance(value, str) else value
