"""Mistakes that show in a curve. Each rule returns its message, with the fix, or None."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from lrplan.analysis._summary import steps_to_show
from lrplan.core import (
    BLEND,
    COOLDOWN,
    CYCLES,
    DECAY,
    FLOOR,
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

PhaseStarts = tuple[tuple[int, PhaseKind], ...]

_FALLING = (DECAY, COOLDOWN)
_JUMP = 0.1
"""A change of this share of the peak, within one step, is a jump."""
_NUMBER = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?")


class CheckedCurve:
    """A curve on its run, with the samples and phases that the rules need.

    Args:
        curve: The curve on its run.
        horizon: The length that the scheduler's own options plan for, if they name one.
        place: Writes a step for a message: as an epoch or a percentage if steps are not known.
        formula: The curve's text, if it is a formula. Its phases were only sampled within the run.
    """

    def __init__(
        self, curve: Curve, horizon: int | None, place: Callable[[int], str], formula: str | None
    ) -> None:
        self.curve = curve
        self.horizon = horizon
        self.place = place
        self.formula = formula
        self.total = curve.total
        self.warmup = curve.warmup
        self.value = curve.value
        self.steps = sample(steps_to_show(curve), curve)

    @cached_property
    def values(self) -> np.ndarray:
        return values_at(self.curve.node, self.steps)

    @cached_property
    def phases(self) -> list[tuple[PhaseKind, int, int | None]]:
        """Each phase's kind, start and end, also past the total."""
        starts = self.curve.phase_starts
        if self.formula:
            starts = self._with_formulas_end(starts)
        ends = [*(start for start, _ in starts[1:]), None]
        return [(kind, start, end) for (start, kind), end in zip(starts, ends, strict=True)]

    def _with_formulas_end(self, starts: PhaseStarts) -> PhaseStarts:
        """Let a formula's decay last until its own end, if that lies after the run."""
        for index, (start, kind) in enumerate(starts):
            if kind == DECAY and (end := self._end_of_decay(start)):
                return (*starts[: index + 1], (end, FLOOR))
        return starts

    def _end_of_decay(self, start: int) -> int | None:
        """Find the step after the run at which a formula stops falling, if it states that length.

        For example, `1 - 0.9 * step / 1000` is meant to stop at a tenth of its peak. It would reach
        0 at step 1,111, but no number in it says so, and that is not its end.
        """
        total = self.total
        if not (self.formula and total) or 4 * (hold := self._hold_at(total - 1)) > total:
            return None
        lengths = {round(float(number)) for number in _NUMBER.findall(self.formula)}
        # The decay may count from step 0 or from its own start, and be a step or two off.
        ways = product(lengths, (0, start), range(-2, 3))
        for end in sorted(origin + (length + off) * hold for length, origin, off in ways):
            if total < end < MAX_STEP - hold and self._bottoms_out(end, hold):
                low = self.value(end)
                return bisect_left(range(end), True, lo=total, key=lambda n: self.value(n) <= low)
        return None

    def _bottoms_out(self, step: int, hold: int) -> bool:
        """Return whether the rate falls until a step and no further, other than by underflow."""
        low = self.value(step)
        has_fallen = self.value(step - hold) - low > 1e-20 * self.curve.peak
        return has_fallen and self.value(step + hold) >= low

    def _hold_at(self, step: int) -> int:
        """Count the steps that share this step's rate. That is 1, or an epoch for a staircase."""
        rate = self.value(step)
        first = bisect_left(range(step), True, lo=self.warmup, key=lambda n: self.value(n) == rate)
        later = range(step, min(2 * step + 2, MAX_STEP))
        return step - first + bisect_left(later, True, key=lambda n: self.value(n) != rate)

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
    if not 0 < run.warmup < (run.total or MAX_STEP) or not (step := _step_of_jump(run)):
        return None
    before = run.value(step - 1)
    after = run.value(step)
    fix = (
        "The decay already runs under the warm-up. Start it afterwards, or shorten the warm-up."
        if after < before
        else "Let the warm-up rise all the way to the peak."
    )
    return (
        f"The rate jumps from {rate_label(before)} to {rate_label(after)} where the warm-up ends, "
        f"at {run.place(step)}. {fix}"
    )


def _step_of_jump(run: CheckedCurve) -> int | None:
    """Find the step at which the rate jumps out of the warm-up, if it does."""
    before = run.value(run.warmup - 1)
    top = run.value(run.warmup)
    held_from = bisect_left(range(run.warmup), True, key=lambda n: run.value(n) == before)
    if held_from:  # A warm-up may take one more of its own steps.
        expected = 2 * before - run.value(held_from - 1)
    else:
        expected = max(before, top) if run.warmup <= run.curve.stride else before
    if min(abs(top - expected), abs(top - before)) > _JUMP * run.curve.peak:
        return run.warmup
    if not run.formula:
        return None
    # A formula's warm-up is taken to end at its highest rate, so a drop comes one change later.
    hold = run.warmup - held_from
    step = run.warmup + hold
    drop = top - run.value(step)
    next_drop = abs(run.value(step) - run.value(step + hold))
    is_jump = drop > max(_JUMP * run.curve.peak, 3 * next_drop)
    return step if is_jump and step < (run.total or MAX_STEP) else None


def _decay_cut_short(run: CheckedCurve) -> str | None:
    if run.total is None or run.warmup >= run.total:
        return None
    final = run.value(run.total - 1)
    ends = f"The run ends at {run.place(run.total)}"
    for kind, start, end in run.phases:
        if kind == LEVEL and start > run.total + 1 and run.value(start) < final:
            return f"{ends}, before the drop at {run.place(start)}. Move the drop, or run longer."
        if kind not in _FALLING:
            continue
        if end is None and run.value(MAX_STEP) < final == run.value(min(start, run.total - 1)):
            return f"{ends}, before the rate first drops. Decay sooner, or run longer."
        if (run.curve.floor or 0) > run.curve.peak:
            return None
        if end is None or end <= run.total + 1:
            continue
        low = run.value(end - 1)
        if final - low >= 0.01 * run.curve.peak:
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


def _after_warmup(run: CheckedCurve) -> tuple[np.ndarray, np.ndarray]:
    """Return the sampled steps after the warm-up, and their values."""
    steps = run.steps[run.steps >= run.warmup]
    values = run.values[run.steps >= run.warmup]
    if run.phases[0][0] != TABLE:
        return steps, values
    # A table has no phase for its warm-up, so take the warm-up to last until the first fall.
    top = int((np.diff(values, append=values[-1]) < 0).argmax())
    return steps[top:], values[top:]


def _climbs_again(run: CheckedCurve) -> str | None:
    steps, values = _after_warmup(run)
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
    tiny = 1e-12 * run.curve.peak
    zero = run.values <= tiny
    idle = int(np.diff(run.steps)[zero[1:] & zero[:-1]].sum()) + 1
    if run.total is None or idle < max(0.02 * run.total, 3):
        return None
    # The stretch to name is the last one: a warm-up from 0 has a zero of its own.
    last = len(zero) - 1 - int(zero[::-1].argmax())
    moving = np.flatnonzero(~zero[:last])
    since = moving[-1] if len(moving) else 0

    def is_zero(steps: np.ndarray) -> np.ndarray:
        return values_at(run.curve.node, steps) <= tiny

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
    "unreadable": CheckRule("note", "a config or script could not be read"),
}
