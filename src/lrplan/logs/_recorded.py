"""Reading what a run recorded, to compare it with other runs: its losses, rates and tokens."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lrplan.core import ScheduleError
from lrplan.logs._columns import logged_rates
from lrplan.logs._files import read_path, trainer_state_in
from lrplan.logs._formats import has_rates
from lrplan.logs._log import Log, select_run, selected_table
from lrplan.logs._names import ColumnNames, as_words
from lrplan.logs._read import number_tables, reading
from lrplan.logs._run_folder import with_trainers_total
from lrplan.logs._settings import tracked_settings
from lrplan.logs._table import Floats, LogTable

_TOKENS_SO_FAR = re.compile(
    r"(?:(?:train|trained|num|n|total|input|consumed|seen) )*tokens(?: (?:seen|consumed|trained))?"
)


@dataclass(frozen=True, eq=False)
class RecordedRun:
    """A log with all of its losses. Evaluations often fall on steps that log no rate.

    Attributes:
        log: If the run logged no rate, its `columns` lack "rate" and its rates are 0.
        steps: The steps that have a loss.
        losses: The loss at each of them.
        highest_rates: The highest value of each rate that it logged, the log's own first.
        tokens_column: The name of a column that may count the tokens seen so far.
        name: The run's name, if its log holds several runs.
        arguments: Its settings in a tracker, if its log holds several runs.
    """

    log: Log
    steps: NDArray[np.int64]
    losses: Floats
    highest_rates: dict[str, float] = field(default_factory=dict)
    tokens_column: str | None = None
    name: str = ""
    arguments: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_log(cls, log: Log) -> RecordedRun:
        """Take the losses at the steps that have a rate too."""
        rows = ~np.isnan(log.losses)
        rate = log.columns.get("rate")
        highest = {rate: float(log.rates.max())} if rate else {}
        return cls(log, log.steps[rows], log.losses[rows], highest)

    @property
    def loses_its_loss(self) -> bool:
        """Whether the log goes on after its last loss, for longer than any gap between losses."""
        if not len(self.steps):
            return True
        return bool(self.log.steps[-1] - self.steps[-1] > np.diff(self.steps, prepend=0).max())


def read_run(
    path: str | os.PathLike[str], named: ColumnNames, select: int | None = None
) -> RecordedRun:
    """Read a log or a run's folder, which need not have rates. `select` is as in `read_log`."""
    with reading(path) as expanded:
        tables = read_path(expanded, named)
        run = _select(tables, named, select)
        if run.log.runs > 1 and (state := trainer_state_in(expanded)):
            # A resumed Trainer starts a new TensorBoard folder, but its state has the whole run.
            return _select(read_path(state, named), named, select)
        return replace(run, log=with_trainers_total(run.log, expanded))


def rate_columns(path: Path, named: ColumnNames) -> list[str]:
    """Return the names of the rates in a log, even if none of them is clearly the main one."""
    with reading(path) as expanded:
        return [name for table in read_path(expanded, named) for name in logged_rates(table)]


def tokens_per_step(path: Path, run: RecordedRun) -> float | None:
    """Return the tokens in a mean update, if the log counts the tokens seen so far."""
    if not run.tokens_column or run.log.runs > 1:
        return None
    with suppress(ScheduleError):
        counted = read_run(path, ColumnNames(run.log.columns["step"], *[run.tokens_column] * 2))
        steps, tokens = counted.steps, counted.losses
        if len(steps) > 1 and (np.diff(tokens) > 0).all() and np.isfinite(tokens[-1]):
            return float((tokens[-1] - tokens[0]) / (steps[-1] - steps[0]))
    return None


def _select(tables: list[LogTable], named: ColumnNames, select: int | None) -> RecordedRun:
    has_no_rate = not named.rate and not any(has_rates(table, named) for table in tables)
    if has_no_rate:  # A log keeps only the rows that have a rate, so each gets a rate of 0.
        for table in tables:
            table.columns["lr"] = np.zeros(max(map(len, table.columns.values()), default=0))
    numbered = number_tables(tables, named)
    log = select_run(numbered, select)
    if has_no_rate:
        del log.columns["rate"]
    run = _with_all_losses(RecordedRun.from_log(log), tables, select)
    if log.runs > 1:
        own = selected_table(numbered, select)
        return replace(run, name=own.run, arguments=tracked_settings(own.read_arguments()))
    rates = {name: rate for table in tables for name, rate in logged_rates(table).items()}
    names = (name for table in tables for name in table.names)
    tokens = next((name for name in names if _TOKENS_SO_FAR.fullmatch(as_words(name))), None)
    return replace(run, highest_rates=run.highest_rates | rates, tokens_column=tokens)


def _with_all_losses(run: RecordedRun, tables: list[LogTable], select: int | None) -> RecordedRun:
    """Add the losses at steps that have no rate, by reading the loss as if it were the rate."""
    if not (loss := run.log.columns.get("loss")):
        return run
    with suppress(ScheduleError):
        named = ColumnNames(run.log.columns["step"], loss, loss)
        own = select_run(number_tables(tables, named), select)
        shared = own.rates[np.isin(own.steps, run.steps)]
        if own.runs == run.log.runs and np.array_equal(shared, run.losses):
            return replace(run, steps=own.steps, losses=own.rates)
    return run
