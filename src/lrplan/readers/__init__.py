"""Finding the schedule in a file. Nothing that is read is ever executed."""

from lrplan.readers._source import load

__all__ = ["load"]
