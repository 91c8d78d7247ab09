"""The private names of torch that the adapter needs. A version without one is refused."""

from __future__ import annotations

import inspect
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

_SCALER_FLAG = "_step_supports_amp_scaling"


def missing_names() -> list[str]:
    """Return the private names that this version of torch lacks."""
    scaler_step = inspect.unwrap(torch.amp.GradScaler.step).__code__
    found = {
        "torch._foreach_zero_": hasattr(torch, "_foreach_zero_"),
        "torch._foreach_add_": hasattr(torch, "_foreach_add_"),
        "Tensor._version": hasattr(Tensor, "_version"),
        "LRScheduler._initial_step": hasattr(LRScheduler, "_initial_step"),
        _SCALER_FLAG: _SCALER_FLAG in scaler_step.co_consts,
        "found_inf": "found_inf" in scaler_step.co_names,
    }
    return [name for name, is_there in found.items() if not is_there]


def has_hooks(optimizer: Optimizer) -> bool:
    """Return whether an optimizer takes hooks. A wrapper may skip the constructor for that."""
    kinds = "step_post", "state_dict_pre", "load_state_dict_pre", "load_state_dict_post"
    return all(hasattr(optimizer, f"_optimizer_{kind}_hooks") for kind in kinds)


def version_of(tensor: Tensor) -> int:
    """Return how often a tensor has been changed in place. That does not wait for its device."""
    return tensor._version


def fill_together(tensors: list[Tensor], values: list[float]) -> None:
    """Write a number into each tensor. It launches two kernels, however many tensors there are."""
    if len(tensors) == 1:
        tensors[0].fill_(values[0])
    else:  # torch has no `_foreach_fill_`.
        torch._foreach_zero_(tensors)
        torch._foreach_add_(tensors, values)


def overflowed(optimizer: Optimizer) -> bool:
    """Return, inside a step hook, whether a fused optimizer was told to skip this update."""
    return bool(getattr(optimizer, "found_inf", False))


class SkippedUpdates:
    """Notices the updates that a `GradScaler` skips, which nothing reports.

    At every update, a scaler tests the optimizer's `_step_supports_amp_scaling`. This object takes
    that flag's place and gives its answer. An update is skipped if no real step follows the test.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.pending: object | None = None
        """A token for the latest update if that was skipped, else None."""
        self._answer = bool(getattr(optimizer, _SCALER_FLAG, False))
        self._optimizer = weakref.ref(optimizer)
        self._hook: object = None

    @classmethod
    def of(cls, optimizer: Optimizer) -> SkippedUpdates:
        """Return an optimizer's instance, and install one if it has none."""
        if isinstance(known := vars(optimizer).get(_SCALER_FLAG), cls):
            return known
        skips = cls(optimizer)
        if getattr(type(optimizer).step, "hooked", False):  # Without hooks, all would seem skipped.
            vars(optimizer)[_SCALER_FLAG] = skips
        return skips

    def __bool__(self) -> bool:
        # The hook comes late so that runs without a scaler, compiled ones above all, have none.
        if self._hook is None and (optimizer := self._optimizer()) is not None:
            self._hook = optimizer.register_step_post_hook(self._stepped)
        self.pending = object()
        return self._answer

    def _stepped(self, optimizer: Optimizer, *_: Any) -> None:
        if not overflowed(optimizer):
            self.pending = None

    def __reduce__(self) -> tuple[Any, ...]:
        return bool, (self._answer,)
