"""The ways to state a run: as arrays, as a log, or as a log with its schedule."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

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
from lrplan.logs import ColumnNames, Log, RecordedRun, read_run
from lrplan.sources import SourceOptions, read_file, saved_plan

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
            return from_record(name, RecordedRun.from_log(run))
        case str() | os.PathLike():
            return _from_path(run)
        case (schedule, Log() as log):
            return from_record(name, RecordedRun.from_log(log), as_schedule("schedule", schedule))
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
    record = read_run(path, ColumnNames())
    return from_record(os.fspath(path), record, stated, saved_schedule(Path(path)))


def saved_schedule(path: Path) -> Schedule | None:
    """Return the schedule.json in a run's folder, in its latest checkpoint, or beside its log."""
    with suppress(ScheduleError):
        if file := saved_plan(str(path if path.is_dir() else path.parent)):
            return read_file(file, SourceOptions()).schedule
    return None


def from_record(
    name: str, record: RecordedRun, stated: Schedule | None = None, saved: Schedule | None = None
) -> PastRun:
    """Take a run's losses, with its schedule as stated, as saved, or as its rates show it."""
    try:
        if record.log.unit != "step":
            raise ScheduleError("The log counts epochs. A forecast needs one that counts updates.")
        _check_loss_continues(record)
        schedule = _schedule_of(record.log, stated, saved)
        updates = as_steps(np.maximum(record.steps, 0))
    except ScheduleError as error:
        raise error.at(name) from None
    return PastRun(name, schedule, updates, record.losses)


def _schedule_of(log: Log, stated: Schedule | None, saved: Schedule | None) -> Schedule:
    if stated is not None:
        return _checked_against_log(stated, log)
    if saved is not None:
        with suppress(ScheduleError):  # The rates decide, if the run left its plan.
            return _checked_against_log(saved, log)
    return _identified_schedule(log)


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


def _check_loss_continues(record: RecordedRun) -> None:
    """Refuse a run that has no loss, or whose loss ends before its log does."""
    steps = record.steps
    if not len(steps):
        raise ScheduleError(
            "The log has no loss. If a column holds one, read the log with ",
            Argument("loss", "'NAME'"),
            ".",
        )
    if len(steps) > 1 and record.loses_its_loss:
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
            f"{brief(schedule)} has no peak, and the log has no rates. Add the run's peak."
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
