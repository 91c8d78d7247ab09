"""Rank schedules by their forecast final loss, and detect ties."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrplan.analysis import require_steps
from lrplan.core import Schedule, ScheduleError, cosine, kind_of, linear, wsd
from lrplan.forecast._history import Steps
from lrplan.forecast._law import Forecast, Law, differ_significantly, first_step, without_warnings
from lrplan.forecast._runs import PastRun

if TYPE_CHECKING:
    from lrplan.sources import Source

_DESIGN = "the design"
_WSD_DECAYS = 10, 20, 30, 40, 50, 70, 90


class FittedLaw(NamedTuple):
    """A law, with its runs and the notes on their logs. Both are empty for a law from a file."""

    law: Law
    runs: Sequence[PastRun] = ()
    notes: Sequence[str] = ()


class Candidate(NamedTuple):
    """A schedule, and its forecast at `steps`, which end with its last update.

    `ties` holds the ranking's indices of the candidates whose loss is not significantly different.
    """

    name: str
    schedule: Schedule
    steps: Steps
    forecast: Forecast
    ties: tuple[int, ...] = ()

    @property
    def final(self) -> tuple[float, float, float]:
        """The last loss, and the lower and upper edges of its band."""
        forecast = self.forecast
        return float(forecast.loss[-1]), float(forecast.low[-1]), float(forecast.high[-1])


class Ranking(NamedTuple):
    """The result of `lrplan forecast` and `lrplan design`. The best candidate comes first."""

    fitted: FittedLaw
    candidates: list[Candidate]
    notes: list[str]
    design: Candidate | None = None
    """What `design` offers: the designed decay, or a WSD that is as good."""


def named_schedules(sources: Iterable[Source]) -> tuple[dict[str, Schedule], list[str]]:
    """Return the sources' schedules by name, and notes. Refuse one that cannot be forecast."""
    schedules = {}
    notes = []
    for source in sources:
        name = str(source.path or source.schedule)
        if "counts-epochs" in map(kind_of, source.notes):
            raise ScheduleError(
                f"{name}: The log counts epochs. A forecast needs one that counts updates."
            )
        if name in schedules:
            notes.append(f"{name}: It is given twice, and ranked once.")
        schedules[name] = require_steps(source.schedule, total=True)
        notes += [f"{name}: {note}" for note in source.notes]
    if len(totals := {schedule.total or 0 for schedule in schedules.values()}) > 1:
        notes.append(
            f"The schedules last {min(totals):,} to {max(totals):,} steps, "
            "so the ranking compares their lengths as well as their shapes."
        )
    return schedules, notes


def rank_schedules(
    fitted: FittedLaw, schedules: Mapping[str, Schedule], notes: Iterable[str] = ()
) -> Ranking:
    """Rank schedules and collect their notes. A note that only some have names its schedule."""
    candidates = rank(fitted.law, schedules)
    doubts = {each.name: each.forecast.notes for each in candidates}
    shared = [n for n in candidates[0].forecast.notes if all(n in d for d in doubts.values())]
    own = [f"{name}: {note}" for name in doubts for note in doubts[name] if note not in shared]
    gathered = dict.fromkeys([*fitted.law.notes, *shared, *own, *notes, *fitted.notes])
    return Ranking(fitted, candidates, list(gathered))


def rank_design(fitted: FittedLaw, total: int) -> Ranking:
    """Design a decay, and rank it among the usual ones with the same peak and warm-up.

    If the best plain WSD ties with the design or beats it, the WSD is offered instead.
    """
    with without_warnings():
        design = fitted.law.design(total)
    warmup = fitted.law.warmup
    alike: dict[str, Any] = {
        "peak": design.peak,
        "warmup": warmup,
        "start": design(0) if warmup else 0,
    }
    usual = [cosine(**alike, floor="10%"), linear(**alike)]
    plain = [
        wsd(**alike, decay=f"{share}%", shape=shape, total=total)
        for shape in ("linear", "1-sqrt")
        for share in _WSD_DECAYS
        if warmup < (0.99 - share / 100) * total
    ]
    with without_warnings():
        best = sorted(plain, key=lambda each: float(fitted.law.predict(each).loss))[:1]
    schedules = {_DESIGN: design} | {str(each): each.over(total) for each in usual}
    _, candidates, notes, _ = rank_schedules(fitted, schedules | {str(s): s for s in best})
    designed = offered = next(each for each in candidates if each.name == _DESIGN)
    for index, each in enumerate(candidates):
        if each.schedule in best and (index in designed.ties or each.final < designed.final):
            offered = each
            notes.append(
                f"A plain WSD is offered, since the design cannot be told from it: {design}"
            )
    if offered is designed and candidates[0] is not designed:
        notes.append(f"The design is no better than {candidates[0].name}, which is simpler.")
    return Ranking(fitted, candidates, notes, offered)


def rank(law: Law, schedules: Mapping[str, Schedule]) -> list[Candidate]:
    """Forecast each schedule at enough steps to draw it, and return them with the best first."""
    candidates = []
    for name, schedule in schedules.items():
        last = (schedule.total or 1) - 1
        first = min(first_step(law, schedule), last)
        steps = np.unique(np.linspace(first, last, 300).round().astype(np.intp))
        try:
            with without_warnings():
                candidates.append(Candidate(name, schedule, steps, law.predict(schedule, steps)))
        except ScheduleError as error:
            raise error.at(name) from None
    candidates.sort(key=lambda each: each.final)

    def ties(candidate: Candidate) -> tuple[int, ...]:
        return tuple(
            index
            for index, other in enumerate(candidates)
            if other is not candidate
            and not differ_significantly(law, candidate.forecast, other.forecast)
        )

    return [each._replace(ties=ties(each)) for each in candidates]
