"""What every parser of configs shares: a mapping that knows its lines, errors, and limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrplan.core import ScheduleError

MAX_SIZE = 4 * 2**20
"""The characters in a file, or in all the files that it includes."""
MAX_DEPTH = 100
"""The levels of any nesting: of values, references, included files or a script's blocks."""
MAX_WORK = 1_000_000
"""The units in a `Budget`. One is about the work of copying a key, or a script's character."""
# Beyond these limits, a file is taken for data, not for a config.
_DEEPEST_SECTION = 8
_MOST_SECTIONS = 5000


class MalformedError(ScheduleError):
    """Text that is not one valid YAML, JSON or TOML document. It may have a `line` and no file."""

    kind = "malformed"

    def __init__(self, *parts: object, line: int | None = None) -> None:
        super().__init__(*parts)
        self.line = line


class UnrecognisedError(ScheduleError):
    """A source that is of no known format, and so holds no schedule."""

    kind = "unrecognised"


@dataclass(frozen=True)
class Unknown:
    """A value that cannot be known without running the script.

    `cause` says why. `variable` is the first of a Python file's variables that held it, if any did.
    """

    cause: str
    variable: str = ""

    def __str__(self) -> str:
        return "unknown"


class Tree(dict[str, Any]):
    """A mapping that remembers where its keys were written.

    Attributes:
        lines: The line of each key.
        files: The file of each key that came from an included file.
        repeated: The keys that were written more than once.
        gap: Why it may have more keys than these, as after `**options` in Python.
    """

    gap: Unknown | None = None

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}
        self.files: dict[str, Path] = {}
        self.repeated: set[str] = set()

    def add(self, other: Tree) -> None:
        """Set all the keys of another tree, with their places."""
        self.update(other)
        self.lines |= other.lines
        self.files |= other.files

    def put(self, key: str, value: Any, line: int | None) -> None:
        """Set a key and record its line. If it is already set, record that it is repeated."""
        if key in self:
            self.repeated.add(key)
        self[key] = value
        if line is not None:
            self.lines[key] = line


def option_name(flag: str) -> str:
    """Return the key that a flag sets, such as `max_steps` for `--max-steps`."""
    return flag.lstrip("-").replace("-", "_")


def nested(tree: Tree) -> Tree:
    """Put each dotted key, such as `adam.lr`, where a config has it: as `lr` under `adam`."""
    for dotted in [key for key in tree if 0 < key.count(".") < MAX_DEPTH // 10]:
        *names, last = dotted.split(".")
        section: object = tree
        for name in names:
            if isinstance(section, Tree) and section.get(name) is None:
                section[name] = Tree()
            section = section[name] if isinstance(section, Tree) else None
        if isinstance(section, Tree):
            section.put(last, tree.pop(dotted), tree.lines.pop(dotted, None))
    return tree


def sections(
    tree: Mapping[str, Any], *, in_lists: bool = False
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """List each mapping with the prefix of its keys, such as "a.b.", the shallowest first.

    With `in_lists`, the mappings in a list are included under their numbers, as in "a.0.".
    """
    queue = [("", tree)]
    seen = {id(tree)}
    for prefix, section in queue:
        yield prefix, section
        if prefix.count(".") >= _DEEPEST_SECTION or len(queue) >= _MOST_SECTIONS:
            continue
        for key, inner in _inner_sections(section, in_lists):
            if id(inner) not in seen:
                seen.add(id(inner))
                queue.append((f"{prefix}{key}.", inner))


def _inner_sections(section: Mapping[str, Any], in_lists: bool) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and "." not in key:
            yield key, value
        elif in_lists and isinstance(value, list) and "." not in key:
            for number, item in enumerate(value[:_MOST_SECTIONS]):
                if isinstance(item, dict):
                    yield f"{key}.{number}", item


class Budget:
    """Counts the work of one job, because a small file can expand to a huge amount of it.

    Args:
        job: What the error starts with, such as "Expanding the script".
        error: The class of that error.
    """

    def __init__(self, job: str, error: type[ScheduleError] = ScheduleError) -> None:
        self._job = job
        self._error = error
        self.left = MAX_WORK

    def spend(self, units: int, key: str | None = None) -> None:
        """Count some work, perhaps done for a config's `key`, and refuse if it is too much."""
        self.left -= units
        if self.left < 0:
            raise self._error(
                f"{self._job} goes over the limit of {MAX_WORK:,} units of work. The config is "
                "too large, or repeats too much.",
                key=key,
            )

    def spend_on_token(self) -> None:
        """Count a word or a punctuation mark that is parsed, which is slower than a copy."""
        self.spend(3)


def check_size(size: int, subject: str = "The file") -> None:
    """Refuse text that would take long to parse."""
    if size > MAX_SIZE:
        raise ScheduleError(f"{subject} is over the limit of {MAX_SIZE // 2**20} MiB for a config.")


def check_depth(depth: int) -> None:
    """Refuse nesting that would overflow a parser's stack."""
    if depth > MAX_DEPTH:
        raise ScheduleError(f"The file is nested over the limit of {MAX_DEPTH} levels.")
