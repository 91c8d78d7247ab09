"""Keeping a batch or a model's output, in order to hand it out again and again."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Mapping, MutableMapping
from typing import Any, Callable, Hashable, NamedTuple

_SMALL = 50_000
"""A tensor of up to so many elements is copied for each use, as the job may change it in place."""
_MOST_KEPT = 1000
_MOST_ELEMENTS = 2**27
_FEWEST_KEPT = 4
_DEEPEST = 5


class _Kept(NamedTuple):
    owner: weakref.ref[Any]
    copy: Callable[[], Any]
    elements: int


class Repeats:
    """Values by their owner and a key. The oldest are dropped when they take too much memory."""

    def __init__(self, torch: Any) -> None:
        self._tensor_class = torch.Tensor
        self._module_class = torch.nn.Module
        self._kept: dict[tuple[int, Hashable], _Kept] = {}

    def find(self, owner: object, key: Hashable) -> Callable[[], Any] | None:
        """Return a function that makes a copy of a kept value, if there is one."""
        kept = self._kept.get((id(owner), key))
        return kept.copy if kept and kept.owner() is owner else None

    def keep(self, owner: object, key: Hashable, value: Any) -> Callable[[], Any]:
        """Keep a value that the job has not seen, and return a function that makes a copy."""
        sizes: list[int] = []
        make_copy = self._copier(value, sizes)
        self._kept[id(owner), key] = _Kept(weakref.ref(owner), make_copy, sum(sizes))
        while len(self._kept) > _FEWEST_KEPT and self._is_full():
            del self._kept[next(iter(self._kept))]
        return make_copy

    def _is_full(self) -> bool:
        elements = sum(each.elements for each in self._kept.values())
        return elements > _MOST_ELEMENTS or len(self._kept) > _MOST_KEPT

    def _copier(self, value: Any, sizes: list[int]) -> Callable[[], Any]:
        """Return a function that copies the containers and the small tensors of a value."""
        if isinstance(value, self._tensor_class):
            sizes.append(value.numel())
            return value.clone if value.numel() <= _SMALL else lambda: value
        if isinstance(value, (list, tuple)):
            parts = [self._copier(each, sizes) for each in value]
            build = getattr(value, "_make", type(value))  # A named tuple has the former.
            return lambda: build([part() for part in parts])
        if isinstance(value, MutableMapping):
            items = [(key, self._copier(each, sizes)) for key, each in value.items()]
            return lambda: _with_items(copy.copy(value), items)
        return lambda: value

    def form_of(self, value: Any, depth: int = 0) -> Any:
        """Describe what in an argument could decide the form of a result: its shapes and flags."""
        if isinstance(value, self._tensor_class):
            return type(value), value.numel() if value.is_nested else value.shape
        if value is None or isinstance(value, (int, str)):
            return value
        if depth == _DEEPEST or isinstance(value, self._module_class):
            return type(value)
        if isinstance(value, (list, tuple)):
            return tuple([self.form_of(each, depth + 1) for each in value])
        if isinstance(value, Mapping):
            return tuple([(key, self.form_of(each, depth + 1)) for key, each in value.items()])
        if hasattr(value, "__array__"):
            return getattr(value, "shape", None)
        return type(value), self.form_of(getattr(value, "__dict__", None), depth + 1)


def _with_items(mapping: Any, items: list[tuple[Any, Callable[[], Any]]]) -> Any:
    for key, make_copy in items:
        mapping[key] = make_copy()
    return mapping
