"""lrplan's own schedules: the text form under any key or flag, a `_target_`, or calls in Python."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lrplan import configs  # Its reader of Python loads on first use.
from lrplan.configs import Config, Tree, Unknown, compose, is_about_the_rate
from lrplan.libraries import kit

if TYPE_CHECKING:
    from lrplan.configs import PythonCall, Script

_TEXT = re.compile(r"[\s(]*(?:[\d.e-]+ *\* *)?(?:lp\.|lrplan\.)?([A-Za-z_][\w.]*) ?\(")
_NO_RATE = re.compile(
    r"init|activ|weight_decay|(\b|_)(wd|momentum|noise|eps\w*|betas?|dropout|temp\w*|ema)(\b|_)"
)
_TAKE_TEXT = ("Scheduler", "attach", "configure", "prepare", "schedule", "LearningRate")
_EDITS = ("extend", "cooldown", "switch", "scale", "new_stage")
_STEPS = ("max_steps", "max_iters", "total_steps", "train_steps", "num_steps", "steps")
_EPOCHS = ("max_epochs", "num_train_epochs", "num_epochs", "epochs")


def _is_builder(name: str) -> bool:
    try:
        kit.find_builder(name)
    except kit.ScheduleError:
        return name == "dialect"
    return True


def _is_text_form(key: str, value: Any) -> bool:
    match = _TEXT.match(value) if isinstance(value, str) and "(" in value else None
    return bool(
        match and (key == "schedule" or (not _NO_RATE.search(key) and _is_builder(match[1])))
    )


def _places(tree: Mapping[str, Any]) -> list[str]:
    """List the keys that hold a schedule. List none if a trainer's own reader handles lrplan's."""
    places: list[str] = []
    for prefix, section in kit.sections(tree):
        if any(section.get(key) == "lrplan" for key in ("_name", "type", "lr_scheduler")):
            return []
        target = str(section.get("_target_", ""))
        if target.startswith("lrplan.") and (target == "lrplan.parse" or _is_builder(target[7:])):
            if not prefix.startswith(tuple(f"{place}." for place in places)):
                places += [prefix[:-1]] if not _NO_RATE.search(prefix) else []
        else:
            places += [prefix + key for key, v in section.items() if _is_text_form(prefix + key, v)]
    return places


def _text(value: Any) -> str:
    """Write a value in the text form. A mapping with a `_target_` is a call."""
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if not isinstance(value, Mapping):
        return json.dumps(value)
    if "_target_" not in value:
        return "{" + ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items()) + "}"
    name = str(value["_target_"]).rpartition(".")[2]
    args = value.get("_args_") or []
    args = args if isinstance(args, list) else [args]
    options = {key: item for key, item in value.items() if key[:1] != "_"}
    if name == "parse":
        return f"({[*args, *options.values(), ''][0]})"
    if name == "*":
        return f"({' * '.join(map(_text, args))})"
    if name == "replace":
        return str(kit.parse(_text(value["_on_"])).replace(**options))
    written = ", ".join(
        [*map(_text, args), *(f"{key}={_text(item)}" for key, item in options.items())]
    )
    return f"{_text(value['_on_'])}.{name}({written})" if "_on_" in value else f"{name}({written})"


def _is_schedule(value: Any) -> bool:
    if not isinstance(value, configs.PythonCall) or not value.is_lrplans:
        return False
    if value.receiver is not None:
        return _is_schedule(value.receiver) and (
            _is_builder(value.name) or value.name in ("over", "replace")
        )
    return value.name in ("*", "parse") or (
        "adapters" not in value.target and _is_builder(value.name)
    )


def _as_keys(script: Script, value: Any) -> Any:
    """Write calls of lrplan as nested mappings, which `_text` takes."""
    if not (isinstance(value, configs.PythonCall) and value.is_lrplans):
        return script.plain(value, 1)
    args = [_as_keys(script, arg) for arg in value.args]
    if value.name == "over" and any(isinstance(arg, Unknown) for arg in args):
        return _as_keys(script, value.receiver)  # The user gives the run.
    tree = script.options(value)
    tree.update({key: _as_keys(script, item) for key, item in value.items()} | {"_args_": args})
    if isinstance(tree.get("total"), Unknown):
        del tree["total"]
    if value.receiver is not None:
        tree["_on_"] = _as_keys(script, value.receiver)
    return tree


def _add_peak(script: Script, tree: Tree, optimizer: Any) -> None:
    """Add an optimizer's rate as the peak, unless its first group may have another."""
    if not (isinstance(optimizer, configs.PythonCall) and "lr" in optimizer and optimizer.args):
        return
    groups = optimizer.args[0]
    first = groups[0] if isinstance(groups, list) and groups else groups
    is_group = type(first) is Tree and not first.gap
    if is_group or isinstance(first, configs.Tensors) or getattr(first, "is_known", False):
        holder = first if is_group and "lr" in first else optimizer
        tree.put("lr", script.plain(holder["lr"], 1), holder.lines.get("lr"))


