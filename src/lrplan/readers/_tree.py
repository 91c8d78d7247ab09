"""From YAML or JSON text to plain data that remembers its lines."""

from __future__ import annotations

import json
from typing import Any

import yaml

from lrplan.core._errors import ScheduleError

MAX_YAML_CHARACTERS = 4 * 2**20
MAX_DEPTH = 100
_MAX_MERGED_KEYS = 2_000_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


class Tree(dict[str, Any]):
    """A mapping that knows the line of each key, and which keys the file repeats."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}
        self.repeated: set[str] = set()


def read_tree(text: str) -> Any:
    """Read one JSON or YAML document. Tags such as `!!python/tuple` are data, and never run."""
    json_error = None
    if text.lstrip().startswith("{"):  # YAML reads most JSON, but not with tabs or at any size.
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            json_error = error
    try:
        if len(text) > MAX_YAML_CHARACTERS:
            raise ScheduleError(
                f"The file is over the limit of {MAX_YAML_CHARACTERS // 2**20} MiB for YAML."
            )
        _check_depth(text)
        builder = _Builder()
        documents = [builder.build(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        cause = json_error or (f"{problem}, at line {mark.line + 1}" if mark else problem)
        raise ScheduleError(
            f"This is not valid {'JSON' if json_error else 'YAML'}: {cause}."
        ) from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise ScheduleError(f"The file holds {len(documents)} YAML documents. Keep one.")
    return documents[0] if documents else None


def _check_depth(text: str) -> None:
    """Refuse deep nesting before the recursive parser meets it."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
            event, yaml.CollectionEndEvent
        )
        if depth > MAX_DEPTH:
            raise ScheduleError(f"The file is nested over the limit of {MAX_DEPTH} levels.")


class _Builder:
    """Builds each node once, so that aliases share their value and cannot multiply it."""

    def __init__(self) -> None:
        self._built: dict[yaml.Node, Any] = {}
        self._open: set[yaml.Node] = set()
        self._merged = 0
        self._scalars = yaml.constructor.SafeConstructor()

    def build(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(node)
        if node in self._open:
            raise ScheduleError(f"The value at line {node.start_mark.line + 1} contains itself.")
        if node not in self._built:
            self._open.add(node)
            is_list = isinstance(node, yaml.SequenceNode)
            self._built[node] = [*map(self.build, node.value)] if is_list else self._mapping(node)
            self._open.remove(node)
        return self._built[node]

    def _scalar(self, node: yaml.ScalarNode) -> Any:
        if (
            node.tag.removeprefix(_TAG) in ("null", "bool", "int", "float")
            and len(node.value) < 100
        ):
            try:
                return self._scalars.construct_object(node)
            except (ValueError, LookupError):
                pass
        return node.value

    def _mapping(self, node: yaml.Node) -> Tree:
        tree, bases = Tree(), []
        for key, child in node.value:
            value = self.build(child)
            if key.tag == _TAG + "merge":
                bases += value if isinstance(value, list) else [value]
            elif isinstance(key, yaml.ScalarNode):
                if key.value in tree:
                    tree.repeated.add(key.value)
                tree[key.value], tree.lines[key.value] = value, key.start_mark.line + 1
        for base in bases:
            if not isinstance(base, Tree):
                raise ScheduleError(
                    f"The << near line {node.start_mark.line + 1} merges no mapping."
                )
            self._merged += len(base)
            if self._merged > _MAX_MERGED_KEYS:
                raise ScheduleError(f"The file merges over the limit of {_MAX_MERGED_KEYS:,} keys.")
            for name in [name for name in base if name not in tree]:
                tree[name], tree.lines[name] = base[name], base.lines[name]
        return tree
