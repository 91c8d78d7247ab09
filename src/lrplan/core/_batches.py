"""Keeping a run's place in its data when the batch size changes at a resume."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from typing import Any

from lrplan.core._calls import Call
from lrplan.core._own_unit import units_of
from lrplan.core._run import Run
from lrplan.core._schedule import Schedule, call_of
from lrplan.core._timeline import Timeline
from lrplan.core._units import duration


def _with_runs(call: Call, change: Callable[[Run], Run]) -> Call:
    """Change the run of a call, and of every call inside it."""
    return replace(
        call, of=tuple(_with_runs(part, change) for part in call.of), run=change(call.run)
    )


def _epoch_samples(run: Run) -> float | None:
    if run.steps_per_epoch and isinstance(run.batch_size, int):
        return run.steps_per_epoch * run.batch_size
    return None


def same_except_batch_size(first: Schedule, second: Schedule) -> bool:
    """Compare two schedules, ignoring the batch size and its effect on `steps_per_epoch`."""
    one, two = _epoch_samples(first.run), _epoch_samples(second.run)
    sizes = [s.run.batch_size for s in (first, second) if isinstance(s.run.batch_size, int)]
    same_epoch = one is not None and two is not None and abs(one - two) < max(sizes)

    def strip(run: Run) -> Run:
        return replace(
            run, batch_size=None, steps_per_epoch=None if same_epoch else run.steps_per_epoch
        )

    return _with_runs(call_of(first), strip) == _with_runs(call_of(second), strip)


def with_new_batch_size(schedule: Schedule, old: Run, run: Run, step: int) -> Schedule:
    """Return the schedule with the batch sizes of `old` up to `step`, and then those of `run`.

    The result has a batch-size ramp, so every length stays in its own unit.
    """
    if old.batch_size is None or run.batch_size is None:
        return schedule
    if schedule.run.batch_size == old.batch_size == run.batch_size:
        return schedule
    timeline = Timeline(old)
    past = zip(timeline.stages, timeline.sizes, strict=True)
    sizes: dict[int | str, int | str] = {s.step: size for s, (_, size) in past if s.step < step}
    for at, size in Timeline(run).sizes:
        position = timeline.advance(Fraction(0), timeline.measure(duration(at)))
        sizes[step if position < step + Fraction(1, 2) else at] = size
    changes: dict[str, Any] = {"batch_size": _without_repeats(sizes)}
    if old.steps_per_epoch not in (None, run.steps_per_epoch):
        samples = old.dataset_size or round(_epoch_samples(old) or 0)
        changes |= {"steps_per_epoch": None, "dataset_size": samples}

    def change(inner: Run) -> Run:
        depends_on_batch = inner.batch_size or inner.steps_per_epoch
        return replace(inner, **changes) if depends_on_batch else inner

    return Schedule(_with_runs(call_of(schedule), change))


def _without_repeats(sizes: dict[int | str, int | str]) -> list[tuple[int | str, int | str]]:
    return [next(alike) for _, alike in groupby(sizes.items(), key=lambda pair: pair[1])]


def with_common_seq_len(*schedules: Schedule) -> tuple[Schedule, ...]:
    """Express a change of `seq_len` as a change of batch size, with the same tokens per update.

    For example, 8 samples of 4096 tokens become 16 samples of 2048.
    """
    lengths = {s.run.seq_len or 0 for s in schedules}
    if len(lengths) == 1 or 0 in lengths:
        return schedules
    if any(units_of(s) & {"samples", "epochs"} for s in schedules):  # Their meaning would change.
        return schedules
    common = math.gcd(*lengths)

    def shortened(schedule: Schedule) -> Schedule:
        pieces = (schedule.run.seq_len or common) // common

        def change(run: Run) -> Run:
            sizes: Any = [
                (at, size * pieces if isinstance(size, int) else size)
                for at, size in Timeline(run).sizes
            ]
            return replace(run, batch_size=sizes or None, seq_len=run.seq_len and common)

        return Schedule(_with_runs(call_of(schedule), change))

    return tuple(map(shortened, schedules))
