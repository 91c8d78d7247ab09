"""A provisional curve, for a schedule whose run is not fully known.

The schedule is placed on two made-up runs. Whatever comes out the same on both does not depend on
the missing facts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from lrplan.core._calls import Call
from lrplan.core._curve import Curve
from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._run import Run

Number = TypeVar("Number", int, float)

_SIZES = (1000, 100, 10_000, 10, 100_000, 1, 1_000_000, 2, 3)
"""The batch size and sequence length of each made-up run. Each run is ten times the last."""


class ProvisionalCurve(NamedTuple):
    """A `curve` placed with the made-up facts in `assumed`, and an `other` with different facts."""

    curve: Curve
    other: Curve
    assumed: dict[str, int]

    def certain(self, fact: Callable[[Curve], Number | None]) -> Number | None:
        """Return a figure of the curve, or None if it depends on what was assumed."""
        one = fact(self.curve)
        if self.other is self.curve or one is None:
            return one
        two = fact(self.other)
        return one if two is not None and math.isclose(one, two, rel_tol=1e-12) else None

    @property
    def fixed_steps(self) -> set[int]:
        """The phases' first steps that do not depend on what was assumed."""
        others = {start for start, _ in self.other.phase_starts}
        return {start for start, _ in self.curve.phase_starts if start and start in others}


def provisional_curve(call: Call) -> ProvisionalCurve:
    """Place an unresolved call on runs that are long enough to show its shape."""
    failures: list[ScheduleError] = []

    def placements(order: Iterable[int]) -> Iterator[tuple[int, Curve, dict[str, int]]]:
        for i in order:
            offer = {"total_steps": 10 ** (4 + i), "steps_per_epoch": 10 ** (3 + i)}
            try:
                yield i, *_place(call, offer | {"batch_size": _SIZES[i], "seq_len": _SIZES[i]})
            except ScheduleError as error:
                failures.append(error)

    options: list[ProvisionalCurve] = []
    for i, curve, facts in placements(range(len(_SIZES))):
        # The first is compared with the longest run, and each later one with the one before.
        longer = (other for _, other, _ in placements(range(len(_SIZES) - 1, i, -1)))
        other = options[-1].curve if options else next(longer, None)
        if other is None:
            break
        option = ProvisionalCurve(curve, other, facts)
        options.append(option)
        if curve.total is None or curve.total >= max(1000, 5 * max(option.fixed_steps, default=0)):
            return option
    if not options:
        raise failures[0]
    return options[0]


def _place(call: Call, offer: dict[str, int]) -> tuple[Curve, dict[str, int]]:
    """Return the curve of a call, and those facts of `offer` that it needed."""
    assumed: dict[str, int] = {}
    while True:
        facts = {name.replace("total_steps", "length"): value for name, value in assumed.items()}
        try:
            return call.over(Run(**facts)).resolve(), assumed
        except UnresolvedError as error:
            if not offer.keys() - assumed.keys() >= set(error.needs):
                raise
            assumed |= {need: offer[need] for need in error.needs}
