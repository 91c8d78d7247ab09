"""Noticing how a process ends. Its exit status is not enough, since a shell script may drop it."""

from __future__ import annotations

import atexit
import errno
import os
import socket
import sys
from contextlib import suppress
from typing import Any, Callable, Iterator, NoReturn

from ._patching import around

_WRITE_ERRORS = (errno.EACCES, errno.EROFS, errno.EOVERFLOW, errno.ENOSPC, errno.EXDEV)
_NETWORK_ERRORS = (errno.ENETDOWN, errno.ENETUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL)
_OWN_ERRORS = (ArithmeticError, AttributeError, ImportError, LookupError, NameError, SyntaxError)
"""No sandbox causes these. A library may report a failed write as nearly any other."""
_NETWORK_ERROR_NAMES = {"OfflineModeIsEnabled", "LocalEntryNotFoundError", "DistNetworkError"}


class ExitWatcher:
    """Calls `exiting` once as the process ends, with the facts of its failure or with None."""

    def __init__(self, exiting: Callable[[dict[str, Any] | None], object]) -> None:
        self._exiting = exiting
        self._status: object = None
        self._scheduler_error: Exception | None = None
        self._reported_by = 0
        self._real_exit = os._exit

    def watch(self) -> None:
        """Begin, before the job has registered handlers of its own, so that ours runs last."""
        atexit.register(self._report)
        around(sys, "exit", self._exit)
        around(os, "_exit", self._exit_without_handlers)  # A forked process leaves in this way.

    def blame_scheduler(self, error: Exception) -> None:
        """Remember an error that a scheduler has raised, in case it ends the process."""
        self._scheduler_error = error

    def leave_at_once(self) -> NoReturn:
        """End the process, with no report and no handlers."""
        self._real_exit(1)

    def _exit(self, leave: Callable[[object], NoReturn], status: object = None) -> NoReturn:
        self._status = status
        leave(status)

    def _exit_without_handlers(self, leave: Callable[[int], NoReturn], status: int) -> NoReturn:
        self._status = status
        self._report()
        leave(status)

    def _report(self) -> None:
        if self._reported_by != os.getpid():
            self._reported_by = os.getpid()
            with suppress(Exception):
                self._exiting(self._failure())

    def _failure(self) -> dict[str, Any] | None:
        error = getattr(sys, "last_value", None)  # Python sets it when it prints a traceback.
        if error is None:
            return {"error": f"exit status {self._status}"} if self._status else None
        unrelated = {"needs": "nothing"} if isinstance(error, _OWN_ERRORS) else {}
        cause = next(filter(None, map(_sandbox_cause, _chain(error))), unrelated)
        return {"error": repr(error), "in_scheduler": error is self._scheduler_error, **cause}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _sandbox_cause(error: BaseException) -> dict[str, Any]:
    """Return what the job could not do, if this is an error that a sandbox causes."""
    number = getattr(error, "errno", None)
    is_named = type(error).__name__ in _NETWORK_ERROR_NAMES
    if is_named or number in _NETWORK_ERRORS or isinstance(error, socket.gaierror):
        return {"needs": "network"}
    if number in _WRITE_ERRORS:
        return {"needs": "write"}
    return {}
