"""Lowering any schedule when a metric stalls."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

from lrplan.core._arguments import level, level_of, one_of, rate, require_share
from lrplan.core._diagnostics import ScheduleError, bad_value, brief
from lrplan.core._numbers import count
from lrplan.core._phases import COOLDOWN
from lrplan.core._schedule import Schedule, curve_of


class Plateau:
    """A factor on a schedule that falls when a metric stops improving.

    Pass it to an adapter, or call `observe` and `value` from your own loop. Metrics seen during
    the warm-up, up to and including its last update, are ignored.

    Args:
        mode: `"min"` if a lower metric is better, `"max"` if a higher one is.
        factor: What each cut multiplies by.
        patience: How many metrics in a row may fail to improve without a cut.
        threshold: The share of the best metric by which a new one has to be better.
        cooldown: How many metrics after a cut do not count against the patience.
        floor: The value, or percentage of the peak, that cuts do not go below. The schedule's
            own lower values are left alone.

    >>> s, plateau = lp.constant(1.0), lp.Plateau(factor=0.5, patience=1)
    >>> [plateau.observe(loss, s, step) for step, loss in enumerate([3.0, 2.0, 2.0, 2.0])]
    [False, False, False, True]
    >>> plateau.value(s, 4)
    0.5
    """

    def __init__(
        self,
        *,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        cooldown: int = 0,
        floor: float | str = 0,
    ) -> None:
        self.mode: str = one_of("min", "max")("mode", mode)
        self.factor = rate("factor", factor)
        self.patience = count("patience", patience, least=0)
        self.threshold = rate("threshold", threshold)
        self.cooldown = count("cooldown", cooldown, least=0)
        self.floor = level("floor", floor)
        if self.factor >= 1:
            raise bad_value("factor", factor, "would not lower the rate. Use one below 1.")
        self._scale = 1.0
        self._best: float | None = None
        self._stalled = 0
        self._resting = 0

    @property
    def scale(self) -> float:
        """The product of the cuts so far."""
        return self._scale

    def observe(self, metric: float, schedule: Schedule, step: int) -> bool:
        """Record a metric measured after `step` updates, and return whether it caused a cut.

        A metric that is not finite counts as no improvement.
        """
        metric = as_metric(metric)
        warmup = curve_of(schedule).warmup
        if warmup and step <= warmup:
            return False
        if math.isfinite(metric) and (self._best is None or self._improves(metric, self._best)):
            self._best = metric
            self._stalled = 0
        else:
            self._stalled += 1
        if self._resting:
            self._resting -= 1
            self._stalled = 0
        if self._stalled <= self.patience:
            return False
        self._resting = self.cooldown
        self._stalled = 0
        if not self._worth_cutting(schedule, step):
            return False
        self._scale *= self.factor
        return True

    def value(self, schedule: Schedule, step: int) -> float:
        """Return the schedule's value at a step, after the cuts so far."""
        planned = schedule(step)
        if self._scale == 1:
            return planned
        return float(lowered(schedule, planned, self._scale, self.floor, min, max))

    def _improves(self, metric: float, best: float) -> bool:
        margin = self._margin(best)
        return metric < best * (1 - margin) if self.mode == "min" else metric > best * (1 + margin)

    def _margin(self, best: float) -> float:
        return math.copysign(self.threshold, best)  # A negative metric must improve too.

    def _worth_cutting(self, schedule: Schedule, step: int) -> bool:
        return schedule.peak * self._scale > floor_of(schedule, self.floor)

    def state_dict(self) -> dict[str, Any]:
        """Return what has been observed so far, in built-in types, without the settings."""
        return {
            "scale": self._scale,
            "best": self._best,
            "stalled": self._stalled,
            "resting": self._resting,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`."""
        match state:
            case {
                "scale": float(scale),
                "best": float() | None as best,
                "stalled": int(stalled),
                "resting": int(resting),
            } if 0 <= scale <= 1 and min(stalled, resting) >= 0 and math.isfinite(best or 0):
                self._scale = scale
                self._best = best
                self._stalled = stalled
                self._resting = resting
            case _:
                raise ScheduleError(f"{brief(state)} is not the state of a Plateau.")

    def __repr__(self) -> str:
        names = ("mode", "factor", "patience", "threshold", "cooldown", "floor")
        return f"Plateau({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def lowered(
    schedule: Schedule, planned: Any, scale: Any, floor: float | str, minimum: Any, maximum: Any
) -> Any:
    """Apply the cuts to a planned value, with any framework's `minimum` and `maximum`."""
    low = floor_of(schedule, floor)
    phases = curve_of(schedule).phase_starts[-2:]
    # A cooldown takes the floor down with it, or the rate would stay there until the last steps.
    cooled = [schedule(start) for start, kind in phases if kind == COOLDOWN]
    share = low / max([low, *cooled]) if low else 1.0
    return maximum(planned * scale, minimum(planned * share, low))


def floor_of(schedule: Schedule, floor: float | str) -> float:
    """Resolve a plateau's floor, whose percentage is of the peak that the run began with."""
    curve = curve_of(schedule)
    if curve.relative:
        require_share("floor", floor)
    return level_of(curve.first_peak or curve.peak, floor)


def as_plateau(value: Any) -> Plateau:
    """Accept a plateau, and return a copy, so that the user's own is not changed."""
    if not isinstance(value, Plateau):
        raise bad_value("plateau", value, "is not a Plateau. Pass lrplan.Plateau(...).")
    return copy.copy(value)


def as_metric(value: Any) -> float:
    """Accept one number, also as a tensor."""
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise bad_value("metric", value, "is not a number. Pass a single one.") from None
