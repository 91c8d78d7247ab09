"""From TOML text to plain data that remembers its lines."""

from __future__ import annotations

import re
import sys
from typing import Any

from lrplan.configs._tree import Budget, MalformedError, Tree, check_depth, check_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TOKEN = re.compile(
    r'"""(?s:\\.|[^\\])*?(?:"{3,5}|\\?\Z)'
    r"|'{3}(?s:.*?)(?:'{3,5}|\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\n]*'?|#.*|[\w-]+|[][{}=,.\n]"
)
_DottedKey = tuple[str, ...]


def read_toml(text: str) -> Any:
    """Read a document."""
    check_size(len(text))
    lines = _lines_of_keys(text)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None)  # From Python 3.14 on.
        raise MalformedError(f"This is not valid TOML: {error}.", line=line) from None
    return _as_tree(data, (), lines)


def _lines_of_keys(text: str) -> dict[_DottedKey, int]:
    """Find the first line of each key, which `tomllib` does not report, and check the limits."""
    lines: dict[_DottedKey, int] = {}
    table: _DottedKey = ()
    key: _DottedKey = ()
    opened: list[tuple[str, _DottedKey]] = []  # Each open bracket, and the key of its value.
    line = 1
    in_key = True
    budget = Budget("Parsing the file")
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n" and not opened:
            key = table
            in_key = True
        elif token == "[" and in_key and not opened:
            key = ()
        elif token == "]" and in_key and not opened:
            table = key
        elif token in ("[", "{"):
            opened.append((token, key))
            in_key = token == "{"
        elif token in ("]", "}") and opened:
            _, key = opened.pop()
            in_key = False
        elif token == "," and opened:
            bracket, key = opened[-1]
            in_key = bracket == "{"
        elif token == "=":
            in_key = False
        elif in_key and token[0] not in "#.\n":
            key = (*key, token.strip("\"'"))
            lines.setdefault(key, line)
        line += token.count("\n")
        check_depth(len(key) + len(opened))
        budget.spend_on_token()
    return lines


def _as_tree(data: Any, path: _DottedKey, lines: dict[_DottedKey, int]) -> Any:
    if not isinstance(data, dict):
        return data
    tree = Tree()
    for key, value in data.items():
        tree.put(key, _as_tree(value, (*path, key), lines), lines.get((*path, key)))
    return tree
