"""Deciding which schedules and rates continue, where a checkpoint and the script disagree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from lrplan.core import HOW_TO_CHOOSE, Schedule, ScheduleError, rate_label, resume_schedule
from lrplan.scheduler._groups import ScriptGroup, initial_ratios, reference_rate
from lrplan.scheduler._hyperparameters import is_rate
from lrplan.scheduler._state import Group, State

_Change = Literal["jump", "fade"] | None
"""How a group's current ratio becomes the script's. With None, it stays."""


def resume_state(
    state: State, script: dict[str, Schedule], script_groups: list[ScriptGroup], on_change: str
) -> State:
    """Return the state to continue from, given the saved one and what the script has built."""
    original = _original_groups(state, script_groups)
    new_groups = [
        Group(ratio, True, group.optimizer, initial_ratio=ratio, stated=group.stated)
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
            initial_schedules=script,
            schedules=script,
            reference=reference,
            groups=new_groups,
            edit_keys=[],
            unhurried_end=None,
        )

    # The same rates can be written with a peak or without. Compare both sides with one.
    names = [group.schedule for group in original]
    for name in dict.fromkeys(names):
        saved = state.initial_schedules[name]
        if script[name].relative and not saved.relative:
            reference = saved.peak or 1.0
            script = script | {name: script[name].replace(peak=reference)}
            new_groups = _divided_groups(new_groups, names, name, reference)
        elif saved.relative and not script[name].relative:
            state = _with_peak(state, name, script[name].peak or 1.0, script_groups)
    state = _resume_schedules(state, script, on_change)
    return _resume_ratios(state, new_groups, names, reference, on_change)


def _resume_schedules(state: State, script: dict[str, Schedule], on_change: str) -> State:
    """Choose between each saved schedule and the script's, by `on_change`."""
    step = max(state.step, 0)
    initial = dict(script)
    schedules = dict(script)
    for name in (name for name in script if name in state.schedules):
        saved = state.initial_schedules[name], state.schedules[name]
        initial[name], schedules[name], kept = resume_schedule(
            name, *saved, script[name], step, on_change
        )
        if is_rate(name) and not kept:
            # An edit of the new schedule repeats no saved one. The exception is a saved edit that
            # has set the rate from which "continue" starts.
            lasting = [key for key in state.edit_keys if key.startswith(("scale(", "new_stage("))]
            edit_keys = lasting if on_change == "continue" else []
            state = replace(state, edit_keys=edit_keys, unhurried_end=None)
    return replace(state, initial_schedules=initial, schedules=schedules)


def as_the_script_built(groups: list[ScriptGroup], state: State) -> list[ScriptGroup]:
    """Return the groups as they were before the script loaded a checkpoint into its optimizer.

    A group that holds exactly the rate of the saved step has lost its `initial_lr`, as happens
    under `torch.distributed.checkpoint`, and gets its saved base rate back. If a group's base rate
    was the `lr` passed to the saved optimizer, it gets the `lr` passed to this one.
    """
    step = max(state.step, 0)
    cuts = (state.plateau or {}).get("scale", 1)
    matches = zip(state.groups, _places_of(state.groups, groups), strict=True)
    built = list(groups)
    for saved, place in matches:
        schedule = None if place is None else state.schedules.get(groups[place].schedule)
        if (
            place is None
            or saved.initial_ratio is None
            or schedule is None
            or not schedule.relative
        ):
            continue
        group = groups[place]
        rate_then = saved.rate(schedule(step) * cuts, step)
        if group.rate != group.stated and math.isclose(group.rate, rate_then, rel_tol=1e-6):
            group = group._replace(rate=saved.initial_ratio, scale=1.0)
        if group.stated and group.rate == saved.stated:
            group = group._replace(rate=group.stated)
        built[place] = group
    return built


