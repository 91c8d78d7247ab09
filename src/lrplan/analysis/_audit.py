"""Comparing a log with its plan: where the log leaves the plan, and the likely cause."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from lrplan.analysis._diff import Difference
from lrplan.analysis._identify import counted_skips, identify, require_most_rows
from lrplan.analysis._identify._rows import OFFSETS, SLACK, Floats, LoggedRates
from lrplan.analysis._identify._skips import describe_skips, skips_before
from lrplan.core import (
    Argument,
    Run,
    Schedule,
    ScheduleError,
    call_of,
    curve_of,
    provisional_of,
    rate_label,
    round_digits,
    roundest,
    values_between,
)
from lrplan.logs import Log

_SPEEDS = (*range(2, 65), 96, 128, 256, 512, 1024)
Cause = tuple[str, float | None, str]
"""The `cause`, `factor` and `explanation` of an `Audit`."""


@dataclass(frozen=True)
class Audit(Difference):
    """A `Difference` between a plan and a log. `steps` counts the log's rows.

    Attributes:
        cause: `"too-fast"`, `"too-slow"`, `"per-epoch"`, `"scaled"`, `"restart"`, `"jump"`,
            `"skipped"` or `"other"`, or None if they are the same.
        factor: The speed, the scale, the steps of an epoch or the skipped updates.
        explanation: The cause in words.
    """

    cause: str | None
    factor: float | None
    explanation: str


def complete_from_log(plan: Schedule, log: Log) -> Schedule:
    """Fill in the plan's length from the log. If both count epochs, an epoch is one step."""
    if log.steps_per_epoch and "steps_per_epoch" in provisional_of(plan).assumed:
        plan = plan.over(Run(steps_per_epoch=log.steps_per_epoch))
    if log.unit == "epoch":
        plan = plan.over(Run(steps_per_epoch=1)) if plan.total is None else plan
        return plan if plan.total or not log.total else plan.over(f"{log.total} epochs")
    return plan if plan.total else plan.over(Run(log.total))


def rates_by_step(plan: Schedule, log: Log) -> LoggedRates:
    """Return a log's rows, numbered by the plan's steps."""
    require_most_rows(log)
    rows = LoggedRates.from_log(log)
    if log.epochs_per_row:
        if not plan.run.steps_per_epoch:
            raise ScheduleError(
                "The log counts fractions of epochs, and no steps. Pass ",
                Argument("steps_per_epoch"),
                ", or give the run's trainer_state.json.",
            )
        return rows.at((rows.x * round(log.epochs_per_row * plan.run.steps_per_epoch)).clip(1))
    if skips := counted_skips(log, rows):
        node = curve_of(plan).node
        clocks = rows, skips[0]
        return max(clocks, key=lambda c: max(c.departure(node, n) for n in OFFSETS) / len(c))
    epoch = plan.run.steps_per_epoch if log.unit == "epoch" else 1
    if epoch is None and (plan.total or 0) > 3 * (rows.x[-1] + 1):
        raise ScheduleError("The log counts epochs and the plan steps. Pass --steps-per-epoch.")
    return LoggedRates(rows.x * (epoch or 1), rows.y, rows.error)


def with_logged_peak(plan: Schedule, rows: LoggedRates) -> Schedule:
    """Set a relative plan's peak to the roundest one with which the log follows it longest."""
    if not plan.relative:
        return plan
    rows = rows.thinned(1000)
    peaks = []
    for offset in OFFSETS:
        shares = values_between(curve_of(plan).node, rows.x + offset)
        if (high := shares > shares.max() / 2).any():
            ratios = rows.y[high] / shares[high]
            peaks += [ratios[0], np.median(ratios)]
    tried = dict.fromkeys(round_digits(peak, digits) for digits in range(1, 17) for peak in peaks)

    def followed_for(peak: float) -> int:
        node = curve_of(plan.replace(peak=peak)).node
        return max(rows.departure(node, offset) for offset in OFFSETS)

    usable = [peak for peak in tried if 0 < peak <= 1e12]
    return plan.replace(peak=max(usable, key=followed_for, default=1))


def audit(plan: Schedule, log: Log, rows: LoggedRates) -> Audit:
    """Compare a plan that has a length with a log's rows, whose numbers may be slightly off."""
    curve = curve_of(plan)
    unit = (plan.run.steps_per_epoch or 1) if log.unit == "epoch" else 1

    departure = partial(rows.departure, curve.node)
    offset = max((unit * offset for offset in OFFSETS), key=departure)
    first = departure(offset)
    same = first == len(rows)
    gaps = rows.gaps(curve.node, offset)
    worst = int(gaps.argmax())
    fault: Cause | None = None
    if not same:
        causes = _Causes(lambda x: values_between(curve.node, x), rows, first, offset, log.resumes)
        fault = next(causes.throughout(), None) or _other(plan, log, causes)
    return Audit(
        same,
        None if same else int(rows.x[first]),
        float(gaps[worst]) / (max(curve.peak, rows.peak) or 1),
        int(rows.x[worst]),
        len(rows),
        f"the log's {len(rows):,} rows",
        *(fault or (None, None, "The log follows the plan, to the digits that it prints.")),
    )


