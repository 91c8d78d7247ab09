"""From the loops around an update to the number of that update, and to the length of the run."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import Any

from lrplan.configs import (
    COUNTER,
    STEPS_PER_EPOCH,
    Counter,
    Formula,
    Script,
    Site,
    Stop,
    Unknown,
    is_number,
)
from lrplan.libraries import kit

_LONGEST_RUN = 10**12
_MADE_UP_EPOCHS = (1000, 9973)
"""Lengths to try, where an epoch's own is not known."""


def _parsed(text: str, steps_per_epoch: int) -> kit.Node:
    """Parse a formula. One that has other names than `step` and `steps_per_epoch` is 0."""
    try:
        return kit.Expression(
            kit.formula_text("formula", text), (("steps_per_epoch", steps_per_epoch),)
        )
    except kit.ScheduleError:
        return kit.Const(0.0)


def in_epochs(value: Any) -> float | None:
    """Tell how many epochs a number of steps is, if it is a multiple of their unknown length."""
    if not isinstance(value, Formula) or COUNTER.search(value.text):
        return None
    shares = {kit.value_at(_parsed(value.text, steps), 0) / steps for steps in _MADE_UP_EPOCHS}
    return shares.pop() or None if len(shares) == 1 else None


class UpdateClock:
    """The loops around an optimizer's update: one over the steps, or one over epochs around that.

    Attributes:
        counters: Each counter of the script, in terms of `step`.
        epoch: The updates in an epoch, if there are two loops: a number, a formula or unknown.
    """

    def __init__(self, script: Script, update: Site) -> None:
        self._script, self._update = script, update
        loops, batches = update.loops, script.state.accumulation
        self.counters: dict[str, str] = {}
        self.epoch: Any = loops[1].length if len(loops) == 2 else None
        is_each_pass = not any(isinstance(each, Formula) for each in update.conditions)
        by_batch = "accumulate(" in script.text or any(each.over_data for each in loops)
        self.counts_updates = is_each_pass and (batches == 1 or not by_batch)
        """Whether the innermost loop makes one update in each pass."""
        if not self.counts_updates:
            self.epoch = script.state.steps_per_epoch if self.epoch is not None else None
        size = self.epoch.text if isinstance(self.epoch, Formula) else self.epoch
        lines = tuple(each.line for each in loops)
        passes = {lines: "step"} if self.counts_updates and len(loops) <= 2 else {}
        if is_number(size) or isinstance(size, str):
            passes[lines[:1]] = f"(step // {size})"
            passes |= {lines[1:]: f"(step % {size})"} if self.counts_updates else {}
        named = [*((each.counter, (each.line,)) for each in loops), *script.events(Counter)]
        self.counters = {name: passes[at] for name, at in named if at in passes}

    def in_steps(self, value: Any) -> Any:
        """Write a value as a formula of `step`."""
        if not isinstance(value, Formula):
            return (
                value
                if is_number(value) or isinstance(value, Unknown)
                else Unknown("it is no number")
            )
        text = COUNTER.sub(lambda match: self.counters.get(match[0], match[0]), value.text)
        if not COUNTER.search(text):
            return text
        if isinstance(self.epoch, Unknown):
            return self.epoch
        return Unknown(f"the loops around line {self._update.line} do not count updates")

    def run(self) -> dict[str, Any]:
        """Give what is known of the run: its `steps` or its `epochs`, and `steps_per_epoch`."""
        loops = self._update.loops
        steps, epochs = self._ends(len(loops)), self._ends(1) if len(loops) == 2 else []
        passes = loops[0].length if len(loops) <= 2 else None
        if len(loops) == 2 and (is_number(self.epoch) or self.epoch == STEPS_PER_EPOCH):
            epochs += [passes] if is_number(passes) else []
        elif (
            len(loops) == 1 and self.counts_updates and not loops[0].over_data
        ):  # Data may not end.
            steps += [passes] if is_number(passes) else []
            epochs += filter(None, [in_epochs(passes)])
        run = {"steps_per_epoch": self.epoch} if is_number(self.epoch) else {}
        if unknown := next((end for end in (*steps, *epochs) if isinstance(end, Unknown)), None):
            return {"steps": unknown}
        if steps and epochs and run and self._goes_on():
            steps = [min(steps) + max(0, min(epochs) - math.ceil(min(steps) / self.epoch))]
        if steps:
            run["steps"] = min(steps + [each * self.epoch for each in epochs if run])
        elif epochs:
            run["epochs"] = min(epochs)
        return {key: value for key, value in run.items() if value > 0}

    def _goes_on(self) -> bool:
        """Tell whether only the inner loop is left, so that each later epoch makes one update."""
        loops, order = self._update.loops, self._update.order
        stops = [stop for stop in self._script.events(Stop) if stop.site.loops[:1] == loops[:1]]
        return all(site.loops == loops and site.order > order and not ends for site, ends in stops)

    def _ends(self, depth: int) -> list[Any]:
        """List the updates, or at depth 1 of 2 the epochs, after which a condition ends a loop."""
        loops = self._update.loops
        ends: list[Any] = []
        for site, _ in self._script.events(Stop):
            own = [each for each in site.conditions if each not in self._update.conditions]
            if site.loops != loops[:depth] or not all(isinstance(each, Formula) for each in own):
                continue  # One that depends on the loss, say, is no part of the plan.
            test = " and ".join(getattr(each, "text", "") for each in own) or "1"
            text = self.in_steps(Formula(test.replace(" == ", " >= ")))
            is_monotonic = isinstance(text, str) and "%" not in text
            # Where an epoch's length is not known, the end must not depend on it.
            sizes = [self.epoch] if is_number(self.epoch) else _MADE_UP_EPOCHS
            firsts = {
                _first(text, size if depth < len(loops) else 1, size)
                for size in (sizes if is_monotonic else ())
            }
            if len(firsts) == 1:
                after = site.order > self._update.order
                ends += [first + after for first in firsts if first is not None]
            elif not is_monotonic or "steps_per_epoch" not in test:
                cause = f"line {site.line} leaves a loop, at steps that are not followed"
                ends.append(Unknown(cause))
        return ends


def _first(test: str, stride: int, steps_per_epoch: int) -> int | None:
    """Count the strides before a condition on the step first holds. None if it never does."""
    condition = _parsed(test, steps_per_epoch)

    def holds(count: int) -> bool:
        return bool(kit.value_at(condition, count * stride))

    return bisect_left(range(_LONGEST_RUN), True, key=holds) if holds(_LONGEST_RUN) else None
