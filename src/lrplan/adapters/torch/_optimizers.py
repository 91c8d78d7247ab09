"""Inspecting a torch optimizer: its schedulers, its count of updates, and the skipped ones."""

from __future__ import annotations

import gc
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.core._diagnostics import ScheduleError, bad_value


def unwrap(optimizer: Any) -> Any:
    """Give the optimizer inside any wrappers, such as Accelerate's."""
    while isinstance(getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = optimizer.optimizer
    return optimizer


def unshare_tensor_rates(optimizer: Optimizer) -> None:
    """Give each group its own copy of a shared tensor rate, or the last write would win."""
    seen = set()
    for settings in (*optimizer.param_groups, optimizer.defaults):
        if isinstance(rate := settings.get("lr"), Tensor):
            settings["lr"] = rate.clone() if id(rate) in seen else rate
            seen.add(id(rate))


def betas_as_tensors(optimizer: Optimizer) -> None:
    """Hold Adam's betas in tensors where its rate is one, or each new value would be compiled."""
    if isinstance(unwrap(optimizer), (Adam, AdamW)) and torch.__version__ >= "2.6":
        for group in optimizer.param_groups:
            if isinstance(rate := group["lr"], Tensor):
                # Elsewhere than in a CUDA graph, reading them from a device would wait for it.
                like = rate if group.get("capturable") else torch.zeros((), dtype=torch.float64)
                group["betas"] = tuple(
                    beta if isinstance(beta, Tensor) else like.new_tensor(beta)
                    for beta in group["betas"]
                )


def as_optimizers(value: Any) -> list[Optimizer]:
    """Accept an optimizer, or a list of them."""
    optimizers = list(value) if isinstance(value, (list, tuple)) else [value]
    if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
        raise bad_value("optimizer", value, "is not a torch.optim.Optimizer, or a list of them.")
    if len({id(unwrap(each)) for each in optimizers}) < len(optimizers):
        raise ScheduleError("An optimizer is in the list twice. Name each once.")
    return optimizers


def find_schedulers(optimizers: list[Optimizer]) -> list[LRScheduler]:
    """Search the heap for the optimizers' schedulers, to which they have no reference.

    This is slow. But a scheduler that has been built and not yet stepped leaves no other trace.
    """
    ours = {id(unwrap(optimizer)) for optimizer in optimizers}
    return [
        each
        for each in gc.get_objects()
        if LRScheduler in type(each).__mro__  # `isinstance` would wake other libraries' proxies.
        and id(unwrap(getattr(each, "optimizer", None))) in ours
    ]


def optimizer_step_count(optimizer: Optimizer) -> int | None:
    """Give the count of updates that Adam and its like keep in their state, or None."""
    states = getattr(optimizer, "state", {}).values()
    steps = [s["step"] for s in states if isinstance(s, dict) and s.get("step") is not None]
    return max(map(int, steps), default=None)


def has_trained(optimizer: Optimizer) -> bool:
    """Tell whether an optimizer's count, or else its momentum, shows any update."""
    made = optimizer_step_count(optimizer)
    return any(getattr(optimizer, "state", {}).values()) if made is None else made > 0


def overflowed(optimizer: Optimizer) -> bool:
    """Tell, inside a step hook, whether a fused optimizer was told to skip this update."""
    return bool(getattr(optimizer, "found_inf", False))


class SkippedUpdates:
    """Notices the updates that a `GradScaler` skips, which nothing reports.

    At every update, a scaler tests the optimizer's `_step_supports_amp_scaling`. This object takes
    that flag's place and gives its answer. An update is skipped if no real step follows the test.
    """

    _FLAG = "_step_supports_amp_scaling"

    def __init__(self, optimizer: Optimizer) -> None:
        self.pending: object | None = None
        """A token for the latest update if that was skipped, else None."""
        self._answer = bool(getattr(optimizer, self._FLAG, False))
        self._optimizer = weakref.ref(optimizer)
        self._hook: object = None

    @classmethod
    def of(cls, optimizer: Optimizer) -> SkippedUpdates:
        """Give an optimizer's instance, and install one if it has none."""
        if isinstance(known := vars(optimizer).get(cls._FLAG), cls):
            return known
        skips = cls(optimizer)
        if getattr(type(optimizer).step, "hooked", False):  # Without hooks, all would seem skipped.
            vars(optimizer)[cls._FLAG] = skips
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
