"""Keeping a scheduler informed of what happens to its torch optimizer."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor, distributed
from torch.optim import Optimizer


def innermost(optimizer: Any) -> Any:
    """Look inside wrappers such as Accelerate's."""
    while isinstance(getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = optimizer.optimizer
    return optimizer


def separate_rates(optimizer: Optimizer) -> None:
    """Copy a tensor rate that groups share, where the last write would win."""
    seen = set()
    for settings in (*optimizer.param_groups, optimizer.defaults):
        if isinstance(rate := settings.get("lr"), Tensor):
            settings["lr"] = rate.clone() if id(rate) in seen else rate
            seen.add(id(rate))


def watch(optimizer: Optimizer, loaded: Callable[[], None], grown: Callable[[], None]) -> None:
    """Call two methods, held weakly, after the optimizer loads a state and gains a group."""
    owner, add = weakref.ref(optimizer), vars(optimizer).get("add_param_group")
    on_load, on_growth = weakref.WeakMethod(loaded), weakref.WeakMethod(grown)

    def after_loading(optimizer: Optimizer) -> None:
        separate_rates(optimizer)
        if method := on_load():
            method()

    def add_param_group(param_group: dict[str, Any]) -> None:
        optimizer: Any = owner()
        add(param_group) if add else type(optimizer).add_param_group(optimizer, param_group)
        separate_rates(optimizer)
        if method := on_growth():
            method()

    vars(optimizer)["add_param_group"] = add_param_group
    if hasattr(optimizer, "_optimizer_load_state_dict_post_hooks"):  # Some wrappers lack hooks.
        optimizer.register_load_state_dict_post_hook(after_loading)


def mean_over_ranks(number: float) -> float:
    """Give every process the same number to decide on. All of them must call this."""
    numbers = [number]
    if distributed.is_available() and distributed.is_initialized():
        numbers *= distributed.get_world_size()
        distributed.all_gather_object(numbers, number)
    return sum(numbers) / len(numbers)


def overflowed(optimizer: Optimizer) -> bool:
    """Tell, inside a step hook, whether a fused optimizer was told to skip this update."""
    return bool(getattr(optimizer, "found_inf", False))


class Skips:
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
    def of(cls, optimizer: Optimizer) -> Skips:
        """Give the one watcher of an optimizer."""
        if isinstance(known := vars(optimizer).get(cls._FLAG), cls):
            return known
        skips = cls(optimizer)
        if getattr(type(optimizer).step, "hooked", False):  # Else no real step would ever show.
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
