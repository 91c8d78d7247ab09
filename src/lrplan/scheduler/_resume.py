"""Deciding which schedules and rates continue, where a checkpoint and the script disagree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from lrplan.core import HOW_TO_CHOOSE, Schedule, ScheduleError, rate_label, resume_schedule
from lrplan.scheduler._groups import ScriptGroup, initial_ratios, reference_rate
from lrplan.scheduler._hyperparameters import is_rate
from lrplan.scheduler._state import Group, State


def resume_state(
    state: State, script: dict[str, Schedule], script_groups: list[ScriptGroup], on_change: str
) -> State:
    """Give the state to go on from, given the saved one and the script's schedules and groups."""
    original = _original_groups(state, script_groups)
    new_groups = [
        Group(ratio, True, group.optimizer, ratio, stated=group.stated)
        for group, ratio in zip(original, initial_ratios(original, script), strict=True)
    ]
    reference = reference_rate(original, next(iter(script.values())))
    regrouped = any(map(is_rate, state.schedules.keys() ^ script.keys()))
    if state.schedules.keys() != script.keys() and state.step > 0:
        if on_change == "saved":
            return state
        if on_change == "error" or (on_change == "continue" and regrouped):
            raise ScheduleError(
                f"The saved run scheduled {', '.join(state.schedules)}, but this scheduler has "
                f'{", ".join(script)}. Pass on_change="saved" to keep the saved ones, or '
                'on_change="new" to jump to the new ones.'
            )
    if regrouped:
        return replace(
            state,
            began=script,
            schedules=script,
            reference=reference,
            groups=new_groups,
            requests=[],
            unhurried_end=None,
        )

    # The same rates can be written with a peak or without. Compare both sides with one.
    script, names = dict(script), [group.schedule for group in original]
    for name in dict.fromkeys(names):
        if script[name].relative and not state.began[name].relative:
            reference = state.began[name].peak or 1.0
            script[name] = script[name].replace(peak=reference)
            new_groups = [
                group.divided_by(reference) if followed == name else group
                for group, followed in zip(new_groups, names, strict=True)
            ]
        elif state.began[name].relative and not script[name].relative:
            state = _with_peak(state, name, script[name].peak or 1.0, script_groups)
    began, schedules = dict(script), dict(script)
    for name in (name for name in script if name in state.schedules):
        saved, step = (state.began[name], state.schedules[name]), max(state.step, 0)
        began[name], schedules[name], kept = resume_schedule(
            name, *saved, script[name], step, on_change
        )
        if is_rate(name) and not kept:  # Edits of a new schedule repeat none of the saved ones.
            lasting = [key for key in state.requests if key.startswith(("scale(", "new_stage("))]
            requests = lasting if on_change == "continue" else []  # It goes on from their rate.
            state = replace(state, requests=requests, unhurried_end=None)
    state = replace(state, began=began, schedules=schedules)
    return _resume_ratios(state, new_groups, names, reference, on_change)


def as_the_script_built(groups: list[ScriptGroup], state: State) -> list[ScriptGroup]:
    """Undo what loading the optimizer, before the scheduler was built, has done to the groups.

    A group that holds the very rate of the saved step has lost its `initial_lr`, as under
    `torch.distributed.checkpoint`. One at the rate that its optimizer was then given gets the one
    that it is given now.
    """
    step = max(state.step, 0)
    cuts = (state.plateau or {}).get("scale", 1)
    matches = zip(state.groups, _places_of(state.groups, groups), strict=True)
    built = list(groups)
    for saved, place in matches:
        schedule = None if place is None else state.schedules.get(groups[place].schedule)
        if place is None or saved.began is None or schedule is None or not schedule.relative:
            continue
        group = groups[place]
        rate_then = saved.rate(schedule(step) * cuts, step)
        if group.rate != group.stated and math.isclose(group.rate, rate_then, rel_tol=1e-6):
            group = group._replace(rate=saved.began, scale=1.0)
        if group.stated and group.rate == saved.stated:
            group = group._replace(rate=group.stated)
        built[place] = group
    return built


