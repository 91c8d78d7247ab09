"""Finding a script's schedulers and hand-set rates, and writing each as the keys of a config."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from lrplan.configs import (
    COUNT,
    MISSING,
    Formula,
    Function,
    Partial,
    PythonCall,
    Script,
    Step,
    Tree,
    Unknown,
    formula,
)
from lrplan.libraries import kit
from lrplan.libraries.python._loops import UpdateClock, in_epochs

_OPTIMIZER = re.compile(
    r".*\.optim(izers?)?\.(?!lr_sch|swa_)(\w+\.)?[A-Z]\w*|(.*\.)?\w*(Adam\w*|SGD|Lion|Muon)"
)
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
_GROUP_WITH_RATE = re.compile(
    r"""(?s)["']params["']\s*:[^{}]{0,300}["']lr["']\s*:|["']lr["']\s*:[^{}]{0,300}["']params["']"""
)
_MAY_SET_A_RATE = re.compile(r"sched|(\b|_)lr(\b|_)|LR|learning_rate|warm|decay|cosine", re.I)


def scheduler_name(target: str) -> str | None:
    """Give the dialect's name for a scheduler that a script calls."""
    for pattern, dialect in _OTHER_DIALECTS.items():
        if match := re.fullmatch(pattern, target):
            return f"{dialect}.{match[1]}"
    return kit.dialect_of(target) if "." in target and "cli." not in target else None


def schedules(script: Script) -> Iterator[tuple[str, Tree]]:
    """Give each schedule of a script, under the line that starts it."""
    updates = _updates(script)
    calls = [call for call in script.events(PythonCall) if scheduler_name(call.target)]
    parts = {id(part) for call in calls for part in _parts(call)}
    schedulers = [call for call in calls if id(call) not in parts and _is_used(script, call)]
    for call in schedulers:
        yield f"line-{call.site.line}", _scheduler(script, call, updates, schedulers)
    for update in [] if schedulers else updates:
        for index, rate in update.rates.items():
            name = f"line-{update.site.line}" + (f"-group-{index}" if len(update.rates) > 1 else "")
            if not _is_lrplans_value(script, update, rate):
                yield name, _by_hand(script, update, rate)
        if not update.rates and _keeps_its_rate(script, optimizer := _optimizer_of(update)):
            tree = _with_run(script, update, optimizer.site.line)
            _add_rate(script, tree, optimizer)
            yield f"line-{optimizer.site.line}", tree


def _is_lrplans_value(script: Script, update: Step, rate: Any) -> bool:
    """Tell a rate of `schedule(step)`, for which that schedule's own reader is the one to ask."""
    is_value = isinstance(rate, PythonCall) and rate.name == "__call__" and rate.args
    return bool(is_value) and UpdateClock(script, update.site).in_steps(rate.args[0]) == "step"


def _is_optimizer(value: Any) -> bool:
    return isinstance(value, PythonCall) and bool(_OPTIMIZER.fullmatch(value.target))


def _optimizer_of(update: Step) -> Any:
    return next(filter(_is_optimizer, (update.receiver, *update.args[:1])), update.receiver)


def _updates(script: Script) -> list[Step]:
    """List the optimizers' steps, or else the ends of the loops that count steps."""
    steps = [step for step in script.events(Step) if step.site.loops]
    real = [
        step
        for step in steps
        if step.written
        and (
            step.rates
            or _is_optimizer(_optimizer_of(step))
            or re.search("opt|scaler", step.written)
        )
        and "sched" not in step.written
    ]
    return real or [step for step in steps if not step.written and step.rates]


def _parts(call: PythonCall) -> list[Any]:
    lists = [value for value in (*call.args, *call.values()) if isinstance(value, list)]
    return [item for items in lists for item in items if isinstance(item, PythonCall)]


