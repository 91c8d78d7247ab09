"""Turning the journal of a dry run into a preview: each schedule, and its mistakes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lrplan.analysis import Finding, Floats
from lrplan.core import ScheduleError, brief, rate_label
from lrplan.sources import Source
from lrplan.tracing import _mistakes
from lrplan.tracing._ending import Ending, ending_of, refuse_without_updates
from lrplan.tracing._naming import chained, is_table, named
from lrplan.tracing._observation import SchedulerSteps, StageRates
from lrplan.tracing._supervisor import FinishedPreview

_MOST_NAMED = 8
"""The most optimizers, stages of one optimizer, or curves of its groups that are fitted."""


@dataclass
class JobPreview:
    """The schedules that a job would follow.

    Attributes:
        source: The schedule of the highest group of the first optimizer, and of its successors.
        observed_steps: The step up to which the job's own loop has run.
        why_partial: Why the schedule may not be the whole run, or None if it is.
        optimizers: For each its name, its schedulers, and each group's peak and schedule.
        findings: The mistakes in all of these.
        observed: What the job did, or its trainer said.
        assumed: What had to be taken for granted.
    """

    source: Source
    observed_steps: int
    why_partial: str | None
    optimizers: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    observed: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    @property
    def whole(self) -> bool:
        """Whether the schedule is that of the whole run."""
        return self.why_partial is None

    @property
    def length(self) -> int:
        """The number of steps whose rates are known."""
        return self.source.stop or self.source.schedule.total or 0

    def covers(self, step: int) -> bool:
        """Return whether a step's rate is known. A recipe has values beyond a partial preview."""
        return self.whole or step < self.length

    @property
    def limit(self) -> str | None:
        """A paragraph that says which part of the run this is, unless it is the whole."""
        return (
            self.why_partial
            and f"The curve has only the first {self.length:,} steps. {self.why_partial}"
        )

    @property
    def exit_status(self) -> int:
        """2 if the preview ends before the real job would, 1 if it finds a mistake, or else 0."""
        if self.why_partial and not any(each.id == "refused" for each in self.findings):
            return 2
        return int(any(each.severity != "note" for each in self.findings))


def read_preview(job: FinishedPreview) -> JobPreview:
    """Name and check the schedule of each optimizer of a previewed job."""
    stages_by_track = job.journal.tracks()
    if not stages_by_track:
        refuse_without_updates(job)
    shown = stages_by_track[:_MOST_NAMED]
    tracks = [_Track(each, at + 1 if shown[1:] else None) for at, each in enumerate(shown)]
    main = tracks[0]
    ending = ending_of(job, main.stages)

    observed_steps = main.start + sum(stage.observed for stage in main.stages)
    preview = JobPreview(main.source, observed_steps, ending.why_partial)
    preview.observed += [f"The job's own loop ran up to step {observed_steps:,}.", *ending.observed]
    preview.assumed += ending.assumed
    if main.start:
        preview.observed.append(f"It resumed after {main.start:,} updates.")
        preview.assumed.append("The curve before the resume is drawn in, and was not seen.")
    if ending.scheduler_error:
        message = (
            f"The scheduler fails with {ending.scheduler_error[:200]} after "
            f"{main.start + len(main.rates):,} updates. Make its length agree with the run's."
        )
        preview.findings.append(replace(_mistakes.finding("refused", message), source=main.label))

    for track in tracks:
        track.add_to(preview, ending)
    if hidden := len(stages_by_track) - len(shown):
        preview.observed.append(f"{hidden:,} more optimizers ran beside these, and are not shown.")
    _describe_dry_run(preview, job)
    return preview


def _describe_dry_run(preview: JobPreview, job: FinishedPreview) -> None:
    for name in dict.fromkeys(each["name"] for each in job.journal.events("switched_off")):
        preview.assumed.append(
            f"{name} was switched off, so this is the run in which it never acts."
        )
    preview.assumed.append(
        "The job's own code does not choose a rate, or when to stop, by a loss, the contents of a "
        "batch or the time. In a preview, losses are frozen and batches repeat."
    )


class _Curve(NamedTuple):
    """A curve to check. It `is_main` if it is that of its stage's highest group."""

    label: str
    source: Source
    stage: StageRates
    is_main: bool


