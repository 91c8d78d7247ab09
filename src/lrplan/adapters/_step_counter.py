"""Leads the pickles of earlier releases to the check of a loop."""

from lrplan.scheduler import LoopCheck

__all__ = ["LoopCheck"]
