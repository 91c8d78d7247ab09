"""From the loops around an update to the number of that update, and to the length of the run."""

from __future__ import annotations

import ast
import math
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from lrplan.configs import (
    COUNTER,
    Arithmetic,
    Counter,
    Script,
    Site,
    Stop,
    UnfollowedError,
    Unknown,
    is_number,
)
from lrplan.libraries import kit

_LONGEST_RUN = 10**12
_LONGEST_COUNTED = 20_000
_MADE_UP_EPOCHS = (8, 1009, 1_000_003)
"""Lengths to try, where an epoch's own is not known."""
_NOT_MONOTONIC = re.compile(r"%|\*\*|cos|sin|abs| if |\bstep\b.*\bstep\b")


def evaluator(text: str, steps_per_epoch: int) -> Callable[[int], float]:
    """Return a formula's value as a function of the step."""
    node = kit.Expression(
        kit.formula_text("formula", text), (("steps_per_epoch", steps_per_epoch),)
    )
    return lambda step: kit.value_at(node, step)


def in_epochs(value: Any) -> float | None:
    """Return how many epochs a number of steps is, if it is a multiple of their unknown length."""
    if not isinstance(value, Arithmetic) or COUNTER.search(value.text):
        return None
    shares = {evaluator(value.text, steps)(0) / steps for steps in _MADE_UP_EPOCHS}
    return shares.pop() or None if len(shares) == 1 else None


