"""A resolved schedule: its nodes, and what is known about them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from lrplan.core._arguments import level_of, require_share
from lrplan.core._direct import value_at
from lrplan.core._nodes import Chain, Node
from lrplan.core._units import Duration

if TYPE_CHECKING:
    from lrplan.core._plateau import Plateau

WARMUP = "warm-up"


class LateExtension(str):
    """The note on an extension that adds only low rates. It is also issued as a warning."""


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


@dataclass(frozen=True)
class Curve:
    """A schedule on an integer clock."""

    node: Node
    peak: float
    names: tuple[tuple[int, str], ...]
    """Each phase's first step and name."""
    marks: Sequence[int] = ()
    """Steps where the curve may jump or turn, which a sample of it has to include."""
    floor: float | None = None
    """Where it settles, if it does."""
    length: Duration | None = None
    """Its exact length, where it has one of its own."""
    horizon: Duration | None = None
    """Its length when the run has none."""
    total: int | None = None
    glimpse: int = 0
    """How many steps show its character, when there is no total."""
    first_peak: float | None = None
    """The peak that the run began with, if an edit may have raised it."""
    relative: bool = False
    """Whether its values multiply rates that are set elsewhere."""
    stride: int = 1
    """How many steps pass between two changes, for a scheduler that is stepped once an epoch."""
    notes: tuple[str, ...] = ()
    wants: tuple[str, ...] = ()
    """Missing facts of the run that it can do without, but that would change it."""
    plateau: Callable[[], Plateau] | None = None

    @property
    def warmup(self) -> int:
        """The number of warm-up steps."""
        return next((start for start, name in self.names if name != WARMUP), 0)

    def but(self, **changes: Any) -> Curve:
        """Copy with some fields changed."""
        return replace(self, **changes)

    def noting(self, *notes: object) -> Curve:
        """Add notes, skipping those that are not text, so that `condition and "note"` works."""
        texts = (note for note in (*self.notes, *notes) if isinstance(note, str) and note)
        return self.but(notes=tuple(dict.fromkeys(texts)))

    def inheriting(self, *parts: Curve) -> Curve:
        """Take over what the curves that this one is made of say about themselves."""
        wants = tuple(dict.fromkeys(want for part in parts for want in part.wants))
        plateau = next((part.plateau for part in parts if part.plateau), None)
        notes = (note for part in parts for note in part.notes)
        relative = any(part.relative for part in parts)
        return self.but(wants=wants, plateau=plateau, relative=relative).noting(*notes)

    def level(self, name: str, value: float | str) -> float:
        """Resolve a value, or a percentage of the peak."""
        if self.relative:
            require_share(name, value)
        return level_of(self.peak, value)

    def value(self, step: int) -> float:
        """Evaluate a single step."""
        return value_at(self.node, step)

    def after(self, steps: int) -> Curve:
        """Start at a later step. The result is for use as a `Piece`."""
        return self.but(
            node=self.node.after(steps),
            names=tuple((start + steps, name) for start, name in self.names),
            marks=tuple(mark + steps for mark in self.marks),
            glimpse=self.glimpse and self.glimpse + steps,
        )

    def phases(self) -> tuple[Phase, ...]:
        """List the phases that the run reaches."""
        rate, total = self.value, self.total
        names = [(start, name) for start, name in self.names if total is None or start < total]
        ends = [*(start for start, _ in names[1:]), total]
        return tuple(
            Phase(name, start, end, rate(start), None if end is None else rate(end - 1))
            for (start, name), end in zip(names, ends, strict=True)
        )


Piece = tuple[str | None, int | None, Node | Curve]
"""A phase's name, the step that it ends before, and what it follows on the whole curve's clock.

A curve brings its own phases if the name is None. The last piece has no end.
"""


def lay(*pieces: Piece, peak: float, floor: float | None = None, **more: Any) -> Curve:
    """Join pieces like the branches of an `if`: each step takes the first that has not ended."""
    start, starts, nodes, marks = 0, [], [], []
    names: list[tuple[int, str]] = []
    for name, end, part in pieces:
        if end is not None and end <= start:
            continue
        inner = part if isinstance(part, Curve) else Curve(part, peak, ())
        for step, phase in inner.names if name is None else [(start, name)]:
            if step <= start and names and names[-1][0] == start:
                names.pop()  # It was over before this piece took charge.
            if (end is None or step < end) and not (names and names[-1][1] == phase):
                names.append((max(step, start), phase))
        marks += [start, *(m for m in inner.marks if start < m and (end is None or m < end))]
        starts.append(start)
        nodes.append(inner.node)
        if end is None:
            more.setdefault("glimpse", inner.glimpse)
            break
        start = end
    node = Chain(tuple(starts), tuple(nodes)) if len(nodes) > 1 else nodes[0]
    return Curve(node, peak, tuple(names), tuple(marks), floor, **more)
