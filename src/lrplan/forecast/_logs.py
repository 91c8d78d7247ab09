"""The ways to state a run: as arrays, as a log, or as a log with its schedule."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from lrplan.analysis._audit import audit, in_steps, placed
from lrplan.analysis._identify import identify
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._schedule import Schedule, as_schedule, curve_of
from lrplan.forecast._runs import Logged, as_numbers, as_steps
from lrplan.readers.logs import Log, read_losses

_STATE_IT = "State its schedule: LOG=SOURCE on the command line, or (schedule, log) in Python."
_NEAR = 0.01
"""Of the peak. A smaller gap between a log and its stated schedule does not move a forecast."""


def as_run(run: Any, number: int) -> Logged:
    """Accept whatever `fit` takes for a run."""
    name = f"Run {number}"
    match run:
        case Logged():
            return run
        case Log():
            return from_log(name, run)
        case str() | os.PathLike():
            return from_log(os.fspath(run), read_losses(run))
        case (schedule, Log() as log):
            return from_log(name, log, as_schedule("schedule", schedule))
        case (Schedule() | str() as schedule, str() | os.PathLike() as path):
            return from_log(os.fspath(path), read_losses(path), as_schedule("schedule", schedule))
        case (schedule, steps, losses):
            schedule = as_schedule("schedule", schedule)
            return Logged(name, schedule, as_steps(steps), as_numbers("losses", losses))
    raise ScheduleError(
        f"{name} is {brief(run)}. Give a list of runs, each of them (schedule, steps, losses), "
        "a log, or (schedule, log)."
    )


def from_log(name: str, log: Log, stated: Schedule | None = None) -> Logged:
    """Take a log's losses, with the schedule that is stated or else the one that its rates show."""
    try:
        if log.unit != "step":
            raise ScheduleError("The log counts epochs. A forecast needs one that counts updates.")
        rows = _measured(log)
        schedule, notes = _identified(log) if stated is None else _compared(stated, log)
        steps = as_steps(np.maximum(log.steps[rows], 0))
    except ScheduleError as error:
        raise ScheduleError(f"{name}: {error}") from None
    return Logged(name, schedule, steps, log.losses[rows], tuple(f"{name}: {n}" for n in notes))


def _measured(log: Log) -> np.ndarray:
    """Find the rows with a loss. An empty cell and a printed NaN read alike, so go by the gaps."""
    rows = np.flatnonzero(~np.isnan(log.losses))
    if not len(rows):
        raise ScheduleError("The log has no loss. If a column holds one, give --loss-column.")
    if len(rows) > 1 and len(log.steps) - 1 - rows[-1] > np.diff(rows).max():
        raise ScheduleError(
            f"The run diverged: its loss is NaN or missing after step {log.steps[rows[-1]]:,}. "
            "Leave it out."
        )
    return rows


def _identified(log: Log) -> tuple[Schedule, list[str]]:
    first, last = log.steps[0], log.steps[-1]
    if "rate" not in log.columns:
        raise ScheduleError(f"Found no rates in the log. {_STATE_IT}")
    if first > max(last / 100, 1) and log.rates[0] >= log.rates.max():
        raise ScheduleError(
            f"The log begins at step {first:,}, so it does not show the warm-up. {_STATE_IT}"
        )
    if (schedule := identify(log).schedule) is None:
        raise ScheduleError(f"No known schedule fits the log's rates. {_STATE_IT}")
    return schedule, []


def _compared(stated: Schedule, log: Log) -> tuple[Schedule, list[str]]:
    schedule = placed(stated, log)
    curve_of(schedule)  # It names any fact that is missing.
    if "rate" not in log.columns:
        return schedule, []
    found = audit(schedule, log, in_steps(schedule, log).loosened(_NEAR))
    if found.same:
        return schedule, []
    left = f"The log's rates leave the stated schedule at step {found.first_step:,}."
    return schedule, [f"{left} The law was fitted on the stated one. {found.explanation}"]
