"""Finding the training command in a script, and handing its flags to that trainer's reader."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs import (
    Config,
    Flags,
    FlagSyntax,
    Includes,
    NotSetError,
    Tree,
    UnrecognisedError,
    describe_rate_keys,
    is_about_the_rate,
    nested,
    parts_left_to_defaults,
    read_commands,
    sections,
)
from lrplan.libraries import kit
from lrplan.libraries._index import most_specific, trainer_for, trainers
from lrplan.libraries._scripts import open_script, read_script, schedules_in

_LAUNCHES = re.compile(r"\.py\b|train")
_TRAINS = re.compile(r"train|tune|main")
_DOES_NOT_TRAIN = re.compile(r"(\b|_)(test|eval|infer|export|merge|deploy|demo|predict|chat)")
_LAUNCHERS_FLAG = re.compile(
    r"nproc|nnodes|node_rank|master_|rdzv|standalone|num_(proc|mach|gpus)|multi_gpu|[mu]$"
)
_OWN_CONFIG_FLAG = re.compile(r"c|(train_|training_|yaml_)?(config|cfg|recipe|args)(_file|_path)?")
"""The flags that name the job's config. Another flag's file is for the data, say, or the model."""
_MOST_CAUSES = 3
"""How many causes an error lists."""


class _Job(NamedTuple):
    """A command that trains: its trainer, the config that it names, or else the script it runs."""

    flags: Flags
    trainer: kit.Trainer | None
    file: tuple[Tree, Path] | None = None
    script: Any = None


def commands_in(script: str, path: Path | None = None) -> Tree:
    """Return the flags of each command of a script, under the command's number."""
    lines = [trainer.command for trainer in trainers().values() if trainer.command]
    syntax = FlagSyntax(
        {short: flag for line in lines for short, flag in line.aliases.items()},
        {flag for line in lines for flag in line.switches},
        {flag for line in lines for flag in line.lists},
    )
    return read_commands(script, syntax, Includes(path))


def read_command(config: Config) -> kit.Schedule:
    """Read the script's training command. Commands with the same schedule count as one."""
    jobs = _jobs_by_line(config)
    name = config.select(list(jobs), "commands") if len(jobs) > 1 else next(iter(jobs))
    flags, trainer, file, script = jobs[name][0]
    if trainer is None:
        return read_script(config, script)[1]
    config.enter(name, flags)
    config.is_command = True
    config.launch = flags.launch
    if file:
        config.follow(*file)
    cut_off = _report_cut_off(config, flags)
    gaps = _gaps([job.flags for job in jobs[name]])
    config.notes += gaps
    config.gaps = [*gaps, *cut_off.values()]
    try:
        schedule = trainer.schedule(config)
    except NotSetError as error:
        reasons = [cut_off[error.key]] if error.key in cut_off else gaps[:_MOST_CAUSES]
        error.parts += tuple(f" {reason}" for reason in reasons)
        raise
    if config.has_defaults:
        _refuse_defaults(config, flags)
    return schedule


def _jobs_by_line(config: Config) -> dict[str, list[_Job]]:
    """Group the training commands that are alike. A group is named after its first line."""
    alike: dict[str, list[_Job]] = {}
    for flags in config.file.values():
        if job := _job(config, flags):
            alike.setdefault(_schedule_key(job), []).append(job)
    if not alike:
        raise _no_training_command(config, list(config.file.values()))
    return {f"line-{jobs[0].flags.line}": jobs for jobs in alike.values()}


def _schedule_key(job: _Job) -> str:
    """Return a text that is the same for any two commands with the same schedule."""
    about_rate = [
        (prefix + key, value)
        for prefix, section in sections(job.flags)
        for key, value in sorted(section.items())
        if is_about_the_rate(key, or_length=True)
    ]
    path = job.file[1] if job.file else job.script and job.script.state.main
    return repr((about_rate, path, id(job.trainer)))


