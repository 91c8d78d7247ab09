"""Writing a curve as a plain Python function that people can read."""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any

from lrplan.core import VARIABLE, Node, ScheduleError, source_of

_WIDEST = 70
_MOST_VALUES = 10**6


def python_code(node: Node, more_imports: str = "") -> str:
    """Write the function `schedule(step)`. Its code holds only numbers and fixed names."""
    text, constants = source_of(node)
    if any(callable(value) or len(value) > _MOST_VALUES for value in constants.values()):
        raise ScheduleError("The schedule is too large to write as one function. Save its JSON.")
    tree = ast.parse(text)
    _Inliner(tree).visit(tree)
    function: Any = tree.body[0]
    function.body = _returning(function.body)
    names: dict[str, str] = {}
    code = VARIABLE.sub(lambda v: names.setdefault(v[1], f"x{len(names) + 1}"), ast.unparse(tree))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports = [
        f"from {module} import {', '.join(sorted(wanted & used))}"
        for module, wanted in (
            ("bisect", {"bisect_right"}),
            ("math", {"cos", "exp", "floor", "log", "sin", "sqrt"}),
        )
        if wanted & used
    ]
    tables = [f"{name} = {tuple(value)!r}" for name, value in constants.items()]
    head = "\n\n".join(filter(None, ["\n".join(imports), more_imports]))
    parts = head, "\n".join(tables), code
    return "\n\n\n".join(part for part in parts if part) + "\n"


class _Inliner(ast.NodeTransformer):
    """Moves each short expression that is used once to where it is used."""

    def __init__(self, tree: ast.AST) -> None:
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        self._counts = Counter((name.id, type(name.ctx)) for name in names)
        self._waiting: dict[str, ast.expr] = {}

    def visit_Assign(self, node: Any) -> ast.AST | None:
        node.value = self.visit(node.value)
        name = node.targets[0].id
        once = self._counts[name, ast.Store] == 1 and self._counts[name, ast.Load] <= 1
        if not once or len(ast.unparse(node.value)) > _WIDEST:
            assignment: ast.AST = node
            return assignment
        self._waiting[name] = node.value
        return None

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._waiting.pop(node.id, node)


def _returning(body: list[Any]) -> list[Any]:
    """Rewrite branches that only assign the result, so that each one returns it directly."""
    match body:
        case [*rest, ast.Assign([ast.Name(name)], value), ast.Return(ast.Name(result))] if (
            name == result
        ):
            return _returning([*rest, ast.Return(value)])
        case [*rest, ast.If(test, yes, no), ast.Return(ast.Name()) as leave]:
            return [*rest, ast.If(test, _returning([*yes, leave]), []), *_returning([*no, leave])]
    return body
