"""Advice on the peak rate, from sweeps. Users import it from `lrplan.forecast`."""

from lrplan.peak._advice import PeakAdvice
from lrplan.peak._best import best_peak
from lrplan.peak._sweeps import Sweep
from lrplan.peak._trials import Trial

__all__ = ["PeakAdvice", "Sweep", "Trial", "best_peak"]
