"""Reading a log from a file or a run's folder, and detecting whether a file is one."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lrplan.configs import UnrecognisedError
from lrplan.core import ScheduleError, bad_value, kind_of
from lrplan.logs._columns import MissingColumnError
from lrplan.logs._delimited import find_header
from lrplan.logs._files import is_tracker_file, logs_in, read_path
from lrplan.logs._formats import read_tables
from lrplan.logs._json import LOG_HISTORY, read_objects
from lrplan.logs._log import Log, NumberedTable, number_rows, select_run
from lrplan.logs._names import COUNTERS, ColumnNames, role_of
from lrplan.logs._stream import BLOCK, LogText, read_blocks
from lrplan.logs._table import LogTable


class DataFrame(Protocol):
    """A table of pandas or Polars."""

    columns: Any

    def __getitem__(self, name: Any) -> Any: ...


LogSource = str | os.PathLike[str] | DataFrame | Mapping[str, Any] | Iterable[Mapping[str, Any]]
"""A path, or rows that are in memory."""

_NEVER_LOGS = frozenset(
    {".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".py", ".ipynb", ".md"}
    | {".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".bat", ".ps1"}
)
_SHORT_SAMPLE = 2**16
_LONG_SAMPLE = 2**21


def read_log(
    path: LogSource,
    *,
    step: str | None = None,
    rate: str | None = None,
    loss: str | None = None,
    select: int | str | None = None,
) -> Log:
    """Read the steps, rates and losses of a training log.

    Args:
        path: A CSV, TSV, JSON or text log, a file of TensorBoard, W&B or MLflow, or a run's
            folder. In its place, a DataFrame, a dict of columns, or a list of dicts such as
            `trainer.state.log_history`.
        step: The column that counts steps or epochs, if its name is not a usual one. Pass
            `"row"` to number the rows in their order.
        rate: The column or tag of the learning rate.
        loss: The column or tag of the loss.
        select: One of several runs, by its number from 1 or its subfolder. The default is the last.

    Raises:
        ScheduleError: If the log cannot be read, or its columns are ambiguous.
    """
    named = ColumnNames(*(None if name is None else str(name) for name in (step, rate, loss)))
    if not isinstance(path, (str, os.PathLike)):
        with np.errstate(all="ignore"):
            return select_run([number_rows(_read_memory(path, named), named)], select)
    with reading(path) as expanded:
        return select_run(number_tables(read_path(expanded, named), named), select)


def _read_memory(source: Any, named: ColumnNames) -> LogTable:
    if hasattr(source, "log_history"):  # The Trainer's state
        table = _read_memory(source.log_history, named)
        table.total = source.max_steps
        return table
    rows = source
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        columns = {name: source[name] for name in getattr(source, "columns", source)}
        index = getattr(source, "index", None)  # pandas may hold the step there.
        for name in filter(None, getattr(index, "names", ())):
            columns.setdefault(name, index.get_level_values(name))  # type: ignore[union-attr]
        try:
            by_row = zip(*columns.values(), strict=True)
            rows = [dict(zip(columns, cells, strict=True)) for cells in by_row]
        except (TypeError, ValueError):
            raise bad_value("path", source, "has columns that are not equally long.") from None
    rows = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise bad_value("path", source, "is no path, DataFrame or list of dicts.")
    return read_objects(rows, named, "rows")


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Add the path to any error, and silence NumPy, since a cell may hold any float."""
    try:
        with np.errstate(all="ignore"):
            yield Path(path).expanduser()
    except ScheduleError as error:
        raise error.at(path) from None
    except OSError as error:
        raise ScheduleError(f"Cannot read it: {error.strerror or error}.").at(path) from None


def number_tables(tables: list[LogTable], named: ColumnNames) -> list[NumberedTable]:
    """Number the rows of each table. Skip any with no rate, such as one of validation scores."""
    numbered = []
    errors = []
    for table in tables:
        try:
            numbered.append(number_rows(table, named))
        except MissingColumnError as error:
            errors.append((len(table.names), error))
    if not numbered:
        raise max(errors, key=lambda pair: pair[0])[1]  # The widest table is likeliest the log.
    return numbered


def is_log(path: Path) -> bool:
    """Return whether a path is a log rather than a config or a script, from its start alone."""
    try:
        if path.is_dir():
            return bool(logs_in(path))
        if not path.is_file() or path.suffix.lower() in _NEVER_LOGS:
            return False
        if is_tracker_file(path):
            return True
        with path.open("rb") as file:
            start = b"".join(islice(read_blocks(file, []), _LONG_SAMPLE // BLOCK))
        if _starts_a_log(start[:_SHORT_SAMPLE], path.name):
            return True
        # A text log may print settings and warnings for a long time before its first step.
        if len(start) > _SHORT_SAMPLE and _starts_a_log(start, path.name):
            return True
        return len(start) == _LONG_SAMPLE and bool({".log", ".out", ".txt"} & {*path.suffixes})
    except (OSError, ValueError):
        return False


def _starts_a_log(start: bytes, filename: str) -> bool:
    head = LogText(io.BytesIO(start)).head
    named = ColumnNames()
    if head.startswith("#!"):
        return False
    if LOG_HISTORY.search(head):
        return True
    if header := find_header(head, named):
        roles = {role_of(name.rpartition(" - ")[2]) for name in header.names}
        if roles & COUNTERS and (header.delimiter != " " or "rate" in roles):
            return True
    tables = read_tables(io.BytesIO(start), filename, named)
    try:
        with np.errstate(all="ignore"):
            numbered = number_tables(tables, named)[-1]
    except UnrecognisedError:  # A log without a rate is one too, and reading it will say so.
        return "quoted-rates" in map(kind_of, tables[-1].notes)
    except ScheduleError:  # A column is ambiguous, and reading the log will say so.
        return any(len(values) > 2 for values in tables[-1].columns.values())
    table = numbered.table
    step_count = len(set(numbered.steps[numbered.rate_rows].tolist()))
    if "loss" in numbered.columns or table.rate:
        return step_count > 1 or table.format != "json"
    # A config may list a few stages, each with a step and a rate.
    may_be_config = (
        table.format == "json"
        or "borrowed-steps" in map(kind_of, table.notes)
        or step_count > start.count(b"\n") + 1
    )
    return step_count > (20 if may_be_config else 2)
