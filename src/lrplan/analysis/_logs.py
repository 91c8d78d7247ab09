"""Opening any source as a schedule. A log's schedule has to be identified first."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lrplan.core import Note, ScheduleError, UnreadableError, chain, hold, kind_of
from lrplan.sources import Source, SourceOptions, is_log, open_log, read_source, saved_plan

if TYPE_CHECKING:
    from lrplan.logs import Log


def open_schedule(source: str, request: SourceOptions) -> Source:
    """Read the schedule that a source states, or that a log came from."""
    if saved_plan(source) or not is_log(source, request):
        return read_source(source, request)
    log = open_log(source, request)
    try:
        found = schedule_of_log(log)
    except ScheduleError as error:
        raise error.at(source) from None
    return replace(found, schedule=found.schedule.over(request.facts), path=Path(source))


def schedule_of_log(log: Log) -> Source:
    """Identify a log's schedule, or refuse."""
    from lrplan.analysis._identify import identify_with_rows  # It loads only for a log.

    found, rows = identify_with_rows(log)
    if found.schedule is None:
        raise UnreadableError(*(n for n in found.notes if kind_of(n) == "no-fit"))
    notes = [f"This schedule was identified from {found.rows:,} rows.", *found.notes]
    if found.unit != "step":
        message = f"The log counts {found.unit}s, so each step here is one."
        notes.append(Note(message, "counts-epochs"))
    schedule = found.schedule
    last = int(rows.x[-1])
    if schedule.total and last > schedule.total + 2 and not log.total:  # The run outlasts it.
        schedule = chain(schedule, hold(over=last - schedule.total))
    return Source(schedule, log.format, notes=tuple(notes))
