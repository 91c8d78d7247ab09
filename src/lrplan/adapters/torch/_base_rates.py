"""Reading the optimizers as a new scheduler finds them: fresh, after a stage, or restored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torch.optim import Optimizer

from lrplan.adapters.torch._optimizers import has_had_a_scheduler, has_trained, keeps_no_state
from lrplan.adapters.torch._watcher import OptimizerWatcher
from lrplan.scheduler import has_default_rate, stated_rate


class FoundOptimizers(NamedTuple):
    """What the optimizers showed before the scheduler wrote into them.

    Attributes:
        rates: Each group's `lr`, or 0 where that cannot be what the script means to start from.
        are_restored: Whether a checkpoint of a scheduled run has been loaded into them.
        may_have_decayed: Whether they may hold the rates of a checkpoint, without its `initial_lr`.
        may_hold_a_run: Whether they may have trained, with no scheduler that left a trace in them.
    """

    rates: list[float]
    are_restored: bool
    may_have_decayed: bool
    may_hold_a_run: bool


def read_optimizers(optimizers: list[Optimizer]) -> FoundOptimizers:
    """Inspect the optimizers. A rate that was set by hand for a new stage becomes `initial_lr`."""
    rates = [rate for each in optimizers for rate in _rates_to_start_from(each)]
    return FoundOptimizers(
        rates,
        any(map(_is_restored, optimizers)),
        any(map(_may_have_decayed, optimizers)),
        any(map(_may_hold_a_run, optimizers)),
    )


def _rates_to_start_from(optimizer: Optimizer) -> Iterator[float]:
    """Yield each group's `lr`, or 0 if an earlier scheduler that never ran has written it."""
    watcher = OptimizerWatcher.of(optimizer)
    earlier = {id(slot.group): slot for slot in watcher.slots if slot.written is not None}
    for group in optimizer.param_groups:
        rate = float(group.get("lr") or 0)
        slot = earlier.get(id(group))
        if slot and not slot.holds(slot.written) and watcher.has_begun and rate:
            group["initial_lr"] = rate
        is_ours_of_step_0 = slot and slot.holds(slot.written) and not watcher.has_begun
        yield 0 if is_ours_of_step_0 else rate


def _is_restored(optimizer: Optimizer) -> bool:
    """Detect a load: the groups have an `initial_lr`, though no scheduler was built on them."""
    is_scheduled = "initial_lr" in optimizer.param_groups[0]
    may_have_trained = has_trained(optimizer) or keeps_no_state(optimizer)
    has_had_one = has_had_a_scheduler(optimizer) or OptimizerWatcher.of(optimizer).has_had_owner
    return is_scheduled and may_have_trained and not has_had_one


def _may_hold_a_run(optimizer: Optimizer) -> bool:
    return "initial_lr" not in optimizer.param_groups[0] and has_trained(optimizer)


def _may_have_decayed(optimizer: Optimizer) -> bool:
    """Detect rates that may have been loaded from a checkpoint without their `initial_lr`.

    `torch.distributed.checkpoint` does that, as it loads only the keys that the groups have.
    """
    stated = stated_rate(optimizer)
    rates = {float(group.get("lr") or 0) for group in optimizer.param_groups}
    if "initial_lr" in optimizer.param_groups[0] or stated is None or stated in rates:
        return False
    # In plain SGD, a rate that every group was given for itself looks the same.
    is_placeholder = stated == 1 or has_default_rate(optimizer)
    is_suspect = keeps_no_state(optimizer) and len(rates) == 1 and not is_placeholder
    return is_suspect or has_trained(optimizer)
