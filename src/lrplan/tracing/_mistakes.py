"""The mistakes that a preview finds: in a curve, and in how the job steps its schedulers."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from lrplan.analysis import RULES, Finding, Floats, findings
from lrplan.core import CYCLES, curve_of, table
from lrplan.sources import Source
from lrplan.tracing._ending import planned_in_updates, stops_short
from lrplan.tracing._observation import StageRates

_CYCLES_BY_DESIGN = re.compile("restart|cycl|triangular", re.IGNORECASE)
_SURE_IN_A_PART = ("climbs-again", "warmup-jump")
"""The rules that do not depend on where the run ends."""


def finding(rule: str, message: str) -> Finding:
    """Make a finding, whose source is yet to be filled in."""
    return Finding(rule, RULES[rule].severity, message, "")


def in_curve(source: Source, stage: StageRates, *, is_whole: bool) -> list[Finding]:
    """Return the mistakes in a curve.

    A rate that climbs again is accepted if the job's scheduler or a restart shows that it is
    meant. A cyclic recipe that merely fits the rates is no evidence of that.
    """
    found = {each.id: each for each in findings(source)}
    by_design = any(_CYCLES_BY_DESIGN.search(each.name) for each in stage.schedulers)
    if by_design or _restarts(stage.main_rates):
        found.pop("climbs-again", None)
    elif any(kind == CYCLES for _, kind in curve_of(source.schedule).phase_starts):
        values = Source(table(source.schedule.values(source.stop).tolist()), "trace")
        found |= {each.id: each for each in findings(values)}
    return [each for each in found.values() if is_whole or each.id in _SURE_IN_A_PART]


def _restarts(rates: Floats) -> bool:
    """Return whether the rate jumps up after its peak, where an overrun would climb smoothly."""
    changes = np.diff(rates[rates.argmax() :])
    return bool(changes.max(initial=0) > max(0.2 * rates.max(), -3 * changes.min(initial=0)))


def in_stepping(stage: StageRates) -> Iterator[Finding]:
    """Check the steps of the schedulers of a stage that has ended."""
    updates = stage.start + len(stage.rates)
    is_constant = not np.ptp(stage.main_rates)
    if stage.schedulers and is_constant and not any(each.steps for each in stage.schedulers):
        yield finding(
            "no-effect",
            f"The job never steps its {stage.schedulers[0].name}, so the rate never changes. "
            "Call scheduler.step().",
        )
    if scheduler := stops_short(stage):
        fix = "Make the lengths agree."
        if planned_in_updates(stage, scheduler):
            fix = "Its length is in updates, so step it after each update."
        yield finding(
            "decay-cut-short",
            f"{scheduler.name} plans for {scheduler.planned:,} steps, but gets only "
            f"{scheduler.position:,.0f} in the run's {updates:,} updates. {fix}",
        )
