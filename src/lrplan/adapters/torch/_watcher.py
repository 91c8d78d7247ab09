"""The hooks through which a torch optimizer tells our schedulers what happens to it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import torch
from torch.optim import Optimizer

from lrplan.adapters.torch._optimizers import unshare_tensor_rates, unwrap
from lrplan.scheduler import LoopCheck, calling_frame


class OptimizerWatcher:
    """Tells an optimizer's schedulers of its updates, loads and new groups.

    It holds them weakly, as it does the optimizer, so that none waits for the garbage collector.
    """

    _ALL: ClassVar[weakref.WeakKeyDictionary[Optimizer, OptimizerWatcher]] = (
        weakref.WeakKeyDictionary()
    )

    def __init__(self, optimizer: Optimizer) -> None:
        self.schedulers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._paused = False
        self._owner: Callable[[], Any] = lambda: None
        self._owner_saw_update = True
        self._step = -1
        """The owner's step at the latest update."""
        self._last_rates: tuple[int, Callable[[int], list[float]]] | None = None
        """That step and the owner's rate function, as long as the owner sets the rates."""
        self._loop_check = LoopCheck()
        # Loading leaves no mark but this: it puts "params" after a group's settings.
        keys = [key for key in optimizer.param_groups[0] if key in (*optimizer.defaults, "params")]
        self.just_loaded = keys[1:][-1:] == ["params"] and not hasattr(optimizer, "_opt_called")
        """Whether the optimizer has loaded a state, and made no update since."""
        self._optimizer = weakref.ref(optimizer)
        self._wrapped_add_group = vars(optimizer).get("add_param_group")
        vars(optimizer)["add_param_group"] = self._add_group
        if hasattr(optimizer, "_optimizer_load_state_dict_post_hooks"):  # Some wrappers lack hooks.
            optimizer.register_load_state_dict_post_hook(self._after_load)
            optimizer.register_step_pre_hook(self._before_step)

    @classmethod
    def of(cls, optimizer: Optimizer) -> OptimizerWatcher:
        """Give an optimizer's watcher, and install one if it has none."""
        if (optimizer := unwrap(optimizer)) not in cls._ALL:
            cls._ALL[optimizer] = cls(optimizer)
        return cls._ALL[optimizer]

    @classmethod
    @contextmanager
    def paused(cls, optimizers: list[Optimizer]) -> Iterator[None]:
        """Stop checking updates, so that the optimizers can train at other rates."""
        watchers = [cls._ALL[each] for each in map(unwrap, optimizers) if each in cls._ALL]
        for watcher in watchers:
            watcher._paused = True
        try:
            yield
        finally:
            for watcher in watchers:
                watcher._paused = False

    @property
    def owner(self) -> Any:
        """The scheduler that was last built, loaded or moved by `seek`. It checks the updates."""
        return self._owner()

    def register(self, scheduler: Any) -> None:
        """Add a scheduler, and make it the owner."""
        self.schedulers.add(scheduler)
        self._owner, self._owner_saw_update, self._step = weakref.ref(scheduler), False, -1

    def adopt_outside_rates(self, groups: list[dict[str, Any]]) -> None:
        """Make a rate that was set after the owner's last step a new scheduler's `initial_lr`."""
        if self._last_rates:
            step, rates = self._last_rates
            ours = [*rates(step), *rates(step + 1)]
            for group in groups:
                if not any(math.isclose(group["lr"], rate, rel_tol=1e-2) for rate in ours):
                    group["initial_lr"] = float(group["lr"])
        self._last_rates = None

    def _after_load(self, optimizer: Optimizer) -> None:
        unshare_tensor_rates(optimizer)
        self.just_loaded, self._last_rates = True, None
        for scheduler in sorted(self.schedulers, key=lambda each: each is self.owner):
            scheduler._optimizer_loaded()

    def _add_group(self, param_group: dict[str, Any]) -> None:
        optimizer: Any = self._optimizer()
        (self._wrapped_add_group or partial(type(optimizer).add_param_group, optimizer))(
            param_group
        )
        unshare_tensor_rates(optimizer)
        for scheduler in self.schedulers:
            scheduler._group_added(optimizer.param_groups[-1])

    def _before_step(self, optimizer: Optimizer, *_: Any) -> None:
        # A counter inside compiled code would have it compiled again at every step.
        if torch.compiler.is_compiling() or self._paused:
            return
        groups = optimizer.param_groups
        if groups[0].get("capturable") or _is_creating_state(optimizer):
            return
        self.just_loaded = False
        # DeepSpeed calls `step` for each shard, and shows that shard's parameters alone.
        shard = id(next((group["params"][0] for group in groups if group["params"]), None))
        self._last_rates = None
        if scheduler := self.owner:
            self._owner_saw_update = True
            scheduler._before_update(shard)
            if scheduler.last_epoch > self._step:  # Else the rates may be another scheduler's.
                self._last_rates = scheduler.last_epoch, scheduler._driver.rates_function()
            self._step = scheduler.last_epoch
        elif not self._owner_saw_update:  # The script built a scheduler and kept no reference.
            self._loop_check.check_update(
                shard, 0, lambda: not any(group["lr"] for group in groups)
            )


def _is_creating_state(optimizer: Optimizer) -> bool:
    """Recognise the step at rate 0 by which `torch.distributed.checkpoint` creates the state."""
    empty = not (getattr(optimizer, "state", None) or optimizer.param_groups[0]["lr"])
    return empty and calling_frame("_init_optim_state") is not None