class UpdateClock:
    """The loops around an optimizer's update: one over the steps, or one over epochs around that.

    Attributes:
        epoch: The updates in an epoch, as a number or as the symbol for that fact.
    """

    def __init__(self, script: Script, update: Site) -> None:
        self._update = update
        self._loops = update.loops
        if len(update.loops) not in (1, 2) or any(loop.data for loop in update.loops[:-1]):
            raise UnfollowedError(f"the update at {update.place} is in no loop of steps or epochs")
        self.epoch = self._updates_per_epoch(script.state.steps_per_epoch)
        self._stops = [stop for stop in script.events(Stop) if self._is_ended_by(stop)]
        own = [Counter(loop.counter, (loop.place,)) for loop in update.loops]
        self._counters = [*own, *script.events(Counter)]

    def _updates_per_epoch(self, given: Any) -> Any:
        inner = self._loops[-1]
        tests = self._update.tests
        if len(self._loops) == 1 and not tests:
            return given
        if isinstance(inner.length, Unknown):
            raise UnfollowedError(inner.length)
        if not (isinstance(inner.length, int) or inner.length == given):
            raise UnfollowedError(f"the loop at {inner.place} has no fixed length")
        count = self._accumulated(given) if tests else inner.length
        if is_number(given) and count != given:
            raise UnfollowedError(f"the loop at {inner.place} makes {count} updates, not {given}")
        return count

    def _accumulated(self, given: Any) -> Any:
        """Return the updates in an epoch, under a condition such as `(i + 1) % 4 == 0`."""
        inner = self._loops[-1]
        text = _conjunction(self._update).replace(inner.counter, "step")
        if len(self._loops) == 1 or COUNTER.search(text) or "%" not in text:
            raise UnfollowedError(f"{self._update.place} updates at steps that are not followed")
        if inner.data or not is_number(inner.length) or inner.length > _LONGEST_COUNTED:
            return given
        return sum(map(bool, map(evaluator(text, inner.length), range(inner.length))))

    def _is_ended_by(self, stop: Stop) -> bool:
        """Return whether a statement leaves one of the loops around the update."""
        left = stop.site.loops[-stop.depth :]
        return any(loop in left for loop in self._loops)

    def in_steps(self, value: Any, counted: dict[str, str] | None = None) -> str:
        """Write a value as a formula of `step`. `counted` replaces some of the counters."""
        if isinstance(value, Unknown):
            raise UnfollowedError(value)
        if is_number(value):
            return repr(value)
        if isinstance(value, Arithmetic):
            names = {each.name: self._formula_of(each) for each in self._counters} | (counted or {})
            text = COUNTER.sub(lambda match: names.get(match[0], match[0]), value.text)
            if not COUNTER.search(text):
                return text
        raise UnfollowedError(f"a value for the update at {self._update.place} is not followed")

    def _formula_of(self, counter: Counter) -> str:
        """Write a counter in terms of `step`. Return its name if it counts something else."""
        places = tuple(loop.place for loop in self._loops)
        size = self.epoch.text if isinstance(self.epoch, Arithmetic) else self.epoch
        if len(places) == 2 and counter.places == places[:1]:
            return f"(step // {size})"
        if self._update.tests:
            return counter.name
        if counter.places != places:
            return f"(step % {size})" if counter.places == places[1:] else counter.name
        if counter.depth == len(places):
            return "step"
        epochs = f"(step // {size})" if counter.increased is None else f"(step // {size} + 1)"
        return f"({epochs} * {size})"

    def run(self) -> dict[str, Any]:
        """Return the run's `steps` or its `epochs`, and `steps_per_epoch` if the script has it."""
        passes = self._loops[0].length
        has_epochs = len(self._loops) == 2
        run = {"steps_per_epoch": self.epoch} if has_epochs and is_number(self.epoch) else {}
        if isinstance(passes, Unknown):
            if self._stops:
                raise UnfollowedError(passes)
            return run | {"epochs" if has_epochs else "steps": passes}
        sizes = [self.epoch] if is_number(self.epoch) else _MADE_UP_EPOCHS
        totals = [self._total(size) for size in sizes]
        epochs = {total / size for total, size in zip(totals, sizes, strict=True)}
        if min(totals) <= 0:
            raise UnfollowedError(f"the update at {self._update.place} is never reached")
        if min(totals) >= _LONGEST_RUN:
            return run
        if len(epochs) == 1 and (len(sizes) > 1 or (has_epochs and not self._stops)):
            return run | {"epochs": int(min(epochs)) if min(epochs).is_integer() else min(epochs)}
        if len(set(totals)) == 1:
            return run | {"steps": totals[0]}
        raise UnfollowedError(Unknown("the run's length depends on an epoch's", "steps_per_epoch"))

    def _total(self, size: int) -> int:
        """Count the updates of the run, supposing that an epoch has `size` of them."""
        outer = self._loops[:1]
        length = self._loops[0].length
        stride = size if len(self._loops) == 2 else 1
        passes = _LONGEST_RUN if length is None else evaluator(self.in_steps(length), size)(0)
        total = math.ceil(passes) * stride
        for stop in self._stops:
            if stop.site.loops == outer:
                total = min(
                    total,
                    (self._passes_before(stop, stride, size) + self._is_after_update(stop))
                    * stride,
                )
        inner = [(self._passes_before(s, 1, size), s) for s in self._stops if s.site.loops != outer]
        if not inner:
            return total
        step, stop = min(inner, key=lambda pair: pair[0])
        is_last = stop.depth == 2 or step // size == passes - 1
        if step < total and not (is_last or self._ends_with(stop, step, size)):
            raise UnfollowedError(f"{stop.site.place} cuts epochs short, and the run goes on")
        return min(total, step + self._is_after_update(stop))

    def _is_after_update(self, stop: Stop) -> bool:
        return stop.site.order > self._update.order

    def _ends_with(self, inner: Stop, step: int, size: int) -> bool:
        """Return whether the loop over the epochs ends too, once its inner loop has been left."""
        ended = [each for each in self._counters if each.increased is not None]
        counts = {each.places: step + ((each.increased or 0) < inner.site.order) for each in ended}
        counted = {c.name: str(counts[c.places]) for c in self._counters if c.places in counts}
        for stop in (each for each in self._stops if len(each.site.loops) == 1):
            test = self.in_steps(Arithmetic(_conjunction(stop.site)), counted)
            if evaluator(test, size)(step if self._is_after_update(stop) else step + size):
                return True
        return False

    def _passes_before(self, stop: Stop, stride: int, size: int) -> int:
        """Count the passes, of `stride` updates each, before a stop's condition first holds."""
        test = self.in_steps(Arithmetic(_conjunction(stop.site)))
        if stop.site.loops != self._loops[: len(stop.site.loops)] or (
            self._update.tests and stop.site.loops == self._loops
        ):
            raise UnfollowedError(f"{stop.site.place} leaves a loop at a step that is not followed")
        changes = {0, 1}  # The condition can only change where one of its comparisons does.
        for node in ast.walk(ast.parse(test)):
            if isinstance(node, ast.Compare):
                difference = f"({ast.unparse(node.left)}) - ({ast.unparse(node.comparators[0])})"
                if _NOT_MONOTONIC.search(difference):
                    place = stop.site.place
                    raise UnfollowedError(f"{place} leaves a loop at steps that are not followed")
                changes |= _sign_changes(evaluator(difference, size), stride)
        holds = evaluator(test, size)
        return next((count for count in sorted(changes) if holds(count * stride)), _LONGEST_RUN)


def _conjunction(site: Site) -> str:
    """Write the conditions around a statement in a loop as one formula."""
    for test in site.tests:
        if isinstance(test, Unknown):
            raise UnfollowedError(
                Unknown(f"{test.cause}, and it governs {site.place}", test.variable)
            )
    return " and ".join(test.text for test in site.tests if isinstance(test, Arithmetic)) or "1"


def _sign_changes(monotonic: Callable[[int], float], stride: int) -> set[int]:
    """Count the strides until a function reaches 0, and those until it has passed 0."""
    sign = 1 if monotonic(_LONGEST_RUN) >= monotonic(0) else -1
    counts = range(_LONGEST_RUN // stride)
    reaches = bisect_left(counts, True, key=lambda count: sign * monotonic(count * stride) >= 0)
    passes = bisect_left(counts, True, key=lambda count: sign * monotonic(count * stride) > 0)
    return {reaches, passes} - {len(counts)}
