"""Any schedule as a PyTorch `LRScheduler`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.adapters.torch import _ranks
from lrplan.adapters.torch import _under_lightning as lightning
from lrplan.adapters.torch._optimizers import (
    SkippedUpdates,
    as_optimizers,
    betas_as_tensors,
    find_schedulers,
    has_trained,
    optimizer_step_count,
    overflowed,
    unshare_tensor_rates,
    unwrap,
)
from lrplan.adapters.torch._watcher import OptimizerWatcher
from lrplan.core._plateau import Plateau, as_metric
from lrplan.core._schedule import Schedule
from lrplan.scheduler import (
    BETAS,
    BaseScheduler,
    Driver,
    RateSchedules,
    recover_script_rate,
    schedules_by_name,
)
from lrplan.steering import Steering


# Other libraries give meaning to names that this class must therefore never have: Accelerate to
# `total_steps`, and DeepSpeed to `__call__` and `__len__`.
class Scheduler(BaseScheduler, LRScheduler):
    """Sets an optimizer's learning rate, and any other hyperparameter, from schedules.

    Call `step()` after each update. The values depend on the number of updates alone, so a resume
    is exact in any order of building and loading. It waits when a `GradScaler` skips an update.
    A loop that steps it several times for each update, or leaves it at rate 0, is refused.

    Args:
        optimizer: One optimizer, or a list of them that share one clock and one state.
        schedule: A schedule or its text form. Without a peak, it multiplies each group's own
            rate. With one, the highest group gets its value, and the others keep their ratio to
            that. A list, or a dict by the groups' `"name"`, gives each group its own.
        plateau: Lowers the rate when the metric passed to `observe` stalls. It is copied.
        on_change: What loading does when the saved run had other rates in its past:
            `"error"`, keep the `"saved"` one, jump to the `"new"` one, or `"continue"` to the new
            one's end without a jump.
        control: The run's folder. `lrplan steer FOLDER` can then edit the running job.
        finish_in: A time from now, such as `"24 hours"`. If the plan will not end by then, it is
            shortened so that its decay does. With either of these, loop until `finished`.
        **hyperparameters: Schedules for `weight_decay`, `momentum`, `beta1`, `beta2` or any other
            number in the groups. One without a length takes the run of `schedule`.

    >>> import torch
    >>> from lrplan.adapters.torch import Scheduler
    >>> optimizer = torch.optim.AdamW(torch.nn.Linear(1, 1).parameters(), lr=0.1)
    >>> scheduler = Scheduler(optimizer, lp.linear(total=2), weight_decay=lp.ramp(0, 0.4))
    >>> scheduler.step()
    >>> scheduler.get_last_lr(), optimizer.param_groups[0]["weight_decay"]
    ([0.05], 0.2)
    """

    _COUNTER = "last_epoch"
    _steering: Steering | None = None
    _has_torch_scheduler = False
    """Whether a scheduler that is not ours has been found on one of the optimizers."""

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        schedule: RateSchedules,
        *,
        plateau: Plateau | None = None,
        on_change: str = "error",
        control: str | os.PathLike[str] | None = None,
        finish_in: str | timedelta | None = None,
        **hyperparameters: Any,
    ) -> None:
        steering = None if control is None and finish_in is None else Steering(control, finish_in)
        self.optimizers = optimizers = as_optimizers(optimizer)
        """All of its optimizers. `optimizer` is the first."""
        scheduled = "initial_lr" in optimizers[0].param_groups[0]
        relative = any(s.relative for s in schedules_by_name(schedule).values())
        for each in optimizers:
            watcher = OptimizerWatcher.of(each)
            watcher.adopt_outside_rates(each.param_groups)
            if relative and watcher.just_loaded and (scheduled or has_trained(each)):
                recover_script_rate(each)
        self._driver = Driver(optimizers, schedule, hyperparameters, plateau, on_change)
        self._accelerate: Any = None
        """Accelerate's `GradientState`, in a job that uses it."""
        self.last_epoch = 0
        if any(OptimizerWatcher.of(each).just_loaded for each in optimizers):
            self._check_loaded(scheduled)
        for each in optimizers:
            unshare_tensor_rates(each)
        self._prepare_betas()
        self._connect()
        super().__init__(optimizers[0])
        self.base_lrs = [group["initial_lr"] for group in self._groups]
        self._accelerate = getattr(optimizers[0], "gradient_state", None)
        self._steering = steering
        if steering:
            steering.ranks = _ranks
            steering.begin(self._driver)

    def _prepare_betas(self) -> None:
        for each in self.optimizers if BETAS.keys() & self._driver.schedules.keys() else ():
            betas_as_tensors(each)

    def _connect(self) -> None:
        self._watchers = [*map(OptimizerWatcher.of, self.optimizers)]
        for watcher in self._watchers:
            watcher.register(self)
        self._all_skips = [SkippedUpdates.of(unwrap(each)) for each in self.optimizers]
        self._skips = self._all_skips[0]
        self._waited_for = [skips.pending for skips in self._all_skips]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `_connect` sets. The driver pickles itself as its versioned state."""
        hooks = "_watchers", "_all_skips", "_skips", "_waited_for", "_loop_check"
        return {name: value for name, value in vars(self).items() if name not in hooks}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.optimizers = [state["optimizer"]]  # The first release pickled no list.
        vars(self).update(state)
        self._connect()  # A copied optimizer has lost its hooks.
        if self._steering:
            self._steering.ranks = _ranks

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return [group for each in self.optimizers for group in each.param_groups]

    def _optimizer_step_count(self) -> int | None:
        return max(filter(None, map(optimizer_step_count, self.optimizers)), default=None)

    def _optimizer_loaded(self, trained: bool = False) -> None:
        self._prepare_betas()
        self._check_loaded("initial_lr" in self._groups[0])

    def _check_loaded(self, scheduled: bool) -> None:
        # Plain SGD keeps no state, so only its rate can show that it has trained.
        moved = scheduled and not self._driver.in_charge(0)
        super()._optimizer_loaded(moved or any(map(has_trained, self.optimizers)))

    def _group_added(self, group: dict[str, Any]) -> None:
        """Write a new group's values. One from a fine-tuning callback keeps its rate for now."""
        driver, step, rate = self._driver, self.last_epoch, float(group["lr"])
        if not driver.in_charge(step):
            return
        if (trainer := lightning.running_trainer()) and lightning.has_finetuning(trainer):
            index = next(i for i, other in enumerate(self._groups) if other is group)
            if (ratio := driver.ratio_for(index, rate, step)) is None and not rate:
                ratio = driver.group_schedules()[0][1] * lightning.unfrozen_group_ratio()
            driver.set_ratios(step, {} if ratio is None else {index: ratio})
        driver.write(step)

    def _before_update(self, shard: int = 0) -> None:
        if self._loop_check is None and (trainer := lightning.running_trainer()):
            lightning.step_every_update(trainer, self)
        # Until its first step, a scheduler may be waiting for a GradScaler to find its scale.
        if self.last_epoch or not any(map(overflowed, map(unwrap, self.optimizers))):
            super()._before_update(shard)

    def _on_outside_rates(self, rates: dict[int, float]) -> None:
        driver, step, trainer = self._driver, self.last_epoch, lightning.running_trainer()
        if trainer and lightning.has_finetuning(trainer):
            ratios = {i: driver.ratio_for(i, rate, step) for i, rate in rates.items()}
            driver.set_ratios(step, {i: r for i, r in ratios.items() if r is not None})
            return
        # Another scheduler may be taking over, and would build on the rate that it finds. The
        # search for one is slow, so it is not repeated while the rate is set at every step.
        set_last_step = self._undone_rates and self._undone_rates[0] == step - 1
        if not (self._has_torch_scheduler or set_last_step):
            others = find_schedulers(self.optimizers)
            self._has_torch_scheduler = not all(isinstance(other, Scheduler) for other in others)
        if not self._has_torch_scheduler:
            super()._on_outside_rates(rates)

    def _why_others_miscount(self) -> str | None:
        state = sys.modules.get("accelerate.state")
        if self._accelerate and state and (processes := state.PartialState().num_processes) > 1:
            return f"Accelerate steps other schedulers once for each of its {processes} processes."
        return None

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update, unless it was skipped. With `epoch`, it does as `seek`."""
        if epoch is not None:
            self.seek(epoch)
        elif not ((self._skips.pending or self._accelerate) and self._update_was_skipped()):
            self.last_epoch = step = self.last_epoch + 1
            self._driver.advance(step)
            if self._steering:
                self._steering.after_step(self._driver, step)

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        if self._steering:
            self._steering.saved(self._driver, self.last_epoch)
        return super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        The state of one of torch's own schedulers gives the step, if it counted updates.
        """
        super().load_state_dict(state_dict)
        if self._steering:
            has_id = "lrplan" in state_dict and bool(self._driver.run_id)
            self._steering.loaded(self._driver, self.last_epoch, has_id)

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        super()._apply_edit(edited)
        if self._steering:
            self._steering.edited(self.last_epoch)

    def _update_was_skipped(self) -> bool:
        """Tell whether Accelerate is still accumulating, or every optimizer skipped its update."""
        if self._accelerate and not self._accelerate.sync_gradients:
            return True
        pending = [skips.pending for skips in self._all_skips]
        skipped = None not in pending and pending != self._waited_for
        self._waited_for = pending
        wrapped = (getattr(each, "step_was_skipped", False) for each in self.optimizers)
        return skipped or bool(self._accelerate and all(wrapped))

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
        for watcher in self._watchers:
            watcher.register(self)

    def observe(self, metric: float | Tensor) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update.

        Under `torch.distributed`, call it on every rank. All then decide on the ranks' mean.
        """
        number = as_metric(metric)
        super().observe(_ranks.mean_over_ranks(number) if self.plateau else number)

    get_lr = BaseScheduler.get_last_lr

    @property
    def _last_lr(self) -> list[float | Tensor]:  # type: ignore[override]
        return self.get_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.step(epoch)  # This is how SequentialLR enters a later child.
