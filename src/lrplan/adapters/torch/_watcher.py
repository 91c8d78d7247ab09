"""The hooks through which a torch optimizer tells our scheduler what happens to it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from torch import Tensor
from torch.compiler import is_compiling
from torch.optim import Optimizer

from lrplan.adapters.torch._optimizers import unshare_tensor_rates, unwrap
from lrplan.adapters.torch._private import has_hooks
from lrplan.scheduler import LoopCheck, Slot

_UPDATES_AT_RATE_0 = 5


class OptimizerWatcher:
    """Reports an optimizer's updates, loads and new groups to the scheduler in charge of it.

    It holds weak references to both, so that neither has to wait for the garbage collector.

    Attributes:
        slots: The groups as that scheduler last wrote them. They outlive the scheduler.
        has_had_owner: Whether one of our schedulers has been in charge.
        is_compiled: Whether `torch.compile` has traced an update.
    """

    _ALL: ClassVar[weakref.WeakKeyDictionary[Optimizer, OptimizerWatcher]] = (
        weakref.WeakKeyDictionary()
    )

    def __init__(self, optimizer: Optimizer) -> None:
        self.slots: list[Slot] = []
        self.is_compiled = False
        self.has_had_owner = False
        self._has_begun = False
        self._owner: Callable[[], Any] = lambda: None
        self._is_paused = False
        self._has_been_saved = False
        self._tensors_before_load: list[dict[str, Any]] = []
        self._check_without_owner = LoopCheck(is_over=True)
        self._optimizer = weakref.ref(optimizer)
        self._wrapped_add_group = vars(optimizer).get("add_param_group")
        vars(optimizer)["add_param_group"] = self._add_group
        if has_hooks(optimizer):
            optimizer.register_state_dict_pre_hook(self._before_save)
            optimizer.register_load_state_dict_pre_hook(self._before_load)
            optimizer.register_load_state_dict_post_hook(self._after_load)
            optimizer.register_step_pre_hook(self._before_step)

    @classmethod
    def of(cls, optimizer: Optimizer) -> OptimizerWatcher:
        """Return an optimizer's watcher, and install one if it has none."""
        if (optimizer := unwrap(optimizer)) not in cls._ALL:
            cls._ALL[optimizer] = cls(optimizer)
        return cls._ALL[optimizer]

    @classmethod
    @contextmanager
    def paused(cls, optimizers: list[Optimizer]) -> Iterator[None]:
        """Stop checking updates, so that the optimizers can train at other rates."""
        watchers = [cls._ALL[each] for each in map(unwrap, optimizers) if each in cls._ALL]
        for watcher in watchers:
            watcher._is_paused = True
        try:
            yield
        finally:
            for watcher in watchers:
                watcher._is_paused = False

    def put_in_charge(self, scheduler: Any, slots: list[Slot]) -> None:
        """Make a scheduler the owner, as it is built, loaded or moved by `seek`."""
        self._owner = weakref.ref(scheduler)
        self.slots = slots
        self.has_had_owner = True
        self._has_begun |= scheduler.last_epoch > 0

    @property
    def has_begun(self) -> bool:
        """Whether there has been an update or a step since the latest scheduler was built."""
        owner = self._owner()
        return self._has_begun or (owner is not None and owner.last_epoch > 0)

    def begin_stage(self, *, checks_loop: bool) -> None:
        """Record that a new scheduler has been built."""
        self._has_begun = False
        self._check_without_owner = LoopCheck(is_over=not checks_loop)

    def _before_save(self, optimizer: Optimizer) -> None:
        self._has_been_saved = True

    def _before_load(self, optimizer: Optimizer, _: Any) -> None:
        groups = optimizer.param_groups
        self._tensors_before_load = [
            {key: value for key, value in group.items() if _is_tensor_setting(key, value)}
            for group in groups
        ]
        if scheduler := self._owner():
            scheduler._before_optimizer_load()

    def _after_load(self, optimizer: Optimizer) -> None:
        # A CUDA graph holds the addresses of the tensors that the load has just replaced.
        for group, tensors in zip(optimizer.param_groups, self._tensors_before_load, strict=False):
            for key, kept in tensors.items():
                group[key] = _filled(kept, group.get(key, kept))
        unshare_tensor_rates(optimizer)
        if scheduler := self._owner():
            scheduler._torch_optimizer_loaded(may_be_its_own=self._has_been_saved)

    def _add_group(self, param_group: dict[str, Any]) -> None:
        optimizer: Any = self._optimizer()
        add = self._wrapped_add_group or partial(type(optimizer).add_param_group, optimizer)
        add(param_group)
        unshare_tensor_rates(optimizer)
        if scheduler := self._owner():
            scheduler._group_added(optimizer.param_groups[-1])

    def _before_step(self, optimizer: Optimizer, *_: Any) -> None:
        if is_compiling():  # A counter in compiled code would have it compiled again at each step.
            self.is_compiled = self._has_begun = True
        elif self._is_paused:
            pass
        elif (scheduler := self._owner()) is not None:
            self._has_begun = True
            scheduler._before_torch_update(optimizer)
        elif not (self._has_begun or self._check_without_owner.is_over):
            # The script has built a scheduler, and kept no reference by which to step it.
            is_stuck = not any(group["lr"] for group in optimizer.param_groups)
            patience = _UPDATES_AT_RATE_0 if is_stuck else math.inf
            self._check_without_owner.check_update(0, 0, lambda: patience)


def _is_tensor_setting(key: str, value: Any) -> bool:
    parts = value if isinstance(value, tuple) else [value]
    return not key.startswith("initial_") and all(
        isinstance(part, Tensor) and part.numel() == 1 for part in parts
    )


def _filled(kept: Any, loaded: Any) -> Any:
    """Put a loaded setting into the tensor, or the tuple of them, that a group had before."""
    if isinstance(kept, tuple):
        return tuple(map(_filled, kept, loaded))
    return kept.fill_(float(loaded))
