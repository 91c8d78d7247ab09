"""From sweeps to advice: the valley of one, or an estimate for another size."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from lrplan.core import Argument, ScheduleError, rate_label, round_digits
from lrplan.peak import _scaling, _target
from lrplan.peak._scaling import Estimate, Kind
from lrplan.peak._sweeps import Sweep
from lrplan.peak._trials import Scale, Trial
from lrplan.peak._valley import Valley

_SAME_SIZE = 0.05
"""A sweep is of the target's own size if their logarithms lie closer than this."""
_FIRST_SWEEPS: dict[Kind, str] = {
    "finetuning": "The best rate for fine-tuning depends on the method, so it cannot be guessed "
    "from a size. Run a sweep and give its runs. For LoRA, start with 1e-4, 3e-4 and 1e-3. For "
    "all the weights, start with a tenth of each.",
    "mup": "The best rate under muP depends on the base width, so it cannot be guessed from a "
    "size. Sweep a narrow model, starting with 2e-3, 8e-3 and 3.2e-2, and give its runs.",
}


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
        peak: The suggestion. It is the best rate that was tried, unless a move from that rate
            probably lowers the loss.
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


class _Answer(NamedTuple):
    """An estimate, the run that it is for, the logarithm of a rate to try, and its sweep."""

    estimate: Estimate
    target: Scale
    next: float | None
    nearest: Sweep | None = None


def advise(
    trials: list[Trial], sweeps: list[Sweep], target: Scale, kind: Kind, notes: list[str]
) -> PeakAdvice:
    """Advise on the target, or on the largest sweep if the target is empty."""
    if usable := [sweep for sweep in sweeps if sweep.valley]:
        answer = _from_sweeps(usable, target, kind, notes)
    elif sweeps:
        answer = _after_divergence(sweeps, target, notes)
    else:
        answer = _from_prior(target, kind, notes)
    if kind == "pretraining":
        _note_published_rules(answer.target, notes)
    peak = _as_rate(answer.estimate.best, trials)
    batch_size = answer.target.batch_size
    return PeakAdvice(
        peak=peak,
        low=min(_as_rate(answer.estimate.low, trials), peak),
        high=max(_as_rate(answer.estimate.high, trials), peak),
        bracketed=answer.next is None,
        next=None if answer.next is None else round_digits(math.exp(answer.next), 2),
        batch_size=max(round(batch_size), 1) if batch_size else None,
        runs=tuple(map(_as_run, trials)),
        notes=tuple(dict.fromkeys(notes)),
        kind=kind,
        best_run=_best_run(answer.nearest) if answer.nearest else None,
        _sweep=answer.nearest,
    )


def _as_rate(logarithm: float, trials: list[Trial]) -> float:
    """Return a rate that was tried exactly as it was given, and round any other to three digits."""
    rate = math.exp(logarithm)
    tried = (trial.lr for trial in trials if math.isclose(trial.lr, rate))
    return next(tried, round_digits(rate, 3))


def _as_run(trial: Trial) -> SweepRun:
    loss = trial.loss if math.isfinite(trial.loss) else None
    return SweepRun(trial.name, trial.lr, loss, trial.status)


def _best_run(sweep: Sweep) -> str:
    return next(trial.name for trial in sweep.trials if trial.loss == sweep.lowest)


def _note_published_rules(target: Scale, notes: list[str]) -> None:
    tokens = _target.tokens_of(target)
    if not (target.params and tokens):
        return
    listed = (
        f"{name} gives {rate_label(rate, 2)} at {batch:,.0f} tokens a batch"
        for name, (rate, batch) in _scaling.published_rules(target.params, tokens).items()
    )
    notes.append(f"For comparison, {', and '.join(listed)}.")


def _from_prior(target: Scale, kind: Kind, notes: list[str]) -> _Answer:
    """Guess a rate for pre-training from the target's size. Refuse to guess for another kind."""
    if kind in _FIRST_SWEEPS:
        raise ScheduleError(f"There are no runs. {_FIRST_SWEEPS[kind]}")
    if not (target.params and _target.tokens_of(target)):
        raise ScheduleError(
            "There are no runs. Give the runs of a sweep. Or, for a guess at the rate for "
            "pre-training a language model, give ",
            Argument("params"),
            " and ",
            Argument("tokens"),
            ".",
        )
    target = _target.with_published_batch(target, notes)
    notes.append(
        "With no runs, this is a prior for pre-training a language model with AdamW. Recipes "
        "differ fivefold, so sweep a small run around it."
    )
    estimate = _scaling.prior_rate(_target.size_of(target))
    return _Answer(estimate, target, next=estimate.best)


def _after_divergence(sweeps: list[Sweep], target: Scale, notes: list[str]) -> _Answer:
    """Advise a fifth of the lowest rate, for sweeps in which every run diverged."""
    lowest = math.log(min(trial.lr for sweep in sweeps for trial in sweep.trials))
    estimate = Estimate(lowest - math.log(5), lowest - math.log(100), lowest)
    notes.append("Every run diverged. Go lower, and check the warm-up and the data.")
    return _Answer(estimate, target, next=estimate.best)


def _from_sweeps(sweeps: list[Sweep], target: Scale, kind: Kind, notes: list[str]) -> _Answer:
    """Advise from the sweep of the target's size, or else carry all sweeps over to that size."""
    sweeps = _target.comparable_sweeps(sweeps, target)
    target = _target.completed_target(target, sweeps, notes)
    size = _target.size_of(target)
    sizes = [_target.size_of(sweep.scale) for sweep in sweeps]
    valleys = [sweep.valley for sweep in sweeps if sweep.valley]
    nearest = _scaling.nearest_size(sizes, size)
    valley = valleys[nearest]
    if size.distance(sizes[nearest]) < _SAME_SIZE:
        estimate = Estimate(valley.best, valley.low, valley.high)
        return _Answer(estimate, target, _next_rate(valley, [valley]), sweeps[nearest])

    prior = _scaling.PRIORS[kind]
    if kind == "pretraining" and not (target.tokens or target.steps):
        prior = _scaling.at_unknown_length(prior)
    estimate = _scaling.scaled_rate(sizes, valleys, size, prior)
    notes.append(_how_it_was_carried(len(sweeps), estimate.best, valley.tried))
    return _Answer(estimate, target, _next_rate(valley, valleys), sweeps[nearest])


def _how_it_was_carried(sweeps: int, best: float, tried: float) -> str:
    source = f"This is carried over from {sweeps} sweep{'s' * (sweeps > 1)} of another size."
    if best == tried:
        return f"{source} The nearest one's best rate is kept, as the runs do not justify a move."
    return f"{source} It errs low, because too high a rate costs more than too low a one."


def _next_rate(nearest: Valley, valleys: list[Valley]) -> float | None:
    """Return the logarithm of a rate to try, unless half of the sweeps bracket their best."""
    if 2 * sum(each.bracketed for each in valleys) >= len(valleys):
        return None
    wanted = next(each.next for each in (nearest, *valleys) if each.next is not None)
    return min(wanted, *(each.cliff for each in valleys))
