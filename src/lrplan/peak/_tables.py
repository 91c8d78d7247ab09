"""Trials from a table with a row for each run: mappings, or what a tracker exports."""

from __future__ import annotations

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from lrplan.configs import read_text
from lrplan.core import Argument, ScheduleError, brief, rate_label, suggest
from lrplan.logs import COUNTERS, EVALUATION, ColumnNames, find_header, parse_number, role_of
from lrplan.peak._trials import (
    Trial,
    as_number,
    as_setting,
    is_surely_setting,
    may_be_setting,
    plain_words,
    scale_of,
)

Row = Mapping[str, Any]

_LARGEST_TABLE = 64 * 2**20
_NOT_THE_PEAK = re.compile(r"\b(?:min|final|end|last|start|warmup|decay|sched\w*|type)\b")
_NOT_THE_LOSS = re.compile(r"\b(?:scale|weight|std|max|type|fn|function)\b")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_UNFINISHED = ("running", "pending", "queued", "waiting", "killed", "crashed", "failed", "pruned")


def read_table(path: Path, named: ColumnNames) -> list[Row] | None:
    """Read a file that has a row for each run. Anything else, such as a log, gives None."""
    suffix, rows = path.suffix.lower(), []
    with suppress(OSError, ValueError, RecursionError, csv.Error):
        if suffix in (".csv", ".tsv", ".json", ".jsonl") and path.stat().st_size < _LARGEST_TABLE:
            text = read_text(path).strip()
            rows = _json_rows(text) if text[:1] in "[{" else _delimited_rows(text, named)
    return rows if rows and not _is_log(rows) else None


def _json_rows(text: str) -> list[Row]:
    items = json.loads(text) if text[:1] == "[" else map(json.loads, filter(None, text.split("\n")))
    rows: list[Row] = [flattened(item) for item in items if isinstance(item, dict)]
    return rows if rows[1:] or text[:1] == "[" else []


