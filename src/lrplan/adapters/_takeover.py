"""Reading the step from the state of a framework's own scheduler."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import Any

from lrplan.adapters._driver import Driver
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._numbers import count, exact

_STOCK_KEYS = {"base_lrs", "_last_lr", "milestones"}


def stock_step(state: Any, counter: str, driver: Driver) -> int:
    """Give the step to continue from, and warn if the rate is about to jump."""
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
    step, saved = count(counter, own[counter], least=0), state.get("_last_lr")
    theirs = exact(saved[0]) if isinstance(saved, list) and saved else None
    ours, peak = driver.rates(step)[0], driver.main.peak * driver.followed()[0][1]
    if theirs is not None and not math.isclose(theirs, ours, rel_tol=0.05, abs_tol=0.01 * peak):
        warnings.warn(
            f"Taking over at step {step}, the rate jumps from {float(theirs):.4g} to {ours:.4g}. "
            "If the old scheduler did not step once per update, call seek(updates_done).",
            stacklevel=3,
        )
    return step
