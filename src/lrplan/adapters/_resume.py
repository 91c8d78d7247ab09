"""Which schedule continues when a saved run meets the one that the script builds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from lrplan.core._calls import Call
from lrplan.core._errors import ScheduleError, UnresolvedError, brief
from lrplan.core._replan import stated_total, with_total
from lrplan.core._run import Run
from lrplan.core._schedule import Schedule, call_of, curve_of
from lrplan.core._timeline import Timeline
from lrplan.core._units import duration

CHOICES = ("error", "saved", "new", "continue")


def continuation(
    name: str, began: Schedule, saved: Schedule, built: Schedule, step: int, on_change: str
) -> tuple[Schedule, Schedule]:
    """Give the schedule that the run counts as having begun with, and the one that it follows.

    The run `began` with one schedule and had come to follow `saved` by `step`. The script that
    resumes it has `built` a schedule, which is usually the first.
    """
    if _same_but_for_batches(began, built):
        try:
            return began, _rebatched(saved, built.run, step)
        except ScheduleError:
            pass  # A dialect that counts whole epochs cannot change its batch size midway.
    elif _resolves_alike(began, built):
        return began, saved

    from lrplan.core._survey import first_difference

    differs = first_difference(curve_of(saved), curve_of(built), step)
    if differs is None or on_change == "new":
        return built, built
    if on_change == "saved":
        return began, saved
    if on_change == "continue":
        return built, _continued(began, saved, built, step)
    raise ScheduleError(
        f"The run was saved at step {step} with {name}={brief(saved, 200)}, but is resumed with "
        f"{brief(built, 200)}. They first differ at step {differs}: {saved(differs):.10g} then, "
        f"{built(differs):.10g} now. "
        'Pass on_change="saved" to keep the saved schedule, "new" to jump to the new one, or '
        '"continue" to reach its end without a jump.'
    )


def _continued(began: Schedule, saved: Schedule, built: Schedule, step: int) -> Schedule:
    """Extend the run if only its length has changed. Else fade into the new plan until its end."""
    total = built.total
    if total is None:
        return saved.switch(step, built, blend=max(1, step // 10))
    if total <= step:
        raise ScheduleError(
            f"The new schedule ends at step {total}, but the saved run is at step {step}. "
            'Lengthen it, or pass on_change="new".'
        )
    length = stated_total(call_of(built), curve_of(built)) or total
    with contextlib.suppress(ScheduleError):  # A decay that has ended cannot be extended.
        if _resolves_alike(Schedule(with_total(call_of(began), length, began.total)), built):
            return saved.extend(step, length)
    return saved.switch(step, built, blend=total - step)


def _resolves_alike(a: Schedule, b: Schedule) -> bool:
    one, two = curve_of(a), curve_of(b)
    return (one.node, one.total) == (two.node, two.total)


def _with_runs(call: Call, change: Callable[[Run], Run]) -> Call:
    return replace(
        call, of=tuple(_with_runs(part, change) for part in call.of), run=change(call.run)
    )


def _epoch_samples(run: Run) -> float | None:
    if run.steps_per_epoch and isinstance(run.batch_size, int):
        return run.steps_per_epoch * run.batch_size
    return None


def _same_but_for_batches(a: Schedule, b: Schedule) -> bool:
    """Allow another batch size, and the other number of steps that it makes of the same epoch."""
    one, two = _epoch_samples(a.run), _epoch_samples(b.run)
    sizes = [s.run.batch_size for s in (a, b) if isinstance(s.run.batch_size, int)]
    same_epoch = one is not None and two is not None and abs(one - two) < max(sizes)

    def strip(run: Run) -> Run:
        return replace(
            run, batch_size=None, steps_per_epoch=None if same_epoch else run.steps_per_epoch
        )

    return _with_runs(call_of(a), strip) == _with_runs(call_of(b), strip)


def _rebatched(saved: Schedule, run: Run, step: int) -> Schedule:
    """Record a new batch size as a batch-size ramp, which keeps every length in its own unit."""
    old = saved.run
    if old.batch_size is None or run.batch_size in (None, old.batch_size):
        return saved
    timeline = Timeline(old)
    sizes: dict[int | str, int] = {s.step: int(s.size) for s in timeline.stages if s.step < step}
    for at, size in (
        [(0, run.batch_size)] if isinstance(run.batch_size, int) else run.batch_size or ()
    ):
        passed = timeline.advance(Fraction(0), timeline.measure(duration(at))) < step + Fraction(
            1, 2
        )
        sizes[step if passed else at] = size
    changes: dict[str, object] = {"batch_size": list(sizes.items())}
    if old.steps_per_epoch not in (None, run.steps_per_epoch):
        samples = old.dataset_size or round(_epoch_samples(old) or 0)
        changes |= {"steps_per_epoch": None, "dataset_size": samples}

    def change(inner: Run) -> Run:
        knows = inner.batch_size or inner.steps_per_epoch
        return replace(inner, **changes) if knows else inner  # type: ignore[arg-type]

    return Schedule(_with_runs(call_of(saved), change))


def data_seen(run: Run, step: int) -> tuple[int | None, int | None]:
    """Count the samples and tokens behind a step, where the run tells."""
    try:
        samples = round(Timeline(run).samples_at(step))
    except UnresolvedError:
        return None, None
    return samples, samples * run.seq_len if run.seq_len else None
