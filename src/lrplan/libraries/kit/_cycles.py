"""Decays that start again, in cycles of equal or changing length."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from lrplan.core import (
    COSINE,
    DECAY,
    MAX_STEP,
    RISE,
    WAVES,
    Chain,
    Curve,
    Every,
    Geometric,
    Listed,
    Node,
    Ramp,
    Repeat,
    ScheduleError,
    Span,
    Stretch,
    Table,
    join_phases,
    value_at,
)
from lrplan.libraries.kit._clocks import cycle_starts, run_steps, shift_node
from lrplan.libraries.kit._curves import hold_value

LISTED_CYCLES = 5000


def cosine_restarts(high: float, low: float, speed: Fraction, shrink: float = 1.0) -> Node:
    """Follow half a cosine again and again, at `speed` cycles a step."""
    return Stretch(Repeat(Ramp(high, low, 1, COSINE), Every(1), shrink), speed)


def require_cycles_listed(span: Span, stop: int, own_total: int = 0) -> None:
    """Refuse a run that goes past `stop`, the end of the last cycle that could be listed.

    `own_total` is the length in the scheduler's options. It is used if the span has no length.
    """
    if stop >= 2**31 and span.length is None and own_total <= stop:
        return
    total = own_total if span.length is None and own_total > 0 else span.step(span.end)
    if total > stop:
        raise ScheduleError(
            f"The run of {total:,} steps has over {LISTED_CYCLES:,} cycles of unequal length, "
            f"which is the limit. They last until step {stop:,}. Use longer cycles, or equal ones."
        )


def cycle_heights(shrink: float, numbers: Sequence[int], starts: Sequence[int]) -> Table:
    """Hold `shrink ** number` from the start of each cycle."""
    return Table(tuple(value_at(Geometric(1.0, shrink), i) for i in numbers), tuple(starts))


@dataclass(frozen=True)
class FloatCycles:
    """Locates cycles with the float arithmetic of fairseq and timm, which can move a restart."""

    period: float
    growth: float

    def cycle(self, step: int) -> float:
        if self.growth == 1:
            return math.floor(step / self.period)
        inside = 1 - step / self.period * (1 - self.growth)
        return math.floor(math.log(inside) / math.log(self.growth)) if inside > 0 else math.inf

    def start(self, cycle: int) -> float:
        if self.growth == 1:
            return cycle * self.period
        return (1 - self.growth**cycle) / (1 - self.growth) * self.period

    def first_steps(self) -> list[int]:
        """Return the first step of each cycle, followed by the step after the last cycle."""
        steps = [0]
        while len(steps) <= LISTED_CYCLES and steps[-1] <= MAX_STEP:
            if (cycle := self.cycle(steps[-1])) == math.inf:
                break
            guess = min(self.start(int(cycle) + 1), MAX_STEP)
            near = range(max(steps[-1] + 1, int(guess * 0.999999) - 1), int(guess * 1.000001) + 3)
            steps.append(near.start + bisect_right(near, cycle, key=self.cycle))
        return steps

    def listed(self, starts: Sequence[int], shrink: float) -> tuple[Listed, Table]:
        """Return the cycles that begin at `starts`, and a table of their heights.

        Each cycle replays one ramp of `ceil(period)` steps, at a speed that fits its own length.
        """
        numbers = [int(self.cycle(step)) for step in starts]
        ramp_steps = math.ceil(self.period)
        leads = tuple(step - float(self.start(i)) for step, i in zip(starts, numbers, strict=True))
        speeds = tuple(ramp_steps / Fraction(self.period * self.growth**i) for i in numbers)
        return Listed(tuple(starts), speeds, leads), cycle_heights(shrink, numbers, starts)


def cosine_wave(high: float, low: float, speed: Fraction) -> Node:
    """Follow a cosine down and up again without end, at `speed` half-waves a step."""
    down, up = Ramp(high, low, 1, COSINE), Ramp(low, high, 1, COSINE)
    return Stretch(Repeat(Chain((0, 1), (down, up.after(1))), Every(2)), abs(speed))


def unclamped_cosine(
    high: float, low: float, half: Fraction, origin: float | Fraction = 0, *, rises: bool = False
) -> Curve:
    """Follow a cosine that leaves `high` at `origin` and turns every `half` steps."""
    node = shift_node(cosine_wave(high, low, 1 / half), origin)
    first, second = (RISE, DECAY) if rises else (DECAY, RISE)
    trough, crest = (min(math.ceil(Fraction(origin) + i * half), MAX_STEP) for i in (1, 2))
    pieces = (first, trough, node), (second, crest, node), (WAVES, None, node)
    return join_phases(*pieces, peak=high, floor=low)


def cosine_waves(high: float, low: float, half: Fraction | None, origin: float = 0) -> Curve:
    """Return `unclamped_cosine` with its turns as breakpoints. It is level if `half` is None."""
    if half is None or high == low:
        return hold_value(high)
    return unclamped_cosine(high, low, half, origin, rises=low > high).replace(
        breakpoints=cycle_starts(half, origin)
    )


def cosine_annealing(span: Span, high: float, low: float, steps: int) -> Curve:
    """Follow a cosine that reaches `low` after `steps`, and then climbs again."""
    return unclamped_cosine(high, low, Fraction(steps)).with_notes(
        runs_past(span, steps)
        and f"The cosine is not held at its minimum: after step {steps} it climbs again."
    )


def runs_past(span: Span, trough: float | Fraction) -> bool:
    """Return whether the run has an update after `trough`. A run of unknown length may have."""
    steps = run_steps(span)
    return steps is None or steps - 1 > trough
