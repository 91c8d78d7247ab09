"""Learn from past runs: the best peak, the loss under any schedule, and the best decay."""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door
from lrplan.forecast._calibration import Z_90
from lrplan.forecast._fitting import check_run_count, fit
from lrplan.forecast._history import Floats
from lrplan.forecast._law import Forecast, Law, multi_power, without_warnings
from lrplan.forecast._logs import from_record, notes_on_logs, saved_schedule
from lrplan.forecast._runs import PastRun, average_rows, noise_level

if TYPE_CHECKING:
    from lrplan.forecast._ranking import (
        Candidate,
        FittedLaw,
        Ranking,
        named_schedules,
        rank_design,
        rank_schedules,
    )
    from lrplan.peak import PeakAdvice, best_peak
else:
    __getattr__, __dir__ = lazy_door(__name__)

__all__ = ["Forecast", "Law", "PeakAdvice", "best_peak", "fit", "multi_power"]
