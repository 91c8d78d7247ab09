"""`Log`, and how tables become one: their rows are numbered, and then one run is selected."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lrplan.core import MAX_STEP, Argument, Note, ScheduleError, brief
from lrplan.logs import _columns, _runs
from lrplan.logs._clocks import StepColumn, read_clock, row_clock, skipped_updates
from lrplan.logs._names import ROW, ColumnNames, is_validation_loss, role_of
from lrplan.logs._precision import rounding_errors
from lrplan.logs._table import Floats, Indices, LogTable

_UNIT_IN_NAME = re.compile(r"\((1e-?\d\d?)\)$")
"""As in verl's "actor/lr(1e-4)"."""


@dataclass(frozen=True, eq=False)
class Log:
    """The rates and losses of one run.

    Attributes:
        steps: Strictly rising, as the log numbers them.
        rates: The rate at each step, as printed.
        losses: The training loss at each step, or NaN.
        rows: How many rows of the file carry a rate, replaced rows and other runs included.
        unit: What `steps` counts: "step" or "epoch". It is "row" if the log has no steps, or has
            only fractions of epochs and does not say how many steps lie between two rows.
        total: The planned length in that unit, if the log states it.
        resumes: Steps at which the numbering went back, and later rows replaced earlier ones.
        runs: How many runs share the file or folder.
        format: The kind of log, such as "hf-trainer-state".
        columns: The names read for "step", "rate" and, if there is one, "loss".
        notes: The choices made and the rows left out, as sentences.
        rounding: How far each rate may be from the one used, by its digits and its number type.
        skipped: How many updates had been skipped by each step, if the log counts any.
        epochs_per_row: The distance between two rows, if the log has only fractions of epochs.
        steps_per_epoch: The length of an epoch, if the rows print it.
        validation: The name of a validation loss, which `loss=` can read, if the log has one.
    """

    steps: NDArray[np.int64]
    rates: NDArray[np.float64]
    losses: NDArray[np.float64]
    rows: int
    unit: str
    total: int | None
    resumes: tuple[int, ...]
    runs: int
    format: str
    columns: dict[str, str]
    notes: tuple[str, ...]
    rounding: NDArray[np.float64] | None = None
    skipped: NDArray[np.float64] | None = None
    epochs_per_row: float | None = None
    steps_per_epoch: int | None = None
    validation: str | None = None


@dataclass
class NumberedTable:
    """A table whose columns are chosen, and whose rows each have a step or NaN.

    `rate_rows` are the indices of the rows that have a step and a rate, in the order of training.
    `row_count` also counts the copies that other ranks printed.
    """

    table: LogTable
    columns: dict[str, str]
    clock: StepColumn
    rate_rows: Indices
    row_count: int

    @property
    def steps(self) -> Floats:
        """Each row's step."""
        return self.clock.steps


def number_rows(table: LogTable, named: ColumnNames) -> NumberedTable:
    """Choose a table's columns, and find each row's step."""
    rate = _columns.rate_column(table, named)
    clock = _choose_clock(table, named, rate)
    rates = table.columns[rate]
    rows = np.flatnonzero(np.isfinite(clock.steps) & np.isfinite(rates))
    columns = {"step": clock.column, "rate": rate}
    if loss := _columns.loss_column(table, named, clock.steps):
        columns["loss"] = loss
    once = rows[_runs.one_rank(clock.steps[rows], rates[rows])]
    in_order = once[_runs.training_order(clock.steps[once], table.notes)]
    return NumberedTable(table, columns, clock, in_order, len(rows))


def _choose_clock(table: LogTable, named: ColumnNames, rate: str) -> StepColumn:
    if named.step == ROW and ROW not in table.columns:
        return row_clock(table, rate)
    step = _columns.step_column(table, named, rate)
    steps = table.columns[step]
    rows = np.flatnonzero(np.isfinite(steps) & np.isfinite(table.columns[rate]))
    if not len(rows):
        raise _columns.no_step(rate, table)
    if table.format == "mlflow" and len(rows) > 1 and not steps[rows].any():
        return row_clock(table, rate)  # MLflow stores step 0 for a value that was given no step.
    return read_clock(table, step, rate, rows)


def selected_table(tables: list[NumberedTable], select: int | str | None) -> LogTable:
    """Return the table that holds the run that `select_run` chooses."""
    runs = _all_runs(tables)
    return runs[_run_index(runs, select)][0].table


def _all_runs(tables: list[NumberedTable]) -> list[tuple[NumberedTable, slice]]:
    return [(each, run) for each in tables for run in _runs.split_runs(each.steps[each.rate_rows])]


