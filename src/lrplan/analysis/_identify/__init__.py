"""The simplest schedule that explains a training log."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lrplan.analysis._identify._fitting import ScheduleFit, digits
from lrplan.analysis._identify._rows import LoggedRates
from lrplan.analysis._identify._search import TRIALS, close_fit, exact_fit, plain_fit, staged_fit
from lrplan.core import Note, Schedule, ScheduleError, curve_of, kind_of, rate_label, round_digits
from lrplan.logs import Log, LogSource, read_log

_FEWEST_ROWS = 3
_HIDDEN_RATE = 1e-7
"""A row such as "0.000" could hide a rate that is higher than this, and so a real one."""
_LOGGING_INTERVALS = (1, 10, 5, 2, 20, 25, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class Identification:
    """The schedule that a log came from. Whatever the log does not determine is None.

    Attributes:
        schedule: The schedule, or None if nothing fits.
        family: Its kind, such as `"cosine"`, `"plateau"` or `"warmup_only"`.
        peak: The nominal rate.
        warmup: The warm-up's length, in the log's `unit`.
        total: The planned length, in that unit.
        rows: How many rows of the log carry a rate.
        max_error: The widest gap between a row and the schedule, as a share of the highest rate.
        offset: The row numbered n shows the schedule at n + offset.
        unit: `"step"`, `"epoch"` or `"row"`, as in `Log`. The schedule's steps are of this unit.
        notes: What the log leaves open, and what was noticed.
    """

    schedule: Schedule | None
    family: str | None
    peak: float | None
    warmup: int | None
    total: int | None
    rows: int
    max_error: float | None
    offset: float
    unit: str
    notes: tuple[str, ...]


def identify(log: Log | LogSource) -> Identification:
    """Find the simplest schedule that reproduces a log's rates, to their printed digits.

    Args:
        log: Whatever `read_log` takes, or the `Log` that it returned.
    """
    return identify_with_rows(log if isinstance(log, Log) else read_log(log))[0]


def identify_with_rows(log: Log, numbered: bool = False) -> tuple[Identification, LoggedRates]:
    """Identify a log's schedule, and also return the log's rows, numbered by that schedule's steps.

    Pass `numbered` if each row surely holds the rate of the step that it names. A schedule that
    needs no offset is then preferred.
    """
    require_most_rows(log)
    rows = LoggedRates.from_log(log)
    unit = log.unit
    obstacle = _obstacle(log)
    fit = None
    if numbered and not obstacle:
        fit = exact_fit(replace(rows, numbered=True).limited(TRIALS["exact"]), log.total)
    if not obstacle:
        fit = fit or _search(rows, log)
    if fit is None:
        why = obstacle or "No schedule fits these rates."
        notes = *notes_on_rates(log), Note(f"{why} To compare it with a plan, use diff.", "no-fit")
        nothing = Identification(None, None, None, None, log.total, log.rows, None, 0, unit, notes)
        return nothing, rows
    rows = fit.rows or rows
    schedule = fit.schedule
    offset = fit.numbers["offset"]
    unit = "step" if unit == "row" and fit.rows else unit
    if log.total and not schedule.total and curve_of(schedule).warmup <= log.total:
        schedule = schedule.over(log.total)
    error = float(rows.gaps(curve_of(schedule).node, offset).max()) / (rows.peak or 1)
    peak, warmup, doubts = _peak_and_warmup(fit, rows, unit, log.total)
    total = schedule.total if fit.family != "piecewise" or not log.total else log.total
    if unit == "row":
        apart = f", which are {log.epochs_per_row:.3g} epochs apart" if log.epochs_per_row else ""
        doubts.append(f"The log gives no steps, so the lengths count its rows{apart}.")
    notes = (*notes_on_rates(log), *fit.notes, *doubts)
    found = Identification(
        schedule, fit.family, peak, warmup, total, log.rows, error, offset, unit, notes
    )
    return found, rows


def _obstacle(log: Log) -> str | None:
    """Return why a log's schedule cannot be identified, if that is clear without a search."""
    if len(log.rates) < _FEWEST_ROWS:
        return "The log is too short."
    if not log.rates.any() and log.rounding is not None and log.rounding.min() > _HIDDEN_RATE:
        return "The log prints too few decimals to show its rate, so every row reads as 0."
    return None


