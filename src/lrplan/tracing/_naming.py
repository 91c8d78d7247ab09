"""Describing a preview's rates as a recipe if one reproduces them all, or else as a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from lrplan.analysis import SLACK, Floats, LoggedRates, ScheduleFit, exact_fit
from lrplan.core import Schedule, ScheduleError, chain, constant, curve_of, hold, table
from lrplan.sources import Source

_EXACT = 1e-9
"""How closely a recipe must match every rate, as a share of the peak."""


def named(rates: Floats, start: int = 0, initial_rate: float = 0) -> Source:
    """Return a schedule with these rates from step `start` on.

    `initial_rate` is the rate that the job gave its optimizer. If the rates end within a warm-up,
    it is taken as the peak.
    """
    total = start + len(rates)
    steps = np.arange(start, total, dtype=float)
    rows = LoggedRates(steps, rates, np.full(len(rates), _tolerance(rates) / SLACK), numbered=True)
    fit = exact_fit(rows, total, edits=False) if len(rows) > 2 else None
    with suppress(ScheduleError):  # A recipe that fits the rates may still refuse the run.
        for schedule in _on_the_run(fit, rows, total, initial_rate) if fit else ():
            if (schedule.total or 0) >= total and rows.fits(curve_of(schedule).node, 0):
                return Source(schedule, "trace", stop=total)
    return Source(table([float(rates[0])] * start + rates.tolist()), "trace")


def is_table(source: Source) -> bool:
    """Return whether no recipe was found for some rates."""
    return source.stop is None


def chained(stages: list[Source]) -> Source | None:
    """Join the schedules of stages, if each is a recipe that ends where its stage does."""
    if any(stage.schedule.total != stage.stop for stage in stages):
        return None
    schedule = chain(*(stage.schedule for stage in stages))
    return Source(schedule, "trace", stop=schedule.total)


def _tolerance(rates: Floats) -> float:
    """Allow for a rate that is a float32 tensor, in which each step adds a rounding error."""
    peak = float(rates.max()) or 1
    is_float32 = np.array_equal(rates, rates.astype(np.float32))
    return peak * (
        2 * float(np.finfo(np.float32).eps) * math.sqrt(len(rates)) if is_float32 else _EXACT
    )


def _on_the_run(
    fit: ScheduleFit, rows: LoggedRates, total: int, initial_rate: float
) -> Iterator[Schedule]:
    """Yield the variants of a fitted schedule that may last for `total` steps."""
    schedule = fit.schedule
    if fit.family == "warmup_only" and initial_rate > rows.peak:
        warmup = round((initial_rate - schedule(0)) / (schedule(1) - schedule(0)))
        yield constant(initial_rate, warmup=warmup, start=schedule(0)).over(max(total, warmup))
    yield schedule if (schedule.total or 0) >= total else schedule.over(total)
    if schedule.total:
        yield chain(schedule, hold(over=total - schedule.total))
