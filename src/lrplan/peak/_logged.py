"""Trials from logs: which rate was swept, which loss to compare, and each run's size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lrplan.core import Argument, Schedule, ScheduleError, brief, duration, round_digits
from lrplan.forecast import saved_schedule
from lrplan.logs import (
    ColumnNames,
    RecordedRun,
    RunPlace,
    as_rate,
    as_setting,
    column_names,
    names_a_peak,
    one_swept_rate,
    rate_columns,
    read_run,
    settings_in_folder,
    settings_in_names,
    settings_in_path,
    swept_rates,
    tokens_per_step,
)
from lrplan.peak._trials import (
    Scale,
    Trial,
    independent_rates,
    is_surely_setting,
    may_be_setting,
    note_on_rates,
    scale_of,
)
from lrplan.peak._true_peak import PeakFinder
from lrplan.sources import SAVED_CONFIGS, expecting_a_log


@dataclass
class LoggedRun:
    """A run that has been read, but not yet compared with the others."""

    name: str
    record: RecordedRun
    path: Path | None = None
    number: int | None = None
    """Its number, if its log holds several runs."""
    stated: dict[str, Any] = field(default_factory=dict)
    plan: Schedule | None = None

    def read_again(self, **columns: str) -> RecordedRun:
        """Return the run with another column as its rate or its loss."""
        if not self.path:
            raise ScheduleError("The log was read already. Give its path instead.").at(self.name)
        named = ColumnNames(**self.record.log.columns | columns)
        return read_run(self.path, named, self.number)

    @property
    def stated_rates(self) -> dict[str, float]:
        """The peaks that its name and its configs state."""
        rates = {key: as_rate(value) for key, value in self.stated.items() if names_a_peak(key)}
        return {key: rate for key, rate in rates.items() if rate}


def runs_at(place: RunPlace, named: ColumnNames) -> list[LoggedRun]:
    """Read a log or a run's folder. If it holds several runs, return each of them."""
    path = place.path
    stated = _known(settings_in_path(path))
    stated |= settings_in_folder(path if path.is_dir() else path.parent, SAVED_CONFIGS)
    with expecting_a_log(str(path)):
        named, record = _read_any_rate(path, named, stated)
    if record.log.runs == 1:
        runs = [LoggedRun(place.name, record, path, None, stated, saved_schedule(path))]
    else:
        numbers = range(1, record.log.runs + 1)
        runs = [_one_of_several(place, named, n) for n in numbers]
    return [checked(run) for run in runs]


def _one_of_several(place: RunPlace, named: ColumnNames, number: int) -> LoggedRun:
    record = read_run(place.path, named, number)
    name = f"{place.name} #{number}" + (f" ({record.name})" if record.name else "")
    is_random_id = record.log.format == "wandb"
    stated = {} if is_random_id else _known(settings_in_names(record.name))
    stated |= record.arguments
    return LoggedRun(name, record, place.path, number, stated)


def _known(pairs: dict[str, str]) -> dict[str, Any]:
    """Keep the pairs from a run's name that are settings, unlike "run" in "run3"."""
    return {
        key: value
        for key, value in pairs.items()
        if is_surely_setting(key) or names_a_peak(key) or any(scale_of({key: 1}))
    }


def _read_any_rate(
    path: Path, named: ColumnNames, stated: dict[str, Any]
) -> tuple[ColumnNames, RecordedRun]:
    """Read a run even if its rate is ambiguous. The other runs will show which one was swept."""
    try:
        return named, read_run(path, named)
    except ScheduleError as error:
        if error.key != "rate" or (named.rate and named.rate not in stated):
            raise
    named = replace(named, rate=next(iter(rate_columns(path, named)), None))
    return named, read_run(path, named)


def checked(run: LoggedRun) -> LoggedRun:
    """Refuse a run that cannot be compared with others."""
    log = run.record.log
    has_rate = log.rates.any() or run.stated_rates or (run.plan and not run.plan.relative)
    for role, is_there in (("rate", has_rate), ("loss", "loss" in log.columns or log.validation)):
        if not is_there:
            hint = f"The log has no {role}. If a column holds it, name that with "
            raise ScheduleError(hint, Argument(role), ".").at(run.name)
    if np.nanmin(_before_overflow(run.record.losses), initial=1) <= 0:
        raise ScheduleError("The loss must stay above 0, as a cross-entropy does.").at(run.name)
    return run


def trials_of_logs(runs: Sequence[LoggedRun], named: ColumnNames, notes: list[str]) -> list[Trial]:
    """Return a trial for each run, with the rate that was swept and a loss that all runs have."""
    if not named.loss:
        _use_validation_loss(runs, notes)
    _check_losses_have_steps(runs)
    rates = [run.stated_rates | run.record.highest_rates for run in runs]
    logged = column_names(run.record.highest_rates for run in runs)
    swept = swept_rates(rates, dict.fromkeys([*logged, *column_names(rates)]))
    rate = _chosen_rate(runs, rates, swept, named.rate)
    notes += note_on_rates(rate, _other_rates(runs, rate, logged))
    settings = independent_rates(rates, rate, column_names(run.stated_rates for run in runs))
    settings = settings or independent_rates(rates, rate, logged)
    finder = PeakFinder(notes)
    trials = []
    for run, own in zip(runs, rates, strict=True):
        trial = _trial(run, _peak(run, rate, logged, swept, finder))
        trial.settings |= {key: round_digits(own[key], 3) for key in settings if key in own}
        trials.append(trial)
    _drop_labels(trials)
    return trials


