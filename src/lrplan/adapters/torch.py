"""Any schedule as a PyTorch `LRScheduler`."""

from __future__ import annotations

import weakref
from typing import Any

from lrplan.adapters._driver import Driver
from lrplan.adapters._plan import Rates
from lrplan.adapters._scheduling import Scheduling
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._extras import needs
from lrplan.core._plateau import Plateau

with needs("torch"):
    from torch import Tensor
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

__all__ = ["Scheduler"]


# Other libraries give meaning to names that this class must therefore never have: Accelerate to
# `total_steps`, and DeepSpeed to `__call__` and `__len__`.
class Scheduler(Scheduling, LRScheduler):
    """Sets an optimizer's learning rate, and any other hyperparameter, from schedules.

    Call `step()` after each update. The values depend on the number of updates alone, so a resume
    is exact in any order of building and loading.

    Args:
        optimizer: The group with the highest initial rate gets the schedule's value, and the
            others keep their ratio to it.
        schedule: A schedule or its text form. A list, or a dict by the groups' `"name"`, gives
            each group its own.
        plateau: Lowers the rate when the metric passed to `observe` stalls. It is copied.
        on_change: What loading does when the saved run had a schedule with another past:
            `"error"`, keep the `"saved"` one, or jump to the `"new"` one.
        **hyperparameters: Schedules for `weight_decay`, `momentum`, `beta1`, `beta2` or any other
            number in the groups. One without a length takes the run of `schedule`.

    >>> import torch
    >>> from lrplan.adapters.torch import Scheduler
    >>> optimizer = torch.optim.AdamW(torch.nn.Linear(1, 1).parameters())
    >>> scheduler = Scheduler(optimizer, lp.linear(1.0, total=4), weight_decay=lp.ramp(0, 0.4))
    >>> scheduler.step()
    >>> scheduler.get_last_lr(), optimizer.param_groups[0]["weight_decay"]
    ([0.75], 0.1)
    """

    _COUNTER = "last_epoch"

    def __init__(
        self,
        optimizer: Optimizer,
        schedule: Rates,
        *,
        plateau: Plateau | None = None,
        on_change: str = "error",
        **hyperparameters: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise ScheduleError(f"optimizer={brief(optimizer)} is not a torch.optim.Optimizer.")
        self._driver = Driver(optimizer, schedule, hyperparameters, plateau, on_change)
        self._placed_at: int | None = None
        _separate_rates(optimizer)
        super().__init__(optimizer)
        _watch(optimizer, weakref.ref(self))

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update. Passing `epoch` is torch's old way to `seek`."""
        if epoch is None:
            self.last_epoch = step = self.last_epoch + 1
            self._driver.write(step)
        else:
            self.seek(epoch)

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        super().seek(step)
        self._placed_at = self.last_epoch

    get_lr = Scheduling.get_last_lr

    @property
    def _last_lr(self) -> list[float | Tensor]:  # type: ignore[override]
        return self.get_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.step(epoch)  # This is how SequentialLR enters a later child.


def _separate_rates(optimizer: Optimizer) -> None:
    """Copy a tensor rate that groups share, where the last write would win."""
    seen = set()
    for settings in (*optimizer.param_groups, optimizer.defaults):
        if isinstance(rate := settings.get("lr"), Tensor):
            settings["lr"] = rate.clone() if id(rate) in seen else rate
            seen.add(id(rate))


def _watch(optimizer: Optimizer, scheduler: weakref.ref[Scheduler]) -> None:
    """Keep the rates right when the optimizer changes between two of the scheduler's steps."""
    while isinstance(getattr(optimizer, "optimizer", None), Optimizer):  # Accelerate's wrapper
        optimizer = optimizer.optimizer  # type: ignore[attr-defined]
    owner, add = weakref.ref(optimizer), vars(optimizer).get("add_param_group")

    def after_loading(loaded: Optimizer) -> None:
        _separate_rates(loaded)
        if (self := scheduler()) and self._placed_at == self.last_epoch:
            self.seek(self.last_epoch)

    def add_param_group(param_group: dict[str, Any]) -> None:
        optimizer: Any = owner()
        add(param_group) if add else type(optimizer).add_param_group(optimizer, param_group)
        _separate_rates(optimizer)
        if (self := scheduler()) and self._driver.in_charge(self.last_epoch):
            self._driver.write(self.last_epoch)

    vars(optimizer)["add_param_group"] = add_param_group
    if hasattr(optimizer, "_optimizer_load_state_dict_post_hooks"):  # Some wrappers lack hooks.
        optimizer.register_load_state_dict_post_hook(after_loading)
