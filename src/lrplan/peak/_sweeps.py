"""Sorting trials into sweeps, whose runs differ in nothing but the rate and the seed."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lrplan.core import Argument, ScheduleError, brief, rate_label, suggest
from lrplan.logs import as_setting, plain_words
from lrplan.peak._trials import Scale, Trial
from lrplan.peak._valley import DIVERGED, Valley, fit_valley

_NEVER_POOLED = re.compile(r"\b(?:group|optim(?:izer)?|opt)\b")
_WORD_OR_SIZE = re.compile(r"(\d+(?:\.\d+)?[MBb](?![a-z])|[^\W\d_]+)|[\d.]+(?:e[-+]?\d+)?")
_SAME_LENGTH = 1.03
_KAPPA = (0, 0.3, 0.5, 0.8, 1), (0.012, 0.012, 0.026, 0.026, 0)
"""By a run's progress: the share of its loss that a rate of 1e-3 will give back as it decays."""
_TOO_EARLY = 0.2
_UNFINISHED_MARGIN = 0.3


class Sweep(NamedTuple):
    """Runs of one size. Without a `valley`, all have diverged. `progress` is 1 if they are done."""

    scale: Scale
    trials: list[Trial]
    valley: Valley | None
    progress: float = 1

    @property
    def lowest(self) -> float:
        return min((t.loss for t in self.trials if math.isfinite(t.loss)), default=math.inf)


def selected(trials: list[Trial], select: Mapping[str, Any]) -> list[Trial]:
    """Keep the runs that have these settings."""
    for key, value in select.items():
        values = [(t.settings | t.scale._asdict()).get(key) for t in trials]
        known = dict.fromkeys(name for t in trials for name in (*t.settings, *Scale._fields))
        if key not in known:
            raise ScheduleError(f"The runs do not differ in {brief(key)}. ", suggest(key, known))
        trials = [t for t, own in zip(trials, values, strict=True) if _matches(own, value)]
        if not trials:
            raise ScheduleError(f"No run has {key}={brief(value)}, only {_listed(values)}.")
    return trials


def _matches(setting: Any, wanted: Any) -> bool:
    """Compare a setting with a value, which may be spelt as a message prints it."""
    return bool(setting == as_setting(wanted) or repr(setting).strip("'\"") == wanted)


def as_sweeps(trials: list[Trial], notes: list[str]) -> list[Sweep]:
    """Group the runs by size. Where other settings differ too, keep the best of them, or refuse."""
    _ignore_stopping_steps(trials, notes)
    groups = _by_scale(trials)
    _refuse_mixed_words(trials, groups.values())
    kept: dict[Scale, list[Trial]] = {}
    preferred: Mapping[str, Any] = {}
    for scale in sorted(groups, key=lambda scale: -(scale.params or 0)):
        kept[scale] = _best_slice(groups[scale], preferred)
        preferred = preferred or kept[scale][0].settings
    return [_sweep(scale, _of_one_name(kept[scale], notes), notes) for scale in groups]


def note_on_settings(trials: list[Trial], answered: Sweep | None) -> list[str]:
    """Return a note that names the settings of the answer, if the runs differ in any."""
    if not (keys := _varying(trials)) or not answered:
        return []
    own = {k: v for t in answered.trials for k, v in t.settings.items() if v is not None}
    chosen = ", ".join(f"{key}={_listed([own.get(key)])}" for key in keys[:12])
    note = f"The runs differ in {_listed(keys)}. The answer is for {chosen}"
    if any(trial.status == "left out" for trial in trials):
        return [f"{note}. Each size uses one sweep, and --select (select=) chooses another."]
    return [f"{note}. The other sizes keep the values that they were run with."]


def _ignore_stopping_steps(trials: list[Trial], notes: list[str]) -> None:
    """Treat a table's steps as a result if most rows have their own, as after early stopping."""
    rows = [t for t in trials if not t.losses and t.scale.steps and not t.scale.tokens]
    lengths = {t.scale.steps or 0 for t in rows}
    if 2 * len(lengths) > len(rows) > 2 and max(lengths) > _SAME_LENGTH * min(lengths):
        notes.append("Most runs ended at a step of their own, and are compared as one sweep.")
        for trial in rows:
            trial.scale = trial.scale._replace(steps=max(lengths))


