"""The part of a run that a schedule is placed on. This is where units become steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from lrplan.core._cycles import MAX_CYCLES, Cycles, Every, Listed
from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._nodes import Chain, Node, Ramp, Stretch
from lrplan.core._numbers import MAX_STEP, round_half_up
from lrplan.core._record import record
from lrplan.core._shapes import LINEAR, Shape
from lrplan.core._timeline import Timeline
from lrplan.core._units import Duration, duration

Amount = float | str | Duration


class Point(NamedTuple):
    """An exact position in the run, in steps, and whether it was reached by steps or by samples."""

    at: Fraction
    unit: str = "steps"


@record
class Span:
    """The part of a run that a builder is given. Most schedulers only ask it for `step(end)`.

    Attributes:
        timeline: Converts between the run's units.
        origin: The position in the run of the schedule's step 0.
        length: The length that the run, or an enclosing chain, leaves for the schedule.
        whole: The length that percentages refer to.
        previous: The value that the chain's part before this one ended on.
    """

    timeline: Timeline
    origin: Fraction = Fraction(0)
    length: Duration | None = None
    whole: Duration | None = None
    previous: float | None = None

    @property
    def start(self) -> Point:
        """The first position."""
        return Point(self.origin)

    @property
    def end(self) -> Point:
        """The position after the last update."""
        if self.length is None:
            raise UnresolvedError("total_steps")
        return self.after(self.start, self.length)

    def with_total(self, total: Amount | None) -> Span:
        """Use `total` as the length if it is given. Either way, percentages then refer to it."""
        length = self.length if total is None else self.absolute(total)
        return replace(self, length=length, whole=length)

    def with_length(self, length: Duration | None) -> Span:
        """Change the length that is left for the schedule, but not what percentages refer to."""
        return replace(self, length=length)

    def starting_at(self, point: Point, previous: float | None = None) -> Span:
        """Begin at another position, with the length unknown."""
        return replace(self, origin=point.at, length=None, previous=previous)

    def absolute(self, amount: Amount) -> Duration:
        """Turn a percentage into a length in the run's own unit. Other amounts stay as they are."""
        length = amount if isinstance(amount, Duration) else duration(amount)
        if length.unit != "%":
            return length
        if self.whole is None:
            raise UnresolvedError("total_steps")
        return self.whole.times(length.amount / 100)

    def measure(self, amount: Amount) -> Duration:
        """Express an amount in steps, or in samples under a batch-size ramp."""
        return self.timeline.measure(self.absolute(amount))

    def after(self, point: Point, amount: Amount) -> Point:
        """Return the position that lies an amount after a point."""
        length = self.measure(amount)
        return Point(self.timeline.advance(point.at, length), length.unit)

    def before(self, point: Point, amount: Amount) -> Point:
        """Return the position that lies an amount before a point."""
        return self.after(point, self.measure(amount).times(-1))

    def between(self, first: Point, last: Point) -> Duration:
        """Measure the exact length from one position to another."""
        return self.timeline.between(first.at, last.at, last.unit)

    def step(self, point: Point) -> int:
        """Round a position to a step, counted from the schedule's own start."""
        step = round_half_up(point.at) - round_half_up(self.origin)
        if step > MAX_STEP:
            raise ScheduleError("The schedule is longer than the limit of 2**53 steps.")
        return step

    def whole_step(self, point: Point) -> Point:
        """Move a position to the step that it rounds to."""
        return point._replace(at=Fraction(round_half_up(point.at)))

    def steps_per_epoch(self, rounding: Callable[[Fraction], int]) -> int:
        """Count an epoch's updates, for libraries that know only whole and equal epochs."""
        amount, unit = self.measure("1 epoch")
        if unit != "steps":
            raise ScheduleError(
                "This dialect needs epochs of equal length, and the batch size changes. "
                "Give steps_per_epoch, or one batch_size."
            )
        return max(1, rounding(amount))

    def ramp(
        self, start: float, end: float, first: Point, last: Point, shape: Shape = LINEAR
    ) -> Node:
        """Build a node that goes from one value to another between two positions."""
        shape.check(start, end)
        first, last = self.whole_step(first), self.whole_step(last)
        return self._with_timescale(
            lambda steps: Ramp(start, end, steps, shape), first, self.between(first, last)
        )

    def with_timescale(
        self, make: Callable[[float], Node], first: Point, timescale: Amount
    ) -> Node:
        """Build `make(timescale in steps)`, and start it at a position.

        If the timescale is in samples and the batch size changes, the node's clock counts samples,
        in units of the last batch size.
        """
        if not self.measure(timescale).amount:
            raise ScheduleError(f"No steps are left to take {timescale} of. Lengthen the run.")
        return self._with_timescale(make, first, timescale)

    def _with_timescale(
        self, make: Callable[[float], Node], first: Point, timescale: Amount
    ) -> Node:
        amount, unit = self.measure(timescale)
        if unit == "steps":
            return make(float(amount)).after(self.step(first))
        timeline = self.timeline
        origin = round_half_up(first.at)
        size = timeline.stages[-1].size
        node = make(float(amount / size))
        parts = {}
        for step in [origin, *(stage.step for stage in timeline.stages if stage.step > origin)]:
            lead = (timeline.samples_at(step) - timeline.samples_at(origin)) / size
            start = self.step(Point(Fraction(step)))
            parts[start] = Stretch(node, timeline.stage_at(step).size / size, lead).after(start)
        return Chain((0, *list(parts)[1:]), tuple(parts.values()))

    def boundaries(self, first: Point, every: Amount, grow: Fraction | int = 1) -> Iterator[Point]:
        """Yield `first`, then the end of each cycle, where each is `grow` times the one before."""
        length = self.measure(every)
        point = first
        while True:
            yield point
            before = point
            point = self.after(before, length)
            if point.at - before.at < 1:
                shown = every.written if isinstance(every, Duration) else every
                raise ScheduleError(
                    f"A cycle of {shown} is shorter than one step here. Use a longer one."
                    if grow == 1
                    else f"With grow={float(grow)}, a cycle is shorter than one step. Use fewer."
                )
            length = length.times(grow)
            if length.amount.denominator > 2**128:  # Exact powers of 1.01 would grow without bound.
                length = Duration(Fraction(round(length.amount * 2**96), 2**96), length.unit)

    def breakpoints(self, first: Point, every: Amount) -> list[int]:
        """List the steps that the first hundred cycles start on."""
        points = islice(self.boundaries(first, every), 100)
        return [self.step(point) for point in points if point.at <= MAX_STEP]

    def cycles(self, first: Point, every: Amount) -> Cycles:
        """Divide the steps from `first` on into cycles of one length."""
        # From this step on, the batch size is constant, so all cycles take equally many steps.
        steady = 0 if self.measure(every).unit == "steps" else self.timeline.stages[-1].step
        starts = []
        points = self.boundaries(first, every)
        for point in points:
            starts.append(round_half_up(point.at) - round_half_up(first.at))
            if point.at >= steady:
                break
            if len(starts) > MAX_CYCLES:
                raise ScheduleError(
                    f"Over {MAX_CYCLES} cycles fall inside the batch-size ramp. "
                    "Count them in steps."
                )
        tail = Every(next(points).at - point.at, point.at - round_half_up(point.at))
        return Listed(tuple(starts), tail=tail) if len(starts) > 1 else tail


def check_fits(total: float | str | None, *parts: tuple[str, float | str]) -> None:
    """Refuse options whose lengths add up to more than the total, or than 100%.

    Only lengths in the same unit are compared, so this needs no facts about the run.
    """
    limits = {"%": Fraction(100)}
    if total is not None:
        limits.setdefault(duration(total).unit, duration(total).amount)
    for unit, limit in limits.items():
        alike = [(name, value) for name, value in parts if value and duration(value).unit == unit]
        if sum(duration(value).amount for _, value in alike) > limit:
            raise too_long("the run" if unit == "%" else f"total={total}", *alike)


def too_long(limit: str, *parts: tuple[str, float | str]) -> ScheduleError:
    """Make the error for options whose lengths add up to more than `limit`, which is in words."""
    given = " plus ".join(f"{name}={value}" for name, value in parts if value)
    return ScheduleError(f"{given} is longer than {limit}. Shorten it, or lengthen the run.")
