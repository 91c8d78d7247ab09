"""What the logs of a sweep show only side by side: their noise, their lengths and their shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lrplan.core import round_digits
from lrplan.forecast import Floats, noise_level
from lrplan.logs import Log
from lrplan.peak._trials import Scale, Trial

_NOISY = 0.02
_MOST_FITS = 20
_SHAPE_AT = np.linspace(0.3, 0.9, 7)


def average_noisy_losses(trials: Sequence[Trial], notes: list[str]) -> None:
    """Average more rows if the losses are those of single batches, and as many in every run."""
    alive = [(t, *t.losses) for t in trials if t.losses and math.isfinite(t.loss)]
    noises = [_noise(losses) for _, _, losses in alive]
    if alive and (noise := float(np.median(noises))) > _NOISY:
        notes.append(
            f"The losses vary by {noise:.0%} from row to row, so the last fifth of each run is "
            "averaged. A validation loss would tell more."
        )
        for trial, steps, _ in alive:
            trial.averaged = 0.2
            trial.noise = noise / math.sqrt(max(len(steps) // 5, 1))
            trial.loss = trial.loss_at(steps[-1])


def _noise(losses: Floats) -> float:
    """Return the noise in the second half of a run, as a share of the loss."""
    late = losses[len(losses) // 2 :]
    return noise_level([np.log(late[np.isfinite(late)])]) if np.isfinite(late).sum() > 3 else 0


def settle_lengths(trials: Sequence[Trial], planned: int | None, notes: list[str]) -> None:
    """Set each logged run's planned length, and mark the runs that have not reached it."""
    logged = [(trial, trial.log) for trial in trials if trial.log]
    longest = max((int(log.steps[-1]) for _, log in logged), default=0)
    fitted: dict[tuple[int, float], int | None] = {}
    for trial, log in logged:
        last = int(log.steps[-1])
        total = int(trial.scale.steps or planned or 0) or _implied_total(trial, log, fitted)
        if not total and _last_share(log) > 0.2:
            total = longest
            if last == longest:
                notes.append(
                    "A log ends at a high rate, and is taken as finished. If the sweep is still "
                    "running, give its planned length with --sweep-steps (sweep_steps=)."
                )
        trial.scale = _with_length(trial, total or last + 1)
        reached = last + int(np.diff(log.steps, prepend=0)[-1])
        if total and reached < 0.98 * total:
            trial.status = "running"
            if _has_blown_up(trial):
                trial.loss = math.nan


def _last_share(log: Log) -> float:
    """Return a log's last rate as a share of its highest."""
    return round(float(log.rates[-1] / log.rates.max()), 2)


def _implied_total(
    trial: Trial, log: Log, fitted: dict[tuple[int, float], int | None]
) -> int | None:
    """Return where a decay that is under way will end. `fitted` keeps the answers so far."""
    share = _last_share(log)
    if not (0.02 < share < 0.99 and math.isfinite(trial.loss)):
        return None
    key = int(log.steps[-1]), share
    if key not in fitted and len(fitted) < _MOST_FITS:
        fitted[key] = _total_of_decay(log)
    return fitted.get(key, max(filter(None, fitted.values()), default=None))


def _with_length(trial: Trial, steps: int) -> Scale:
    """Return a run's size with its planned steps, and with the tokens that those amount to."""
    scale = trial.scale._replace(steps=steps)
    if trial.tokens_per_step and not scale.tokens:
        return scale._replace(tokens=round_digits(trial.tokens_per_step * steps, 3))
    return scale


def _has_blown_up(trial: Trial) -> bool:
    """Return whether a run was cut off because its loss shot up, and is not just unfinished."""
    if not trial.losses or not math.isfinite(trial.loss):
        return False
    losses = trial.losses[1]
    lowest = min(map(np.median, np.array_split(losses, max(min(len(losses) // 3, 10), 1))))
    return bool(math.log(trial.loss / lowest) > 0.25 + 4 * _noise(losses))


def note_shapes(trials: Sequence[Trial]) -> None:
    """Number the shapes of finished logs' schedules, as a setting, so that two are not pooled."""
    shapes: list[Floats] = []
    for trial in trials:
        if (log := trial.log) and trial.status == "finished" and math.isfinite(trial.loss):
            shape = np.interp(_SHAPE_AT * log.steps[-1], log.steps, log.rates) / log.rates.max()
            alike = (n for n, other in enumerate(shapes) if abs(shape - other).max() < 0.1)
            if (number := next(alike, len(shapes))) == len(shapes):
                shapes.append(shape)
            trial.settings["schedule_shape"] = float(number + 1)


def _total_of_decay(log: Log) -> int | None:
    from lrplan.analysis import LoggedRates, plain_fit

    fit = plain_fit(LoggedRates.from_log(log), None) if len(log.steps) > 5 else None
    return fit.schedule.total if fit else None
