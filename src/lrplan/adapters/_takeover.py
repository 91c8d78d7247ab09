"""Reading the step from the state of a framework's own scheduler."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.adapters._driver import Driver
from lrplan.core._arguments import rate
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._numbers import count

_STOCK_KEYS = {"base_lrs", "_last_lr", "milestones"}


def take_over(state: Any, counter: str, driver: Driver) -> tuple[int, str | None]:
    """Adopt the groups' ratios. Give the step, and a warning if a rate is about to jump."""
    own = state
    match state:
        case {"num_bad_epochs": _}:
            raise ScheduleError(
                "A ReduceLROnPlateau's state counts metrics, not updates. Call seek(updates_done)."
            )
        case {"_schedulers": [first, *_]} if counter not in state:  # torch's ChainedScheduler
            own = first
    if not (isinstance(own, Mapping) and counter in own and _STOCK_KEYS & own.keys()):
        raise ScheduleError(
            f"{brief(state)} is not the state of a scheduler that lrplan knows. To continue from "
            "another kind of checkpoint, call seek(updates_done)."
        )
    step, last = count(counter, own[counter], least=0), _rates(state.get("_last_lr"))
    driver.take_ratios(_rates(own.get("base_lrs")))
    pairs = zip(last, driver.rates(step), driver.followed(), strict=False)
    for theirs, ours, (schedule, ratio) in pairs:
        if not math.isclose(theirs, ours, rel_tol=0.05, abs_tol=0.01 * schedule.peak * ratio):
            return step, (
                f"Taking over at step {step}, the rate jumps from {theirs:.4g} to {ours:.4g}. "
                "If the old scheduler did not step once per update, call seek(updates_done)."
            )
    return step, None


def _rates(saved: Any) -> list[float]:
    if not isinstance(saved, list):
        return []
    return [rate("a saved rate", value) for value in saved]
