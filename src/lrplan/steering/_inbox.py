"""The job's side of a control folder: which requests are still to be taken, and answering them."""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from lrplan.core import ScheduleError
from lrplan.scheduler import Edit
from lrplan.steering._control import Answer, ControlFolder, Status

_SECONDS_TO_FINISH_WRITING = 10


class OpenRequest(NamedTuple):
    """A request yet to be applied. It has an `answer` if a killed job took it, but never saved."""

    name: str
    edit: Edit
    answer: Answer | None


class Inbox:
    """Reads each request once, and keeps the answers until they can be written."""

    def __init__(self, folder: ControlFolder) -> None:
        self.folder = folder
        self._read: set[str] = set()
        self._unsent: dict[str, Answer] = {}
        self._id = secrets.token_hex(4)
        self._has_written = False

    def forget(self) -> None:
        """Read every request again, because another state has been loaded."""
        self._read.clear()

    def open_requests(self, run: str, taken: Collection[str]) -> list[OpenRequest]:
        """List a run's new requests. Those that were taken before come first, in the same order."""
        found = []
        for name in self.folder.requests():
            if name in self._read or name in taken:
                continue
            answer = self._unsent.get(name) or self.folder.read_answer(name)
            try:
                request = self.folder.read_request(name)
                if request.run == run and not (answer and answer.refusal):
                    found.append(OpenRequest(name, request.edit, answer))
                    continue  # It is open until it has been taken or refused.
            except OSError:
                continue  # It may be readable next time.
            except ScheduleError as error:
                if self._may_be_unfinished(name):
                    continue
                if not answer:
                    self.answer(name, Answer(time.time(), None, str(error)))
            self._read.add(name)
        return sorted(found, key=lambda each: each.answer.time if each.answer else float("inf"))

    def _may_be_unfinished(self, name: str) -> bool:
        with suppress(OSError):
            age = time.time() - self.folder.file(name, "request").lstat().st_mtime
            return age < _SECONDS_TO_FINISH_WRITING
        return True

    def answer(self, name: str, answer: Answer) -> None:
        """Queue an answer, which goes out with the next status."""
        self._unsent[name] = answer

    def publish(self, status: Status) -> None:
        """Write the status before the answers, so that a sender with an answer finds its edit."""
        shared = self._has_written and self.folder.status_writer() not in (self._id, None)
        self.folder.write_status(status._replace(writer=self._id, shared=shared))
        self._has_written = True
        for name, answer in list(self._unsent.items()):
            self.folder.answer(name, answer)
            del self._unsent[name]

    def retire(self, names: Collection[str]) -> None:
        """Delete requests, so that a branch from an earlier checkpoint does not take them again."""
        for name in names:
            with suppress(OSError):
                self.folder.file(name, "request").unlink()