def _with_peak(state: State, name: str, peak: float, script_groups: Sequence[ScriptGroup]) -> State:
    """Return a state in which a relative schedule has this peak, and every rate is unchanged."""
    places = _places_of(state.groups, script_groups)
    followed = [None if place is None else script_groups[place].schedule for place in places]
    initial = state.initial_schedules
    return replace(
        state,
        initial_schedules=initial | {name: initial[name].replace(peak=peak)},
        schedules=state.schedules | {name: state.schedules[name].replace(peak=peak)},
        reference=peak,
        groups=_divided_groups(state.groups, followed, name, peak),
    )


def _divided_groups(
    groups: list[Group], followed: Sequence[str | None], name: str, peak: float
) -> list[Group]:
    """Divide by `peak` the ratios of the groups that follow `name`. All groups follow "lr"."""
    return [
        group.divided_by(peak) if name in ("lr", own) else group
        for group, own in zip(groups, followed, strict=True)
    ]


def _places_of(saved: Sequence[Group], script: Sequence[ScriptGroup]) -> list[int | None]:
    """Return each saved group's index among the script's, matched by its place in its optimizer."""
    places = {
        number: iter([at for at, group in enumerate(script) if group.optimizer == number])
        for number in {group.optimizer for group in saved}
    }
    return [next(places[group.optimizer], None) for group in saved]


def _original_groups(state: State, script: list[ScriptGroup]) -> list[ScriptGroup]:
    """Return the script's groups that the saved run had from its start."""
    saved = [group for group in state.groups if group.initial_ratio is not None]
    found = [script[place] for place in _places_of(saved, script) if place is not None]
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
    step = max(state.step, 0)
    saved = [group for group in state.groups if group.initial_ratio is not None]
    old = [group.ratio_at(step) for group in saved]
    new = [group.ratio for group in new_groups]
    if _has_same_ratios(state, saved, new):
        groups = _with_script_ratios(state, new_groups, None)
        reference = state.reference if state.version > 1 else reference
        return replace(state, groups=groups, reference=reference)
    if step and on_change == "error":
        peaks = [state.schedules[name].peak for name in names]
        raise ScheduleError(
            f"The run was saved at step {step} with its parameter groups peaking at "
            f"{_list_rates(old, peaks)}, but is resumed with {_list_rates(new, peaks)}. "
            f"{HOW_TO_CHOOSE.format('rates', 'ones')}"
        )
    if step and on_change == "saved":
        return state
    change: _Change = "fade" if step and on_change == "continue" else "jump"
    groups = _with_script_ratios(state, new_groups, change)
    return replace(state, groups=groups, reference=reference)


def _has_same_ratios(state: State, saved: list[Group], ratios: list[float]) -> bool:
    """Return whether the script's ratios are those that the run started with, or has now."""
    if state.version == 1 and set(ratios) == {1}:
        return True  # Version 1 may have saved ratios that it took over from another scheduler.
    initial = [group.initial_ratio or 0 for group in saved]
    current = [group.ratio_at(max(state.step, 0)) for group in saved]
    is_close = partial(math.isclose, rel_tol=1e-6)
    return all(map(is_close, initial, ratios)) or all(map(is_close, current, ratios))


def _with_script_ratios(state: State, new_groups: list[Group], change: _Change) -> list[Group]:
    """Return the saved groups, with the script's ratios as their initial ones."""
    step = max(state.step, 0)
    end = max(next(iter(state.schedules.values())).total or step + step // 10, step + 1)
    from_script = iter(new_groups)
    groups = []
    for group in state.groups:
        if group.initial_ratio is not None:  # Otherwise it was added during the run.
            new = next(from_script)
            group = replace(group, initial_ratio=new.ratio, stated=new.stated)
            if change:
                fade = (group.ratio_at(step), step, end) if change == "fade" else None
                group = replace(group, ratio=new.ratio, fade=fade, held=None)
        groups.append(group)
    return groups


def _list_rates(ratios: list[float], peaks: list[float]) -> str:
    rates = [rate_label(ratio * peak, digits=6) for ratio, peak in zip(ratios, peaks, strict=True)]
    return ", ".join(rates[:20]) + ", ..." * (len(rates) > 20)
