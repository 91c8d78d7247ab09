"""Finding the schedule in a Python file, and handing its options to that trainer's reader."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrplan.configs import (
    Config,
    PythonCall,
    Script,
    Tree,
    UnrecognisedError,
    describe_rate_keys,
    folders_above,
    is_about_the_rate,
)
from lrplan.libraries import kit
from lrplan.libraries._index import most_specific, trainer_for, trainers

Found = dict[str, tuple[kit.Trainer, Mapping[str, Any]]]
"""Each set of options in a script, by the name that selects it, with its trainer."""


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
    """List a script's schedules. Those with the same options count as one."""
    if script.found is None:
        by_trainer = [(t, list(t.script(script))) for t in trainers().values() if t.script]
        readers: dict[str, list[tuple[kit.Trainer, Mapping[str, Any]]]] = {}
        # lrplan's own schedule wins if it drives the job. Otherwise it may be for anything.
        own = [pair for pair in by_trainer if "*" in pair[0].refines and pair[1]]
        others = [pair for pair in by_trainer if "*" not in pair[0].refines and pair[1]]
        drives = any(script.calls(r"lrplan\.adapters\..*"))
        for trainer, found in own if (own and drives) or not others else others:
            for name, tree in found:
                readers.setdefault(name, []).append((trainer, tree))
        script.found = {}
        for name, options in readers.items():
            best = most_specific(trainer for trainer, _ in options)[0]
            script.found[name] = next(option for option in options if option[0] is best)
        if not (script.found or script.state.acts or script.state.arguments):
            trainer_of_keys = trainer_for(script.variables)
            if trainer_of_keys and trainer_of_keys.format != "hydra":  # Its mark is any lazy call.
                script.found = {"": (trainer_of_keys, script.variables)}
    schedules: Found = script.found
    return schedules


def read_script(config: Config, script: Script) -> tuple[str, kit.Schedule]:
    """Give the name of the trainer that a script uses, and the schedule."""
    found = schedules_in(script)
    if not found:
        raise no_schedule_in(script)
    names = list(found)
    if not config.wants_selection and len({_about_rate(*option) for option in found.values()}) == 1:
        names = names[:1]
    name = (
        config.select(names, "schedules")
        if names[1:] or (names[0] and config.wants_selection)
        else names[0]
    )
    trainer, tree = found[name]
    if script.state.main and script.state.main != config.path:
        tree = config.includes.lay({}, tree, script.state.main, "")
    # A setting that has replaced a variable is done with, unless an option has its name too.
    config.forget_overrides(script.state.used - tree.keys())
    config.used |= script.state.used
    config.file, config.is_command = tree, False
    config.enter(name, tree)
    schedule = trainer.schedule(config)
    if tree is script.variables:  # Those that the trainer does not look into only feed other keys.
        read = "|".join({re.escape(key.partition(".")[0]) for key in config.keys})
        config.ignored.append(rf"^(?!({read})\.)")
    if script.state.arguments and not script.state.flags:
        config.notes.append(
            "This is with the defaults of the script's arguments. --set changes one."
        )
    if script.state.asked_world_size and "world_size" not in script.state.pins:
        config.notes.append("This is on one device. --set world_size=N changes that.")
    return trainer.format, schedule


def _about_rate(trainer: kit.Trainer, tree: Mapping[str, Any]) -> str:
    is_call = "_target_" in tree and trainer.format != "lrplan"
    keys = [key for key in tree if not is_call or is_about_the_rate(key, or_length=True)]
    return repr((trainer.format, tree.get("_target_"), [(key, tree[key]) for key in sorted(keys)]))


def no_schedule_in(script: Script) -> UnrecognisedError:
    """Make the refusal that shows what a script says about the rate."""
    keys = Tree()
    for tree in (script.variables, script.state.arguments, *script.events(PythonCall)):
        for key, value in tree.items():
            if isinstance(key, str) and key not in keys and key not in tree.files:
                is_plain = tree is script.variables or isinstance(value, (int, float, str))
                keys.put(key, value if is_plain else None, tree.lines.get(key))
    lost = f" Note that {script.variables.gap.cause}." if script.variables.gap else ""
    return UnrecognisedError(
        "No schedule found. The script calls no scheduler that lrplan knows, and sets no rate that "
        f"can be followed.{describe_rate_keys(keys)}{lost} {WAY_FORWARD}"
    )


WAY_FORWARD = "To see what the job really applies, run: lrplan trace --preview -- YOUR COMMAND"
