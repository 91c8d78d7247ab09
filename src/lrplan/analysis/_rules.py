"""Mistakes that show in a curve. Each rule gives its message, with the fix, or None."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrplan.analysis._summary import steps_to_show
from lrplan.core import (
    BLEND,
    COOLDOWN,
    CYCLES,
    DECAY,
    LEVEL,
    MAX_STEP,
    TABLE,
    Curve,
    PhaseKind,
    narrow,
    rate_label,
    sample,
    values_at,
)

_FALLING = (DECAY, COOLDOWN)


class CheckedCurve:
    """A curve on its run, with what the rules ask about it.

    Args:
        curve: The curve on its run.
        horizon: The length that the scheduler's own options plan for, if they name one.
        place: Writes a step for a message: as an epoch or a percentage if steps are not known.
    """

    def __init__(self, curve: Curve, horizon: int | None, place: Callable[[int], str]) -> None:
        self.curve, self.horizon, self.place = curve, horizon, place
        self.total, self.warmup, self.value = curve.total, curve.warmup, curve.value
        self.steps = sample(steps_to_show(curve), curve)

    @cached_property
    def values(self) -> np.ndarray:
        return values_at(self.curve.node, self.steps)

    @cached_property
    def phases(self) -> list[tuple[PhaseKind, int, int | None]]:
        """Each phase's kind, start and end, also past the total."""
        starts = self.curve.phase_starts
        ends = [*(start for start, _ in starts[1:]), None]
        return [(kind, start, end) for (start, kind), end in zip(starts, ends, strict=True)]

    def share(self, value: float) -> str:
        """Write a value as a percentage of the peak."""
        return f"{value / (self.curve.peak or 1):.{0 if value > 0.1 * self.curve.peak else 1}%}"


class CheckRule(NamedTuple):
    """A rule of `check`. `blames` is a pattern for the config's key whose line is reported."""

    severity: str
    meaning: str
    blames: str = ""
    test: Callable[[CheckedCurve], str | None] | None = None


def _warmup_too_long(run: CheckedCurve) -> str | None:
    if run.total is None or run.warmup < run.total:
        return None
    return (
        f"The warm-up lasts until {run.place(run.warmup)}, "
        f"but the run ends at {run.place(run.total)}, "
        f"with the rate at {run.share(run.value(run.total - 1))} of the peak. Shorten the warm-up."
    )


def _warmup_jump(run: CheckedCurve) -> str | None:
    if not 0 < run.warmup < (run.total or MAX_STEP):
        return None
    before, after = run.value(run.warmup - 1), run.value(run.warmup)
    held_from = bisect_left(range(run.warmup), True, key=lambda n: run.value(n) == before)
    if held_from:  # A warm-up may take one more of its own steps.
        expected = 2 * before - run.value(held_from - 1)
    else:
        expected = max(before, after) if run.warmup <= run.curve.stride else before
    if min(abs(after - expected), abs(after - before)) <= 0.1 * run.curve.peak:
        return None
    fix = (
        "The decay already runs under the warm-up. Start it afterwards, or shorten the warm-up."
        if after < before
        else "Let the warm-up rise all the way to the peak."
    )
    return (
        f"The rate jumps from {rate_label(before)} to {rate_label(after)} where the warm-up ends, "
        f"at {run.place(run.warmup)}. {fix}"
    )


def _decay_cut_short(run: CheckedCurve) -> str | None:
    if run.total is None or run.warmup >= run.total:
        return None
    final, ends = run.value(run.total - 1), f"The run ends at {run.place(run.total)}"
    for kind, start, end in run.phases:
        if kind == LEVEL and start > run.total + 1 and run.value(start) < final:
            return f"{ends}, before the drop at {run.place(start)}. Move the drop, or run longer."
        if kind not in _FALLING:
            continue
        if end is None and run.value(MAX_STEP) < final == run.value(min(start, run.total - 1)):
            return f"{ends}, before the rate first drops. Decay sooner, or run longer."
        if (run.curve.floor or 0) > run.curve.peak:
            return None
        if (
            end
            and end > run.total + 1
            and final - (low := run.value(end - 1)) >= 0.01 * run.curve.peak
        ):
            return (
                f"{ends}, but the decay only at {run.place(end)}. "
                f"The last rate is {run.share(final)} "
                f"of the peak, where the decay would reach {run.share(low)}. "
                "Make the lengths agree."
            )
    return None


