"""Summarising, checking, comparing, converting and identifying schedules.

Each name loads on first use, so that a command pays only for its own analysis.
"""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door

if TYPE_CHECKING:
    from lrplan.analysis._audit import (
        Audit,
        audit,
        complete_from_log,
        rates_by_step,
        with_logged_peak,
    )
    from lrplan.analysis._check import Finding, Review, check, findings, rule_ids
    from lrplan.analysis._compare import (
        LogComparison,
        ScheduleComparison,
        compare_run,
        compare_sources,
        compare_with_log,
        diff,
    )
    from lrplan.analysis._convert import Conversion, convert
    from lrplan.analysis._diff import Difference
    from lrplan.analysis._identify import Identification, identify, identify_with_rows
    from lrplan.analysis._identify._fitting import ScheduleFit
    from lrplan.analysis._identify._rows import SLACK, Floats, LoggedRates
    from lrplan.analysis._identify._search import exact_fit, plain_fit
    from lrplan.analysis._logs import open_schedule
    from lrplan.analysis._rules import RULES
    from lrplan.analysis._side_by_side import on_one_axis
    from lrplan.analysis._summary import (
        BatchSize,
        DisplayUnit,
        PhaseSummary,
        Reading,
        ScheduleSummary,
        require_steps,
        steps_to_show,
    )
else:
    __getattr__, __dir__ = lazy_door(__name__)