def _refuse_mixed_words(trials: list[Trial], groups: Iterable[list[Trial]]) -> None:
    """Refuse to choose between settings that are words, such as two optimizers."""
    within_a_size = {key for group in groups for key in _varying(group)}
    for key in _varying(trials):
        values = [t.settings.get(key) for t in trials]
        words = [value for value in values if isinstance(value, str)]
        if words and (key in within_a_size or _NEVER_POOLED.search(plain_words(key))):
            raise ScheduleError(
                f"The runs differ in {brief(key)}: {_listed(values)}. Their best rates differ too, "
                "so choose one with ",
                Argument("select", brief(words[0], 1000), (key,)),
                ".",
                key=key,
            )


def _of_one_name(trials: list[Trial], notes: list[str]) -> list[Trial]:
    """Separate sweeps by the words in their paths, where rates repeat for no known reason."""
    if len({trial.lr for trial in trials}) == len(trials):
        return trials
    words = [tuple(filter(None, _WORD_OR_SIZE.findall(str(t.path or "")))) for t in trials]
    rates: dict[tuple[str, ...], set[float]] = defaultdict(set)
    for trial, own in zip(trials, words, strict=True):
        rates[own].add(trial.lr)
    if sum(len(each) > 2 for each in rates.values()) < 2:
        if not all(trial.log is None for trial in trials):
            notes.append("Runs that share a rate differ in no known setting, and count as seeds.")
        return trials
    shared = set(words[0]).intersection(*words)
    for trial, own in zip(trials, words, strict=True):
        trial.settings["name"] = " ".join(word for word in own if word not in shared)
    return _best_slice(trials, {})


def _listed(values: Iterable[Any]) -> str:
    distinct = [*dict.fromkeys(values)]
    shown = (f"{each:.6g}" if isinstance(each, float) else brief(each) for each in distinct[:12])
    return ", ".join(shown) + ", ..." * (len(distinct) > 12)


def _varying(trials: Iterable[Trial]) -> list[str]:
    values: dict[str, set[Any]] = defaultdict(set)
    for trial in trials:
        for key, value in trial.settings.items():
            values[key].add(value)
    return [key for key, each in values.items() if len(each - {None}) > 1]


def _by_scale(trials: list[Trial]) -> dict[Scale, list[Trial]]:
    """Group by size. Lengths that nearly agree are one, and a run that diverged may be shorter."""
    groups: dict[Scale, list[Trial]] = defaultdict(list)
    longer: dict[Scale, Scale] = {}
    for trial in sorted(trials, key=lambda t: -(t.scale.tokens or t.scale.steps or 0)):
        model = trial.scale._replace(tokens=None, steps=None)
        own = trial.scale
        near = longer.setdefault(model, own)
        ratio = (near.tokens or near.steps or 1) / (own.tokens or own.steps or 1)
        if ratio > _SAME_LENGTH and (math.isfinite(trial.loss) or _has_peers(trial, trials)):
            near = longer[model] = own
        groups[near].append(trial)
    return groups


def _has_peers(trial: Trial, trials: list[Trial]) -> bool:
    return any(each.scale == trial.scale for each in trials if each is not trial)


def _best_slice(trials: list[Trial], preferred: Mapping[str, Any]) -> list[Trial]:
    """Of runs that differ in other numbers too, keep one sweep with at least three rates.

    That is the one with the `preferred` settings, or else the one that reaches the lowest loss.
    """
    if not (keys := _varying(trials)):
        return trials
    slices: dict[tuple[Any, ...], list[Trial]] = defaultdict(list)
    for trial in trials:
        slices[tuple(map(trial.settings.get, keys))].append(trial)

    def rank(values: tuple[Any, ...]) -> tuple[int, bool, float]:
        rates = len({trial.lr for trial in slices[values]})
        is_other = values != tuple(map(preferred.get, keys))
        return -min(rates, 3), is_other, Sweep(Scale(), slices[values], None).lowest

    best = min(slices, key=rank)
    if rank(best)[0] == -1:
        raise ScheduleError(
            f"Runs with different rates also differ in {_listed(keys)}, so none shows what the "
            "rate does. Give runs that share their other settings. To ignore a setting, as after a "
            "random search, give a table without its column."
        )
    kept = []
    for trial in trials:  # A run that diverged early may not show all of its settings.
        if all(
            trial.settings.get(key) in (value, None) for key, value in zip(keys, best, strict=True)
        ):
            kept.append(trial)
        else:
            trial.status = "left out"
    return kept


