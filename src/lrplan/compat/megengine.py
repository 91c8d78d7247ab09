"""MegEngine's `MultiStepLR`, for MegEngine and PyTorch optimizers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from lrplan.compat._original import build_dialect, is_optimizer
from lrplan.core import Schedule, brief, requires_extra
from lrplan.scheduler import fill_or_replace, remember_initial

if TYPE_CHECKING or find_spec("megengine") or not find_spec("torch"):
    with requires_extra("megengine"):
        from megengine.optimizer import LRScheduler
else:
    from lrplan.compat._torch import TorchDropIn as LRScheduler

__all__ = ["MultiStepLR"]

_STATE = ("milestones", "gamma", "current_epoch")


class MultiStepLR(LRScheduler):
    """Multiplies each group's `initial_lr` by `gamma` once for every milestone reached.

    Args:
        optimizer: A MegEngine or PyTorch optimizer.
        milestones: Counts of `step()` calls, in rising order.
        gamma: The factor.
        current_epoch: The count to resume after. Unless it is -1, each group needs `initial_lr`.
    """

    def __init__(
        self,
        optimizer: Any,
        milestones: Sequence[float],
        gamma: float = 0.1,
        current_epoch: int = -1,
    ) -> None:
        _curve(0.0, tuple(milestones), gamma)  # Refuse bad arguments first, as MegEngine does.
        if not any(
            is_optimizer(optimizer, home) for home in ("megengine.optimizer", "torch.optim")
        ):
            raise TypeError(f"optimizer={brief(optimizer)} is no MegEngine or PyTorch optimizer.")
        for index, group in enumerate(optimizer.param_groups):
            if current_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"Resuming needs 'initial_lr', which param_groups[{index}] lacks.")
        self.optimizer = optimizer
        self.milestones = milestones
        self.gamma = gamma
        self.base_lrs = [remember_initial(group, "lr") for group in optimizer.param_groups]
        self.current_epoch: float = current_epoch
        self.step()

    def get_lr(self) -> list[float]:
        """Return each group's rate at `current_epoch`."""
        step = self.current_epoch
        origin = step if step < 0 or step % 1 else 0  # Schedules know only whole steps from 0.
        milestones = tuple(sorted(milestone - origin for milestone in self.milestones))
        return [_curve(base, milestones, self.gamma)(int(step - origin)) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Add 1 to `current_epoch`, or set it, and write the rates."""
        self.current_epoch = self.current_epoch + 1 if epoch is None else epoch
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=False):
            group["lr"] = fill_or_replace(group["lr"], rate)

    def state_dict(self) -> dict[str, Any]:
        """Return `milestones`, `gamma` and `current_epoch`."""
        return {key: getattr(self, key) for key in _STATE}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load all three keys. The optimizer's rates change at the next `step()`."""
        if missing := [key for key in _STATE if key not in state_dict]:
            raise KeyError(f"The state lacks {' and '.join(missing)}.")
        for key in _STATE:
            setattr(self, key, state_dict[key])


@lru_cache(maxsize=1024)
def _curve(lr: float, milestones: tuple[float, ...], gamma: float) -> Schedule:
    return build_dialect("megengine.MultiStepLR", lr=lr, milestones=milestones, gamma=gamma)
