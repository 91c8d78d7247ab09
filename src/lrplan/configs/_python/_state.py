"""What reading a Python file has found so far, and writes that a branch or a loop can take back."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._python._values import (
    MISSING,
    STEPS_PER_EPOCH,
    Arithmetic,
    Computed,
    Function,
    Loop,
    ParameterGroups,
    PythonCall,
    Rest,
    Scope,
    Site,
    Varying,
    is_number,
    place_of,
)
from lrplan.configs._tree import Budget, Tree, Unknown
from lrplan.core import UnreadableError

ITEMS = object()
"""As a key: all the items of a list."""

Slot = tuple[int, Any]
"""The identity of a container, and a key."""


class Write(NamedTuple):
    """A key of a container, and a value that it had or got."""

    container: Any
    key: Any
    value: Any


class StepCall(NamedTuple):
    """A call of `step` or `step_update`. Without a `method`, it is the end of a loop's pass."""

    receiver: Any
    method: str
    args: list[Any]
    site: Site
    rate: Any
    """The rate that was set by hand in the receiver's first group, or `MISSING`."""


class Stop(NamedTuple):
    """A way out of the innermost `depth` loops. Its site has the condition."""

    site: Site
    depth: int = 1


class Counter(NamedTuple):
    """A variable that is increased by 1 in each pass of the loops at some `places`.

    It is read inside the first `depth` of them. Once the next one has ended, `increased` is the
    order of the statement that increases it.
    """

    name: str
    places: tuple[str, ...]
    depth: int = 1
    increased: int | None = None


class Escape(NamedTuple):
    """An object, or its attribute `through`, that code which is not followed can change.

    If a statement assigns to that attribute, `through` starts with "=".
    """

    value: Any
    cause: str
    through: str = ""
    by: PythonCall | None = None


class Measured(NamedTuple):
    """A call of `len` on an object that is not read."""

    value: Any
    place: str


def value_in(container: Any, key: Any) -> Any:
    """Return what a slot holds now."""
    return list(container) if key is ITEMS else container.get(key, MISSING)


