"""Saving torch objects and the random generators, and putting them back in place.

`load_state_dict` is not enough. It leaves out gradients, modes and non-persistent buffers, and it
replaces an optimizer's groups and tensors, which schedulers and compiled steps hold on to.
"""

from __future__ import annotations

import copy
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.adapters.torch._private import SkippedUpdates
from lrplan.core import Plateau, ScheduleError, brief
from lrplan.scheduler import Driver, EditHistory, GroupRates, LoopCheck, Slot

_STATE_IN_ATTRIBUTES = (
    nn.Module,
    Optimizer,
    LRScheduler,
    Driver,
    EditHistory,
    GroupRates,
    LoopCheck,
    Slot,
    Plateau,
    SkippedUpdates,
    torch.amp.GradScaler,
)
_CONTAINERS = (dict, OrderedDict, defaultdict, list, deque, set)


class Snapshot:
    """Saves objects and the global generators. Leaving its `with` block restores them all."""

    def __init__(self, objects: Iterable[object]) -> None:
        self._undo: list[Callable[[], object]] = []
        self._seen: dict[int, object] = {}  # Holding a value keeps its id from being used again.
        for each in objects:
            self.add(each)
        self._on_restore(random.setstate, random.getstate())
        self._on_restore(np.random.set_state, np.random.get_state())
        self._on_restore(torch.set_rng_state, torch.get_rng_state())
        for backend in (torch.cuda, getattr(torch, "xpu", None)):
            if backend and backend.is_initialized():
                self._on_restore(backend.set_rng_state_all, backend.get_rng_state_all())
        if any(isinstance(value, Tensor) and value.is_mps for value in self._seen.values()):
            self._on_restore(torch.mps.set_rng_state, torch.mps.get_rng_state())

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._restore()
        except KeyboardInterrupt:  # A second Ctrl-C must not leave half a model.
            self._restore()
            raise

    def _restore(self) -> None:
        with ExitStack() as stack:  # It carries on past a part that fails.
            for undo in self._undo:
                stack.callback(undo)

    def _on_restore(self, undo: Callable[..., object], *args: object) -> None:
        self._undo.append(partial(undo, *args))

    def add(self, root: Any) -> None:
        """Save one more object, or refuse it if it could not be put back."""
        if self._save_deeply(root):
            return
        if not (hasattr(root, "state_dict") and hasattr(root, "load_state_dict")):
            raise ScheduleError(
                f"keep holds {brief(root)}, which cannot be put back. Name only modules, tensors, "
                "random generators, lists, dicts and objects with state_dict and load_state_dict.",
                key="keep",
            )
        self._on_restore(root.load_state_dict, copy.deepcopy(root.state_dict()))

    def _save_deeply(self, value: Any) -> bool:
        """Save a value and all that it holds. Return False if its type is unknown."""
        if id(value) not in self._seen:
            if (parts := self._save(value)) is None:
                return False
            self._seen[id(value)] = value
            for part in parts:
                self._save_deeply(part)
        return True

    def _save(self, value: Any) -> Iterable[object] | None:
        """Save a value, and return the values that it holds. Return None for an unknown type."""
        if isinstance(value, Tensor):
            return self._save_tensor(value)
        if isinstance(value, torch.jit.ScriptModule):  # Its state is not in Python attributes.
            self._on_restore(setattr, value, "training", value.training)
            return [*value.parameters(), *value.buffers(), *value.children()]
        if isinstance(value, _STATE_IN_ATTRIBUTES):
            return [vars(value)]
        if isinstance(value, tuple):
            return value
        if type(value) in _CONTAINERS:
            saved = copy.copy(value)
            self._on_restore(_refill, value, saved)
            return saved.values() if isinstance(saved, dict) else list(saved)
        if isinstance(value, (torch.Generator, np.random.RandomState)):
            self._on_restore(value.set_state, value.get_state())
        elif isinstance(value, np.random.Generator):
            self._on_restore(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif type(value) is random.Random:
            self._on_restore(value.setstate, value.getstate())
        else:
            return None
        return ()

    def _save_tensor(self, tensor: Tensor) -> Iterable[object]:
        if isinstance(tensor, (nn.UninitializedParameter, nn.UninitializedBuffer)):
            raise ScheduleError(
                "The model has lazy layers without weights. Run one batch through it first."
            )
        if not tensor.is_meta:
            saved = tensor.detach().to("cpu", copy=True)
            self._on_restore(_rewrite, tensor, tensor.detach(), saved)
        if not tensor.is_leaf:
            return ()
        # The first is undone last, when the tensor and its gradient both have their shapes back.
        self._undo.insert(0, partial(_reattach, tensor, tensor.requires_grad, tensor.grad))
        return [tensor.grad]


def _refill(container: Any, saved: Any) -> None:
    # One that has not changed is left alone, since another thread may be reading it.
    if _identities(container) != _identities(saved):
        container.clear()
        (container.update if isinstance(container, (dict, set)) else container.extend)(saved)


def _identities(container: Any) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return [*map(id, container), *map(id, values)]


def _rewrite(tensor: Tensor, memory: Tensor, saved: Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        if tensor.layout != torch.strided:
            tensor.copy_(saved)
            return
        tensor.data = memory  # It may have been resized, or pointed elsewhere.
        if not torch.equal(memory.cpu(), saved):  # An expanded or mapped constant refuses writes.
            tensor.copy_(saved)


def _reattach(tensor: Tensor, requires_grad: bool, grad: Tensor | None) -> None:
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad = requires_grad
    tensor.grad = grad
