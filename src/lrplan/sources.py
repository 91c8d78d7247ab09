"""The one place that tells what a SOURCE is, and opens it.

A source is the text form, a pasted command, or a path: to a saved schedule, a config, a script, a
training log or a run's folder.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrplan.configs import (
    DATA_FILES,
    PYTHON_FILES,
    ChoiceError,
    Config,
    Key,
    MalformedError,
    Tree,
    UnrecognisedError,
    describe_rate_keys,
    note_unread,
    read_document,
    read_text,
    tidy,
)
from lrplan.core import (
    NOTHING_KNOWN,
    Argument,
    Run,
    Schedule,
    ScheduleError,
    brief,
    from_json,
    one_of,
    parse,
)
from lrplan.libraries import (
    WAY_FORWARD,
    commands_in,
    open_script,
    read_command,
    read_script,
    schedules_in,
    trainer_for,
    trainers,
)

if TYPE_CHECKING:
    from lrplan.logs import Log

_CALL = re.compile(r"\s*(?:#.*\n\s*)*(?:\([(\s]*)?(?:[\w.+-]+\s*\*[(\s]*)?[A-Za-z_][\w.]* ?\(")
_FLAG = re.compile(r"""(?:^|[\s"'(=])--[A-Za-z]""")
_LAUNCH = re.compile(
    r"\s*(?:[$!] ?)?(?:\w+=\S*|python[\d.]*|torchrun|accelerate|deepspeed|llamafactory-cli|lmf"
    r"|axolotl|tune|swift|litgpt|composer|srun|uv)\s+\S"
    r"|.*\.(?:ya?ml|json|toml|py)\s+[\w.+~-]+="
)
"""A command without flags, as opposed to a path with spaces."""
_SAVED = re.compile(r'\s*\{.*?"format"\s*:\s*"lrplan\.', re.DOTALL)
_SCRIPT_FILES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch")
_STARTS_PYTHON = re.compile(r"#!.*python|(?:\s*#.*\n)*\s*(?:from [\w.]+ )?import [\w(*]")
_MAY_HOLD_A_RATE = re.compile(
    r"learning.rate|warmup|lr_sched|\blr\b|_base_\b|\boptim(izer)?\b|lrplan"
)
_NOT_ENTERED = ("node_modules", "site-packages", "__pycache__")
_SAVED_PLANS = ("schedule.json", "checkpoint-*/schedule.json")
SAVED_CONFIGS = (
    ".hydra/config.yaml",
    "args.yaml",
    "args.json",
    "config.yaml",
    "files/config.yaml",
)
"""What trainers leave in a run's folder."""
_NOT_TRAINING = re.compile(r"(^|[-_])(infer|inference|eval|predict)($|[-_])")


@dataclass(frozen=True)
class Request:
    """What a user supplies beside a source. `columns` names those of a log, by their role."""

    format: str | None = None
    select: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    facts: Run = NOTHING_KNOWN
    columns: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """A schedule, and how it was found. `stop` is where its run ends, if that is before it does."""

    schedule: Schedule
    format: str
    path: Path | None = None
    selected: str | None = None
    keys: tuple[Key, ...] = ()
    notes: tuple[str, ...] = ()
    stop: int | None = None


def formats() -> list[str]:
    """List what `format` may name."""
    configs = [name for name, trainer in trainers().items() if trainer.matches]
    return ["text", "saved", *sorted({"command", "python", *configs})]


def load(
    path: str | os.PathLike[str],
    *,
    select: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    format: str | None = None,
) -> Schedule:
    """Read a saved schedule, or find the schedule in a trainer's own config.

    Args:
        path: The file. Its kind is told from its content.
        select: Which one to read, if the file holds several named configs.
        overrides: Values for dotted keys, which replace or complete those of the file.
        format: The kind of file, if it is not to be detected.

    >>> lp.load("examples/fairseq.yaml", overrides={"optimization.lr": 1e-3}).peak
    0.001
    """
    return read_file(Path(path), Request(format, select, overrides or {})).schedule


def is_law(source: str) -> bool:
    """Tell a saved law, which is no source, from the files that it could be taken for."""
    with suppress(OSError, ValueError):
        if Path(source).is_file():
            with Path(source).open("rb") as file:
                return b"".join(file.read(100).split()).startswith(b'{"format":"lrplan.law"')
    return False


def is_log(source: str, request: Request) -> bool:
    """Tell whether a source names a training log, or a run's folder."""
    is_config = request.format or source.endswith((".yaml", ".yml", ".toml", ".sh", *PYTHON_FILES))
    if is_config or not os.path.exists(source):  # noqa: PTH110 - Path raises on long names
        return False
    from lrplan import logs  # It loads NumPy.

    return logs.is_log(Path(source))


def open_log(source: str, request: Request) -> Log:
    """Read a source that has to be a log."""
    from lrplan.logs import read_log

    with expecting_a_log(source):
        return read_log(source, select=request.select, **request.columns)


def saved_plan(source: str) -> Path | None:
    """Find the schedule that lrplan saved in a checkpoint, or in a run's latest checkpoint."""
    for pattern in _SAVED_PLANS if os.path.isdir(source) else ():  # noqa: PTH112 - Path raises on long names
        if found := list(Path(source).glob(pattern)):
            return max(found, key=lambda path: (len(path.parent.name), path))
    return None


def plan_of_run(folder: str, request: Request) -> Source:
    """Read the plan in a run's folder: the saved schedule, or else the trainer's config."""
    if path := saved_plan(folder):
        return read_file(path, request)
    for path in (Path(folder, name) for name in SAVED_CONFIGS):
        if os.path.isfile(path):  # noqa: PTH113 - Path raises on long names
            return read_file(path, request)
    names = ", ".join((_SAVED_PLANS[0], *SAVED_CONFIGS))
    raise UnrecognisedError(
        f"This is no run's folder with a plan in it ({names}). Give a second source to compare "
        "it with."
    ).at(brief(folder, 200).strip("'"))


@contextmanager
def expecting_a_log(source: str) -> Iterator[None]:
    """If reading a log fails because it is a schedule or a law, say that instead."""
    _refuse_law(source)
    try:
        yield
    except ScheduleError as error:
        found = None
        with suppress(ScheduleError):
            found = None if is_log(source, Request()) else read_source(source, Request())
        if found is None or found.format == "command":  # A log may print its command.
            raise error from None
        cause = "This is a schedule, not a training log. To see it, use show."
        raise ScheduleError(cause).at(source) from None


def read_source(source: str, request: Request) -> Source:
    """Read the text form, a pasted command or, if there is one or it is neither, a file."""
    _refuse_law(source)
    if path := saved_plan(source):
        return read_file(path, request)
    is_call = request.format in (None, "text") and _CALL.match(source)
    is_command = request.format in (None, "command") and (
        _FLAG.search(source) or _LAUNCH.match(source)
    )
    if (is_call or is_command) and not os.path.exists(source):  # noqa: PTH110 - Path raises on long names
        return _read(tidy(source), request, None)
    return read_file(Path(source), request)


def read_all(source: str, request: Request) -> Iterator[Source | ScheduleError]:
    """Read a source, or each of its named configs if none is selected. Errors are yielded too."""
    try:
        yield read_source(source, request)
    except ChoiceError as error:
        if request.select or not error.names:
            yield error
        for name in () if request.select else error.names:
            if not _NOT_TRAINING.search(name):
                yield from read_all(source, replace(request, select=name))
    except ScheduleError as error:
        yield error


def files_in(root: str) -> Iterator[str]:
    """List the files under a folder that may be configs or scripts."""
    suffixes = (*DATA_FILES, *_SCRIPT_FILES, *PYTHON_FILES)
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_ENTERED)
        paths = (Path(folder, name) for name in sorted(files) if name.lower().endswith(suffixes))
        yield from (str(path) for path in paths if path.is_file())


