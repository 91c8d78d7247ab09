"""Leads the pickles of earlier releases to the driver of a scheduler."""

from lrplan.scheduler import Driver

__all__ = ["Driver"]
