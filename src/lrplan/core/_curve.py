"""A curve: a schedule whose lengths have become steps, with its phases and notes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from lrplan.core._arguments import level_of, require_share
from lrplan.core._nodes import Chain, Node, Table
from lrplan.core._ops import value_at
from lrplan.core._phases import LEVEL, RISE, STABLE, WARMUP, PhaseKind
from lrplan.core._record import record
from lrplan.core._units import Duration


class Phase(NamedTuple):
    """A named span of updates, from `start` up to but not including `end`.

    `first` and `last` are the values of its first and last update. A phase without an end has
    neither `end` nor `last`.
    """

    name: str
    start: int
    end: int | None
    first: float
    last: float | None


@record
class Curve:
    """What a builder returns: the formula `node`, and what is known about it."""

    node: Node
    peak: float
    phase_starts: tuple[tuple[int, PhaseKind], ...]
    """Each phase's first step and kind."""
    breakpoints: Sequence[int] = ()
    """Steps where the curve may jump or turn. Plots and comparisons always evaluate them."""
    floor: float | None = None
    """The value that the curve ends on and keeps, if there is one."""
    length: Duration | None = None
    """The curve's exact length, if it has one that the run cannot change."""
    horizon: Duration | None = None
    """The length that the options plan for. It becomes the total if the run has no length."""
    total: int | None = None
    """The length in steps, which is filled in after the builder returns."""
    preview_steps: int = 0
    """How many steps a plot should cover when there is no total."""
    first_peak: float | None = None
    """The peak that the run began with, if an edit may have raised it."""
    latest_peak: float | None = None
    """The peak of the last part of the curve, if `scale` or `new_stage` has changed it."""
    relative: bool = False
    """Whether its values multiply rates that are set elsewhere."""
    stride: int = 1
    """How many steps pass between two changes, for a scheduler that is stepped once an epoch."""
    notes: tuple[str, ...] = ()
    missing_facts: tuple[str, ...] = ()
    """Facts of the run that were unknown when the curve was built, and that would change it."""
    plateau: Callable[[], Any] | None = None
    """Makes the `Plateau` of a scheduler that follows a metric."""

    @property
    def warmup(self) -> int:
        """The number of warm-up steps."""
        return next((start for start, kind in self.phase_starts if kind != WARMUP), 0)

    def replace(self, **changes: Any) -> Curve:
        """Copy with some fields changed."""
        return replace(self, **changes)

    def with_notes(self, *notes: object) -> Curve:
        """Add notes. Anything but text is skipped, so that `condition and "note"` works."""
        texts = (note for note in (*self.notes, *notes) if isinstance(note, str) and note)
        return self.replace(notes=tuple(dict.fromkeys(texts)))

    def derived_from(self, *parts: Curve) -> Curve:
        """Take the notes, plateau, missing facts and `relative` from this curve's parts."""
        missing = tuple(dict.fromkeys(fact for part in parts for fact in part.missing_facts))
        plateau = next((part.plateau for part in parts if part.plateau), None)
        notes = (note for part in parts for note in part.notes)
        relative = any(part.relative for part in parts)
        derived = self.replace(missing_facts=missing, plateau=plateau, relative=relative)
        return derived.with_notes(*notes)

    def level(self, name: str, value: float | str) -> float:
        """Resolve a value, or a percentage of the peak."""
        if self.relative:
            require_share(name, value)
        return level_of(self.peak, value)

    def value(self, step: int) -> float:
        """Evaluate a single step."""
        return value_at(self.node, step)

    def after(self, steps: int) -> Curve:
        """Delay the curve by some steps, to use it as a `Piece` from there on."""
        return self.replace(
            node=self.node.after(steps),
            phase_starts=tuple((start + steps, kind) for start, kind in self.phase_starts),
            breakpoints=tuple(point + steps for point in self.breakpoints),
            preview_steps=self.preview_steps and self.preview_steps + steps,
        )

    def as_later_part(self) -> Curve:
        """Rename the warm-up to a rise, since only the rise that opens a run is a warm-up."""
        phases = tuple((at, RISE if kind == WARMUP else kind) for at, kind in self.phase_starts)
        return self.replace(phase_starts=phases)

    def phases(self) -> tuple[Phase, ...]:
        """List the phases that the run reaches."""
        rate = self.value
        total = self.total
        phases = [
            (start, kind) for start, kind in self.phase_starts if total is None or start < total
        ]
        ends = [*(start for start, _ in phases[1:]), total]
        return tuple(
            Phase(kind.label, start, end, rate(start), None if end is None else rate(end - 1))
            for (start, kind), end in zip(phases, ends, strict=True)
        )


Piece = tuple[PhaseKind | None, int | None, Node | Curve]
"""A phase's kind, the step that it ends before, and its formula.

The formula counts steps from the start of the whole curve, so a later piece usually has
`.after(steps)`. With the kind None, a curve brings its own phases. The last piece has no end.
"""


def join_phases(*pieces: Piece, peak: float, floor: float | None = None, **more: Any) -> Curve:
    """Join pieces like the branches of an `if`: a step belongs to the first that has not ended.

    A piece that ends before it could begin is left out. `more` sets other fields of the curve.
    """
    start = 0
    starts = []
    nodes = []
    breakpoints = []
    phases: list[tuple[int, PhaseKind]] = []
    for kind, end, part in pieces:
        if end is not None and end <= start:
            continue
        inner = part if isinstance(part, Curve) else Curve(part, peak, ())
        stop = math.inf if end is None else end
        _add_phases(phases, inner.phase_starts if kind is None else [(start, kind)], start, stop)
        breakpoints += [start, *(step for step in inner.breakpoints if start < step < stop)]
        starts.append(start)
        nodes.append(inner.node)
        if end is None:
            more.setdefault("preview_steps", inner.preview_steps)
            break
        start = end
    node = Chain(tuple(starts), tuple(nodes)) if len(nodes) > 1 else nodes[0]
    return Curve(node, peak, tuple(phases), tuple(breakpoints), floor, **more)


def _add_phases(
    phases: list[tuple[int, PhaseKind]],
    new: Sequence[tuple[int, PhaseKind]],
    start: int,
    stop: float,
) -> None:
    """Append the phases of a piece that lasts from `start` to `stop`. Equal neighbours merge."""
    for step, phase in new:
        if step <= start and phases and phases[-1][0] == start:
            phases.pop()  # That phase was over before this piece began.
        continues = phases and phases[-1][1].label == phase.label
        if step < stop and not continues:
            phases.append((max(step, start), phase))


def drops(peak: float, steps: Sequence[int], factor: float, floor: float = 0.0) -> Curve:
    """Build `peak * factor ** k`, where k counts the `steps` that have been reached."""
    counts = Counter(max(0, step) for step in steps)
    starts = sorted({0, *counts})
    values = [max(floor, peak * factor**k) for k in accumulate(counts[start] for start in starts)]
    return levels(starts, values, peak)


def levels(starts: Sequence[int], values: Sequence[float], peak: float) -> Curve:
    """Build a curve that holds each value from its start on. The starts rise from 0."""
    if max(values) > 1e30:
        raise OverflowError
    phases = [
        (start, LEVEL.labelled(f"level {i}") if len(starts) > 1 else STABLE)
        for i, start in enumerate(starts, 1)
    ]
    return Curve(
        Table(tuple(map(float, values)), tuple(starts)),
        peak,
        tuple(phases),
        tuple(starts),
        values[-1],
    )