def may_be_code_only(source: str) -> bool:
    """Tell a Python file, which is as likely a library or a test as it is a job."""
    return source.lower().endswith(PYTHON_FILES)


def is_worth_reading(source: str) -> bool:
    """Tell quickly whether a file that was not asked for by name may hold a job's schedule."""
    if not may_be_code_only(source):
        return True
    is_test = re.search(r"(^|[/\\])(test_[^/\\]*|[^/\\]*_test\.py|conftest\.py)$", source)
    return not is_test and mentions_a_rate(source)


def mentions_a_rate(source: str) -> bool:
    """Tell whether a file has any word that a config of a schedule would have."""
    with suppress(ScheduleError):
        return bool(_MAY_HOLD_A_RATE.search(read_text(Path(source))))
    return False


def read_file(path: Path, request: Request) -> Source:
    """Read a file, naming it in any error."""
    try:
        with _before_any_trainer():
            text = read_text(path)
        return _read(text, request, path)
    except ScheduleError as error:
        raise error.at(path) from None


def read_text_source(text: str) -> Source:
    """Read a config that is in memory."""
    return _read(text, Request(), Path("config.yaml"))


def _refuse_law(source: str) -> None:
    if is_law(source):
        cause = "This is a saved law. Pass it to forecast or design with --law."
        raise UnrecognisedError(cause).at(source)


