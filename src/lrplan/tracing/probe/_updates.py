"""Noticing each update of each optimizer, exactly once."""

from __future__ import annotations

import os
import sys
import weakref
from contextlib import suppress
from typing import Any, Callable

from ._graphs import GraphWatcher
from ._patching import around, around_when_imported
from ._schedulers import Groups, MethodCall, SchedulerWatcher
from ._trainers import TrainerRun, TrainerWatcher

_STEPS_AFTER_THE_END = 5
"""A loop may step its schedulers a few times after its last update, as when an epoch ends."""


class UpdateWatcher:
    """Calls `updated` after each update. An error in a subclass goes to `failed`, not the job."""

    def __init__(self) -> None:
        self.active = True
        self.loaded = False
        """Whether an optimizer has loaded a state."""
        self.has_scaler = False
        self.schedulers = SchedulerWatcher(self.scheduler_called)
        self.trainers = TrainerWatcher(self.trainer_ended)
        self._graphs = GraphWatcher(self._count_update)
        self._steps_since_update = 0
        self._most_steps_between_updates = 0
        self._built: list[weakref.ref[Any]] = []
        self._in_step: set[int] = set()
        self._hooked: set[type] = set()
        self._update_count = 0
        self._engine_groups: Groups | None = None

    def updated(self, optimizer: Any, groups: Groups) -> None:
        raise NotImplementedError

    def failed(self, error: Exception) -> None:
        raise NotImplementedError

    def built(self) -> None:
        """Handle a new optimizer that the job is building."""

    def scheduler_called(self, call: MethodCall, make: Callable[[], Any]) -> Any:
        """Make one of the job's calls to a scheduler."""
        self.note_step()
        return make()

    def note_step(self) -> None:
        """Count something that a loop does only around its updates, such as a scheduler's step."""
        self._steps_since_update += 1

    def trainer_ended(self, run: TrainerRun) -> None:
        """Handle the return of a trainer."""

    def steps_without_updates(self) -> int:
        """Return the `note_step` calls since the last update if they are unusually many, else 0."""
        usual = 2 * self._most_steps_between_updates + _STEPS_AFTER_THE_END
        return self._steps_since_update if self._steps_since_update > usual else 0

    def skipped(self, optimizer: Any) -> None:
        """Handle an update that a `GradScaler` has skipped."""

    @property
    def optimizers(self) -> list[Any]:
        """The optimizers that the job has built and still holds."""
        return [each for each in (ref() for ref in self._built) if each is not None]

    def watch(self, torch: Any) -> None:
        """Begin, once torch has been imported."""
        self.torch = torch
        around(torch.optim.Optimizer, "__init__", self._build)
        around(torch.optim.Optimizer, "load_state_dict", self._load)
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        around(scaler, "step", self._scaled_step)
        engine = "deepspeed.runtime.engine:DeepSpeedEngine"
        around_when_imported(f"{engine}._take_model_step", self._engine_step)
        self.schedulers.watch(torch)
        self.trainers.watch()
        self._graphs.watch(torch)

    def _build(self, build: Callable[..., None], optimizer: Any, *args: Any, **more: Any) -> None:
        build(optimizer, *args, **more)
        try:
            self._built = [*(ref for ref in self._built if ref()), weakref.ref(optimizer)]
            self._hook(type(optimizer))
            self.built()
        except Exception as error:
            self._fail(error)

    def _hook(self, kind: type) -> None:
        module = sys.modules["torch.optim.optimizer"]
        if not hasattr(module, "register_optimizer_step_post_hook"):  # Before torch 2
            if kind not in self._hooked:
                around(kind, "step", self._hooked_step)
        elif not self._hooked:
            # Under `torch.compile`, a hook that was traced would compile again for each update.
            untraced = getattr(sys.modules.get("torch._dynamo"), "disable", lambda hook: hook)
            module.register_optimizer_step_pre_hook(untraced(self._before))
            module.register_optimizer_step_post_hook(untraced(self._after))
        self._hooked.add(kind)

    def _hooked_step(
        self, step: Callable[..., Any], optimizer: Any, *args: Any, **more: Any
    ) -> Any:
        self._before(optimizer)
        result = step(optimizer, *args, **more)
        self._after(optimizer)
        return result

    def _before(self, optimizer: Any, *_: Any) -> None:
        self._in_step.add(id(optimizer))

    def _after(self, optimizer: Any, *_: Any) -> None:
        # A `step` that calls that of its base class runs the hooks twice.
        if id(optimizer) not in self._in_step or not self.active:
            return
        self._in_step.discard(id(optimizer))
        groups = optimizer.param_groups
        if self._engine_groups is None:
            if not self._graphs.captures(optimizer, groups):
                self._count_update(optimizer, groups)
        elif self._engine_groups:
            optimizer.param_groups = self._engine_groups
            self._engine_groups = []
            self._count_update(optimizer, optimizer.param_groups)
            optimizer.param_groups = groups

    def _count_update(self, optimizer: Any, groups: Groups) -> None:
        if self._update_count and self._steps_since_update > self._most_steps_between_updates:
            self._most_steps_between_updates = self._steps_since_update
        self._steps_since_update = 0
        self._update_count += 1
        try:
            if self.active:
                self.updated(optimizer, groups)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.active = False
        with suppress(Exception):
            self.failed(error)

    def _load(self, load: Callable[..., Any], *args: Any, **more: Any) -> Any:
        # Accelerate moves a fresh state to the device by loading it, so only a used one counts.
        result = load(*args, **more)
        self.loaded = self.loaded or any(args[0].state.values())
        return result

    def _scaled_step(self, step: Callable[..., Any], scaler: Any, *args: Any, **more: Any) -> Any:
        self.has_scaler = self.has_scaler or scaler.is_enabled()
        count = self._update_count
        result = step(scaler, *args, **more)
        if count == self._update_count and self.active:
            self.skipped(args[0] if args else more["optimizer"])
        return result

    def _engine_step(self, step: Callable[..., Any], engine: Any, *args: Any, **more: Any) -> Any:
        """Count one update, though ZeRO steps once for each group or shard and hides the others."""
        self._engine_groups = list(getattr(engine.optimizer, "param_groups", ())) or None
        try:
            return step(engine, *args, **more)
        finally:
            self._engine_groups = None

    @property
    def rank(self) -> int:
        """This process's place among those of the job."""
        distributed = self.torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            return int(distributed.get_rank())
        return int(os.environ.get("RANK") or 0)


def main_group(groups: Groups) -> int:
    """Return the index of the highest group, by `initial_lr`, as a warm-up may start all at 0."""
    rates = [
        (float(group.get("initial_lr", group.get("lr")) or 0), group.get("lr_scale", 1))
        for group in groups
    ]
    return rates.index(max(rates))


def counted_updates(optimizer: Any) -> int | None:
    """Return the count of updates that Adam and its like keep, or None."""
    states = [*optimizer.state.values(), *optimizer.param_groups]
    counts = [each["step"] for each in states if isinstance(each, dict) and "step" in each]
    return max(map(int, counts[:20]), default=None)