def _report_cut_off(config: Config, flags: Flags) -> dict[str, str]:
    """Report the flags about the rate that follow a broken line, and return each one's message."""
    messages = {
        key: f"{key} never reaches the trainer, because the command ends on an earlier line. "
        "End each line with a backslash, and leave no comment or empty line between them."
        for key in flags.cut_off
        if is_about_the_rate(key, or_length=True) and config.peek(key) is None
    }
    for key, message in messages.items():
        config.report("no-effect", key, message)
    return messages


def _refuse_defaults(config: Config, flags: Flags) -> None:
    """If the command's config is not found, refuse a curve that has a default for any part."""
    missing = [name for name in flags.configs if _is_own_config(flags, name)]
    if not missing:
        return
    if unset := parts_left_to_defaults(config):
        raise kit.UnreadableError(
            f"{kit.brief(missing[0])} is not found or cannot be read, and it may set the "
            f"{' and the '.join(unset)}. Put it where the command looks for it, or pass that file "
            "itself. For the curve without it, remove it from the command."
        )


def _is_own_config(flags: Flags, name: str) -> bool:
    """Return whether a file that a command names is the config of the job itself."""
    keys = [key for key, value in flags.items() if value == name]
    is_accelerate = "accelerate launch" in flags.launch and "config_file" in flags
    if is_accelerate and keys in ([], ["config_file"]) and not name.endswith(".toml"):
        return False  # It describes the machines.
    return not keys or any(map(_OWN_CONFIG_FLAG.fullmatch, keys))


def _job(config: Config, flags: Flags) -> _Job | None:
    """Detect a command's trainer from its flags or its files. Return None if it does not train."""
    nested(flags)
    by_flags = _trainer_by_flags(flags)
    program = " ".join(word for word in flags.program if word not in flags.configs)
    if not by_flags and _DOES_NOT_TRAIN.search(program) and not _TRAINS.search(program):
        return None
    scripts = [word for word in flags.program if word.endswith(".py") and word not in flags.configs]
    file = _named_config(config, flags, by_flags)
    by_file = trainer_for(config.includes.lay(flags, file[0], None, "")) if file else None
    if by_flags and (not by_file or by_flags.supersedes(by_file)):
        return _Job(flags, by_flags, file)
    if by_file:
        return _Job(flags, by_file, file)
    path = _training_script(config, flags, scripts)
    return _script_job(config, flags, path, file[0] if file else {}) if path else None


def _trainer_by_flags(flags: Flags) -> kit.Trainer | None:
    found = most_specific(t for t in trainers().values() if t.command and t.command.matches(flags))
    if len(found) > 1:
        raise kit.UnreadableError(
            f"The command at line {flags.line} has the flags of "
            f"{' and '.join(trainer.format for trainer in found)}. Keep those of one trainer."
        )
    return found[0] if found else None


def _training_script(config: Config, flags: Flags, names: list[str]) -> Path | None:
    """Locate the first script that may train, judged by its name or by a flag about the rate."""
    sets_a_rate = any(map(is_about_the_rate, flags))
    paths = (config.includes.locate(name) for name in names if sets_a_rate or _TRAINS.search(name))
    return next(filter(None, paths), None)


def _script_job(
    config: Config, flags: Flags, path: Path, settings: Mapping[str, Any]
) -> _Job | None:
    """Read the script that a command runs, if the script itself takes every one of its flags."""
    processes = (flags.get(key, "1") for key in ("nproc_per_node", "nnodes"))
    size = math.prod(int(n) if re.fullmatch(r"[0-9]{1,6}", str(n)) else 0 for n in processes)
    if size > 1 and "world_size" not in config.overrides:
        config.overrides = {**config.overrides, "world_size": size}
        config.used = {"world_size"}
    script = open_script(config, config.includes.text(path), path, {**settings, **flags})
    config.forget_overrides(config.used)
    unread = [key for key in flags.keys() - script.state.used if not _LAUNCHERS_FLAG.match(key)]
    if unread or flags.unread or flags.configs or not schedules_in(script):
        return None
    return _Job(flags, None, script=script)


