"""Past runs: checked, and reduced to the rows that a law can describe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lrplan.core import Schedule, ScheduleError, bad_value
from lrplan.forecast._history import COARSE_BINS, Floats, RateChanges, RateHistory, Steps

MAX_STEPS = 10**7
MAX_RUNS = 100

_MIN_ROWS = 20
_MIN_ROWS_PER_RUN = 3
_FITTED_ROWS = 1200
_FITTED_ROWS_PER_RUN = 250
"""More rows than this are averaged in groups."""


class PastRun(NamedTuple):
    """A run as the user gave it, with the name that messages use for it."""

    name: str
    schedule: Schedule
    steps: Steps
    losses: Floats


class PreparedRun(NamedTuple):
    """A run's rates, and the rows of its loss that a formula is fitted to."""

    history: RateHistory
    changes: list[RateChanges]
    steps: Steps
    losses: Floats


def as_steps(steps: Any) -> Steps:
    """Convert an array of any shape to integer steps, or raise if it holds anything else."""
    numbers = as_numbers("steps", steps)
    if len(odd := numbers[~(numbers >= 0) | (numbers != np.floor(numbers))]):
        raise ScheduleError(f"The steps hold {odd[0]:g}. Give whole numbers, counted from 0.")
    if numbers.max(initial=0) > MAX_STEPS:
        raise ScheduleError(
            f"Step {numbers.max():,.0f} is over a forecast's limit of {MAX_STEPS:,} steps."
        )
    return numbers.astype(np.intp)


def as_numbers(name: str, values: Any) -> Floats:
    """Convert an array of any shape to floats, or raise if it holds anything else."""
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise bad_value(name, values, "is not a list of numbers.") from None


def without_duplicates(runs: Sequence[PastRun]) -> tuple[list[PastRun], list[str]]:
    """Drop each run that is the start of another, and return the rest with a note for each."""
    for run in runs:
        _check_numbers(run)
    kept = dict(enumerate(runs))
    notes = []
    for i, run in reversed(list(kept.items())):
        if whole := next((b for j, b in kept.items() if j != i and _starts_with(b, run)), None):
            del kept[i]
            again = (
                "It is given twice" if whole.name == run.name else f"{whole.name} holds its rows"
            )
            notes.append(f"{run.name}: {again}, so it counts once.")
    return list(kept.values()), notes[::-1]


def _starts_with(whole: PastRun, part: PastRun) -> bool:
    rows = len(part.steps)
    return (
        rows >= _MIN_ROWS_PER_RUN
        and np.array_equal(whole.losses[:rows], part.losses)
        and np.array_equal(whole.steps[:rows], part.steps)
        and np.allclose(whole.schedule(part.steps), part.schedule(part.steps), rtol=0.01, atol=0)
    )


def prepare_runs(runs: Sequence[PastRun]) -> tuple[list[PreparedRun], float]:
    """Return the rows to fit and the runs' peak, or refuse runs that no law can be fitted to."""
    rates = [run.schedule.values(run.steps.max() + 1) for run in runs]
    peak = max(float(each.max()) for each in rates)
    # Early in training the loss falls in stages and follows no power law.
    shortest = min(run.steps.max() for run in runs)
    first_step = max(0.04 * shortest - 1, min(1000, shortest / 4))
    max_rows = min(_FITTED_ROWS // len(runs), _FITTED_ROWS_PER_RUN)
    prepared = [
        _prepare(run, RateHistory(each / peak), first_step, max_rows)
        for run, each in zip(runs, rates, strict=True)
    ]
    _check_enough_data(prepared)
    return prepared, peak


def _check_numbers(run: PastRun) -> None:
    name, _, steps, losses = run
    if steps.ndim != 1 or steps.shape != losses.shape:
        raise ScheduleError(
            f"{name}: The steps have shape {steps.shape} and the losses {losses.shape}. "
            "Give two lists of the same length."
        )
    if not len(steps):
        raise _too_few_rows(name, 0)
    if len(broken := np.flatnonzero(~(np.abs(losses) < 1e30))):
        raise ScheduleError(
            f"{name}: The run diverged: its loss is {losses[broken[0]]} at step "
            f"{steps[broken[0]]:,}. Leave the run out, or that row if nothing was measured there."
        )
    if losses.min() <= 1e-30:
        raise ScheduleError(
            f"{name}: The loss is {losses.min():g} at step {steps[losses.argmin()]:,}. "
            "The laws describe a loss that stays above 0, such as a cross-entropy."
        )


def _prepare(run: PastRun, history: RateHistory, first_step: float, max_rows: int) -> PreparedRun:
    """Drop the first rows, and average neighbours where there are very many."""
    order = np.argsort(run.steps, kind="stable")
    order = order[run.steps[order] >= max(history.warmup, first_step, 1)]
    steps, losses = run.steps[order], run.losses[order]
    if (count := len(np.unique(steps))) < _MIN_ROWS_PER_RUN:
        raise _too_few_rows(run.name, count)
    _check_converges(run.name, steps, losses)
    means, losses = average_rows(steps, losses, min(count, max_rows))
    steps = np.rint(means).astype(np.intp)
    return PreparedRun(history, list(history.binned(steps, COARSE_BINS)), steps, losses)


def average_rows(steps: Steps, losses: Floats, count: int) -> Floats:
    """Return the steps and losses, averaged over neighbouring rows so that `count` remain."""
    starts = np.linspace(0, len(steps), min(len(steps), count) + 1).astype(np.intp)
    means: Floats = np.add.reduceat([steps, losses], starts[:-1], axis=1) / np.diff(starts)
    return means


def _check_converges(name: str, steps: Steps, losses: Floats) -> None:
    """Refuse a loss that ends well above its lowest level."""
    parts = np.array_split(np.arange(len(steps)), min(max(len(steps) // 3, 3), 40))
    levels = np.array([np.median(losses[part]) for part in parts])
    best = int(levels.argmin())
    margin = max((levels[0] - levels[best]) / 2, 0.02 * levels[best])
    noise = 4 * noise_level([losses]) / np.sqrt(len(parts[-1]))
    if levels[-1] - levels[best] > max(margin, noise):
        raise ScheduleError(
            f"{name}: The run diverged or overfits: its loss rises from {levels[best]:.4g} near "
            f"step {steps[parts[best][0]]:,} to {levels[-1]:.4g}. Leave it out."
        )


def _check_enough_data(runs: Sequence[PreparedRun]) -> None:
    if (rows := sum(len(run.steps) for run in runs)) < _MIN_ROWS:
        raise ScheduleError(
            f"Too little data: {rows} rows after the warm-up, and a law needs {_MIN_ROWS}. "
            "Log the loss more often, or add a run."
        )
    if not any(run.history.has_decayed(len(run.history.shares)) for run in runs):
        raise ScheduleError(
            "Too little data: no run lowers its rate far enough to show what a decay gains. "
            "Add one that decays, such as a cosine."
        )


def _too_few_rows(name: str, rows: int) -> ScheduleError:
    return ScheduleError(
        f"{name}: Too little data: {rows} of its rows lie past the warm-up, and a run needs "
        f"{_MIN_ROWS_PER_RUN}. Leave it out."
    )


def noise_level(series: Iterable[Floats]) -> float:
    """Estimate the deviation of white noise on smooth curves, unmoved by spikes."""
    bends = np.concatenate([np.diff(values, 2) for values in series])
    return float(1.48 * np.median(np.abs(bends)) / np.sqrt(6))
