"""Positions in a schedule's own unit, such as tokens, which hold at any batch size."""

from __future__ import annotations

import contextlib
from fractions import Fraction

from lrplan.core._diagnostics import ScheduleError
from lrplan.core._schedule import Schedule, call_of
from lrplan.core._timeline import Timeline
from lrplan.core._units import Duration
from lrplan.core._written_units import data_unit, units_in


def units_of(schedule: Schedule) -> set[str]:
    """Collect the units, such as "tokens", that a schedule's arguments and runs are written in."""
    return units_in(call_of(schedule), of_batches=True)


def own_unit(schedule: Schedule) -> str:
    """Name the unit of data that a plan's lengths are written in, or "steps"."""
    return data_unit(call_of(schedule))


def amount_at(schedule: Schedule, step: int, unit: str) -> Duration:
    """Count the steps, epochs, samples or tokens before a step, exactly."""
    call_of(schedule).require_one_count(unit)
    return Timeline(schedule.run).amount_at(Fraction(step), unit)


def position_at(schedule: Schedule, step: int) -> int | str:
    """Write a step in the plan's own unit, as an edit takes it."""
    return amount_at(schedule, step, own_unit(schedule)).rounded().written


def data_seen(schedule: Schedule, step: int) -> dict[str, int | None]:
    """Count the samples and tokens before a step. Each is None if the run lacks the facts."""
    seen: dict[str, int | None] = {"samples": None, "tokens": None}
    for unit in seen:
        with contextlib.suppress(ScheduleError):
            seen[unit] = round(amount_at(schedule, step, unit).amount)
    return seen
