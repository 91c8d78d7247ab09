"""Hooking into the job's imports and calls."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import reduce, wraps
from importlib.util import find_spec
from typing import Any, Callable


class _Finder:
    """Lets the other finders find a module, and adds to what their loader does."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[Any], object]]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec: Any = find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and hasattr(spec.loader, "exec_module"):
            around(spec.loader, "exec_module", self._load)
        return spec

    def _load(self, load: Callable[[Any], None], module: Any) -> None:
        load(module)
        for action in self.actions.pop(module.__name__, ()):
            after_import(module.__name__, action)


_FINDER = _Finder()


def after_import(name: str, action: Callable[[Any], object]) -> None:
    """Pass a module to `action` as soon as the job has imported it."""
    if name in sys.modules:
        with suppress(Exception):  # A version that we do not know must still import.
            action(sys.modules[name])
        return
    _FINDER.actions.setdefault(name, []).append(action)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function or method by one that calls `wrapper(original, *arguments)`."""
    original = getattr(owner, name)

    @wraps(original)
    def replaced(*args: Any, **keywords: Any) -> Any:
        return wrapper(original, *args, **keywords)

    setattr(owner, name, replaced)


def around_when_imported(target: str, wrapper: Callable[..., Any]) -> None:
    """Apply `around` to a target such as "torch.optim:SGD.step", once the job imports it."""
    module_name, _, path = target.partition(":")
    *owners, name = path.split(".")
    after_import(module_name, lambda module: around(reduce(getattr, owners, module), name, wrapper))
