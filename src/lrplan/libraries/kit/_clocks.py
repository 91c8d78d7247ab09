"""Arithmetic on the step, for lengths and origins that need not be whole."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from lrplan.core import MAX_STEP, Curve, Duration, Every, Node, ScheduleError, Span, Stair, Stretch

MARKED_CYCLES = 100


def as_written(number: float | Fraction) -> Fraction:
    """Return the exact decimal that the user wrote, so that 0.1 + 0.2 steps is 0.3 steps."""
    if 0 < abs(float(number)) < 1e-200:  # Its denominator would overflow a float.
        raise ScheduleError(f"An option of {float(number)} is too small to count steps with.")
    return Fraction(str(number))


def first_length(*candidates: float | None) -> Duration | None:
    """Return the first candidate that is set and above 0, rounded up to whole steps."""
    steps = next((steps for steps in candidates if steps and steps > 0), None)
    return None if steps is None else Duration(Fraction(math.ceil(steps)))


def run_steps(span: Span) -> int | None:
    """Return the number of steps in the span, or None if its length is not known."""
    return None if span.length is None else span.step(span.end)


def shift_node(node: Node, at: float | Fraction, speed: int = 1) -> Node:
    """Run a node on the clock `speed * step - at`, which may start between steps or before 0."""
    if speed == 1 and not at % 1:
        return node.after(int(at))
    return Stretch(node, Fraction(speed), -Fraction(at))


def shift_curve(curve: Curve, origin: float | Fraction) -> Curve:
    """Move a curve's step 0 to `origin`, which may lie between steps, for `join_phases`."""
    return curve.after(math.ceil(origin)).replace(node=shift_node(curve.node, as_written(origin)))


def cycle_starts(period: float | Fraction, origin: float = 0) -> tuple[int, ...]:
    """Return the first step of each of the first `MARKED_CYCLES` cycles."""
    first = Fraction(origin)
    exact = as_written(period)
    # On a common denominator this is integer arithmetic, which is far faster.
    denominator = first.denominator * exact.denominator
    start = int(first * denominator)
    stride = int(exact * denominator)
    steps = (-(-(start + i * stride) // denominator) for i in range(MARKED_CYCLES))
    return tuple(step for step in steps if 0 <= step <= MAX_STEP)


def in_epochs(curve: Curve, span: Span, rounding: Callable[[Fraction], int]) -> Curve:
    """Turn a curve that counts epochs into one that counts updates, and is level in each epoch."""
    steps = span.steps_per_epoch(rounding)
    marks = {epoch * steps for epoch in (*curve.breakpoints[:10_000], *range(100))}
    return curve.replace(
        node=Stair(Stretch(curve.node, Fraction(1, steps)), Every(steps)),
        phase_starts=tuple((start * steps, name) for start, name in curve.phase_starts),
        breakpoints=tuple(sorted(mark for mark in marks if mark <= MAX_STEP)),
        horizon=curve.horizon and curve.horizon.times(steps),
        preview_steps=curve.preview_steps * steps,
        stride=steps,
    )
