"""`best_peak`: reads the runs, groups them into sweeps, and advises."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from lrplan.core import Run, ScheduleError, bad_value, count, one_of, positive
from lrplan.logs import ColumnNames, Log, RecordedRun, Row, flattened, read_results, runs_under
from lrplan.peak._advice import PeakAdvice, advise
from lrplan.peak._kinds import kind_of_runs
from lrplan.peak._logged import LoggedRun, checked, runs_at, trials_of_logs
from lrplan.peak._progress import average_noisy_losses, note_shapes, settle_lengths
from lrplan.peak._rows import trials_of_rows
from lrplan.peak._scaling import Kind
from lrplan.peak._sweeps import as_sweeps, note_on_settings, selected
from lrplan.peak._trials import Scale, Trial

MAX_TRIALS = 100_000
MAX_SWEEPS = 2000


def best_peak(
    runs: Any = (),
    *,
    kind: Kind | None = None,
    params: float | str | None = None,
    tokens: float | str | None = None,
    batch_size: int | None = None,
    seq_len: int | None = None,
    steps: int | str | None = None,
    select: Mapping[str, Any] | None = None,
    sweep_steps: int | str | None = None,
    step: str | None = None,
    rate: str | None = None,
    loss: str | None = None,
) -> PeakAdvice:
    """Find the best peak of a sweep, or carry sweeps of small runs over to a larger one.

    Args:
        runs: Logs, run folders, a sweep's parent folder, a table's path, a DataFrame, or mappings
            with `lr` and `loss`, and where known `params`, `tokens`, `batch_size` and `seq_len`.
            A loss of NaN has diverged. With no runs, the advice is a prior.
        kind: `"pretraining"`, `"finetuning"` or `"mup"`. It sets how the best rate is expected to
            move with the size of the model and of the run. By default it is read from the runs'
            settings, and is `"pretraining"` if they do not show it.
        params: The target's parameters, without embeddings. What the target leaves out is as in
            the largest sweep.
        tokens: The tokens that it trains on.
        batch_size: The sequences in its batch.
        seq_len: The tokens in a sequence.
        steps: Its length in updates, in place of `tokens`.
        select: Settings that the runs to use must have, as in `{"optimizer": "adamw"}`.
        sweep_steps: The planned length of unfinished runs, if their logs do not state it.
        step: A log's column of steps, if its name is not a usual one.
        rate: The column or setting of the rate. By default it is the rate that was swept.
        loss: The column of the loss.

    >>> from lrplan.forecast import best_peak
    >>> losses = {1e-3: 3.55, 2e-3: 3.53, 4e-3: 3.54, 8e-3: float("nan")}
    >>> advice = best_peak([{"lr": lr, "loss": loss} for lr, loss in losses.items()])
    >>> advice.low < advice.peak < advice.high < 4e-3, advice.bracketed
    (True, True)
    """
    if kind is not None:
        one_of(*get_args(Kind))("kind", kind)
    shape = Run(batch_size=batch_size, seq_len=seq_len)
    if not isinstance(shape.batch_size, int | None):
        raise bad_value("batch_size", batch_size, "is not a number of sequences.")
    if tokens is not None and steps is not None:
        raise ScheduleError("The target's length is given twice, in tokens and in steps. Keep one.")
    target = Scale(
        None if params is None else positive("params", params),
        None if tokens is None else count("tokens", tokens),
        shape.batch_size,
        shape.seq_len,
        None if steps is None else count("steps", steps),
    )
    for name, size in (("params", target.params), ("tokens", target.tokens)):
        if size and size < 1000:
            raise bad_value(name, size, f"is too few. Give its unit, as in {size:g}M or {size:g}B.")
    notes: list[str] = []
    trials = selected(_read(runs, ColumnNames(step, rate, loss), notes), select or {})
    average_noisy_losses(trials, notes)
    settle_lengths(
        trials, None if sweep_steps is None else count("sweep_steps", sweep_steps), notes
    )
    note_shapes(trials)
    if len({trial.scale for trial in trials}) > MAX_SWEEPS:
        raise ScheduleError(f"The runs are over the limit of {MAX_SWEEPS:,} different sizes.")
    kind = kind or kind_of_runs(trials, notes)
    advice = advise(trials, as_sweeps(trials, notes), target, kind, notes)
    return replace(advice, notes=(*note_on_settings(trials, advice._sweep), *advice.notes))


def _read(runs: Any, named: ColumnNames, notes: list[str]) -> list[Trial]:
    if hasattr(runs, "to_dict") and hasattr(runs, "columns"):
        runs = runs.to_dict("records")
    elif isinstance(runs, (str, os.PathLike, Mapping, Log)) or not isinstance(runs, Iterable):
        runs = [runs]
    given = list(runs)
    rows: list[Row] = []
    logged: list[LoggedRun] = []
    trials: list[Trial] = []
    for number, run in enumerate(given, 1):
        if isinstance(run, Mapping):
            rows.append(flattened(run))
        elif isinstance(run, Log):
            logged.append(checked(LoggedRun(f"run {number}", RecordedRun.from_log(run))))
        elif not isinstance(run, (str, os.PathLike)):
            raise bad_value("runs", run, "is no path, log, or mapping with lr and loss.")
        elif table := read_results(Path(run).expanduser(), named):
            trials += _read_table(table, Path(run), named, notes)
        else:
            logged += _read_logs(Path(run), named, notes)
        if len(rows) + len(logged) + len(trials) > MAX_TRIALS:
            raise ScheduleError(f"The runs are over the limit of {MAX_TRIALS:,}.")
    trials += trials_of_logs(logged, named, notes) if logged else []
    trials += trials_of_rows(rows, named, notes) if rows else []
    if given and not trials:
        raise ScheduleError("No run has a loss yet.")
    return trials


def _read_table(rows: list[Row], path: Path, named: ColumnNames, notes: list[str]) -> list[Trial]:
    try:
        return trials_of_rows(rows, named, notes)
    except ScheduleError as error:
        raise error.at(path) from None


def _read_logs(path: Path, named: ColumnNames, notes: list[str]) -> list[LoggedRun]:
    """Read the runs under a path. Those that cannot be read are left out, unless none can."""
    runs: list[LoggedRun] = []
    errors = []
    for place in runs_under(path):
        try:
            runs += runs_at(place, named)
        except ScheduleError as error:
            errors.append(error)
    if not runs:
        raise errors[0]
    notes += [f"Left out {error}" for error in errors]
    return runs
