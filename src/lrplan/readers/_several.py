"""Reading every named config of a file, and telling why reading failed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lrplan.core._errors import ScheduleError
from lrplan.dialects._common import RefusalError
from lrplan.readers._config import ChoiceError
from lrplan.readers._source import Request, Source, read_source


def read_all(source: str, request: Request) -> Iterator[Source | ScheduleError]:
    """Read a source, or each of its named configs if it needs a choice. Errors are yielded too."""
    try:
        yield read_source(source, request)
    except ScheduleError as error:
        names = next(
            (cause.names for cause in _causes(error) if isinstance(cause, ChoiceError)), ()
        )
        if request.select or not names:
            yield error
        for name in () if request.select else names:
            yield from read_all(source, replace(request, select=name))


def was_refused(error: ScheduleError) -> bool:
    """Tell whether the trainer itself would refuse the options."""
    return any(isinstance(cause, RefusalError) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Look behind the errors that only add a file's name. A choice of configs is the last."""
    while error:
        yield error
        error = None if isinstance(error, ChoiceError) else error.__context__
