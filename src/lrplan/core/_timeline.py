"""Exact conversion between steps, samples, tokens and epochs."""

from __future__ import annotations

import math
from bisect import bisect_right
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._numbers import round_half_up
from lrplan.core._run import Run
from lrplan.core._units import Duration, duration


class BatchStage(NamedTuple):
    """From update `step` on, with `samples` seen so far, each update takes `size` samples."""

    step: int
    samples: Fraction
    size: Fraction


class Timeline:
    """A run's clock. Positions on it are steps, kept as fractions until a boundary is rounded."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def unit(self) -> str:
        """What the stages count: "samples", or "tokens" if the length of a sample is unknown."""
        in_tokens = any(isinstance(size, str) for _, size in self.sizes)
        return "tokens" if in_tokens and not self.run.seq_len else "samples"

    @property
    def sizes(self) -> tuple[tuple[int | str, int | str], ...]:
        """Each batch size with its position, as they were written."""
        size = self.run.batch_size
        return size if isinstance(size, tuple) else ((0, size),) if size else ()

    def _size(self, size: int | str) -> Fraction:
        is_tokens = isinstance(size, str)
        return self._plain(duration(size) if is_tokens else Duration(Fraction(size), "samples"))[0]

    def require_whole_samples(self) -> None:
        """Check that a batch in tokens is a whole number of samples. "4M" often means 2**22."""
        seq_len = self.run.seq_len
        for _, size in self.sizes:
            if seq_len and isinstance(size, str) and (samples := self._size(size)).denominator > 1:
                power = 2 ** round(math.log2(samples * seq_len))
                is_near = power % seq_len == 0 and abs(power / samples / seq_len - 1) < 0.1
                meant = power if is_near else max(round(samples), 1) * seq_len
                raise ScheduleError(
                    f"batch_size={size} is {float(samples):g} samples of seq_len={seq_len}. If you "
                    f'mean {meant:,} tokens, write "{meant} tokens". If the samples differ in '
                    "length, leave seq_len out.",
                    key="batch_size",
                )

    @cached_property
    def stages(self) -> list[BatchStage]:
        """The stretches of constant batch size."""
        run = self.run
        zero = Fraction(0)
        if run.batch_size is None:
            if not (run.dataset_size and run.steps_per_epoch):
                raise UnresolvedError("batch_size")
            return [BatchStage(0, zero, run.dataset_size / Fraction(str(run.steps_per_epoch)))]
        stages = [BatchStage(0, zero, self._size(self.sizes[0][1]))]
        for position, size in self.sizes[1:]:
            last = stages[-1]
            amount, unit = self._plain(duration(position))
            at = amount if unit == "steps" else last.step + (amount - last.samples) / last.size
            if (step := round_half_up(at)) <= last.step:
                raise ScheduleError(
                    f"batch_size changes at {position}, which is not after the change before it. "
                    "List the positions in rising order, at least a step apart.",
                    key="batch_size",
                )
            seen = last.samples + (step - last.step) * last.size
            stages.append(BatchStage(step, seen, self._size(size)))
        return stages

    def measure(self, length: Duration) -> Duration:
        """Express a length in steps, or in samples where a batch-size ramp makes its steps vary."""
        plain = self._plain(length)
        if plain.unit == "steps" or len(self.stages) > 1:
            return plain
        return Duration(plain.amount / self.stages[0].size)

    def stage_at(self, position: Fraction | int) -> BatchStage:
        """Find the batch size in force at a position."""
        return self.stages[max(0, bisect_right(self.stages, position, key=lambda s: s.step) - 1)]

    def samples_at(self, position: Fraction | int) -> Fraction:
        """Count the samples seen before a position."""
        stage = self.stage_at(position)
        return stage.samples + (position - stage.step) * stage.size

    def amount_at(self, position: Fraction, unit: str) -> Duration:
        """Count the steps, epochs, samples or tokens before a position."""
        one = self._plain(Duration(Fraction(1), unit))
        seen = position if one.unit == "steps" else self.samples_at(position)
        return Duration(seen / one.amount, unit)

    def advance(self, position: Fraction, length: Duration) -> Fraction:
        """Add a length in steps or samples to a position. The length may be negative."""
        if length.unit == "steps":
            return position + length.amount
        samples = self.samples_at(position) + length.amount
        stage = self.stages[max(0, bisect_right(self.stages, samples, key=lambda s: s.samples) - 1)]
        return stage.step + (samples - stage.samples) / stage.size

    def between(self, first: Fraction, last: Fraction, unit: str) -> Duration:
        """Measure from one position to another, in steps or samples."""
        if unit == "steps":
            return Duration(last - first)
        return Duration(self.samples_at(last) - self.samples_at(first), unit)

    def _plain(self, length: Duration) -> Duration:
        """Turn epochs and tokens into steps or samples, or raise an error for the missing facts."""
        run = self.run
        amount, unit = length
        if unit == "epochs":
            if run.steps_per_epoch:
                return Duration(amount * Fraction(str(run.steps_per_epoch)))
            if run.dataset_size:
                return self._plain(Duration(amount * run.dataset_size, "samples"))
            raise UnresolvedError("steps_per_epoch")
        if unit == "samples" and self.unit == "tokens":
            raise UnresolvedError("seq_len")
        if unit == "tokens" and self.unit == "samples":
            if run.seq_len:
                return Duration(amount / run.seq_len, "samples")
            knows_batch = run.batch_size or (run.dataset_size and run.steps_per_epoch)
            raise UnresolvedError(*([] if knows_batch else ["batch_size"]), "seq_len")
        return length
