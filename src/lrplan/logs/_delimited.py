"""Reading CSV, TSV and aligned columns."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from lrplan.core import ScheduleError, brief
from lrplan.logs._names import COUNTERS, EVALUATION, SPLIT_COLUMNS, ColumnNames
from lrplan.logs._stream import LogText
from lrplan.logs._table import (
    OUT_OF,
    Floats,
    LogTable,
    check_size,
    format_by_columns,
    keep_printed,
    number_or_nan,
    parse_number,
)

_DELIMITERS = ",\t;| "
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?:e[-+]?\d+)?|\d,\d+e.\d+", re.I)
_NAME_WITH_VALUE = re.compile(r"[:=]\s*[-\d]|^\d.*,$|\s\d+\.\d")
"""A piece of a text log's line, such as "lr=0.1", which a header does not have."""
_TYPICAL_COLUMNS = {
    "tensorboard-csv": {"wall time", "step", "value"},
    "ultralytics-csv": {"epoch", "lr/pg0"},
    "timm-csv": {"epoch", "train_loss", "eval_top1"},
}
_TAG_COLUMNS = ("tag", "metric", "key", "name", "metric_name")
"""In a table of step, tag and value, the column that says what each row's value is."""

Cells = list[str]


class CsvHeader(NamedTuple):
    """A table's header, the line that it is on, and how the cells below it are written."""

    line: int
    delimiter: str
    names: list[str]
    decimal_comma: bool


def read_delimited(text: LogText, named: ColumnNames) -> LogTable | None:
    """Read the rows below the header, if there is one."""
    header = find_header(text.head, named)
    if header is None:
        return None
    reader = _CsvReader(header, named)
    rows = split_cells(islice(text.lines(), header.line + 1, None), header.delimiter)
    try:
        while batch := list(islice(rows, 500)):
            reader.add_batch(batch)
    except csv.Error as error:
        raise ScheduleError(f"Cannot read the table: {error}. Is a quote left open?") from None
    return reader.build()


def find_header(head: str, named: ColumnNames) -> CsvHeader | None:
    """Find a line of names above rows of numbers. The one with the most known names wins."""
    lines = head.split("\n")[:300]
    best = None
    best_score = (0, 0)
    for index, line in enumerate(lines[:200]):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            try:
                names = _unique_names(next(split_cells([line.lstrip("#")], delimiter)))
                roles = {named.role(name) for name in names} - {None, "total", "skipped"}
                score = (len(roles), delimiter != " ")
                if (best and score <= best_score) or not (roles or delimiter != " "):
                    continue
                below = islice(filter(any, split_cells(lines[index + 1 :], delimiter)), 20)
                # A row is tried under every line above it, so a very wide one is not read whole.
                rows = [row for row in below if any(map(_is_number, row[: len(names) + 20]))]
            except csv.Error:
                continue
            if not rows or any(_is_number(name) or _NAME_WITH_VALUE.search(name) for name in names):
                continue
            if _are_as_wide(rows, names):
                best = CsvHeader(index, delimiter, names, _has_decimal_commas(rows))
                best_score = score
            elif {"rate"} < roles and delimiter != " ":  # A header, with rows of other widths.
                best = CsvHeader(index, delimiter, names, False)
                best_score = score
    return best


def _are_as_wide(rows: list[Cells], names: list[str]) -> bool:
    """Check that there are several names, and that at least half the rows have a cell for each."""
    fitting = sum(len(row) >= len(names) and not any(row[len(names) :]) for row in rows)
    return len(names) > 1 and 2 * fitting >= len(rows)


def _has_decimal_commas(rows: list[Cells]) -> bool:
    whole_rows = rows[:-1] or rows  # The last may be cut off inside a number.
    return any(_DECIMAL_COMMA.fullmatch(cell.strip()) for row in whole_rows for cell in row)


