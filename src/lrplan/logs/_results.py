"""Reading a table of results, which has a row for each run, as a tracker exports it."""

from __future__ import annotations

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs import read_text
from lrplan.core import Argument, ScheduleError, brief, suggest
from lrplan.logs._columns import quote_names
from lrplan.logs._delimited import find_header, split_cells
from lrplan.logs._json import LOG_HISTORY, parse_object, strict_json, without_leading_comments
from lrplan.logs._names import COUNTERS, EVALUATION, ColumnNames, role_of
from lrplan.logs._read import is_log
from lrplan.logs._settings import (
    as_number,
    as_setting,
    flattened,
    names_a_peak,
    one_swept_rate,
    plain_words,
    swept_rates,
)
from lrplan.logs._table import parse_number

Row = Mapping[str, Any]

_LARGEST_TABLE = 64 * 2**20
_NOT_THE_LOSS = re.compile(r"\b(?:scale|weight|std|max|type|fn|function)\b")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_LABELS = (
    "name",
    "run",
    "run name",
    "tags mlflow run name",
    "run id",
    "trial",
    "trial name",
    "experiment",
)
_NUMBERS = ("id", "number")
"""These label the runs of a table too, but a log may number its rows with them."""
_FENCED_JSON = re.compile(r"^```\w*\s+([\[{].*?)^```", re.MULTILINE | re.DOTALL)
_FIRST_ROWS = 20


class ResultColumns(NamedTuple):
    """The columns of a table of results. `label` and `state` are "" if it has none.

    `rates` are all the columns that set a peak, and `rate` is the one that was swept.
    """

    rate: str
    loss: str
    label: str
    state: str
    rates: list[str]


def read_results(path: Path, named: ColumnNames) -> list[Row] | None:
    """Read a file that has a row for each run. Return None for anything else, such as a log."""
    rows: list[Row] = []
    with suppress(OSError, ValueError, RecursionError, csv.Error):
        rows = _rows_in_file(path, named)
    if rows and _names_its_runs(rows):
        return rows
    if not rows or _counts_steps(rows) or _begins_as_a_log(rows):
        return None
    return None if named.step else rows  # Only a log has a column of steps to name.


def _rows_in_file(path: Path, named: ColumnNames) -> list[Row]:
    suffix = path.suffix.lower()
    if path.stat().st_size >= _LARGEST_TABLE:
        return []
    if suffix in (".csv", ".tsv", ".json", ".jsonl"):
        return _rows_in_text(read_text(path), named)
    if suffix in (".txt", ".md") and not is_log(path):
        rows = _rows_in_text(read_text(path), named)
        return rows if named.rate or any(map(names_a_peak, column_names(rows))) else []
    return []


def _rows_in_text(text: str, named: ColumnNames) -> list[Row]:
    if fenced := _FENCED_JSON.search(text):
        text = fenced[1]
    body = without_leading_comments(text)
    return _json_rows(body) if body[:1] in "[{" else _delimited_rows(text.strip(), named)


def _json_rows(text: str) -> list[Row]:
    """Read a list of objects, a line for each object, or the one list that an object holds."""
    if text.startswith("["):
        items = json.loads(strict_json(text))
    elif LOG_HISTORY.search(text):
        return []
    elif whole := parse_object(text):
        lists = [value for value in whole.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else []
    else:
        items = [*filter(None, map(parse_object, text.split("\n")))]
        items = items if len(items) > 1 else []
    return [flattened(item) for item in items if isinstance(item, dict)]


def _delimited_rows(text: str, named: ColumnNames) -> list[Row]:
    if not (header := find_header(text[: 2**18], named)):
        return []

    def value(cell: str) -> Any:
        with suppress(ValueError):
            number = parse_number(cell, decimal_comma=header.decimal_comma)
            return None if math.isnan(number) and "nan" not in cell.lower() else number  # "n/a"
        return cell.strip()

    lines = split_cells(text.split("\n")[header.line + 1 :], header.delimiter)
    filled = (cells for cells in lines if "".join(cells).strip(" \t\r-:`"))  # Not Markdown's rules
    rows = (cells for cells in filled if cells != header.names)
    runs = (cells for cells in rows if cells[0].strip(" :").lower() not in _SUMMARIES)
    return [dict(zip(header.names, map(value, cells), strict=False)) for cells in runs]


def column_names(rows: Iterable[Row]) -> list[str]:
    """Return the names that any row has, in their order."""
    return [*dict.fromkeys(name for row in rows for name in row)]


def _first_named(names: Sequence[str], wanted: Iterable[str]) -> str:
    return next((name for words in wanted for name in names if plain_words(name) == words), "")


def _names_its_runs(rows: Sequence[Row]) -> bool:
    """Return whether each row has a name of its own."""
    label = _first_named(column_names(rows[:100]), _LABELS)
    return len({as_setting(row.get(label)) for row in rows} - {None}) == len(rows)


def _counts_steps(rows: Sequence[Row]) -> bool:
    """Detect a log by a counter that rises, and that has one rate for each of its values."""
    names = column_names(rows[:100])
    rate = next((name for name in names if role_of(name) == "rate"), "")
    for counter in (name for name in names if role_of(name) in COUNTERS):
        rates: dict[Any, set[Any]] = defaultdict(set)
        steps = [step for row in rows if (step := as_number(row.get(counter))) is not None]
        for row in rows:
            rates[as_number(row.get(counter))] |= {as_number(row.get(rate))} - {None}
        rising = sum(a <= b for a, b in pairwise(steps))
        single = sum(len(each) <= 1 for each in rates.values())
        if len(rates) > 2 and rising >= 0.8 * (len(steps) - 1) and single >= 0.8 * len(rates):
            return True
    return False


def _begins_as_a_log(rows: Sequence[Row]) -> bool:
    """Detect several runs' logs in one table: the first rows count on, and their rate changes."""
    first = rows[:_FIRST_ROWS]
    if len(first) < _FIRST_ROWS:
        return False
    columns = {name: [as_number(row.get(name)) or 0 for row in first] for name in first[0]}
    counters = (values for name, values in columns.items() if role_of(name) in COUNTERS)
    rates = (values for name, values in columns.items() if role_of(name) == "rate")
    counts_on = any(all(a < b for a, b in pairwise(values)) for values in counters)
    return counts_on and any(len(set(values)) > 1 for values in rates)


def result_columns(rows: Sequence[Row], named: ColumnNames) -> ResultColumns:
    """Find the columns of a table of results, where the user did not name them."""
    names = column_names(rows)
    rates = [name for name in names if names_a_peak(name)]
    # A tracker also exports the rate that was logged last, which is no setting.
    rates = [name for name in rates if not re.search(r"/|^(metrics|summary)\.", name)] or rates
    if named.rate:
        rate = _look_up(named.rate, names)
    elif rates:
        rate = one_swept_rate(rows, swept_rates(rows, rates))
    else:
        raise _choose_one("rate", "no rate, only", names)
    loss = _look_up(named.loss, names) if named.loss else _loss_column(rows, names)
    label = _first_named(names, (*_LABELS, *_NUMBERS))
    return ResultColumns(rate, loss, label, _first_named(names, ("state", "status")), rates)


def _loss_column(rows: Sequence[Row], names: list[str]) -> str:
    """Choose the loss. A validation loss is preferred, because it is less noisy."""
    ranks = {}
    for name in names:
        words = plain_words(name)
        if "loss" in words.split() and not _NOT_THE_LOSS.search(words):
            ranks[name] = not EVALUATION.search(words), "final" not in words, len(words.split())
    if not ranks:
        raise _choose_one("loss", "no loss, only", names)
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    columns = {tuple(as_setting(row.get(name)) for row in rows): name for name in reversed(best)}
    varying = [name for values, name in columns.items() if len(set(values)) > 1]
    if len(varying) > 1:
        raise _choose_one("loss", "several columns that could be the loss", varying)
    return (varying or best)[0]


def _look_up(given: str, names: list[str]) -> str:
    if matches := [name for name in names if name.lower() == given.strip().lower()]:
        return matches[0]
    raise ScheduleError(f"The runs have no column {brief(given)}. ", suggest(given, names[:60]))


def _choose_one(role: str, problem: str, names: list[str]) -> ScheduleError:
    message = f"The runs have {problem}: {quote_names(names, 12)}. Name it with "
    return ScheduleError(message, Argument(role), ".")