@contextmanager
def _before_any_trainer() -> Iterator[None]:
    """An error here is no mistake in a trainer's options. The source just cannot be read."""
    try:
        yield
    except ScheduleError as error:
        error.kind = "unrecognised" if error.kind == "unrecognised" else "unreadable"
        raise


def _read(text: str, request: Request, path: Path | None) -> Source:
    with _before_any_trainer():
        kind = request.format and one_of(*formats())("format", request.format)
        kind = kind or _kind_of_text(text, path)
        if kind in ("text", "saved"):
            if request.select or request.overrides:
                raise ScheduleError(
                    "Selecting and setting keys is for configs. Edit the schedule itself."
                )
            schedule = parse(text) if kind == "text" else from_json(text)
            return Source(schedule.over(request.facts), kind, path)
        kind, tree = _parsed(text, kind, path)
        overrides = request.overrides
        if kind in ("command", "python"):
            overrides = {key.lstrip("-").replace("-", "_"): v for key, v in overrides.items()}
        config = Config(tree, overrides, request.select, request.facts, path)
        script = open_script(config, text, path, {}) if kind == "python" else None
        if script and not schedules_in(script) and script.commands.strip():
            with suppress(UnrecognisedError):
                return _read(script.commands, replace(request, format="command"), path)
    try:
        if script:
            kind, schedule = read_script(config, script)
        else:
            schedule = (
                read_command(config) if kind == "command" else trainers()[kind].schedule(config)
            )
        schedule = schedule if config.facts == NOTHING_KNOWN else schedule.over(config.facts)
    except ScheduleError as error:
        key = config.key_named(error.key)
        raise error.at(key.file or path, key.line) if path and key and key.line else error from None
    config.require_all_used()
    note_unread(config)
    keys = tuple(key for key in config.keys.values() if key.value is not None)
    return Source(schedule, kind, path, config.selected, keys, tuple(config.notes), config.stop)


def _kind_of_text(text: str, path: Path | None) -> str | None:
    """Tell the kinds that are not trees of keys."""
    if _SAVED.match(text):
        return "saved"
    if (path and path.suffix.lower() in PYTHON_FILES) or _STARTS_PYTHON.match(text[:10_000]):
        return "python"
    if text.startswith("#!") or (path and path.suffix in _SCRIPT_FILES):
        return "command"
    if _CALL.match(text):
        return "command" if _FLAG.search(re.sub("#.*", "", text)) else "text"
    return None if path else "command"


def _parsed(text: str, kind: str | None, path: Path | None) -> tuple[str, Mapping[str, Any]]:
    """Give a config's format and its keys. What has flags and is no config is a command."""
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
            return kind or _format_of(tree), tree
        except (MalformedError, UnrecognisedError):
            if kind or (path and path.suffix in DATA_FILES) or not _FLAG.search(text):
                raise
    return "command", commands_in(text, path)


def _unwrapped(tree: Mapping[str, Any]) -> Mapping[str, Any]:
    """Read the copy of a config that Weights & Biases saves, with each value under `value`."""
    plain = Tree()
    for key, entry in tree.items():
        if isinstance(entry, Tree) and "value" in entry:
            plain.put(key, entry["value"], entry.lines.get("value"))
    return plain or tree


def _format_of(tree: Mapping[str, Any]) -> str:
    if trainer := trainer_for(tree):
        return trainer.format
    raise UnrecognisedError(
        f"No schedule found. This is no trainer that lrplan knows.{describe_rate_keys(tree)} "
        "If it follows one, name that with ",
        Argument("format"),
        f". {WAY_FORWARD}",
    )