def _is_used(script: Script, call: PythonCall) -> bool:
    """Tell whether a call is a whole schedule. Those of optax and Keras may be parts of one."""
    if not call.target.startswith(("optax.", "keras.", "tensorflow.")):
        return True
    users = _users(script, call)
    users += [other for other in script.events(PythonCall) if other.receiver is call]
    for user in users:
        takes_a_rate = (
            user.target.startswith(("optax.", "keras.", "tensorflow."))
            and "scale_by_s" not in user.name
        )
        if user.get("learning_rate", takes_a_rate and user.args[:1] and user.args[0]) is call:
            return True
    line = script.lines[call.site.line - 1 :][:1]
    is_named = re.search(
        r"(\b|_)lr(\b|_)|learning_rate|^\s*(return|sched\w*\b)", "".join(line).partition("(")[0]
    )
    is_whole = call.name == "join_schedules" or not list(script.calls(".*join_schedules"))
    return bool(is_named and is_whole and not users)


def _users(script: Script, optimizer: Any) -> list[PythonCall]:
    """List the calls that are handed an optimizer, or a schedule."""
    return [
        call
        for call in script.events(PythonCall)
        if any(value is optimizer for value in (*call.args, *call.values()))
    ]


def _keeps_its_rate(script: Script, optimizer: Any) -> bool:
    """Tell whether nothing in a script could change an optimizer's rate."""
    harmless = ("step", "unscale_", "clip_grad_norm_", "state_dict", "zero_grad")
    handed_on = any(call.name not in harmless for call in _users(script, optimizer))
    mentioned = re.search(r"(?i)schedul|param_groups|set_lr|adjust_l", script.text)
    return _is_optimizer(optimizer) and not (handed_on or mentioned or script.state.groups)


def _with_run(script: Script, update: Step | None, line: int) -> Tree:
    tree, run = Tree(), Tree()
    tree["run"] = run
    if update is None:
        return tree
    for key, value in UpdateClock(script, update.site).run().items():
        run.put(key, value, line)
    optimizer = _optimizer_of(update)
    is_remade = isinstance(optimizer, PythonCall) and optimizer.site.loops
    stages = {
        other.site.loops[:1]
        for other in script.events(Step)
        if other.written == update.written
        and _optimizer_of(other) is optimizer
        and other.site.conditions == update.site.conditions
    }
    if is_remade or len(stages) > 1:
        tree["stages"] = Unknown(
            "the script trains in several stages or runs, which are not joined"
        )
    return tree


def _add_rate(script: Script, tree: Tree, optimizer: Any) -> None:
    """Add an optimizer's class and rate. If its groups have their own, take the first group's."""
    if not _is_optimizer(optimizer):
        tree["lr"] = Unknown("the optimizer comes from code that is not followed")
        return
    options = script.options(optimizer, "params", "lr")
    groups = options.get("params")
    key = "learning_rate" if "learning_rate" in options else "lr"
    if isinstance(groups, list) and groups and isinstance(groups[0], Tree) and "lr" in groups[0]:
        options, key = groups[0], "lr"
    elif _GROUP_WITH_RATE.search(script.text) and not (
        isinstance(groups, list) and isinstance(groups[0:1] and groups[0], Tree)
    ):
        options[key] = Unknown("the optimizer's groups, which are not followed, have their own")
    tree["optimizer"] = optimizer.target
    tree.put("lr", options.get(key, options.gap), options.lines.get(key))
    if key in options.files:
        tree.files["lr"] = options.files[key]


def _by_hand(script: Script, update: Step, rate: Any) -> Tree:
    group = next((g.by_index[0] for g in script.state.groups.values()), Tree())
    line = group.lines.get("lr") if "lr" not in group.files else None
    tree = _with_run(script, update, update.site.line)
    tree.put("formula", UpdateClock(script, update.site).in_steps(rate), line or update.site.line)
    return tree