def _sweep(scale: Scale, trials: list[Trial], notes: list[str]) -> Sweep:
    running = [t for t in trials if t.status == "running" and math.isfinite(t.loss)]
    done = {t.lr for t in trials if t.status == "finished" and math.isfinite(t.loss)}
    if running and len(done) < min(3, len({t.lr for t in running})):
        return _unfinished_sweep(scale, trials, notes)
    if running:
        notes.append(
            f"Only the finished runs are used, and not {_listed(t.name for t in running)}."
        )
        trials = [t for t in trials if t not in running]
    return Sweep(scale, trials, _valley_of(trials, [t.loss for t in trials]))


def _valley_of(trials: list[Trial], losses: list[float]) -> Valley | None:
    """Fit a valley to the runs' final losses, and mark the runs that have diverged."""
    valley = None
    diverged = DIVERGED * math.exp(4 * max(t.noise for t in trials))
    if finite := [*filter(math.isfinite, losses)]:
        valley = fit_valley([t.lr for t in trials], losses, diverged)
    for trial, loss in zip(trials, losses, strict=True):
        beyond = valley and math.log(trial.lr) >= valley.cliff and loss > diverged * min(finite)
        if beyond or not math.isfinite(loss):
            trial.status = "diverged"
    return valley


def _unfinished_sweep(scale: Scale, trials: list[Trial], notes: list[str]) -> Sweep:
    """Compare the runs at one step, less what the decay of each is expected to gain."""
    trials = _without_stragglers(trials, notes)
    alive = [t for t in trials if t.log and math.isfinite(t.loss)]
    step = min(map(_last_loss_step, alive))
    progress = step / (scale.steps or 1)
    expected = {}
    for trial in alive:
        trial.loss = trial.loss_at(step)
        expected[trial] = _after_decay(trial, step, progress)
    valley = _valley_of(trials, [expected.get(t, t.loss) for t in trials])
    assert valley
    leader = min(min(alive, key=lambda t: t.loss).lr, min(alive, key=expected.__getitem__).lr)
    notes.append(
        f"The sweep is {progress:.0%} done, so its runs are compared at step {step:,}, less what "
        f"their decays should gain. {_mark_stoppable(alive, leader, progress)}"
    )
    valley = valley._replace(
        low=valley.low - _UNFINISHED_MARGIN,
        high=valley.high + _UNFINISHED_MARGIN,
        variance=valley.variance + _UNFINISHED_MARGIN**2,
    )
    return Sweep(scale, trials, valley, progress)


def _without_stragglers(trials: list[Trial], notes: list[str]) -> list[Trial]:
    """Leave out the runs that are still warming up, or are far behind the others."""
    alive = {t: t.log for t in trials if t.log and math.isfinite(t.loss)}
    usual = np.median([*map(_last_loss_step, alive)])
    behind = [
        t for t, log in alive.items() if _last_loss_step(t) < 0.6 * usual or _warms_up(log.rates)
    ]
    if len(behind) == len(alive):
        raise ScheduleError(
            "The runs are still warming up. Ask again when they have reached their peaks."
        )
    if behind:
        notes.append(f"These are too far behind to compare: {_listed(t.name for t in behind)}.")
    return [t for t in trials if t not in behind]


def _last_loss_step(trial: Trial) -> int:
    assert trial.losses
    return int(trial.losses[0][-1])


def _after_decay(trial: Trial, step: int, progress: float) -> float:
    """Return a run's loss, less what it should gain when its rate at this step has decayed."""
    assert trial.log
    rate = np.interp(step, trial.log.steps, trial.log.rates)
    return trial.loss * math.exp(-np.interp(progress, *_KAPPA) * math.sqrt(rate / 1e-3))


def _mark_stoppable(trials: list[Trial], leader: float, progress: float) -> str:
    """Mark the runs below the leader's rate, and return a sentence that says so."""
    if progress < _TOO_EARLY or leader <= min(trial.lr for trial in trials):
        return "None can be stopped yet, unless it has diverged."
    for trial in trials:
        if trial.status == "running" and trial.lr < leader:
            trial.status = "can stop"
    return f"Those below {rate_label(leader)} can be stopped, as higher rates catch up later."


def _warms_up(rates: Any) -> bool:
    return len(rates) > 1 and bool(rates[-1] > rates[:-1].max())
