"""Stretching the rest of a curve over more or fewer steps, which is what `extend` does.

A stretched curve is the old one on a clock that changes speed. Stretching it again adds an entry
to that clock's table, so evaluation never passes through one edit after another.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import field, replace
from fractions import Fraction

from lrplan.core._arguments import MAX_NESTING
from lrplan.core._cycles import Listed
from lrplan.core._diagnostics import ScheduleError
from lrplan.core._nodes import Chain, Combine, Const, Node, Repeat
from lrplan.core._record import record
from lrplan.core._span import Point
from lrplan.core._timeline import Timeline

_FINEST = 2**40
"""The largest denominator to keep. Exact fractions would gain digits with every edit."""


@record
class Warp:
    """Maps the rest of the new run onto the rest of the old one, each measured in its own unit."""

    timeline: Timeline
    origin: Fraction
    """The position in the run of the curve's step 0."""
    old_start: Fraction
    new_start: Fraction
    old_end: Point
    new_end: Point

    def old(self, new: Fraction) -> Fraction:
        """Map a position of the new run, at or after `new_start`, to the old run."""
        if new >= self.new_end.at:
            return new - self.new_end.at + self.old_end.at
        between = self.timeline.between
        gone = between(self.new_start, new, self.new_end.unit).amount
        share = gone / between(self.new_start, *self.new_end).amount
        rest = between(self.old_start, *self.old_end)
        return self.timeline.advance(self.old_start, rest.times(share))

    def new(self, old: Fraction) -> Fraction:
        """Map a position of the old run to the new run."""
        swapped = self.new_start, self.old_start, self.new_end, self.old_end
        return Warp(self.timeline, self.origin, *swapped).old(old)

    def moved(self, steps: Iterable[int]) -> list[int]:
        """Map steps of the old curve to steps of the new one."""
        origin = int(self.origin)
        start = int(self.old_start - self.origin)
        return [
            step if step <= start else math.ceil(self.new(Fraction(origin + step))) - origin
            for step in steps
        ]

    def clock(self, first: Fraction) -> Listed:
        """Return the map from `first` on as a table of speeds, one for each linear part of it."""
        bends = {first, self.new_end.at}
        in_steps = self.old_end.unit == self.new_end.unit == "steps"
        for stage in () if in_steps else self.timeline.stages:
            step = Fraction(stage.step)
            bends |= {step, self.new(step)} if step > self.old_start else {step}
        starts = sorted({Fraction(math.ceil(bend)) for bend in bends if bend >= first})
        olds = [self.old(start) for start in starts]
        speeds = [_coarse(self.old(new + 1) - old) for new, old in zip(starts, olds, strict=True)]
        return Listed(
            tuple(int(start - self.origin) for start in starts),
            tuple(speeds),
            tuple(float(old % 1 / speed) for old, speed in zip(olds, speeds, strict=True)),
            offsets=tuple(math.floor(old - self.origin) for old in olds),
        )


@record
class Stretched(Repeat):
    """A node on a clock whose last stretch is `warp`."""

    cycles: Listed
    warp: Warp = field(kw_only=True, compare=False)


_UNCHANGED = Listed((0,), (Fraction(1),), offsets=(0,))


def stretched(node: Node, warp: Warp) -> Node:
    """Keep a node's values up to the warp's start, and stretch the rest by the warp."""
    step = int(warp.new_start - warp.origin)
    if isinstance(node, Stretched) and node.warp.new_start <= warp.new_start:
        # The step of the edit keeps its entry in the table, so that no digit of its value changes.
        start = node.warp.old(warp.new_start).limit_denominator(_FINEST)
        both = replace(warp, old_start=start, old_end=node.warp.old_end)
        clock = _joined(node.cycles, both.clock(warp.new_start + 1))
        return Stretched(node.inner, clock, warp=both)
    if isinstance(node, Chain) and (done := node.index(step)):
        # Parts that are over stay outside, or each cooldown or switch would add a level.
        live = node.parts[done:]
        rest = Chain((0, *node.starts[done + 1 :]), live) if live[1:] else live[0]
        return Chain(node.starts[: done + 1], (*node.parts[:done], stretched(rest, warp)))
    if isinstance(node, Combine) and isinstance(node.right, Const):
        # A factor stays outside too, so that the stretches on both sides of a `scale` are joined.
        return replace(node, left=stretched(node.left, warp))
    if _levels(node) >= MAX_NESTING:
        raise ScheduleError(
            f"The schedule is over the limit of {MAX_NESTING} extensions that go back to the step "
            "of an earlier edit, or before it. Leave out the edits that were overruled."
        )
    return Stretched(node, _joined(_UNCHANGED, warp.clock(warp.new_start)), warp=warp)


def _joined(old: Listed, new: Listed) -> Listed:
    """Join two tables of speeds: the old one holds until the new one starts."""
    kept = bisect_right(old.starts, new.starts[0] - 1)
    leads = (old.leads or (0.0,) * kept)[:kept] + (new.leads or ())
    return Listed(
        old.starts[:kept] + new.starts,
        (old.speeds or ())[:kept] + (new.speeds or ()),
        leads if any(leads) else None,
        offsets=(old.offsets or ())[:kept] + (new.offsets or ()),
    )


def _coarse(speed: Fraction) -> Fraction:
    return max(speed.limit_denominator(_FINEST), Fraction(1, _FINEST))


def _levels(node: Node) -> int:
    """Count the stretches that lie inside one another."""
    if isinstance(node, Stretched):
        return 1 + _levels(node.inner)
    if isinstance(node, Combine):
        return _levels(node.left)
    return max(map(_levels, node.parts)) if isinstance(node, Chain) else 0
