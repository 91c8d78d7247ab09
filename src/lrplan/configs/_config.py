"""A config that records which keys were read, and the line of each."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._includes import Includes, Layer
from lrplan.configs._tree import MAX_DEPTH, Budget, Tree, Unknown
from lrplan.core import (
    Argument,
    MistakeKind,
    Run,
    ScheduleError,
    UnreadableError,
    bad_value,
    brief,
    mistake,
    override,
    suggest,
)

REQUIRED: Any = object()
"""As a default: the key has to be set."""


class ChoiceError(UnreadableError):
    """A file that holds several `names`, of which none was selected."""

    def __init__(self, what: str, names: Sequence[str]) -> None:
        super().__init__(
            f"The file holds {len(names)} {what}. Pick one with ",
            Argument("select"),
            f": {', '.join(names)}.",
        )
        self.names = names


class IncompleteError(UnreadableError):
    """A valid config of some `format` that leaves some numbers, its `needs`, to another file."""

    def __init__(self, *parts: object, format: str, needs: Sequence[str]) -> None:
        super().__init__(*parts)
        self.format = format
        self.needs = tuple(needs)


class NotSetError(UnreadableError):
    """A key that the schedule needs, and that has no default."""

    def __init__(self, key: str) -> None:
        super().__init__(f"{key} is not set. Add it, or pass ", override(key), ".", key=key)


class UnusedOverrideError(UnreadableError):
    """An `override` that has no effect on a config, or on the named one that was `selected`."""

    def __init__(self, override: str, known: Iterable[str], selected: str | None) -> None:
        cause = f"Setting {brief(override)} has no effect on the schedule. "
        super().__init__(cause, suggest(override, known))
        self.override = override
        self.selected = selected


class Key(NamedTuple):
    """A key that was read. It has no line if it was overridden, and a file if it was inherited.

    `option` is the reader's own name for it, where a wrapping trainer spells that differently.
    """

    key: str
    value: Any
    line: int | None
    file: Path | None = None
    option: str = ""


class Config:
    """A file's or a command's keys, with the user's overrides, selection and facts about the run.

    A reader asks for options by dotted names. `spellings`, `defaults` and `prefix` let that same
    reader serve a command's flags, a section of a larger file, or a trainer that wraps its own.

    Attributes:
        file: The tree as it was parsed.
        tree: The part of it that is being read, with includes and overrides.
        keys: The keys that were read so far.
        notes: What the user should know, with any mistakes.
        spellings: The keys that may stand for an option. The first one that is set counts.
        defaults: Defaults that replace the reader's own.
        prefix: The section that holds all options, such as "training_args.".
        is_command: Whether the keys are the flags of a command.
        is_composed: Whether Hydra's defaults have been merged in.
        flags: The flags of the command that names this file, which lie over its keys.
        launch: The words of that command which belong to no flag, as one text.
        gaps: Why a command may have more flags than those that are known.
        ignored: Patterns of keys that seem to be about the rate, and do not shape its curve.
        used: The overrides that have had their effect before any key was read.
        stop: The step at which the run ends, if that is before the end of its schedule.
        has_defaults: Whether the trainer fills in what the file leaves out. lrplan's own text
            form states a whole schedule, so no other key can stand for a part of it.
        unset: The keys that a reader asked for, and that have no value.
        checked_against: The upstream versions that the readers in use were compared with.
    """

    def __init__(
        self,
        tree: Mapping[str, Any],
        overrides: Mapping[str, Any],
        select: str | None,
        facts: Run,
        path: Path | None = None,
    ) -> None:
        self.path = path
        self.includes = Includes(path)
        self.facts = facts
        self.notes: list[str] = []
        self.keys: dict[str, Key] = {}
        self.selected: str | None = None
        self.spellings: Mapping[str, Sequence[str]] = {}
        self.defaults: Mapping[str, Any] = {}
        self.prefix = ""
        self.is_command = False
        self.is_composed = False
        self.has_defaults = True
        self.launch = ""
        self.gaps: list[str] = []
        self.ignored: list[str] = []
        self.used: set[str] = set()
        self.stop: int | None = None
        self.flags: dict[str, Any] = {}
        self.unset: list[str] = []
        self.checked_against: list[str] = []
        self._budget = Budget("Resolving its references", UnreadableError)
        self.file = tree
        self.overrides = overrides
        self._select = select
        self._set_tree(tree, "")

    def _set_tree(self, tree: Mapping[str, Any], prefix: str) -> None:
        """Read `tree` from now on, under the flags and overrides. Overrides lose the `prefix`."""
        self.overrides = {key.removeprefix(prefix): v for key, v in self.overrides.items()}
        self.tree = self.includes.lay(self.flags, tree, None, "") if self.flags else tree
        self._count_removals(self.tree)
        for key, value in self.overrides.items():
            self.tree = _with_key_set(self.tree, key.split(".", MAX_DEPTH), value, key)

    def select(self, names: Sequence[str], what: str, default: str | None = None) -> str:
        """Pick one of several named things: the one selected, the default, or the only one."""
        # Names are joined by slashes, for a choice within a choice.
        wanted = (self._select or "").removeprefix(self.selected or "").lstrip("/")
        wanted = wanted if wanted in names else wanted.partition("/")[0]
        name = wanted or (default if default in names else None)
        outer = f"{self.selected}/" if self.selected else ""
        if name is None and len(names) != 1:
            raise ChoiceError(what, [outer + each for each in names])
        if name is not None and name not in names:
            raise UnreadableError(f"{brief(name)} is not one of the {what}. ", suggest(name, names))
        name = names[0] if name is None else name
        self.selected = outer + name
        return name

    @property
    def wants_selection(self) -> bool:
        """Whether the user has named something to select, and nothing has taken that name yet."""
        return self._select is not None and self.selected is None

    def forget_overrides(self, keys: Collection[str]) -> None:
        """Leave some overrides out of the trees that are read from now on."""
        self.overrides = {key: value for key, value in self.overrides.items() if key not in keys}

    def enter(self, name: str, tree: Mapping[str, Any] | None = None) -> None:
        """Read one named config of the file from now on. Overrides apply inside it."""
        self._set_tree(self.file[name] if tree is None else tree, f"{name}.")

    def follow(self, tree: Tree, path: Path) -> None:
        """Read a file that a command names from now on, with the command's flags over its keys."""
        self.flags = self.includes.lay(self.tree, Tree(), None, "")
        self.file = tree
        self.path = path
        self.includes = Includes(path)
        self.is_command = False
        self._set_tree(tree, "")

    def expand(self, option: str) -> bool:
        """If a key names a file, put its keys in that place. Return whether keys are there now."""
        key = self.key(option)
        name = self.peek(option)
        if isinstance(name, str) and (path := self.includes.locate(name)):
            tree = self.includes.lay({}, self.includes.open(path), path, "")
            self.tree = _with_key_set(self.tree, key.split("."), tree, key)
        return isinstance(self.peek(option), Mapping)

    def inherit(self, key: str, by: Mapping[str, Any] | None = None) -> None:
        """Merge in the base configs that `key` names, and then those that they name in turn.

        The keys that are already set win, and then those of the last file named. A file is
        looked for beside the config `by` that names it, and then above the main file.
        """
        names = self.get(key, None) if by is None else by.get(key)
        for name in reversed(names) if isinstance(names, list) else [names] if names else []:
            try:
                tree, path = self.includes.read(name, by)
            except UnreadableError as error:
                places = map(self.includes.locate, (str(name), f"configs/{name}"))
                if not (found := next(filter(None, places), None)):
                    fix = " To do without it, pass ", override(key, "None"), "."
                    raise UnreadableError(*error.parts, *fix) from None
                path = found
                tree = self.includes.open(path, by)
            self._count_removals(tree)
            self.tree = self.includes.lay(self.tree, tree, path, "")
            self.inherit(key, tree)

    def take_choice(self, group: str) -> str | None:
        """Return the option that an override or a flag picks for a Hydra group, and consume it."""
        choice = self.overrides.get(group, self.flags.get(group))
        if not isinstance(choice, str):
            return None
        self.forget_overrides([group])
        self.flags.pop(group, None)
        return choice

    def compose(self, layers: Iterable[Layer]) -> None:
        """Merge these layers, and read the result from now on. A later layer wins."""
        tree: Mapping[str, Any] = Tree()
        for layer in layers:
            tree = self.includes.lay(self.includes.lay({}, *layer), tree, None, "")
        self.is_composed = True
        self._set_tree(tree, "")

    def key(self, option: str) -> str:
        """Return the dotted key that stands for an option here. Messages should name this key."""
        if self.prefix and f"{option}.".startswith(self.prefix):
            return option
        if option not in self.spellings:
            return self.prefix + option
        keys = [self.prefix + key for key in self.spellings[option]]
        return next((key for key in keys if self._written(key) is not None), keys[0])

    def default(self, option: str, otherwise: Any = None) -> Any:
        """Return the default that a wrapping trainer has for an option, or else `otherwise`."""
        key = self.key(option)
        return next((v for name, v in self.defaults.items() if self.key(name) == key), otherwise)

    def peek(self, option: str) -> Any:
        """Return a value as it is written, or None, without counting it as read."""
        return self._written(self.key(option))

    def get(self, option: str, default: Any = REQUIRED) -> Any:
        """Read a value, following `${references}`. Without a default, the key has to be set."""
        parent, name = self._parent(path := self.key(option))
        if name not in parent and (gap := getattr(parent, "gap", None)):
            self._resolved(gap, path, 0)
        if parent.get(name) is None:
            self.unset.append(path)
            if name in parent:
                self.keys[path] = self._key(path, None)
            if (default := self.default(option, default)) is REQUIRED:
                raise NotSetError(path)
            return default
        value = self._resolved(parent[name], path, 0)
        self.keys[path] = self._key(path, value)
        if name in getattr(parent, "repeated", ()):
            self.notes.append(f"{path} is given more than once. The last one counts.")
        return value

    def section(self, option: str) -> dict[str, Any]:
        """Read every key of a mapping that is set. An absent one is empty."""
        parent, name = self._parent(path := self.key(option))
        keys = parent.get(name) or {}
        if not isinstance(keys, Mapping):
            if isinstance(keys := self.get(path), Mapping):
                return dict(keys)
            raise bad_value(path, keys, "is not a mapping of options.")
        if name in getattr(parent, "repeated", ()):
            self.notes.append(f"{path} is given more than once. The last one counts.")
        if gap := getattr(keys, "gap", None):
            self._resolved(gap, path, 0)
        if dotted := [key for key in keys if "." in key]:
            raise ScheduleError(
                f"{path} has the key {brief(dotted[0])}, which is no option.", key=path
            )
        values = {key: self.get(f"{path}.{key}", None) for key in keys}
        return {key: value for key, value in values.items() if value is not None}

    def report(self, rule: MistakeKind, option: str, message: str) -> None:
        """Note a mistake at a key, for `check` to report with that key's line."""
        path = option if self._written(option) is not None else self.key(option)
        value = self._written(path)
        nested = isinstance(value, (Mapping, list))  # Aliases can make these too large to print.
        self.keys.setdefault(path, self._key(path, "..." if nested else value))
        self.notes.append(mistake(rule, path, message))

    def key_named(self, option: str | None) -> Key | None:
        """Find the key that was read for an option, such as `optimization.lr` for `lr[0]`."""
        name = f".{option}".partition("[")[0]
        return next((k for k in self.keys.values() if option and f".{k.key}".endswith(name)), None)

    def require_all_used(self) -> None:
        """Refuse a selection or an override that had no effect."""
        if self.wants_selection:
            raise UnreadableError(
                f"There is nothing to select {brief(self._select)} from in this file."
            )
        for key in self.overrides:
            if key not in self.used and not any(
                f"{a}.".startswith(f"{b}.") for k in self.keys for a, b in ((k, key), (key, k))
            ):
                known = dict.fromkeys((*self.keys, *self.unset))
                raise UnusedOverrideError(key, known, self.selected)

    def _count_removals(self, tree: Mapping[str, Any]) -> None:
        """Count an override of None as used if it takes a key of this tree away."""
        removed = (key for key, value in self.overrides.items() if value is None)
        self.used.update(key for key in removed if _holds(tree, key))

    def _written(self, path: str) -> Any:
        parent, name = self._parent(path)
        return parent.get(name)

    def _key(self, path: str, value: Any) -> Key:
        parent, name = self._parent(path)
        line, file = (getattr(parent, place, {}).get(name) for place in ("lines", "files"))
        option = next((name for name, keys in self.spellings.items() if path in keys), "")
        return Key(path, value, line, file, option)

    def _parent(self, path: str, depth: int = 0) -> tuple[Mapping[str, Any], str]:
        """Return the mapping that holds a key, and the key's last name. References are followed."""
        if "." not in path:
            return self.tree, path
        *names, last = path.split(".")
        node: Any = self.tree
        for i, name in enumerate(names, 1):
            node = _keys_of(node, name).get(name)
            if depth < MAX_DEPTH and (target := _reference(node, ".".join(names[:i]))):
                self._budget.spend(10, path)
                return self._parent(".".join([target, *names[i:], last]), depth + 1)
        return _keys_of(node, last), last

    def _resolved(self, value: Any, path: str, depth: int) -> Any:
        # A unit of work is about 10 characters of text, and following a reference takes 8.
        """Return the value at `path` with its references followed. Refuse one that is not known."""
        work = len(value) // 10 + 8 * ("${" in value) if isinstance(value, str) else 0
        self._budget.spend(2 + work, path)
        if depth > MAX_DEPTH:
            raise UnreadableError(f"{path} refers to itself, or is too deeply nested.", key=path)
        if isinstance(value, Unknown):
            self.keys[path] = self._key(path, None)
            name = value.variable or path
            flag = Argument(name) if value.variable == "steps_per_epoch" else override(name)
            raise UnreadableError(f"{path} is not known: {value.cause}. Pass ", flag, ".", key=path)
        if isinstance(value, Mapping):
            self._budget.spend(sum(map(len, map(str, value))) // 10, path)
            return {k: self._resolved(v, path, depth + 1) for k, v in value.items()}
        if isinstance(value, list):
            return [self._resolved(item, path, depth + 1) for item in value]
        if not isinstance(value, str) or ("${" not in value and value != "???"):
            return value
        return self._referenced(value, path, depth)

    def _referenced(self, value: str, path: str, depth: int) -> Any:
        """Return what a `${reference}` points to. Refuse other interpolations, and `???`."""
        self.keys.setdefault(path, self._key(path, value))
        fix = "Pass ", override(path), "."
        if value == "???":
            raise UnreadableError(
                f"{path}={brief(value)} is left to be filled in. ", *fix, key=path
            )
        if not (target := _reference(value, path)):
            cause = "needs evaluating, which is never done"
            raise UnreadableError(f"{path}={brief(value)} {cause}. ", *fix, key=path)
        parent, name = self._parent(target)
        if name not in parent:
            raise UnreadableError(
                f"{path} refers to {brief(target)}, which is not in the file. ", *fix, key=path
            )
        found = self._resolved(parent[name], target, depth + 1)
        self.keys[target] = self._key(target, found)
        return found


def _reference(value: Any, path: str) -> str | None:
    """Return the key that `${a.b}` or `${..lr}` refers to, if it is the value of the key `path`."""
    text = value.strip().replace("[", ".").replace("]", "") if isinstance(value, str) else ""
    match = re.fullmatch(r"\$\{(\.*)([\w.-]+)\}", text) if "${" in text else None
    return match and ".".join([*path.split(".")[: -len(match[1]) or 0], match[2]])


def _keys_of(node: Any, name: str) -> Mapping[str, Any]:
    """Return the mapping in which to look `name` up, for any kind of node.

    A list maps that name to its item of that number. Every key of an unknown value is unknown.
    """
    if isinstance(node, Unknown):
        unknown = Tree()
        unknown.gap = node
        return unknown
    if isinstance(node, list):
        at = int(name) if re.fullmatch(r"[0-9]{1,9}", name) else len(node)
        return {name: node[at]} if at < len(node) else {}
    return node if isinstance(node, Mapping) else {}


def _holds(tree: Mapping[str, Any], key: str) -> bool:
    node: Any = tree
    for name in key.split(".", MAX_DEPTH):
        node = _keys_of(node, name).get(name)
    return node is not None


def _with_key_set(tree: Any, names: list[str], value: Any, key: str) -> Any:
    """Return a tree with one key set. Mappings on its path are copied, as aliases share them."""
    if not names:
        return value
    if isinstance(tree, list) and _keys_of(tree, names[0]):
        at = int(names[0])
        return [*tree[:at], _with_key_set(tree[at], names[1:], value, key), *tree[at + 1 :]]
    tree = _keys_of(tree, "") if isinstance(tree, Unknown) else tree
    if not isinstance(tree, (dict, type(None))):
        raise UnreadableError(
            f"Cannot set {brief(key)}: it leads through {brief(tree)}, no mapping."
        )
    changed = Tree() if tree is None else copy.copy(tree)
    changed[names[0]] = _with_key_set(changed.get(names[0]), names[1:], value, key)
    if len(names) == 1 and hasattr(changed, "lines"):
        changed.lines = {name: line for name, line in changed.lines.items() if name != names[0]}
    return changed
