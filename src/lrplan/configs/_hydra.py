"""Composing a Hydra config from the files that its list of defaults names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._config import Config
from lrplan.configs._files import read_text
from lrplan.configs._includes import Layer

_HEADER = re.compile(r"^# *@package +(\S+)", re.MULTILINE)
_KEY = re.compile(r"((?:(?:override|optional) +)*)([^@]*)(?:@(.*))?", re.DOTALL)


def compose(config: Config) -> list[str]:
    """Merge the files under `defaults` into a config, and list those that are not found."""
    has_defaults = isinstance(config.file.get("defaults"), list)
    if config.path is None or config.is_composed or not has_defaults:
        return []
    composer = _Composer(config, config.path)
    config.compose(composer.layers())
    return composer.missing


def _join(*names: str) -> str:
    """Join packages. `_global_` starts again from the top."""
    package = ".".join(name for name in names if name not in ("", "_here_"))
    return package.rpartition("_global_")[2].strip(".")


def _package_header(path: Path, group: str) -> str | None:
    """Return the package that a file's `# @package` comment names, if it has one."""
    match = _HEADER.search(read_text(path)[:2000])
    return match and _join(match[1].replace("_group_", group).replace("_name_", path.stem))


class _File(NamedTuple):
    """A config, its group's path from the root, and its package: the key at which it goes."""

    tree: Mapping[str, Any]
    path: Path | None
    group: str
    package: str


class _Entry(NamedTuple):
    """One item of a list of defaults, `group@target: option`, in the file `parent`."""

    parent: _File
    group: str
    target: str | None
    option: Any
    keywords: str = ""

    @property
    def path(self) -> str:
        """The group's path from the root."""
        return f"{self.parent.group}/{self.group}".rpartition("//")[2].strip("/")

    @property
    def package(self) -> str:
        """Where its file goes, unless that file's header says otherwise."""
        dotted = self.group.strip("/").replace("/", ".")
        own = dotted if self.target is None else self.target.replace("_group_", dotted)
        return _join(self.parent.package, own)

    @property
    def key(self) -> str:
        """The name by which an override finds it."""
        is_usual = self.package == self.path.replace("/", ".")
        return self.path if is_usual else f"{self.path}@{self.package or '_global_'}"


class _Composer:
    """Follows lists of defaults as Hydra does: from the end, so that overrides come first."""

    def __init__(self, config: Config, main: Path) -> None:
        self._config = config
        self._main = main
        self.missing: list[str] = []
        self._overrides: dict[str, _Entry] = {}
        self._choices: dict[str, Any] = {}

    def layers(self) -> list[Layer]:
        """List the files, from the lowest priority to the highest."""
        top = _package_header(self._main, "") or ""  # Keys are named from here, as in the file.
        items = list(self._expand(_File(self._config.file, None, "", top)))
        # An experiment's file, read alone, overrides groups that only its program's config lists.
        for key in [key for key in self._overrides if key not in self._choices]:
            items += self._choose(self._overrides[key], is_group=True)
        while any(isinstance(item, _Entry) for item in items):  # These name other groups' choices.
            items = [part for item in items for part in self._interpolated(item)]
        prefix = f"{top}." if top else ""
        return [
            Layer(file.tree, file.path, f"{file.package}.".removeprefix(prefix).strip("."))
            for file in reversed(items)
            if isinstance(file, _File)
        ]

    def _interpolated(self, item: _File | _Entry) -> Iterator[_File | _Entry]:
        if isinstance(item, _File):
            yield item
        else:
            option = re.sub(r"\$\{([^{}]*)\}", lambda m: str(self._choices.get(m[1])), item.option)
            yield from self._open(item, option)

    def _expand(self, file: _File) -> Iterator[_File | _Entry]:
        listed = file.tree.get("defaults")
        items = listed if isinstance(listed, list) else []
        entries = [_entry(file, item) for item in items]
        for entry in entries:
            if entry and "override" in entry.keywords:
                self._overrides.setdefault(entry.key, entry)
        if "_self_" not in items:
            yield file
        for item, entry in zip(reversed(items), reversed(entries), strict=True):
            if item == "_self_":
                yield file
            elif entry and "override" not in entry.keywords:
                yield from self._choose(entry, is_group=not isinstance(item, str))

    def _choose(self, entry: _Entry, *, is_group: bool) -> Iterator[_File | _Entry]:
        option = entry.option
        if is_group:
            in_files = self._overrides.get(entry.key, entry).option
            option = self._config.take_choice(entry.key) or in_files
            self._choices.setdefault(entry.key, option)
        if isinstance(option, str) and "${" in option:
            yield entry._replace(option=option)
        else:
            for name in reversed(option) if isinstance(option, list) else [option]:
                yield from self._open(entry, name)

    def _open(self, entry: _Entry, option: Any) -> Iterator[_File | _Entry]:
        if option is None or entry.path.split("/")[0] == "hydra":
            return
        includes = self._config.includes
        option = str(option)
        name = Path(entry.path, option if option.endswith((".yaml", ".yml")) else f"{option}.yaml")
        # Only the program knows the root of its configs, so folders above the file may be it.
        path = includes.locate(name, above=bool(entry.path or entry.group))
        if path is None:
            if "optional" not in entry.keywords:
                self.missing.append(str(name))
            return
        tree = includes.open(path, entry.parent.tree)
        header = _package_header(path, entry.path.replace("/", "."))
        package = header if entry.target is None and header is not None else entry.package
        yield from self._expand(_File(tree, path, entry.path, package))


def _entry(parent: _File, item: Any) -> _Entry | None:
    """Read `group: option`, or the path of a config."""
    if isinstance(item, str):
        path, at, target = item.partition("@")
        group, slash, name = path.rpartition("/")
        return _Entry(parent, group or slash, target if at else None, name)
    for key, option in item.items() if isinstance(item, Mapping) else ():
        if match := _KEY.fullmatch(key):
            return _Entry(parent, match[2], match[3], option, match[1])
    return None