@dataclass
class ScriptState:
    """All that the statements of a file and of its imports share.

    Attributes:
        main: The file that the user gave.
        pins: The user's values for variables and arguments.
        flags: The values that a command gives the file's arguments.
        steps_per_epoch: The updates in an epoch, or the symbol `STEPS_PER_EPOCH` if unknown.
        used: The pins and flags that the file has a place for.
        events: Calls, steps, stops, counters and escapes, in order.
        groups: The `param_groups` of each optimizer, by its identity.
        arguments: The defaults that `add_argument` has declared.
        loader_places: The places at which `len` measures the loader of the updating loop.
        has_loader: Whether the updating loop iterates over a loader.
        file: The file whose statements are being followed.
        unread: The functions that were handed to code that is not followed, and how.
        assigned: The variables that the main file assigns under no condition, with repeats.
        asked_world_size: Whether the file asked how many processes there are.
        acts: Whether the file calls code for its effect, as a config does not.
        merges_updates: Whether `update` merges nested mappings, as in MMEngine's newer configs.
    """

    main: Path | None
    pins: Mapping[str, Any]
    flags: Mapping[str, Any]
    steps_per_epoch: Any
    used: set[str] = field(default_factory=set)
    events: list[PythonCall | StepCall | Stop | Counter | Escape | Measured] = field(
        default_factory=list
    )
    groups: dict[object, ParameterGroups] = field(default_factory=dict)
    arguments: Tree = field(default_factory=Tree)
    loader_places: frozenset[str] = frozenset()
    has_loader: bool = True
    file: Path | None = None
    unread: dict[Function, str] = field(default_factory=dict)
    names_in: dict[ast.AST, tuple[list[tuple[str, str | None]], set[str]]] = field(
        default_factory=dict
    )
    assigned: list[str] = field(default_factory=list)
    asked_world_size: bool = False
    acts: bool = False
    merges_updates: bool = False
    loops: tuple[Loop, ...] = ()
    conditions: tuple[Arithmetic | Unknown, ...] = ()
    budget: Budget = field(default_factory=lambda: Budget("Reading the file", UnreadableError))
    serial: Iterator[int] = field(default_factory=count)
    _journals: list[dict[Slot, Write]] = field(default_factory=list)

    def site(self, line: int) -> Site:
        """Return the site of a line, with the loops and conditions that are open now."""
        file = None if self.file == self.main else self.file
        return Site(self.loops, self.conditions, next(self.serial), line, file)

    def place(self, line: int) -> str:
        """Name a line of the current file, for a message."""
        return place_of(line, None if self.file == self.main else self.file)

    def pinned(self, name: str, otherwise: Any) -> Any:
        """Return the user's value for a name and count it as used, or else return `otherwise`."""
        if name not in self.pins:
            return otherwise
        self.used.add(name)
        return self.pins[name]

    def put(self, tree: Tree, key: Any, value: Any, line: int | None, path: Path | None) -> None:
        """Fill a key of a new mapping, with its place."""
        tree[key] = value
        if line is not None:
            tree.lines[key] = line
        if path is not None and path != self.main:
            tree.files[key] = path
        else:
            tree.files.pop(key, None)

    def store(self, container: Any, key: Any, value: Any) -> None:
        """Change a slot, so that the change can be taken back. `MISSING` removes a key."""
        self.budget.spend(1 + (len(container) + len(value) if key is ITEMS else 0))
        if self._journals and (id(container), key) not in self._journals[-1]:
            self._journals[-1][id(container), key] = Write(container, key, value_in(container, key))
        _set(container, key, value)

    def assign(self, tree: Tree, key: Any, value: Any, line: int, path: Path | None) -> None:
        """Change a key or a variable, and record its new place."""
        if isinstance(tree, Scope) and path == self.main:
            self.assigned += [] if self.conditions or self.loops else [key]
            value = self.as_variable(tree, key, value)
        self.store(tree, key, value)
        self.put(tree, key, value, line, path)

    def blur(self, container: Any, key: Any, cause: str, *others: Any) -> None:
        """Make a slot unknown. It holds its present value or one of some others."""
        if key is ITEMS:
            self.store(container, key, [Rest(cause, held=(*container, *others))])
        else:
            self.store(container, key, Varying(cause, held=(container.get(key), *others)))

    def as_variable(self, scope: Scope, name: str, value: Any) -> Any:
        """Apply what the user has said about a variable. An unknown one gets its name."""
        if self.loops and (name in scope or not is_number(value)):
            return value  # One value from the user cannot stand for what changes in a loop.
        if name in self.pins and name not in self.arguments:
            return self.pinned(name, value)
        if name == "steps_per_epoch" and not self.has_loader:
            is_given = self.steps_per_epoch is not STEPS_PER_EPOCH
            return self.steps_per_epoch if is_given or not is_number(value) else value
        if isinstance(value, Computed) or (isinstance(value, Unknown) and not value.variable):
            return replace(value, variable=name)
        return value

    def keep(self, scope: Scope) -> None:
        """Keep the variables of a call that has ended, which no branch around it can take back."""
        for name in scope if self._journals else ():
            self._journals[-1].pop((id(scope), name), None)

    @contextmanager
    def inside(self, file: Path | None) -> Iterator[None]:
        """Follow statements of some file."""
        before = self.file
        self.file = file
        yield
        self.file = before

    @contextmanager
    def trial(self) -> Iterator[dict[Slot, Write]]:
        """Undo all writes at the end of the block. The yielded mapping then holds those writes."""
        journal: dict[Slot, Write] = {}
        self._journals.append(journal)
        yield journal
        self._journals.pop()
        for slot, (container, key, before) in journal.items():
            journal[slot] = Write(container, key, value_in(container, key))
            _set(container, key, before)

    @contextmanager
    def under(self, condition: Any = None, loop: Loop | None = None) -> Iterator[None]:
        """Enter a branch that may not be taken, or a loop."""
        before = self.loops, self.conditions
        self.loops += (loop,) if loop else ()
        self.conditions += (condition,) if isinstance(condition, (Arithmetic, Unknown)) else ()
        yield
        self.loops, self.conditions = before

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Read an imported file. It is outside all branches, and its calls are not the job's."""
        before = self._journals, self.loops, self.conditions, self.events, self.acts
        self._journals, self.loops, self.conditions, self.events = [], (), (), []
        yield
        self._journals, self.loops, self.conditions, self.events, self.acts = before


def _set(container: Any, key: Any, value: Any) -> None:
    if key is ITEMS:
        container[:] = value
    elif value is MISSING:
        container.pop(key, None)
    else:
        container[key] = value
