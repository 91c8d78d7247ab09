"""Copies of a scheduler that can be stepped without touching the original.

`copy.deepcopy` does both too much and too little: it copies the model through the optimizer, and
it shares functions, with whatever state they close over.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import logging
import random
from collections import deque
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

_DEPTH = 8
"""How many references are followed from a scheduler. What lies further away is shared."""
_LARGE = 10_000
"""The size from which a container or an array is taken for data, not for state."""
_SHARED = (type, ModuleType, enum.Enum, logging.Logger, torch.nn.Parameter)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch's CPU back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


class Twins:
    """Makes each copy once, so that the copies refer to each other as the originals do."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Any, Any]] = {}  # Holding the original keeps its id its own.

    def of(self, value: Any, depth: int = _DEPTH) -> Any:
        """Copy a value, or give it back if it holds no state that can be copied safely."""
        if id(value) in self._made:
            return self._made[id(value)][1]
        if isinstance(value, (LRScheduler, Optimizer)):
            return self._instance(value, _DEPTH)
        if depth < 0 or isinstance(value, _SHARED):
            return value
        if isinstance(value, (torch.Tensor, np.ndarray, *_GENERATORS)):
            return self._keep(value, _numbers(value))
        if isinstance(value, (list, dict, set, deque)) or type(value) is tuple:
            return self._container(value, depth - 1)
        if isinstance(value, (FunctionType, MethodType, functools.partial)):
            return self._callable(value, depth - 1)
        return self._instance(value, depth - 1)

    def _keep(self, value: Any, twin: Any) -> Any:
        self._made[id(value)] = value, twin
        return twin

    def _container(self, value: Any, depth: int) -> Any:
        deep = len(value) < _LARGE
        if isinstance(value, tuple):
            return tuple(self.of(item, depth) for item in value) if deep else value
        twin = self._keep(value, copy.copy(value))
        if deep and not isinstance(value, set):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if (made := self.of(item, depth)) is not item:
                    twin[key] = made
        return twin

    def _callable(self, value: Any, depth: int) -> Any:
        if isinstance(value, MethodType):
            return MethodType(self.of(value.__func__, depth), self.of(value.__self__, depth))
        if isinstance(value, functools.partial):
            function, args, keywords = self.of((value.func, value.args, value.keywords), depth + 1)
            return functools.partial(function, *args, **keywords)
        cells = value.__closure__ or ()
        fresh = [cell for cell in cells if id(cell) not in self._made]
        for cell in fresh:
            self._keep(cell, CellType())
        if id(value.__globals__) not in self._made:
            self._keep(value.__globals__, dict(value.__globals__))
        scope = self.of(value.__globals__)
        twin = FunctionType(value.__code__, scope, closure=tuple(map(self.of, cells)))
        self._keep(value, twin)
        for cell in fresh:
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                self.of(cell).cell_contents = self.of(cell.cell_contents, depth)
        for name in _names(value.__code__) & scope.keys():
            scope[name] = self.of(value.__globals__[name], depth)
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            setattr(twin, name, self.of(getattr(value, name), depth + 1))
        return twin

    def _instance(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if hasattr(kind, "__del__"):  # A copy would close what the original still uses.
            return value
        if not hasattr(value, "__dict__") and isinstance(value, Iterator):
            with contextlib.suppress(TypeError):
                return self._keep(value, copy.copy(value))
        if any(getattr(base, "__slots__", ()) for base in kind.__mro__):
            return value
        try:
            state, twin = dict(vars(value)), self._keep(value, object.__new__(kind))
        except TypeError:  # Its state is not in attributes.
            return value
        if isinstance(value, Optimizer):
            state.pop("step", None)  # This wrapper would step the original.
            own = [k for k in state if k == "param_groups" or isinstance(state[k], Optimizer)]
        else:
            own = list(state)
        vars(twin).update(state)
        vars(twin).update({name: self.of(state[name], depth) for name in own})
        return twin


def _numbers(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value if value.requires_grad or value.numel() >= _LARGE else value.clone()
    if isinstance(value, np.ndarray):
        return value.copy() if value.size < _LARGE else value
    return value if isinstance(value, random.SystemRandom) else copy.deepcopy(value)


def _names(code: CodeType) -> set[str]:
    """Collect the names that a function, or one defined inside it, may look up as globals."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
