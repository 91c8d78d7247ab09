"""Sorting trials into sweeps, whose runs differ in nothing but the rate and the seed."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lrplan.core import Argument, ScheduleError, brief, rate_label, suggest
from lrplan.peak._trials import Scale, Trial, as_setting, plain_words
from lrplan.peak._valley import DIVERGED, Valley, fit_valley

_NEVER_POOLED = re.compile(r"\b(?:group|optim(?:izer)?|opt)\b")
_WORD_OR_SIZE = re.compile(r"(\d+(?:\.\d+)?[MBb](?![a-z])|[^\W\d_]+)|[\d.]+(?:e[-+]?\d+)?")
_SAME_LENGTH = 1.03
_KAPPA = (0, 0.3, 0.5, 0.8, 1), (0.012, 0.012, 0.026, 0.026, 0)
"""By a run's progress: the share of its loss that a rate of 1e-3 will give back as it decays."""
_TOO_EARLY, _UNFINISHED_MARGIN = 0.2, 0.3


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
        if as_setting(value) not in values:
            raise ScheduleError(f"No run has {key}={brief(value)}, only {_listed(values)}.")
        trials = [t for t, own in zip(trials, values, strict=True) if own == as_setting(value)]
    return trials


def as_sweeps(trials: list[Trial], notes: list[str]) -> list[Sweep]:
    """Group by size. Where other settings differ too, keep the best of them, or refuse."""
    groups = _by_scale(trials)
    for key in _varying(trials):
        values = [t.settings.get(key) for t in trials]
        if any(isinstance(value, str) for value in values) and (
            _NEVER_POOLED.search(plain_words(key))
            or any(key in _varying(group) for group in groups.values())
        ):
            raise ScheduleError(
                f"The runs differ in {brief(key)}: {_listed(values)}. Their best rates differ too, "
                "so choose one with ",
                Argument("select", brief(values[0]), (key,)),
                ".",
                key=key,
            )
    kept = {scale: _best_slice(group, notes) for scale, group in groups.items()}
    if across := _varying(t for group in kept.values() for t in group):
        notes.append(
            f"The sweeps also differ in {_listed(across)}, which is taken as part of the recipe."
        )
    return [_sweep(scale, _of_one_name(group, notes), notes) for scale, group in kept.items()]


def _of_one_name(trials: list[Trial], notes: list[str]) -> list[Trial]:
    """Tell sweeps apart by the words in their paths, where rates repeat for no known reason."""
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
    return _best_slice(trials, notes)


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
        model, own = trial.scale._replace(tokens=None, steps=None), trial.scale
        near = longer.setdefault(model, own)
        ratio = (near.tokens or near.steps or 1) / (own.tokens or own.steps or 1)
        if ratio > _SAME_LENGTH and (math.isfinite(trial.loss) or _has_peers(trial, trials)):
            near = longer[model] = own
        groups[near].append(trial)
    return groups


def _has_peers(trial: Trial, trials: list[Trial]) -> bool:
    return any(each.scale == trial.scale for each in trials if each is not trial)


def _best_slice(trials: list[Trial], notes: list[str]) -> list[Trial]:
    """Of runs that differ in other numbers too, keep the sweep that reaches the lowest loss."""
    if not (keys := _varying(trials)):
        return trials
    slices: dict[tuple[Any, ...], list[Trial]] = defaultdict(list)
    for trial in trials:
        slices[tuple(map(trial.settings.get, keys))].append(trial)

    def rank(values: tuple[Any, ...]) -> tuple[int, float]:
        rates = len({trial.lr for trial in slices[values]})
        return -min(rates, 3), Sweep(Scale(), slices[values], None).lowest

    best = min(slices, key=rank)
    if rank(best)[0] == -1:
        raise ScheduleError(
            f"Runs with different rates also differ in {_listed(keys)}, so none shows what the "
            "rate does. Give runs that share their other settings."
        )
    kept = []
    for trial in trials:  # A run that diverged early may not show all of its settings.
        if all(
            trial.settings.get(key) in (value, None) for key, value in zip(keys, best, strict=True)
        ):
            kept.append(trial)
        else:
            trial.status = "left out"
    chosen = ", ".join(f"{key}={_listed([value])}" for key, value in zip(keys, best, strict=True))
    notes.append(f"The runs differ in {_listed(keys)}. Only the best sweep is used, with {chosen}.")
    return kept


