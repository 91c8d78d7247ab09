"""Leads the pickles of earlier releases to the plateau of JAX."""

from lrplan.adapters.jax._plateau import PlateauSchedule, PlateauState

__all__ = ["PlateauSchedule", "PlateauState"]
