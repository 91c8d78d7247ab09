"""`LRRangeTest` and `OneCycle`, which sweep the rate between values of their own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from lrplan.libraries import kit
from lrplan.libraries.deepspeed._options import Iteration, PerGroup, first_group, from_iteration


@kit.register("deepspeed.LRRangeTest")
def range_test(
    span: kit.Span,
    *,
    lr: kit.Rate | None = None,
    lr_range_test_min_lr: PerGroup = 0.001,
    lr_range_test_step_size: kit.Count = 2000,
    lr_range_test_step_rate: kit.Rate = 1.0,
    lr_range_test_staircase: bool = False,
    last_batch_iteration: Iteration = -1,
) -> kit.Curve:
    """`min_lr * (1 + step_rate * step / step_size)`, without end."""
    low = first_group(lr_range_test_min_lr)
    size = lr_range_test_step_size
    line = kit.Ramp(low, low * (1 + lr_range_test_step_rate * kit.MAX_STEP / size), kit.MAX_STEP)
    curve = kit.Curve(line, low, ((0, kit.RISE),), preview_steps=min(4 * size, kit.MAX_STEP))
    if lr_range_test_staircase:
        curve = curve.replace(
            node=kit.Stair(line, kit.Every(size)), breakpoints=kit.cycle_starts(size)
        )
    curve = curve.with_notes(
        "A range test raises the rate without end. It is not meant for training."
    )
    return from_iteration(curve, last_batch_iteration, lr, lr_range_test_min_lr)


@dataclass(frozen=True)
class _Cycle:
    """A line up and a line down, either of which may be cut into stairs."""

    low: float
    high: float
    up: Fraction
    down: Fraction
    stairs_up: int
    stairs_down: int

    def value(self, step: int) -> float:
        """Find the rate at one step. Past the end, the cycle begins again."""
        at = step % (self.up + self.down)
        rises = at <= self.up
        share = at / self.up if rises else 1 - (at - self.up) / self.down
        stairs = self.stairs_up if rises else self.stairs_down
        share = Fraction(math.floor(share * stairs), stairs) if stairs > 0 else share
        return self.low + (self.high - self.low) * float(share)

    def rise(self) -> kit.Curve:
        if self.stairs_up <= 0:
            return kit.ramp_then_hold(self.low, self.high, self.up, kit.LINEAR)
        return self._stairs([math.ceil(at) for at in _edges(self.up, self.stairs_up)])

    def fall(self) -> kit.Curve:
        if self.stairs_down <= 0:
            return kit.ramp_then_hold(self.high, self.low, self.down, kit.LINEAR, self.up)
        edges = _edges(self.down, self.stairs_down)
        drops = [math.floor(self.up + at) + 1 for at in edges]
        return self._stairs([math.ceil(self.up), *drops])

    def _stairs(self, steps: list[int]) -> kit.Curve:
        starts = sorted({0, *steps})
        return kit.levels(starts, [self.value(step) for step in starts], self.high)


def _edges(length: Fraction, stairs: int) -> list[Fraction]:
    """List where stairs begin. Those narrower than a step begin at every step."""
    if min(stairs, math.ceil(length)) > kit.MAX_CYCLES:
        raise kit.ScheduleError(
            f"A stair count of {stairs} is over the limit of {kit.MAX_CYCLES:,}. Use 0 for a line."
        )
    width = max(length / stairs, Fraction(1))
    return [i * width for i in range(math.ceil(length / width) + 1)]


@kit.register("deepspeed.OneCycle")
def one_cycle(
    span: kit.Span,
    *,
    cycle_min_lr: PerGroup,
    cycle_max_lr: PerGroup,
    lr: kit.Rate | None = None,
    decay_lr_rate: kit.Rate = 0.0,
    cycle_first_step_size: kit.Position = 2000,
    cycle_second_step_size: kit.Position | None = None,
    cycle_first_stair_count: int = 0,
    cycle_second_stair_count: int | None = None,
    decay_step_size: kit.Rate = 0,
    cycle_momentum: bool = True,
    cycle_min_mom: Any = 0.8,
    cycle_max_mom: Any = 0.9,
    decay_mom_rate: float = 0.0,
    last_batch_iteration: Iteration = -1,
) -> kit.Curve:
    """Up and down once, then `cycle_min_lr / (1 + decay_lr_rate * step / decay_step_size)`."""
    low, high = first_group(cycle_min_lr), first_group(cycle_max_lr)
    up = cycle_first_step_size
    stairs = cycle_first_stair_count
    down = up if cycle_second_step_size is None else cycle_second_step_size
    kit.require(
        up > 0,
        f"cycle_first_step_size={up} is not above 0. Lengthen it.",
        key="cycle_first_step_size",
    )
    kit.require(
        down >= 0,
        f"cycle_second_step_size={down} is negative. Use 0 or more.",
        key="cycle_second_step_size",
    )
    stairs_down = stairs if cycle_second_stair_count is None else cycle_second_stair_count
    cycle = _Cycle(low, high, kit.as_written(up), kit.as_written(down), stairs, stairs_down)
    total = cycle.up + cycle.down
    end = math.ceil(total)
    rate = decay_step_size and decay_lr_rate / decay_step_size
    after = kit.DECAY if rate else kit.FLOOR
    flat = "cycle_min_lr equals cycle_max_lr, so the cycle is flat. Lower cycle_min_lr."
    unused = "decay_lr_rate has no effect while decay_step_size is 0. Set both, or neither."
    curve = kit.join_phases(
        (kit.WARMUP, math.ceil(up), cycle.rise()),
        (kit.DECAY, end, cycle.fall()),
        (after, end if end == total else end + 1, kit.Const(cycle.value(end))),
        (after, None, kit.shift_curve(kit.Curve(kit.inverse_time(low, rate), low, ()), total)),
        peak=max(low, high),
        floor=None if rate else low,
        horizon=None if rate else kit.first_length(end),
        preview_steps=min(2 * end, kit.MAX_STEP) if rate else 0,
    ).with_notes(
        low == high and not rate and kit.mistake("flat-decay", "cycle_min_lr", flat),
        decay_lr_rate and not rate and kit.mistake("no-effect", "decay_lr_rate", unused),
        cycle_momentum and "OneCycle also cycles Adam's beta1, and sets beta2 to 0.99.",
    )
    return from_iteration(curve, last_batch_iteration, lr, cycle_min_lr, cycle_max_lr)
