"""Leads the pickles of earlier releases to the schedule of MindSpore."""

from lrplan.adapters.mindspore._table import TableSchedule

__all__ = ["TableSchedule"]