def select_run(tables: list[NumberedTable], select: int | str | None) -> Log:
    """Return the run with this number or name, or else the last."""
    runs = _all_runs(tables)
    numbered, run = runs[_run_index(runs, select)]
    table = numbered.table
    columns = numbered.columns
    unit = numbered.clock.unit
    run_steps = numbered.steps[numbered.rate_rows[run]]
    kept = _runs.rows_not_replaced(run_steps)
    resumes = _runs.resume_steps(run_steps)
    rows = numbered.rate_rows[run][kept]

    notes = table.notes + [
        Note(table.column_notes[name], role, name)
        for role, name in columns.items()
        if name in table.column_notes
    ]
    if len(runs) > 1 and select is None:
        name = f", {brief(table.run)}" if table.run else ""
        message = (
            f"The log holds {len(runs)} runs, and this is the last{name}. "
            f"For another, give --select 1 to {len(runs)}."
        )
        notes.append(Note(message, "several-runs", table.run))
    if resumes:
        listed = ", ".join(map(str, resumes[:5])) + ", ..." * (len(resumes) > 5)
        notes.append(f"The numbering goes back to {unit} {listed}. Later rows replace earlier.")
    elif len(kept) < len(run_steps):
        notes.append(f"Of rows with the same {unit}, the last was read.")

    all_rates = table.columns[columns["rate"]]
    in_question = numbered.rate_rows[run if select is not None else slice(None)]
    if cause := _runs.why_mostly_dropped(numbered.steps[in_question], all_rates[in_question]):
        notes.append(Note(f"{brief(columns['step'])} {cause}", "mostly-dropped"))
    scale = float(found[1]) if (found := _UNIT_IN_NAME.search(columns["rate"])) else 1
    rates = all_rates[rows] * scale
    total = _planned_total(numbered, rows, is_last_run=run.stop == len(numbered.rate_rows))
    if total and "train_runtime" in table.names:  # The Trainer logs this when it has finished.
        notes += _ended_early(numbered.steps[rows], rates, total)

    losses = np.full(len(rows), np.nan)
    if loss := columns.get("loss"):
        matched = _runs.match_losses(numbered.rate_rows, numbered.steps, table.columns[loss])
        losses = matched[run][kept]
        if np.isnan(losses).all():
            message = f"{brief(loss)} has no value at any {unit} that has a rate."
            notes.append(Note(message, "loss-without-rate", loss))
    return Log(
        steps=numbered.steps[rows].astype(np.int64),
        rates=rates,
        losses=losses,
        rows=numbered.row_count,
        unit=unit,
        total=total,
        resumes=resumes,
        runs=len(runs),
        format=table.format,
        columns=columns,
        notes=tuple(notes),
        rounding=rounding_errors(rates, table.printed.get(columns["rate"], ()), scale),
        skipped=skipped_updates(table, rows),
        epochs_per_row=numbered.clock.epochs_per_row,
        steps_per_epoch=numbered.clock.steps_per_epoch,
        validation=next(filter(is_validation_loss, table.names), None),
    )


def _ended_early(steps: Floats, rates: Floats, total: int) -> list[str]:
    if len(steps) < 2 or 2 * steps[-1] - steps[-2] > total or not rates.any():
        return []
    share = rates[-1] / rates.max()
    return [
        f"The run ended before its plan of {total:,} steps. Its last row is at step "
        f"{steps[-1]:,.0f}, with {share:.0%} of its highest rate."
    ]


def _run_index(runs: list[tuple[NumberedTable, slice]], select: int | str | None) -> int:
    """Find a run by its name, a folder in its name, or its number from 1."""
    names = [numbered.table.run for numbered, _ in runs]
    if select is None:
        return len(names) - 1
    text = str(select).strip().rstrip("/")
    if isinstance(select, str) and text:
        exact = [index for index, name in enumerate(names) if name == text]
        partial = [index for index, name in enumerate(names) if f"/{text}/" in f"/{name}/"]
        if exact or (len({names[index] for index in partial}) == 1 and not text.isdecimal()):
            return (exact or partial)[-1]
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= len(names):
        return int(text) - 1
    known = _columns.quote_names(dict.fromkeys(filter(None, names)))
    raise ScheduleError(
        Argument("select", brief(select)),
        f" names no single run. Give a number from 1 to {len(names)}",
        f", or one of {known}." if known else ".",
        key="select",
    )


def _planned_total(numbered: NumberedTable, rows: Indices, *, is_last_run: bool) -> int | None:
    """Return the planned length from the run's latest row, or else from the rest of the file."""
    table = numbered.table
    last_step = numbered.steps[rows[-1]]
    unit = numbered.clock.unit
    counter = numbered.columns["step"]
    same_unit = (unit == "epoch") == (role_of(counter) == "epoch") and unit != "row"
    columns = [table.counter_totals.get(counter)] if same_unit else []
    if unit == "step":
        columns += [values for name, values in table.columns.items() if role_of(name) == "total"]
    for values in columns:
        # Some trainers count the steps so far as "total steps", so it must not move at the start.
        if values is not None and values[rows[0]] == values[rows[min(1, len(rows) - 1)]]:
            known = values[rows][np.isfinite(values[rows])]
            if len(known) and max(last_step, 1) <= known[-1] <= MAX_STEP:
                return int(known[-1])
    stated = {"step": table.total, "epoch": table.total_epochs}.get(unit)
    return stated if is_last_run and stated and last_step <= stated <= MAX_STEP else None
