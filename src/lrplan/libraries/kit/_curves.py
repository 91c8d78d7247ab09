"""Building blocks for curves that stay level, or that rise or fall once."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction

from lrplan.core import (
    DECAY,
    FLOOR,
    MAX_STEP,
    RISE,
    STABLE,
    WARMUP,
    Combine,
    Const,
    Curve,
    Every,
    InverseSqrt,
    Node,
    Ops,
    Progress,
    Ramp,
    Shape,
    Stair,
    Stretch,
    UnreadableError,
    Value,
    join_phases,
    value_at,
)
from lrplan.libraries.kit._clocks import as_written, cycle_starts, shift_curve


def hold_value(value: float) -> Curve:
    """Return a curve that stays at one value."""
    return join_phases((STABLE, None, Const(value)), peak=value, floor=value)


def decay_curve(peak: float, floor: float, length: float, shape: Shape) -> Curve:
    """Return a curve that goes from `peak` to `floor`, and then stays where it ends.

    The ends are not pinned, so they carry the same rounding errors as the plain formula.
    """
    ramp = Ramp(peak, floor, length, shape, pinned=False)
    end = math.ceil(length)
    last = value_at(ramp, end)
    return join_phases((DECAY, end, ramp), (FLOOR, None, Const(last)), peak=peak, floor=last)


def ramp_then_hold(
    start: float, end: float, length: float | Fraction, shape: Shape, origin: float | Fraction = 0
) -> Curve:
    """Return a curve that leaves `start` at step `origin`, and stays at `end` once it is there.

    The curve is meant for `join_phases`, and is only valid from `origin` on.
    """
    ramp = Ramp(start, end, float(length), shape)
    last = value_at(ramp, math.ceil(length))
    peak = max(start, end)
    moving, still = (RISE, STABLE) if start < end else (DECAY, FLOOR)
    return join_phases(
        (
            moving,
            math.ceil(as_written(origin) + as_written(length)),
            shift_curve(Curve(ramp, peak, ()), origin),
        ),
        (still, None, Const(last)),
        peak=peak,
        floor=last,
    )


def inverse_time(value: float, rate: float) -> Node:
    """Build `value / (1 + rate * t)`."""
    if rate < 1e-30:
        return Const(value)
    return Combine("*", InverseSqrt(value, 1 / rate), InverseSqrt(1.0, 1 / rate))


def periodic_decay(node: Node, period: float, staircase: bool) -> Curve:
    """Evaluate an endless decay at `step / period`, which `staircase` rounds down."""
    stretched = Stretch(Stair(node, Every(1)) if staircase else node, 1 / as_written(period))
    drops = cycle_starts(period) if staircase else ()
    preview = min(4 * math.ceil(period), MAX_STEP)
    return Curve(
        stretched, value_at(node, 0), ((0, DECAY),), drops, preview_steps=preview
    ).with_notes(
        staircase and "Every stair here is on time. In float32, one can come an update late."
    )


def geometric_curve(node: Node, peak: float, factor: float, period: float | None = None) -> Curve:
    """Add the phase to a node that is multiplied by `factor` each step, or each `period`."""
    if factor == 1:
        return hold_value(peak)
    names = ((0, DECAY if factor < 1 else RISE),)
    if period is None:
        return Curve(node, peak, names)
    return Curve(node, peak, names, cycle_starts(period), preview_steps=math.ceil(4 * period))


def warmup_before(main: Curve, start: float, peak: float, steps: float) -> Curve:
    """Put a linear warm-up from `start` to `peak` before a curve, which it delays by `steps`."""
    curve = join_phases(
        (WARMUP, math.ceil(steps), Ramp(start, peak, steps)),
        (None, None, shift_curve(main, steps)),
        peak=peak,
        floor=main.floor,
    )
    return curve.derived_from(main).with_notes(
        steps > 0 and start > peak and "The warm-up starts above its target, so it slopes down."
    )


def warmup_over(main: Curve, steps: int, rise: Node) -> Curve:
    """Replace the first `steps` of a curve with the warm-up `rise`, without delaying the rest."""
    curve = join_phases((WARMUP, steps, rise), (None, None, main), peak=main.peak)
    return main.replace(
        node=curve.node, phase_starts=curve.phase_starts, breakpoints=curve.breakpoints
    )


@dataclass(frozen=True)
class Falling(Shape):
    """A shape that is given by its height above the end."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * self.height(x, ops)

    @abstractmethod
    def height(self, x: Progress, ops: Ops) -> Value:
        """Return the share of the fall that is still to come, from about 1 to about 0."""


@dataclass(frozen=True)
class LoweredExponential(Falling):
    """`ratio ** done`, lowered and rescaled so that it ends at 0."""

    ratio: float

    def height(self, x: Progress, ops: Ops) -> Value:
        return ops.maximum(ops.compound(self.ratio, x.done) - self.ratio, 0.0) / (1 - self.ratio)


def trapezoid(
    peak: float, rise: Node, warmup: int, fall_from: int, length: int, floor: float, shape: Shape
) -> Curve:
    """Follow `rise` for `warmup` steps, hold the peak, and fall for `length` from `fall_from`."""
    if fall_from < warmup - 1 and floor != peak and length > 0:  # Libraries differ in which wins.
        raise UnreadableError("The decay starts before the warm-up ends. Shorten one of them.")
    fall = ramp_then_hold(peak, floor, max(length, 0), shape, fall_from)
    return join_phases(
        (WARMUP, warmup, rise),
        (STABLE, None if floor == peak else fall_from, Const(peak)),
        (None, None, fall),
        peak=peak,
        floor=floor,
    )
