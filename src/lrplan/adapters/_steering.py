"""Leads the pickles of earlier releases to the steering of a scheduler."""

from lrplan.steering import Steering

__all__ = ["Steering"]
