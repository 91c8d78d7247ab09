"""The kinds of phase that a curve goes through."""

from __future__ import annotations

from dataclasses import field

from lrplan.core._record import record


@record
class PhaseKind:
    """What the rate does in a phase. The label is for display, and comparisons ignore it."""

    kind: str
    label: str = field(compare=False)

    def labelled(self, label: str) -> PhaseKind:
        """Return the same kind under another label, such as "cycle 2"."""
        return PhaseKind(self.kind, label)


WARMUP = PhaseKind("warmup", "warm-up")
"""The rise that a run opens with. Any later one is a `RISE`."""
RISE = PhaseKind("rise", "rise")
STABLE = PhaseKind("stable", "stable")
DECAY = PhaseKind("decay", "decay")
FLOOR = PhaseKind("floor", "floor")
"""The value that a decay ends on, held from then on."""
LEVEL = PhaseKind("level", "level")
"""One stair of a step decay."""
CYCLES = PhaseKind("cycles", "cycles")
"""The rate rises again and again, by design."""
RESTARTS = CYCLES.labelled("restarts")
WAVES = PhaseKind("waves", "waves")
"""A cosine that was left to run on past its minimum."""
COOLDOWN = PhaseKind("cooldown", "cooldown")
BLEND = PhaseKind("blend", "blend")
"""The fade from one schedule to another after a `switch`."""
TABLE = PhaseKind("table", "table")
