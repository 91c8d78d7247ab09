"""Finding the step of each row, when a log's counter is not the step itself.

The counter may start again in each epoch, be a fraction of an epoch, or include skipped updates.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrplan.core import MAX_STEP, Argument, ScheduleError, brief, roundest
from lrplan.logs._names import ROW, as_words, role_of
from lrplan.logs._precision import last_place
from lrplan.logs._table import Floats, Indices, LogTable


class StepColumn(NamedTuple):
    """The column that the rows are numbered by, and each row's number in `unit`, or NaN."""

    column: str
    steps: Floats
    unit: str = "step"
    epochs_per_row: float | None = None
    steps_per_epoch: int | None = None


def read_clock(table: LogTable, counter: str, rate: str, rows: Indices) -> StepColumn:
    """Number a table's rows. `rows` are those that have both a counter and a rate."""
    values = table.columns[counter]
    if role_of(counter) == "epoch" or "epoch" in as_words(counter).split():
        clock = _from_epochs(table, counter, rate, rows) or StepColumn(counter, values, "epoch")
    else:
        clock = _across_epochs(table, counter, rate, rows) or StepColumn(counter, values)
    steps = clock.steps[rows]
    if len(invalid := steps[(steps % 1 > 0) | (abs(steps) > MAX_STEP)]):
        raise ScheduleError(
            f"{brief(counter)} holds {invalid[0]:g}, which is not a whole number of steps or "
            "epochs. Name a column that counts them with ",
            Argument("step"),
            ", or number the rows in their order with ",
            Argument("step", ROW),
            ".",
            key="step",
        )
    return clock


def row_clock(table: LogTable, rate: str) -> StepColumn:
    """Number the rates in their order, and likewise a loss that is logged apart but as often."""
    has_rate = np.isfinite(table.columns[rate])
    numbers = np.full(len(has_rate), np.nan)
    for values in (*table.columns.values(), table.columns[rate]):
        present = np.isfinite(values)
        if present.sum() == has_rate.sum():
            numbers[present] = np.arange(present.sum())
    return StepColumn(ROW, numbers, "row")


def skipped_updates(table: LogTable, rows: Indices) -> Floats | None:
    """Return the updates skipped up to each row, if the log counts any."""
    for name, values in table.columns.items():
        counts = values[rows]
        if role_of(name) == "skipped" and (counts >= 0).all() and counts.any():
            # Megatron counts those since the row before.
            since_last_row = "iterations" in name or (np.diff(counts) < 0).any()
            return np.cumsum(counts) if since_last_row else counts
    return None


def _across_epochs(table: LogTable, step: str, rate: str, rows: Indices) -> StepColumn | None:
    """Count on from one epoch to the next, if the steps start again with each."""
    steps, rates = table.columns[step], table.columns[rate][rows]
    if not (epoch := _epoch_that_resets(table, step, rows) or _unnamed_epochs(table, step, rate)):
        return None
    epochs = table.columns[epoch]
    printed = table.counter_totals.pop(step, np.zeros_like(steps))
    known = np.isfinite(epochs[rows])
    rows = rows[known]
    rates = rates[known]
    inside = np.diff(epochs[rows]) == 0
    length = float(np.median(printed[rows]))
    about = ""
    if not length > 0:
        if not np.diff(rates)[inside].any():
            table.notes.append(
                f"{brief(step)} starts again in each epoch, and no epoch length is given, so the "
                "log is read by epoch."
            )
            return StepColumn(epoch, epochs, "epoch")
        length = _epoch_length(steps[rows], rates, inside)
        about = "an estimated "
    first = min(epochs[rows].min(), 1)
    count = table.counter_totals.get(epoch, np.full_like(steps, table.total_epochs or np.nan))
    if epochs[rows].min() > 1 and not steps[rows].min() and not (epochs == count).any():
        first = 0  # A resumed run, which counts its batches from 0.
    table.notes.append(
        f"{brief(step)} starts again in each epoch. Steps are counted from epoch {first:.0f}, at "
        f"{about}{length:.0f} an epoch."
    )
    table.counter_totals[step] = count * length
    counted = (epochs - first) * length + steps
    return StepColumn(step, counted, steps_per_epoch=None if about else int(length))


def _epoch_that_resets(table: LogTable, step: str, rows: Indices) -> str | None:
    """Return the column of epochs, if the steps start again with each epoch."""
    for name, values in table.columns.items():
        epochs = values[rows]
        if name != step and role_of(name) == "epoch" and not (epochs % 1 > 0).any():
            at_new_epoch = np.diff(table.columns[step][rows])[np.diff(epochs) > 0]
            resets = 2 * (at_new_epoch <= 0).sum() > len(at_new_epoch)
            resets &= (at_new_epoch < 0).any() or step in table.counter_totals
            if resets or (table.counts_batches and (epochs == epochs[0]).all()):
                return name
    return None


