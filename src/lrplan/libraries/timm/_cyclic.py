"""The three classes that decay over `t_initial` and may then restart."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lrplan.libraries import kit
from lrplan.libraries.timm._options import Stepping, WarmupOptions
from lrplan.libraries.timm._shapes import BentCosine, BentPolynomial, Tanh

_LONGEST_PLAN = 2**40
"""Beyond this, a `cycle_limit` only says that the cycles never end."""


@dataclass(frozen=True)
class _Restarts:
    """`limit` cycles, each `growth` times as long as the last and `shrink` times as high."""

    first: int
    growth: float
    shrink: float
    limit: int

    @property
    def length(self) -> int | None:
        """The steps that timm plans for all cycles, or None if they are too many to count."""
        cycles = max(1, self.limit)
        if self.growth == 1:
            steps: float = self.first * cycles
        elif cycles * math.log(self.growth) > math.log(kit.MAX_STEP):
            return None
        else:
            steps = self.first * (self.growth**cycles - 1) / (self.growth - 1)
        return math.floor(steps) if steps <= _LONGEST_PLAN else None

    def curve(self, peak: float, floor: float, shape: kit.Shape) -> kit.Curve:
        """Fall from each top to the floor, which does not shrink, and stay there after the last."""
        cycles, tops, marks, end = self._even() if self.growth == 1 else self._uneven()

        def falls(start: float, stop: float) -> kit.Node:
            ramp = kit.Ramp(start, stop, self.first, shape, pinned=False)
            return kit.Repeat(ramp, cycles) if self.limit > 1 else ramp

        node = falls(peak, floor)
        if self.shrink != 1 and self.limit > 1:
            node = kit.Combine("+", falls(0.0, floor), kit.Combine("*", tops, falls(peak, 0.0)))
        body = kit.Curve(node, peak, (), marks, preview_steps=min(end, marks[:5][-1]))
        return kit.join_phases(
            (kit.DECAY, min([*marks[1:2], end]), body),
            (kit.RESTARTS, end if end <= kit.MAX_STEP else None, body),
            (kit.FLOOR, None, kit.Const(floor)),
            peak=peak,
            floor=floor,
        ).with_notes(
            (self.shrink == 1 or self.limit <= 1) and kit.floor_note("lr_min", floor, peak),
            not self.limit and "With cycle_limit=0 the rate drops to lr_min at once.",
            self.growth < 1
            and f"With cycle_mul below 1, timm fails {self.first / (1 - self.growth):.6g} steps "
            "or epochs into the cycles. Here the rate stays at lr_min.",
        )

    def _even(self) -> tuple[kit.Cycles, kit.Node, tuple[int, ...], int]:
        cycles = kit.Every(self.first)
        tops = kit.Repeat(kit.Const(1.0), cycles, self.shrink)
        return cycles, tops, kit.cycle_starts(self.first), self.first * self.limit

    def _uneven(self) -> tuple[kit.Cycles, kit.Node, tuple[int, ...], int]:
        rounding = kit.FloatCycles(self.first, self.growth)
        steps = rounding.first_steps()
        starts = [step for step in steps[:-1] if rounding.cycle(step) < max(1, self.limit)]
        end = steps[len(starts)]
        if end <= kit.MAX_STEP and rounding.cycle(end) < self.limit:
            raise kit.ScheduleError(
                f"cycle_limit={self.limit} with cycle_mul={kit.format_number(self.growth)} gives "
                f"over {len(starts):,} cycles of unequal length. "
                "Lower cycle_limit, or use cycle_mul=1.",
                key="cycle_limit",
            )
        cycles, tops = rounding.listed(starts, self.shrink)
        return cycles, tops, tuple(starts[: kit.MARKED_CYCLES]), end if self.limit else 0


@dataclass(frozen=True, kw_only=True)
class _CycleOptions(kit.SharedOptions):
    """The floor and the restarts."""

    lr_min: kit.Rate = 0.0
    cycle_mul: kit.Positive = 1.0
    cycle_decay: kit.Rate = 1.0
    cycle_limit: kit.Steps = 1

    def of_length(self, t_initial: int) -> _Restarts:
        return _Restarts(t_initial, self.cycle_mul, self.cycle_decay, self.cycle_limit)


@kit.register("timm.CosineLRScheduler")
def cosine(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_initial: kit.Total[kit.Count],
    cycles: _CycleOptions,
    warmup: WarmupOptions,
    warmup_prefix: bool = False,
    k_decay: kit.Positive = 1.0,
    stepping: Stepping,
) -> kit.Curve:
    """Half a cosine down to `lr_min` in each cycle."""
    restarts = cycles.of_length(t_initial)
    main = restarts.curve(lr, cycles.lr_min, kit.COSINE if k_decay == 1 else BentCosine(k_decay))
    return stepping.on_the_run(warmup.join(main, prefix=warmup_prefix, length=restarts.length))


@kit.register("timm.PolyLRScheduler")
def poly(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_initial: kit.Total[kit.Count],
    power: kit.Rate = 0.5,
    cycles: _CycleOptions,
    warmup: WarmupOptions,
    warmup_prefix: bool = False,
    k_decay: kit.Positive = 1.0,
    stepping: Stepping,
) -> kit.Curve:
    """Follow `(1 - x) ** power` down to `lr_min` in each cycle."""
    restarts = cycles.of_length(t_initial)
    shape = kit.Polynomial(power) if k_decay == 1 else BentPolynomial(k_decay, power)
    main = restarts.curve(lr, cycles.lr_min, shape)
    return stepping.on_the_run(warmup.join(main, prefix=warmup_prefix, length=restarts.length))


@kit.register("timm.TanhLRScheduler")
def tanh(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_initial: kit.Total[kit.Count],
    lb: float = -7.0,
    ub: float = 3.0,
    cycles: _CycleOptions,
    warmup: WarmupOptions,
    warmup_prefix: bool = False,
    stepping: Stepping,
) -> kit.Curve:
    """A falling tanh from `lb` to `ub` in each cycle."""
    kit.require(
        lb < ub,
        f"lb={kit.format_number(lb)} is not below ub={kit.format_number(ub)}. Lower it.",
        key="lb",
    )
    restarts = cycles.of_length(t_initial)
    main = restarts.curve(lr, cycles.lr_min, Tanh(lb, ub))
    curve = warmup.join(main, prefix=warmup_prefix, length=restarts.length, meets=not warmup_prefix)
    return stepping.on_the_run(curve)
