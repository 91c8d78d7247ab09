"""The options that timm's schedulers share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from lrplan.libraries import kit


@dataclass(frozen=True, kw_only=True)
class WarmupOptions(kit.SharedOptions):
    """A linear warm-up, which every class has."""

    warmup_t: kit.Steps = 0
    warmup_lr_init: kit.Rate = 0.0

    def join(
        self, main: kit.Curve, *, prefix: bool, length: int | None = None, meets: bool = False
    ) -> kit.Curve:
        """Add the warm-up. It delays the main curve if `prefix`, and else replaces its start.

        The warm-up rises towards the peak. If `meets`, it rises towards the value that the main
        curve has when the warm-up ends.
        """
        steps = self.warmup_t
        start = self.warmup_lr_init
        lr = main.peak
        delay = steps if prefix else 0
        moved = main.after(delay)
        joined = moved.value(steps)
        first: kit.Piece = kit.WARMUP, steps, kit.Ramp(start, joined if meets else lr, steps)
        if not steps and joined != lr:  # The constructor leaves `lr` in the optimizer.
            first = main.phase_starts[0][1], 1, kit.Const(lr)
        horizon = kit.first_length(length and length + delay)
        curve = kit.join_phases(
            first, (None, None, moved), peak=lr, floor=main.floor, horizon=horizon
        )
        return curve.derived_from(main).with_notes(
            steps
            and not prefix
            and not math.isclose(joined, lr)
            and f"The warm-up does not delay the decay, which has reached {joined:.4g} when it "
            "ends. warmup_prefix=True would delay it.",
            steps and start > lr and "The warm-up starts above lr and slopes downwards.",
        )


@dataclass(frozen=True, kw_only=True)
class Stepping(kit.SharedOptions):
    """The options of timm's base class: whether it counts epochs, and its random noise."""

    span: kit.Span
    t_in_epochs: bool = True
    noise_range_t: Any = None
    noise_pct: float = 0.67
    noise_std: float = 1.0
    noise_seed: int | None = 42
    initialize: bool = True

    def on_the_run(self, curve: kit.Curve) -> kit.Curve:
        """Turn a curve that counts timm's `t`, which may be epochs, into one of updates."""
        curve = curve.with_notes(
            self.noise_range_t is not None
            and "timm multiplies the rate by random noise within noise_range_t. "
            "This is the curve without the noise."
        )
        return kit.in_epochs(curve, self.span, math.floor) if self.t_in_epochs else curve
