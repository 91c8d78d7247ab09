"""Trials from logs and run folders, and finding those under a sweep's parent folder."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lrplan.configs import read_document, read_text
from lrplan.core import Argument, ScheduleError, brief, round_digits
from lrplan.forecast import LossRows, losses_beside_rates, read_run
from lrplan.logs import EVALUATION, ColumnNames, Log, is_log, logs_in, read_log
from lrplan.peak._tables import flattened
from lrplan.peak._trials import (
    Scale,
    Trial,
    as_number,
    as_setting,
    is_surely_setting,
    may_be_setting,
    plain_words,
    scale_of,
)
from lrplan.sources import SAVED_CONFIGS, expecting_a_log

_NAMED_VALUE = re.compile(
    r"(?<![A-Za-z])([A-Za-z]+(?:[_.][A-Za-z]+)*)[=_]?(\d+\.?\d*(?:e-?\d+|[kMBT](?![a-z]))?)"
)
_NAMED_WORD = re.compile(r"(?<![A-Za-z])([A-Za-z]+(?:[_.][A-Za-z]+)*)=([A-Za-z][A-Za-z\d]*)")
_TRAINER_BATCH = re.compile(r'"train_batch_size":\s*(\d+)')
_DEPTH = 5


def runs_under(path: Path, depth: int = _DEPTH) -> Iterator[Path]:
    """Yield the runs in a folder: its subfolders that hold one, or else itself, or its logs."""
    if not path.is_dir():
        yield path
        return
    children = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    is_part = re.compile(r"checkpoint.*|train|validation|eval|runs?|logs?|wandb|tensorboard|tb")
    folders = [each for each in children if each.is_dir() and not is_part.fullmatch(each.name)]
    below = [run for each in folders if depth for run in runs_under(each, depth - 1)]
    if len(below) > 1:
        yield from below
    elif logs_in(path):
        yield path
    else:
        logs = [each for each in children if each.is_file() and is_log(each)]
        is_one_run = depth < _DEPTH and len({*map(_peak_of, logs)} - {None}) == 1
        held_out = [each for each in logs if EVALUATION.search(each.stem.lower())]
        yield from (held_out or logs)[:1] if is_one_run else logs or below


def _peak_of(path: Path) -> str | None:
    with suppress(ScheduleError):
        return f"{read_log(path).rates.max():.1g}"
    return None


def trials_at(path: Path, named: ColumnNames) -> Iterator[Trial]:
    """Read a log or a run's folder. One that holds several runs gives each."""
    columns = {"step": named.step, "rate": named.rate, "loss": named.loss}
    with expecting_a_log(str(path)):
        log, loss_rows = read_run(path, **columns)
    if log.runs > 1:
        for number in range(1, log.runs + 1):
            each = read_log(path, select=number, **columns)
            yield trial_of_log(f"{path} #{number}", each)
        return
    trial, values = trial_of_log(str(path), log, loss_rows), _described(path)
    trial.path, trial.scale = path, scale_of(values)._replace(steps=trial.scale.steps)
    # A sparse log misses the top of its schedule. A rate that is far off has been scaled.
    stated = (as_number(v) or 0 for key, v in values.items() if plain_words(key) == "lr")
    trial.lr = next((lr for lr in stated if 1 <= lr / trial.lr < 1.5), trial.lr)
    trial.settings = {key: as_setting(v) for key, v in values.items() if may_be_setting(key)}
    trial.stated = values
    yield trial


def by_validation_loss(trials: list[Trial], named: ColumnNames, notes: list[str]) -> list[Trial]:
    """Read the logs again for their validation loss, if all have it. A high rate can overfit."""
    logs = [trial.log for trial in trials if trial.log and math.isfinite(trial.loss)]
    if named.loss or not (column := next(filter(None, (log.validation for log in logs)), None)):
        return trials
    again = []
    for trial in trials:
        with suppress(ScheduleError):
            if not math.isfinite(trial.loss):
                again.append(trial)
            elif trial.path:
                again += trials_at(trial.path, replace(named, loss=column))
    if len(again) == len(trials):
        notes.append(f"The runs are compared by {brief(column)}.")
        return again
    notes.append(f"Not all runs give {brief(column)}, so they are compared by the training loss.")
    return trials


def drop_labels(trials: list[Trial]) -> None:
    """Forget the settings that are another word in every run, as an experiment's name is."""
    for key in [*trials[0].settings] if trials[2:] else []:
        words = {value for t in trials if isinstance(value := t.settings.get(key), str)}
        if len(words) == len(trials) and not is_surely_setting(key):
            for trial in trials:
                del trial.settings[key]


def trial_of_log(name: str, log: Log, loss_rows: LossRows | None = None) -> Trial:
    """Take a log's highest rate and its last losses. `loss_rows` may lie between the rates."""
    steps, losses = loss_rows or losses_beside_rates(log)
    for role in ("rate", "loss"):
        if role not in log.columns or not log.rates.any():
            hint = f"The log has no {role}. If a column holds it, name that with "
            raise ScheduleError(hint, Argument(role), ".").at(name)
    # The Trainer logs 0 in place of NaN, from an overflow on.
    kept = len(np.trim_zeros(losses, "b"))
    if overflowed := 0 < kept < len(losses) and losses[kept - 1] > 0.01:
        steps, losses = steps[:kept], losses[:kept]
    if np.nanmin(losses, initial=1) <= 0:
        raise ScheduleError("The loss must stay above 0, as a cross-entropy does.").at(name)
    # An empty cell reads as NaN too, so a loss has ended only if it is missing for long.
    ended = not len(steps) or log.steps[-1] - steps[-1] > np.diff(steps, prepend=0).max()
    highest = float(log.rates.max())
    round_peak = round_digits(highest, 2)  # The rows seldom fall on the very top.
    peak = round_peak if 1 <= round_peak / highest < 1.01 else round_digits(highest, 3)
    trial = Trial(name, peak, math.nan, Scale(steps=log.total), log=log, losses=(steps, losses))
    trial.loss = math.nan if ended or overflowed else trial.loss_at(steps[-1])
    return trial


def _described(path: Path) -> dict[str, Any]:
    """Gather what a run's name says, as in "lr=1e-3,wd=0.1", and the config beside its log."""
    folder = path if path.is_dir() else path.parent
    values: dict[str, Any] = {}
    for part in (*folder.parts[-2:], *([] if path.is_dir() else [path.stem])):
        for key, value in (*_NAMED_VALUE.findall(part), *_NAMED_WORD.findall(part)):
            if is_surely_setting(key) or any(scale_of({key: value})) or plain_words(key) == "lr":
                values[key] = value
    names = (*SAVED_CONFIGS, "config.json", "hparams.yaml", "adapter_config.json")
    folders = [*sorted(folder.glob("checkpoint-*"))[:1], folder]
    for file in (each / name for each in folders for name in names):
        with suppress(ScheduleError, OSError):
            if file.is_file():
                tree = read_document(read_text(file), file)
                flat = flattened(tree) if hasattr(tree, "items") else {}
                values |= {_short_key(key): value for key, value in flat.items()}
    for each in folders:
        with suppress(ScheduleError, OSError):
            if found := _TRAINER_BATCH.search(read_text(each / "trainer_state.json")):
                values["per_device_train_batch_size"] = found[1]
    return values


def _short_key(key: str) -> str:
    """Keep a dotted key's last part, or two if the last says nothing alone."""
    parts = key.removesuffix(".value").split(".")
    return ".".join(parts[-2 if parts[-1] in ("name", "type", "_target_") else -1 :])