def _other(plan: Schedule, log: Log, causes: _Causes) -> Cause:
    """Explain a log that no distortion of the whole plan reproduces.

    Another total is tried before a resume, since between sparse rows an early decay looks like a
    jump.
    """
    if missed := _missed_edit(plan, causes):
        return missed
    used = identify(log).schedule
    instead = "No schedule fits the log." if used is None else f"The log follows {used}."
    totals = {log.total, used and used.total} if plan.total and log.unit == "step" else set()
    for total in sorted(total for total in totals if isinstance(total, int)):
        if total != plan.total and any(map(causes.is_followed, _with_total(plan, total))):
            lengths = f"The plan's is {plan.total:,} steps, and the run's {total:,}."
            words = f"Only the total differs. {lengths}"
            return "other", None, f"{words} {instead}" if used else words
    for offset in (-1, 0):
        skips = skips_before(causes.rows, curve_of(plan).node, offset)
        if skips is not None and (skips[-1] <= 32 or not used or used.total == plan.total):
            return "skipped", float(skips[-1]), describe_skips(skips)
    unknown = "other", None, f"No usual fault explains it. {instead}"
    explanations = chain(
        causes.restarted(), causes.scaled_later(), _unplanned_edit(used, causes), causes.jumped()
    )
    return next(explanations, unknown)


def _missed_edit(plan: Schedule, causes: _Causes) -> Cause | None:
    """Detect a log that follows the plan as it was before one of its edits."""
    call = call_of(plan)
    while call.name == "edited":
        edit, call = call.last_edit, call.before_last_edit
        with suppress(ScheduleError):
            if causes.is_followed(Schedule(call).over(replace(plan.run, length=None))):
                name = f"{edit.name}(at={edit.args['at']})"
                return "other", None, f"The log follows the plan as it was before its {name}."
    return None


def _unplanned_edit(used: Schedule | None, causes: _Causes) -> Iterator[Cause]:
    """Name an edit of the log's own schedule, if it was made where the log leaves the plan."""
    if used is None or not causes.first or call_of(used).name != "edited":
        return
    # The stage's first row may still be on the plan, as when both are at 0.
    earliest, latest = causes.rows.x[[max(causes.first - 2, 0), causes.first]]
    for edit in call_of(used).of[1:]:
        if not earliest <= (at := edit.args["at"]) <= latest + 1:
            continue
        where = f"near step {at:,}. The log follows {used}."
        if edit.name == "new_stage":
            yield "other", None, f"A new stage begins {where}"
        elif edit.name == "scale":
            yield "jump", edit.args["by"], f"The rate is scaled by {edit.args['by']:g} {where}"


def _with_total(plan: Schedule, total: int) -> list[Schedule]:
    """Return the plan with another total, with its warm-up kept in steps and as a share."""
    call = call_of(plan)
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        with suppress(ScheduleError):
            found.append(plan.extend(at=0, total=total))
        with suppress(ScheduleError):
            found.append(Schedule(replace(call, run=replace(call.run, length=None))).over(total))
    return found


