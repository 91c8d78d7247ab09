"""Reading the files that a config includes, and merging their keys into it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._documents import read_document
from lrplan.configs._files import read_text
from lrplan.configs._tree import MAX_DEPTH, Budget, Tree, check_depth, check_size
from lrplan.core import ScheduleError, UnreadableError, brief


class Layer(NamedTuple):
    """A file's tree, its path (None for the main file), and the dotted key at which it goes."""

    tree: Mapping[str, Any]
    path: Path | None
    under: str


def folders_above(path: Path | None) -> list[Path]:
    """List a file's folder and those above it in its project. A program may be run from any."""
    folders = [path.parent if path else Path()]
    while path and len(folders) < 7 and not os.path.exists(folders[-1] / ".git"):  # noqa: PTH110
        folders.append(Path(os.path.normpath(folders[-1] / "..")))
    return folders


class Includes:
    """Reads and merges the files that one config includes. It refuses cycles."""

    def __init__(self, main: Path | None) -> None:
        self._main = main
        # Each included tree, with the files that lead to it from the main one.
        self._chains: list[tuple[Mapping[str, Any], tuple[Path, ...]]] = []
        self._size = 0
        self._budget = Budget("Including other files", UnreadableError)

    def is_file(self, path: Path) -> bool:
        """Return whether a path is a regular file. A pipe is not, and reading one could hang."""
        self._budget.spend(100)  # Asking the disk is far slower than copying a key.
        return os.path.isfile(path)  # noqa: PTH113 - Path raises on long names

    @cached_property
    def _folders(self) -> list[Path]:
        return folders_above(self._main)

    def locate(self, name: str | Path, *, above: bool = True) -> Path | None:
        """Find a file that is named from the main file's folder, or from one `above` it."""
        paths = (folder / name for folder in self._folders[: None if above else 1])
        return next((path for path in paths if self.is_file(path)), None)

    def text(self, path: Path) -> str:
        """Read a file that counts towards the size of the config."""
        if not self.is_file(path):
            raise ScheduleError("It is missing, or is not a regular file.")
        self._size += path.stat().st_size
        check_size(self._size, "The sum of the included files")
        return read_text(path)

    def open(self, path: Path, by: Mapping[str, Any] | None = None) -> Tree:
        """Read a file that `locate` has found."""
        return self._read(path, self._chain(by))

    def _chain(self, by: Mapping[str, Any] | None) -> tuple[Path, ...]:
        main = (self._main,) if self._main else ()
        return next((chain for tree, chain in self._chains if tree is by), main)

    def read(self, name: Any, by: Mapping[str, Any] | None) -> tuple[Tree, Path]:
        """Read a file. `name` is relative to the file of the tree `by`, or to the main file."""
        if not isinstance(name, (str, Path)) or re.search("[\0\ud800-\udfff]", str(name)):
            raise ScheduleError(f"{brief(name)} is not the path of a file to include.")
        if self._main is None:
            raise UnreadableError(f"{brief(str(name))} can only be included from a file.")
        chain = self._chain(by)
        path = chain[-1].parent / name
        return self._read(path, chain), path

    def _read(self, path: Path, chain: tuple[Path, ...]) -> Tree:
        self._budget.spend(1000 + 100 * len(chain))  # For opening it, and resolving each path.
        if os.path.realpath(path) in map(os.path.realpath, chain):
            raise ScheduleError(f"{path} includes itself, in a cycle. Remove one of the includes.")
        if len(chain) > MAX_DEPTH:
            raise UnreadableError(f"The includes are nested over the limit of {MAX_DEPTH} levels.")
        try:
            tree = self._parse(path)
        except ScheduleError as error:
            raise UnreadableError(f"Cannot include {path}: {error}") from None
        self._chains.append((tree, (*chain, path)))
        return tree

    def _parse(self, path: Path) -> Tree:
        tree = read_document(self.text(path), path)
        if not isinstance(tree, (Tree, type(None))):
            raise ScheduleError("It holds no keys.")
        return Tree() if tree is None else tree

    def lay(
        self, top: Mapping[str, Any], base: Mapping[str, Any], path: Path | None, under: str
    ) -> Any:
        """Merge `base`, from the file `path`, into `top` at the dotted key `under`. `top` wins."""
        for name in reversed(under.split(".") if under else ()):
            outer = Tree()
            outer[name] = base
            base = outer
        return _merged(top, base, path, self._budget, 0)


def _merged(top: Any, base: Any, path: Path | None, budget: Budget, depth: int) -> Any:
    """Copy `top`, and add the keys that only `base` has, at every depth."""
    if isinstance(base, list) and isinstance(top, Tree) and top and all(map(str.isdigit, top)):
        budget.spend(len(base))  # A command sets a list's items by their numbers, as in `a.0.b=1`.
        pairs = (
            (top.get(str(i), Tree() if isinstance(item, Tree) else item), item)
            for i, item in enumerate(base)
        )
        return [_merged(new, item, path, budget, depth + 1) for new, item in pairs]
    if not (isinstance(top, Mapping) and isinstance(base, Tree)):
        return top
    check_depth(depth)
    # Each mapping that is made takes the memory of a few keys.
    budget.spend(4 + len(top) + len(base))
    tree = Tree()
    tree.update(top)
    if isinstance(top, Tree):
        tree.lines = {**top.lines}
        tree.files = {**top.files}
        tree.repeated = {*top.repeated}
    tree.gap = getattr(top, "gap", None) or base.gap
    for key in base:
        if key not in top or top[key] == "???":  # OmegaConf's mark of a value to be filled in.
            tree.pop(key, None)
            value = base[key]
            if isinstance(value, Tree):
                value = _merged({}, value, path, budget, depth + 1)
            tree.put(key, value, base.lines.get(key))
            if file := base.files.get(key, path):
                tree.files[key] = file
            if key in base.repeated:
                tree.repeated.add(key)
        else:
            tree[key] = _merged(top[key], base[key], path, budget, depth + 1)
    return tree
