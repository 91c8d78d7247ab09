"""Placing a schedule on the run that a trainer knows."""

from __future__ import annotations

import warnings

from lrplan.core._schedule import Schedule


def on_run(schedule: Schedule, steps: int | None) -> Schedule:
    """Supply the trainer's number of updates, if it has one, and warn if the schedule disagrees."""
    if steps is None or steps <= 0:
        return schedule
    placed = schedule.over(steps)
    if (total := schedule.total or placed.total) not in (None, steps):
        warnings.warn(
            f"The schedule's total is {total} updates, but the trainer runs {steps}. "
            "The schedule's own lengths hold. Leave its total out to take the trainer's.",
            stacklevel=3,
        )
    return placed