class _Track:
    """An optimizer, and those that replace it."""

    def __init__(self, stages: list[StageRates], number: int | None) -> None:
        self.stages = stages
        self.start = stages[0].start
        self.name = ", then ".join(dict.fromkeys(stage.name for stage in stages))
        self.label = f"{self.name} (optimizer {number})" if number else self.name
        self._require_valid_rates()
        self.rates = np.concatenate([stage.main_rates for stage in stages])
        self.source = named(self.rates, self.start, stages[0].initial_rate)
        self._curves = [_Curve(self.label, self.source, stages[-1], is_main=True)]
        if 1 < len(stages) <= _MOST_NAMED:
            self._name_each_stage()

    def _require_valid_rates(self) -> None:
        step = self.start
        for stage in self.stages:
            is_wrong = ((stage.rates < 0) | np.isinf(stage.rates)).any(axis=1)
            if is_wrong.any():
                step += int(is_wrong.argmax())
                raise ScheduleError(f"The job's rate is negative or not a number at step {step:,}.")
            step += len(stage.rates)

    def _name_each_stage(self) -> None:
        starts = [self.start] + [0] * (len(self.stages) - 1)
        sources = [
            named(stage.main_rates, start, stage.initial_rate)
            for stage, start in zip(self.stages, starts, strict=True)
        ]
        self._curves = [
            _Curve(f"{self.label}, stage {at + 1}", source, self.stages[at], is_main=True)
            for at, source in enumerate(sources)
        ]
        if is_table(self.source):
            self.source = chained(sources) or self.source

    def add_to(self, preview: JobPreview, ending: Ending) -> None:
        """Describe and check the optimizer."""
        groups = self._groups()
        schedulers = [each for stage in self.stages[:_MOST_NAMED] for each in stage.schedulers]
        preview.optimizers.append(
            {
                "name": self.name,
                "schedule": self.source.schedule,
                "schedulers": [{"name": each.name, "steps": each.steps} for each in schedulers],
                "groups": groups,
            }
        )
        preview.observed.append(_describe_groups(self.label, groups))
        if self.stages[1:]:
            preview.observed.append(f"{self.label} trains in {len(self.stages):,} stages.")
        preview.observed += [_describe_scheduler(each) for each in schedulers if each.steps]
        if any(stage.scales_itself for stage in self.stages):
            preview.assumed.append(f"{self.label} also scales its rate itself, which is not drawn.")

        for curve in self._curves:
            if curve.source is not preview.source:
                preview.observed.append(
                    f"{curve.label} follows {brief(curve.source.schedule, 200)}."
                )
            found = _mistakes.in_curve(curve.source, curve.stage, is_whole=not ending.why_partial)
            if curve.is_main and ending.loops_have_ended:
                found += _mistakes.in_stepping(curve.stage)
            by_rule = {each.id: each for each in found}
            preview.findings += [replace(each, source=curve.label) for each in by_rule.values()]

    def _groups(self) -> list[dict[str, Any]]:
        """Describe each group by its ratio to the highest, or else by a schedule of its own."""
        names = max((stage.group_names for stage in self.stages), key=len)
        own_curves: dict[bytes, Source] = {}
        groups = []
        for index, name in enumerate(names):
            rates = np.concatenate([_column(stage, index) for stage in self.stages])
            exists = ~np.isnan(rates)
            if not exists.any():
                continue
            own = rates[exists]
            ratio = _ratio(own, self.rates[exists])
            source = None
            if ratio is None and exists[exists.argmax() :].all():
                source = self._own_curve(index, own, own_curves)
            peak = float(own.max()) if ratio is None else ratio * self.source.schedule.peak
            schedule = source and source.schedule
            groups.append(
                {"name": name or None, "ratio": ratio, "schedule": schedule, "peak": peak}
            )
        return groups

    def _own_curve(self, index: int, rates: Floats, known: dict[bytes, Source]) -> Source | None:
        """Fit a schedule to a group's rates. It is checked only if the group is there at step 0."""
        key = rates.tobytes()
        if key not in known and len(known) < _MOST_NAMED:
            absent = len(self.rates) - len(rates)
            known[key] = named(rates, self.start + absent)
            if not absent and not self.stages[1:]:
                label = f"{self.label}, group {index}"
                self._curves.append(_Curve(label, known[key], self.stages[0], is_main=False))
        return known.get(key)


def _column(stage: StageRates, index: int) -> Floats:
    length, width = stage.rates.shape
    return stage.rates[:, index] if index < width else np.full(length, np.nan)


def _ratio(rates: Floats, main: Floats) -> float | None:
    """Return the ratio of two curves, or None if it is not constant."""
    ratio = float(rates.max() / (main.max() or 1))
    return ratio if np.allclose(rates, ratio * main, rtol=1e-6, atol=1e-9 * rates.max()) else None


def _describe_groups(name: str, groups: list[dict[str, Any]]) -> str:
    peaks = [*dict.fromkeys(rate_label(group["peak"]) for group in groups)]
    listed = ", ".join(peaks if len(peaks) <= 6 else [*peaks[:3], "...", peaks[-1]])
    count = f"{len(groups)} groups, which peak" if len(groups) > 1 else "one group, which peaks"
    return f"{name} has {count} at {listed}."


def _describe_scheduler(scheduler: SchedulerSteps) -> str:
    times = "once" if scheduler.steps == 1 else f"{scheduler.steps:,} times"
    return f"{scheduler.name} is stepped {times} in {scheduler.updates_at_last_step:,} updates."
