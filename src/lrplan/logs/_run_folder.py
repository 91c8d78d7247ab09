"""What a run's folder holds beside its usual log: logs under other names, and its arguments."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lrplan.configs import read_text, read_tree
from lrplan.core import ScheduleError, requires_extra
from lrplan.logs import _mlflow, _tensorboard, _wandb
from lrplan.logs._files import logs_in, trainer_state_in
from lrplan.logs._log import Log
from lrplan.logs._read import is_log, read_log
from lrplan.logs._stream import no_progress

_LOG_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".log", ".out", ".txt"}
_FIRST_EVENTS = 20
"""The Trainer writes its arguments before its first step, so they are among these."""
_LAST_RUNS_PARAMS = """
    SELECT key, value FROM params WHERE run_uuid = (
        SELECT run_uuid FROM runs WHERE lifecycle_stage = 'active'
        ORDER BY start_time DESC, run_uuid DESC LIMIT 1
    )
"""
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
        with suppress(OSError, sqlite3.Error):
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
    newest = (files[-1] for files in _tensorboard.event_files_by_folder(folder))
    for path in sorted(newest, key=_tensorboard.oldest_first)[-1:]:
        for event in islice(_tensorboard._events(path, no_progress, []), _FIRST_EVENTS):
            for value in event.summary.value:
                if value.tag == "args/text_summary" and value.tensor.string_val:
                    values = _parsed(value.tensor.string_val[0].decode(errors="replace"))
                    return RunArguments(path, values) if isinstance(values, dict) else None
    return None


def _in_mlflow_folder(folder: Path) -> RunArguments | None:
    if not (runs := _mlflow.metric_folders(folder)):
        return None
    params = runs[-1].parent / "params"
    files = (file for file in sorted(params.glob("*")) if file.is_file())
    values = {file.name: _parsed(file.read_text("utf-8", "replace")) for file in files}
    return RunArguments(params, values)


def _in_mlflow_database(folder: Path) -> RunArguments | None:
    if not (path := folder / "mlflow.db").is_file():
        return None
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        rows = database.execute(_LAST_RUNS_PARAMS)
        return RunArguments(path, {key: _parsed(str(value)) for key, value in rows})


def _in_wandb(folder: Path) -> RunArguments | None:
    """Read the config in the run's own file, since an offline run has no config.yaml."""
    runs = {run.resolve() for pattern in _wandb.RUN_FILES for run in folder.glob(pattern)}
    if not runs:
        return None
    with requires_extra("wandb"):
        from wandb.proto.wandb_internal_pb2 import Record  # type: ignore[attr-defined]

    path = max(runs, key=lambda run: run.parent.name.removeprefix("offline-"))
    values = {}
    with path.open("rb") as file:
        for record in map(Record.FromString, filter(None, _wandb._records(file, no_progress))):
            for item in (*record.run.config.update, *record.config.update):
                if item.key and item.key != "_wandb":
                    values[item.key] = _parsed(item.value_json)
    return RunArguments(path, values)


def _parsed(text: str) -> Any:
    """Read a value that was written as JSON or by Python's `str`. Other text stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text in ("None", "True", "False") or text.startswith(("{", "[")):
        with suppress(ScheduleError):
            return read_tree(re.sub(r"\bNone\b", "null", text))
    return text
