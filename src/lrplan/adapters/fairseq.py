"""Any schedule in fairseq, as `--lr-scheduler lrplan --schedule "cosine(5e-4, warmup=2%)"`.

Importing this module registers the scheduler. `python -m lrplan.adapters.fairseq` prints a
`--user-dir` that does so.
"""

# No postponed annotations: fairseq reads the types of a config's fields.
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lrplan.core import ScheduleError, as_schedule, requires_extra
from lrplan.scheduler import BaseScheduler, Detached, Driver, check_total, place_on_run

with requires_extra("fairseq"):
    from fairseq.dataclass import FairseqDataclass
    from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
    from omegaconf import II

__all__ = ["USER_DIR"]

# fairseq puts the folder's parent first on sys.path, so that parent must hold nothing else.
USER_DIR = str(Path(__file__).with_name("_user_dir") / "lrplan_fairseq")
"""The value for fairseq's `--user-dir`."""


@dataclass
class _Config(FairseqDataclass):
    schedule: str = field(default="", metadata={"help": "an lrplan schedule in text form"})
    on_change: str = field(
        default="error", metadata={"help": "what to do if the checkpoint has another schedule"}
    )
    max_update: int = II("optimization.max_update")


@register_lr_scheduler("lrplan", dataclass=_Config)
class _LrplanScheduler(BaseScheduler, FairseqLRScheduler):
    _COUNTER = "num_updates"
    num_updates = -1

    def __init__(self, cfg: _Config, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        if not cfg.schedule:
            raise ScheduleError('Give a schedule, as in --schedule "cosine(5e-4, warmup=2%)".')
        # Outside Hydra, `max_update` is still the text of its interpolation.
        steps = cfg.max_update if isinstance(cfg.max_update, int) else None
        schedule = place_on_run(as_schedule("schedule", cfg.schedule), steps)
        check_total(schedule, steps)
        self._driver = Driver(Detached(optimizer.get_lr()), schedule, {}, None, cfg.on_change)
        self.step_update(0)

    def _go_to(self, step: int) -> None:
        super()._go_to(step)
        self.optimizer.set_lr(self.get_last_lr()[0])  # Mixed-precision wrappers need this route.

    def step_update(self, num_updates: int) -> float:
        self.seek(num_updates)
        return float(self.optimizer.get_lr())

    def step(self, epoch: int, val_loss: float | None = None) -> float:
        if self.plateau and val_loss is not None:
            self.observe(val_loss)
        return self.step_update(self._updates_done)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        # After one of fairseq's own schedulers there is nothing to load: the trainer has the step.
        if "lrplan" in state_dict or self._COUNTER in state_dict:
            super().load_state_dict(state_dict)


if __name__ == "__main__":
    print(USER_DIR)
