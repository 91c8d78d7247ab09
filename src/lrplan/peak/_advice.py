"""From sweeps to advice: the valley of one, or an estimate for another size."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrplan.core import Argument, ScheduleError, rate_label, round_digits
from lrplan.peak import _scaling
from lrplan.peak._scaling import Estimate, Kind, Size
from lrplan.peak._sweeps import Sweep
from lrplan.peak._trials import Scale, Trial
from lrplan.peak._valley import fit_valley

_STAND_INS = Scale(params=3e8, tokens=1e10, batch_size=256, seq_len=2048)
"""For what no run states. It is the same for all, so it hardly moves the result."""


class SweepRun(NamedTuple):
    """One run, as it was read.

    `loss` is None if it is not finite. `status` is `"finished"`, `"diverged"`, `"running"`,
    `"can stop"` or `"left out"`.
    """

    name: str
    lr: float
    loss: float | None
    status: str


@dataclass(frozen=True)
class PeakAdvice:
    """The peak to train with.

    Attributes:
        peak: The suggestion.
        low: The lower end of a 90% interval for the best rate.
        high: Its upper end.
        bracketed: Whether the sweep has its best rate among those that it tried. For another size,
            whether at least half of the sweeps have.
        next: The rate to try next in the nearest open sweep, if not.
        batch_size: The sequences in a batch that the peak is for, if known. Where the runs tried
            several and the target names none, it is the best.
        runs: Each run's `name`, `lr`, `loss` and `status`.
        notes: What was assumed or left out, and the published rules for the target.
        kind: `"pretraining"`, `"finetuning"` or `"mup"`, as it was given or read from the runs.
        best_run: The name of the run with the lowest loss in the sweep that is nearest to the
            target, or None if there is none.
    """

    peak: float
    low: float
    high: float
    bracketed: bool
    next: float | None
    batch_size: int | None
    runs: tuple[SweepRun, ...] = field(repr=False)
    notes: tuple[str, ...]
    kind: Kind = "pretraining"
    best_run: str | None = None
    _sweep: Sweep | None = field(default=None, repr=False, compare=False)


def advise(
    trials: list[Trial], sweeps: list[Sweep], target: Scale, kind: Kind, notes: list[str]
) -> PeakAdvice:
    """Answer for the target, or without one for the largest sweep."""
    usable = [sweep for sweep in sweeps if sweep.valley]
    nearest, trying = None, None
    if not sweeps:
        estimate, target = _from_prior(target, notes)
        trying = estimate.best
    elif not usable:
        lowest = math.log(min(trial.lr for sweep in sweeps for trial in sweep.trials))
        estimate = Estimate(trying := lowest - math.log(5), lowest - math.log(100), lowest)
        notes.append("Every run diverged. Go lower, and check the warm-up and the data.")
    else:
        estimate, target, nearest, carried = _from_sweeps(usable, target, notes)
        trying = _next_rate(nearest, usable if carried else [nearest])
    if target.params and (tokens := _tokens(target)):
        rules = _scaling.published_rules(target.params, tokens).items()
        listed = (
            f"{name} gives {rate_label(lr, 2)} at {size:,.0f} tokens a batch"
            for name, (lr, size) in rules
        )
        notes.append(f"For comparison, {', and '.join(listed)}.")
    peak, low, high = (round_digits(math.exp(each), 3) for each in estimate)
    runs = (SweepRun(t.name, t.lr, t.loss if t.loss < math.inf else None, t.status) for t in trials)
    return PeakAdvice(
        peak,
        low,
        high,
        bracketed=trying is None,
        next=None if trying is None else round_digits(math.exp(trying), 2),
        batch_size=max(round(target.batch_size), 1) if target.batch_size else None,
        runs=tuple(runs),
        notes=tuple(dict.fromkeys(notes)),
        kind=kind,
        _sweep=nearest,
    )


def _next_rate(nearest: Sweep, sweeps: list[Sweep]) -> float | None:
    """Give the logarithm of a rate to try, unless half of the sweeps bracket their best."""
    valleys = [each.valley for each in (nearest, *sweeps) if each.valley]
    if 2 * sum(each.bracketed for each in valleys[1:]) >= len(sweeps):
        return None
    wanted = next(each.next for each in valleys if each.next is not None)
    return min(wanted, *(each.cliff for each in valleys))


def _tokens(scale: Scale) -> float | None:
    _, tokens, batch_size, seq_len, steps = scale
    return tokens or (steps and batch_size and seq_len and steps * batch_size * seq_len)


def _size(scale: Scale) -> Size:
    params, tokens, sequences, seq_len, steps = scale
    batch = (sequences or _STAND_INS.batch_size or 1) * (seq_len or _STAND_INS.seq_len or 1)
    batch = tokens / steps if tokens and steps and not (sequences and seq_len) else batch
    return Size(params or _STAND_INS.params or 1, tokens or (steps or 20_000) * batch, batch)


def _from_prior(target: Scale, notes: list[str]) -> tuple[Estimate, Scale]:
    if not (target.params and (tokens := _tokens(target))):
        raise ScheduleError(
            "There are no runs. Give a sweep's, or for a guess at a language model's rate give ",
            Argument("params"),
            " and ",
            Argument("tokens"),
            ".",
        )
    if not target.batch_size:
        batch = _scaling.published_rules(target.params, tokens)["Step Law"][1]
        seq_len = target.seq_len or _STAND_INS.seq_len or 1
        target = target._replace(
            batch_size=max(round_digits(batch / seq_len, 2), 1), seq_len=seq_len
        )
        notes.append(f"The batch size is Step Law's, in sequences of {seq_len:,.0f} tokens.")
    notes.append(
        "With no runs, this is a prior for pre-training a language model with AdamW. Recipes "
        "differ fivefold, so sweep a small run around it."
    )
    return _scaling.prior_rate(_size(target)), target


def _from_sweeps(
    sweeps: list[Sweep], target: Scale, notes: list[str]
) -> tuple[Estimate, Scale, Sweep, bool]:
    """Also give the whole target, the nearest sweep, and whether that is of another size."""
    sweeps = [each._replace(scale=_completed(each.scale, target, sweeps)) for each in sweeps]
    sizes = [_size(each.scale) for each in sweeps]
    largest = max(size[:2] for size in sizes)
    base = min(
        (s for s, size in zip(sweeps, sizes, strict=True) if size[:2] == largest),
        key=lambda s: s.lowest,
    )
    if not any(target) and sweeps[1:]:
        notes.append(
            f"The runs are {len(sweeps)} sweeps of different sizes. This is for the largest, at "
            "its best batch size."
        )
    asked = {key: value for key, value in target._asdict().items() if value}
    lengths: dict[str, Any] = (
        {"tokens": None, "steps": None} if target.tokens or target.steps else {}
    )
    if not lengths and asked and (tokens := _tokens(base.scale)):
        lengths = {"tokens": tokens, "steps": None}
    scale = base.scale._replace(**lengths | asked)
    if asked and not (target.batch_size or target.steps):
        scale = _with_best_batch(scale, sweeps, notes)
    size = _size(scale)

    def distance(index: int) -> float:
        return math.dist(map(math.log, sizes[index]), map(math.log, size))

    index = min(range(len(sweeps)), key=distance)
    valleys = [each.valley for each in sweeps if each.valley]
    if distance(index) < 0.05:
        own = valleys[index]
        return Estimate(own.best, own.low, own.high), scale, sweeps[index], False
    notes.append(
        f"This is carried over from {len(sweeps)} sweep{'s' * (len(sweeps) > 1)} of another size. "
        "It lies low in its interval, because a rate too high costs more than one too low."
    )
    return _scaling.scaled_rate(sizes, valleys, size), scale, sweeps[index], True


def _completed(scale: Scale, target: Scale, sweeps: list[Sweep]) -> Scale:
    """Take a batch's shape from the target where no run states it. Refuse other missing facts."""
    shape: dict[str, Any] = {
        key: getattr(target, key)
        for key in ("batch_size", "seq_len")
        if not any(getattr(each.scale, key) for each in sweeps)
    }
    scale = scale._replace(**shape)
    missing = {
        "params": target.params and not scale.params,
        "tokens": target.tokens and not _tokens(scale),
        "steps": target.steps
        and not (scale.steps or (scale.batch_size and scale.seq_len and scale.tokens)),
    }
    if key := next((key for key, lacks in missing.items() if lacks), None):
        raise ScheduleError(
            f"The runs do not state their {key}, so they cannot be carried over to another number. "
            f"Give a table with a column {key}, or have the runs' names or configs say {key}=N. "
            "For a longer run of the same model, give only ",
            Argument("steps"),
            ".",
        )
    return scale


def _with_best_batch(scale: Scale, sweeps: list[Sweep], notes: list[str]) -> Scale:
    """Choose the batch size, from the sizes at which several were tried."""
    tried: dict[tuple[float, float], dict[float, float]] = defaultdict(dict)
    for sweep in sweeps:
        params, tokens, batch = _size(sweep.scale)
        tried[params, round_digits(tokens, 2)][batch] = sweep.lowest
    swept = {size: losses for size, losses in tried.items() if len(losses) > 1}
    if not (swept and scale.batch_size):
        if scale.batch_size:
            notes.append("No size was run at several batch sizes, so the largest sweep's is kept.")
        return scale
    valleys = [fit_valley([*each], [*each.values()], math.inf) for each in swept.values()]
    batch = _scaling.scaled_batch([Size(*size, 1) for size in swept], valleys, _size(scale))
    sequences = batch / (scale.seq_len or _STAND_INS.seq_len or 1)
    multiple = 2 ** max(math.floor(math.log2(sequences)) - 2, 0)  # So that devices can share it.
    return scale._replace(batch_size=max(round(sequences / multiple), 1) * multiple)
