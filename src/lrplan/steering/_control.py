"""The files through which `lrplan steer` and a running job communicate, in the run's folder.

The job rewrites one status file. Each request is a file, and gets an answer beside it. A request
stays until the run has finished, because only a resumed job knows whether its checkpoint has it.
"""

from __future__ import annotations

import os
import secrets
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrplan._atomic import replacing
from lrplan.core import Schedule, ScheduleError, from_json, json_format, length
from lrplan.scheduler import Edit

_PREFIX = "_lrplan"
"""The Trainer uploads its folder to the Hub, except for the names that start with "_"."""
_VERSION = 2
"""A job of version 1 would read a total of "+500" as 500, so it must refuse our requests."""
_MAX_REQUEST = 4 * 2**20
_MAX_STATUS = 256 * 2**20


class Status(NamedTuple):
    """Where a job was at `time`. Times are seconds since 1970."""

    run: str
    """Identifies a run through all of its resumes."""
    step: int
    time: float
    schedules: dict[str, Schedule]
    rate: float
    """The rate of the highest group."""
    seconds_per_step: float | None
    limit: int | None
    """The length that the job's trainer has fixed."""
    deadline: float | None
    writer: str = ""
    """Identifies the scheduler that wrote it. Two branches of one checkpoint share a `run`."""
    shared: bool = False
    """Whether another live job writes to this folder too."""
    counted_end: int | None = None
    """The step that the job's loop may be counting to, if it never asks whether it has finished."""


class Request(NamedTuple):
    """An edit that is asked of one run."""

    run: str
    edit: Edit


class Answer(NamedTuple):
    """The step at which a request was taken, or else why it was refused."""

    time: float
    step: int | None
    refusal: str | None = None
    notes: tuple[str, ...] = ()
    position: int | str | None = None
    """The step in the plan's own unit, where a resume at another batch size takes it again."""


class ControlFolder:
    """Reads and writes the files. Errors of the file system are left to the caller."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write_status(self, status: Status) -> None:
        schedules = {name: s.to_json() for name, s in status.schedules.items()}
        self._write("", "status", **status._asdict() | {"schedules": schedules})

    def status_writer(self) -> str | None:
        """Return the id of the scheduler that wrote the status, or None if none can be read."""
        with suppress(OSError, ScheduleError):
            return str(self._read("", "status", _MAX_STATUS).get("writer"))
        return None

    def read_status(self) -> Status:
        found = self._read("", "status", _MAX_STATUS)
        found.setdefault("counted_end", None)  # Version 1 lacks it.
        match found:
            case {
                "run": str(),
                "step": int(step),
                "time": float(),
                "schedules": dict(saved),
                "rate": float(),
                "seconds_per_step": float() | None,
                "limit": int() | None,
                "deadline": float() | None,
                "writer": str(),
                "shared": bool(),
                "counted_end": int() | None,
            } as fields if saved and step >= 0:
                fields |= {"schedules": {name: from_json(text) for name, text in saved.items()}}
                return Status(*(fields[name] for name in Status._fields))
        raise ScheduleError("The job's status is damaged. A job that runs will write it again.")

    def send(self, request: Request) -> str:
        """Write a request, and return its name. Names sort by when they were sent."""
        name = f"-{time.time_ns()}-{secrets.token_hex(4)}"
        self._write(name, "request", _MAX_REQUEST, run=request.run, **request.edit._asdict())
        return name

    def requests(self) -> list[str]:
        """List the names of the requests, the oldest first."""
        files = (path.stem for path in self.path.glob(f"{_PREFIX}-*.request"))
        return sorted(name.removeprefix(_PREFIX) for name in files)

    def read_request(self, name: str) -> Request:
        match self._read(name, "request", _MAX_REQUEST):
            case {"run": str(run), "name": str(edit), "options": dict(options)}:
                return Request(run, Edit(edit, options))
        raise ScheduleError('The request lacks its "run", "name" or "options".')

    def answer(self, name: str, answer: Answer) -> None:
        self._write(name, "answer", **answer._asdict())

    def read_answer(self, name: str) -> Answer | None:
        with suppress(OSError, ScheduleError):
            match self._read(name, "answer", _MAX_REQUEST):
                case {"time": float(at), "step": int(step), "notes": list(notes)} as fields:
                    position = length("position", fields.get("position") or step)
                    return Answer(at, step, None, tuple(map(str, notes)), position)
                case {"time": float(at), "refusal": str(refusal)}:
                    return Answer(at, None, refusal)
        return None

    def file(self, name: str, kind: str) -> Path:
        return self.path / f"{_PREFIX}{name}.{kind}"

    def _read(self, name: str, kind: str, most: int) -> dict[str, Any]:
        found = (path := self.file(name, kind)).lstat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > most:  # A pipe would block for ever.
            raise ScheduleError(f"The {kind} is not a plain file of at most {most >> 20} MiB.")
        return json_format.load(path.read_bytes(), f"lrplan.{kind}", _VERSION)

    def _write(self, name: str, kind: str, most: int = _MAX_STATUS, /, **content: Any) -> None:
        """Write a whole file or none, which those can read who can read the folder.

        Others may write here too, so a link of that name is replaced, and not followed.
        """
        if len(text := json_format.dump(f"lrplan.{kind}", _VERSION, **content)) > most:
            raise ScheduleError(f"The {kind} is over the limit of {most >> 20} MiB.")
        folder = self.path.stat()
        with replacing(self.file(name, kind), mode=0o600) as file:
            file.write(text.encode())
            with suppress(OSError, AttributeError):  # Not all systems have these.
                os.fchmod(file.fileno(), 0o600 | folder.st_mode & 0o044)
                os.fchown(file.fileno(), -1, folder.st_gid)