def _consumed(calls: list[PythonCall]) -> set[int]:
    """Return the ids of values that go into a schedule, an edit or another hyperparameter."""
    return {
        id(value)
        for call in calls
        for key, value in (("", call.receiver), *(("", arg) for arg in call.args), *call.items())
        if _is_schedule(call) or _NO_RATE.search(key) or call.name in _EDITS
    }


def _in_script(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each schedule that is no part of another, and is not for another hyperparameter."""
    calls = list(script.calls(r"lrplan\..*|\*"))
    consumed = _consumed(calls)
    for call in calls:
        given = [*call.args, call.get("schedule")] if call.name in _TAKE_TEXT else []
        texts = [value for value in given if _is_text_form("", value)]
        for value in [call] if _is_schedule(call) and id(call) not in consumed else texts[:1]:
            tree = Tree()
            tree.put("schedule", _as_keys(script, value), call.site.line)
            for user in (each for each in calls if each.name == "Scheduler" and each.args):
                _add_peak(script, tree, user.args[0])
            edits = (each for each in calls if each.name in _EDITS)
            for edit in (each for each in edits if not _is_schedule(each)):
                tree.put("_edit_", edit.name, edit.site.line)
            yield f"line-{call.site.line}", tree


def _read(config: Config) -> kit.Schedule:
    compose(config)
    config.has_defaults = False
    key = _chosen_place(config)
    value = config.get(key) if key else {name: config.get(name, None) for name in config.tree}
    schedule = kit.parse(value if isinstance(value, str) else _text(value))
    if key.endswith(("lr_scheduler_type", "lr_scheduler_kwargs.needs_lrplan_attach")):
        _review_trainer_arguments(config, key)
    if edit := config.get("_edit_", None):
        config.notes.append(f"This is the plan before the script calls {edit}.")
    if schedule.relative and (rate := _number_near(config, key, ("lr", "learning_rate"))):
        schedule = schedule.replace(peak=config.get(rate))
    if isinstance(config.peek("run"), Mapping):
        schedule = schedule.over(kit.run_from((), config.section("run")))
    if config.peek("loop"):
        return _in_loop(config, schedule)
    steps_key = _number_near(config, key, _STEPS) or _STEPS[0]
    epochs_key = _number_near(config, key, _EPOCHS) or _EPOCHS[0]
    length = kit.trainer_length(config, steps_key, epochs_key) or config.facts.length
    _compare_lengths(config, kit.steps_in(config, length), schedule.over(config.facts).total)
    return kit.with_length(schedule, length)


def _in_loop(config: Config, schedule: kit.Schedule) -> kit.Schedule:
    """Compare a script's schedule with the loop that it runs in. A loop cannot stretch it."""
    epoch = kit.Run(steps_per_epoch=config.get("loop.steps_per_epoch", None))
    schedule = schedule.over(epoch)
    length = config.facts.length or config.get("loop.steps", None)
    length = length or kit.read_epochs(config, "loop.epochs")
    planned = schedule.over(config.facts).total
    steps = kit.with_length(kit.constant(1), length).over(epoch).over(config.facts).total
    _compare_lengths(config, steps, planned)
    if steps is None and planned:
        config.notes.append(f"This is the whole plan. The loop runs for {length}.")
    return schedule


def _review_trainer_arguments(config: Config, key: str) -> None:
    """Ignore the Trainer arguments that a schedule replaces. Refuse one as `lr_scheduler_type`."""
    config.ignored.append(r"(^|\.)(learning_rate|warmup_|lr_scheduler_|num_train_epochs)")
    if key.endswith("lr_scheduler_type"):
        message = (
            "The Trainer refuses a schedule as lr_scheduler_type. Pass it to "
            "lrplan.adapters.hf.attach, or run lrplan convert --to transformers for its arguments."
        )
        config.report("refused", key, message)


def _chosen_place(config: Config) -> str:
    """Return the key of the schedule to read. It is empty if the whole file is one `_target_`."""
    places = [] if kit.has_keys(config.tree, "schedule", "_target_") else _places(config.tree)
    if len(places) < 2:
        return places[0] if places else "schedule"
    return config.select(places, "schedules", next(filter(is_about_the_rate, places), None))


def _number_near(config: Config, place: str, names: tuple[str, ...]) -> str | None:
    """Find a positive number under one of some names, beside the schedule or in a usual section."""
    holders = (place.rpartition(".")[0], "optimizer", "trainer", "train", "training", "")
    keys = (f"{holder}.{name}".lstrip(".") for holder in holders for name in names)
    return next((key for key in keys if (kit.as_fraction(config.peek(key)) or 0) > 0), None)


def _compare_lengths(config: Config, run: int | None, planned: int | None) -> None:
    if run and planned and run < planned:
        config.stop = run
        config.notes.append(f"The run ends at step {run:,}, before the schedule does.")
    elif run and planned and run > planned:
        config.notes.append(f"The run goes on to step {run:,}, at the schedule's last value.")


TRAINER = kit.Trainer(
    "lrplan",
    _read,
    matches=lambda tree: bool(_places(tree)),
    command=kit.CommandLine(lambda flags: bool(_places(flags))),
    script=_in_script,
    ignores=r"^lr$",
    refines=("*",),
)
