"""fairseq's `step` scheduler."""

# No postponed annotations, and `List`: fairseq reads the types of a config's fields.
from dataclasses import dataclass, field
from typing import Any, List  # noqa: UP035

from lrplan.compat._original import build_dialect
from lrplan.core import requires_extra

with requires_extra("fairseq"):
    from fairseq.dataclass import FairseqDataclass
    from fairseq.optim.lr_scheduler import FairseqLRScheduler
    from omegaconf import II

__all__ = ["StepLRSchedule", "StepLRScheduleConfig"]


def _option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass
class StepLRScheduleConfig(FairseqDataclass):
    """The options of `StepLRSchedule`, spelt as fairseq spells them."""

    warmup_updates: int = _option(0, "length of the linear warm-up")
    warmup_init_lr: float = _option(-1, "where the warm-up starts; min_lr if negative")
    lr: List[float] = _option(II("optimization.lr"), "the peak is the first entry")  # noqa: RUF009, UP006
    min_lr: float = _option(0.0, "the floor after the warm-up")
    lr_deacy_period: int = _option(25000, "updates between two drops")
    lr_decay: float = _option(0.5, "what each drop multiplies by")


class StepLRSchedule(FairseqLRScheduler):
    """A linear warm-up, then a drop by `lr_decay` after each `lr_deacy_period` updates."""

    def __init__(self, cfg: StepLRScheduleConfig, fairseq_optimizer: Any) -> None:
        super().__init__(cfg, fairseq_optimizer)
        self.warmup_updates = cfg.warmup_updates
        self.min_lr = cfg.min_lr
        self.lr_deacy_period = cfg.lr_deacy_period
        self.lr_decay = cfg.lr_decay
        self._schedule = build_dialect(
            "fairseq.step",
            lr=cfg.lr,
            warmup_updates=cfg.warmup_updates,
            warmup_init_lr=cfg.warmup_init_lr,
            min_lr=cfg.min_lr,
            lr_deacy_period=cfg.lr_deacy_period,
            lr_decay=cfg.lr_decay,
        )
        self.max_lr = self._schedule.peak
        self.lr = self.warmup_init_lr = cfg.min_lr if cfg.warmup_init_lr < 0 else cfg.warmup_init_lr
        rise = self.max_lr - self.warmup_init_lr
        self.warmup_lr_step = rise / self.warmup_updates if self.warmup_updates > 0 else 1
        self.optimizer.set_lr(self.lr)

    def step(self, epoch: int, val_loss: float | None = None) -> Any:
        """End an epoch: keep the best validation loss, and return the unchanged rate."""
        super().step(epoch, val_loss)
        return self.optimizer.get_lr()

    def step_update(self, num_updates: int) -> float:
        """Set and return the rate that follows `num_updates` updates."""
        self.lr = self._schedule(num_updates)
        self.optimizer.set_lr(self.lr)
        return self.lr
