"""What code that is not followed changes in a module that it shares with the script."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lrplan.configs._files import read_text
from lrplan.configs._python._escapes import escape
from lrplan.configs._python._source import parse_python
from lrplan.configs._python._state import ScriptState
from lrplan.configs._python._values import Scope
from lrplan.configs._tree import Tree, Unknown
from lrplan.core import ScheduleError

_MOST_FILES = 500
_CHANGES_ITS_OBJECT = re.compile(r"update|merge\w*|setdefault|pop|clear|append|extend|insert")


def forget_changes(state: ScriptState, neighbour: Path, module: Scope | Unknown) -> None:
    """Make those values of a module unknown that an imported package or file assigns to."""
    if not isinstance(module, Scope) or module.path is None:
        return
    name = module.path.stem
    for file in islice(neighbour.rglob("*.py"), _MOST_FILES) if neighbour.is_dir() else [neighbour]:
        statements = _statements_if_it_imports(file, name)
        imported = dict(_imported_names(_nodes(statements), name))
        unfollowed = [each for each in statements if _may_run(each, neighbour, module.path)]
        for target in filter(None, map(_changed_by, _nodes(unfollowed))):
            root, *keys = _keys_in(target)
            if root in imported:
                place = f"{file.relative_to(neighbour.parent)}:{target.lineno}"
                cause = f"{place}, which is not followed, may change it"
                with state.apart():
                    _forget(state, module, [*imported[root], *keys], cause)


def _may_run(statement: ast.stmt, neighbour: Path, module: Path) -> bool:
    """Return whether a statement of an imported package or file may run without being followed."""
    is_definition = isinstance(statement, (ast.FunctionDef, ast.ClassDef))
    if neighbour.suffix == ".py":  # A single file's functions are followed when they are called.
        return not is_definition
    # In the module's own package, the other statements are those of configs that build on it.
    return is_definition or neighbour not in module.parents


def _statements_if_it_imports(file: Path, module: str) -> list[ast.stmt]:
    """Parse a file if an import in it seems to name the module."""
    name = re.escape(module)
    try:
        text = read_text(file) if file.is_file() else ""
        if re.search(rf"\b{name} import\b|\bimport [\w., ]{{0,200}}\b{name}\b", text):
            return parse_python(text, file)[0]
    except ScheduleError:
        return []  # Python could not run this file either.
    return []


def _nodes(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _imported_names(nodes: Iterator[ast.AST], module: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each name that is imported from the module, with the keys that lead to its value."""
    for node in nodes:
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        source = getattr(node, "module", None) or ""
        for alias in node.names:
            if source.rpartition(".")[2] == module:
                yield alias.asname or alias.name, [alias.name]
            elif alias.name.rpartition(".")[2] == module:
                yield alias.asname or alias.name, []


def _changed_by(node: ast.AST) -> ast.expr | None:
    """Return the expression whose value this syntax changes, if there is one."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return node
        case ast.Call(ast.Name("setattr"), [owner, *_]):
            return owner
        case ast.Call(ast.Attribute(owner, method)) if _CHANGES_ITS_OBJECT.fullmatch(method):
            return owner
    return None


def _keys_in(node: ast.expr) -> list[str]:
    """Split `a.b["c"]` into its names. An empty name stands for one that is computed."""
    keys = []
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        match node:
            case ast.Attribute(_, key) | ast.Subscript(_, ast.Constant(str() as key)):
                keys.append("" if key == "__dict__" else key)
            case _:
                keys.append("")
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(keys)]


def _forget(state: ScriptState, value: Any, keys: list[str], cause: str) -> None:
    """Make the value that some keys lead to unknown. From an empty key on, that is all of it."""
    if not keys or not keys[0]:
        escape(state, value, cause)
    elif keys[1:] and isinstance(value.get(keys[0]), Tree):
        _forget(state, value[keys[0]], keys[1:], cause)
    else:
        state.store(value, keys[0], Unknown(cause))
