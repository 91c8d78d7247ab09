"""Keeping schedulers informed of what happens to their torch optimizer."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import torch
from torch.optim import Optimizer

from lrplan.adapters._frames import caller
from lrplan.adapters._pace import Pace
from lrplan.adapters._torch_hooks import innermost, separate_rates

# Before torch 2.3, only the private one exists.
_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


class Watcher:
    """Tells an optimizer's schedulers of its updates, loads and new groups.

    It holds them weakly, as it does the optimizer, so that none waits for the garbage collector.
    """

    _ALL: ClassVar[weakref.WeakKeyDictionary[Optimizer, Watcher]] = weakref.WeakKeyDictionary()

    def __init__(self, optimizer: Optimizer) -> None:
        self.schedulers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._paused = False
        self._owner: Callable[[], Any] = lambda: None
        self._has_served = True
        """Whether the owner has seen an update."""
        self._step = -1
        """Its count at the latest one."""
        self._latest: tuple[int, Callable[[int], list[float]]] | None = None
        """That count and its rates at any step, while it is the one that sets them."""
        self._pace = Pace()
        # Loading leaves no mark but this: it puts "params" after a group's settings.
        keys = [key for key in optimizer.param_groups[0] if key in (*optimizer.defaults, "params")]
        self.just_loaded = keys[1:][-1:] == ["params"] and not hasattr(optimizer, "_opt_called")
        """Whether the optimizer has loaded a state, and made no update since."""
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
            if scheduler.last_epoch > self._step:  # Else the rates may be another scheduler's.
                self._latest = scheduler.last_epoch, scheduler._driver.planned()
            self._step = scheduler.last_epoch
        elif not self._has_served:  # It was built and thrown away.
            self._pace.update(part, 0, lambda: not any(group["lr"] for group in groups))


def _lays_out_state(optimizer: Optimizer) -> bool:
    """`torch.distributed.checkpoint` takes an empty step, at rate 0, to create the state."""
    empty = not (getattr(optimizer, "state", None) or optimizer.param_groups[0]["lr"])
    return empty and caller("_init_optim_state") is not None
