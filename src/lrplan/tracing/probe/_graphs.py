"""Seeing the updates that a CUDA graph replays, for which no Python of the optimizer runs."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ._patching import around
from ._schedulers import Groups


class GraphWatcher:
    """Remembers the updates that each graph has captured, and calls `updated` at each replay."""

    def __init__(self, updated: Callable[[Any, Groups], object]) -> None:
        self._updated = updated
        self._captured: weakref.WeakKeyDictionary[Any, list[tuple[Any, Groups]]]
        self._captured = weakref.WeakKeyDictionary()
        self._capturing: list[tuple[Any, Groups]] | None = None

    def watch(self, torch: Any) -> None:
        """Begin, once torch has been imported."""
        around(torch.cuda.CUDAGraph, "capture_begin", self._begin)
        around(torch.cuda.CUDAGraph, "capture_end", self._end)
        around(torch.cuda.CUDAGraph, "replay", self._replay)

    def captures(self, optimizer: Any, groups: Groups) -> bool:
        """Return whether a step has only been captured, and so is no update yet."""
        if self._capturing is None:
            return False
        # Like the graph, a copy keeps the value of a float, and follows a tensor.
        self._capturing.append((optimizer, [dict(group) for group in groups]))
        return True

    def _begin(self, begin: Callable[..., None], graph: Any, *args: Any, **more: Any) -> None:
        begin(graph, *args, **more)
        self._capturing = self._captured[graph] = []

    def _end(self, end: Callable[..., None], graph: Any) -> None:
        self._capturing = None
        end(graph)

    def _replay(self, replay: Callable[..., None], graph: Any) -> None:
        replay(graph)
        for optimizer, groups in self._captured.get(graph, ()):
            self._updated(optimizer, groups)
