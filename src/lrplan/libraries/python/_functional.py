"""The schedules of optax and Keras, which are functions that an optimizer takes as its rate."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from lrplan.configs import PythonCall, Script, Tree, Unfollowed, UnfollowedError, Unknown, is_number
from lrplan.libraries.python._loops import UpdateClock
from lrplan.libraries.python._schedulers import options_of, parts_of, scheduler_name

_OPTIMIZER = re.compile(
    r"(tensorflow\.)?keras\.optimizers\.(legacy\.)?[A-Z]\w*|optax\.(scale_by_learning_rate|sgd"
    r"|n?adam\w*|ada(belief|delta|factor|grad|n)|amsgrad|lamb|lars|lion|radam|rmsprop|yogi)"
)
_KEEPS_THE_RATE = re.compile(
    r"optax\.(clip\w*|adaptive_grad_clip|zero_nans|add_decayed_weights|scale_by_adam)"
)
"""What `optax.chain` may hold beside the optimizer."""
_ONLY_LOGS = re.compile(r".*keras\.callbacks\.(ModelCheckpoint|TensorBoard|CSVLogger)")


def functional_schedules(script: Script) -> Iterator[tuple[str, Tree]]:
    """Yield each schedule that is an optimizer's rate, or all if the file has no optimizer."""
    calls = script.events(PythonCall)
    found = [c for c in calls if (scheduler_name(c.target) or "").startswith(("optax.", "keras."))]
    parts = {id(part) for call in found for part in parts_of(call)}
    optimizers = [call for call in calls if _OPTIMIZER.fullmatch(call.target)]
    for call in (each for each in found if id(each) not in parts):
        users = [each for each in optimizers if _rate_of(each) is call]
        if not users and (optimizers or script.escapes(call)):
            continue
        try:
            tree = options_of(script, call)
            target = tree.pop("_target_")
            script.state.put(tree, "scheduler", target, call.site.line, call.site.file)
            tree["run"] = _run(script, call, users[0]) if users else {}
        except UnfollowedError as error:
            tree = Unfollowed(error.reason, call.site)
        yield f"line-{call.site.line}", tree


def _rate_of(optimizer: PythonCall) -> Any:
    return optimizer.args[0] if optimizer.args else optimizer.get("learning_rate")


def _run(script: Script, schedule: PythonCall, optimizer: PythonCall) -> dict[str, Any]:
    """Return the length of the run. It is empty if the file only builds the optimizer."""
    if optimizer.target.startswith("optax."):
        return _optax_run(script, optimizer)
    for escape in (*script.escapes(schedule), *script.escapes(optimizer)):
        if escape.through.startswith("="):
            raise UnfollowedError(f"the rate may change, as {escape.cause}")
    if optimizer.get("gradient_accumulation_steps") or optimizer.gap:
        raise UnfollowedError(f"the optimizer at {optimizer.site.place} may accumulate gradients")
    uses = script.escapes(optimizer)
    if other := next((use for use in uses if not use.by or use.by.name != "compile"), None):
        raise UnfollowedError(f"the optimizer may change, as {other.cause}")
    for use in uses:
        _refuse_changed_model(script, use.by.receiver if use.by else None)
    return _keras_run(script) if uses else {}


def _refuse_changed_model(script: Script, model: Any) -> None:
    """Refuse a compiled model whose optimizer other code can reach or replace."""
    compiles = [call for call in script.calls(r".*\.compile") if not call.is_known]
    if len(compiles) > 1:
        raise UnfollowedError(f"{compiles[1].site.place} may compile the model again")
    for _, cause, through, by in script.escapes(model):
        is_handed_on = by and by.receiver is not model and not (by.is_known or through)
        if is_handed_on or through.endswith("optimizer"):
            raise UnfollowedError(f"the model's optimizer may change, as {cause}")


def _optax_run(script: Script, optimizer: PythonCall) -> dict[str, Any]:
    """Read the loop around `update`. A transformation cannot change, but another can wrap it."""
    uses = script.escapes(optimizer)
    for user in (use.by for use in uses if use.by and use.by.target.startswith("optax.")):
        others = (getattr(each, "target", "") for each in user.given if each is not optimizer)
        if user.name != "chain" or user.gap or not all(map(_KEEPS_THE_RATE.fullmatch, others)):
            raise UnfollowedError(f"{user.name}, at {user.site.place}, may change the rate")
        return _optax_run(script, user)
    uses = [use for use in uses if not use.by or use.by.name != "init"]
    match [use.by for use in uses]:
        case []:
            return {}
        case [PythonCall(target=".update", site=site)]:
            try:
                return UpdateClock(script, site).run()
            except UnfollowedError as error:
                return {"steps": error.reason}
    return {"steps": Unknown(f"the updates are not counted, as {uses[0].cause}")}


def _keras_run(script: Script) -> dict[str, Any]:
    """Read the length from the one call of `fit`."""
    fits = list(script.calls(r".*\.fit"))
    if len(fits) != 1 or fits[0].site.loops:
        return {"steps": Unknown("the script does not call fit just once")}
    options = script.options(fits[0], "x", "y", "batch_size", "epochs", "verbose", "callbacks")
    callbacks = options.get("callbacks") or []
    only_logs = isinstance(callbacks, list) and all(
        isinstance(each, Tree) and _ONLY_LOGS.fullmatch(each.get("_target_", ""))
        for each in callbacks
    )
    if not only_logs or options.gap or options.get("initial_epoch", 0) != 0:
        return {"steps": Unknown(f"the options of fit, at {fits[0].site.place}, may change it")}
    epochs = options.get("epochs", 1)
    size = options.get("steps_per_epoch")
    if size is None:
        return {"epochs": epochs}
    if is_number(epochs) and is_number(size):
        return {"steps": epochs * size}
    cause = f"the lengths that {fits[0].site.place} gives to fit are not followed"
    return {"steps": Unknown(cause)}
