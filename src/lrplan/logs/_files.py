"""Finding the logs in a file or a run's folder, and passing each to its reader."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from lrplan.configs import UnrecognisedError
from lrplan.core import ScheduleError
from lrplan.logs import _mlflow, _tensorboard, _wandb
from lrplan.logs._formats import has_rates, read_tables
from lrplan.logs._names import ColumnNames
from lrplan.logs._stream import progress_bar
from lrplan.logs._table import LogTable

_TRAINER_STATES = ("trainer_state.json", "checkpoint-*/trainer_state.json")
_USUAL_FILES = (
    *_TRAINER_STATES,
    "trainer_log.jsonl",
    "logging.jsonl",
    "metrics.csv",
    "metrics.json",
    "results.csv",
    "summary.csv",
    "log.txt",
    "mlflow.db",
)

FolderReader = Callable[[ColumnNames], list[LogTable]]


def read_path(path: Path, named: ColumnNames) -> list[LogTable]:
    """Read a file or a folder, as a table for each run that it names."""
    if path.is_dir():
        return _read_folder(path, named)
    if path.exists() and not path.is_file():
        raise ScheduleError("This is not a file or a folder. Save the log to a file first.")
    if not path.stat().st_size:
        raise UnrecognisedError("The file is empty. If the run has just begun, try again later.")
    if _mlflow.is_database(path):
        return _mlflow.read_database(path, named)
    if _mlflow.is_metric_file(path) and named.role(path.name):
        return [_mlflow.read_files({path.name: path}, named)]
    with progress_bar(path.name, path.stat().st_size) as on_progress:
        if _tensorboard.is_event_file(path):
            return [_tensorboard.read_events([path], named, on_progress)]
        if _wandb.is_run_file(path):
            return [_wandb.read_run(path, named, on_progress)]
        with path.open("rb") as file:
            return read_tables(file, path.name, named, on_progress)


def is_tracker_file(path: Path) -> bool:
    """Detect a file of TensorBoard, W&B or MLflow, which can only be a log."""
    tests = _tensorboard.is_event_file, _wandb.is_run_file, _mlflow.is_metric_file
    return any(test(path) for test in tests) or _mlflow.is_database(path)


def logs_in(root: Path) -> list[FolderReader]:
    """List the ways in which a folder holds a log, the preferred first."""
    readers: list[FolderReader] = []
    if events := list(_tensorboard.event_files_by_folder(root)):
        readers.append(partial(_read_events, root, events))
    endings = ("", ".gz", ".bz2", ".xz")
    if usual := _first_match(root, *(name + end for name in _USUAL_FILES for end in endings)):
        readers.append(partial(_read_usual_file, root, usual[-1]))
    if folders := _mlflow.metric_folders(root):
        readers.append(lambda named: [_mlflow.read_folder(each, named) for each in folders])
    if runs := _first_match(root, *_wandb.RUN_FILES):
        # "latest-run" is a link to one of the others.
        readers.append(partial(_read_wandb_runs, sorted({run.resolve() for run in runs})))
    return readers


def trainer_state_in(folder: Path) -> Path | None:
    """Return the Trainer's final state, or else that of its latest checkpoint."""
    states = _first_match(folder, *_TRAINER_STATES) if folder.is_dir() else []
    return states[-1] if states else None


def _read_folder(root: Path, named: ColumnNames) -> list[LogTable]:
    if not (readers := logs_in(root)):
        raise UnrecognisedError(
            "The folder has no run of TensorBoard, W&B or MLflow, nor any of "
            f"{', '.join(_USUAL_FILES)}. Give the log's own path."
        )
    first = tables = readers[0](named)
    for read in readers[1:]:
        if not any(has_rates(table, named) for table in tables):
            tables = read(named)
    return tables if any(has_rates(table, named) for table in tables) else first


def _first_match(root: Path, *patterns: str) -> list[Path]:
    """Return the files of the first pattern that has any, the oldest first."""
    found = ([file for file in root.glob(pattern) if file.is_file()] for pattern in patterns)
    return sorted(next(filter(None, found), []), key=_tensorboard.oldest_first)


def _read_events(root: Path, folders: list[list[Path]], named: ColumnNames) -> list[LogTable]:
    """Read each subfolder's event files as one table."""
    folders = sorted(folders, key=lambda files: _tensorboard.oldest_first(files[-1]))
    size = sum(file.stat().st_size for files in folders for file in files)
    with progress_bar(root.name, size) as on_progress:
        tables = [_tensorboard.read_events(files, named, on_progress) for files in folders]
    for table, files in zip(tables, folders, strict=True):
        table.run = "/".join(files[0].parent.relative_to(root).parts)
    return tables


def _read_usual_file(root: Path, file: Path, named: ColumnNames) -> list[LogTable]:
    tables = read_path(file, named)
    for table in tables:
        table.notes.append(f"Read {file.relative_to(root).as_posix()} in the folder.")
    return tables


def _read_wandb_runs(files: list[Path], named: ColumnNames) -> list[LogTable]:
    """Read a table for each run, the oldest first, and name it by the run's id."""
    tables = []
    for file in sorted(files, key=_wandb.oldest_first):
        tables += read_path(file, named)
        tables[-1].run = file.stem.removeprefix("run-")
    return tables
