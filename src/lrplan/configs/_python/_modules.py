"""Following a Python file into the other files of its project."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from lrplan.configs._includes import Includes, folders_above
from lrplan.configs._python._access import loaded
from lrplan.configs._python._escapes import escape
from lrplan.configs._python._library import as_number
from lrplan.configs._python._shared import forget_changes
from lrplan.configs._python._source import parse_python
from lrplan.configs._python._state import ScriptState
from lrplan.configs._python._statements import Statements
from lrplan.configs._python._values import (
    KNOWN_PACKAGES,
    MISSING,
    Imported,
    Lazy,
    PythonCall,
    Scope,
    is_number,
)
from lrplan.configs._tree import Tree, Unknown, check_depth
from lrplan.core import ScheduleError, brief

_FOLLOWED = re.compile(r"(^|\.)(configs?|config_\w+|\w+_config|lr_\w+)(\.|$)")
"""The modules that are sought in the project. Any other is read only if it lies beside the file."""
_KNOWN = ("LazyCall", "get_config", "read_base")
"""These are understood by their names, even where their source is in the project."""


class Missing(Unknown):
    """The unknown value that is imported from a missing file."""


class Interpreter(Statements):
    """Reads a file, and the files that it imports or names in `_base_`."""

    def __init__(self, state: ScriptState, includes: Includes) -> None:
        super().__init__(state)
        self._includes = includes
        self._open: list[Path] = []
        self._modules: dict[Path, Any] = {}
        self._neighbours: set[Path] = set()
        """The packages and modules that are imported from beside a file."""
        self.lost: list[Unknown] = []
        """The files that a config builds on, and that are not there."""
        self.missing: list[Unknown] = []
        """The files that single names are imported from, and that are not there."""

    def module(self, statements: list[ast.stmt], path: Path | None, name: str) -> Scope:
        """Return a file's variables, merged over those of the files in its `_base_`."""
        scope = Scope(None, path)
        base = None
        scope["__name__"] = name
        for statement in statements:
            with self.state.inside(path):
                self.block([statement], scope)
            if base is None and isinstance(scope.get("_base_"), (str, list)):
                scope["_base_"] = base = self._bases(scope["_base_"], path)
        if base is not None:
            del scope["_base_"]
            self._merge(scope, base, 0)
        return scope

    def _bases(self, names: Any, path: Path | None) -> Tree:
        base = Tree()
        for name in names if isinstance(names, list) else [names]:
            found = self._file(path.parent / name) if path and isinstance(name, str) else None
            if isinstance(found, Scope):
                self.copy_keys(found, base, 0)
            else:
                self.lost.append(found or Unknown("a file in _base_ is not named by plain text"))
        return base

    def _merge(self, tree: Tree, base: Tree, depth: int) -> None:
        """Add the keys that only `base` has, at every depth, as MMEngine does."""
        check_depth(depth)
        self.state.budget.spend(4 + len(base))
        for key, value in list(base.items()):
            if key not in tree:
                self.state.put(tree, key, value, base.lines.get(key), base.files.get(key))
            elif type(tree[key]) is type(value) is Tree and tree[key] is not value:
                self.copy_keys(tree[key], own := Tree(), 0)  # Another key may share the mapping.
                tree[key] = own
                if not own.pop("_delete_", False):
                    self._merge(own, value, depth + 1)

    def _file(self, path: Path) -> Scope | Unknown:
        """Read a file afresh, so that what one config changes in it does not reach another."""
        self.state.budget.spend(1000)
        if path.resolve() in self._open or len(self._open) > 20:
            return Unknown(f"{brief(str(path), 100)} is included in a cycle")
        try:
            text = self._includes.text(path)
            self.state.budget.spend(len(text) // 20)
            statements, _ = parse_python(text, path)
        except ScheduleError as error:
            return Unknown(f"{brief(str(path), 100)} cannot be read. {str(error).rstrip('.')}")
        self._open.append(path.resolve())
        with self.state.apart():
            scope = self.module(statements, path, path.stem)
        self._open.pop()
        return scope

    def _find(self, name: str, level: int, scope: Scope) -> Path | None:
        if scope.path is None or "\0" in name:
            return None
        if level:
            folders = [scope.path.parent.joinpath(*[".."] * (level - 1))]
        elif _FOLLOWED.search(name):
            folders = folders_above(scope.path)
        else:
            folders = [scope.path.parent] if "." not in name else []
        files = (folder.joinpath(*name.split(".")).with_suffix(".py") for folder in folders if name)
        return next((file for file in files if self._includes.is_file(file)), None)

    def _loader(self, name: str, level: int, scope: Scope) -> Callable[[], Any]:
        """Return a function that reads a module once, or names it if it is not the project's."""
        if scope.path and not level:
            self._note_neighbour(scope.path.parent / name.partition(".")[0])

        @cache
        def load() -> Any:
            if not (path := self._find(name, level, scope)):
                if not level:
                    return Imported(name)
                file = "../" * (level - 1) + name.replace(".", "/") + ".py"
                return Missing(f"the file {brief(file, 100)} is not found")
            if level:
                return self._file(path)
            if path not in self._modules:
                self._modules[path] = self._file(path)
                for neighbour in sorted(self._neighbours):
                    if neighbour.resolve() not in self._open:
                        forget_changes(self.state, neighbour, self._modules[path])
            return self._modules[path]

        return load

    def _note_neighbour(self, name: Path) -> None:
        """Note an import from beside a file, whose code may change a module that is read."""
        for path in (name, Path(f"{name}.py")):
            if path not in self._neighbours and os.path.exists(path):  # noqa: PTH110
                self._neighbours.add(path)
                for module in self._modules.values():
                    forget_changes(self.state, path, module)

    def imports(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                scope[alias.asname or name] = Lazy(self._loader(name, 0, scope))
            return
        module = node.module or ""
        load = self._loader(module, node.level, scope)
        for alias in node.names:
            self.state.merges_updates |= alias.name == "read_base"
            if alias.name in _KNOWN:
                scope[alias.asname or alias.name] = Imported(alias.name)
            elif alias.name != "*":
                submodule = self._loader(f"{module}.{alias.name}".lstrip("."), node.level, scope)
                member = Lazy(partial(self._member, load, alias.name, submodule))
                self.state.put(scope, alias.asname or alias.name, member, node.lineno, scope.path)
            elif isinstance(source := load(), Scope):
                own_name = scope.get("__name__")
                self.copy_keys(source, scope, node.lineno)
                scope["__name__"] = own_name
            elif isinstance(source, Unknown) or self.state.merges_updates:
                absent = Unknown(f"the module {brief(module)} is not found")
                self.lost.append(source if isinstance(source, Unknown) else absent)
            elif module.partition(".")[0] not in (*KNOWN_PACKAGES, *sys.stdlib_module_names):
                cause = f"the import at {self.state.place(node.lineno)} may replace it"
                for name in [name for name, value in scope.items() if is_number(value)]:
                    self.state.assign(scope, name, Unknown(cause), node.lineno, scope.path)

    def _member(self, load: Callable[[], Any], name: str, submodule: Callable[[], Any]) -> Any:
        module = load()
        if not isinstance(module, Scope):
            member = submodule()
            if isinstance(member, Missing):
                self.missing.append(module)
                return replace(module)
            return member
        return loaded(module, name) if name in module else Unknown(f"{name} is not in its file")

    def reads_file(self, name: str, args: list[Any], line: int, scope: Scope) -> Any:
        match name.rpartition(".")[2], args:
            case "get_config", [str() as file] if file.endswith(".py"):  # LiBai's and detectron2's.
                found = self._includes.locate(f"configs/{file}")
                return self._file(found) if found else self._not_found(f"configs/{file[:100]}")
            case "exec", _ if self._runs_configurator(line):  # It applies nanoGPT's flags.
                for key in self.state.flags.keys() & scope.keys():
                    self.state.used.add(key)
                    self.state.assign(scope, key, as_number(self.state.flags[key]), 0, scope.path)
                return None
            case "exec", _:
                escape(self.state, scope, f"{self.state.place(line)} runs code that is not read")
        return MISSING

    def _not_found(self, file: str) -> Unknown:
        self.missing.append(Missing(f"the file {file} is not found"))
        return self.missing[-1]

    def _runs_configurator(self, line: int) -> bool:
        opened = (each for each in self.state.events if isinstance(each, PythonCall))
        return any(call.site.line == line and "configurator.py" in call.args for call in opened)
