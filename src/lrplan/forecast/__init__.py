"""Learn from past runs: the best peak, the loss under any schedule, and the best decay."""

from typing import TYPE_CHECKING

from lrplan._door import lazy_door
from lrplan.forecast._fitting import fit
from lrplan.forecast._law import Forecast, Law, multi_power

if TYPE_CHECKING:
    from lrplan.peak import PeakAdvice, best_peak
else:
    __getattr__, __dir__ = lazy_door(__name__)

__all__ = ["Forecast", "Law", "PeakAdvice", "best_peak", "fit", "multi_power"]
