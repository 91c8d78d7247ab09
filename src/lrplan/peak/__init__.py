"""Advice on the peak rate, from sweeps. Users import these names from `lrplan.forecast`."""

from lrplan.peak._advice import PeakAdvice
from lrplan.peak._best import best_peak

__all__ = ["PeakAdvice", "best_peak"]
