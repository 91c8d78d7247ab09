"""Inspecting a torch optimizer, and preparing its tensors to be scheduled."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

from lrplan.core import ScheduleError, bad_value


def unwrap(optimizer: Any) -> Any:
    """Return the optimizer inside any wrappers, such as Accelerate's."""
    while isinstance(getattr(optimizer, "optimizer", None), Optimizer):
        optimizer = optimizer.optimizer
    return optimizer


def unshare_tensor_rates(optimizer: Optimizer) -> None:
    """Give each group its own copy of a shared tensor rate, or the last write would win."""
    seen = set()
    for settings in (*optimizer.param_groups, optimizer.defaults):
        if isinstance(rate := settings.get("lr"), Tensor):
            settings["lr"] = rate.clone() if id(rate) in seen else rate
            seen.add(id(rate))


def rates_on_their_device(optimizer: Optimizer) -> None:
    """Move a tensor rate back, if a checkpoint with a `map_location` has put it on the CPU."""
    if isinstance(stated := optimizer.defaults.get("lr"), Tensor):
        for group in optimizer.param_groups:
            if isinstance(group["lr"], Tensor) and group["lr"].is_cpu:
                group["lr"] = group["lr"].to(stated.device)


def betas_as_tensors(optimizer: Optimizer) -> None:
    """If Adam's rate is a tensor, make its betas tensors too, or each new value would recompile."""
    if isinstance(unwrap(optimizer), (Adam, AdamW)) and torch.__version__ >= "2.6":
        for group in optimizer.param_groups:
            if isinstance(rate := group["lr"], Tensor):
                # Outside a CUDA graph, reading them from a device would wait for it.
                like = rate if group.get("capturable") else torch.zeros((), dtype=torch.float64)
                group["betas"] = tuple(
                    beta if isinstance(beta, Tensor) else like.new_tensor(beta)
                    for beta in group["betas"]
                )


def as_optimizers(value: Any) -> list[Optimizer]:
    """Accept an optimizer, or a list of them."""
    optimizers = list(value) if isinstance(value, (list, tuple)) else [value]
    if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
        raise bad_value("optimizer", value, "is not a torch.optim.Optimizer, or a list of them.")
    if len({id(unwrap(each)) for each in optimizers}) < len(optimizers):
        raise ScheduleError("An optimizer is in the list twice. Name each once.")
    return optimizers


def optimizer_step_count(optimizer: Optimizer) -> int | None:
    """Return the count of updates that Adam and its like keep in their state, or None."""
    states = getattr(optimizer, "state", {}).values()
    steps = [s["step"] for s in states if isinstance(s, dict) and s.get("step") is not None]
    return max(map(int, steps), default=None)


def has_trained(optimizer: Optimizer) -> bool:
    """Return whether an optimizer's count, or else its momentum, shows any update."""
    made = optimizer_step_count(optimizer)
    return any(getattr(optimizer, "state", {}).values()) if made is None else made > 0


def keeps_no_state(optimizer: Optimizer) -> bool:
    """Return whether an optimizer is plain SGD, in which no training leaves a trace."""
    groups = optimizer.param_groups
    return isinstance(unwrap(optimizer), SGD) and not any(group["momentum"] for group in groups)


def has_had_a_scheduler(optimizer: Optimizer) -> bool:
    """Return whether an `LRScheduler` was built on this very object. Each wraps its `step`."""
    return "step" in vars(optimizer) or "step" in vars(unwrap(optimizer))


def is_idle_step(optimizer: Optimizer) -> bool:
    """Detect a step without a rate or a gradient, by which a checkpointer lays out the state."""
    groups = optimizer.param_groups
    gradients = (each.grad for group in groups for each in group["params"])
    has_rate = any(group["lr"] for group in groups)
    return not (has_rate or any(each is not None and each.any() for each in gradients))
