"""What a run's folder holds beside its usual log: logs under other names, and its arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lrplan.configs import read_text, read_tree
from lrplan.core import ScheduleError
from lrplan.logs import _mlflow, _tensorboard, _wandb
from lrplan.logs._files import logs_in, trainer_state_in
from lrplan.logs._log import Log
from lrplan.logs._read import is_log, read_log

_LOG_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".log", ".out", ".txt"}
_CARD_SECTION = re.compile(r"^### Training hyperparameters$(.*?)(?=^#|\Z)", re.M | re.DOTALL)
_CARD_NAMES = {
    "learning_rate": "learning_rate",
    "lr_scheduler_type": "lr_scheduler_type",
    "lr_scheduler_warmup_steps": "warmup_steps",
    "lr_scheduler_warmup_ratio": "warmup_ratio",
    "training_steps": "max_steps",
    "num_epochs": "num_train_epochs",
}
"""The Trainer's argument for each name in its model card."""


class RunArguments(NamedTuple):
    """The arguments that a run recorded, and the file or folder that holds them."""

    path: Path
    values: dict[str, Any]


def other_logs_in(folder: Path) -> list[Path]:
    """Find the logs of a folder by their content, if it has none under a name that is known."""
    if logs_in(folder):
        return []
    files = sorted([*folder.glob("*"), *folder.glob("log*/*")])
    return [file for file in files if _LOG_SUFFIXES & {*file.suffixes} and _is_log_file(file)]


def _is_log_file(path: Path) -> bool:
    return path.is_file() and is_log(path)


def with_trainers_total(log: Log, folder: Path) -> Log:
    """Add the run's length to a tracker's log, from a trainer_state.json with the same rows."""
    if log.total or log.unit != "step" or not (path := trainer_state_in(folder)):
        return log
    with suppress(ScheduleError):
        state = read_log(path)
        _, ours, theirs = np.intersect1d(log.steps, state.steps, return_indices=True)
        if len(ours) and np.allclose(log.rates[ours], state.rates[theirs], rtol=1e-6, atol=0):
            return replace(log, total=state.total)
    return log


def tracked_arguments(folder: Path) -> Iterator[RunArguments]:
    """Yield the arguments of the folder's last run in TensorBoard, in MLflow and in W&B."""
    for read in (_in_tensorboard, _in_mlflow_folder, _in_mlflow_database, _in_wandb):
        # Damage in these files is reported when they are read as the log.
        with suppress(OSError):
            if (found := read(folder)) and found.values:
                yield found


def model_card_arguments(folder: Path) -> RunArguments | None:
    """Read the Trainer's model card. It lists every argument of the schedule but its kwargs."""
    path = folder / "README.md"
    with suppress(ScheduleError):
        if section := _CARD_SECTION.search(read_text(path)):
            listed = dict(re.findall(r"^- (\w+): (.*)", section[1], re.M))
            values = {_CARD_NAMES[n]: _parsed(listed[n]) for n in listed if n in _CARD_NAMES}
            return RunArguments(path, values)
    return None


def _in_tensorboard(folder: Path) -> RunArguments | None:
    if not (newest := [files[-1] for files in _tensorboard.event_files_by_folder(folder)]):
        return None
    path = max(newest, key=_tensorboard.oldest_first)
    values = _parsed(_tensorboard.read_trainer_arguments(path))
    return RunArguments(path, values) if isinstance(values, dict) else None


def _in_mlflow_folder(folder: Path) -> RunArguments | None:
    if not (runs := _mlflow.metric_folders(folder)):
        return None
    path = runs[-1].parent / "params"
    return _from_text(path, _mlflow.read_folder_params(path))


def _in_mlflow_database(folder: Path) -> RunArguments | None:
    path = folder / "mlflow.db"
    return _from_text(path, _mlflow.read_database_params(path)) if path.is_file() else None


def _in_wandb(folder: Path) -> RunArguments | None:
    runs = {run.resolve() for pattern in _wandb.RUN_FILES for run in folder.glob(pattern)}
    if not runs:
        return None
    path = max(runs, key=_wandb.oldest_first)
    return _from_text(path, _wandb.read_config(path))


def _from_text(path: Path, values: dict[str, str]) -> RunArguments:
    return RunArguments(path, {key: _parsed(text) for key, text in values.items()})


def _parsed(text: str) -> Any:
    """Read a value that was written as JSON or by Python's `str`. Other text stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text in ("None", "True", "False") or text.startswith(("{", "[")):
        with suppress(ScheduleError):
            return read_tree(re.sub(r"\bNone\b", "null", text))
    return text
