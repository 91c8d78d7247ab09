"""Checks for JAX, Keras and MindSpore, which compute the rate inside a compiled graph."""

from __future__ import annotations

from lrplan.core import Curve, Schedule, ScheduleError, brief, trainable_curve


def curve_for_graph(schedule: Schedule) -> Curve:
    """Return the curve to compile. Refuse a relative one, since there is no rate to multiply."""
    if (curve := trainable_curve(schedule)).relative:
        raise ScheduleError(
            f"{brief(schedule)} has no peak, and this framework has no rate for it to multiply. "
            "Give it one, as in s.replace(peak=3e-4)."
        )
    return curve


def refuse_plateau(schedule: Schedule, remedy: str) -> None:
    """Refuse a plateau dialect where no metric can reach it."""
    if schedule.plateau:
        raise ScheduleError(
            f"{brief(schedule)} cuts the rate when a metric stalls, but no metric reaches it here, "
            f"so it would never cut. {remedy}"
        )


def check_counter(steps: int, integer: str) -> None:
    """Refuse a number of steps that the framework's counter cannot reach."""
    if integer != "int64" and steps >= 2**31:
        raise ScheduleError(
            f"{steps} steps do not fit the framework's int32 counter, which stops at 2**31 - 1. "
            "Shorten the run, or count in int64 (in JAX, set jax_enable_x64)."
        )
