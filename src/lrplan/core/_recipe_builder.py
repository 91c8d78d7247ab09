"""What the recipes share: a peak, a warm-up up to it, a floor below it, and a total."""

from __future__ import annotations

from lrplan.core._arguments import below_peak, require_share
from lrplan.core._curve import Curve, Piece, join_phases
from lrplan.core._nodes import Const, Node, at_least
from lrplan.core._phases import DECAY, FLOOR, RISE, STABLE, WARMUP
from lrplan.core._shapes import LINEAR, Shape
from lrplan.core._span import Amount, Span, check_fits, too_long


def peak_or_1(peak: float | None) -> float:
    """Return a recipe's highest value, which is 1 if the recipe is relative."""
    return 1.0 if peak is None else peak


class RecipeBuilder:
    """Checks a recipe's shared options and builds its warm-up. Its methods build the rest.

    Without a peak, the curve is relative, and peaks at 1. `rise` is the warm-up's shape, and
    `called` is the name of its option, for errors.
    """

    def __init__(
        self,
        span: Span,
        peak: float | None,
        warmup: float | str,
        start: float | str,
        floor: float | str,
        total: float | str | None,
        *,
        rise: Shape = LINEAR,
        called: str = "warmup",
    ) -> None:
        self._relative = peak is None
        if self._relative:
            require_share("floor", floor)
            require_share("start", start)
        self.peak = peak = peak_or_1(peak)
        self.floor = below_peak("floor", floor, peak)
        start = below_peak("start", start, peak)
        self._given = (called, warmup)
        check_fits(total, self._given)
        self.span = span = span.with_total(total)
        self.warmup_end = span.after(span.start, warmup)
        """Where the warm-up ends."""
        self.warmup = span.step(self.warmup_end)
        if span.length and self.warmup > span.step(span.end):
            raise too_long(f"the run of {span.step(span.end)} steps", self._given)
        self._rise = (
            span.ramp(start, peak, span.start, self.warmup_end, rise) if warmup else Const(peak)
        )

    def then(self, *pieces: Piece, floor: float | None) -> Curve:
        """Follow the warm-up with these pieces."""
        warmup: Piece = (WARMUP, self.warmup, self._rise)
        curve = join_phases(warmup, *pieces, peak=self.peak, floor=floor, length=self.span.length)
        return curve.replace(relative=self._relative)

    def decay(self, shape: Shape, over: float | str | None = None) -> Curve:
        """Reach the floor at the total, starting `over` before it or right after the warm-up."""
        span = self.span
        first = self.warmup_end
        last = span.end
        if over is not None:
            first = span.before(last, over)
            last = last._replace(unit=first.unit)
            if span.step(first) < self.warmup:
                raise too_long(f"the run of {span.step(last)} steps", self._given, ("decay", over))
        return self.then(
            (STABLE, span.step(first), Const(self.peak)),
            (DECAY, span.step(last), span.ramp(self.peak, self.floor, first, last, shape)),
            (FLOOR, None, Const(self.floor)),
            floor=self.floor,
        )

    def endless(self, node: Node, timescale: Amount, factor: float | None = None) -> Curve:
        """Follow the warm-up with a node that does not stop at the total, clipped at the floor.

        `timescale` sets how much of it a plot shows, and `factor` whether it falls or rises.
        """
        kind = DECAY if factor is None or factor < 1 else STABLE if factor == 1 else RISE
        settles = {DECAY: self.floor or None, STABLE: self.peak}.get(kind)
        curve = self.then((kind, None, at_least(node, self.floor)), floor=settles)
        return curve.replace(
            preview_steps=self.span.step(self.span.after(self.warmup_end, timescale)) * 4
        )