def _with_peak(state: State, name: str, peak: float, script_groups: Sequence[ScriptGroup]) -> State:
    """Give a saved relative schedule a peak, and keep every rate as it is."""
    matches = _match_groups(state.groups, script_groups)
    groups = [
        group.divided_by(peak) if name == "lr" or (match and match.schedule == name) else group
        for group, match in zip(state.groups, matches, strict=True)
    ]
    return replace(
        state,
        began=state.began | {name: state.began[name].replace(peak=peak)},
        schedules=state.schedules | {name: state.schedules[name].replace(peak=peak)},
        reference=peak,
        groups=groups,
    )


def _match_groups(
    saved: Sequence[Group], script: Sequence[ScriptGroup]
) -> list[ScriptGroup | None]:
    return [None if place is None else script[place] for place in _places_of(saved, script)]


def _places_of(saved: Sequence[Group], script: Sequence[ScriptGroup]) -> list[int | None]:
    """Find each saved group among the script's, by its position in its optimizer."""
    places = {
        number: iter([at for at, group in enumerate(script) if group.optimizer == number])
        for number in {group.optimizer for group in saved}
    }
    return [next(places[group.optimizer], None) for group in saved]


def _original_groups(state: State, script: list[ScriptGroup]) -> list[ScriptGroup]:
    """Pick the script's groups that the saved run had from its start."""
    saved = [group for group in state.groups if group.began is not None]
    found = [match for match in _match_groups(saved, script) if match]
    optimizers = len({group.optimizer for group in saved})
    if len(found) < len(saved) or optimizers != script[-1].optimizer + 1:
        raise ScheduleError(
            f"The run was saved with {len(saved)} parameter groups in {optimizers} "
            f"optimizer{'s' * (optimizers > 1)}, but there are {len(script)} in "
            f"{script[-1].optimizer + 1}. Build the same groups."
        )
    return found


def _resume_ratios(
    state: State, new_groups: list[Group], names: list[str], reference: float, on_change: str
) -> State:
    """Choose between the saved ratios of the groups and the script's, by `on_change`."""
    saved = [group for group in state.groups if group.began is not None]
    new, step = [group.ratio for group in new_groups], max(state.step, 0)

    def unchanged(ratios: list[float]) -> bool:
        return all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(ratios, new, strict=True))

    old = [group.ratio_at(step) for group in saved]
    same = unchanged([group.began or 0 for group in saved]) or unchanged(old)
    # Version 1 does not tell the script's ratios from those taken over from another scheduler.
    same |= state.version == 1 and set(new) == {1}
    if step and not same and on_change == "error":
        peaks = [state.schedules[name].peak for name in names]
        then, now = (_list_rates(ratios, peaks) for ratios in (old, new))
        raise ScheduleError(
            f"The run was saved at step {step} with its parameter groups peaking at {then}, but "
            f"is resumed with {now}. {HOW_TO_CHOOSE.format('rates', 'ones')}"
        )
    if step and not same and on_change == "saved":
        return state
    end = max(next(iter(state.schedules.values())).total or step + step // 10, step + 1)
    groups, scripts = [], iter(new_groups)
    for group in state.groups:
        if group.began is not None:
            fades = step and on_change == "continue"
            fade = (group.ratio_at(step), step, end) if fades else None
            script = next(scripts)
            group = replace(group, began=script.ratio, stated=script.stated)
            group = group if same else replace(group, ratio=script.ratio, fade=fade, held=None)
        groups.append(group)
    keeps_reference = same and state.version > 1
    return replace(
        state, groups=groups, reference=state.reference if keeps_reference else reference
    )


def _list_rates(ratios: list[float], peaks: list[float]) -> str:
    rates = [rate_label(ratio * peak, digits=6) for ratio, peak in zip(ratios, peaks, strict=True)]
    return ", ".join(rates[:20]) + ", ..." * (len(rates) > 20)
