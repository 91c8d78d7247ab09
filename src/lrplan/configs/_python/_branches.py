"""Joining what the two branches of an undecided condition have done."""

from __future__ import annotations

from typing import Any

from lrplan.configs._python._state import ITEMS, ScriptState, StepCall, Write
from lrplan.configs._python._values import (
    MISSING,
    Arithmetic,
    Rest,
    Scope,
    either,
    identity,
    same,
)
from lrplan.configs._tree import Unknown


def join_steps(state: ScriptState, first: int, second: int) -> None:
    """Count the steps that both branches make as certain, as with and without a scaler."""
    events = state.events
    site = state.site(0)
    steps = {i: each for i, each in enumerate(events[first:], first) if isinstance(each, StepCall)}
    yes = [i for i in steps if i < second]
    no = [i for i in steps if i >= second]
    is_direct = all(
        step.site.loops == site.loops and len(step.site.conditions) == len(site.conditions) + 1
        for step in steps.values()
    )
    if not (is_direct and len(yes) == len(no)):
        return
    if all(_are_alike(steps[a], steps[b]) for a, b in zip(yes, no, strict=True)):
        for i in yes:
            events[i] = steps[i]._replace(site=steps[i].site._replace(conditions=site.conditions))
        for i in reversed(no):
            del events[i]


def merged(
    state: ScriptState, test: Arithmetic | Unknown, slot: Write, yes: Any, no: Any, place: str
) -> Any:
    """Return what a slot holds after two branches, which leave `yes` and `no` in it."""
    container = slot.container
    if isinstance(container, Scope) and (yes is MISSING or no is MISSING):
        return no if yes is MISSING else yes  # Otherwise its use would be an error.
    value = either(test, yes, no, place)
    if isinstance(value, Unknown) and slot.key is ITEMS:
        return [Rest(value.cause, held=(*yes, *no))]
    if isinstance(container, Scope) and container.path == state.main:
        return state.as_variable(container, slot.key, value)
    return value


def _are_alike(a: StepCall, b: StepCall) -> bool:
    is_same_call = identity(a.receiver) == identity(b.receiver) and a.method == b.method
    return is_same_call and same(a.args, b.args) and same(a.rate, b.rate)
