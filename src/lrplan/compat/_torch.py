"""What a drop-in needs in order to pass for a PyTorch scheduler."""

from __future__ import annotations

from typing import Any

from torch.optim import lr_scheduler


class LRScheduler(lr_scheduler.LRScheduler):
    """A base that trainers recognise. Its constructor is not for calling: it would step."""

    _step_count = 0  # Accelerate adds to it.

    def get_last_lr(self) -> list[Any]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]
