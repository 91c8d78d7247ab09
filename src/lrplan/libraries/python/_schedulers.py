"""The calls that build schedulers in a script, and their arguments by name."""

from __future__ import annotations

import re
from typing import Any

from lrplan.configs import PythonCall, Script, Tree, UnfollowedError, Unknown
from lrplan.libraries import kit
from lrplan.libraries.python._loops import in_epochs

_OTHER_DIALECTS = {
    r"optax\.(?:schedules\.)?(\w+_schedule|exponential_decay|join_schedules)": "optax",
    r"(?:tensorflow\.)?keras\.optimizers\.schedules\.(\w+)": "keras",
    r"megengine\.optimizer\.(?:multi_step_lr\.)?(MultiStepLR)": "megengine",
}
_POSITIONAL = {
    "torch.LinearLR": ("start_factor", "end_factor", "total_iters"),
    "torch.ConstantLR": ("factor", "total_iters"),
    "torch.LambdaLR": ("lr_lambda",),
    "transformers.inverse_sqrt": ("num_warmup_steps", "timescale"),
    "transformers.warmup_stable_decay": (
        "num_warmup_steps",
        "num_decay_steps",
        "num_training_steps",
    ),
    "transformers.polynomial": ("num_warmup_steps", "num_training_steps", "lr_end", "power"),
}
"""The arguments after the optimizer, where a dialect lists its options in another order."""


def scheduler_name(target: str) -> str | None:
    """Return the dialect's name for a scheduler that a script calls."""
    for pattern, dialect in _OTHER_DIALECTS.items():
        if match := re.fullmatch(pattern, target):
            return f"{dialect}.{match[1]}"
    return kit.dialect_of(target) if "." in target and "cli." not in target else None


def _names(call: PythonCall) -> list[str]:
    """List the arguments that a scheduler takes by position."""
    name = scheduler_name(call.target) or ""
    if name == "torch.ChainedScheduler":
        return ["schedulers", "optimizer"]
    try:
        own = [option for option in kit.options_of(name) if option != "lr"]
    except kit.ScheduleError:
        own = []
    if name.startswith("transformers."):
        own = ["num_warmup_steps", "num_training_steps", "num_cycles"]
    own = [*_POSITIONAL.get(name, own)]
    if name.startswith(("optax.", "keras.")):
        return own
    return ["name", "optimizer", *own] if name == "transformers.scheduler" else ["optimizer", *own]


def _given(call: PythonCall) -> dict[str, Any]:
    return {**dict(zip(_names(call), call.args, strict=False)), **call}


def parts_of(call: PythonCall) -> list[PythonCall]:
    """List the schedulers that another one joins."""
    given = _given(call)
    parts = given.get("schedulers") or given.get("schedules")
    is_known = isinstance(parts, list) and all(
        isinstance(part, PythonCall) and scheduler_name(part.target) for part in parts
    )
    return list(parts or ()) if is_known else []


def optimizer_of(call: PythonCall) -> Any:
    """Return a scheduler's optimizer. The schedules of optax and Keras have none."""
    parts = parts_of(call)
    return _given(call).get("optimizer", optimizer_of(parts[0]) if parts else None)


def options_of(script: Script, call: PythonCall) -> Tree:
    """Return a scheduler's arguments by name, without its optimizer."""
    names = _names(call)
    given = _given(call)
    tree = script.options(call, *names)
    tree.pop("optimizer", None)
    if len(call.args) > len(names):
        raise UnfollowedError(f"{call.site.place} has more arguments by position than are known")
    if tree.get("last_epoch", -1) != -1:
        cause = f"the scheduler at {call.site.place} may start at a later step"
        raise UnfollowedError(Unknown(cause, getattr(tree["last_epoch"], "variable", "")))
    for key in tree.keys() & {"schedulers", "schedules"}:
        parts = parts_of(call)
        is_repeated = len(set(map(id, parts))) < len(parts)
        if not parts or is_repeated or any(part.samples for part in parts):
            raise UnfollowedError(
                f"the parts of the scheduler at {call.site.place} are not followed"
            )
        tree[key] = [options_of(script, part) for part in parts]
    if epochs := in_epochs(given.get("num_training_steps")):
        tree["num_training_steps"] = f"{epochs:g} epochs"
    return tree
