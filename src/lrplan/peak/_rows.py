"""Trials from the rows of a table of results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lrplan.core import ScheduleError, brief, rate_label
from lrplan.logs import (
    ColumnNames,
    ResultColumns,
    Row,
    as_number,
    as_rate,
    as_setting,
    column_names,
    quote_names,
    result_columns,
)
from lrplan.peak._trials import (
    Trial,
    independent_rates,
    is_surely_setting,
    may_be_setting,
    note_on_rates,
    scale_of,
)

_CRASHED = ("killed", "crashed", "failed", "fail", "error", "errored")
_UNFINISHED = ("running", "pending", "queued", "waiting", "pruned", *_CRASHED)
_BLOWN_UP = 1.5
"""A crashed run has diverged if its loss is this many times the lowest."""


def trials_of_rows(rows: Sequence[Row], named: ColumnNames, notes: list[str]) -> list[Trial]:
    """Read each row as a run. One that has no result yet is left out."""
    columns = result_columns(rows, named)
    names = [name for name in column_names(rows) if name not in (columns.rate, columns.loss)]
    settings = _settings(rows, names, notes) + independent_rates(rows, columns.rate, columns.rates)
    if (columns.rate, columns.loss) != ("lr", "loss"):
        notes.append(
            f"Read the rate from {brief(columns.rate)}, and the loss from {brief(columns.loss)}."
        )
    notes += note_on_rates(columns.rate, columns.rates)
    trials = []
    for number, row in enumerate(rows, 1):
        name = _name(row, columns.label, number)
        if row.get(columns.loss) in (None, ""):
            notes.append(_left_out(name, as_rate(row.get(columns.rate)), "has no final loss"))
        else:
            trials.append(_trial(name, row, columns, settings))
    return _finished_or_diverged(trials, columns.state, notes)


def _name(row: Row, column: str, number: int) -> str:
    label = row.get(column)
    if as_setting(label) is None:
        return f"row {number}"
    text = f"{label:.15g}" if isinstance(label, float) else str(label)
    return f"trial {text}" if column == "number" else text  # Optuna's column


def _trial(name: str, row: Row, columns: ResultColumns, settings: list[str]) -> Trial:
    lr = as_rate(row.get(columns.rate))
    loss = as_number(row[columns.loss])
    if lr is None or loss is None or loss <= 0:
        raise ScheduleError(
            f"{name} has {columns.rate}={brief(row.get(columns.rate))} and {columns.loss}="
            f"{brief(row[columns.loss])}. Both must be numbers above 0. For a run that diverged, "
            "give the loss as nan."
        )
    own = {key: as_setting(row.get(key)) for key in settings}
    return Trial(name, lr, loss, scale_of(row), own, stated=row)


def _finished_or_diverged(trials: list[Trial], column: str, notes: list[str]) -> list[Trial]:
    """Leave out the runs that did not finish, except those that crashed because they diverged."""
    states = {trial: str(trial.stated.get(column)).lower() for trial in trials}
    finished = [t for t in trials if states[t] not in _UNFINISHED and math.isfinite(t.loss)]
    kept = []
    for trial, state in states.items():
        if state not in _UNFINISHED:
            kept.append(trial)
            continue
        peers = [each for each in finished if _same_but_for_length(each, trial)]
        may_have_diverged = state in _CRASHED or not math.isfinite(trial.loss)
        if not (may_have_diverged and _blew_up(trial, peers)):
            notes.append(_left_out(trial.name, trial.lr, f"did not finish ({state})"))
            continue
        if peers and all(each.scale != trial.scale for each in peers):
            trial.scale = min(peers, key=lambda each: each.loss).scale  # It was to run as long.
        kept.append(trial)
    return kept


def _same_but_for_length(one: Trial, other: Trial) -> bool:
    models = {each.scale._replace(tokens=None, steps=None) for each in (one, other)}
    return len(models) == 1 and one.settings == other.settings


def _blew_up(trial: Trial, finished: list[Trial]) -> bool:
    """Return whether a run's loss is far above the best, at a rate above all those that held.

    The rate matters because an export also has NaN for a run that died before it was evaluated.
    """
    limit = _BLOWN_UP * min((each.loss for each in finished), default=math.inf)
    if math.isfinite(trial.loss) and trial.loss <= limit:
        return False
    return all(each.lr < trial.lr for each in finished if each.loss <= limit)


def _left_out(name: str, lr: float | None, why: str) -> str:
    at = f" at {rate_label(lr)}" if lr else ""
    return (
        f"{name}{at} {why}, and is left out. If it diverged, mark it finished with a loss of nan."
    )


def _settings(rows: Sequence[Row], names: list[str], notes: list[str]) -> list[str]:
    """Return the settings that vary. An unknown column that differs in most rows is a result."""
    counts = {
        name: len({as_setting(row.get(name)) for row in rows})
        for name in filter(may_be_setting, names)
    }
    varying = [name for name, count in counts.items() if count > 1]
    results = [n for n in varying if 2 * counts[n] > len(rows) and not is_surely_setting(n)]
    if results:
        notes.append(
            "These differ in most runs, and are taken for results, not settings: "
            f"{quote_names(results)}."
        )
    return [name for name in varying if name not in results]
