"""The unit that a plan is written in, and positions in it, which outlast a change of batch size."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from fractions import Fraction

from lrplan.core._calls import Call
from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._run import known_facts
from lrplan.core._schedule import Schedule, call_of
from lrplan.core._timeline import Timeline
from lrplan.core._units import Duration, duration


def units_of(schedule: Schedule, *, of_batches: bool = True) -> set[str]:
    """Collect the units, such as "tokens", that a schedule's arguments and runs are written in."""

    def units_in(value: object) -> set[str]:
        match value:
            case Call():
                run = known_facts(value.run) if of_batches else value.run.length
                return units_in((*value.of, value.args, run))
            case Mapping():
                return units_in(tuple(value.items()))
            case tuple():
                return {unit for part in value for unit in units_in(part)}
            case str() if value[:1].isdigit():
                with contextlib.suppress(ScheduleError):  # It is a word, such as a shape's name.
                    return {duration(value).unit}
        return set()

    return units_in(call_of(schedule))


def own_unit(schedule: Schedule) -> str:
    """Name the finest unit of data among a plan's lengths that its run can count, or "steps"."""
    written = units_of(schedule, of_batches=False)
    for unit in ("tokens", "samples", "epochs"):
        if unit in written and not call_of(schedule).has_mixed_batches:
            with contextlib.suppress(UnresolvedError):
                return amount_at(schedule, 0, unit).unit
    return "steps"


def amount_at(schedule: Schedule, step: int, unit: str) -> Duration:
    """Count the steps, epochs, samples or tokens before a step, exactly."""
    call_of(schedule).require_one_count(unit)
    return Timeline(schedule.run).amount_at(Fraction(step), unit)


def position_at(schedule: Schedule, step: int) -> int | str:
    """Write a step in the plan's own unit, as an edit takes it."""
    return amount_at(schedule, step, own_unit(schedule)).rounded().written


def data_seen(schedule: Schedule, step: int) -> dict[str, int | None]:
    """Count the samples and tokens before a step. Each is None if the run does not tell."""
    seen: dict[str, int | None] = {"samples": None, "tokens": None}
    for unit in seen:
        with contextlib.suppress(ScheduleError):
            seen[unit] = round(amount_at(schedule, step, unit).amount)
    return seen
