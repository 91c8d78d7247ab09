"""Reading JSON Lines, `trainer_state.json`, and other lists of JSON rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lrplan.configs import without_trailing_commas
from lrplan.core import ScheduleError
from lrplan.logs._names import COUNTERS, EVALUATION, LONGEST_NAME, SPLIT_COLUMNS, ColumnNames
from lrplan.logs._stream import MAX_LINE, LogText, damaged
from lrplan.logs._table import LogTable, TableBuilder, format_by_columns, number_or_nan

LOG_HISTORY = re.compile(r'"log_history"\s*:\s*\[')
"""Where the rows begin in Hugging Face's `trainer_state.json`."""

_LIST_START = re.compile(r"\s*(?:\[(?=\s*(?:\{|\[\s*[-\d]))|(?=\{\s*\n))")
"""The start of a list of rows, or of objects that each span several lines."""
_COMMENTS = re.compile(r"(?s)(?:\s|(?://|#)[^\n]*|/\*.*?\*/)*")
_SEPARATOR = re.compile(r"[\s,]*")
_TRAILING_COMMA = re.compile(r",\s*[]}]")
_MAX_STEPS = re.compile(r'"max_steps"\s*:\s*(\d{1,18})\s*[,}]')
_TYPICAL_COLUMNS = {
    "llama-factory-jsonl": {"current_steps", "total_steps"},
    "detectron2-metrics": {"iteration", "total_loss"},
    "deit-jsonl": {"epoch", "train_lr"},
    "mmengine-jsonl": {"step", "lr", "data_time"},
}


def read_json_log(text: LogText, named: ColumnNames) -> LogTable | None:
    """Read a log if it is a list of JSON rows, or has one on most lines."""
    head = without_leading_comments(text.head)
    builder = TableBuilder(named)
    if head.startswith("{") and LOG_HISTORY.search(head):
        return _read_list(text, builder)
    lines = [line.lstrip() for line in head.split("\n")[:200] if line.strip()]
    objects = sum(line.startswith("{") and parse_object(line) is not None for line in lines)
    if objects and 2 * objects >= len(lines):
        return _read_lines(text, builder)
    return _read_list(text, builder) if _LIST_START.match(head) else None


def read_objects(rows: Iterable[Mapping[str, Any]], named: ColumnNames, format: str) -> LogTable:
    """Read rows that are already in memory, as those of a JSON log are read."""
    builder = TableBuilder(named)
    for row in rows:
        _add_object(builder, {str(key): value for key, value in row.items()})
    return builder.build(format)


def _read_lines(text: LogText, builder: TableBuilder) -> LogTable:
    broken = 0
    for line in text.lines():
        if (row := parse_object(line)) is not None:
            _add_object(builder, row)
        elif "{" in line:
            broken += 1
    table = builder.build(format_by_columns(builder.roles, _TYPICAL_COLUMNS, "jsonl"))
    if broken:
        table.notes.append(f"Lines left out as cut off or not JSON: {broken}.")
    return table


def _read_list(text: LogText, builder: TableBuilder) -> LogTable:
    """Read a list a row at a time, so that the rows of a file that is cut short are kept."""
    blocks = text.blocks()
    head = next(blocks)
    history = LOG_HISTORY.search(head)
    start = history or _LIST_START.match(head)
    before = head[: start.end()] if start else ""
    after = _add_list_items(builder, head[len(before) :], blocks)
    table = builder.build("hf-trainer-state" if history else "json")
    if max_steps := history and _MAX_STEPS.search(before + after + next(blocks, "")):
        table.total = int(max_steps[1])
    if not after.startswith("]") and (after or before.endswith("[")):
        table.notes.append(damaged("The file"))
    return table


def _add_list_items(builder: TableBuilder, text: str, blocks: Iterator[str]) -> str:
    """Add the rows in `text` and the blocks that follow it. Return the text after the last."""
    decode = json.JSONDecoder().raw_decode
    text = strict_json(text)
    position = 0
    while True:
        separator = _SEPARATOR.match(text, position)
        position = separator.end() if separator else position
        try:
            row, position = decode(text, position)
        except (ValueError, RecursionError):
            rest = text[position:]
            if rest.startswith("]") or not (block := next(blocks, "")):
                return rest
            if len(rest) > MAX_LINE:
                raise ScheduleError(
                    f"A row is damaged, or over the limit of {MAX_LINE // 2**20} MiB."
                ) from None
            text = strict_json(rest + block)
            position = 0
            continue
        if isinstance(row, dict):
            _add_object(builder, row)
        elif isinstance(row, list) and len(row) == 3:  # TensorBoard exports [time, step, value].
            builder.set_cell("Value", number_or_nan(row[2]))
            builder.add_row({"Step": row[1], "Value": row[2]})


def parse_object(line: str) -> dict[str, Any] | None:
    """Return the JSON object on a line, or None if it holds anything else."""
    try:
        value = json.loads(strict_json(line.rstrip(", ")))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def without_leading_comments(text: str) -> str:
    """Remove the comments and the blank space before a document."""
    return _COMMENTS.sub("", text, 1)


def strict_json(text: str) -> str:
    """Remove trailing commas. That is slow, so it is done only where there may be one."""
    return without_trailing_commas(text) if _TRAILING_COMMA.search(text) else text


def _add_object(builder: TableBuilder, row: dict[str, Any]) -> None:
    """Add an object as a row, or else the rows that it holds. Evaluation rows are skipped."""
    for key in SPLIT_COLUMNS & row.keys():
        if isinstance(row[key], str) and EVALUATION.match(row[key].lower()):
            return
    types = set(map(type, row.values()))
    if list in types and (inner_rows := _inner_rows(builder, row)):
        for inner in inner_rows:
            builder.add_row(dict(_flatten(inner)))
    else:
        builder.add_row(dict(_flatten(row)) if dict in types else row)


def _inner_rows(builder: TableBuilder, row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of a history in one object: a list for each column, or a list of rows."""
    roles = {builder.role(key) for key, value in row.items() if not isinstance(value, list)}
    if "rate" in roles and roles & COUNTERS:
        return []
    lists = {key: value for key, value in row.items() if isinstance(value, list) and len(value) > 1}
    for key, values in lists.items():
        if builder.role(key) in COUNTERS:
            columns = {name: cells for name, cells in lists.items() if len(cells) == len(values)}
            by_row = zip(*columns.values(), strict=True)
            return [dict(zip(columns, cells, strict=True)) for cells in by_row]
        rows = [value for value in values if isinstance(value, dict)]
        if any(builder.role(name) in COUNTERS for inner in rows[:10] for name in inner):
            return rows
    return []


def _flatten(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Name nested values by their path, such as "train/lr", to a depth of four."""
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count("/") < 3 and len(key) < LONGEST_NAME:
            yield from _flatten(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value
