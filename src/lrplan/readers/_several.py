"""Reading every named config of a file, and telling why reading failed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from lrplan.core._errors import ScheduleError
from lrplan.readers._config import ChoiceError
from lrplan.readers._source import Request, Source, read_source

_NOT_TRAINING = re.compile(r"(^|[-_])(infer|inference|eval|predict)($|[-_])")

Cause = TypeVar("Cause", bound=ScheduleError)


def read_all(source: str, request: Request) -> Iterator[Source | ScheduleError]:
    """Read a source, or each of its named configs if it needs a choice. Errors are yielded too."""
    try:
        yield read_source(source, request)
    except ScheduleError as error:
        names = choice.names if (choice := cause_of(error, ChoiceError)) else ()
        if request.select or not names:
            yield error
        for name in () if request.select else names:
            if not _NOT_TRAINING.search(name):
                yield from read_all(source, replace(request, select=name))


def cause_of(error: BaseException | None, kind: type[Cause]) -> Cause | None:
    """Look for a kind of error behind those that only add a file's name."""
    while error and not isinstance(error, kind):
        error = None if isinstance(error, ChoiceError) else error.__context__
    return error if isinstance(error, kind) else None
