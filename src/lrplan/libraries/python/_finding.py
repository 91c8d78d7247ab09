"""Finding the schedule of each optimizer in a script, and writing it as the keys of a config.

A schedule is drawn only if every use of its optimizer and its scheduler was followed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lrplan.configs import (
    COUNT,
    MISSING,
    PythonCall,
    Script,
    Site,
    StepCall,
    Tensors,
    Tree,
    Unfollowed,
    UnfollowedError,
    Unknown,
    identity,
    is_number,
    same,
)
from lrplan.libraries.python._driven import driven_optimizers, only_loop
from lrplan.libraries.python._functional import functional_schedules
from lrplan.libraries.python._loops import UpdateClock, evaluator
from lrplan.libraries.python._schedulers import optimizer_of, options_of, parts_of, scheduler_name
from lrplan.libraries.python._steps import refuse_rival_rates, step_interval, steps_of, update_of

_CHECKED_STEPS = (0, 1, 7, 1000)


def schedules(script: Script) -> Iterator[tuple[str, Tree]]:
    """Yield each schedule of a script, under the line that starts it.

    Where lrplan's own schedule sets the rate, only the run's length is yielded, under `loop`.
    """
    driven = set()
    for optimizer, site, loop in driven_optimizers(script):
        driven.add(identity(optimizer))
        yield f"line-{site.line}", loop
    calls = script.events(PythonCall)
    schedulers = [
        call for call in calls if scheduler_name(call.target) and optimizer_of(call) is not None
    ]
    for optimizer, site in _optimizers(script, schedulers):
        if identity(optimizer) in driven:
            continue
        own = [call for call in schedulers if identity(optimizer_of(call)) == identity(optimizer)]
        try:
            tree = _schedule(script, optimizer, own, site)
        except UnfollowedError as error:
            tree = Unfollowed(error.reason, site)
        if tree is not None:
            yield f"line-{site.line}", tree
    yield from functional_schedules(script)


def _optimizers(script: Script, schedulers: list[PythonCall]) -> list[tuple[Any, Site]]:
    """List each optimizer with the site of its scheduler, or else of its rate or its creation."""
    found = [(optimizer_of(call), call.site) for call in reversed(schedulers)]
    setters = [step for step in script.events(StepCall) if step.rate is not MISSING]
    found += [(step.receiver, step.site) for step in setters]
    found += [(call, call.site) for call in script.events(PythonCall) if call.is_optimizer]
    firsts = {identity(optimizer): (optimizer, site) for optimizer, site in reversed(found)}
    return sorted(firsts.values(), key=lambda pair: pair[1].order)


def _schedule(
    script: Script, optimizer: Any, schedulers: list[PythonCall], site: Site
) -> Tree | None:
    """Return an optimizer's schedule, or None if it has none."""
    _refuse_escapes(script, "optimizer", optimizer, schedulers)
    update = update_of(script, optimizer)
    if update is None and not schedulers:
        return None
    refuse_rival_rates(script, optimizer, schedulers)
    _refuse_unknown_owners(script, optimizer)
    tree = Tree()
    clock = update and UpdateClock(script, update.site)
    tree["run"] = Tree()
    for key, value in (clock.run() if clock else {}).items():
        script.state.put(tree["run"], key, value, site.line, site.file)
    if schedulers:
        _add_scheduler(script, tree, _outermost(script, schedulers), update)
    if schedulers or not (update and clock) or update.rate is MISSING:
        _add_rate(script, tree, optimizer)
        return tree
    rate = update.rate
    is_lrplans = isinstance(rate, PythonCall) and rate.name == "__call__" and rate.args
    if is_lrplans and clock.in_steps(rate.args[0]) == "step":
        return only_loop(tree["run"])
    group = script.state.groups[identity(optimizer)].group(0)
    formula = rate if is_number(rate) else clock.in_steps(rate)
    script.state.put(tree, "formula", formula, group.lines.get("lr"), group.files.get("lr"))
    return tree


def _refuse_escapes(script: Script, what: str, value: Any, users: Sequence[PythonCall]) -> None:
    """Refuse an object that other code than its `users` can change."""
    for escape in script.escapes(value):
        if escape.through or not any(escape.by is user for user in users):
            raise UnfollowedError(f"the {what} may change, as {escape.cause}")


def _refuse_unknown_owners(script: Script, optimizer: Any) -> None:
    """Refuse an optimizer of an unknown class, or one that other unknown objects may steer."""
    if any(call is optimizer for call in script.events(PythonCall) if call.is_optimizer):
        return
    if isinstance(optimizer, PythonCall):
        raise UnfollowedError(f"{optimizer.name}, at {optimizer.site.place}, may set its own rate")
    stepped = {identity(step.receiver) for step in script.events(StepCall) if step.method}
    for step in script.events(StepCall):
        is_other = identity(step.receiver) != identity(optimizer)
        is_unexplained = step.rate is MISSING or identity(step.receiver) not in stepped
        if is_other and is_unexplained and not getattr(step.receiver, "is_known", False):
            raise UnfollowedError(
                f"code that is not followed may set the rate, at {step.site.place}"
            )


