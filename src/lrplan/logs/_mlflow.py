"""Reading the metrics that MLflow keeps in a run's folder, or in `mlflow.db`.

Its own client would write to both: it adds folders to a store, and migrates a database.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from lrplan.core import ScheduleError
from lrplan.logs._names import ColumnNames
from lrplan.logs._stream import LogText, progress_bar
from lrplan.logs._table import LogTable, TableBuilder

_METRIC_FOLDERS = ("metrics", "*/metrics", "*/*/metrics", "mlruns/*/*/metrics")
"""Patterns that find metrics under the folder of a run, an experiment, a store or a job."""
_METRIC_LINE = re.compile(rb"\d{12,14} \S+ -?\d+\s")
_DELETED = re.compile(rb"^lifecycle_stage: *[\"']?deleted", re.MULTILINE)
_METRICS = """
    SELECT COALESCE(runs.name, run_uuid), run_uuid, key, step, IIF(is_nan, 'nan', value)
    FROM metrics JOIN runs USING (run_uuid) WHERE lifecycle_stage = 'active'
    ORDER BY start_time, run_uuid, timestamp, step, metrics.rowid
"""
_PARAMS = "SELECT key, value FROM params WHERE run_uuid = ?"
_LAST_RUN = """
    SELECT run_uuid FROM runs WHERE lifecycle_stage = 'active'
    ORDER BY start_time DESC, run_uuid DESC LIMIT 1
"""

Point = tuple[str, object, object]
"""A metric's name, a step and a value."""


def is_metric_file(path: Path) -> bool:
    """Return whether a file begins with a time in milliseconds, a value and a step."""
    with path.open("rb") as file:
        return bool(_METRIC_LINE.match(file.read(100)))


def is_database(path: Path) -> bool:
    """Return whether a file is one of SQLite's."""
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def metric_folders(root: Path) -> list[Path]:
    """List the `metrics` folder of each run under a folder, the oldest first.

    A deleted run is left out, unless it is the folder itself.
    """
    if root.name == "metrics" and _metric_files(root):
        return [root]
    for pattern in _METRIC_FOLDERS:
        found = {folder: files for folder in root.glob(pattern) if (files := _metric_files(folder))}
        if found:
            kept = [each for each in found if each.parent == root or not _is_deleted(each.parent)]
            return sorted(kept, key=lambda folder: (_first_time(found[folder][0]), folder))
    return []


def read_folder(folder: Path, named: ColumnNames) -> LogTable:
    """Read a run's `metrics` folder, in which a metric's name is its path."""
    files = {file.relative_to(folder).as_posix(): file for file in _metric_files(folder)}
    table = read_files(files, named)
    name = folder.parent / "tags" / "mlflow.runName"
    table.run = name.read_text("utf-8", "replace") if name.is_file() else folder.parent.name
    table.read_arguments = partial(read_folder_params, folder.parent / "params")
    return table


def read_folder_params(folder: Path) -> dict[str, str]:
    """Read a run's `params` folder, which has a file for each parameter."""
    files = (file for file in sorted(folder.glob("*")) if file.is_file())
    return {file.name: file.read_text("utf-8", "replace") for file in files}


def read_files(files: dict[str, Path], named: ColumnNames) -> LogTable:
    """Read the files of some metrics, by their names."""
    notes: list[str] = []

    def points(name: str, path: Path) -> Iterator[Point]:
        with progress_bar(name, path.stat().st_size) as on_progress, path.open("rb") as file:
            text = LogText(file, on_progress)
            for cells in map(str.split, text.lines()):
                if len(cells) >= 3:
                    yield name, cells[2], cells[1]
        notes.extend(text.notes)

    wanted = {name: path for name, path in files.items() if named.role(name) in ("rate", "loss")}
    table = _table((point for item in wanted.items() for point in points(*item)), named)
    table.names = ["step", *files]
    table.notes = notes
    return table


def read_database(path: Path, named: ColumnNames) -> list[LogTable]:
    """Read a table for each run, the oldest first."""
    tables = []
    try:
        with _read_only(path) as database:
            for (name, run), rows in groupby(database.execute(_METRICS), key=lambda row: row[:2]):
                table = _table((row[2:] for row in rows), named)
                table.run = name
                table.read_arguments = partial(read_database_params, path, run)
                tables.append(table)
    except sqlite3.Error as error:
        raise ScheduleError(f"Cannot read it as MLflow's database: {error}.") from None
    return tables or [_table((), named)]


def read_database_params(path: Path, run: str | None = None) -> dict[str, str]:
    """Return the parameters of the run with this id, or else of the last run."""
    # Damage is reported when the database is read as the log.
    with suppress(sqlite3.Error), _read_only(path) as database:
        if found := (run,) if run else database.execute(_LAST_RUN).fetchone():
            return {key: str(value) for key, value in database.execute(_PARAMS, found)}
    return {}


def _read_only(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def _table(points: Iterable[Point], named: ColumnNames) -> LogTable:
    builder = TableBuilder(named)
    for name, step, value in points:
        if builder.role(name) in ("rate", "loss"):
            builder.add_row({"step": step, name: value})
    return builder.build("mlflow")


def _is_deleted(run: Path) -> bool:
    """MLflow marks a deleted run in its `meta.yaml`, and moves a deleted experiment to `.trash`."""
    if run.parent.parent.name == ".trash":
        return True
    meta = run / "meta.yaml"
    return meta.is_file() and bool(_DELETED.search(meta.read_bytes()))


def _metric_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.rglob("*")) if file.is_file() and is_metric_file(file)]


def _first_time(path: Path) -> int:
    with path.open("rb") as file:
        return int(file.read(20).split()[0])
