"""Finding the runs under a sweep's parent folder."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lrplan.core import ScheduleError
from lrplan.logs._files import logs_in
from lrplan.logs._names import EVALUATION
from lrplan.logs._read import is_log, read_log, reading

_PART_OF_A_RUN = re.compile(
    r"checkpoint.*|train|validation|eval|runs?|logs?|wandb|tensorboard|tb|mlruns"
)
_DEPTH = 5


class RunPlace(NamedTuple):
    """Where a run's log is read from, and the topmost folder or file that holds no other run."""

    path: Path
    name: str


def runs_under(path: Path) -> list[RunPlace]:
    """Return the runs that a path holds: a log or a run's folder is one, and a sweep's has many."""
    with reading(path) as expanded:
        found = _runs_in(expanded, 0) if expanded.is_dir() else [RunPlace(expanded, str(path))]
        if not found:
            raise ScheduleError(
                "The folder holds no runs. Give the paths of their logs, in which each row has a "
                "step."
            )
    return found


def _runs_in(folder: Path, depth: int) -> list[RunPlace]:
    children = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    folders = [each for each in children if each.is_dir() and depth < _DEPTH]
    parts = [each for each in folders if _PART_OF_A_RUN.fullmatch(each.name)]
    found = [run for each in folders if each not in parts for run in _runs_in(each, depth + 1)]
    if len(found) > 1:
        return found
    if logs_in(folder):
        return [RunPlace(folder, str(folder))]
    found = _log_files(children, depth) or found
    found = found or [run for each in parts for run in _runs_in(each, depth + 1)]
    return [RunPlace(found[0].path, str(folder))] if len(found) == 1 and depth else found


def _log_files(children: list[Path], depth: int) -> list[RunPlace]:
    """Return each log as a run. In a subfolder, logs with one peak are the files of one run."""
    logs = [each for each in children if each.is_file() and is_log(each)]
    if depth and logs[1:] and len({*map(_peak_of, logs)} - {None}) == 1:
        logs = [max(logs, key=lambda log: bool(EVALUATION.search(log.stem.lower())))]
    return [RunPlace(log, str(log)) for log in logs]


def _peak_of(path: Path) -> str | None:
    with suppress(ScheduleError):
        return f"{read_log(path).rates.max():.1g}"
    return None
