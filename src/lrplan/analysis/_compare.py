"""What `lrplan diff` compares: two sources, or a plan and a training log."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lrplan.analysis._diff import Difference, complete_each_other, diff_schedules
from lrplan.analysis._logs import open_schedule, schedule_of_log
from lrplan.analysis._summary import require_steps
from lrplan.core import Schedule, ScheduleError, bad_value, brief, rate
from lrplan.sources import Source, SourceOptions, is_log, open_log

if TYPE_CHECKING:
    from lrplan.analysis._audit import Audit
    from lrplan.analysis._identify._rows import LoggedRates
    from lrplan.logs import Log, LogSource


class ScheduleComparison(NamedTuple):
    """Two schedules as they were compared, and how they differ."""

    a: Schedule
    b: Schedule
    difference: Difference
    notes: list[str]


class LogComparison(NamedTuple):
    """A plan as it was compared, the log's rates on the plan's steps, and how they differ."""

    plan: Schedule
    rows: LoggedRates
    difference: Audit
    notes: list[str]


def diff(
    a: Schedule | Log | LogSource,
    b: Schedule | Log | LogSource | None = None,
    *,
    tolerance: float = 1e-12,
) -> Difference:
    """Compare two schedules over the longer one's run, or a plan with a training log.

    A schedule without a length or a peak takes the other's. If one of the two is a log, the result
    also has `cause`, `factor` and `explanation`.

    Args:
        a: A schedule, its text form, a command, the path of a config, or anything that
            `read_log` takes or returns.
        b: The other. Without it, `a` is a run's folder that holds both its plan and its log.
        tolerance: The gap that still counts as the same, as a share of the higher peak.

    >>> difference = lp.diff("wsd(1, total=100)", "constant(1)")
    >>> difference.same, difference.first_step, difference.max_error
    (False, 81, 0.95)
    >>> lp.diff("constant(0.1)", [{"step": 1, "lr": 0.2}, {"step": 2, "lr": 0.2}]).cause
    'scaled'
    """
    tolerance = rate("tolerance", tolerance)
    if b is None:
        if not isinstance(a, (str, os.PathLike)):
            raise bad_value("a", a, "is no run's folder, so give b to compare it with.")
        return compare_run(os.fspath(a), SourceOptions(), SourceOptions(), tolerance).difference
    second = _opened("b", b)
    if not isinstance(second, Source):
        return compare_with_log(_as_plan(a), second, tolerance).difference
    if not isinstance(first := _opened("a", a), Source):
        return compare_with_log(second, first, tolerance).difference
    return diff_schedules(first.schedule, second.schedule, tolerance)


def _as_plan(given: Any) -> Source:
    """Open what a log is compared with. If that is a log too, its schedule is identified."""
    if isinstance(given, (str, os.PathLike)):
        return open_schedule(os.fspath(given), SourceOptions())
    opened = _opened("a", given)
    return opened if isinstance(opened, Source) else schedule_of_log(opened)


def _opened(name: str, given: Any) -> Source | Log:
    if isinstance(given, Schedule):
        return Source(given, "text")
    if isinstance(given, (str, os.PathLike)):
        text = os.fspath(given)
        request = SourceOptions()
        return open_log(text, request) if is_log(text, request) else open_schedule(text, request)
    from lrplan.logs import Log, read_log

    is_rows = isinstance(given, (Log, list, tuple, dict))
    if not (is_rows or hasattr(given, "columns") or hasattr(given, "log_history")):
        raise bad_value(name, given, "is no schedule, text form, path or log.")
    return given if isinstance(given, Log) else read_log(given)


def compare_sources(first: Source, second: Source, tolerance: float) -> ScheduleComparison:
    """Compare two schedules. One without a length or a peak takes the other's."""
    a, b = map(require_steps, complete_each_other(first.schedule, second.schedule))
    notes = [f"A: {note}" for note in first.notes] + [f"B: {note}" for note in second.notes]
    if first.schedule.relative != second.schedule.relative:
        notes.append("One has no peak, so it takes the other's, and only the shapes are compared.")
    return ScheduleComparison(a, b, diff_schedules(a, b, tolerance), notes)


def compare_run(
    folder: str, for_plan: SourceOptions, for_log: SourceOptions, tolerance: float
) -> LogComparison:
    """Compare the log in a run's folder with the plan in the same folder."""
    from lrplan.analysis import _run_plan  # It loads the log readers.

    if not os.path.isdir(folder):  # noqa: PTH112 - Path raises on long names
        cause = f"This is no run's folder. {_run_plan.SECOND_SOURCE}"
        raise ScheduleError(cause).at(brief(folder, 200).strip("'"))
    plan = _run_plan.plan_of_run(Path(folder), for_plan, is_last_run=not for_log.select)
    noted = replace(plan, notes=(f"The plan is {plan.path}.", *plan.notes))
    comparison = compare_with_log(noted, open_log(folder, for_log), tolerance)
    if not comparison.difference.same and "lr_scheduler_kwargs" not in for_plan.overrides:
        _run_plan.require_whole_plan(plan)
    return comparison


def compare_with_log(source: Source, log: Log, tolerance: float) -> LogComparison:
    """Compare a plan with a log's rates. A plan without a length or a peak takes the log's."""
    # These load the log readers and the fitting, which two schedules do not need.
    from lrplan.analysis._audit import audit, complete_from_log, rates_by_step, with_logged_peak
    from lrplan.analysis._identify import notes_on_rates

    plan = require_steps(complete_from_log(source.schedule, log))
    rows = rates_by_step(plan, log)
    tolerant_rows = rows.loosened(tolerance)
    plan = with_logged_peak(plan, tolerant_rows)
    notes = [*source.notes, *notes_on_rates(log)]
    if source.schedule.relative:
        notes.append("The plan has no peak, so it takes the log's, and only the shape is compared.")
    return LogComparison(plan, rows, audit(plan, log, tolerant_rows), notes)