def _flat_decay(run: CheckedCurve) -> str | None:
    levels = run.phases[-1][0] == LEVEL
    if (floor := run.curve.floor or 0) > run.curve.peak and not levels:
        return (
            f"The floor of {rate_label(floor)} is above the peak of "
            f"{rate_label(run.curve.peak)}, so "
            "the rate rises where it should decay. Lower the floor."
        )
    for kind, start, end in run.phases:
        if kind in _FALLING and end and end > start + 1 and run.curve.floor == run.curve.peak > 0:
            return (
                f"The floor equals the peak of {rate_label(run.curve.peak)}, so the rate never "
                "decays. Lower the floor, or choose a constant schedule."
            )
    return None


def _climbs_again(run: CheckedCurve) -> str | None:
    steps, values = run.steps[run.steps >= run.warmup], run.values[run.steps >= run.warmup]
    if run.phases[0][0] == TABLE:  # It has no phase for its warm-up.
        top = int((np.diff(values, append=values[-1]) < 0).argmax())
        steps, values = steps[top:], values[top:]
    lowest = np.minimum.accumulate(values)
    if run.total is None or not (climbed := values - lowest > 0.01 * run.curve.peak).any():
        return None
    i = int(climbed.argmax())
    kind, start, _ = [phase for phase in run.phases if phase[1] <= steps[i]][-1]
    overrun = run.horizon is not None and steps[i] >= run.horizon
    rises_to_its_peak = lowest[i] == values[0] and values.max() <= 1.01 * run.curve.peak
    meant = kind in (BLEND, CYCLES) or rises_to_its_peak
    floored = (run.curve.floor or 0) > run.curve.peak and kind != LEVEL
    if floored or (meant and not overrun):
        return None
    turn = start if kind not in (*_FALLING, TABLE) else int(steps[values[:i].argmin()])
    return (
        f"From {run.place(turn)} the rate climbs again, "
        f"to {run.share(values[i:].max())} of the peak. "
        "If that is not meant, make the decay as long as the run, and its factor less than 1."
    )


def _zero_rate(run: CheckedCurve) -> str | None:
    def is_zero(steps: np.ndarray) -> np.ndarray:
        return values_at(run.curve.node, steps) <= 1e-12 * run.curve.peak

    zero = is_zero(run.steps)
    idle = int(np.diff(run.steps)[zero[1:] & zero[:-1]].sum()) + 1
    if run.total is None or idle < max(0.02 * run.total, 3):
        return None
    # The stretch to name is the last one: a warm-up from 0 has a zero of its own.
    last = len(zero) - 1 - int(zero[::-1].argmax())
    moving = np.flatnonzero(~zero[:last])
    since = moving[-1] if len(moving) else 0
    first = narrow(run.steps[since:], zero[since:], is_zero) or 0
    fix = "End the run there, or lengthen the decay." if first else "Start from a rate above 0."
    return f"The rate is 0 for {idle / run.total:.0%} of the run, from {run.place(first)}. {fix}"


_WARMUP, _FLOOR = "warm", r"min_?lr|lr_?min|end|floor|alpha|final"
_LENGTH = r"^(?!.*(warm|hold)).*(t_max|steps|iter|update|epoch|duration|tokens)"

RULES = {
    "warmup-too-long": CheckRule("error", "the warm-up fills the run", _WARMUP, _warmup_too_long),
    "warmup-jump": CheckRule(
        "warning", "the rate jumps where the warm-up ends", _WARMUP, _warmup_jump
    ),
    "decay-cut-short": CheckRule(
        "warning", "the run ends before its decay", _LENGTH, _decay_cut_short
    ),
    "flat-decay": CheckRule("warning", "a floor is at the peak, or above", _FLOOR, _flat_decay),
    "climbs-again": CheckRule(
        "warning", "the rate climbs again in the run", _LENGTH, _climbs_again
    ),
    "zero-rate": CheckRule("warning", "a long stretch runs at rate 0", _LENGTH, _zero_rate),
    # The rest are found while reading.
    "warmup-ignored": CheckRule("warning", "a warm-up is given but not used"),
    "no-effect": CheckRule("warning", "an option has no effect"),
    "misspelt": CheckRule("warning", "a key is nearly the name of an option"),
    "suspect-value": CheckRule("warning", "a value is unlikely to be what was meant"),
    "suspect-merge": CheckRule("note", "a named config inherits from an unlikely one"),
    "refused": CheckRule("error", "the trainer would refuse the options"),
    "invalid": CheckRule("error", "no schedule can be built from the options"),
    "unreadable": CheckRule("note", "a config needs more to be read"),
}
