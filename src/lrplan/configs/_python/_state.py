"""What reading a Python file has found so far, and writes that a branch or a loop can take back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._python._values import (
    COUNTER,
    MISSING,
    STEPS_PER_EPOCH,
    Call,
    Formula,
    Groups,
    Loop,
    Scope,
    Site,
    is_number,
)
from lrplan.configs._tree import Budget, Tree, Unknown
from lrplan.core import UnreadableError

ITEMS = object()
"""As a key: all the items of a list."""
_EPOCH_LENGTH = re.compile(r"(num_)?(update_)?(steps|iters|updates)_per_epoch", re.IGNORECASE)
_ACCUMULATION = re.compile(
    r"(grad(ient)?_)?acc(um|umulation|umulate)?_(steps|iters?|freq)|(grad_)?accum|update_freq", re.I
)

Slot = tuple[int, Any]
"""The identity of a container, and a key."""


class Write(NamedTuple):
    """A key of a container, and a value that it had or got."""

    container: Any
    key: Any
    value: Any


class Step(NamedTuple):
    """A call of `step`, on an optimizer or a scheduler, with the rates that were set by hand."""

    receiver: Any
    written: str
    """The receiver as the file writes it, or "" for the end of a loop's pass."""
    args: list[Any]
    site: Site
    rates: dict[int, Any]


class Stop(NamedTuple):
    """A `break`, a `return` from a loop, or the end of a `while`. Its site has the condition."""

    site: Site
    ends_all: bool = False


class Counter(NamedTuple):
    """A variable that is increased by 1 in each pass of the loops at some `lines`."""

    name: str
    lines: tuple[int, ...]


def value_in(container: Any, key: Any) -> Any:
    """Give what a slot holds now."""
    return list(container) if key is ITEMS else container.get(key, MISSING)


@dataclass
class State:
    """All that the statements of a file and of its imports share.

    Attributes:
        main: The file that the user gave.
        pins: The user's values for variables and arguments.
        flags: The values that a command gives the file's arguments.
        steps_per_epoch: That fact, or else its symbol.
        used: The pins and flags that the file has a place for.
        events: Calls, steps, stops and counters, in order.
        groups: The `param_groups` of each optimizer, by its identity.
        arguments: The defaults that `add_argument` has declared.
        accumulation: The batches in an update.
        named_accumulation: The last value of anything that is named as that usually is.
        asked_length: Whether the file asked for the length of its data.
        asked_world_size: Whether the file asked how many processes there are.
        acts: Whether the file calls code for its effect, as a config does not.
        merges_updates: Whether `update` merges nested mappings, as in MMEngine's newer configs.
    """

    main: Path | None
    pins: Mapping[str, Any]
    flags: Mapping[str, Any]
    steps_per_epoch: Any
    used: set[str] = field(default_factory=set)
    events: list[Call | Step | Stop | Counter] = field(default_factory=list)
    groups: dict[object, Groups] = field(default_factory=dict)
    arguments: Tree = field(default_factory=Tree)
    accumulation: Any = 1
    named_accumulation: Any = 1
    asked_length: bool = False
    asked_world_size: bool = False
    acts: bool = False
    merges_updates: bool = False
    loops: tuple[Loop, ...] = ()
    conditions: tuple[Formula | Unknown, ...] = ()
    budget: Budget = field(default_factory=lambda: Budget("Reading the file", UnreadableError))
    serial: Iterator[int] = field(default_factory=count)
    _journals: list[dict[Slot, Write]] = field(default_factory=list)

    def site(self, line: int) -> Site:
        """Describe where the reading stands."""
        return Site(self.loops, self.conditions, next(self.serial), line)

    def pinned(self, name: str, otherwise: Any) -> Any:
        """Give the user's value for a name, and count it as used. If there is none, `otherwise`."""
        if name not in self.pins:
            return otherwise
        self.used.add(name)
        return self.pins[name]

    def put(self, tree: Tree, key: Any, value: Any, line: int | None, path: Path | None) -> None:
        """Fill a key of a new mapping, with its place."""
        tree[key] = value
        if isinstance(key, str) and _ACCUMULATION.fullmatch(key) and is_number(value):
            self.named_accumulation = value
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
            value = self._as_variable(key, value)
        self.store(tree, key, value)
        self.put(tree, key, value, line, path)

    def _as_variable(self, name: str, value: Any) -> Any:
        """Apply what the user has said about a variable. An unknown one gets its name."""
        counts = isinstance(value, Formula) and COUNTER.search(value.text)
        if name in self.pins and name not in self.arguments and not counts:
            self.used.add(name)
            return self.pins[name]
        is_own = is_number(value) and (self.asked_length or self.steps_per_epoch is STEPS_PER_EPOCH)
        if _EPOCH_LENGTH.fullmatch(name) and not (is_own or isinstance(value, Formula)):
            return self.steps_per_epoch
        return (
            replace(value, variable=name)
            if isinstance(value, Unknown) and not value.variable
            else value
        )

    @contextmanager
    def trial(self) -> Iterator[dict[Slot, Write]]:
        """Take back all writes afterwards. The mapping that is given then holds them."""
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
        self.conditions += (condition,) if isinstance(condition, (Formula, Unknown)) else ()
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
