"""Which schedule continues when a saved run meets the one that the script builds."""

from __future__ import annotations

import contextlib

from lrplan.adapters._batches import in_common_samples, rebatched, same_but_for_batches
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._replan import stated_total, with_total
from lrplan.core._schedule import Schedule, call_of, curve_of

CHOICES = ("error", "saved", "new", "continue")


def continuation(
    name: str, began: Schedule, saved: Schedule, built: Schedule, step: int, on_change: str
) -> tuple[Schedule, Schedule]:
    """Give the schedule that the run counts as having begun with, and the one that it follows.

    The run `began` with one schedule and had come to follow `saved` by `step`. The script that
    resumes it has `built` a schedule, which is usually the first.
    """
    began, saved, asked = in_common_samples(began, saved, built)
    first, built, same_plan = began, asked, False
    with contextlib.suppress(ScheduleError):  # A dialect that counts whole epochs cannot rebatch.
        # All three take the batch sizes that the run has had, and from here on the new ones.
        first, saved, built = [
            rebatched(s, saved.run, asked.run, step) for s in (began, saved, asked)
        ]
        same_plan = same_but_for_batches(began, asked)
    if same_plan or _resolves_alike(first, built):
        return began, saved

    from lrplan.core._survey import first_difference

    differs = first_difference(curve_of(saved), curve_of(built), step)
    if differs is None or on_change == "new":
        return asked, built
    if on_change == "saved":
        return began, saved
    if on_change == "continue":
        return asked, _continued(first, saved, built, step)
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