def split_cells(lines: Iterable[str], delimiter: str) -> Iterator[Cells]:
    """Split lines into cells. A space as the delimiter stands for any run of them."""
    if delimiter == " ":
        return map(str.split, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _unique_names(header: Cells) -> list[str]:
    """Make the columns' names unique, by adding its number to a blank or repeated one."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip().lstrip("#").strip(" '") or f"column {number}"
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def _is_number(cell: str) -> bool:
    return len(cell) < 100 and math.isfinite(number_or_nan(cell))


class _CsvReader:
    """Turns rows into columns, a batch at a time, which is much faster than a cell at a time."""

    def __init__(self, header: CsvHeader, named: ColumnNames) -> None:
        self.header = header
        self.named = named
        self.row_count = self.too_wide = self.cut_off = 0
        self.usual_widths: set[int] = set()
        self.chunks: dict[str, list[tuple[int, Floats]]] = {}
        """For each column, the first row and the values of each batch."""
        self.all_names: dict[str, None] = {}
        self.not_numbers: dict[str, list[str]] = {}
        self.printed: dict[str, list[str]] = {}
        self._use_header(header.names)

    def _use_header(self, names: list[str]) -> None:
        self.names = names
        self.all_names.update(dict.fromkeys(names))
        lower = [name.lower() for name in names]
        roles = [self.named.role(name) for name in names]
        self.value_at = lower.index("value") if "value" in lower and "rate" not in roles else None
        self.tag_at = next((lower.index(name) for name in _TAG_COLUMNS if name in lower), None)
        self.split_at = next((at for at, name in enumerate(lower) if name in SPLIT_COLUMNS), None)
        self.counters_at = [at for at, role in enumerate(roles) if role in COUNTERS]
        self.used_at = [
            at
            for at, name in enumerate(names)
            # W&B names a column "run - metric".
            if roles[at] or at == self.value_at or self.named.role(name.rpartition(" - ")[2])
        ]

    def add_batch(self, batch: list[Cells]) -> None:
        """Add rows, among which a resumed run may have written a header of its own."""
        widths = Counter(map(len, batch))
        if widths.keys() == {len(self.names)} and not self._has_words_as_counters(batch):
            self._add_rows(batch)
            return
        # Some programs leave out a row's empty cells. A lone short row was cut by a crash instead.
        self.usual_widths |= {width for width, count in widths.items() if count > 1}
        rows: list[Cells] = []
        for row in filter(any, batch):
            width = len(self.names)
            if self._is_header(row):
                self._add_rows(rows)
                rows = []
                self._use_header(_unique_names(row))
            elif len(row) > width and "".join(row[width:]).strip():
                self.too_wide += 1
            elif len(row) < width and len(row) not in self.usual_widths and _is_number(row[-1]):
                self.cut_off += 1
            else:
                rows.append(row if len(row) == width else (row + [""] * width)[:width])
        self._add_rows(rows)

    def _has_words_as_counters(self, batch: list[Cells]) -> bool:
        """Check quickly whether a batch may hold a header. Letters sort after digits."""
        return any(max([row[at] for row in batch])[:1] > "9" for at in self.counters_at)

    def _is_header(self, row: Cells) -> bool:
        if any(cell[:1].isdigit() for cell in row):
            return False
        roles = {self.named.role(cell.strip()) for cell in row}
        return len(row) > 1 and bool(roles & COUNTERS) and not any(map(_is_number, row))

    def _add_rows(self, rows: list[Cells]) -> None:
        """Add rows that are as wide as the header, except those from evaluation."""
        if self.split_at is not None:
            rows = [row for row in rows if not EVALUATION.match(row[self.split_at].lower())]
        if not rows:
            return
        names = self.names
        cells = list(zip(*rows, strict=True))
        used: dict[str, Sequence[str]] = {names[at]: cells[at] for at in self.used_at}
        for at in self.counters_at:
            if "/" in cells[at][0]:
                parts = zip(*(cell.partition("/") for cell in cells[at]), strict=True)
                used[names[at]], _, used[names[at] + OUT_OF] = parts
        columns = {name: self._floats(name, column) for name, column in used.items()}
        if self.tag_at is not None and self.value_at is not None:
            values = columns.pop(names[self.value_at])
            tags = np.array(cells[self.tag_at], object)
            for tag in dict.fromkeys(cells[self.tag_at]):
                self.all_names[tag] = None
                if self.named.role(tag) in ("rate", "loss"):
                    columns[tag] = np.where(tags == tag, values, np.nan)
        for name, values in columns.items():
            self.chunks.setdefault(name, []).append((self.row_count, values))
        self.row_count += len(rows)
        check_size(self.row_count, len(self.chunks))

    def _floats(self, name: str, cells: Sequence[str]) -> Floats:
        keep_printed(self.printed, name, cells)
        if not self.header.decimal_comma:
            with suppress(ValueError):  # Nearly all are plain, and this is several times as fast.
                return np.array([float(cell) if cell else math.nan for cell in cells])
        values = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            try:
                values[index] = parse_number(cell, decimal_comma=self.header.decimal_comma)
            except ValueError:
                self.not_numbers.setdefault(name, []).append(cell)
        return values

    def build(self) -> LogTable:
        """Return the rows so far."""
        if self.too_wide > self.row_count / 4:
            raise ScheduleError(
                f"{self.too_wide} rows have more cells than the header's {len(self.names)}. If "
                "numbers are written with commas, quote them or separate the cells with semicolons."
            )
        columns = {name: np.full(self.row_count, np.nan) for name in self.chunks}
        for name, chunks in self.chunks.items():
            for start, values in chunks:
                columns[name][start : start + len(values)] = values
        table = LogTable(self._format(), columns, list(self.all_names), printed=self.printed)
        if self.too_wide:
            table.notes.append(f"Rows with more cells than the header left out: {self.too_wide}.")
        if self.cut_off:
            table.notes.append(f"Rows left out as cut off: {self.cut_off}.")
        for name, cells in self.not_numbers.items():
            table.column_notes[name] = (
                f"Cells of {brief(name)} left out as not numbers: {len(cells)}, such as "
                f"{brief(cells[0])}."
            )
        return table

    def _format(self) -> str:
        names = [name.lower() for name in self.names]
        tabs = self.header.delimiter == "\t"
        if "step" in names and any(name.startswith("lr-") for name in names):
            return "lightning-csv"
        if names[0] == "epoch" and "loss" in names and names[1:] == sorted(names[1:]):
            return "keras-csv"
        if tabs and names[:-1] in (["step"], ["timestamp", "step"]):
            return "dvclive-tsv"
        return format_by_columns(names, _TYPICAL_COLUMNS, "tsv" if tabs else "csv")
