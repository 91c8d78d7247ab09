"""Leads the pickles of earlier releases to the groups of a scheduler."""

from lrplan.scheduler import Group

__all__ = ["Group"]