def flattened(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Give nested keys dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _delimited_rows(text: str, named: ColumnNames) -> list[Row]:
    if not (header := find_header(text[: 2**18], named)):
        return []
    index, delimiter, names, decimal_comma = header

    def value(cell: str) -> Any:
        with suppress(ValueError):
            number = parse_number(cell, decimal_comma=decimal_comma)
            return None if math.isnan(number) and "nan" not in cell.lower() else number  # "n/a"
        return cell

    lines = csv.reader(text.split("\n")[index + 1 :], delimiter=delimiter, skipinitialspace=True)
    rows = (cells for cells in lines if any(map(str.strip, cells)) and cells != names)
    runs = (cells for cells in rows if cells[0].strip(" :").lower() not in _SUMMARIES)
    return [dict(zip(names, map(value, cells), strict=False)) for cells in runs]


def _is_log(rows: Sequence[Row]) -> bool:
    """Tell a log by a counter that rises, and has one rate for each of its values."""
    names = dict.fromkeys(name for row in rows[:100] for name in row)
    rate = next((name for name in names if role_of(name) == "rate"), None)
    for counter in (name for name in names if role_of(name) in COUNTERS):
        rates: dict[Any, set[Any]] = defaultdict(set)
        steps = [step for row in rows if (step := as_number(row.get(counter))) is not None]
        for row in rows:
            rates[as_number(row.get(counter))] |= {as_number(row.get(rate or ""))} - {None}
        rising = sum(a <= b for a, b in pairwise(steps))
        single = sum(len(each) <= 1 for each in rates.values())
        if len(rates) > 2 and rising >= 0.8 * (len(steps) - 1) and single >= 0.8 * len(rates):
            return True
    return False


def trials_of_rows(rows: Sequence[Row], named: ColumnNames, notes: list[str]) -> list[Trial]:
    """Find the columns, and read each row. One with no result yet is left out."""
    names = [*dict.fromkeys(name for row in rows for name in row)]
    rate, loss = _rate_column(rows, names, named.rate), _loss_column(rows, names, named.loss)
    label, state = (
        next((name for name in names if plain_words(name) in words), "")
        for words in (("name", "run", "run name", "id", "run id"), ("state", "status"))
    )
    settings = _settings(rows, [name for name in names if name not in (rate, loss)], notes)
    if (rate, loss) != ("lr", "loss"):
        notes.append(f"Read the rate from {brief(rate)}, and the loss from {brief(loss)}.")
    trials = []
    for number, row in enumerate(rows, 1):
        name = f"{row.get(label) or f'row {number}'}"
        lr, result = as_number(row.get(rate)), as_number(row.get(loss))
        is_open = str(row.get(state)).lower() in _UNFINISHED and math.isfinite(result or 0)
        if is_open or row.get(loss) in (None, ""):
            at = f" at {rate_label(lr)}" if lr and 0 < lr < 1e12 else ""
            why = f"did not finish ({row[state]})" if is_open else "has no final loss"
            notes.append(
                f"{name}{at} {why}, and is left out. If it diverged, give its loss as nan."
            )
        elif not (lr and 0 < lr < 1e12) or result is None or result <= 0:
            raise ScheduleError(
                f"{name} has {rate}={brief(row.get(rate))} and {loss}={brief(row[loss])}. Both "
                "must be numbers above 0. For a run that diverged, give the loss as nan."
            )
        else:
            own = {key: as_setting(row.get(key)) for key in settings}
            trials.append(Trial(name, lr, result, scale_of(row), own, stated=row))
    return trials


def _settings(rows: Sequence[Row], names: list[str], notes: list[str]) -> list[str]:
    """Pick the settings that vary. An unknown column that differs in most rows is a result."""
    counts = {
        name: len({as_setting(row.get(name)) for row in rows})
        for name in filter(may_be_setting, names)
    }
    varying = [name for name, count in counts.items() if count > 1]
    results = [n for n in varying if 2 * counts[n] > len(rows) and not is_surely_setting(n)]
    if results:
        listed = ", ".join(map(brief, results[:8]))
        notes.append(
            f"These differ in most runs, and are taken for results, not settings: {listed}."
        )
    return [name for name in varying if name not in results]


def _rate_column(rows: Sequence[Row], names: list[str], given: str | None) -> str:
    """Prefer the setting to the rate that was logged last, which a tracker exports too."""
    found = [
        n for n in names if "lr" in (w := plain_words(n)).split() and not _NOT_THE_PEAK.search(w)
    ]
    is_logged = {name: "/" in name or name.startswith(("metrics.", "summary.")) for name in found}
    return _choose(rows, names, "rate", given, is_logged)


def _loss_column(rows: Sequence[Row], names: list[str], given: str | None) -> str:
    """Prefer a validation loss, which is less noisy."""
    words = {name: plain_words(name) for name in names}
    ranks = {
        name: (not EVALUATION.search(each), "final" not in each, len(each.split()))
        for name, each in words.items()
        if "loss" in each.split() and not _NOT_THE_LOSS.search(each)
    }
    return _choose(rows, names, "loss", given, ranks)


def _choose(
    rows: Sequence[Row], names: list[str], role: str, given: str | None, ranks: Mapping[str, Any]
) -> str:
    if given:
        if matches := [name for name in names if name.lower() == given.strip().lower()]:
            return matches[0]
        raise ScheduleError(f"The runs have no column {brief(given)}. ", suggest(given, names[:60]))
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    columns = {tuple(as_setting(row.get(name)) for row in rows): name for name in reversed(best)}
    varying = [name for values, name in columns.items() if len(set(values)) > 1] or best[:1]
    if len(varying) == 1:
        return varying[0]
    listed = ", ".join(map(brief, (varying or names)[:12]))
    problem = f"several columns that could be the {role}" if varying else f"no {role}, only"
    raise ScheduleError(f"The runs have {problem}: {listed}. Name it with ", Argument(role), ".")
