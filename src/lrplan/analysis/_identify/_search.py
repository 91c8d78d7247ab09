"""The order in which explanations are tried: the simplest and most exact first."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from lrplan.analysis._identify._breaks import may_be_smooth
from lrplan.analysis._identify._cycles import turning_families
from lrplan.analysis._identify._edits import fit_edits
from lrplan.analysis._identify._families import plain_decays, smooth_families, without_decay
from lrplan.analysis._identify._fitting import ScheduleFit, digits, first_fit
from lrplan.analysis._identify._rows import LoggedRates
from lrplan.analysis._identify._skips import fit_with_skips, fit_with_warmup_skips
from lrplan.analysis._identify._stages import fit_stages
from lrplan.analysis._identify._stairs import fit_held, fit_stairs
from lrplan.analysis._identify._warmups import curved_warmups
from lrplan.core import Note, curve_of

TRIALS = {"exact": 11_000, "skips": 3500, "edits": 8000, "close": 3500, "stages": 8000}
"""How many trial curves each search may evaluate, so that a log that nothing fits ends quickly.

A trial takes about 20 microseconds. A search that succeeds usually needs under a thousand.
"""
_TRIALS_FOR_LINES = 1500
_NEAR = 1e-3
"""The gap, as a share of the peak, of rates that are an epoch's mean or part of a step off."""
_CLOSE = Note("The fit is close, but not to every printed digit.", "close-fit")


@np.errstate(over="ignore", invalid="ignore")  # A wild row makes a fit fail, and no more.
def exact_fit(
    rows: LoggedRates, total: int | None, in_epochs: bool = False, *, edits: bool = True
) -> ScheduleFit | None:
    """Find a schedule that matches every row to its digits, with `edits` if it needs them."""
    fit = next(filter(None, _exact_fits(rows, total, in_epochs)), None)
    if not edits:
        return fit
    if fit and _pauses_at_zero(fit):
        return staged_fit(rows, total) or fit
    return fit or fit_edits(rows.limited(TRIALS["edits"]))


def staged_fit(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Find a schedule that was scaled, or that has several stages."""
    return fit_stages(rows.limited(TRIALS["stages"]), total)


@np.errstate(over="ignore", invalid="ignore")
def plain_fit(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    """Try only the commonest schedules, which is quick."""
    return first_fit(chain([without_decay(rows)], plain_decays(rows, total)), rows, total)


@np.errstate(over="ignore", invalid="ignore")
def close_fit(rows: LoggedRates, total: int | None, in_epochs: bool = False) -> ScheduleFit | None:
    """Find a schedule that nearly matches the rows, or that matches all but the warm-up."""
    near = _near(rows.limited(TRIALS["close"]), total)
    return near or _after_warmup(rows, total, in_epochs)


def _pauses_at_zero(fit: ScheduleFit) -> bool:
    """Return whether a fit is of lines that meet at 0, which read better as two stages."""
    values = [value for name, value in fit.numbers.items() if name.startswith("value")]
    return 0 in values[1:-1]


def _exact_fits(
    rows: LoggedRates, total: int | None, in_epochs: bool
) -> Iterator[ScheduleFit | None]:
    yield first_fit([without_decay(rows)], rows, total)
    smooth = may_be_smooth(rows)
    if not rows.creeps:
        yield fit_stairs(rows, in_epochs, any_levels=False)
    elif smooth:  # So few digits would pass a line for a cosine, given any slack.
        yield plain_fit(rows.tightened(), total)
    plain = first_fit(smooth_families(rows, total), rows, total) if smooth else None
    # With a row for each epoch, a curve that is stepped by epoch also fits as a shifted smooth one.
    may_be_held = not plain or rows.gap == rows.epoch
    held = fit_held(rows, total) if may_be_held and rows.has_one_top else None
    yield min(filter(None, (plain, held)), key=_digit_count, default=None)
    yield fit_stairs(rows, in_epochs)
    if smooth and not in_epochs and not rows.numbered:
        yield fit_with_skips(rows, total)
        yield fit_with_warmup_skips(rows.limited(TRIALS["skips"]), total)
    if smooth:
        yield first_fit(curved_warmups(rows, total), rows, total)
    # Lines between points come last, and must get their turn even if the others used up the trials.
    rest = rows.limited(max(rows.allowance.left, _TRIALS_FOR_LINES))
    yield first_fit(turning_families(rows), rest, total)


def _digit_count(fit: ScheduleFit) -> int:
    return sum(map(digits, fit.numbers.values()))


def _near(rows: LoggedRates, total: int | None) -> ScheduleFit | None:
    loose = rows.loosened(_NEAR)
    if not may_be_smooth(loose):
        return None
    fit = first_fit(chain([without_decay(rows)], smooth_families(rows, total)), loose, total)
    return fit and fit._replace(notes=(_CLOSE,))


def _after_warmup(rows: LoggedRates, total: int | None, in_epochs: bool) -> ScheduleFit | None:
    """Fit the rows after the top, if those before it are a minor part that only rises."""
    count = rows.top + 1
    if not 1 < count <= len(rows) / 3 or (np.diff(rows.y[:count]) < 0).any() or len(rows) < 20:
        return None
    rest = rows.only(slice(count, None))
    fit = exact_fit(rest.limited(TRIALS["close"]), total, in_epochs, edits=False)
    fit = fit or _near(rest.limited(TRIALS["close"] // 2), total)
    if not fit or fit.rows or fit.family in ("warmup_only", "piecewise"):
        return None
    schedule = fit.schedule
    steps = curve_of(schedule).warmup
    if not steps:
        steps = max(int(rows.x[rows.top] + fit.numbers["offset"]), 1)
        schedule = schedule.warmup(steps, mode="overlay")
    note = f"The first {count} rows are a warm-up of no known shape, drawn as a line."
    notes = (*fit.notes, Note(note, "unknown-warmup"))
    return ScheduleFit(fit.family, schedule, fit.numbers | {"warmup": steps}, notes)
