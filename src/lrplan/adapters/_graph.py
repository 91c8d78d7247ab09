"""Checks for the frameworks that keep the step inside their graph."""

from __future__ import annotations

import warnings

from lrplan.core._curve import Curve
from lrplan.core._errors import ScheduleError
from lrplan.core._schedule import Schedule, curve_of


def curve_for_graph(schedule: Schedule, remedy: str = "") -> Curve:
    """Give the curve to trace, which no metric can reach."""
    curve = curve_of(schedule)
    if curve.plateau:
        warnings.warn(
            f"Seeing no metrics, the rate follows the schedule without plateau cuts. {remedy}",
            stacklevel=3,
        )
    return curve


def check_counter(steps: int, integer: str) -> None:
    """Refuse a number of steps that the framework's counter cannot reach."""
    if integer != "int64" and steps >= 2**31:
        raise ScheduleError(
            f"{steps} steps do not fit the framework's int32 counter, which stops at 2**31 - 1. "
            "Shorten the run, or count in int64 (in JAX, set jax_enable_x64)."
        )
