"""Finding the plan in a run's folder, so that `diff FOLDER` can compare the log with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lrplan.analysis._folders import mentions_a_rate
from lrplan.configs import DATA_FILES, UnrecognisedError
from lrplan.core import ScheduleError, UnreadableError, call_of
from lrplan.logs import RunArguments, is_log, model_card_arguments, tracked_arguments
from lrplan.sources import (
    SAVED_CONFIGS,
    Source,
    SourceOptions,
    read_arguments,
    read_file,
    saved_plan,
)

SECOND_SOURCE = (
    "Give a second source to compare it with, such as the run's config or its launch script."
)
_WITHOUT_KWARGS = (
    "transformers.linear",
    "transformers.constant",
    "transformers.constant_with_warmup",
)
_NO_KWARGS = "The model card does not list lr_scheduler_kwargs"


def plan_of_run(folder: Path, request: SourceOptions, *, is_last_run: bool) -> Source:
    """Read the first plan that a run's folder holds.

    The order is the saved schedule, the config that a trainer saves, the arguments that a tracker
    recorded, any other config, and the model card.
    """
    for read in _plan_readers(folder, request, is_last_run):
        with suppress(UnrecognisedError):
            return read()
    cause = "The folder holds no saved schedule, config or recorded arguments."
    if any(folder.glob("training_args.bin")) or any(folder.glob("*/training_args.bin")):
        cause = "The run's arguments are only in training_args.bin. lrplan does not open pickles."
    raise UnrecognisedError(f"{cause} {SECOND_SOURCE}").at(folder)


def require_whole_plan(plan: Source) -> None:
    """Refuse a plan from a model card if it may lack options, rather than blame the run."""
    is_card = plan.path and plan.path.name == "README.md"
    if is_card and call_of(plan.schedule).name not in _WITHOUT_KWARGS:
        cause = f"{_NO_KWARGS}, which may be why the log does not follow {plan.schedule}."
        raise UnreadableError(f"{cause} {SECOND_SOURCE}").at(plan.path)


def _plan_readers(
    folder: Path, request: SourceOptions, is_last_run: bool
) -> Iterator[Callable[[], Source]]:
    if saved := saved_plan(str(folder)):
        yield partial(read_file, saved, request)
    for path in (folder / name for name in SAVED_CONFIGS):
        if path.is_file():
            yield partial(read_file, path, request)
    for path, values in tracked_arguments(folder):
        if not is_last_run:
            cause = "Only the arguments of the folder's last run are read."
            raise UnreadableError(f"{cause} {SECOND_SOURCE}").at(folder)
        yield partial(read_arguments, values, path, request)
    configs = [path for path in sorted(folder.iterdir()) if _is_config(path)]
    if len(configs) > 1:
        names = ", ".join(path.name for path in configs)
        cause = f"The folder holds several configs: {names}."
        raise UnreadableError(f"{cause} {SECOND_SOURCE}").at(folder)
    for path in configs:
        yield partial(read_file, path, request)
    if card := model_card_arguments(folder):
        yield partial(_read_card, card, request)


def _is_config(path: Path) -> bool:
    """Return whether a file is some trainer's config, even one that needs more to be read."""
    if path.suffix not in DATA_FILES or not mentions_a_rate(str(path)) or is_log(path):
        return False
    try:
        read_file(path, SourceOptions())
    except ScheduleError as error:
        return not isinstance(error, UnrecognisedError)
    return True


def _read_card(card: RunArguments, request: SourceOptions) -> Source:
    try:
        return read_arguments(card.values, card.path, request)
    except ScheduleError as error:
        if error.kind != "refused":
            raise
        cause = f"{_NO_KWARGS}, which this scheduler needs."
        raise UnreadableError(f"{cause} {SECOND_SOURCE}").at(card.path) from None