def require_most_rows(log: Log) -> None:
    """Refuse to judge a log by what is left after most of its rows were dropped."""
    for note in log.notes:
        if kind_of(note) == "mostly-dropped":
            raise ScheduleError(str(note))


def counted_skips(log: Log, rows: LoggedRates) -> tuple[LoggedRates, str] | None:
    """If the log counts skipped updates, return the rows on a clock without them, and a note."""
    if log.skipped is None:
        return None
    note = f"The {log.skipped[-1]:,.0f} updates that the log counts as skipped are not steps here."
    return rows.at(rows.x - log.skipped), note


def _search(rows: LoggedRates, log: Log) -> ScheduleFit | None:
    """Try each clock that the schedule may have run on, first for an exact fit."""
    clocks: list[tuple[LoggedRates, str | None]] = [(rows, None)]
    if (skips := counted_skips(log, rows)) and len(skips[0]) >= _FEWEST_ROWS:
        clocks.insert(0, skips)
    if log.epochs_per_row and (fit := _with_logging_interval(rows)):
        return fit
    in_epochs = log.unit == "epoch"
    searches: list[Callable[[LoggedRates, int | None], ScheduleFit | None]] = [
        partial(exact_fit, in_epochs=in_epochs),
        partial(close_fit, in_epochs=in_epochs),
        staged_fit,  # It is last, because it would also take stairs, restarts and odd warm-ups.
    ]
    for search in searches:
        for clock, note in clocks:
            if fit := search(clock.limited(TRIALS["exact"]), log.total):
                if note:
                    return fit._replace(rows=fit.rows or clock, notes=(*fit.notes, note))
                return fit
    return None


def _with_logging_interval(rows: LoggedRates) -> ScheduleFit | None:
    """Infer the steps between rows. The Trainer logs the rate of the step before each row."""
    for interval in _LOGGING_INTERVALS:
        spread = rows.at((rows.x * interval).clip(1)).limited(TRIALS["exact"] // 8)
        if (fit := plain_fit(spread, None)) and fit.numbers["offset"] in (0, -1):
            if interval == 1 and not fit.numbers["offset"]:
                return None  # Any interval would fit.
            note = (
                f"The log gives no steps. Its rows were taken to be {interval} apart, the first "
                "of the usual intervals that gives every digit."
            )
            return fit._replace(rows=spread, notes=(note,))
    return None


def _peak_and_warmup(
    fit: ScheduleFit, rows: LoggedRates, unit: str, stated_total: int | None
) -> tuple[float | None, int | None, list[str]]:
    """Return the peak, the warm-up, and notes. What the rows do not determine is None."""
    s = fit.schedule
    first, last = int(rows.x[0]), int(rows.x[-1])
    if fit.family == "warmup_only":
        slope = rate_label(s(1) - s(0))
        note = (
            f"The log ends in the warm-up, rising by {slope} a {unit}, so the peak and the "
            "warm-up's length are unknown. The schedule only reproduces the rows."
        )
        return None, None, [note]
    peak: float | None = s.peak
    warmup: int | None = round(fit.numbers.get("warmup", curve_of(s).warmup))
    notes = []
    if "overlay" in str(s):
        reached = round_digits(s(warmup or 0), 3)
        if digits(reached) < digits(s.peak) - 1:  # The trainer scaled the decay to meet its peak.
            peak = reached
    if not rows.top and first > 1:
        late = fit.family == "linear" and first > 3 * rows.gap
        peak = None if late else peak
        warmup = warmup if warmup and not late else None
        notes.append(
            f"The first rate is at {unit} {first:,}, so the log does not show a warm-up before it"
            + (", nor the peak. The line is drawn back to the start." if late else ".")
        )
    elif warmup and (rows.x < warmup).sum() < 3 and "unknown-warmup" not in map(kind_of, fit.notes):
        notes.append("Under three rows fall in the warm-up, so its shape is assumed.")
    if "total" in fit.numbers and s.total != stated_total and (s.total or 0) > last + 2 * rows.gap:
        notes.append(f"The log stops at {unit} {last:,}, so the total and floor are extrapolated.")
    return peak, warmup, notes


def notes_on_rates(log: Log) -> list[str]:
    """Return a log's notes, except those on its loss, which only a forecast uses."""
    return [note for note in log.notes if kind_of(note) not in ("loss", "loss-without-rate")]