def _named_config(
    config: Config, flags: Flags, trainer: kit.Trainer | None
) -> tuple[Tree, Path] | None:
    """Read the files that a command names. Those that are not found stay in `flags.configs`."""
    merged: tuple[Tree, Path] | None = None
    bundled_configs = trainer.command.bundled_configs if trainer and trainer.command else ""
    _add_hydra_config(flags, is_hydra=bool(bundled_configs))
    for name in list(flags.configs):
        # Hydra's --config-path starts at the folder of the program's file.
        scripts = [Path(word).parent for word in flags.program if word.endswith(".py")]
        paths = (config.includes.locate(folder / name) for folder in (Path(), *scripts[:1]))
        if not (path := next(filter(None, paths), None)):
            if bundled_configs and re.search(bundled_configs, name):
                flags.configs.remove(name)
            continue
        flags.configs.remove(name)
        if path.suffix == ".py":
            tree = open_script(config, config.includes.text(path), path, {"": ""}).variables
        else:
            try:
                tree = config.includes.open(path)
            except kit.ScheduleError:
                flags.configs.append(name)
                continue
        is_own = trainer and (trainer.matches or trainer.like) and _is_own_config(flags, name)
        if is_own or path.suffix == ".py" or describe_rate_keys(tree) or trainer_for(tree):
            tree = config.includes.lay({}, tree, path, "")
            merged = config.includes.lay(tree, merged[0], None, "") if merged else tree, path
    return merged


def _add_hydra_config(flags: Flags, *, is_hydra: bool) -> None:
    """Count the file of `--config-name` among a command's configs.

    The Trainer's scripts have that flag too, for the model. So it counts only beside a folder, or
    for a trainer that is known to use Hydra.
    """
    name = flags.get("config_name")
    if not isinstance(name, str) or flags.configs[-1:] == [name]:
        return
    file = f"{name.removesuffix('.yaml')}.yaml"
    folder = flags.get("config_dir") or flags.get("config_path")
    if isinstance(folder, str):
        flags.configs.append(f"{folder}/{file}")
    elif is_hydra:
        flags.configs.append(file)


def _gaps(commands: list[Flags]) -> list[str]:
    """Return a sentence for each word or file of the commands that may hold unread options."""
    causes = dict.fromkeys(cause for flags in commands for cause in flags.unread)
    files = dict.fromkeys(file for flags in commands for file in flags.configs)
    return [
        *(f"{cause}, so any flags that it holds are not read." for cause in causes),
        *(
            f"{kit.brief(file)} is not read, as it is not found. If it holds the schedule, pass "
            "that file itself, and the command's options with --set."
            for file in files
        ),
    ]


def _no_training_command(config: Config, commands: list[Flags]) -> UnrecognisedError:
    launches = [flags for flags in commands if flags or _LAUNCHES.search(flags.launch)]
    for flags in commands if len(commands) == 1 else launches:
        if flags.configs:
            settings = (
                (prefix + key, kit.brief(value, 30).strip("'"))
                for prefix, section in sections(flags)
                for key, value in section.items()
                if is_about_the_rate(prefix + key, or_length=True) and isinstance(value, str)
            )
            return UnrecognisedError(
                f"The command leaves its schedule to {kit.brief(flags.configs[-1])}, which is not "
                "found. Pass that config file itself, and the command's options as in ",
                kit.override(*next(settings, ("KEY", "..."))),
                ".",
            )
    hints = next(filter(None, map(describe_rate_keys, launches)), "")
    gaps = "".join(f" {gap}" for gap in _gaps(launches)[:2])
    advice = kit.way_out(" ".join(_names_in(config, flags) for flags in launches or commands))
    return UnrecognisedError(
        f"No command of a trainer that lrplan knows was found.{hints}{gaps} {advice}"
    )


def _names_in(config: Config, flags: Flags) -> str:
    """Return the programs that a command starts, and the modules that its script imports."""
    names = [flags.launch]
    scripts = (config.includes.locate(word) for word in flags.program if word.endswith(".py"))
    for path in filter(None, scripts):
        with suppress(kit.ScheduleError):
            names += re.findall(r"(?m)^(?:import|from) +(\w+)", config.includes.text(path))
    return " ".join(names)
