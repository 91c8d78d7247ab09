"""The learning-rate range test: train at rising rates, and then undo the training."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lrplan._progress import ProgressLine
from lrplan.adapters.torch._optimizers import as_optimizers, unshare_tensor_rates, unwrap
from lrplan.adapters.torch._private import has_hooks
from lrplan.adapters.torch._ranks import mean_over_ranks
from lrplan.adapters.torch._snapshot import Snapshot
from lrplan.adapters.torch._sweep_result import RangeTest, Stop, Trend
from lrplan.adapters.torch._watcher import OptimizerWatcher
from lrplan.core import (
    Schedule,
    ScheduleError,
    bad_value,
    brief,
    count,
    format_number,
    hold,
    positive,
    ramp,
)
from lrplan.scheduler import Driver

_PATIENCE = 20
"""Calls that may pass before the first update, which a `GradScaler` skips to find its scale."""


def range_test(
    model: nn.Module,
    optimizer: Optimizer | Sequence[Optimizer],
    step: Callable[[], float | Tensor],
    *,
    low: float = 1e-7,
    high: float = 10,
    steps: int = 100,
    keep: Sequence[object] = (),
) -> RangeTest:
    """Raise the rate at every update until the loss diverges, and suggest a peak.

    The model, the optimizer, its schedulers and the global random generators are left as they
    were, also after an exception. Under `torch.distributed`, call it on every rank.

    Args:
        model: The module that `step` trains.
        optimizer: One optimizer, or a list of them. The group with the highest initial rate gets
            the swept rate, and the others keep their ratio to it.
        step: Trains on one batch, calls `optimizer.step()` and returns the loss.
        low: The first rate.
        high: The last rate.
        steps: How many updates lead from `low` to `high`, at equal ratios.
        keep: Whatever else `step` changes and should be put back: modules, tensors, random
            generators, lists, dicts, and objects with a `state_dict`, such as a `GradScaler`.

    >>> import torch
    >>> from lrplan.adapters.torch import range_test
    >>> model = torch.nn.ParameterList([torch.ones(1)])
    >>> optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    >>> def step():
    ...     optimizer.zero_grad()
    ...     loss = model[0].square().sum()
    ...     loss.backward()
    ...     optimizer.step()
    ...     return loss
    >>> range_test(model, optimizer, step)
    RangeTest(peak=0.048, stopped='diverged')
    """
    _check_arguments(model, optimizers := as_optimizers(optimizer), step, keep)
    low = positive("low", low)
    high = positive("high", high)
    steps = count("steps", steps, least=10)
    if low >= high:
        raise ScheduleError(
            f"low={format_number(low)} is not below high={format_number(high)}. Lower it, "
            "or raise high."
        )
    sweep = ramp(low, high, over=steps - 1, shape="exponential")
    with OptimizerWatcher.paused(optimizers), Snapshot([model, *optimizers, *keep]) as snapshot:
        _pause_schedulers(optimizers, keep, snapshot)
        losses, stopped = _collect_losses(_train(optimizers, step, sweep, steps), sweep, steps)
    rates = tuple(map(sweep, range(len(losses))))
    peak = Trend(losses).peak(rates) if stopped == "diverged" else None
    return RangeTest(rates, tuple(losses), peak, stopped)


def _check_arguments(
    model: object, optimizers: list[Optimizer], step: object, keep: object
) -> None:
    if not isinstance(model, nn.Module):
        raise bad_value(
            "model",
            model,
            "is not a torch.nn.Module. Pass the one that step trains, or "
            "put several in a ModuleList.",
        )
    if any(group.get("lr") is None for each in optimizers for group in each.param_groups):
        raise ScheduleError("optimizer has lr=None, so there is no rate to sweep. Give it one.")
    if not callable(step):
        raise bad_value(
            "step", step, "is not a function. Pass your training step without calling it."
        )
    if not isinstance(keep, (list, tuple)):
        raise bad_value("keep", keep, "is not a list. Write it in [brackets].")


def _pause_schedulers(
    optimizers: list[Optimizer], keep: Sequence[object], snapshot: Snapshot
) -> None:
    """Disable `step()` on the optimizers' schedulers, so that the user's real training step works.

    Each scheduler is added to the snapshot, which restores its `step` afterwards.
    """
    named = [each for each in keep if isinstance(each, LRScheduler)]
    for scheduler in [*_schedulers_of(optimizers), *named]:
        snapshot.add(scheduler)
        vars(scheduler)["step"] = lambda *_, **__: None


def _schedulers_of(optimizers: list[Optimizer]) -> list[LRScheduler]:
    """Return the schedulers whose `optimizer` is one of these, or a wrapper around one.

    An optimizer has no reference to its schedulers, so only the garbage collector can list them.
    """
    ours = {id(unwrap(each)) for each in optimizers}
    return [
        each
        for each in gc.get_objects()
        if LRScheduler in type(each).__mro__  # `isinstance` would wake other libraries' proxies.
        and id(unwrap(vars(each).get("optimizer"))) in ours
    ]


def _collect_losses(
    training: Iterator[float], sweep: Schedule, steps: int
) -> tuple[list[float], Stop]:
    """Collect losses under a progress bar, until there is a reason to stop."""
    losses = []
    with ProgressLine() as line:
        for n, loss in enumerate(training):
            losses.append(loss)
            line.show(f"Range test: {loss:.4g} at {sweep(n):.1e}", len(losses) / steps)
            if not math.isfinite(loss) or Trend(losses).diverged:
                return losses, "diverged"
    return losses, "finished" if len(losses) == steps else "exhausted"


def _train(
    optimizers: list[Optimizer], step: Callable[[], object], sweep: Schedule, steps: int
) -> Iterator[float]:
    """Yield each step's loss, and refuse a step that sets the rate or makes no update."""
    not_updated = set()
    for optimizer in optimizers:
        unshare_tensor_rates(optimizer)
        if has_hooks(inner := unwrap(optimizer)):
            not_updated.add(inner)
            # Restoring the optimizer removes the hook.
            inner.register_step_post_hook(lambda updated, *_: not_updated.discard(updated))
    # The driver starts on a constant, as it would refuse a `high` that equals a lower group's rate.
    driver = Driver(optimizers, hold(1), {}, None, "error")
    driver.follow({"lr": sweep}, step=-1)
    for n in range(steps):
        driver.write(n)
        written = driver.current_rates()
        try:
            loss = _read_loss(step())
        except StopIteration:
            return
        if (rates := driver.current_rates()) != written:
            raise ScheduleError(
                f"step changed the rates from {brief(written)} to {brief(rates)}, "
                "which would spoil the sweep. Take out the line that sets them."
            )
        if not_updated and n + 1 == min(steps, _PATIENCE):
            raise ScheduleError(
                f"step made no update in {n + 1} calls. It must call step() on every optimizer."
            )
        yield loss


def _read_loss(returned: Any) -> float:
    """Return the mean of the ranks' losses. A rank that stopped alone would hang the others."""
    single = hasattr(returned, "item") and math.prod(getattr(returned, "shape", ())) == 1
    number = returned.item() if single else returned
    if isinstance(number, bool) or not isinstance(number, Real):
        raise ScheduleError(
            f"step returned {brief(returned)}, which is not one number. End it with: return loss"
        )
    return mean_over_ranks(float(number))
