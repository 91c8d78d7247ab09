"""Starting a job with the probe in it, and letting a recorded one run as it would alone."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from lrplan.core import ScheduleError, brief
from lrplan.tracing.probe import Settings

WHY_UNSEEN = (
    "lrplan joins a job through PYTHONPATH, so a script must keep that, as in "
    "PYTHONPATH=.:$PYTHONPATH, and Python must not run with -I, -E or -S, or in a container."
)
VARIABLE = "LRPLAN_TRACE"
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_PAUSE = 0.1


def start(
    command: Sequence[str], settings: Settings, variables: dict[str, str], **options: Any
) -> psutil.Popen:
    """Start a job with the probe and more variables in its environment. `options` go to `Popen`."""
    path = filter(None, [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")])
    probe = {"PYTHONPATH": os.pathsep.join(path), VARIABLE: json.dumps(settings._asdict())}
    try:
        return psutil.Popen(command, env=os.environ | probe | variables, **options)
    except OSError as error:
        hint = " Put variables before lrplan, and do not quote the command as a whole."
        hint = hint if {"=", " "} & {*command[0]} else ""
        raise ScheduleError(f"Cannot run {brief(command[0])}: {error.strerror}.{hint}") from None


@contextmanager
def handling_signals(
    handler: Callable[[int], object], *, ignored_too: bool = False
) -> Iterator[None]:
    """Call `handler` for the signals that would end this process.

    Under nohup or `&`, some signals are ignored. Those stay so, unless `ignored_too` is set.
    """
    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
            if signal.getsignal(number) not in (None, None if ignored_too else signal.SIG_IGN):
                before = signal.signal(number, lambda number, _: handler(number))
                stack.callback(signal.signal, number, before)
        yield


class RecordedJob(NamedTuple):
    """How a recorded job went.

    Attributes:
        status: Its exit status, or 128 plus the number of the signal that ended it.
        fault: What ended the recording before the job, if anything did.
        steps_without_updates: How often it stepped a scheduler after the last update that was
            seen, if that shows that it made others.
    """

    status: int
    fault: str | None
    steps_without_updates: int


def record(
    command: Sequence[str], out: Path, quiet: bool, meanwhile: Callable[[], object]
) -> RecordedJob:
    """Run a job to its end. With `quiet`, what it prints goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="lrplan-", ignore_cleanup_errors=True) as folder:
        received: list[int] = []
        with handling_signals(received.append):
            settings = Settings(folder, out=str(out))
            job = start(command, settings, {}, stdout=2 if quiet else None, close_fds=False)
            # The job has inherited what we ignore, but may set a handler of its own for it.
            with handling_signals(received.append, ignored_too=True):
                relay = _SignalRelay(received)
                while job.poll() is None:
                    with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                        job.wait(_PAUSE)
                    relay.pass_on(job)
                    meanwhile()
        relay.close()
        fault = Path(folder, "fault")
        unseen = Path(folder, "unseen")
        return RecordedJob(
            shell_status(job.returncode),
            fault.read_text() or "a full disk" if fault.exists() else None,
            int(unseen.read_text() or 0) if unseen.exists() else 0,
        )


def why_updates_are_missing(steps: int) -> str:
    """Return the message for a job that went on training after the last update that was seen."""
    return (
        f"The job stepped its scheduler or computed gradients {steps:,} more times after the last "
        "update that lrplan saw. It may make updates without an optimizer's step()."
    )


def shell_status(return_code: int) -> int:
    """Return the exit status that a shell reports, which for a signal is 128 plus its number."""
    return 128 - return_code if return_code < 0 else return_code


class _SignalRelay:
    """Passes on the signals that were sent to us alone, so that the job gets each once.

    A terminal or a cluster's manager signals all of our processes, the job included. To detect
    that, an idle witness process runs beside the job. If it has died, the job got the signal too.
    """

    def __init__(self, received: list[int]) -> None:
        self.received = received
        self._witness = self._new_witness()

    @staticmethod
    def _new_witness() -> subprocess.Popen[bytes] | None:
        with suppress(OSError):
            return subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        return None

    def pass_on(self, job: psutil.Popen) -> None:
        if not self.received:
            return
        time.sleep(_PAUSE / 2)
        numbers = list(self.received)
        self.received.clear()
        if self._witness and self._witness.poll() is not None:
            self.close()
            self._witness = self._new_witness()
            return
        for number in numbers:
            with suppress(psutil.Error):
                job.send_signal(number)

    def close(self) -> None:
        if self._witness:
            self._witness.communicate()
