"""Forecast the loss under any schedule from two or three short runs, and design the decay."""

from lrplan.forecast._fitting import fit
from lrplan.forecast._law import Forecast, Law, multi_power

__all__ = ["Forecast", "Law", "fit", "multi_power"]
