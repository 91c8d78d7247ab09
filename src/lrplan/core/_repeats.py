"""Repeating a curve in cycles, which may grow longer and lower."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import islice, pairwise, takewhile

from lrplan.core._curve import Curve, Piece, join_phases
from lrplan.core._cycles import MAX_CYCLES, Cycles, Listed
from lrplan.core._diagnostics import ScheduleError
from lrplan.core._nodes import Combine, Const, Geometric, Node, Repeat
from lrplan.core._numbers import MAX_STEP, format_number
from lrplan.core._ops import value_at
from lrplan.core._phases import CYCLES, FLOOR, WARMUP, PhaseKind
from lrplan.core._span import Amount, Point, Span
from lrplan.core._units import Duration

_NAMED_CYCLES = 8
_CYCLES_WITH_BREAKPOINTS = 100


def repeated(
    span: Span,
    cycle: Callable[[Span], Curve],
    times: int | None,
    grow: float,
    shrink: float,
    warmup: Amount | None = None,
) -> Curve:
    """Repeat the curve that `cycle` builds. Longer and shorter cycles are stretched copies.

    With `warmup`, that much of each cycle's start does not grow.
    """
    first = cycle(span.with_length(None))
    if first.length is None or not first.total:
        raise ScheduleError("A cycle needs a length of at least 1 step. Give it a total.")
    length = span.measure(first.length)
    model = first  # The curve that later cycles are copies of.
    if length.unit != "steps":  # They must not copy the first cycle's changes of batch size.
        last_change = Point(Fraction(span.timeline.stages[-1].step))
        model = cycle(span.starting_at(last_change, span.previous))

    points = _cycle_starts(span, length, times, grow)
    starts = [span.step(point) for point in points]
    if grow == 1:
        cycles = _with_speeds(span.cycles(span.start, length), model)
        end = span.after(span.start, length.times(times)) if times else None
    else:
        sizes = _cycle_sizes(starts, first.total, times, grow)
        speeds = tuple(Fraction(model.total or 1, size) for size in sizes)
        cycles = Listed(tuple(starts[: len(sizes)]), speeds)
        end = points[-1] if times else None

    if warmup is not None and model.warmup and grow != 1:
        turns = [span.step(span.after(point, warmup)) for point in points]
        shape = Repeat(model.node, _with_warmups(starts, turns, sizes, model))
        node: Node = Combine("*", shape, Repeat(Const(1.0), cycles, shrink))
        del turns[_CYCLES_WITH_BREAKPOINTS:]
    else:
        turns = _copied_breakpoints(first.breakpoints, first.total, starts)
        node = Repeat(model.node, cycles, shrink)
    body = first.replace(
        node=node,
        phase_starts=_named_cycles(starts),
        breakpoints=(*starts[:_CYCLES_WITH_BREAKPOINTS], *turns),
    )

    opening = first.replace(node=node) if model is first else first
    pieces: list[Piece] = [
        (WARMUP, min(first.warmup, first.total), opening),
        (CYCLES.labelled("cycle 1"), 0 if model is first else first.total, first),
        (None, span.step(end) if end else None, body),
    ]
    floor = None
    if times:
        floor = value_at(Geometric(model.value(model.total or 0), shrink), times - 1)
        pieces.append((FLOOR, None, Const(floor)))
    curve = join_phases(*pieces, peak=first.peak, floor=floor, preview_steps=starts[:5][-1])
    return curve.replace(length=end and span.between(span.start, end)).derived_from(first)


def _cycle_starts(span: Span, length: Duration, times: int | None, grow: float) -> list[Point]:
    """List where the cycles start, and where the last one ends. Of equal cycles, list a few."""
    boundaries = span.boundaries(span.start, length, Fraction(repr(grow)))
    reachable = takewhile(lambda point: point.at <= MAX_STEP, boundaries)
    most = _CYCLES_WITH_BREAKPOINTS if grow == 1 else MAX_CYCLES + 1
    points = list(islice(reachable, min(most, times or most) + 1))
    if grow != 1 and (len(points) > most or (times and len(points) <= times)):
        raise ScheduleError(
            f"With grow={format_number(grow)}, the cycles pass the limit of {MAX_CYCLES:,} cycles "
            "or 2**53 steps. Give a smaller `times`, or a `grow` further from 1."
        )
    return points


def _cycle_sizes(starts: list[int], first_size: int, times: int | None, grow: float) -> list[int]:
    """Return each cycle's steps. In an endless repeat, the last start opens one more cycle."""
    sizes = [b - a for a, b in pairwise(starts)]
    if not times:
        last_size = sizes[-1] if sizes else first_size
        sizes.append(round(last_size * Fraction(repr(grow))))
    return sizes


def _copied_breakpoints(breakpoints: Sequence[int], size: int, starts: list[int]) -> list[int]:
    """Find where the breakpoints of a first cycle of `size` steps fall in each early cycle."""
    inside = [point for point in breakpoints[:50] if point <= size]
    early = pairwise(starts[: _CYCLES_WITH_BREAKPOINTS + 1])
    return [start + point * (end - start) // size for start, end in early for point in inside]


def _named_cycles(starts: list[int]) -> tuple[tuple[int, PhaseKind], ...]:
    labels = [*(f"cycle {i + 1}" for i in range(_NAMED_CYCLES)), "later cycles"]
    return tuple(zip(starts, map(CYCLES.labelled, labels), strict=False))


def _with_warmups(starts: list[int], tops: list[int], sizes: list[int], model: Curve) -> Listed:
    """Split each cycle at its top, and stretch its warm-up and its decay each on its own."""
    rise = model.warmup
    fall = (model.total or 0) - rise
    parts = {}
    for start, top, size in zip(starts, tops, sizes, strict=True):
        parts[start] = Fraction(rise, max(top - start, 1)), 0
        parts[top] = Fraction(fall, max(start + size - top, 1)), rise
    speeds, offsets = zip(*parts.values(), strict=True)
    return Listed(tuple(parts), speeds, offsets=offsets)


def _with_speeds(cycles: Cycles, model: Curve) -> Cycles:
    """Stretch the cycles that a batch-size ramp makes longer or shorter than the model."""
    if not isinstance(cycles, Listed):
        return cycles
    speeds = [Fraction(model.total or 1, b - a) for a, b in pairwise(cycles.starts)]
    return Listed(cycles.starts, (*speeds, Fraction(1)), tail=cycles.tail)