def _add_rate(script: Script, tree: Tree, optimizer: Any) -> None:
    """Add an optimizer's class and rate. If its groups have their own, take the first group's."""
    if not isinstance(optimizer, PythonCall):
        if "scheduler" not in tree:
            raise UnfollowedError("the optimizer comes from code that is not followed")
        tree["lr"] = Unknown("the optimizer comes from code that is not followed")
        return
    options = script.options(optimizer, "params", "lr")
    given = optimizer.args[0] if optimizer.args else optimizer.get("params")
    first = given[0] if isinstance(given, list) and given else given
    if type(first) is Tree:
        if "lr" in first or first.gap:
            options = script.plain(first)
        _refuse_changed_group(optimizer, first)
    elif not (isinstance(first, Tensors) or getattr(first, "is_known", False)):
        cause = (
            f"the groups at {optimizer.site.place} are not followed, and may have their own rates"
        )
        options["lr"] = Unknown(cause)
    tree["optimizer"] = optimizer.target
    rate = options.get("lr", options.gap)
    script.state.put(tree, "lr", rate, options.lines.get("lr"), options.files.get("lr"))


def _refuse_changed_group(optimizer: PythonCall, first: Tree) -> None:
    """Refuse a first group that changes later. An optimizer keeps the mapping, not a copy."""
    now = next((each[0] for each in optimizer.given if isinstance(each, list) and each), None)
    if not (type(now) is Tree and same(now.get("lr"), first.get("lr")) and now.gap is first.gap):
        raise UnfollowedError(f"the groups change after {optimizer.site.place} has taken them")


def _outermost(script: Script, schedulers: list[PythonCall]) -> PythonCall:
    """Return the scheduler that holds all the others of an optimizer. None of them may escape."""
    parts = {id(part) for call in schedulers for part in parts_of(call)}
    whole = [call for call in schedulers if id(call) not in parts]
    if len(whole) > 1:
        places = f"{whole[0].site.place} and at {whole[1].site.place}"
        raise UnfollowedError(f"two schedulers change the same rate, at {places}")
    for call in schedulers:
        _refuse_escapes(script, "scheduler", call, schedulers)
        if call.site.loops:
            raise UnfollowedError(f"{call.site.place} builds a scheduler again in a loop")
        if call is not whole[0] and (steps := steps_of(script, call)):
            raise UnfollowedError(f"{steps[0].site.place} steps a part of the scheduler")
    return whole[0]


def _add_scheduler(script: Script, tree: Tree, call: PythonCall, update: StepCall | None) -> None:
    options = options_of(script, call)
    script.state.put(tree, "scheduler", options.pop("_target_"), call.site.line, call.site.file)
    tree.add(options)
    tree.gap = options.gap
    interval = _interval(script, call, update)
    script.state.put(tree, "interval", interval, call.site.line, call.site.file)
    if call.name == "LambdaLR":
        if update is None or not call.samples:
            raise UnfollowedError(f"the function at {call.site.place} is not followed")
        clock = UpdateClock(script, update.site)
        factors = {clock.in_steps(each, {COUNT.text: "COUNT"}) for each in call.samples}
        factor = min(factors)
        if len(factors) > 1 or "step" in factor.replace("steps_per_epoch", ""):
            raise UnfollowedError(
                f"the function at {call.site.place} reads a variable that changes"
            )
        count = "(step // steps_per_epoch)" if interval == "epoch" else "step"
        tree["lr_lambda"] = factor.replace("COUNT", count)


def _interval(script: Script, scheduler: PythonCall, update: StepCall | None) -> str:
    """Return whether the loops step a scheduler after each "step" or each "epoch"."""
    steps = steps_of(script, scheduler)
    is_timms = scheduler.target.startswith("timm.")
    if is_timms:  # Its schedulers ignore one of the two methods.
        method = "step" if scheduler.get("t_in_epochs", True) else "step_update"
        steps = [step for step in steps if step.method == method]
    counts_updates = scheduler.name == "OneCycleLR" or not scheduler.name[0].isupper()
    if not steps and not update and counts_updates and not script.events(StepCall):
        return "step"  # The file only builds it.
    if not (steps and update):
        raise UnfollowedError("the script does not show both the updates and the scheduler's steps")
    site = steps[-1].site
    interval = step_interval(scheduler.site, site, update.site)
    if not interval or len(steps) > 1:
        raise UnfollowedError(
            f"{site.place} may not step the scheduler once after each update or epoch"
        )
    if is_timms:
        _check_count(UpdateClock(script, update.site), steps[0], interval)
    elif steps[0].args and not scheduler.name.endswith("Plateau"):
        raise UnfollowedError(f"{site.place} gives the scheduler its step")
    return interval


def _check_count(clock: UpdateClock, step: StepCall, interval: str) -> None:
    """Check that one of timm's schedulers is given the number of the next update or epoch."""
    size = clock.epoch if is_number(clock.epoch) else 1009
    given = evaluator(clock.in_steps(step.args[0] if step.args else None), size)
    stride = size if interval == "epoch" else 1
    is_its_unit = (interval == "epoch") == (step.method == "step")
    if not is_its_unit or any(given(count * stride) != count + 1 for count in _CHECKED_STEPS):
        raise UnfollowedError(
            f"{step.site.place} gives the scheduler another {interval} than the next"
        )
