"""The two types that follow a metric. Each returns a constant curve with a `Plateau`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from lrplan.libraries import kit
from lrplan.libraries.transformers._schedulers import Arguments

_FIX = "Remove the warm-up, or choose another type."


@kit.register("transformers.reduce_lr_on_plateau")
def reduce_lr_on_plateau(
    span: kit.Span, *, args: Arguments, plateau: kit.PlateauOptions
) -> kit.Curve:
    """The same as torch's `ReduceLROnPlateau`."""
    return args.without_warmup(plateau.curve(args.lr), "reduce_lr_on_plateau", _FIX)


@kit.register("transformers.greedy")
def greedy(
    span: kit.Span,
    *,
    args: Arguments,
    mode: kit.Mode = "min",
    factor: kit.Positive = 0.95,
    patience: kit.Steps = 10,
    threshold: kit.Rate = 1e-6,
    threshold_mode: kit.ThresholdMode = "abs",
    cooldown: kit.Steps = 0,
    warmup: kit.Steps = 0,
    min_lr: kit.GroupRate = 1e-3,
    max_lr: kit.GroupRate = 1.0,
    eps: kit.Rate = 1e-8,
    verbose: bool = False,
    smooth: bool = False,
    window_size: kit.Count = 50,
    reset_start: int = 500,
) -> kit.Curve:
    """Multiply the rate by `factor` when the metric stalls, and divide while it improves."""
    kit.require(
        factor < 1, f"factor={kit.format_number(factor)} is not below 1. Lower it.", key="factor"
    )
    plateau = partial(
        Greedy,
        mode=mode,
        factor=factor,
        patience=patience,
        threshold=threshold,
        threshold_mode=threshold_mode,
        cooldown=cooldown,
        floor=min_lr,
        eps=eps,
        ceiling=max_lr,
        pause=warmup,
        window=window_size if smooth else 1,
        reset_after=reset_start,
    )
    curve = kit.join_phases(
        (kit.STABLE, None, kit.Const(args.lr)), peak=args.lr, plateau=plateau
    ).with_notes(
        "This is the rate at the start. Validation results move it both up and down.",
        min_lr >= args.lr
        and f"min_lr={kit.format_number(min_lr)} is not below lr, so the rate can only rise.",
    )
    return args.without_warmup(curve, "greedy", _FIX)


class Greedy(kit.TorchPlateau):
    """A plateau whose factor also rises, up to `ceiling`, after a streak of better metrics.

    It skips `pause` metrics after a rise, judges the mean of the last `window` metrics, and starts
    afresh after `reset_after` cuts that end at the floor.
    """

    def __init__(
        self, *, ceiling: float, pause: int, window: int, reset_after: int, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.ceiling = ceiling
        self.pause = pause
        self.window = window
        self.reset_after = reset_after
        self._reset()

    def _reset(self) -> None:
        self._scale = 1.0
        self._best = None
        self._stalled = self._resting = self._streak = self._bottomed = 0
        self._recent: tuple[float, ...] = ()

    def observe(self, metric: float, schedule: kit.Schedule, step: int) -> bool:
        """Record a metric, and return whether the rate fell. NaN and infinity count as bad."""
        metric = kit.as_metric(metric)
        before = self._scale
        if finite := math.isfinite(metric):
            self._recent = (*self._recent, metric)[-self.window :]
            metric = sum(self._recent) / len(self._recent)
        if self._resting:
            self._resting -= 1
            return False
        if finite and (self._best is None or self._improves(metric, self._best)):
            self._best = metric
            self._stalled = 0
            self._streak += 1
        else:
            self._stalled += 1
            self._streak = 0
        if self._streak > self.patience:
            self._raise(self.value(schedule, step))
        elif self._stalled > self.patience:
            self._cut(self.value(schedule, step))
        return self._scale < before

    def _raise(self, rate: float) -> None:
        if rate and (higher := min(rate / self.factor, self.ceiling)) - rate > self.eps:
            self._scale *= higher / rate
        self._resting = self.pause
        self._streak = self._bottomed = 0

    def _cut(self, rate: float) -> None:
        floor = float(self.floor)
        if rate - (lower := max(rate * self.factor, floor)) > self.eps:
            self._scale = self._scale * lower / rate
            rate = lower
        if rate <= floor * (1 + 1e-12):  # The rate is a product here, which may miss the floor.
            self._bottomed += 1
            if self._bottomed >= self.reset_after:
                self._reset()
        self._resting = self.cooldown
        self._stalled = 0

    def state_dict(self) -> dict[str, Any]:
        more = {"streak": self._streak, "bottomed": self._bottomed, "recent": list(self._recent)}
        return super().state_dict() | more

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        match state:
            case {
                "scale": float(scale),
                "streak": int(streak),
                "bottomed": int(bottomed),
                "recent": list(recent),
            } if 0 <= scale < math.inf and all(isinstance(metric, float) for metric in recent):
                super().load_state_dict({**state, "scale": 1.0})
                self._scale = scale
                self._streak = streak
                self._bottomed = bottomed
                self._recent = tuple(recent)
            case _:
                raise kit.ScheduleError(
                    f"{kit.brief(state)} is not the state of transformers.greedy."
                )
