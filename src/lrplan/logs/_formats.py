"""The formats of a log that is a text file. A new one is a function, and an entry in `READERS`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import IO

import numpy as np

from lrplan.core import ScheduleError, brief
from lrplan.logs._delimited import read_delimited
from lrplan.logs._json import read_json_log
from lrplan.logs._names import COUNTERS, ColumnNames, as_words, role_of
from lrplan.logs._stream import LogText, OnProgress, no_progress
from lrplan.logs._table import LogTable
from lrplan.logs._text import read_text_log
from lrplan.logs._wandb import STEP_NOTE

READERS: list[Callable[[LogText, ColumnNames], LogTable | None]] = [read_json_log, read_delimited]
"""Tried in order. Each looks at `text.head`, and returns None for another format."""

_OTHER_METRIC = re.compile(r"\b(?:tag|loss|acc|accuracy|norm|perplexity|ppl)\b")


def read_tables(
    file: IO[bytes], filename: str, named: ColumnNames, on_progress: OnProgress = no_progress
) -> list[LogTable]:
    """Read a file as one table, or as one for each run of a W&B chart."""
    text = LogText(file, on_progress)
    try:
        table = next(filter(None, (read(text, named) for read in READERS)), None)
    except ScheduleError:  # What looked like a header may be a line of a printed config.
        if has_rates(table := _read_text(LogText(file), named), named):
            return [table]
        raise
    if table is None:
        return [_read_text(text, named)]
    table.notes += text.notes
    tables = _split_wandb_chart(table, named) or [_with_value_as_rate(table, filename, named)]
    found = any(has_rates(each, named) for each in tables)
    if found and 2 * _row_count(table) >= text.line_count:
        return tables
    # A text log may open with its settings as JSON, or hold a table among its lines.
    console = _read_text(LogText(file), named)
    merits = (has_rates(console, named), _row_count(console)), (found, _row_count(table))
    return [console] if merits[0] > merits[1] else tables


def _read_text(text: LogText, named: ColumnNames) -> LogTable:
    table = read_text_log(text, named)
    table.notes += text.notes
    return table


def _row_count(table: LogTable) -> int:
    return max((int(np.isfinite(values).sum()) for values in table.columns.values()), default=0)


def has_rates(table: LogTable, named: ColumnNames) -> bool:
    """Return whether a table has several rows, and columns for the rate and the step."""
    roles = {named.role(name) for name in table.columns}
    several_rows = any(len(values) > 1 for values in table.columns.values())
    return several_rows and bool(table.rate or ("rate" in roles and roles & COUNTERS))


def _split_wandb_chart(table: LogTable, named: ColumnNames) -> list[LogTable]:
    """Return a table for each run, if columns are named "run - metric" and the user named none."""
    charted = [name for name in table.columns if " - " in name]
    has_rate = any(named.role(name.rpartition(" - ")[2]) == "rate" for name in charted)
    if not has_rate or {*named.given()} & {name.lower() for name in charted}:
        return []
    shared = {name: values for name, values in table.columns.items() if " - " not in name}
    runs: dict[str, LogTable] = {}
    for name in charted:
        run, _, metric = name.rpartition(" - ")
        if run not in runs:
            notes = {"Step": STEP_NOTE}
            notes |= {key: table.column_notes[key] for key in shared if key in table.column_notes}
            runs[run] = replace(
                table,
                format="wandb-csv",
                columns=dict(shared),
                run=run,
                notes=[*table.notes],
                column_notes=notes,
            )
        if not metric.endswith(("__MIN", "__MAX")):
            runs[run].columns[metric] = table.columns[name]
            if name in table.column_notes:
                runs[run].column_notes[metric] = table.column_notes[name]
    return list(runs.values())


def _with_value_as_rate(table: LogTable, filename: str, named: ColumnNames) -> LogTable:
    """Take the "Value" of a TensorBoard export as the rate, unless it is another metric's file."""
    value = next((name for name in table.columns if name.lower() == "value"), None)
    if value is None or named.rate is not None or "rate" in map(role_of, table.columns):
        return table
    title = as_words(filename)
    if "lr" in title.split():
        return replace(table, rate=value)
    if _OTHER_METRIC.search(title):
        return table
    note = f"The file does not say what {brief(value)} is. It was read as the rate."
    return replace(table, rate=value, notes=[*table.notes, note])