def _unnamed_epochs(table: LogTable, step: str, rate: str) -> str | None:
    """Add a column of epochs, if the rate carries straight on wherever the steps start again."""
    steps, rates = table.columns[step], table.columns[rate]
    rows = np.flatnonzero(np.isfinite(steps) & np.isfinite(rates))
    back = np.flatnonzero(np.diff(steps[rows])[1:-1] < 0) + 1
    changes = np.diff(rates[rows])
    before, across, after = changes[back - 1], changes[back], changes[back + 1]
    carries_on = (before * across > 0) & (across * after > 0)
    carries_on &= (abs(across) < 4 * abs(before)) & (steps[rows][back + 1] <= steps[rows[0]])
    if not 0 < len(back) < len(rows) / 4 or carries_on.mean() < 0.7:
        return None
    starts = np.isin(np.arange(len(steps)), rows[back + 1])
    table.columns["epoch"] = np.cumsum(starts, dtype=float)
    return "epoch"


def _epoch_length(steps: Floats, rates: Floats, inside: np.ndarray) -> float:
    """Estimate an epoch's steps from how far the rate moves between two epochs' rows."""
    gap = float(np.median(np.diff(steps)[inside]))
    shortest = steps.max() + (steps.min() == 0)
    ends = np.flatnonzero(~inside[1:-1] & inside[:-2] & inside[2:]) + 1
    slopes = np.diff(rates) / np.diff(steps)
    crossed = 2 * np.diff(rates)[ends] / (slopes[ends - 1] + slopes[ends + 1])
    lengths = (crossed + steps[ends] - steps[ends + 1])[np.isfinite(crossed)]
    estimate = np.median(lengths) if len(lengths) else shortest
    return float(np.clip(np.round(estimate), shortest, shortest + max(gap - 1, 0)))


def _from_epochs(table: LogTable, epoch: str, rate: str, rows: Indices) -> StepColumn | None:
    """Number evenly spaced rows that state only an epoch, as the Trainer's console prints them.

    Its epochs are too coarse to be multiplied into steps, and its bar lags. So the rows are
    counted, and the bar only shows how far apart they are.
    """
    epochs = table.columns[epoch][rows]
    if len(rows) < 2 or not (table.bar or (epochs % 1 > 0).any()):
        return None
    repeats = np.ones(len(rows) - 1, bool)  # Each rank may print the row.
    for name, values in table.columns.items():
        if name in (epoch, rate) or role_of(name) == "loss":
            repeats &= ~(abs(np.diff(values[rows])) > 0)
    if not (counted := _count_rows(epochs, repeats)):
        return None
    numbers, epochs_per_row = counted
    steps = np.full(len(table.columns[epoch]), np.nan)
    if placed := _rows_as_steps(table, rows, numbers, epochs_per_row):
        numbers, apart = placed
        steps[rows] = np.maximum(numbers * apart, 1)  # The first step may be logged too.
        table.notes.append(f"The rows give no step. By their epochs, they are {apart} steps apart.")
        return StepColumn(epoch, steps)
    steps[rows] = numbers
    return StepColumn(epoch, steps, "row", epochs_per_row)


def _count_rows(epochs: Floats, repeats: np.ndarray) -> tuple[Floats, float] | None:
    """Return each row's place among evenly spaced ones, and their distance in epochs."""
    moves = np.diff(epochs)
    rounding = last_place(epochs[epochs >= epochs.max() / 10])
    plain = ~repeats & (moves >= 0)
    if not plain.any():
        return None
    plain &= moves <= 1.5 * np.median(moves[plain]) + 1.01 * rounding * (~moves[plain].all())
    plain[0] &= plain.sum() < 3 or not moves.all()  # The first row may be that of step 1.
    if not (spacing := float(moves[plain].mean())):
        return None
    is_next = abs(moves - spacing) <= 0.3 * spacing + 1.01 * rounding * (rounding > spacing / 2)
    places = np.where(repeats, 0, np.where(is_next & (moves >= 0), 1, moves / spacing))
    if len(places) > 2 and (abs(places - places.round()) > 0.2)[1:].mean() > 0.1:
        return None
    first = round(epochs[0] / spacing) if epochs[0] > spacing + rounding else 1
    if epochs[0] + rounding / 2 < 0.75 * spacing or (not epochs[0] and rounding <= spacing):
        first = 0
        places[0] = round(epochs[1] / spacing)
    return np.cumsum([first, *places.round()]), spacing


def _rows_as_steps(
    table: LogTable, rows: Indices, numbers: Floats, epochs_per_row: float
) -> tuple[Floats, int] | None:
    """Find how many steps lie between two rows. A bar may also correct the rows' numbers."""
    reached: float = table.total or 0 if "train_runtime" in table.names else 0
    if table.bar:
        reached = table.bar.reached
        readings = []
        for shown in (table.bar.after[rows], table.bar.before[rows]):
            moves = (np.diff(shown) / np.diff(numbers))[np.diff(numbers) > 0]
            apart = np.median(moves[np.isfinite(moves)]) if np.isfinite(moves).any() else 0
            if apart >= 1 and not apart % 1 and (moves == apart).mean() >= 0.6:
                readings.append((round(np.nanmedian(shown / apart - numbers)), int(apart)))
        if readings:
            shift, apart = min(readings, key=lambda reading: abs(reading[0]))
            return numbers + shift, apart
    if table.total and table.total_epochs:
        return numbers, max(round(epochs_per_row * table.total / table.total_epochs), 1)
    for counted in (numbers, numbers - 1) if reached else ():
        low, high = reached / (counted[-1] + 1), reached / max(counted[-1], 1)
        if int(high) > low and counted[0] >= 0:
            return counted, roundest(low, high)
    return None
