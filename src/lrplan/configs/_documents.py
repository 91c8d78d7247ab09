"""From YAML, JSON or TOML text to plain data that remembers its lines.

The parsers of YAML and TOML are slow to import, so each has a file that is imported on demand.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrplan.configs._tree import MAX_SIZE, MAX_WORK, MalformedError, Tree, check_depth
from lrplan.core import ScheduleError

_FIRST_LINE = re.compile(r"^[ \t]*(?!#|//)(\S.{0,200})", re.MULTILINE)
_STARTS_TOML = re.compile(r"""\[\[? *[A-Za-z_"'][\w."' -]*\]\]? *(#|$)|[\w."'-]+ *=""")
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"({_STRING})|(?:#|//).*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[]}}])")
_JSON_TOKEN = re.compile(rf"{_STRING}|[][{{}}:\n]")


def read_document(text: str, path: Path | None = None) -> Any:
    """Read YAML, JSON or TOML. The first line, or the suffix `.toml`, decides which it is."""
    if _STARTS_TOML.match(_first_line(text)) or (path and path.suffix == ".toml"):
        from lrplan.configs._toml import read_toml

        return read_toml(text)
    return read_tree(text)


def read_tree(text: str) -> Any:
    """Read one JSON or YAML value."""
    json_error = None
    if _first_line(text).startswith(("{", "/*")):  # YAML reads most JSON, but not all.
        try:
            return _read_json(text)
        except MalformedError as error:
            json_error = error
            text = text.replace("\t", " ")
    from lrplan.configs._yaml import read_yaml

    try:
        return read_yaml(text)
    except MalformedError as error:
        raise json_error or error from None


def _first_line(text: str) -> str:
    """Return the start of the first line that is neither blank nor a comment."""
    match = _FIRST_LINE.search(text)
    return match[1] if match else ""


def _read_json(text: str) -> Any:
    """Read JSON that may have comments and trailing commas.

    A document that is too large to be a config must be strict, and gets no lines.
    """
    try:
        # A `Tree` takes the memory of about ten keys.
        if len(text) > MAX_SIZE or 10 * text.count("{") > MAX_WORK:
            return _checked_for_depth(json.loads(text))
        text = without_trailing_commas(_COMMENT.sub(_blank, text))
        objects = iter(list(_lines_of_keys(text)))

        def build(pairs: list[tuple[str, Any]]) -> Tree:
            tree = Tree()
            for (key, value), line in zip(pairs, next(objects), strict=True):
                tree.put(key, value, line)
            return tree

        return json.loads(text, object_pairs_hook=build)
    except (json.JSONDecodeError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise MalformedError(f"This is not valid JSON: {error}.", line=line) from None
    except ScheduleError:
        raise
    except ValueError:
        raise MalformedError("This is not valid JSON: a number is too long.") from None


def without_trailing_commas(text: str) -> str:
    """Replace each comma at the end of a list or an object by a space."""
    return _TRAILING_COMMA.sub(_blank, text)


def _blank(match: re.Match[str]) -> str:
    """Keep a string. Replace any other match by spaces, so that lines and columns stay."""
    return match[1] or re.sub(".", " ", match[0])


def _checked_for_depth(data: Any, depth: int = 1) -> Any:
    """Refuse data that is nested too deeply."""
    if isinstance(data, (dict, list)):
        check_depth(depth)
        for item in data.values() if isinstance(data, dict) else data:
            _checked_for_depth(item, depth + 1)
    return data


def _lines_of_keys(text: str) -> Iterator[list[int]]:
    """Yield the lines of each object's keys, in the order that `json` builds the objects."""
    line = 1
    opened: list[list[int]] = []
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        line += token == "\n"
        if token in ("{", "["):
            opened.append([])
            check_depth(len(opened))
        elif opened and token == ":":
            opened[-1].append(line)
        elif opened and token in ("}", "]"):
            lines = opened.pop()
            if token == "}":
                yield lines
