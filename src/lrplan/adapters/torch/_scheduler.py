"""Any schedule as a PyTorch `LRScheduler`."""

from __future__ import annotations

import math
import operator
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from torch import Tensor, cuda
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan.adapters.torch import _optimizers, _private, _ranks
from lrplan.adapters.torch import _under_lightning as lightning
from lrplan.adapters.torch._base_rates import FoundOptimizers, read_optimizers
from lrplan.adapters.torch._cuda_graphs import require_tensors
from lrplan.adapters.torch._watcher import OptimizerWatcher
from lrplan.core import Plateau, Schedule, ScheduleError, as_metric
from lrplan.scheduler import BETAS, BaseScheduler, Driver, RateSchedules, is_our_state, is_rate
from lrplan.steering import Steering

_STEPS_TO_WATCH_WEIGHTS = 3
_NOT_PICKLED = ("_watchers", "_all_skips", "_skips", "_waited_for", "_is_starting", "_overdue_step")


# Other libraries give meaning to names that this class must therefore never have: Accelerate to
# `total_steps`, and DeepSpeed to `__call__` and `__len__`.
class Scheduler(BaseScheduler, LRScheduler):
    """Sets an optimizer's learning rate, and any other hyperparameter, from schedules.

    Call `step()` after each update. It waits when a `GradScaler` skips one. If other code sets a
    group's rate, the group follows the curve from there, scaled to match. You can build and load
    the optimizer and the scheduler in any order, and a resume is exact.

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
        check_loop: Whether to refuse a loop whose first updates contradict the plan, such as one
            that calls `step()` several times for each update. Pass False if that is meant.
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
    _accelerate: Any = None
    """Accelerate's `GradientState`, in a job that uses it."""
    _may_have_decayed = False
    """Whether the base rates may be those of a checkpoint, until a load or an update settles it."""
    _decayed_setting: str | None = None
    """Another hyperparameter whose value may be a checkpoint's. No state holds its initial one."""
    _weight_versions: list[int] | None = None
    """Each weight's count of changes, at the first `step()` that followed no update."""

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        schedule: RateSchedules,
        *,
        plateau: Plateau | None = None,
        on_change: str = "error",
        control: str | os.PathLike[str] | None = None,
        finish_in: str | timedelta | None = None,
        check_loop: bool = True,
        **hyperparameters: Any,
    ) -> None:
        steering = None if control is None and finish_in is None else Steering(control, finish_in)
        self.optimizers = optimizers = _optimizers.as_optimizers(optimizer)
        """All of its optimizers. `optimizer` is the first."""
        found = read_optimizers(optimizers)
        self._driver = Driver(optimizers, schedule, hyperparameters, plateau, on_change)
        self._checks_loop = check_loop
        for each in optimizers:
            _optimizers.rates_on_their_device(each)
            _optimizers.unshare_tensor_rates(each)
        self._prepare_betas()
        self.last_epoch = -1
        self._connect()
        super().__init__(optimizers[0])
        self._note_doubts(found)
        self._note_loaded_values(found)
        if not found.are_restored:
            self._driver.measure_added_groups_against(found.rates)
        self.base_lrs = [group["initial_lr"] for group in self._groups]
        self._accelerate = getattr(optimizers[0], "gradient_state", None)
        self._steering = steering
        if steering:
            steering.ranks = _ranks
            steering.begin(self._driver)

    def _note_doubts(self, found: FoundOptimizers) -> None:
        """Prepare to refuse the first update, unless a resume explains what was found."""
        if found.are_restored and self._may_have_trained(found.rates, may_be_its_own=False):
            self._doubt_step_0()
        if message := self._driver.two_readings(found.rates):
            self._doubts.doubt_base(message, may_be_a_resume=found.are_restored)
            if not found.are_restored:
                self._overdue_step = 1  # A compiled update cannot be refused.

    def _note_loaded_values(self, found: FoundOptimizers) -> None:
        """Record which of the groups' values may be a checkpoint's, for a later load or `seek`."""
        relative = [name for name, s in self._driver.schedules.items() if s.relative]
        if "lr" in self._driver.schedules:
            self._may_have_decayed = found.may_have_decayed and "lr" in relative
        else:  # That one group is at the stated rate says nothing of the others.
            is_suspect = found.may_have_decayed or found.may_hold_a_run
            self._may_have_decayed = is_suspect and any(map(is_rate, relative))
        if found.may_hold_a_run:
            self._decayed_setting = next((name for name in relative if not is_rate(name)), None)
        self._driver.may_be_built_after_a_load = (
            found.are_restored or found.may_hold_a_run or found.may_have_decayed
        )
        if found.are_restored:
            self._loaded_rates = found.rates

    def _prepare_betas(self) -> None:
        for each in self.optimizers if BETAS.keys() & self._driver.schedules.keys() else ():
            _optimizers.betas_as_tensors(each)

    def _connect(self) -> None:
        """Set up the hooks on the optimizers, and the other attributes that cannot be pickled."""
        self._watchers = [*map(OptimizerWatcher.of, self.optimizers)]
        for watcher in self._watchers:
            watcher.begin_stage(checks_loop=self._checks_loop)
        self._take_charge()
        self._driver.fill_tensors = _private.fill_together
        inner = map(_optimizers.unwrap, self.optimizers)
        self._all_skips = [*map(_private.SkippedUpdates.of, inner)]
        self._skips = self._all_skips[0]
        self._waited_for = [skips.pending for skips in self._all_skips]
        self._is_starting = True
        """Whether updates still have to be checked."""
        self._overdue_step = -1
        """The step that the scheduler reaches only if it is stepped without an update."""

    def _take_charge(self) -> None:
        for watcher in self._watchers:
            watcher.put_in_charge(self, self._driver.groups.slots)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `_connect` sets. The driver pickles itself as its versioned state."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _NOT_PICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.optimizers = [state["optimizer"]]  # The first release pickled no list.
        vars(self).update(state)
        self._connect()  # A copied optimizer has lost its hooks.
        if self._steering:
            self._steering.ranks = _ranks

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return [group for each in self.optimizers for group in each.param_groups]

    def step(self, epoch: int | None = None) -> None:
        """Move on by one update, unless it was skipped. `step(epoch)` is `seek(epoch)`."""
        if epoch is not None:
            self.seek(epoch)
        elif not ((self._skips.pending or self._accelerate) and self._update_was_skipped()):
            self.last_epoch = step = self.last_epoch + 1
            if not self._driver.groups.advance(step):
                self._write_carefully(step)
            if step == self._overdue_step:
                self._check_for_missing_updates(step)
            if self._steering:
                self._steering.after_step(self._driver, step)

    def _update_was_skipped(self) -> bool:
        """Return whether Accelerate is still accumulating, or every optimizer has skipped."""
        if self._accelerate and not self._accelerate.sync_gradients:
            return True
        pending = [skips.pending for skips in self._all_skips]
        skipped = None not in pending and pending != self._waited_for
        self._waited_for = pending
        wrapped = (getattr(each, "step_was_skipped", False) for each in self.optimizers)
        return skipped or bool(self._accelerate and all(wrapped))

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        if step and self._may_have_decayed:
            raise ScheduleError(
                "The schedule has no peak, and the optimizer's rates may be those of a checkpoint, "
                "which have decayed. Build the scheduler before you load the optimizer, or set "
                "each group's initial_lr to the rate that the run began with."
            )
        if step:
            self._require_first_settings()
        super().seek(step)

    def _require_first_settings(self) -> None:
        if name := self._decayed_setting:
            raise ScheduleError(
                f"The schedule of {name} has no peak, and the optimizer may hold the value of a "
                "checkpoint, which has decayed. Build the scheduler before you load the optimizer, "
                "or give that schedule a peak."
            )

    def _go_to(self, step: int) -> None:
        super()._go_to(step)
        self._take_charge()

    def _restart(self, step: int, *, is_in_charge: bool = True) -> None:
        self._is_starting = True
        self._may_have_decayed = False
        super()._restart(step, is_in_charge=is_in_charge)

    def state_dict(self) -> dict[str, Any]:
        """Return the state: fixed keys of built-in types, which load with `weights_only=True`."""
        if self._steering:
            self._steering.saved(self._driver, self.last_epoch)
        return super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        It also takes the state of one of torch's own schedulers, if that counted updates.
        """
        self._require_first_settings()
        super().load_state_dict(state_dict)
        if self._steering:
            has_id = is_our_state(state_dict) and bool(self._driver.history.run_id)
            self._steering.loaded(self._driver, self.last_epoch, has_id)

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        super()._apply_edit(edited)
        if self._steering:
            self._steering.edited(self.last_epoch)

    def observe(self, metric: float | Tensor) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update.

        Under `torch.distributed`, call it on every rank. All then decide on the ranks' mean.
        """
        number = as_metric(metric)
        super().observe(_ranks.mean_over_ranks(number) if self.plateau else number)

    # What the optimizers' watchers call.

    def _before_torch_update(self, optimizer: Optimizer) -> None:
        self._overdue_step = self.last_epoch + 2
        self._weight_versions = None
        if cuda.is_initialized() and cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
            require_tensors(optimizer, self._driver, may_change=bool(self._steering))
            self._check.is_over = True  # No replay will be seen.
        elif self._is_starting:
            self._check_first_update(optimizer)

    def _check_first_update(self, optimizer: Optimizer) -> None:
        if _private.overflowed(optimizer) or self.last_epoch < 0:
            return
        if self._doubts.refusal_at(self.last_epoch) and _optimizers.is_idle_step(optimizer):
            return
        self._require_no_doubts()
        self._may_have_decayed = False
        self._decayed_setting = None
        if not self._check.has_begun and (trainer := lightning.running_trainer()):
            lightning.step_every_update(trainer, self)
            if not self.last_epoch:  # Its rate finder may have put a peak into the groups.
                self._driver.keep_outside_rates(0, as_peaks=True)
        groups = optimizer.param_groups
        if not groups[0].get("capturable"):  # Its first updates may only warm up for a capture.
            # DeepSpeed calls `step` for each shard, and shows that shard's parameters alone.
            shard = id(next((group["params"][0] for group in groups if group["params"]), None))
            self._before_update(shard)
        self._is_starting = not (self._check.is_over or groups[0].get("capturable"))

    def _check_for_missing_updates(self, step: int) -> None:
        """Warn if the weights go on changing while the optimizers make no update."""
        self._require_no_doubts()
        if not self._checks_loop or any(watcher.is_compiled for watcher in self._watchers):
            return
        weights = (each for group in self._groups for each in group["params"])
        versions = [*map(_private.version_of, weights)]
        if self._weight_versions is None:
            self._weight_versions = versions
            self._overdue_step = step + _STEPS_TO_WATCH_WEIGHTS
        elif any(map(operator.ne, self._weight_versions, versions)):
            warnings.warn(
                "The weights are changing, but the scheduler's optimizer makes no updates. If you "
                "have replaced the optimizer, the new one does not follow the schedule. Build a "
                f"scheduler for it, and call seek({step}) on that.",
                stacklevel=3,
            )

    def _optimizer_step_count(self) -> int | None:
        counts = map(_optimizers.optimizer_step_count, self.optimizers)
        return max(filter(None, counts), default=None)

    def _torch_optimizer_loaded(self, *, may_be_its_own: bool) -> None:
        """Check a load. Accelerate has an optimizer load its own state, to move it to a device."""
        self._is_starting = True
        self._prepare_betas()
        rates = self._driver.current_rates()
        self._optimizer_loaded(is_restored=self._may_have_trained(rates, may_be_its_own))

    def _may_have_trained(self, loaded_rates: list[float], may_be_its_own: bool) -> bool:
        """Return whether the optimizers' loaded state may come from a run that has made updates."""
        if any(map(_optimizers.has_trained, self.optimizers)):
            return True
        is_scheduled = "initial_lr" in self._groups[0]
        if not (is_scheduled and any(map(_optimizers.keeps_no_state, self.optimizers))):
            return False
        first_rates = self._driver.rates(0)
        has_moved = not all(map(partial(math.isclose, rel_tol=1e-6), loaded_rates, first_rates))
        begins_flat = self._driver.rates(1) == first_rates  # Then the rates show nothing.
        return has_moved or (begins_flat and not may_be_its_own)

    def _group_added(self, group: dict[str, Any]) -> None:
        """Write a new group's values. One from a fine-tuning callback keeps its rate for now."""
        step = self.last_epoch
        if step < 0:
            return
        place = next(at for at, other in enumerate(self._groups) if other is group)
        self._prepare_betas()
        if (trainer := lightning.running_trainer()) and lightning.has_finetuning(trainer):
            lightning.require_a_rate(group, step)
            self._driver.keep_current_rate(place, step)
        self._driver.write(step, [place])

    # What torch and Accelerate call.

    def _initial_step(self) -> None:
        """Go to step 0. torch calls this in `__init__`, and for a `SequentialLR`'s first part."""
        self._step_count = self.last_epoch = 0
        self._doubts.settle_base()
        self._driver.write(0)
        self._take_charge()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.step(epoch)  # This is how SequentialLR enters a later part.

    get_lr = BaseScheduler.get_last_lr

    @property
    def _last_lr(self) -> list[float | Tensor]:  # type: ignore[override]
        return self.get_lr()

    def _why_others_miscount(self) -> str | None:
        state = sys.modules.get("accelerate.state")
        if self._accelerate and state and (processes := state.PartialState().num_processes) > 1:
            return f"Accelerate steps other schedulers once for each of its {processes} processes."
        return None

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Decline the wrapper of `accelerator.prepare`, which would step once for each process."""
        if accelerate := sys.modules.get("accelerate.state"):
            self._accelerate = accelerate.GradientState()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass
