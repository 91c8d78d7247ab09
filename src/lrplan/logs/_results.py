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
from lrplan.logs._json import parse_object, strict_json, without_leading_comments
from lrplan.logs._names import COUNTERS, EVALUATION, ColumnNames, role_of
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
_LABELS = ("name", "run", "run name", "run id", "trial", "trial name", "experiment", "id")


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
    is_table = path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl")
    with suppress(OSError, ValueError, RecursionError, csv.Error):
        if is_table and path.stat().st_size < _LARGEST_TABLE:
            text = read_text(path).strip()
            body = without_leading_comments(text)
            rows = _json_rows(body) if body[:1] in "[{" else _delimited_rows(text, named)
    return rows if rows and (_names_its_runs(rows) or not _counts_steps(rows)) else None


def _json_rows(text: str) -> list[Row]:
    """Read a list of objects, or several lines that each hold one."""
    if text.startswith("["):
        return [flattened(item) for item in json.loads(strict_json(text)) if isinstance(item, dict)]
    objects = [*filter(None, map(parse_object, text.split("\n")))]
    return [flattened(each) for each in objects] if len(objects) > 1 else []


def _delimited_rows(text: str, named: ColumnNames) -> list[Row]:
    if not (header := find_header(text[: 2**18], named)):
        return []

    def value(cell: str) -> Any:
        with suppress(ValueError):
            number = parse_number(cell, decimal_comma=header.decimal_comma)
            return None if math.isnan(number) and "nan" not in cell.lower() else number  # "n/a"
        return cell.strip()

    lines = split_cells(text.split("\n")[header.line + 1 :], header.delimiter)
    rows = (cells for cells in lines if any(map(str.strip, cells)) and cells != header.names)
    runs = (cells for cells in rows if cells[0].strip(" :").lower() not in _SUMMARIES)
    return [dict(zip(header.names, map(value, cells), strict=False)) for cells in runs]


def column_names(rows: Iterable[Row]) -> list[str]:
    """Return the names that any row has, in their order."""
    return [*dict.fromkeys(name for row in rows for name in row)]


def _first_named(names: Sequence[str], wanted: Iterable[str]) -> str:
    return next((name for words in wanted for name in names if plain_words(name) == words), "")


def _names_its_runs(rows: Sequence[Row]) -> bool:
    """Return whether each row has a name of its own. A log may number its rows under "id"."""
    label = _first_named(column_names(rows[:100]), _LABELS[:-1])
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
    label = _first_named(names, _LABELS)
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