@dataclass(frozen=True)
class _Causes:
    """Tries each usual fault on the plan, and names those that reproduce the log's rates.

    Attributes:
        plan: Returns the planned rates at some steps.
        rows: The log's rows.
        first: The index of the first row that leaves the plan.
        offset: How far the log's step numbers are from the plan's.
        resumes: The steps at which the log's numbering went back.
    """

    plan: Callable[[Floats], Floats]
    rows: LoggedRates
    first: int
    offset: float
    resumes: tuple[int, ...]

    def throughout(self) -> Iterator[Cause]:
        """Yield the faults that distort the whole run: a scale, steps by epoch, or the speed."""
        for causes in (self._scaled, self._per_epoch, self._speed):
            yield from causes(self.rows.thinned(1000))

    def is_followed(self, schedule: Schedule) -> bool:
        return any(self.rows.fits(curve_of(schedule).node, offset) for offset in OFFSETS)

    def _reproduces(
        self, rows: LoggedRates, distorted: Callable[[Floats, float], Floats], k: float
    ) -> bool:
        steps = (np.maximum(rows.x + offset, 0) for offset in {*OFFSETS, self.offset})
        return any((abs(distorted(x, k) - rows.y) <= SLACK * rows.error).all() for x in steps)

    def _scaled(self, rows: LoggedRates) -> Iterator[Cause]:
        ratios = rows.peak / np.maximum(self.plan(rows.x[rows.top] + np.array(OFFSETS)), 1e-300)
        rounded = (round_digits(ratio, count) for count in range(1, 9) for ratio in ratios)
        for k in dict.fromkeys(rounded):
            if 0 < k < 1e12 and self._reproduces(rows, lambda x, k: k * self.plan(x), k):
                words = (
                    f"The rate is {k:g} times the plan's throughout. The trainer may scale it by "
                    "the batch size or the devices, or the log shows another parameter group."
                )
                yield "scaled", k, words

    def _per_epoch(self, rows: LoggedRates) -> Iterator[Cause]:
        x = self.rows.x
        changes = np.flatnonzero(np.diff(self.rows.y))
        lengths = [int(x[-1]) + 2]
        if len(changes):  # The lengths of an epoch that put each change between its two rows.
            counts = np.arange(1, len(changes) + 1)
            low = ((x[changes] - 1) / counts).max()
            high = ((x[changes + 1] + 1) / counts).min()
            lengths = [roundest(low, high), *range(int(low), int(high) + 1)[:200]]
        for n in lengths if len(changes) <= len(x) / 2 else ():
            if n > 1 and self._reproduces(rows, lambda x, n: self.plan(x // n), n):
                known = f"every {n:,} steps" if len(changes) else "and the log ends in the first"
                words = (
                    f"The scheduler steps once an epoch, {known}, but the plan counts updates. "
                    'In Lightning, set "interval": "step".'
                )
                yield "per-epoch", n if len(changes) else None, words

    def _speed(self, rows: LoggedRates) -> Iterator[Cause]:
        for k in _SPEEDS:
            if self._reproduces(rows, lambda x, k: self.plan(x * k), k):
                words = "It is stepped for each process, as under Accelerate, or each micro-batch."
                yield "too-fast", k, f"The schedule runs {k} times too fast. {words}"
            slowed = (lambda x, k: self.plan(x / k), lambda x, k: self.plan(x // k))
            if any(self._reproduces(rows, distorted, k) for distorted in slowed):
                words = "Its lengths may count micro-batches, or be multiplied by the processes."
                yield "too-slow", k, f"The schedule runs {k} times too slowly. {words}"

    def _steps_around_departure(self) -> tuple[int, int]:
        return int(self.rows.x[self.first - 1]), int(self.rows.x[self.first])

    def restarted(self) -> Iterator[Cause]:
        if not self.first:
            return
        before, at = self._steps_around_departure()
        rest = self.rows.only(slice(self.first, None)).thinned(1000)
        between = range(before, at + 2, max((at - before) // 200, 1))
        for start in dict.fromkeys([*self.resumes, roundest(before - 1, at), *between]):
            if self._reproduces(rest, lambda x, start: self.plan(x - start), start):
                words = "The run was resumed there without the scheduler's state."
                yield "restart", None, f"The schedule starts again near step {start:,}. {words}"

    def scaled_later(self) -> Iterator[Cause]:
        rest = self.rows.only(slice(self.first, None)).thinned(1000)
        planned = self.plan(rest.x + self.offset)
        if not self.first or len(rest) < 3 or not planned.any():
            return
        ratio = rest.y.sum() / planned.sum()
        for k in dict.fromkeys(round_digits(ratio, count) for count in range(1, 9)):
            if k not in (0, 1) and self._reproduces(rest, lambda x, k: k * self.plan(x), k):
                words = (
                    f"From step {int(rest.x[0]):,} on, the rate is {k:g} times the plan's. The run "
                    "was scaled there, or was resumed with the optimizer loaded before the "
                    "scheduler was built."
                )
                yield "jump", k, words

    def jumped(self) -> Iterator[Cause]:
        if not self.first:
            return
        before, at = self._steps_around_departure()
        last, planned = self.plan(np.array([before, at]) + self.offset)
        used = self.rows.y[self.first]
        least_jump = max(0.05 * planned, 1e-3 * self.rows.peak, 2 * abs(planned - last))
        if abs(used - planned) > least_jump:
            words = (
                f"At step {at:,} the rate jumps to {rate_label(used)}, where the plan has "
                f"{rate_label(planned)}. That is typical of a resume with another length, or with "
                "the optimizer loaded before the scheduler was built."
            )
            yield "jump", round_digits(used / planned, 3) if planned else None, words
