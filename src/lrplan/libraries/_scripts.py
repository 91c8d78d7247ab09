"""Finding the schedule in a Python file, and handing its options to that trainer's reader."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, cast

from lrplan.configs import (
    ChoiceError,
    Config,
    Script,
    Tree,
    Unfollowed,
    Unknown,
    folders_above,
    parts_left_to_defaults,
)
from lrplan.libraries import kit
from lrplan.libraries._index import most_specific, trainer_for, trainers
from lrplan.libraries._script_refusals import missing_file_in, no_schedule_in, way_forward

Found = dict[str, tuple[kit.Trainer, Mapping[str, Any]]]
"""Each set of options in a script, by the name that selects it, with its trainer."""
_MOST_SETTINGS = 6
_TRIAL_VALUE = 8
_LONGEST_CAUSE = 300


class _UnknownError(kit.UnreadableError):
    """A refusal caused by the `unknown` value of the option `key`. `read_script` adds advice."""

    def __init__(self, message: str, unknown: Unknown, key: str | None = None) -> None:
        super().__init__(message, key=key)
        self.unknown = unknown


def open_script(config: Config, text: str, path: Path | None, flags: Mapping[str, Any]) -> Script:
    """Read a Python file with the user's settings, and the flags of the command that runs it."""
    script = Script(text, path, config.overrides, config.facts.steps_per_epoch, flags)
    is_code = script.state.acts or re.search(r"(?m)^(def|class) ", text)
    if path and path.suffix == ".py" and not (is_code or flags or schedules_in(script)):
        # A file of plain assignments may be the settings of a script above it, as in nanoGPT.
        mains = (folder / "train.py" for folder in folders_above(path)[:3])
        main = next((each for each in mains if config.includes.is_file(each)), None)
        if main and main != path and "exec(" in (main_text := config.includes.text(main)):
            settings = {**script.variables, **script.state.pins}
            outer = Script(main_text, main, {}, config.facts.steps_per_epoch, settings)
            if outer.state.used - script.state.pins.keys():
                return outer
    return script


def schedules_in(script: Script) -> Found:
    """Return a script's schedules, including those that were found and cannot be drawn."""
    if script.found is None:
        script.found = _found_by_calls(script) or _found_by_variables(script)
    schedules: Found = script.found
    return schedules


def _found_by_calls(script: Script) -> Found:
    own: Found = {}
    others: Found = {}
    loops: list[Tree] = []
    for trainer in trainers().values():
        found = own if "*" in trainer.refines else others
        for name, tree in trainer.script(script) if trainer.script else ():
            if list(tree) == ["loop"]:
                loops.append(tree["loop"])
            else:
                _add(found, name, trainer, tree)
    for loop in loops:
        if isinstance(loop, Unfollowed):
            return {f"line-{loop.site.line}": (trainers()["python"], loop)}
    # lrplan's own schedule wins if it drives the job. Otherwise it may be for anything.
    drives = any(script.calls(r"lrplan\.adapters\..*"))
    if others and not (own and drives):
        return others
    if not loops:
        return own
    differ = {"steps": Unknown("its optimizers are updated in loops of different lengths")}
    length = loops[0] if all(loop == loops[0] for loop in loops) else differ
    for _, tree in own.values():
        cast(Tree, tree)["loop"] = length
    return own


def _add(found: Found, name: str, trainer: kit.Trainer, tree: Mapping[str, Any]) -> None:
    """Add a schedule. If its line runs again with other options, that is `line-7-2`, and so on."""
    if name in found and found[name][0] is not trainer:
        if most_specific([found[name][0], trainer])[0] is trainer:
            found[name] = trainer, tree
        return
    text = _as_text(trainer, tree)
    for free in chain([name], (f"{name}-{number}" for number in count(2))):
        if _as_text(*found.setdefault(free, (trainer, tree))) == text:
            return


def _found_by_variables(script: Script) -> Found:
    if script.state.acts or script.state.arguments:
        return {}
    trainer = trainer_for(script.variables)
    if not trainer or trainer.format == "hydra":  # Any lazy call would pass for a `_target_`.
        return {}
    return {"": (trainer, script.variables)}


def read_script(config: Config, script: Script) -> tuple[str, kit.Schedule]:
    """Return the name of the trainer that a script uses, and the schedule."""
    overrides = config.overrides
    try:
        return _read(config, script)
    except _UnknownError as error:
        parts = [*error.parts, " "]
        if names := _settings_that_help(config, script, overrides, error):
            keys = [name for name in names if name != "steps_per_epoch"]
            flags = [kit.override(keys)] if keys else []
            flags += [kit.Argument("steps_per_epoch")] if keys != names else []
            parts += ["Pass ", flags[0], *([" and ", flags[1]] if flags[1:] else []), ". "]
        refusal = kit.UnreadableError(*parts, way_forward(script), key=error.key)
        raise (refusal.at(error.file, error.line) if error.file else refusal) from None


