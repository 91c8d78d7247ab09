"""Deciding which schedule continues, where the saved one and the script's disagree."""

from __future__ import annotations

import contextlib

from lrplan.core._arguments import one_of
from lrplan.core._batches import same_except_batch_size, with_common_seq_len, with_new_batch_size
from lrplan.core._calls import Call
from lrplan.core._diagnostics import ScheduleError, brief
from lrplan.core._replan import stated_total, with_total
from lrplan.core._schedule import Schedule, call_of, curve_of, earlier_of

ON_CHANGE = ("error", "saved", "new", "continue")
"""The values of `on_change`."""
HOW_TO_CHOOSE = (
    'Pass on_change="saved" to keep the saved {0}, "new" to jump to the new {1}, or "continue" to '
    "get there by the run's end, without a jump."
)


def resume_schedule(
    name: str, began: Schedule, saved: Schedule, script: Schedule, step: int, on_change: str
) -> tuple[Schedule, Schedule, bool]:
    """Choose between a saved schedule and the script's, by `on_change`.

    Args:
        name: What the schedule sets, such as "lr", for errors.
        began: The schedule that the run began with.
        saved: That schedule with the edits that were made up to `step`.
        script: The schedule that the script builds today, which usually equals `began`.
        step: The number of updates done.
        on_change: What to do if the script's schedule has another past than the saved one.

    Returns:
        The new value for `began`, the schedule to follow, and whether that is the saved one.
    """
    began, saved, script = with_common_seq_len(began, saved, script)
    (first, saved, new), is_same_plan = _on_new_batches(began, saved, script, step)
    if is_same_plan:
        return began, saved, True

    from lrplan.core._sampling import first_difference

    # An edit that was made just before the save may have changed the next update's rate too.
    settled = step + (saved(step) != first(step))
    differs = first_difference(curve_of(saved), curve_of(new), settled)
    if differs is None or on_change == "new":
        return script, new, False
    if on_change == "saved":
        return began, saved, True
    if on_change == "continue":
        return script, continue_smoothly(first, saved, new, step), False
    raise ScheduleError(
        f"The run was saved at step {step} with {name}={brief(saved, 200)}, but is resumed with "
        f"{brief(new, 200)}. They first differ at step {differs}: {saved(differs):.10g} then, "
        f"{new(differs):.10g} now. " + HOW_TO_CHOOSE.format("schedule", "one")
    )


def _on_new_batches(
    began: Schedule, saved: Schedule, script: Schedule, step: int
) -> tuple[list[Schedule], bool]:
    """Return the three schedules with the run's batch sizes up to `step`, and then the script's.

    Also return whether the script has built the plan that the run began with.
    """
    three = [began, saved, script]
    try:
        three = [with_new_batch_size(each, saved.run, script.run, step) for each in three]
    except ScheduleError:  # A dialect that counts whole epochs cannot change its batch size.
        return three, _same_curve(began, script)
    return three, same_except_batch_size(began, script) or _same_curve(three[0], three[2])


def resume_from(saved: Schedule, script: Schedule, step: int, on_change: str) -> Schedule:
    """Implement `Schedule.resume`, which has to recover the first plan from the saved schedule."""
    on_change = one_of(*ON_CHANGE)("on_change", on_change)
    if saved.relative != script.relative:  # The same rates can be written with a peak or without.
        peak = (script if saved.relative else saved).peak
        saved, script = (s.replace(peak=peak) if s.relative else s for s in (saved, script))
    plans = [
        Schedule(_first_edits(call, _edit_count(call_of(script))))
        for call in (*earlier_of(saved), call_of(saved))
    ]
    same = (p for p in plans if _is_same_plan(p, saved, script, step))
    began, followed, is_kept = resume_schedule(
        "lr", next(same, plans[0]), saved, script, step, on_change
    )
    if is_kept:
        return Schedule(call_of(followed), earlier_of(saved))
    return Schedule(call_of(followed), () if followed == began else (call_of(began),))


def _is_same_plan(began: Schedule, saved: Schedule, script: Schedule, step: int) -> bool:
    began, saved, script = with_common_seq_len(began, saved, script)
    return _on_new_batches(began, saved, script, step)[1]


def _edit_count(call: Call) -> int:
    return len(call.of) - 1 if call.name == "edited" else 0


def _first_edits(call: Call, count: int) -> Call:
    while _edit_count(call) > count:
        call = call.before_last_edit
    return call


def continue_smoothly(began: Schedule, saved: Schedule, new: Schedule, step: int) -> Schedule:
    """Extend the run if only its length has changed, or else blend into the new schedule."""
    total = new.total
    if total is None:
        return saved.switch(step, new, blend=max(1, step // 10))
    if total <= step:
        raise ScheduleError(
            f"The new schedule ends at step {total}, but the saved run is at step {step}. "
            'Lengthen it, or pass on_change="new".'
        )
    length = stated_total(call_of(new), curve_of(new)) or total
    only_length = False
    with contextlib.suppress(ScheduleError):  # The old schedule may not fit the new length.
        only_length = _same_curve(Schedule(with_total(call_of(began), length, began.total)), new)
    if only_length:
        return saved.extend(step, length)
    return saved.switch(step, new, blend=total - step)


def _same_curve(first: Schedule, second: Schedule) -> bool:
    one, two = curve_of(first), curve_of(second)
    return (one.node, one.total) == (two.node, two.total)
