"""What every reader returns: named columns of floats, and how a cell becomes a float."""

from __future__ import annotations

import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from lrplan.core import ScheduleError
from lrplan.logs._names import COUNTERS, ColumnNames, Role

MAX_CELLS = 400_000_000

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

OUT_OF = " of"
"""The suffix under which a reader keeps the N of a counter "n/N", as in "step of"."""

_PRINTED_KEPT = 500
_REMEMBERED_KEYS = 10_000
_BLANK = frozenset({"", "-", "--", "na", "n/a", "#n/a", "<na>", "none", "null"})
_WRAPPED = re.compile(r"(?:[\w.]*\(|\[)+\s*([^\s,()\[\]]+)\s*[,)\]].*")
"""A number in `tensor(0.1)` or `[0.1, 0.2]`."""
_COMMA_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?")
_DOT_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?")


class ProgressBar(NamedTuple):
    """What a bar that counts the run's steps showed `before` and `after` each row, and at last."""

    before: Floats
    after: Floats
    reached: float


@dataclass
class LogTable:
    """The rows of a log, before its step, rate and loss are chosen.

    Attributes:
        format: The kind of log, such as "hf-trainer-state".
        columns: Those that have a role, in the file's order and with NaN for a missing value.
        names: The names of all the columns, for error messages.
        run: The run's name, if the log holds several.
        rate: The column of the rate, if the format determines it and the name does not.
        total: The planned number of steps, if the log states it apart from its rows.
        total_epochs: The same in epochs.
        counter_totals: For a counter that is printed as "n/N", each row's N.
        counts_batches: Whether the step is printed as a place within its epoch.
        bar: The progress bar, if the rows have no step of their own.
        printed: Some cells of each rate, as they were written.
        notes: The choices made and the rows left out.
        column_notes: Notes that apply only if their column is chosen.
        read_arguments: Returns the arguments that a tracker recorded for the run, as text.
    """

    format: str
    columns: dict[str, Floats]
    names: list[str]
    run: str = ""
    rate: str | None = None
    total: int | None = None
    total_epochs: int | None = None
    counter_totals: dict[str, Floats] = field(default_factory=dict)
    counts_batches: bool = False
    bar: ProgressBar | None = None
    printed: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    column_notes: dict[str, str] = field(default_factory=dict)
    read_arguments: Callable[[], dict[str, str]] = dict

    def __post_init__(self) -> None:
        for name in [name for name in self.columns if name.endswith(OUT_OF)]:
            self.counter_totals[name.removesuffix(OUT_OF)] = self.columns.pop(name)


def keep_printed(printed: dict[str, list[str]], name: str, cells: Sequence[str]) -> None:
    """Add some of a rate's cells to those that show how it is printed."""
    if len(kept := printed.setdefault(name, [])) < _PRINTED_KEPT:
        kept += filter(None, cells[:: len(cells) // 50 + 1])


class TableBuilder:
    """Collects rows that each have keys of their own. Only keys with a role are stored."""

    def __init__(self, named: ColumnNames) -> None:
        self.row_count = 0
        self.roles: dict[str, Role | None] = {}
        self._named = named
        self._printed: dict[str, list[str]] = {}
        self._cells: dict[str, tuple[array[int], array[float]]] = {}

    def role(self, name: str) -> Role | None:
        """Return the role of a key, and remember that the log has it."""
        try:
            return self.roles[name]
        except KeyError:
            if len(self.roles) >= _REMEMBERED_KEYS:
                return self._named.role(name)
            return self.roles.setdefault(name, self._named.role(name))

    def add_row(self, row: Mapping[str, object]) -> None:
        """Add a row. Its values may be numbers or text."""
        for name, value in row.items():
            if not (role := self.role(name)):
                continue
            if type(value) is str and role == "rate":
                keep_printed(self._printed, name, [value])
            elif type(value) is str and role in COUNTERS:
                value, slash, out_of = value.partition("/")
                if slash:
                    self.set_cell(name + OUT_OF, number_or_nan(out_of))
            self.set_cell(name, value if type(value) is float else number_or_nan(value))
        self.row_count += 1
        if not self.row_count % 4096:
            check_size(self.row_count, len(self._cells))

    def set_cell(self, name: str, value: float) -> None:
        """Set a cell of the row that will be added next, whether or not its key has a role."""
        rows, values = self._cells.get(name) or self._new_column(name)
        rows.append(self.row_count)
        values.append(value)

    def set_cells(self, name: str, at: Sequence[int], cells: Sequence[str]) -> None:
        """Set a column's cells in several rows at once. The caller keeps `row_count`."""
        rows, values = self._cells.get(name) or self._new_column(name)
        rows.extend(at)
        try:
            values.extend([*map(float, cells)])
        except ValueError:
            values.extend(map(number_or_nan, cells))
        if self.roles.get(name) == "rate":
            keep_printed(self._printed, name, cells)

    def _new_column(self, name: str) -> tuple[array[int], array[float]]:
        return self._cells.setdefault(name, (array("q"), array("d")))

    def build(self, format: str) -> LogTable:
        """Return the rows so far."""
        check_size(self.row_count, len(self._cells))
        columns = {name: np.full(self.row_count, np.nan) for name in self._cells}
        for name, (rows, values) in self._cells.items():
            columns[name][np.asarray(rows)] = values
        return LogTable(format, columns, list(self.roles), printed=self._printed)


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that would not fit in memory."""
    if rows * columns > MAX_CELLS:
        raise ScheduleError(f"The log is over the limit of {MAX_CELLS:,} steps, rates and losses.")


def format_by_columns(names: Iterable[str], formats: Mapping[str, set[str]], default: str) -> str:
    """Name the first format whose typical columns are all present."""
    present = {name.lower() for name in names}
    return next((name for name, typical in formats.items() if typical <= present), default)


def parse_number(cell: str, *, decimal_comma: bool = False) -> float:
    """Read a cell as logs print it and spreadsheets save it. A blank is NaN, a list its first.

    Raises:
        ValueError: If the cell is no number.
    """
    cell = unicodedata.normalize("NFKC", cell).strip().strip("'\"=").strip()
    if cell.lower() in _BLANK:
        return math.nan
    if wrapped := _WRAPPED.fullmatch(cell):
        return float(wrapped[1])
    if decimal_comma and _DOT_THOUSANDS.fullmatch(cell):
        return float(re.sub(r"[^\d,]", "", cell).replace(",", "."))
    if not decimal_comma and _COMMA_THOUSANDS.fullmatch(cell):
        return float(re.sub(r"[^\d.]", "", cell))
    return float(cell.replace(",", "."))


def number_or_nan(value: object) -> float:
    """Read a value of any type, with NaN for whatever is no number."""
    if isinstance(value, (list, tuple)) and value:
        value = value[0]
    if isinstance(value, bool) or not isinstance(value, (int, float, str, SupportsFloat)):
        return math.nan
    try:
        return float(value)  # Nearly all are plain, and this is several times as fast.
    except (OverflowError, TypeError, RuntimeError):  # The last two for an array or a tensor.
        return math.nan
    except ValueError:
        try:
            return parse_number(str(value))
        except ValueError:
            return math.nan
