"""LiBai's six scheduler functions, for OneFlow and PyTorch optimizers.

In each, the warm-up lasts `warmup_iter` steps and starts at `warmup_factor` times the base rate.
It is `"linear"` or `"constant"`, and it does not delay the main curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lrplan.compat._original import is_optimizer
from lrplan.core import brief

__all__ = [
    "WarmupCosineAnnealingLR",
    "WarmupCosineLR",
    "WarmupExponentialLR",
    "WarmupMultiStepLR",
    "WarmupPolynomialLR",
    "WarmupStepLR",
]


def WarmupCosineLR(
    optimizer: Any,
    max_iter: int,
    warmup_factor: float,
    warmup_iter: int,
    alpha: float = 0.0,
    warmup_method: str = "linear",
) -> Any:
    """Follow half a cosine down to `alpha` times the base rate at `max_iter`."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "CosineDecayLR", (max_iter, alpha), warmup)


def WarmupCosineAnnealingLR(
    optimizer: Any,
    max_iter: int,
    warmup_factor: float,
    warmup_iter: int,
    eta_min: float = 0.0,
    warmup_method: str = "linear",
) -> Any:
    """Follow a cosine wave with its trough of `eta_min` at `max_iter`."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "CosineAnnealingLR", (max_iter, eta_min), warmup)


def WarmupStepLR(
    optimizer: Any,
    max_iter: int,
    warmup_factor: float,
    warmup_iter: int,
    step_size: int,
    gamma: float = 0.1,
    warmup_method: str = "linear",
) -> Any:
    """Multiply by `gamma` after every `step_size` steps. `max_iter` is unused."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "StepLR", (step_size, gamma), warmup)


def WarmupMultiStepLR(
    optimizer: Any,
    max_iter: int,
    warmup_factor: float,
    warmup_iter: int,
    milestones: Sequence[int],
    gamma: float = 0.1,
    warmup_method: str = "linear",
) -> Any:
    """Multiply by `gamma` from each milestone on. `max_iter` is unused."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "MultiStepLR", (milestones, gamma), warmup)


def WarmupExponentialLR(
    optimizer: Any,
    max_iter: int,
    gamma: float,
    warmup_factor: float,
    warmup_iter: int,
    warmup_method: str = "linear",
) -> Any:
    """Multiply by `gamma` at every step. `max_iter` is unused."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "ExponentialLR", (gamma,), warmup)


def WarmupPolynomialLR(
    optimizer: Any,
    max_iter: int,
    warmup_factor: float,
    warmup_iter: int,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
    warmup_method: str = "linear",
) -> Any:
    """Decay to `end_learning_rate` at `max_iter`, once or in ever longer cycles."""
    warmup = warmup_factor, warmup_iter, warmup_method
    return _build(optimizer, "PolynomialLR", (max_iter, end_learning_rate, power, cycle), warmup)


def _build(optimizer: Any, kind: str, settings: tuple[Any, ...], warmup: tuple[Any, ...]) -> Any:
    """Build OneFlow's own scheduler, which `nn.Graph` needs, or its equivalent for PyTorch."""
    if is_optimizer(optimizer, "oneflow.optim"):
        from oneflow.optim import lr_scheduler

        main = getattr(lr_scheduler, kind)(optimizer, *settings)
        return lr_scheduler.WarmUpLR(main, *warmup) if warmup[1] else main
    if is_optimizer(optimizer, "torch.optim"):
        from lrplan.compat._libai_torch import LibaiScheduler

        return LibaiScheduler(optimizer, kind, settings, *warmup)
    raise TypeError(f"optimizer={brief(optimizer)} is no OneFlow or PyTorch optimizer.")
