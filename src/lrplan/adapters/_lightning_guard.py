"""A warning for a `Scheduler` that Lightning steps once an epoch, which is its default."""

from __future__ import annotations

import sys
import traceback
import warnings
import weakref
from typing import Any


def guard(scheduler: Any) -> None:
    """If a Lightning module is building this scheduler, check its interval at the first update."""
    if not sys.modules.keys() & {"lightning", "pytorch_lightning"}:
        return
    # Neither a scheduler nor its optimizer is ever told of the trainer.
    frames = (
        f for f, _ in traceback.walk_stack(None) if f.f_code.co_name == "configure_optimizers"
    )
    trainer = next((getattr(f.f_locals.get("self"), "_trainer", None) for f in frames), None)
    if trainer is None or not hasattr(scheduler.optimizer, "_optimizer_step_pre_hooks"):
        return
    unchecked = [(weakref.ref(trainer), weakref.ref(scheduler))]

    def check(*_: object) -> None:
        if unchecked and _per_epoch(*(reference() for reference in unchecked.pop())):
            warnings.warn(
                "Lightning steps this Scheduler once an epoch, but its schedule counts updates. "
                "Return lrplan.adapters.lightning.configure(self, optimizer, schedule) from "
                'configure_optimizers, or set "interval": "step".',
                stacklevel=1,
            )

    scheduler.optimizer.register_step_pre_hook(check)


def _per_epoch(trainer: Any, scheduler: Any) -> bool:
    if trainer is None or scheduler is None or not trainer.lightning_module.automatic_optimization:
        return False
    total = scheduler.schedule.total
    meant = total is not None and total <= (trainer.max_epochs or 0)
    configs = trainer.lr_scheduler_configs
    return not meant and any(c.scheduler is scheduler and c.interval == "epoch" for c in configs)