def _options(script: Script, call: PythonCall) -> tuple[Any, Tree]:
    """Give a scheduler's optimizer, and its other arguments by name."""
    name = scheduler_name(call.target) or ""
    dialect = name.partition(".")[0]
    try:
        own = [option for option in kit.options_of(name) if option != "lr"]
    except kit.ScheduleError:
        own = []
    if dialect == "transformers":
        own = ["num_warmup_steps", "num_training_steps", "num_cycles"]
    names = [*_POSITIONAL.get(name, own)]
    names = names if dialect in ("optax", "keras") else ["optimizer", *names]
    names = ["name", *names] if name == "transformers.scheduler" else names
    names = ["schedulers", "optimizer"] if name == "torch.ChainedScheduler" else names
    given = {**dict(zip(names, call.args, strict=False)), **call}
    tree = script.options(call, *names)
    if len(call.args) > len(names):
        tree.gap = Unknown("the scheduler has more arguments by position than are known")
    optimizer = given.get("optimizer")
    for key in ("schedulers", "schedules"):
        if isinstance(given.get(key), list) and all(isinstance(p, PythonCall) for p in given[key]):
            parts = [_options(script, part) for part in given[key][:100]]
            optimizer = optimizer or next((first for first, _ in parts), None)
            tree[key] = [part for _, part in parts]
    if in_epochs(given.get("num_training_steps")):
        tree["num_training_steps"] = f"{in_epochs(given['num_training_steps']):g} epochs"
    if isinstance(function := given.get("lr_lambda"), (Function, Partial)):
        was_stepped = call.sampled is not MISSING
        tree["lr_lambda"] = call.sampled if was_stepped else script.result_of(function, COUNT)
    tree.pop("optimizer", None)
    return optimizer, tree


def _scheduler(
    script: Script, call: PythonCall, updates: list[Step], schedulers: list[PythonCall]
) -> Tree:
    optimizer, options = _options(script, call)
    update = next((u for u in updates if _optimizer_of(u) is optimizer), next(iter(updates), None))
    tree = _with_run(script, update, call.site.line)
    tree.put("scheduler", options.pop("_target_"), call.site.line)
    tree.add(options)
    tree.gap = options.gap
    if optimizer is None and not call.target.startswith(("torch.", "timm.", "megengine.")):
        return tree
    _add_rate(script, tree, optimizer)
    interval = _interval(script, call, update)
    tree.put("interval", interval, call.site.line)
    if "lr_lambda" in tree:
        count = "(step // steps_per_epoch)" if interval == "epoch" else "step"
        factor = formula("{}", tree["lr_lambda"])
        is_known = isinstance(factor, Formula)
        tree["lr_lambda"] = factor.text.replace(COUNT.text, count) if is_known else factor  # type: ignore[union-attr]
    rivals = [
        other
        for other in _users(script, optimizer)
        if other is not call
        and other.site.conditions == call.site.conditions
        and (
            any(other is each for each in schedulers)
            or (not scheduler_name(other.target) and _MAY_SET_A_RATE.search(other.name))
        )
    ]
    if call.site.loops:
        tree["stages"] = Unknown("the script builds its scheduler again in a loop")
    if rivals or (update and update.rates):
        line = rivals[0].site.line if rivals else update.site.line if update else 0
        tree["scheduler"] = Unknown(f"other code, near line {line}, changes the same rate")
    return tree


def _is_once(steps: list[Step]) -> bool:
    """Tell whether these calls are one, or stand in branches that exclude each other."""
    places = {(step.site.loops, step.site.conditions) for step in steps}
    return len(places) == len(steps) and len({len(loops) for loops, _ in places}) == 1


def _interval(script: Script, scheduler: PythonCall, update: Step | None) -> Any:
    """Tell from the loops whether a scheduler is stepped after each update, or each epoch."""
    calls = [step for step in script.events(Step) if step.written]
    steps = [step for step in calls if step.receiver is scheduler]
    # After a branch that picks one of several schedulers, the variable is unknown.
    steps = steps or [s for s in calls if "sched" in s.written and isinstance(s.receiver, Unknown)]
    if not (steps and update):
        by_update = not scheduler.target.startswith("torch.") or scheduler.name == "OneCycleLR"
        handed_over = any("optimizers" in call for call in script.events(PythonCall))
        if not update and (by_update or handed_over):
            return "step"
        return Unknown("the script does not show when the scheduler is stepped")
    site, own = steps[0].site, update.site
    conditions = [[c for c in each.conditions if isinstance(c, Formula)] for each in (site, own)]
    takes_arguments = scheduler.target.startswith("timm.") or scheduler.name.endswith("Plateau")
    if site.order > own.order and _is_once(steps):
        if steps[0].args and not takes_arguments:
            return Unknown(f"line {site.line} tells the scheduler its step")
        if site.loops == own.loops and conditions[0] == conditions[1]:
            return "step"
        if len(own.loops) == 2 and site.loops == own.loops[:1] and not conditions[0]:
            return "epoch"
    return Unknown(f"line {site.line} does not step the scheduler after each update or epoch")
