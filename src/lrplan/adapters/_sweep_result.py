"""Leads the pickles of earlier releases to the result of a range test."""

from lrplan.adapters.torch import RangeTest

__all__ = ["RangeTest"]
