"""The two classes that replace the optimizer's rate by their own, and may cycle its momentum."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any

from lrplan.libraries import kit
from lrplan.libraries.torch._annealing import STRATEGIES, Strategy
from lrplan.libraries.torch._base import AbsoluteScheduler

_MOMENTUM = "torch also cycles the momentum, which this curve leaves out."


@dataclass(frozen=True)
class CyclicLR(AbsoluteScheduler):
    """Triangles from `base_lr` up to `max_lr`, whose height may shrink."""

    base_lr: kit.GroupRate
    max_lr: kit.GroupRate
    step_size_up: kit.FractionalSteps = 2000
    step_size_down: kit.FractionalSteps | None = None
    mode: Annotated[str, kit.one_of("triangular", "triangular2", "exp_range")] = "triangular"
    gamma: kit.Rate = 1.0
    scale_fn: Any = None
    scale_mode: str = "cycle"
    cycle_momentum: bool = True
    base_momentum: Any = 0.8
    max_momentum: Any = 0.9

    def __post_init__(self) -> None:
        kit.require(
            self.step_size_up, "step_size_up=0 divides by zero. Raise it.", key="step_size_up"
        )
        message = "scale_fn is code, which is never run. Use lrplan.adapters.torch.capture."
        kit.require(self.scale_fn is None, message, key="scale_fn")

    @property
    def own_rate(self) -> float:
        return self.base_lr

    def construct(self, rate: float, base: float) -> float:
        return base  # The constructor steps before it has put `base_lr` in place of `initial_lr`.

    def curve(self, base: float) -> kit.Curve:
        up = self.step_size_up
        down = up if self.step_size_down is None else self.step_size_down
        height = _triangles(up, down, 0.5 if self.mode == "triangular2" else 1.0)
        tips = kit.Geometric(
            self.max_lr - self.base_lr, self.gamma if self.mode == "exp_range" else 1
        )
        node = kit.Combine("+", kit.Const(self.base_lr), kit.Combine("*", tips, height))
        if self.max_lr < self.base_lr:  # Growing triangles that point down would pass 0.
            node = kit.Combine("max", node, kit.Const(0.0))
        period = kit.as_written(up) + kit.as_written(down)
        marks = sorted({*kit.cycle_starts(period), *kit.cycle_starts(period, up)})
        peak = max(self.base_lr, self.max_lr)
        preview = math.ceil(4 * period)
        return kit.Curve(
            node, peak, ((0, kit.CYCLES),), tuple(marks), preview_steps=preview
        ).with_notes(
            self.cycle_momentum and _MOMENTUM,
            self.max_lr == self.base_lr
            and kit.mistake(
                "flat-decay", "max_lr", "max_lr equals base_lr, so nothing cycles. Raise it."
            ),
            self.gamma != 1
            and self.mode != "exp_range"
            and kit.mistake(
                "no-effect",
                "gamma",
                f'gamma has no effect with mode="{self.mode}". Remove it, or use "exp_range".',
            ),
        )


def _triangles(up: float, down: float, shrink: float) -> kit.Node:
    if isinstance(up, int) and isinstance(down, int):
        sides = kit.Chain((0, up), (kit.Ramp(0.0, 1.0, up), kit.Ramp(1.0, 0.0, down).after(up)))
        return kit.Repeat(sides, kit.Every(up + down), shrink)
    # The tip lies between steps, where two lines cross.
    tip: kit.Node = kit.Ramp(0.0, 1 + down / up, 1)
    if down:
        tip = kit.Combine("min", tip, kit.Ramp(1 + up / down, 0.0, 1))
    return kit.Stretch(
        kit.Repeat(tip, kit.Every(1), shrink), 1 / (kit.as_written(up) + kit.as_written(down))
    )


@dataclass(frozen=True)
class OneCycleLR(AbsoluteScheduler):
    """Up from `max_lr / div_factor` to `max_lr`, then down to `final_div_factor` times less."""

    SHARED = ("max_lr", "div_factor", "final_div_factor")

    max_lr: kit.GroupRate
    total_steps: kit.Total[kit.Count] | None = None
    epochs: int | None = None
    steps_per_epoch: int | None = None
    pct_start: kit.Rate = 0.3
    anneal_strategy: Strategy = "cos"
    cycle_momentum: bool = True
    base_momentum: Any = 0.85
    max_momentum: Any = 0.95
    div_factor: kit.Positive = 25.0
    final_div_factor: kit.Positive = 1e4
    three_phase: bool = False

    def __post_init__(self) -> None:
        message = "OneCycleLR needs total_steps, or epochs and steps_per_epoch, above 0."
        kit.require(self._total > 0, message)
        share = f"pct_start={kit.format_number(self.pct_start)}"
        kit.require(self.pct_start <= 1, f"{share} is not in [0, 1].")
        message = f"{share} puts the peak on step 0, where torch divides by zero. Change it."
        kit.require(self.pct_start * self._total != 1, message)

    @property
    def _total(self) -> int:
        return self.total_steps or max(0, self.epochs or 0) * (self.steps_per_epoch or 0)

    @property
    def own_rate(self) -> float:
        return self.max_lr / self.div_factor

    def curve(self, base: float) -> kit.Curve:
        total = self._total
        shape = STRATEGIES[self.anneal_strategy]
        floor = self.own_rate / self.final_div_factor
        turns = [(kit.WARMUP, self.pct_start * total - 1, self.max_lr)]
        if self.three_phase:
            turns += [(kit.DECAY, 2 * self.pct_start * total - 2, self.own_rate)]
        pieces: list[kit.Piece] = []
        origin, start = 0.0, self.own_rate
        for name, turn, end in turns:
            ramp = kit.shift_node(kit.Ramp(start, end, turn - origin, shape), origin)
            pieces += [(name, math.ceil(turn), ramp), (kit.DECAY, math.floor(turn) + 1, ramp)]
            origin, start = turn, end
        steps = total - 1 - origin
        pieces += [
            (kit.DECAY, total, kit.shift_node(kit.Ramp(start, floor, steps, shape), origin)),
            (kit.FLOOR, total + 1, kit.Const(self._overshoot(start, floor, steps))),
        ]
        pieces = [(name, min(end or 0, total + 1), node) for name, end, node in pieces]
        curve = kit.join_phases(
            *pieces, (kit.FLOOR, None, kit.Const(floor)), peak=self.max_lr, floor=floor
        )
        return curve.replace(horizon=kit.first_length(total)).with_notes(
            "torch raises an error when it is stepped past total_steps. "
            "Here the rate then stays at its floor.",
            self.cycle_momentum and _MOMENTUM,
            self.total_steps
            and self.epochs
            and self.total_steps != self.epochs * (self.steps_per_epoch or 0)
            and kit.mistake(
                "no-effect", "epochs", "epochs has no effect beside total_steps. Keep one."
            ),
        )

    def _overshoot(self, start: float, end: float, steps: float) -> float:
        """Return torch's rate at `total_steps`, one step past the end, unless it is negative."""
        if not steps:
            return end
        left = (1 - math.cos(math.pi / steps)) / 2 if self.anneal_strategy == "cos" else -1 / steps
        rate = end + (start - end) * left
        return rate if rate >= 0 else end
