"""Detecting what kind of thing a SOURCE is, and opening it.

A source is the text form, a pasted command, or a path: to a saved schedule, a config, a script, a
training log or a run's folder.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrplan import libraries
from lrplan.configs import (
    DATA_FILES,
    PYTHON_FILES,
    ChoiceError,
    Config,
    Key,
    MalformedError,
    Tree,
    UnrecognisedError,
    account_for_unread_keys,
    describe_rate_keys,
    option_name,
    read_document,
    read_text,
    refuse_misspelt,
    tidy,
)
from lrplan.core import (
    NOTHING_KNOWN,
    Argument,
    Run,
    Schedule,
    ScheduleError,
    UnreadableError,
    from_json,
    one_of,
    parse,
)

if TYPE_CHECKING:
    from lrplan.configs import Script
    from lrplan.logs import Log

_CALL = re.compile(r"\s*(?:#.*\n\s*)*(?:\([(\s]*)?(?:[\w.+-]+\s*\*[(\s]*)?[A-Za-z_][\w.]* ?\(")
_FLAG = re.compile(r"""(?:^|[\s"'(=])--[A-Za-z]""")
_LAUNCH = re.compile(
    r"\s*(?:[$!] ?)?(?:\w+=\S*|python[\d.]*|torchrun|accelerate|deepspeed|llamafactory-cli|lmf"
    r"|axolotl|tune|swift|litgpt|composer|srun|uv)\s+\S"
    r"|.*\.(?:ya?ml|json|toml|py)\s+[\w.+~-]+="
)
"""Detects a launch command that has no flags, which could be taken for a path with spaces."""
_SAVED = re.compile(r'\s*\{.*?"format"\s*:\s*"lrplan\.', re.DOTALL)
_LAW = re.compile(r'\s*\{\s*"format"\s*:\s*"lrplan\.law"')
_IS_A_LAW = "This is a saved law. Pass it to forecast or design with --law."
SHELL_FILES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch")
_STARTS_PYTHON = re.compile(r"#!.*python|(?:\s*#.*\n)*\s*(?:from [\w.]+ )?import [\w(*]")
_SAVED_PLANS = ("schedule.json", "checkpoint-*/schedule.json")
SAVED_CONFIGS = (
    ".hydra/config.yaml",
    "args.yaml",
    "args.json",
    "config.yaml",
    "files/config.yaml",
)
"""The copies of their configs that trainers leave in a run's folder."""
_NOT_TRAINING = re.compile(r"(^|[-_])(infer|inference|eval|predict)($|[-_])")


@dataclass(frozen=True)
class SourceOptions:
    """What a user supplies beside a source.

    Attributes:
        columns: The names of a log's columns, by their role.
        lists_mistakes: Whether a misspelt key is noted among the mistakes, rather than refused.
    """

    format: str | None = None
    select: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    facts: Run = NOTHING_KNOWN
    columns: Mapping[str, str | None] = field(default_factory=dict)
    lists_mistakes: bool = False


@dataclass(frozen=True)
class Source:
    """A schedule, and how it was found.

    Attributes:
        stop: The step at which the run ends, if that is before the end of its schedule.
        checked_against: The upstream versions that the trainer's reader was compared with.
    """

    schedule: Schedule
    format: str
    path: Path | None = None
    selected: str | None = None
    keys: tuple[Key, ...] = ()
    notes: tuple[str, ...] = ()
    stop: int | None = None
    checked_against: tuple[str, ...] = ()


def formats() -> list[str]:
    """List what `format` may name."""
    return ["text", "saved", *sorted({"command", "python", *libraries.config_trainers()})]


def load(
    path: str | os.PathLike[str],
    *,
    select: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    format: str | None = None,
) -> Schedule:
    """Read a saved schedule, or find the schedule in a trainer's own config.

    Args:
        path: The file. Its kind is detected from its content.
        select: Which one to read, if the file holds several named configs.
        overrides: Values for dotted keys, which replace or complete those of the file.
        format: The kind of file, if it is not to be detected.

    >>> lp.load("examples/fairseq.yaml", overrides={"optimization.lr": 1e-3}).peak
    0.001
    """
    return read_file(Path(path), SourceOptions(format, select, overrides or {})).schedule


def is_law(source: str) -> bool:
    """Return whether a file is a loss law that `--save-law` wrote."""
    with suppress(OSError, ValueError):
        if Path(source).is_file():
            with Path(source).open("rb") as file:
                return bool(_LAW.match(file.read(100).decode("latin-1")))
    return False


def is_log(source: str, request: SourceOptions) -> bool:
    """Return whether a source is a training log, or a folder that holds one."""
    is_config = request.format or source.endswith((".yaml", ".yml", ".toml", ".sh", *PYTHON_FILES))
    if is_config or not os.path.exists(source):  # noqa: PTH110 - Path raises on long names
        return False
    from lrplan import logs  # It loads NumPy.

    path = Path(source)
    if path.suffix in (".csv", ".tsv", ".jsonl", ".log"):
        return True  # Its columns may have names by which no log is recognised.
    return logs.is_log(path) or (path.is_dir() and bool(logs.other_logs_in(path)))


def open_log(source: str, request: SourceOptions) -> Log:
    """Read a source that has to be a log, or a folder that holds one."""
    from lrplan import logs

    def read(path: str | Path) -> Log:
        return logs.read_log(path, select=request.select, **request.columns)

    if not os.path.isdir(source):  # noqa: PTH112 - Path raises on long names
        with expecting_a_log(source):
            return read(source)
    match logs.other_logs_in(Path(source)):
        case []:
            return logs.with_trainers_total(read(source), Path(source))
        case [file]:
            log = read(file)
            note = f"Read {file.relative_to(source).as_posix()} in the folder."
            return replace(log, notes=(note, *log.notes))
        case files:
            names = ", ".join(map(str, files[:5])) + ", ..." * (len(files) > 5)
            cause = f"The folder holds several logs: {names}. Give the path of one."
            raise UnreadableError(cause).at(source)


def saved_plan(source: str) -> Path | None:
    """Find the schedule that lrplan saved in a checkpoint, or in a run's latest checkpoint."""
    for pattern in _SAVED_PLANS if os.path.isdir(source) else ():  # noqa: PTH112 - Path raises on long names
        if found := list(Path(source).glob(pattern)):
            return max(found, key=lambda path: (len(path.parent.name), path))
    return None


def read_arguments(values: Mapping[str, Any], path: Path, request: SourceOptions) -> Source:
    """Read the arguments that a tracker or a model card recorded at `path`, as a config."""
    try:
        source = _read(json.dumps(values, default=str), request, path.with_name("arguments.json"))
    except ScheduleError as error:
        error.file = None
        raise error.at(path) from None
    return replace(source, path=path)


@contextmanager
def expecting_a_log(source: str) -> Iterator[None]:
    """If reading a log fails because it is a schedule or a law, say that instead."""
    if is_law(source):
        raise UnrecognisedError(_IS_A_LAW).at(source)
    try:
        yield
    except ScheduleError as error:
        if not _is_a_schedule(source):
            raise error from None
        cause = "This is a schedule, not a training log. To see it, use show."
        raise ScheduleError(cause).at(source) from None


def _is_a_schedule(source: str) -> bool:
    with suppress(ScheduleError):
        if not is_log(source, SourceOptions()):
            return read_source(source, SourceOptions()).format != "command"  # A log may print one.
    return False


def read_source(source: str, request: SourceOptions) -> Source:
    """Read a file, the text form or a pasted command. An existing path is always a file."""
    if path := saved_plan(source):
        return read_file(path, request)
    is_call = request.format in (None, "text") and _CALL.match(source)
    is_command = request.format in (None, "command") and (
        _FLAG.search(source) or _LAUNCH.match(source)
    )
    if (is_call or is_command) and not os.path.exists(source):  # noqa: PTH110 - Path raises on long names
        return _read(tidy(source), request, None)
    return read_file(Path(source), request)


def read_all(source: str, request: SourceOptions) -> Iterator[Source | ScheduleError]:
    """Read a source, or each of its named configs if none is selected. Errors are yielded too."""
    try:
        yield read_source(source, replace(request, lists_mistakes=True))
    except ChoiceError as error:
        if request.select or not error.names:
            yield error
        for name in () if request.select else error.names:
            if not _NOT_TRAINING.search(name):
                yield from read_all(source, replace(request, select=name))
    except ScheduleError as error:
        yield error


def read_file(path: Path, request: SourceOptions) -> Source:
    """Read a file, naming it in any error."""
    try:
        with _before_any_trainer():
            text = read_text(path)
        if _LAW.match(text):
            raise UnrecognisedError(_IS_A_LAW)
        return _read(text, request, path)
    except ScheduleError as error:
        raise error.at(path) from None


def read_text_source(text: str) -> Source:
    """Read a config that is in memory."""
    return _read(text, SourceOptions(), Path("config.yaml"))


@contextmanager
def _before_any_trainer() -> Iterator[None]:
    """Mark errors as unreadable, so that `check` does not report them as mistakes."""
    try:
        yield
    except ScheduleError as error:
        error.kind = "unrecognised" if error.kind == "unrecognised" else "unreadable"
        raise


def _read(text: str, request: SourceOptions, path: Path | None) -> Source:
    with _before_any_trainer():
        if request.format:
            kind = one_of(*formats())("format", request.format)
        else:
            kind = _kind_of_text(text, path)
        if kind in ("text", "saved"):
            return _own_format(text, kind, request, path)
        kind, tree = _parsed(text, kind, path)
        overrides = request.overrides
        if kind in ("command", "python"):
            overrides = {option_name(key): v for key, v in overrides.items()}
        config = Config(tree, overrides, request.select, request.facts, path)
        script = libraries.open_script(config, text, path, {}) if kind == "python" else None
        if script and not libraries.schedules_in(script) and script.commands.strip():
            with suppress(UnrecognisedError):
                return _read(script.commands, replace(request, format="command"), path)
    try:
        source = _read_config(config, kind, script)
        if not request.lists_mistakes:
            refuse_misspelt(config)
    except ScheduleError as error:
        key = config.key_named(error.key)
        raise error.at(key.file or path, key.line) if path and key and key.line else error from None
    return replace(source, path=path)


def _own_format(text: str, kind: str, request: SourceOptions, path: Path | None) -> Source:
    """Read lrplan's text form, or a schedule that it saved."""
    if request.select or request.overrides:
        raise ScheduleError("Selecting and setting keys is for configs. Edit the schedule itself.")
    schedule = parse(text) if kind == "text" else from_json(text)
    return Source(schedule.over(request.facts), kind, path)


def _read_config(config: Config, kind: str, script: Script | None) -> Source:
    """Let the trainer's reader find the schedule, and then account for what it left unread."""
    if script:
        kind, schedule = libraries.read_script(config, script)
    elif kind == "command":
        schedule = libraries.read_command(config)
    else:
        schedule = libraries.config_trainers()[kind].schedule(config)
    has_own_length = schedule.run.length not in (None, config.facts.length)
    if config.facts != NOTHING_KNOWN:
        schedule = schedule.over(config.facts)
    config.require_all_used()
    account_for_unread_keys(config, has_own_length=has_own_length)
    return Source(
        schedule,
        kind,
        selected=config.selected,
        keys=tuple(key for key in config.keys.values() if key.value is not None),
        notes=tuple(config.notes),
        stop=config.stop,
        checked_against=tuple(config.checked_against),
    )


def _kind_of_text(text: str, path: Path | None) -> str | None:
    """Detect a saved schedule, Python, a command or the text form. Return None for a config."""
    if _SAVED.match(text):
        return "saved"
    if (path and path.suffix.lower() in PYTHON_FILES) or _STARTS_PYTHON.match(text[:10_000]):
        return "python"
    if text.startswith("#!") or (path and path.suffix in SHELL_FILES):
        return "command"
    if _CALL.match(text):
        return "command" if _FLAG.search(re.sub("#.*", "", text)) else "text"
    return None if path else "command"


def _parsed(text: str, kind: str | None, path: Path | None) -> tuple[str, Mapping[str, Any]]:
    """Return a config's format and its keys. Other text is read as a command if it has flags."""
    if kind == "python":
        return kind, Tree()
    if kind != "command":
        try:
            tree = read_document(text, path)
            if not isinstance(tree, Mapping):
                cause = "The file is empty" if tree is None else "The file holds no keys"
                raise UnrecognisedError(
                    f"{cause}. Give a config, a launch command, a saved schedule, or the text form."
                )
            tree = _unwrapped(tree) if "_wandb" in tree or "wandb_version" in tree else tree
            return kind or _format_of(tree, text), tree
        except (MalformedError, UnrecognisedError):
            if kind or (path and path.suffix in DATA_FILES) or not _FLAG.search(text):
                raise
    return "command", libraries.commands_in(text, path)


def _unwrapped(tree: Mapping[str, Any]) -> Mapping[str, Any]:
    """Read the copy of a config that Weights & Biases saves, with each value under `value`."""
    plain = Tree()
    for key, entry in tree.items():
        if isinstance(entry, Tree) and "value" in entry:
            plain.put(key, entry["value"], entry.lines.get("value"))
    return plain or tree


def _format_of(tree: Mapping[str, Any], text: str) -> str:
    if trainer := libraries.trainer_for(tree):
        return trainer.format
    raise UnrecognisedError(
        f"No schedule found. This is no trainer that lrplan knows.{describe_rate_keys(tree)} "
        "If it follows one, name that with ",
        Argument("format"),
        f". {libraries.way_out(text[:100_000])}",
    )
