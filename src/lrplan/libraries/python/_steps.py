"""The statements that step an optimizer or a scheduler, or that set a rate by hand."""

from __future__ import annotations

from typing import Any

from lrplan.configs import (
    PythonCall,
    Script,
    Site,
    StepCall,
    UnfollowedError,
    identity,
)


def refuse_rival_rates(script: Script, optimizer: Any, schedulers: list[PythonCall]) -> None:
    """Refuse a rate that is set by hand beside a scheduler, or in a group that may be the first."""
    groups = script.state.groups.get(identity(optimizer))
    for index, group in groups.by_index.items() if groups else ():
        keys = [key for key in group if key == "lr" or key.endswith("_lr")]
        if keys and (index < 0 or (index == 0 and schedulers)):
            place = Site((), (), 0, group.lines.get(keys[0], 0), group.files.get(keys[0])).place
            raise UnfollowedError(f"{place} also sets the rate by hand")


def update_of(script: Script, optimizer: Any) -> StepCall | None:
    """Return the one statement that updates with an optimizer, if there is one."""
    steps = [
        step for step in script.events(StepCall) if identity(step.receiver) == identity(optimizer)
    ]
    updates = [step for step in steps if step.method]
    if not updates and steps:  # A loop that does nothing but set the rate shows a plan.
        updates = steps
        if any(call.site.loops for call in script.events(PythonCall)):
            raise UnfollowedError(f"the loop at {steps[0].site.place} shows no update")
    if len(updates) > 1:
        places = f"{updates[0].site.place} and at {updates[1].site.place}"
        raise UnfollowedError(f"the optimizer updates in several stages, at {places}")
    if isinstance(optimizer, PythonCall) and optimizer.site.loops:
        raise UnfollowedError(f"{optimizer.site.place} builds an optimizer again in a loop")
    return updates[0] if updates else None


def steps_of(script: Script, scheduler: PythonCall) -> list[StepCall]:
    """List the statements that step a scheduler."""
    return [step for step in script.events(StepCall) if step.receiver is scheduler]


def step_interval(built: Site, step: Site, update: Site) -> str | None:
    """Return "step" if a scheduler surely steps after each update, or "epoch" after each epoch.

    The sites are where it is `built`, where it is stepped, and where the optimizer updates.
    """
    outside_loops = step.conditions[: -len(step.tests) or None]
    shared = {id(condition) for condition in update.conditions}
    is_certain = all(id(each) in shared for each in (*built.conditions, *outside_loops))
    if not is_certain or step.order < update.order:
        return None
    if step.loops == update.loops and step.tests == update.tests:
        return "step"
    is_after_epoch = len(update.loops) == 2 and step.loops == update.loops[:1]
    return "epoch" if is_after_epoch and not step.tests else None
