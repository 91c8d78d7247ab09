"""A batch size that changes during the run. Megatron's scheduler counts samples, not updates."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from lrplan.libraries import kit


class BatchStage(NamedTuple):
    """From update `step` on, with `samples` seen before it, each update takes `size` samples."""

    step: int
    samples: Fraction
    size: Fraction


class Batches:
    """The batch size of every update."""

    def __init__(self, stages: Sequence[BatchStage]) -> None:
        self.stages = stages

    @classmethod
    def from_thresholds(cls, thresholds: Iterable[tuple[int, int]]) -> Batches:
        """Build from pairs `(samples, size)`. A size applies once that many samples are seen."""
        stages: list[BatchStage] = []
        batches = cls(stages)
        for threshold, size in thresholds:
            step = batches.steps_to_reach(threshold) if stages else 0
            samples = batches.samples_before(step) if stages else Fraction(0)
            if stages and stages[-1].step == step:  # One batch passed both thresholds.
                stages.pop()
            if not stages or stages[-1].size != size:
                stages.append(BatchStage(step, samples, Fraction(size)))
        return batches

    @classmethod
    def of_run(cls, span: kit.Span) -> Batches:
        """Return the batch sizes of the span's run, counted from the start of the span."""
        span.measure("1 sample")  # This names the missing fact if the run cannot count samples.
        timeline = span.timeline
        first = int(span.whole_step(span.start).at)
        seen = timeline.samples_at(first)
        later = [
            BatchStage(stage.step - first, stage.samples - seen, stage.size)
            for stage in timeline.stages
            if stage.step > first
        ]
        return cls([BatchStage(0, Fraction(0), timeline.stage_at(first).size), *later])

    @property
    def common_size(self) -> int:
        """The largest number of samples that divides every batch, or else 1."""
        if any(stage.size.denominator != 1 for stage in self.stages):
            return 1
        return math.gcd(*(int(stage.size) for stage in self.stages))

    def samples_before(self, step: int) -> Fraction:
        """Count the samples that the updates before a step take."""
        stage = self.stages[bisect_right(self.stages, step, key=lambda each: each.step) - 1]
        return stage.samples + (step - stage.step) * stage.size

    def steps_to_reach(self, samples: int | Fraction) -> int:
        """Count the updates that it takes to see at least so many samples."""
        index = bisect_right(self.stages, samples, key=lambda each: each.samples) - 1
        stage = self.stages[max(index, 0)]
        return stage.step + math.ceil((samples - stage.samples) / stage.size)

    def follow(self, curve: kit.Curve, end: Fraction) -> kit.Curve:
        """Move a curve whose steps each take `common_size` samples onto the real updates.

        `end` is the number of samples that its options plan for.
        """
        size = self.common_size
        starts = tuple(stage.step for stage in self.stages)
        parts = tuple(
            kit.Stretch(curve.node, stage.size / size, stage.samples / size).after(stage.step)
            for stage in self.stages
        )
        # If two phases start within one update, the later one takes it.
        phases = {self.steps_to_reach(step * size): kind for step, kind in curve.phase_starts}
        turns = (self.steps_to_reach(step * size) for step in curve.breakpoints)
        return curve.replace(
            node=kit.Chain(starts, parts),
            phase_starts=tuple(phases.items()),
            breakpoints=tuple(sorted({*starts, *turns})),
            horizon=kit.first_length(self.steps_to_reach(end)),
        )
