"""The user's side of a control folder: checking a request, sending it, and awaiting the answer."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lrplan.core import Schedule, ScheduleError
from lrplan.scheduler import Edit, last_to_end, require_in_time
from lrplan.steering._control import ControlFolder, Request, Status

_PAUSE = 0.05


class Outcome(NamedTuple):
    """What became of a request. While it waits, `step` is None, and `schedule` is a forecast."""

    status: Status
    schedule: Schedule
    step: int | None
    notes: list[str]


def require_loop_to_follow(schedules: Mapping[str, Schedule], counted_end: int | None) -> None:
    """Refuse a plan that ends after the step that the job's loop may be counting to."""
    if counted_end and (total := last_to_end(schedules).total or 0) > counted_end:
        raise ScheduleError(
            f"The plan would end at step {total:,}, but the job's loop has never asked for "
            f"scheduler.finished, so it may stop at step {counted_end:,} with its rate still high. "
            "Nothing was changed. Resume it with a loop that runs `while not scheduler.finished`, "
            "and send this again."
        )


class Sender:
    """Reads the status of the job that uses a folder, and sends it requests."""

    def __init__(self, path: Path) -> None:
        self._folder = ControlFolder(path)

    def status(self) -> Status:
        """Return the job's latest status."""
        try:
            return self._folder.read_status()
        except (FileNotFoundError, NotADirectoryError):
            cause = "No job has used this folder. Give its scheduler control=, with this path."
        except OSError as error:
            cause = f"Cannot read the job's status: {error.strerror}."
        except ScheduleError as error:
            cause = str(error)
        raise ScheduleError(cause).at(self._folder.path)

    def pending(self, status: Status) -> Iterator[str]:
        """Describe the requests to this run that have no answer yet."""
        for name in self._folder.requests():
            with suppress(OSError, ScheduleError):
                request = self._folder.read_request(name)
                if request.run == status.run and not self._folder.read_answer(name):
                    yield str(request.edit)

    def send(self, edit: Edit, wait: float) -> Outcome:
        """Check an edit against the job's status, send it, and wait `wait` seconds for the answer.

        If the edit does not fit the status, or the job refuses it, a `ScheduleError` is raised.
        """
        status = self.status()
        self._check_job(status)
        try:
            edited, notes = edit.applied(status.schedules, status.step)
        except ScheduleError as error:
            if not error.needs:
                raise
            unknown = " or ".join(error.needs)
            raise ScheduleError(
                f"The job's plan has no {unknown}. Give the length in steps."
            ) from None
        require_in_time(status.schedules, edited, status.limit)
        require_loop_to_follow(status.schedules | edited, status.counted_end)
        try:
            name = self._folder.send(Request(status.run, edit))
        except OSError as error:
            cause = f"Cannot write the request: {error.strerror}. Nothing was changed."
            raise ScheduleError(cause).at(self._folder.path) from None
        until = time.monotonic() + wait
        while not (answer := self._folder.read_answer(name)) and time.monotonic() < until:
            time.sleep(_PAUSE)
        if answer and answer.refusal:
            raise ScheduleError(f"The job refused the request. {answer.refusal}")
        latest = self.status()
        if answer:
            return Outcome(latest, last_to_end(latest.schedules), answer.step, [*answer.notes])
        if latest.run != status.run:
            raise ScheduleError("Another run has taken over the folder. To steer it, send again.")
        return Outcome(latest, last_to_end(status.schedules | edited), None, notes)

    def _check_job(self, status: Status) -> None:
        if status.shared:
            cause = "Several jobs use this folder at once. Give each a control= of its own."
            raise ScheduleError(cause).at(self._folder.path)
        if (total := last_to_end(status.schedules).total) and status.step == total:
            raise ScheduleError(
                f"The run has finished, at step {total:,}. To train on, resume from an earlier "
                "checkpoint, or call scheduler.new_stage in the script."
            )
