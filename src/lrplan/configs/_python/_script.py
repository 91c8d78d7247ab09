"""A Python file that has been read, in the form that the readers of trainers take."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from lrplan.configs._includes import Includes
from lrplan.configs._python._access import loaded
from lrplan.configs._python._escapes import note_escape
from lrplan.configs._python._library import as_number
from lrplan.configs._python._modules import Interpreter
from lrplan.configs._python._source import parse_python
from lrplan.configs._python._state import Escape, Measured, ScriptState, StepCall
from lrplan.configs._python._values import (
    COUNTER,
    STEPS_PER_EPOCH,
    Arithmetic,
    Class,
    Function,
    Imported,
    Lazy,
    PythonCall,
    Scope,
    Site,
    identity,
    unfollowed,
)
from lrplan.configs._tree import MAX_DEPTH, Tree, Unknown

Event = TypeVar("Event")
Node = TypeVar("Node", bound=ast.AST)

_TRAINS = re.compile(r"lr\b|learning_rate|optim|sched|train", re.IGNORECASE)
_CONFIG_NAMES = re.compile(r"^[a-z_]*(train|optim|sched|lr|graph|cfg|epoch)[a-z_]*$")
"""The imported names that are followed even if the file does not use them."""
_BUILDS = re.compile(r"(^|\.)(Duration\.\w+|default_\w+)$")
"""Functions that only put their arguments together, as a class does."""
_NAMES_A_CLASS = ("type", "_target_")
_CHOICES = re.compile(
    r"(olmo_core|torchtitan)\..*|transformers\..*(SchedulerType|OptimizerNames)\.\w+"
)
"""The imported names that stand for themselves under any key, as members of an enumeration do."""


class UnfollowedError(Exception):
    """Raised while a schedule is sought, when something that it depends on was not followed."""

    def __init__(self, reason: Unknown | str) -> None:
        super().__init__(reason)
        self.reason = Unknown(reason) if isinstance(reason, str) else reason


class Unfollowed(Tree):
    """Stands for the options of a schedule that cannot be drawn. Its `gap` is the reason."""

    gap: Unknown

    def __init__(self, reason: Unknown, site: Site) -> None:
        super().__init__()
        self.gap = reason
        self.site = site


class Script:
    """A Python file or a notebook that has been read.

    Args:
        text: Its text.
        path: Its file.
        pins: The user's values for its variables and arguments.
        steps_per_epoch: The updates in an epoch, if the user gave them.
        flags: The values that a command, or a file of settings, passes to its arguments.

    Attributes:
        commands: The commands that its docstring or its cells show.
        found: The schedules that trainers have found in it, once they were asked.
    """

    def __init__(
        self,
        text: str,
        path: Path | None,
        pins: Mapping[str, Any],
        steps_per_epoch: float | None = None,
        flags: Mapping[str, Any] | None = None,
    ) -> None:
        self.text = text
        self._lines = text.split("\n")
        statements, self.commands = parse_python(text, path)
        pins = {name: as_number(value) for name, value in pins.items()}
        self.found: Any = None
        self._statements = statements
        self._calls_written = Counter(re.findall(r"(?<![\w.])(\w+)\(", text))
        state = partial(ScriptState, path, pins, flags or {}, steps_per_epoch or STEPS_PER_EPOCH)
        self._read(statements, state())
        # Which loader the updating loop iterates over only shows once the file has been read.
        updates = self._updates()
        loaders = {identity(step.site.loops[-1].data) for step in updates}
        if loaders == {identity(None)}:
            if "steps_per_epoch" in text:
                self._read(statements, state(has_loader=False))
        elif len(loaders) == 1 and not any(step.site.tests for step in updates):
            lengths = self.events(Measured)
            others = {each.place for each in lengths if identity(each.value) not in loaders}
            if places := frozenset(each.place for each in lengths) - others:
                self._read(statements, state(loader_places=places))

    def _read(self, statements: list[ast.stmt], state: ScriptState) -> None:
        self.state = state
        self._reader = Interpreter(state, Includes(state.main))
        self._scope = self._reader.module(statements, state.main, "__main__")
        for function in [] if self._updates() else list(self._scope.values())[:1000]:
            if isinstance(function, Function) and function.scope is self._scope:
                self._call_if_unused(function)
        for function, cause in list(state.unread.items()):  # It may name objects that came later.
            note_escape(state, function, cause)

    def _updates(self) -> list[StepCall]:
        """List the steps of optimizers that stand in loops."""
        steps = [step for step in self.events(StepCall) if step.method and step.site.loops]
        known = [step for step in steps if getattr(step.receiver, "is_optimizer", False)]
        return known or [step for step in steps if not getattr(step.receiver, "is_known", False)]

    def _call_if_unused(self, function: Function) -> None:
        """Follow a function that only other code can call, such as a launcher's `main`."""
        node = function.node
        if self._calls_written[function.name] > 1:
            return  # Code that is not followed calls it, with arguments that are not known.
        source = "".join(self._lines[node.lineno - 1 : node.end_lineno])
        if node in self._reader.work or isinstance(node, ast.Lambda) or not _TRAINS.search(source):
            return
        keywords = Tree()
        if function in self.state.unread:
            keywords.gap = Unknown(f"the caller of {function.name} gives it")
        self._reader.apply(function, [], keywords, 0, self._scope)

    def escapes(self, value: Any) -> list[Escape]:
        """List the ways in which code that is not followed can change an object."""
        wanted = identity(value)
        return [each for each in self.events(Escape) if identity(each.value) == wanted]

    def written(self, kind: type[Node]) -> list[Node]:
        """List the file's syntax of one kind, whether it was followed or not."""
        return [node for node in self._nodes if isinstance(node, kind)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for statement in self._statements for node in ast.walk(statement)]

    @property
    def missing_file(self) -> Unknown | None:
        """The first file that this one builds on and that is not there."""
        return self.variables.gap or next(iter(self._reader.missing), None)

    def recipes(self) -> Iterator[tuple[str, Any]]:
        """Call each public function that needs no arguments, and yield its name and result."""
        for name, function in list(self._scope.items()):
            is_own = isinstance(function, Function) and function.scope is self._scope
            if is_own and name[0] != "_" and len(function.node.args.args) <= len(function.defaults):
                with self.state.apart():
                    result = self._reader.apply(function, [], Tree(), 0, self._scope)
                yield name, result

    def events(self, kind: type[Event]) -> list[Event]:
        """List the events of one kind."""
        return [event for event in self.state.events if isinstance(event, kind)]

    def calls(self, pattern: str) -> Iterator[PythonCall]:
        """Yield the calls whose target's full name matches a pattern."""
        matches = re.compile(pattern).fullmatch
        return (call for call in self.events(PythonCall) if matches(call.target))

    @cached_property
    def variables(self) -> Tree:
        """The file's variables, as the keys of a config. Objects that it builds are left out."""
        tree = Tree()
        for name in [name for name in self._scope if name != "__name__"]:
            if isinstance(self._scope[name], Lazy) and not _CONFIG_NAMES.search(name):
                continue
            value = loaded(self._scope, name)
            if not isinstance(value, (PythonCall, Imported, Function, Class, Scope)):
                place = self._scope.lines.get(name), self._scope.files.get(name)
                self.state.put(tree, name, self.plain(value), *place)
        tree.gap = next(iter(self._reader.lost), None)
        return tree

    def options(self, call: PythonCall, *positional: str) -> Tree:
        """Return a call's arguments as keys, given the names of those that it takes by position."""
        tree: Tree = self.plain(call)
        del tree["_args_"]
        for name, value in zip(positional, call.args, strict=False):
            self.state.put(tree, name, self.plain(value, 1), call.site.line, call.site.file)
        return tree

    def plain(self, value: Any, depth: int = 0, key: str = "") -> Any:
        """Copy a value as a config would hold it. A call has its `_target_` and its `_args_`."""
        self.state.budget.spend(1)
        if value is None or isinstance(value, (int, float, str, Unknown)):
            return value
        if isinstance(value, Arithmetic):
            if COUNTER.search(value.text):
                return Unknown("it changes as the job runs")
            return Unknown("it depends on the length of an epoch", "steps_per_epoch")
        if isinstance(value, (Imported, Function, Class)):
            name = value.name
            if isinstance(value, Imported) and _CHOICES.fullmatch(name):
                return name
            return name if key in _NAMES_A_CLASS else Unknown(f"{name} is not read")
        is_data = isinstance(value, (list, Tree)) and not isinstance(value, Scope)
        if not is_data or depth > MAX_DEPTH // 10:
            return Unknown("it is no plain value")
        if isinstance(value, list):
            return [self.plain(item, depth + 1) for item in value]
        tree = Tree()
        if isinstance(value, PythonCall):
            if depth and not value.name[:1].isupper() and not _BUILDS.search(value.target):
                return unfollowed(value.site.place)
            tree.put("_target_", value.target, value.site.line)
            tree["_args_"] = self.plain(value.args, depth + 1)
        for name, item in value.items():
            place = value.lines.get(name), value.files.get(name)
            self.state.put(tree, str(name), self.plain(item, depth + 1, name), *place)
        tree.gap = value.gap
        return tree
