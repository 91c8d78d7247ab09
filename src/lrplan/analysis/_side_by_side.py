"""Several schedules on one axis, for `show`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lrplan.analysis._summary import ScheduleSummary, require_steps
from lrplan.sources import Source


def on_one_axis(sources: Sequence[Source]) -> list[Source]:
    """Fill in each missing length with the longest, and each missing peak with the first."""
    total = max((each.stop or each.schedule.total or 0 for each in sources), default=0)
    peak = next((each.schedule.peak for each in sources if not each.schedule.relative), None)
    completed = []
    for source in sources:
        schedule = source.schedule
        notes = list(source.notes)
        if total and not (schedule.total or schedule.run.length):
            schedule = schedule.over(total)
            notes.append(f"It has no length, and is drawn over {total:,} steps like the longest.")
        if peak and schedule.relative:
            schedule = schedule.replace(peak=peak / (schedule.peak or 1))
            notes.append("It has no peak, and is drawn at that of the first that has one.")
        completed.append(replace(source, schedule=schedule, notes=tuple(notes)))
    if len({ScheduleSummary(each.schedule).unit.name for each in completed}) > 1:
        for each in completed:  # Epochs and steps have no common axis. This names the missing fact.
            require_steps(each.schedule, total=True)
    return completed
