"""A curve in the terms of OneFlow's own schedulers, which `nn.Graph` evaluates natively."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lrplan.core import (
    MAX_STEP,
    Chain,
    Combine,
    Const,
    Cosine,
    Every,
    Exponential,
    Geometric,
    Linear,
    Node,
    Polynomial,
    Ramp,
    Repeat,
    Schedule,
    ScheduleError,
    Shift,
    Stretch,
    Table,
    Widening,
    brief,
    curve_of,
    value_at,
)
from lrplan.libraries import cosine_wave

Form = dict[str, Any]
"""A `LearningRateDecayConf` message, as a dict."""


class _InexpressibleError(Exception):
    """OneFlow has no such curve. Out-of-range numbers would abort the whole process there."""


def native_form(schedule: Schedule, ratio: float, base: float) -> Form:
    """Describe `ratio * schedule` for a group whose `initial_lr` is `base`."""
    if not ratio * schedule.peak:
        return _line(0.0, 0.0, 1)
    try:
        return _Describer(base / ratio, base).form(curve_of(schedule).node)
    except _InexpressibleError:
        raise ScheduleError(
            f"nn.Graph runs only OneFlow's own curves, which cannot give {brief(schedule, 200)}. "
            "They have lines and drops, and cosine, polynomial or exponential decay from the "
            "peak. Use those, or train in eager mode."
        ) from None


@dataclass(frozen=True)
class _Describer:
    peak: float
    """The curve's value that stands for the group's base rate."""
    base: float

    def form(self, node: Node) -> Form:
        match node:
            case Const(value):
                return _line(self._share(value), self._share(value), 1)
            case Ramp(start, end, length) if start == end or length <= 0:
                return self.form(Const(end))
            case Ramp(length=length) if length % 1 == 0:
                return self._ramp(node)
            case Geometric(value, factor, every) if every % 1 == 0 and 0 < factor <= 1:
                return self._fall(value, "exponential", decay_batches=int(every), decay_rate=factor)
            case Table(values, tuple(starts)):
                return self.form(Chain(starts, tuple(map(Const, values))))
            case Chain(starts, parts):
                return _sequence([self.form(part) for part in parts], starts[1:], restart=False)
            case Shift(inner, by) if by > 0:
                return _sequence([_line(0.0, 0.0, 1), self.form(inner)], [by], restart=True)
            case Combine():
                return self._combination(node)
        return self._cycles(node)

    def _ramp(self, ramp: Ramp) -> Form:
        start, end, steps = ramp.start, ramp.end, int(ramp.length)
        match ramp.shape:
            case Linear():
                return _line(self._share(start), self._share(end), steps)
            case Cosine():
                return self._fall(start, "cosine", decay_batches=steps, alpha=self._share(end))
            case Polynomial(power):
                low = self._share(end) * self.base
                return self._fall(
                    start, "polynomial", decay_batches=steps, end_learning_rate=low, power=power
                )
            case Exponential():
                return self.form(
                    Chain((0, steps), (Geometric(start, end / start, steps), Const(end)))
                )
        raise _InexpressibleError

    def _combination(self, node: Combine) -> Form:
        match node:
            case Combine("*", inner, Const(by)) if by:
                return _Describer(self.peak / by, self.base).form(inner)
            case Combine("max", Shift(inner, by), Const() as floor):
                return self.form(Shift(Combine("max", inner, floor), by))
            case Combine("max", Geometric() | Repeat(Const()) as falling, Const(low)):
                form, steps = self.form(falling), range(MAX_STEP)
                reached = bisect_left(steps, True, key=lambda n: value_at(falling, n) < low)
                return _sequence([form, self.form(Const(low))], [reached], restart=False)
        raise _InexpressibleError

    def _cycles(self, node: Node) -> Form:
        match node:
            case Repeat(Const(value), Every(period), shrink) if period % 1 == 0 and shrink <= 1:
                return self._fall(value, "step", step_size=int(period), gamma=shrink)
            case Repeat(Chain(parts=(Ramp(shape=Polynomial()) as ramp, Const())), Widening()):
                return {"polynomial_conf": self.form(ramp)["polynomial_conf"] | {"cycle": True}}
            case Repeat(
                Chain(parts=(Ramp(high, low, steps, Cosine()), Const())), Every(period)
            ) if period == steps == int(steps) and (node.shrink == 1 or not low):
                return self._fall(
                    high,
                    "cosine_annealing_warm_restarts",
                    t_initial=int(steps),
                    t_mult=1,
                    eta_min=self._share(low) * self.base,
                    decay_rate=node.shrink,
                    restart_limit=0,
                )
            case Stretch(Repeat(Chain(parts=(Ramp(high, low), _))), speed) if (
                speed.numerator == 1 and node == cosine_wave(high, low, speed)
            ):
                low = self._share(low) * self.base
                return self._fall(high, "cosine_annealing", t_max=speed.denominator, eta_min=low)
        raise _InexpressibleError

    def _fall(self, start: float, kind: str, **fields: float) -> Form:
        """Describe a curve that can start only from the base rate."""
        if not math.isclose(start, self.peak):
            raise _InexpressibleError
        return {f"{kind}_conf": fields}

    def _share(self, value: float) -> float:
        if not self.peak or (value > self.peak and not math.isclose(value, self.peak)):
            raise _InexpressibleError
        return min(value / self.peak, 1.0)


def _line(start: float, end: float, steps: int) -> Form:
    return {"linear_lr_conf": {"start_factor": start, "end_factor": end, "total_iters": steps}}


def _sequence(forms: list[Form], milestones: Sequence[int], *, restart: bool) -> Form:
    return {
        "sequential_scheduler_conf": {
            "schedulers": forms,
            "milestones": list(milestones),
            "interval_rescaling": [int(restart)] * len(milestones),
        }
    }
