"""Arithmetic on the step, for lengths and origins that need not be whole."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from lrplan.core import MAX_STEP, Curve, Duration, Every, Node, ScheduleError, Span, Stair, Stretch

MARKED_CYCLES = 100


def as_written(number: float | Fraction) -> Fraction:
    """Give the number as it was written, so that sums of lengths are exact."""
    if 0 < abs(float(number)) < 1e-200:  # Its denominator would overflow a float.
        raise ScheduleError(f"An option of {float(number)} is too small to count steps with.")
    return Fraction(str(number))


def first_length(*candidates: float | None) -> Duration | None:
    """Take the first length that is set and above 0."""
    steps = next((steps for steps in candidates if steps and steps > 0), None)
    return None if steps is None else Duration(Fraction(math.ceil(steps)))


def run_steps(span: Span) -> int | None:
    """Count the run's steps, if the span tells them."""
    return None if span.length is None else span.step(span.end)


def shift_node(node: Node, at: float | Fraction, speed: int = 1) -> Node:
    """Run a node on the clock `speed * step - at`, which may start between steps or before 0."""
    if speed == 1 and not at % 1:
        return node.after(int(at))
    return Stretch(node, Fraction(speed), -Fraction(at))


def shift_curve(curve: Curve, origin: float | Fraction) -> Curve:
    """Put a curve's step 0 at `origin`, which may lie between steps. The result is a `Piece`."""
    return curve.after(math.ceil(origin)).replace(node=shift_node(curve.node, as_written(origin)))


def cycle_starts(period: float | Fraction, origin: float = 0) -> tuple[int, ...]:
    """List the first steps of the earliest cycles."""
    first, exact = Fraction(origin), as_written(period)
    # On a common denominator this is integer arithmetic, which is far faster.
    below = first.denominator * exact.denominator
    start, stride = int(first * below), int(exact * below)
    steps = (-(-(start + i * stride) // below) for i in range(MARKED_CYCLES))
    return tuple(step for step in steps if 0 <= step <= MAX_STEP)


def per_epoch(curve: Curve, steps: int) -> Curve:
    """Run a curve that counts epochs, for a scheduler that is stepped once every `steps`."""
    return curve.replace(
        node=Stair(Stretch(curve.node, Fraction(1, steps)), Every(steps)),
        phase_starts=tuple((start * steps, name) for start, name in curve.phase_starts),
        breakpoints=tuple(epoch * steps for epoch in (*curve.breakpoints[:10_000], *range(100))),
        horizon=curve.horizon and curve.horizon.times(steps),
        preview_steps=curve.preview_steps * steps,
        stride=steps,
    )


def in_epochs(curve: Curve, span: Span, rounding: Callable[[Fraction], int]) -> Curve:
    """Hold each value of a curve that counts epochs for one epoch of the run."""
    curve = per_epoch(curve, span.steps_per_epoch(rounding))
    return curve.replace(
        breakpoints=tuple(sorted({mark for mark in curve.breakpoints if mark <= MAX_STEP}))
    )
