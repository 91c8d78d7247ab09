"""Naming the phases of nested schedulers after those of the children."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lrplan.libraries import kit
from lrplan.libraries.torch._stepping import Leaf, Running

_PROMINENCE = {
    kit.WARMUP: 4,
    kit.CYCLES: 3,
    kit.WAVES: 3,
    kit.RISE: 3,
    kit.DECAY: 2,
    kit.STABLE: -1,
    kit.FLOOR: 0,
}
"""When several schedulers act at once, the most prominent of their phases names the stretch."""


class PhaseRecorder:
    """Collects the phases, breakpoints and notes of the schedulers that act."""

    def __init__(self, running: Running, run: int | None) -> None:
        self._run = run
        self._all = list(running.leaves(acting=False))
        self._acted: dict[Leaf, float] = {}
        """Each scheduler that has acted, with the highest count that it reaches in the run."""
        self._starts: list[tuple[int, kit.PhaseKind]] = []
        self._breakpoints: set[int] = set()
        self._ends: list[int] = []
        self._preview_steps = 0

    def record(self, acting: Sequence[Leaf], now: int, steps: int | None) -> None:
        """Record that these schedulers shape the curve for `steps` from `now` on, or for good."""
        stop = now + steps if steps else kit.MAX_STEP + 1
        curves = [one.curve.after(now - one.count) for one in acting]
        inside = math.inf if self._run is None else min(stop, self._run) - now
        for one in acting:
            reached = one.count + inside - 1 if inside > 0 else 0
            self._acted[one] = max(self._acted.get(one, 0), reached)
        self._breakpoints.add(now)
        self._breakpoints.update(m for curve in curves for m in curve.breakpoints if now < m < stop)
        self._preview_steps = max(curve.preview_steps for curve in curves)
        self._ends = [now + one.remaining for one in acting if one.remaining is not None]
        self._record_phases(curves, now, stop)

    def _record_phases(self, curves: Sequence[kit.Curve], now: int, stop: int) -> None:
        turns = {step for curve in curves for step, _ in curve.phase_starts if now < step < stop}
        for step in sorted({now, *turns}):
            kinds = (self._kind_at(curve, step) for curve in curves)
            name = max(kinds, key=lambda kind: _PROMINENCE.get(kind, 1))
            if not self._starts or self._starts[-1][1].label != name.label:
                self._starts.append((step, name))

    def _kind_at(self, curve: kit.Curve, step: int) -> kit.PhaseKind:
        name = next(name for start, name in reversed(curve.phase_starts) if start <= step)
        if name != kit.WARMUP or not self._starts or self._starts[-1][1] == kit.WARMUP:
            return name
        return kit.RISE if curve.value(step + 1) > curve.value(step) else kit.STABLE

    def curve(self, node: kit.Node, now: int, floor: float | None) -> kit.Curve:
        """Return the curve of the finished node, whose last stretch began at `now`."""
        acted = [
            one.curve.with_notes(one.scheduler.note_on_reaching(k, one.curve.peak))
            for one, k in self._acted.items()
        ]
        return (
            kit.Curve(
                node,
                max(curve.peak for curve in acted),
                tuple(self._starts),
                tuple(sorted({now, *self._breakpoints})),
                floor,
                horizon=kit.first_length(max(self._ends, default=0)),
                preview_steps=self._preview_steps,
            )
            .derived_from(*acted)
            .with_notes(*(_idle(one) for one in self._all if one not in self._acted))
        )


def _idle(one: Leaf) -> str:
    warms = one.curve.phase_starts[0][1] == kit.WARMUP
    return kit.mistake(
        "warmup-ignored" if warms else "no-effect",
        "schedulers",
        f"{type(one.scheduler).__name__} has no effect: a later scheduler overwrites its rate, "
        "or the milestones leave it no step. Give it a turn in SequentialLR, or remove it.",
    )
