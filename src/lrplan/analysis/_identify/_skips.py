"""Rows that lag their schedule, because updates were skipped and the log does not count them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from lrplan.analysis._identify._fitting import ScheduleFit
from lrplan.analysis._identify._rows import SLACK, Floats, LoggedRates
from lrplan.core import (
    Node,
    Schedule,
    ScheduleError,
    curve_of,
    recipes,
    round_digits,
    roundest,
    values_between,
)

_AT_FIRST, _LATER = 32, 0.03
"""A loss scale starts at up to 2**32 and halves at each skip. After that, this share may skip."""
_WINDOW = 2000


def skips_before(rows: LoggedRates, node: Node, offset: float) -> Floats | None:
    """Give the fewest skipped updates before each row that put the rows on a curve, or None."""
    skips, count, row = np.zeros(len(rows)), 0, 0
    while row < len(rows):
        window = rows.only(slice(row, row + _WINDOW))
        following = window.departure(node, offset - count)
        skips[row : row + following], row = count, row + following
        if following < len(window):
            since = rows.x[row] - (rows.x[row - 1] if row else 0)
            most = min(_AT_FIRST + _LATER * rows.x[row], count + since, count + _WINDOW)
            if not (more := np.arange(count + 1, most + 1)).size:
                return None
            gaps = abs(values_between(node, rows.x[row] + offset - more) - rows.y[row])
            if not (fitting := more[gaps <= SLACK * rows.error[row]]).size:
                return None
            count = int(fitting[0])
    return skips


def describe_skips(skips: Floats) -> str:
    """Say how far the schedule falls behind."""
    return (
        f"The schedule falls {skips[-1]:,.0f} steps behind the log's numbering, as when mixed "
        "precision skips updates."
    )


def fit_with_skips(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Try the plain schedules whose numbers can be read straight off the rows."""
    if len(rows) < 8 or rows.creeps:
        return None
    for family, schedule in _plain_schedules(rows, total):
        for offset in (-1, 0):
            skips = skips_before(rows, curve_of(schedule).node, offset)
            # A lag that grows at every other row is another curve.
            if skips is not None and np.count_nonzero(np.diff(skips)) < len(rows) / 2:
                notes = (describe_skips(skips),)
                return ScheduleFit(
                    family, schedule, {"offset": offset}, notes, rows.at(rows.x - skips)
                )
    return None


def _plain_schedules(rows: LoggedRates, total: int | None) -> Iterator[tuple[str, Schedule]]:
    last, rise = int(rows.x[-1]), slice(rows.top + 1)
    slope = (np.diff(rows.y[rise]) / np.diff(rows.x[rise])).max(initial=0)
    peaks = dict.fromkeys(round_digits(rows.peak, count) for count in (1, 2, 3))
    totals = dict.fromkeys([total] if total else [roundest(last - 1, last + rows.gap), last])
    for peak, end, floor, name in product(peaks, totals, (0, "10%"), ("linear", "cosine")):
        with suppress(ScheduleError):
            warmup = round(peak / slope) if slope else 0
            yield name, getattr(recipes, name)(peak, warmup=warmup, floor=floor, total=end)
