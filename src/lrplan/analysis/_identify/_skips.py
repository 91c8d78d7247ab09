"""Rows that lag their schedule, because updates were skipped and the log does not count them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from lrplan.analysis._identify._families import smooth_families
from lrplan.analysis._identify._fitting import ScheduleFit, first_fit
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

_MOST_EARLY_SKIPS = 32
"""A loss scale starts at up to 2**32, and halves at each skipped update."""
_MOST_SKIPPED_SHARE = 0.03
"""The share of the later updates that may be skipped."""
_FIRST_WINDOW = 100
_MOST_AT_ONCE = 2000
"""No more updates than this are looked for between two rows."""
_MOST_WINDOWS = 1500
"""A search compares a window of rows with a curve at most this often, and once after each skip."""
_FLOORS: dict[float | str, float] = {0: 0.0, "10%": 0.1}
"""The floors that are tried, as they are written and as shares of the peak."""


def skips_before(
    rows: LoggedRates, node: Node, offset: float, most_rows: float = np.inf
) -> Floats | None:
    """Return the fewest skipped updates before each row that put the rows on a curve, or None.

    The count may grow at up to `most_rows` rows.
    """
    skips = np.zeros(len(rows))
    count = row = 0
    width = _FIRST_WINDOW
    while row < len(rows):
        if not rows.allowance.spend():
            return None
        window = rows.only(slice(row, row + width))
        following = window.departure(node, offset - count)
        skips[row : row + following] = count
        row += following
        width = max(4 * following, _FIRST_WINDOW)
        if following < len(window):
            if (most_rows := most_rows - 1) < 0:
                return None
            since = rows.x[row] - (rows.x[row - 1] if row else 0)
            plausible = _MOST_EARLY_SKIPS + _MOST_SKIPPED_SHARE * rows.x[row]
            most = min(plausible, count + since, count + _MOST_AT_ONCE)
            if not (more := np.arange(count + 1, most + 1)).size:
                return None
            gaps = abs(values_between(node, rows.x[row] + offset - more) - rows.y[row])
            if not (fitting := more[gaps <= SLACK * rows.error[row]]).size:
                return None
            count = int(fitting[0])
    return skips


def describe_skips(skips: Floats) -> str:
    """Say how far the schedule falls behind."""
    lag = "1 step" if skips[-1] == 1 else f"{skips[-1]:,.0f} steps"
    return (
        f"The schedule falls {lag} behind the log's numbering, as when mixed precision skips "
        "updates."
    )


def fit_with_skips(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Try the plain schedules whose numbers can be read straight off the rows."""
    if len(rows) < 8 or rows.creeps or rows.peak <= 0:
        return None
    limited = rows.limited(_MOST_WINDOWS)
    last = int(rows.x[-1])
    ends = [total] if total else list(dict.fromkeys([roundest(last - 1, last + rows.gap), last]))
    # A lag that grows at every other row is another curve. A length that was measured from the
    # rows fits more easily than one that the log states or ends at, so it may lag only seldom.
    often = len(rows) / 2
    seldom = min(often, 10 + last / 500)
    for measure, most in ((not total, seldom), (False, often)):
        for (family, schedule), offset in product(_plain_schedules(rows, ends, measure), (-1, 0)):
            skips = skips_before(limited, curve_of(schedule).node, offset, most)
            if skips is not None:
                notes = (describe_skips(skips),)
                clock = rows.at(rows.x - skips)
                return ScheduleFit(family, schedule, {"offset": offset}, notes, clock)
    return None


def fit_with_warmup_skips(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Count the skipped updates along a linear warm-up, and fit any decay without them."""
    slope = _warmup_slope(rows)
    if rows.top < 4 or slope <= 0 or rows.creeps:
        return None
    rise = rows.only(slice(rows.top))
    lags = rise.x - rise.y / slope
    counts = np.round(lags - lags[0])
    on_line = abs(lags - lags[0] - counts).max() < 0.2
    gains = np.diff(counts)
    if not on_line or (gains < 0).any() or not 0 < np.count_nonzero(gains) <= len(gains) / 2:
        return None
    # A lag of one in the first row is only how trainers number their rows.
    counts += max(round(lags[0]) - 1, 0)
    if counts[-1] > _MOST_EARLY_SKIPS:
        return None
    skips = np.pad(counts, (0, len(rows) - len(counts)), mode="edge")
    clock = rows.at(rows.x - skips)
    fit = first_fit(smooth_families(clock, total), clock, total)
    return fit and fit._replace(notes=(describe_skips(skips),), rows=clock)


def _plain_schedules(
    rows: LoggedRates, ends: list[int], measure: bool
) -> Iterator[tuple[str, Schedule]]:
    """Yield families and schedules. With `measure`, a decay may also end where its speed says."""
    slope = _warmup_slope(rows)
    if slope and rows.top == len(rows) - 1:
        last = int(rows.x[-1])
        with suppress(ScheduleError):
            yield "warmup_only", recipes.constant(round_digits(slope * last, 9), warmup=last)
    for peak in dict.fromkeys(round_digits(rows.peak, count) for count in (1, 2, 3)):
        warmup = round(peak / slope) if slope else 0
        with suppress(ScheduleError):
            yield "constant", recipes.constant(peak, warmup=warmup)
        for (floor, share), name in product(_FLOORS.items(), ("linear", "cosine")):
            lengths = _decay_lengths(rows, peak, share * peak, name) if measure else []
            for end in dict.fromkeys([*ends, *(warmup + length for length in lengths)]):
                with suppress(ScheduleError):
                    yield name, getattr(recipes, name)(peak, warmup=warmup, floor=floor, total=end)


def _warmup_slope(rows: LoggedRates) -> float:
    """Measure the rise in one update, between the two rows where it is surely the steepest."""
    rise = rows.only(slice(rows.top + 1))
    if len(rise) < 2:
        return 0.0
    moves = np.diff(rise.y)
    widths = np.diff(rise.x)
    steepest = ((moves - rise.error[1:] - rise.error[:-1]) / widths).argmax()
    return float(moves[steepest] / widths[steepest])


def _decay_lengths(rows: LoggedRates, peak: float, floor: float, shape: str) -> list[int]:
    """Measure a decay's length by how fast it proceeds: overall, and between neighbouring rows."""
    left = (rows.y - floor) / (peak - floor)
    inside = (rows.x > rows.x[rows.top]) & (left > 0.01) & (left < 0.99)
    x, left = rows.x[inside], left[inside]
    done = 1 - left if shape == "linear" else np.arccos(2 * left - 1) / np.pi
    speeds = []
    for apart in (len(x) - 1, len(x) // 8, 1):
        if 0 < apart < len(x):
            speeds.append(np.median((done[apart:] - done[:-apart]) / (x[apart:] - x[:-apart])))
    lengths = [round(1 / speed) for speed in speeds if speed > 0]
    # Skipped updates make the decay look longer than it is.
    return [length - skipped for skipped in range(3) for length in lengths]