def _sweep(scale: Scale, trials: list[Trial], notes: list[str]) -> Sweep:
    running = [t for t in trials if t.status == "running" and math.isfinite(t.loss)]
    done = {t.lr for t in trials if t.status == "finished" and math.isfinite(t.loss)}
    progress, leader = 1.0, 0.0
    if running and len(done) >= min(3, len({t.lr for t in running})):
        notes.append(
            f"Only the finished runs are used, and not {_listed(t.name for t in running)}."
        )
        trials = [t for t in trials if t not in running]
    elif running:
        trials, progress, leader = _at_one_step(trials, scale.steps or 1, notes)
    if not any(math.isfinite(t.loss) for t in trials):
        for trial in trials:
            trial.status = "diverged"
        return Sweep(scale, trials, None)
    diverged = DIVERGED * math.exp(4 * max(t.noise for t in trials))
    valley = fit_valley([t.lr for t in trials], [t.loss for t in trials], diverged)
    sweep = Sweep(scale, trials, valley, progress)
    for trial in trials:
        too_high = math.log(trial.lr) >= valley.cliff and trial.loss > diverged * sweep.lowest
        if too_high or not math.isfinite(trial.loss):
            trial.status = "diverged"
        elif trial.status == "running" and trial.lr < leader:
            trial.status = "can stop"
    if progress < 1:
        low, high = valley.low - _UNFINISHED_MARGIN, valley.high + _UNFINISHED_MARGIN
        variance = valley.variance + _UNFINISHED_MARGIN**2
        return sweep._replace(valley=valley._replace(low=low, high=high, variance=variance))
    return sweep


def _at_one_step(
    trials: Sequence[Trial], total: float, notes: list[str]
) -> tuple[list[Trial], float, float]:
    """Replace the losses of unfinished runs by those at one step, less what decaying will gain.

    Give the runs that got there, their progress, and the rate below which none is likely to win.
    """
    alive = [(t, t.log, t.losses) for t in trials if t.log and t.losses and math.isfinite(t.loss)]
    usual = np.median([steps[-1] for _, _, (steps, _) in alive])
    behind = [t for t, log, (steps, _) in alive if steps[-1] < 0.6 * usual or _warms_up(log.rates)]
    if len(behind) == len(alive):
        raise ScheduleError(
            "The runs are still warming up. Ask again when they have reached their peaks."
        )
    if behind:
        notes.append(f"These are too far behind to compare: {_listed(t.name for t in behind)}.")
    alive = [each for each in alive if each[0] not in behind]
    step = min(int(steps[-1]) for _, _, (steps, _) in alive)
    now, kappa = [], np.interp(progress := step / total, *_KAPPA)
    for trial, log, _ in alive:
        now.append((loss := trial.loss_at(step), trial.lr))
        trial.loss = loss * math.exp(
            -kappa * math.sqrt(np.interp(step, log.steps, log.rates) / 1e-3)
        )
    leader = min(min(now)[1], min((t.loss, t.lr) for t, _, _ in alive)[1])
    verdict = (
        f"Those below {rate_label(leader)} can be stopped, as higher rates catch up later."
        if progress >= _TOO_EARLY and leader > min(rate for _, rate in now)
        else "None can be stopped yet, unless it has diverged."
    )
    notes.append(
        f"The sweep is {progress:.0%} done, so its runs are compared at step {step:,}, less what "
        f"their decays should gain. {verdict}"
    )
    return [t for t in trials if t not in behind], progress, leader * (progress >= _TOO_EARLY)


def _warms_up(rates: Any) -> bool:
    return len(rates) > 1 and bool(rates[-1] > rates[:-1].max())
