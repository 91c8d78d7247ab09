"""From YAML text to plain data that remembers its lines."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from lrplan.configs._tree import MAX_SIZE, Budget, MalformedError, Tree, check_depth, check_size
from lrplan.core import ScheduleError

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONVERTER: Any = _Loader("")
_CONVERTED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


def read_yaml(text: str) -> Any:
    """Read one document. Tags are data, and never run.

    A mapping's own tag, as in `!CosineDecay`, becomes its key `_tag_`. HyperPyYAML's `!ref <key>`
    becomes `${key}`.
    """
    check_size(len(text))
    try:
        documents = [document for document in _Builder(text).documents() if document is not None]
    except (yaml.YAMLError, UnicodeEncodeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        line = mark.line + 1 if mark else None
        if line and re.match(r" *\t", "".join(text.splitlines()[line - 1 : line])):
            problem = "YAML is indented with spaces, and here is a tab"
        cause = f"{problem}, at line {line}" if line else problem
        raise MalformedError(f"This is not valid YAML: {cause}.", line=line) from None
    if len(documents) > 1:
        raise MalformedError(f"The file holds {len(documents)} YAML documents. Keep one.")
    return documents[0] if documents else None


def _error_at(event: Any, problem: str) -> ScheduleError:
    error = ScheduleError(f"The value at line {event.start_mark.line + 1} {problem}.")
    error.line = event.start_mark.line + 1
    return error


@lru_cache(maxsize=4096)  # A project's configs share most of their values.
def _converted(text: str, tag: str | None, implicit: tuple[bool, bool]) -> Any:
    """Return the number, boolean or None that a scalar stands for, or else its text."""
    tag = tag or _CONVERTER.resolve(yaml.ScalarNode, text, implicit)
    if tag in _CONVERTED:
        with suppress(ValueError, LookupError):
            return _CONVERTER.yaml_constructors[tag](_CONVERTER, yaml.ScalarNode(tag, text))
    return text


class _Builder:
    """Turns the parser's events into data. An alias shares its value, so it takes no memory."""

    def __init__(self, text: str) -> None:
        self._loader: Any = _Loader(text)
        self._budget = Budget("Parsing the file")
        self._anchors: dict[str, tuple[Any, int, int] | None] = {}
        """Each anchor's value, with the size and depth that an alias adds. None until it ends."""
        self._size = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        documents = []
        while (event := self._loader.get_event()) is not None:
            if isinstance(event, yaml.NodeEvent):
                documents.append(self._value(event, 0))
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        self._budget.spend_on_token()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._node(event, depth)
        self._anchors[event.anchor] = None
        size = self._size
        deepest = self._deepest
        self._deepest = depth
        value = self._node(event, depth)
        self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        """Refuse a value that is too large or deep to print with its aliases expanded."""
        if event.anchor not in self._anchors:
            raise yaml.MarkedYAMLError(None, None, "found undefined alias", event.start_mark)
        if (anchored := self._anchors[event.anchor]) is None:
            raise _error_at(event, "contains itself")
        value, size, height = anchored
        self._size += size
        self._reach(depth + height)
        if self._size > (limit := 4 * MAX_SIZE):  # A file of the full size has room for aliases.
            raise _error_at(
                event, f"is too large: its aliases expand over the limit of {limit // 2**20} MiB"
            )
        return value

    def _reach(self, depth: int) -> None:
        check_depth(depth)
        self._deepest = max(self._deepest, depth)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) + 1
            return self._scalar(event)
        self._size += 1
        self._reach(depth + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(event, depth + 1)
        items = []
        while not isinstance(item := self._loader.get_event(), yaml.SequenceEndEvent):
            items.append(self._value(item, depth + 1))
        return items

    def _scalar(self, event: Any) -> Any:
        if event.tag == "!ref":
            return re.sub(r"<([\w.]+)>", r"${\1}", event.value)
        if len(event.value) >= 100:  # Converting a long number takes quadratic time.
            return event.value
        return _converted(event.value, event.tag, event.implicit)

    def _mapping(self, start: Any, depth: int) -> Tree:
        tree = Tree()
        bases = []
        if start.tag and start.tag.startswith("!"):
            tree.put("_tag_", start.tag[1:], start.start_mark.line + 1)
        while not isinstance(key := self._loader.get_event(), yaml.MappingEndEvent):
            is_text = isinstance(key, yaml.ScalarEvent)
            if is_text and key.anchor is None:
                self._size += len(key.value) + 1
            else:
                self._value(key, depth)
            value = self._value(self._loader.get_event(), depth)
            if is_text and key.value == "<<" and not key.style:
                bases += value if isinstance(value, list) else [value]
            elif is_text:
                tree.put(key.value, value, key.start_mark.line + 1)
        for base in bases:
            if not isinstance(base, Tree):
                raise _error_at(start, "has a << that merges no mapping")
            self._budget.spend(len(base))
            for name in [name for name in base if name not in tree]:
                tree.put(name, base[name], base.lines[name])
        return tree
