"""Any schedule as a MegEngine `LRScheduler`."""

from __future__ import annotations

from typing import Any

from lrplan.core import Plateau, bad_value, requires_extra
from lrplan.scheduler import BaseScheduler, Driver, RateSchedules

with requires_extra("megengine"):
    from megengine.optimizer import LRScheduler, Optimizer

__all__ = ["Scheduler"]


class Scheduler(BaseScheduler, LRScheduler):
    """Sets a MegEngine optimizer's values from schedules. Call `step()` after each update.

    The arguments and methods are those of `lrplan.adapters.torch.Scheduler`. `current_epoch`
    counts the updates done.
    """

    _COUNTER = "current_epoch"

    def __init__(
        self,
        optimizer: Optimizer,
        schedule: RateSchedules,
        *,
        plateau: Plateau | None = None,
        on_change: str = "error",
        check_loop: bool = True,
        **hyperparameters: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise bad_value("optimizer", optimizer, "is not a MegEngine optimizer.")
        self._driver = Driver(optimizer, schedule, hyperparameters, plateau, on_change)
        self._checks_loop = check_loop
        super().__init__(optimizer)
        self._watch_optimizer(optimizer)

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update, or go to where `epoch` updates are done."""
        self._advance() if epoch is None else self.seek(epoch)

    def _optimizer_step_count(self) -> int | None:
        states = self.optimizer._state.values()
        return max((int(state["step"].item()) for state in states if "step" in state), default=None)

    get_lr = BaseScheduler.get_last_lr