def _chosen_rate(
    runs: Sequence[LoggedRun], rates: list[dict[str, float]], swept: list[str], given: str | None
) -> str:
    """Return the rate that the user named, or else the one that was swept."""
    if given in column_names(rates):
        return given or ""
    usual = runs[0].record.log.columns.get("rate", "")
    if given or not swept or usual in swept:
        return usual
    logged = [name for name in swept if name in runs[0].record.highest_rates]
    return one_swept_rate(rates, logged or swept)


def _other_rates(runs: Sequence[LoggedRun], rate: str, logged: list[str]) -> list[str]:
    """Return the runs' rates for a note, without naming one both as a column and as a setting."""
    stated = column_names(run.stated_rates for run in runs)
    if rate in logged:
        return [name for name in logged if name in runs[0].record.highest_rates]
    return stated if stated[1:] else logged


def _peak(
    run: LoggedRun, rate: str, logged: list[str], swept: list[str], finder: PeakFinder
) -> float:
    if rate in run.record.highest_rates:
        if rate != run.record.log.columns.get("rate"):
            run.record = run.read_again(rate=rate)
    elif rate in run.stated_rates and (rate not in logged or not run.record.log.rates.any()):
        return run.stated_rates[rate]
    stated = [value for key, value in run.stated_rates.items() if key in swept or rate not in swept]
    if run.plan and not run.plan.relative:
        stated.append(run.plan.peak)
    return finder.peak(run.record.log, stated, run.name)


def _use_validation_loss(runs: Sequence[LoggedRun], notes: list[str]) -> None:
    """Switch to the validation loss if all runs have it, because a high rate can overfit."""
    alive = [r for r in runs if "loss" not in r.record.log.columns or not _has_broken(r.record)]
    if not (column := next(filter(None, (run.record.log.validation for run in alive)), None)):
        return
    with suppress(ScheduleError):
        records = [run.read_again(loss=column) for run in alive]
        if not all(record.loses_its_loss for record in records):
            for run, record in zip(alive, records, strict=True):
                run.record = record
            notes.append(f"The runs are compared by {brief(column)}.")
            return
    notes.append(
        f"Not all runs log {brief(column)} up to their last steps, so they are compared by the "
        "training loss."
    )


def _check_losses_have_steps(runs: Sequence[LoggedRun]) -> None:
    """Refuse a loss that another counter numbers. Its runs would all seem to have diverged."""
    columns = runs[0].record.log.columns
    if "loss" in columns and not any(len(run.record.steps) for run in runs):
        raise ScheduleError(
            f"No row has both {brief(columns['loss'])} and {brief(columns['step'])}, which counts "
            "the steps. Log them together, or name another loss with ",
            Argument("loss"),
            ".",
        )


def _before_overflow(losses: Any) -> Any:
    """Drop the zeros that the Trainer logs in place of NaN, from an overflow on."""
    kept = np.trim_zeros(losses, "b")
    return kept if len(kept) and kept[-1] > 0.01 else losses


def _has_broken(record: RecordedRun) -> bool:
    """Return whether the loss has overflowed, or has become NaN for good."""
    overflowed = len(_before_overflow(record.losses)) < len(record.losses)
    return overflowed or record.loses_its_loss or not np.isfinite(record.losses[-1])


def _trial(run: LoggedRun, peak: float) -> Trial:
    record = run.record
    if "loss" not in record.log.columns:
        raise ScheduleError("The log has no loss. Name it with ", Argument("loss")).at(run.name)
    trial = Trial(run.name, peak, math.nan, _scale(run), stated=run.stated)
    trial.path = None if run.number else run.path
    trial.log = record.log if record.log.rates.any() else None
    trial.losses = record.steps, record.losses
    trial.tokens_per_step = tokens_per_step(run.path, record) if run.path else None
    trial.settings = {key: as_setting(v) for key, v in run.stated.items() if may_be_setting(key)}
    if not _has_broken(record):
        trial.loss = trial.loss_at(record.steps[-1])
    return trial


def _scale(run: LoggedRun) -> Scale:
    """Return a run's size as its saved plan states it, or else its name and its configs."""
    log = run.record.log
    planned: dict[str, Any] = {"steps": log.total}
    if (plan := run.plan) and log.unit == "step" and (plan.total or math.inf) >= log.steps[-1]:
        planned["steps"] = log.total or plan.total
        planned["batch_size"] = plan.run.batch_size
        planned["seq_len"] = plan.run.seq_len
        planned["tokens"] = _planned_tokens(plan)
    known = {key: value for key, value in scale_of(planned)._asdict().items() if value}
    return scale_of(run.stated)._replace(steps=None)._replace(**known)


def _planned_tokens(plan: Schedule) -> float | None:
    length = str(plan.run.length)
    batch = str(plan.run.batch_size)
    if length.endswith("tokens"):
        return float(duration(length)[0])
    if batch.endswith("tokens") and plan.total:
        return float(duration(batch)[0]) * plan.total
    return None


def _drop_labels(trials: list[Trial]) -> None:
    """Remove the settings that have a different word in every run, such as a run's name."""
    for key in [*trials[0].settings] if trials[2:] else []:
        words = {value for t in trials if isinstance(value := t.settings.get(key), str)}
        if len(words) == len(trials) and not is_surely_setting(key):
            for trial in trials:
                del trial.settings[key]
