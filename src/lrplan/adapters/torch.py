"""Any schedule as a PyTorch `LRScheduler`."""

from __future__ import annotations

import sys
from typing import Any

from lrplan.adapters._driver import Driver
from lrplan.adapters._plan import Rates
from lrplan.adapters._scheduling import Scheduling
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._extras import needs
from lrplan.core._plateau import Plateau, as_metric

with needs("torch"):
    from torch import Tensor
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

    from lrplan.adapters._capture import capture
    from lrplan.adapters._lightning_guard import guard
    from lrplan.adapters._sweep import range_test
    from lrplan.adapters._sweep_result import RangeTest
    from lrplan.adapters._torch_hooks import (
        Skips,
        innermost,
        mean_over_ranks,
        separate_rates,
        watch,
    )

__all__ = ["RangeTest", "Scheduler", "capture", "range_test"]


# Other libraries give meaning to names that this class must therefore never have: Accelerate to
# `total_steps`, and DeepSpeed to `__call__` and `__len__`.
class Scheduler(Scheduling, LRScheduler):
    """Sets an optimizer's learning rate, and any other hyperparameter, from schedules.

    Call `step()` after each update. The values depend on the number of updates alone, so a resume
    is exact in any order of building and loading. It waits when a `GradScaler` skips an update.

    Args:
        optimizer: The group with the highest initial rate gets the schedule's value, and the
            others keep their ratio to it.
        schedule: A schedule or its text form. A list, or a dict by the groups' `"name"`, gives
            each group its own.
        plateau: Lowers the rate when the metric passed to `observe` stalls. It is copied.
        on_change: What loading does when the saved run had a schedule with another past:
            `"error"`, keep the `"saved"` one, jump to the `"new"` one, or `"continue"` to the new
            one's end without a jump.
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
        self._accelerate: Any = None
        separate_rates(optimizer)
        self._connect(optimizer)
        self._waited_for = self._skips.pending
        super().__init__(optimizer)
        self._accelerate = getattr(optimizer, "gradient_state", None)
        if type(self) is Scheduler:
            guard(self)

    def _connect(self, optimizer: Optimizer) -> None:
        watch(innermost(optimizer), self._optimizer_loaded, self._group_added)
        self._skips = Skips.of(innermost(optimizer))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect(self.optimizer)  # A copied optimizer has lost its hooks.

    def _optimizer_loaded(self) -> None:
        if self._placed_at == self.last_epoch:
            self.seek(self.last_epoch)

    def _group_added(self) -> None:
        if self._driver.in_charge(self.last_epoch):
            self._driver.write(self.last_epoch)

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update, unless it was skipped. `epoch` is the old way to `seek`."""
        if epoch is not None:
            self.seek(epoch)
        elif not ((self._skips.pending or self._accelerate) and self._no_update()):
            self.last_epoch = step = self.last_epoch + 1
            self._driver.write(step)

    def _no_update(self) -> bool:
        """Tell whether Accelerate is still accumulating, or mixed precision skipped the update."""
        if self._accelerate and not self._accelerate.sync_gradients:
            return True
        skipped = self._skips.pending not in (None, self._waited_for)
        self._waited_for = self._skips.pending
        return skipped or bool(self._accelerate and getattr(self.optimizer, "step_was_skipped", 0))

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Decline the wrapper of `accelerator.prepare`, which would step once for each process."""
        if accelerate := sys.modules.get("accelerate.state"):
            self._accelerate = accelerate.GradientState()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        super().seek(step)
        self._placed_at = self.last_epoch

    def observe(self, metric: float | Tensor) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update.

        Under `torch.distributed`, call it on every rank. All then decide on the ranks' mean.
        """
        number = as_metric(metric)
        super().observe(mean_over_ranks(number) if self.plateau else number)

    get_lr = Scheduling.get_last_lr

    @property
    def _last_lr(self) -> list[float | Tensor]:  # type: ignore[override]
        return self.get_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.step(epoch)  # This is how SequentialLR enters a later child.