def _settings_that_help(
    config: Config, script: Script, overrides: Mapping[str, Any], error: _UnknownError
) -> list[str]:
    """List the settings with which the script can be read, or none if no settings would do.

    The script is read again with a trial value for each, so that the advice is known to work.
    """
    names: list[str] = []
    while len(names) < _MOST_SETTINGS:
        variable = error.unknown.variable
        is_settable = (
            variable not in (*names, *overrides) and script.state.assigned.count(variable) < 2
        )
        name = variable if variable and is_settable else error.key
        if not name or name in names:
            break
        names.append(name)
        settings = {**overrides, **dict.fromkeys(set(names) - {"steps_per_epoch"}, _TRIAL_VALUE)}
        facts = config.facts
        if "steps_per_epoch" in names:
            facts = replace(facts, steps_per_epoch=_TRIAL_VALUE)
        trial = Config(Tree(), settings, config.selected, facts, config.path)
        try:
            again = Script(
                script.text, script.state.main, settings, facts.steps_per_epoch, script.state.flags
            )
            _read(trial, again)
        except _UnknownError as later:
            error = later
            continue
        except kit.ScheduleError as other:  # A complaint about a made-up value is no obstacle.
            return names if other.key or other.kind != "unreadable" else []
        return names
    return []


def _chosen(config: Config, found: Found) -> str:
    """Return the name of the schedule to read.

    Unless the user selects one, a schedule that cannot be drawn is chosen, so that it is refused.
    """
    names = list(found)
    drawn = [name for name in names if not isinstance(found[name][1], Unfollowed)]
    if config.wants_selection and any(drawn):
        return config.select(names, "schedules")
    if drawn != names:
        return next(name for name in names if name not in drawn)
    if len({_as_text(*option) for option in found.values()}) > 1:
        raise ChoiceError("schedules", names)
    return names[0]


def _as_text(trainer: kit.Trainer, tree: Mapping[str, Any]) -> str:
    """Write out a set of options. Two sets count as one only if they are alike in every key."""
    return repr((trainer.format, sorted(tree.items()), getattr(tree, "gap", None)))


def _unknown_at(node: Any, path: list[str]) -> Unknown | None:
    """Return the first unknown value on the way to a key, or inside that key's value."""
    if isinstance(node, list):
        node = {str(index): item for index, item in enumerate(node)}
    if not isinstance(node, Mapping):
        return node if isinstance(node, Unknown) else None
    if path and path[0] in node:
        return _unknown_at(node[path[0]], path[1:])
    inside = (_unknown_at(value, []) for value in (() if path else node.values()))
    return next(filter(None, inside), getattr(node, "gap", None))


def _schedule(
    config: Config, script: Script, trainer: kit.Trainer, *, is_config: bool
) -> kit.Schedule:
    """Let a trainer read its options. In code, an unknown value raises `_UnknownError`."""
    try:
        return trainer.schedule(config)
    except kit.UnreadableError as error:
        if not (error.key and (unknown := _unknown_at(config.tree, error.key.split(".")))):
            raise
        if not is_config:
            message = f"{error.key} is not known: {unknown.cause[:_LONGEST_CAUSE]}."
            raise _UnknownError(message, unknown, error.key) from None
        if script.missing_file and script.missing_file.cause == unknown.cause:
            raise missing_file_in(script) or error from None
        raise


def _ignore_helper_variables(config: Config) -> None:
    """Ignore the variables of a Python config that the trainer never reads, as they feed others.

    If no scheduler was read, a section such as `lr_config` may be meant as one, so it counts.
    """
    sections = {re.escape(key.partition(".")[0]) for key in config.keys}
    if "decay" in parts_left_to_defaults(config):
        sections.add(r"lr_\w+|\w*schedul\w+")
    config.ignored.append(rf"^(?!({'|'.join(sections)})\.)")


def _read(config: Config, script: Script) -> tuple[str, kit.Schedule]:
    found = schedules_in(script)
    if not found:
        raise no_schedule_in(script)
    name = _chosen(config, found)
    trainer, tree = found[name]
    if isinstance(tree, Unfollowed):
        message = f"The curve is not known: {tree.gap.cause[:_LONGEST_CAUSE]}."
        error = _UnknownError(message, tree.gap)
        file = tree.site.file or script.state.main
        raise error.at(file, tree.site.line) if file else error
    is_config = tree is script.variables
    if script.state.main and script.state.main != config.path:
        tree = config.includes.lay({}, tree, script.state.main, "")
    # Drop each override that has replaced a variable, unless an option still needs it.
    needed = {key for key in tree if is_config or isinstance(tree[key], Unknown)}
    config.forget_overrides(script.state.used - needed)
    config.used |= script.state.used
    config.file = tree
    config.is_command = False
    config.enter(name, tree)
    schedule = _schedule(config, script, trainer, is_config=is_config)
    if is_config:
        _ignore_helper_variables(config)
    if script.state.arguments and not script.state.flags:
        config.notes.append(
            "This is with the defaults of the script's arguments. --set changes one."
        )
    if script.state.asked_world_size and "world_size" not in script.state.pins:
        config.notes.append("This is on one device. --set world_size=N changes that.")
    return trainer.format, schedule
