"""The peak and the phases of a formula, found by evaluating it at a sample of steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from lrplan.core import (
    CYCLES,
    DECAY,
    FLOOR,
    MAX_STEP,
    STABLE,
    WARMUP,
    Combine,
    Const,
    Curve,
    Node,
    PhaseKind,
    ScheduleError,
)


def sampled_curve(
    node: Node, stop: int, marks: Iterable[float] = (), *, is_run: bool = True
) -> Curve:
    """Find the peak and the phases of a formula before step `stop`.

    `marks` are steps at which the formula may turn. Pass `is_run=False` if `stop` is only a guess
    at the run's length: negative values are then assumed to lie after the run, and are no error.
    """
    import numpy as np

    from lrplan.core import distinct_steps, highest_step, sample, values_at

    points = {*(2**k for k in range(54)), *(math.floor(m) for m in marks if 0 <= m <= MAX_STEP)}
    curve = Curve(node, 0.0, (), tuple(sorted(point for point in points if point < stop)))
    top = highest_step(curve, stop)
    peak = curve.value(top)
    steps = distinct_steps(np.append(sample(stop, curve), top))
    values = values_at(node, steps)
    if peak > 1e12:
        raise _not_a_rate(curve, int(steps[values.argmax()]))
    if values.min() < -1e-9 * abs(peak) and (is_run or peak < 0):
        raise _not_a_rate(curve, int(steps[values.argmin()]))

    if 0 < top == stop - 1:
        phases = {0: WARMUP, stop: STABLE}
    else:
        jumps_to_top = top > 1 and curve.value(top - 1) == values[0]
        phases = {0: STABLE} if jumps_to_top else {0: WARMUP, top: STABLE}
        phases |= _phases_after_peak(node, peak, steps[steps >= top], values[steps >= top])
    starts = tuple(sorted(phases.items(), key=lambda phase: phase[0]))
    ends_level = starts[-1][1] in (FLOOR, STABLE)
    return curve.replace(
        # Rounding may dip below 0, and so may the steps after the run.
        node=Combine("max", node, Const(0.0)),
        peak=peak,
        phase_starts=starts,
        breakpoints=(*curve.breakpoints, *phases),
        floor=max(float(values[-1]), 0.0) if ends_level else None,
    )


def _not_a_rate(curve: Curve, step: int) -> ScheduleError:
    return ScheduleError(
        f"The formula gives {curve.value(step):.4g} at step {step}, which is no rate. "
        "Check the length of the run, and of an epoch."
    )


def _phases_after_peak(node: Node, peak: float, steps: Any, values: Any) -> dict[int, PhaseKind]:
    """Return the phases by their first steps, from arrays of the samples from the peak on."""
    from lrplan.core import narrow, values_at

    def first_step_where(test: Callable[[Any], Any]) -> int | None:
        return narrow(steps, test(values), lambda at: test(values_at(node, at)))

    fall = first_step_where(lambda rates: rates < peak - 1e-12 * peak)
    if fall is None:
        return {}
    after = values[steps >= fall]
    if (after[1:] - after[:-1] > 1e-3 * peak).any():
        return {fall - 1: CYCLES}
    last = float(values[-1])
    if len(after) > 2 and after[-3] == last:
        return {fall - 1: DECAY, first_step_where(lambda rates: rates <= last) or fall: FLOOR}
    return {fall - 1: DECAY}
