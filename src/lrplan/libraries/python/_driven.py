"""Optimizers that lrplan's own scheduler drives.

lrplan's reader has the schedule. This module checks the loop around it, and finds its length.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrplan.configs import (
    PythonCall,
    Script,
    Site,
    Stop,
    Tree,
    Unfollowed,
    UnfollowedError,
    Unknown,
    is_end_of_plan,
)
from lrplan.libraries.python._loops import UpdateClock
from lrplan.libraries.python._steps import refuse_rival_rates, step_interval, steps_of, update_of

_LRPLANS_SCHEDULERS = {
    "lrplan.adapters.torch.Scheduler": ("optimizer", "schedule"),
    "lrplan.adapters.accelerate.prepare": ("accelerator", "optimizer", "schedule"),
}
"""The calls that build lrplan's own scheduler, with the arguments that they take by position."""
_KEEPS_THE_PLAN = (
    *("finished", "schedule", "plateau", "observe", "load_state_dict"),
    *("extend", "cooldown", "switch", "scale", "new_stage"),
)
"""What a script may use of lrplan's scheduler. A resume is exact, and an edit gets a note."""


def driven_optimizers(script: Script) -> Iterator[tuple[Any, Site, Tree]]:
    """Yield each optimizer under lrplan's scheduler, that scheduler's site, and the loop's keys."""
    for call in script.events(PythonCall):
        if call.target not in _LRPLANS_SCHEDULERS:
            continue
        given = _argument(call, "optimizer")
        for optimizer in given if isinstance(given, list) else [given]:
            try:
                run = _driven_run(script, optimizer, call)
            except UnfollowedError as error:
                run = Unfollowed(error.reason, call.site)
            yield optimizer, call.site, only_loop(run)


def _argument(call: PythonCall, name: str) -> Any:
    by_position = dict(zip(_LRPLANS_SCHEDULERS[call.target], call.args, strict=False))
    return by_position.get(name, call.get(name, call.gap))


def only_loop(run: Tree) -> Tree:
    """Return the keys of a loop whose schedule is left to lrplan's reader."""
    tree = Tree()
    tree["loop"] = run
    return tree


def _driven_run(script: Script, optimizer: Any, scheduler: PythonCall) -> Tree:
    """Return the run's length under lrplan's `Scheduler`, if nothing else can steer the rate."""
    schedule = _argument(scheduler, "schedule")
    if isinstance(schedule, Unknown):
        raise UnfollowedError(schedule)
    for what, value in (("optimizer", optimizer), ("scheduler", scheduler)):
        for _, cause, through, by in script.escapes(value):
            method = by.name if by and by.receiver is value else ""
            if by is not scheduler and (through or method) not in _KEEPS_THE_PLAN:
                raise UnfollowedError(f"the {what} may change, as {cause}")
    refuse_rival_rates(script, optimizer, [scheduler])
    if scheduler.site.loops:
        raise UnfollowedError(f"{scheduler.site.place} builds a scheduler again in a loop")
    run = Tree()
    if update := update_of(script, optimizer):
        steps = steps_of(script, scheduler)
        intervals = [step_interval(scheduler.site, step.site, update.site) for step in steps]
        if intervals != ["step"] or steps[0].args:
            cause = f"the scheduler may not be stepped once after the update at {update.site.place}"
            raise UnfollowedError(cause)
        if not _loops_end_with_the_plan(script, update.site):
            run.update(UpdateClock(script, update.site).run())
    return run


def _loops_end_with_the_plan(script: Script, update: Site) -> bool:
    """Return whether the loops run until `scheduler.finished`, or to the schedule's `total`."""
    stops = [stop for stop in script.events(Stop) if set(stop.site.loops) & set(update.loops)]
    ends = [test for stop in stops for test in stop.site.tests or [None]]
    if update.loops and update.loops[0].length is not None:
        is_count_of_updates = len(update.loops) == 1 and not update.tests
        ends.append(update.loops[0].length if is_count_of_updates else None)
    return bool(ends) and all(map(is_end_of_plan, ends))
