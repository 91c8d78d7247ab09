"""Any schedule as a PyTorch `LRScheduler`."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from lrplan.adapters._driver import Driver
from lrplan.adapters._plan import Rates
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._extras import needs
from lrplan.core._numbers import count
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule

with needs("torch"):
    from torch import Tensor
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

__all__ = ["Scheduler"]


# Other libraries give meaning to names that this class must therefore never have: Accelerate to
# `total_steps`, and DeepSpeed to `__call__` and `__len__`.
class Scheduler(LRScheduler):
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

    @property
    def schedule(self) -> Schedule:
        """The learning-rate schedule being followed, or the first of several."""
        return self._driver.main

    @property
    def plateau(self) -> Plateau | None:
        """The plateau in use, with its cuts so far."""
        return self._driver.plateau

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update. Passing `epoch` is torch's old way to `seek`."""
        if epoch is None:
            self.last_epoch = step = self.last_epoch + 1
            self._driver.write(step)
        else:
            self.seek(epoch)

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        self.last_epoch = self._placed_at = count("step", step, least=0)
        self._driver.write(self.last_epoch)

    def observe(self, metric: float | Tensor) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update."""
        self._driver.observe(metric, self.last_epoch)  # type: ignore[arg-type]

    def get_lr(self) -> list[float | Tensor]:
        """Give each group's rate for the next update, as floats."""
        return [*self._driver.rates(max(self.last_epoch, 0))]

    get_last_lr = get_lr

    @property
    def _last_lr(self) -> list[float | Tensor]:  # type: ignore[override]
        return self.get_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.step(epoch)  # This is how SequentialLR enters a later child.

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {"last_epoch": self.last_epoch, "lrplan": self._driver.save(self.last_epoch)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once."""
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("lrplan"), str):
            raise ScheduleError(
                f"{brief(state_dict)} is not the state of an lrplan Scheduler. To continue from "
                "another scheduler's checkpoint, call seek(updates_done)."
            )
        state = self._driver.load(state_dict["lrplan"])
        self.last_epoch, self._placed_at = state.step, None
        if state.in_charge:
            self.seek(state.step)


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
