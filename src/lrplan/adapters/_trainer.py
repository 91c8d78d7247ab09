"""Placing a schedule on the run that a trainer knows."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from lrplan.adapters._plan import Rates, each
from lrplan.core._errors import ScheduleError
from lrplan.core._run import Run
from lrplan.core._schedule import Schedule, sketch_of


def on_run(
    schedule: Schedule,
    steps: int | None,
    batch_size: int | None = None,
    steps_per_epoch: Callable[[], float | None] = lambda: None,
) -> Schedule:
    """Supply what the trainer knows and the schedule lacks.

    `steps_per_epoch` is asked only if it is needed, because counting may build a data loader.
    """
    steps, own = steps if steps and steps > 0 else None, schedule
    if {"steps_per_epoch", "batch_size"} & (needs := _needs(schedule)):
        epoch = steps_per_epoch() if "steps_per_epoch" in needs else None
        own = schedule.over(Run(steps_per_epoch=epoch, batch_size=batch_size))
    if batch_size and isinstance(size := own.run.batch_size, int) and size != batch_size:
        _disagree(f"The schedule's batch_size is {size}, but the trainer's is {batch_size}.")
    return own if own.total else own.over(Run(steps))


def check_total(schedule: Schedule, steps: int | None) -> None:
    """Warn if the schedule and the trainer end at different steps. Ask after any resume."""
    if steps and steps > 0 and (total := schedule.total) not in (None, steps):
        _disagree(f"The schedule's total is {total} updates, but the trainer runs {steps}.")


def all_on_run(rates: Rates, *facts: Any) -> Rates:
    """Do as `on_run` does, to one schedule or to those of the groups."""
    return each(rates, lambda schedule: on_run(schedule, *facts))


def _needs(schedule: Schedule) -> set[str]:
    try:
        sketch = sketch_of(schedule)
    except ScheduleError:
        return {"steps_per_epoch", "batch_size"}
    return {*sketch.assumed, *sketch.curve.wants}


def _disagree(difference: str) -> None:
    warnings.warn(
        f"{difference} The schedule's own holds. Leave it out to take the trainer's.", stacklevel=4
    )


def monitored(metrics: Any, name: str) -> Any:
    """Pick the metric that a plateau watches."""
    if name not in metrics:
        raise ScheduleError(
            f"The plateau monitors {name!r}, which was not logged. "
            f"Pass monitor= with one of: {', '.join(metrics)}."
        )
    return metrics[name]
