"""Keeping a scheduler informed of what happens to its torch optimizer."""

from __future__ import annotations

import gc
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, distributed
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.adapters._frames import caller
from lrplan.adapters._pace import Pace
from lrplan.core._errors import ScheduleError, brief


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


def as_optimizers(value: Any) -> list[Optimizer]:
    """Accept an optimizer, or a list of them."""
    optimizers = list(value) if isinstance(value, (list, tuple)) else [value]
    if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
        raise ScheduleError(
            f"optimizer={brief(value)} is not a torch.optim.Optimizer, or a list of them."
        )
    if len({id(innermost(each)) for each in optimizers}) < len(optimizers):
        raise ScheduleError("An optimizer is in the list twice. Name each once.")
    return optimizers


def schedulers_of(optimizers: list[Optimizer]) -> list[LRScheduler]:
    """Find the optimizers' schedulers, to which they have no reference. It takes a while.

    Watching the rates would not do: a `StepLR` counts on for long before it changes one.
    """
    ours = {id(innermost(optimizer)) for optimizer in optimizers}
    return [
        each
        for each in gc.get_objects()
        if LRScheduler in type(each).__mro__  # `isinstance` would wake other libraries' proxies.
        and id(innermost(getattr(each, "optimizer", None))) in ours
    ]


def updates_made(optimizer: Optimizer) -> int | None:
    """Give the count that Adam and its like keep, or None."""
    states = getattr(optimizer, "state", {}).values()
    steps = [s["step"] for s in states if isinstance(s, dict) and s.get("step") is not None]
    return max(map(int, steps), default=None)


def has_trained(optimizer: Optimizer) -> bool:
    """Tell whether an optimizer's count, or else its momentum, shows any update."""
    made = updates_made(optimizer)
    return any(getattr(optimizer, "state", {}).values()) if made is None else made > 0


class Watcher:
    """Tells an optimizer's schedulers of its updates, loads and new groups.

    It holds them weakly, as it does the optimizer, so that none waits for the garbage collector.
    """

    _ALL: ClassVar[weakref.WeakKeyDictionary[Optimizer, Watcher]] = weakref.WeakKeyDictionary()

    def __init__(self, optimizer: Optimizer) -> None:
        self.schedulers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._paused, self._step = False, -1
        self._owner: Callable[[], Any] = lambda: None
        self._pace, self._has_served = Pace(), True
        # Loading leaves no mark but this: it puts "params" after a group's settings.
        keys = [key for key in optimizer.param_groups[0] if key in (*optimizer.defaults, "params")]
        self.just_loaded = keys[1:][-1:] == ["params"] and not hasattr(optimizer, "_opt_called")
        """Whether the optimizer has loaded a state, and made no update since."""
        self._latest: tuple[int, Callable[[int], list[float]]] | None = None
        self._optimizer = weakref.ref(optimizer)
        self._add = vars(optimizer).get("add_param_group")
        vars(optimizer)["add_param_group"] = self._add_group
        if hasattr(optimizer, "_optimizer_load_state_dict_post_hooks"):  # Some wrappers lack hooks.
            optimizer.register_load_state_dict_post_hook(self._loaded)
            optimizer.register_step_pre_hook(self._updating)

    @classmethod
    def of(cls, optimizer: Optimizer) -> Watcher:
        """Give the one watcher of an optimizer."""
        if (optimizer := innermost(optimizer)) not in cls._ALL:
            cls._ALL[optimizer] = cls(optimizer)
        return cls._ALL[optimizer]

    @classmethod
    @contextmanager
    def pausing(cls, optimizers: list[Optimizer]) -> Iterator[None]:
        """Let optimizers train at rates that are not their schedulers'."""
        watchers = [cls._ALL[each] for each in map(innermost, optimizers) if each in cls._ALL]
        for watcher in watchers:
            watcher._paused = True
        try:
            yield
        finally:
            for watcher in watchers:
                watcher._paused = False

    @property
    def owner(self) -> Any:
        """The scheduler that was last built or placed, which is the one to check updates."""
        return self._owner()

    def serve(self, scheduler: Any) -> None:
        """Add a scheduler, and make it the owner."""
        self.schedulers.add(scheduler)
        self._owner, self._has_served, self._step = weakref.ref(scheduler), False, -1

    def take_new_rates(self, groups: list[dict[str, Any]]) -> None:
        """Let a second scheduler start from any rates that were set after the first one's last."""
        if self._latest:
            step, rates = self._latest
            ours = [*rates(step), *rates(step + 1)]
            for group in groups:
                if not any(math.isclose(group["lr"], rate, rel_tol=1e-2) for rate in ours):
                    group["initial_lr"] = float(group["lr"])
        self._latest = None

    def _loaded(self, optimizer: Optimizer) -> None:
        separate_rates(optimizer)
        self.just_loaded, self._latest = True, None
        for scheduler in sorted(self.schedulers, key=lambda each: each is self.owner):
            scheduler._optimizer_loaded()

    def _add_group(self, param_group: dict[str, Any]) -> None:
        optimizer: Any = self._optimizer()
        (self._add or partial(type(optimizer).add_param_group, optimizer))(param_group)
        separate_rates(optimizer)
        for scheduler in self.schedulers:
            scheduler._group_added(optimizer.param_groups[-1])

    def _updating(self, optimizer: Optimizer, *_: Any) -> None:
        # Counting inside compiled code would compile it again at every step.
        if _is_compiling() or self._paused:
            return
        groups = optimizer.param_groups
        if groups[0].get("capturable") or _lays_out_state(optimizer):
            return
        self.just_loaded = False
        # DeepSpeed calls `step` for each shard, and shows that shard's parameters alone.
        part = id(next((group["params"][0] for group in groups if group["params"]), None))
        self._latest = None
        if scheduler := self.owner:
            self._has_served = True
            scheduler._before_update(part)
            if (
                scheduler.last_epoch > self._step
            ):  # Else another scheduler may be setting the rates.
                self._latest = scheduler.last_epoch, scheduler._driver.planned()
            self._step = scheduler.last_epoch
        elif not self._has_served:  # It was built and thrown away.
            self._pace.update(part, 0, lambda: not any(group["lr"] for group in groups))


def _is_compiling() -> bool:
    home = torch.compiler if hasattr(torch.compiler, "is_compiling") else torch._utils  # Before 2.3
    return bool(home.is_compiling())


def _lays_out_state(optimizer: Optimizer) -> bool:
    """`torch.distributed.checkpoint` takes an empty step, at rate 0, to create the state."""
    empty = not (getattr(optimizer, "state", None) or optimizer.param_groups[0]["lr"])
    return empty and caller("_init_optim_state") is not None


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
