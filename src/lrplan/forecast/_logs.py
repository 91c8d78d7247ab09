"""The ways to state a run: as arrays, as a log, or as a log with its schedule."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lrplan.analysis import audit, complete_from_log, identify, rates_by_step, with_logged_peak
from lrplan.core import (
    Argument,
    Note,
    Schedule,
    ScheduleError,
    as_schedule,
    brief,
    curve_of,
    kind_of,
)
from lrplan.forecast._runs import PastRun, as_numbers, as_steps
from lrplan.logs import Log, read_log, read_losses

LossRows = tuple[NDArray[np.int64], NDArray[np.float64]]
"""The steps that have a loss, and those losses."""

_HOW_TO_STATE = "State its schedule: LOG=SOURCE on the command line, or (schedule, log) in Python."
_RATE_TOLERANCE = 0.01
"""A log may be this share of the peak off its stated schedule, without moving a forecast."""


def as_run(run: Any, number: int) -> PastRun:
    """Accept whatever `fit` takes for a run."""
    name = f"Run {number}"
    match run:
        case PastRun():
            return run
        case Log():
            return from_log(name, run)
        case str() | os.PathLike():
            return _from_path(run)
        case (schedule, Log() as log):
            return from_log(name, log, as_schedule("schedule", schedule))
        case (Schedule() | str() as schedule, str() | os.PathLike() as path):
            return _from_path(path, as_schedule("schedule", schedule))
        case (schedule, steps, losses):
            schedule = _require_peak(as_schedule("schedule", schedule))
            return PastRun(name, schedule, as_steps(steps), as_numbers("losses", losses))
    raise ScheduleError(
        f"{name} is {brief(run)}. Give a list of runs, each of them (schedule, steps, losses), "
        "a log, or (schedule, log)."
    )


def _from_path(path: str | os.PathLike[str], stated: Schedule | None = None) -> PastRun:
    log, loss_rows = read_run(path)
    return from_log(os.fspath(path), log, stated, loss_rows)


def read_run(path: str | os.PathLike[str], **columns: str | None) -> tuple[Log, LossRows]:
    """Read a log, and all its losses. Evaluations often fall on steps that log no rate."""
    log = read_losses(path, **columns)
    steps, losses = loss_rows = losses_beside_rates(log)
    if "loss" in log.columns and len(steps) < len(log.steps):
        # A log has a row for each rate, so the loss is read in the rate's place.
        with suppress(ScheduleError):
            name = log.columns["loss"]
            own = read_log(path, step=log.columns["step"], rate=name, loss=name)
            shared = own.rates[np.isin(own.steps, steps)]
            if own.runs == log.runs and np.array_equal(shared, losses):
                loss_rows = own.steps, own.rates
    return log, loss_rows


def losses_beside_rates(log: Log) -> LossRows:
    """Give the losses at the steps that have a rate too."""
    rows = ~np.isnan(log.losses)
    return log.steps[rows], log.losses[rows]


def from_log(
    name: str, log: Log, stated: Schedule | None = None, loss_rows: LossRows | None = None
) -> PastRun:
    """Take a log's losses, with the schedule that is stated or else the one that its rates show."""
    steps, losses = loss_rows or losses_beside_rates(log)
    try:
        if log.unit != "step":
            raise ScheduleError("The log counts epochs. A forecast needs one that counts updates.")
        _check_loss_continues(steps, log)
        schedule = (
            _identified_schedule(log) if stated is None else _checked_against_log(stated, log)
        )
        updates = as_steps(np.maximum(steps, 0))
    except ScheduleError as error:
        raise error.at(name) from None
    return PastRun(name, schedule, updates, losses)


def notes_on_logs(runs: Sequence[tuple[PastRun, Log]]) -> list[str]:
    """Pass on what the reader chose in each log, and note losses of different names."""
    notes = []
    for run, log in runs:
        for note in log.notes:
            if isinstance(note, Note) and note.kind == "several-runs":
                # The reader's own words offer --select, which does not apply to --runs.
                which = f", {brief(note.key)}" if note.key else ""
                notes.append(
                    f"{run.name}: The log holds {log.runs} runs, and this is the last{which}. "
                    "For another, give its own file or subfolder."
                )
            elif kind_of(note) != "loss-without-rate":  # `read_run` found those losses too.
                notes.append(f"{run.name}: {note}")
    if len(columns := dict.fromkeys(brief(log.columns["loss"]) for _, log in runs)) > 1:
        notes.append(
            f"The runs' losses are {' and '.join(columns)}. Check that they measure one thing."
        )
    return notes


def _check_loss_continues(steps: NDArray[np.int64], log: Log) -> None:
    """Refuse a loss that ends early. An empty cell reads as NaN too, so compare with the gaps."""
    if not len(steps):
        raise ScheduleError(
            "The log has no loss. If a column holds one, read the log with ",
            Argument("loss", "'NAME'"),
            ".",
        )
    if len(steps) > 1 and log.steps[-1] - steps[-1] > np.diff(steps).max():
        raise ScheduleError(
            f"The run diverged: its loss is NaN or missing after step {steps[-1]:,}. Leave it out."
        )


def _identified_schedule(log: Log) -> Schedule:
    first, last = log.steps[0], log.steps[-1]
    if "rate" not in log.columns:
        raise ScheduleError(f"Found no rates in the log. {_HOW_TO_STATE}")
    if first > max(last / 100, 1) and log.rates[0] >= log.rates.max():
        raise ScheduleError(
            f"The log begins at step {first:,}, so it does not show the warm-up. {_HOW_TO_STATE}"
        )
    if (schedule := identify(log).schedule) is None:
        raise ScheduleError(f"No known schedule fits the log's rates. {_HOW_TO_STATE}")
    return schedule


def _require_peak(schedule: Schedule) -> Schedule:
    if schedule.relative:
        raise ScheduleError(
            f"{brief(schedule)} has no peak, and no logged rates tell it. Give it the run's."
        )
    return schedule


def _checked_against_log(stated: Schedule, log: Log) -> Schedule:
    schedule = complete_from_log(stated, log)
    curve_of(schedule)  # Raises an error that names any missing fact.
    if "rate" not in log.columns:
        return _require_peak(schedule)
    rows = rates_by_step(schedule, log)
    schedule = with_logged_peak(schedule, rows)
    found = audit(schedule, log, rows.loosened(_RATE_TOLERANCE))
    if not found.same:
        raise ScheduleError(
            f"The log's rates leave the stated schedule at step {found.first_step:,}. "
            f"{found.explanation} State the schedule that really ran, or none."
        )
    return schedule
