"""Running a job's preview: in its sandbox, until it ends, stops itself or has to be cut off."""

from __future__ import annotations

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from lrplan.core import ScheduleError
from lrplan.tracing import _job
from lrplan.tracing._observation import JournalReader
from lrplan.tracing._output import JobOutput
from lrplan.tracing._processes import kill_all, lacks_the_probe
from lrplan.tracing.probe import Settings
from lrplan.tracing.sandbox import Access, Sandbox, start_confined

_PAUSE = 0.05
_SECONDS_UNTIL_A_REMINDER = 30
_SECONDS_TO_REACH_AN_UPDATE = 10
"""The probe can stop a loop only at an update. So long after the deadline, the job is cut off."""
_VARIABLES = {
    "LRPLAN_PREVIEW": "1",
    "PYTHONUNBUFFERED": "1",
    "WANDB_MODE": "disabled",  # A preview must not add a run to a dashboard, even online.
}
_OFFLINE_VARIABLES = {"HF_HUB_OFFLINE": "1"}
"""Without it, the client would retry each file for a while before it reads its cache."""


@dataclass(frozen=True)
class PreviewOptions:
    """What the user asked for.

    Attributes:
        access: The exceptions to the sandbox, or None for no sandbox.
        wait: For how many seconds the loop may run after its first updates.
        steps: The length of the run in updates, if it was stated.
        quiet: Whether the job's standard output goes to standard error.
    """

    access: Access | None
    wait: float
    steps: int | None
    quiet: bool


@dataclass
class FinishedPreview:
    """A job whose processes are all gone.

    Attributes:
        end: Whether the job `"exited"`, the probe `"stopped"` it, the user `"interrupted"` it, or
            it was `"cut off"` since it made no update after its time.
        status: The exit status of a job that exited.
    """

    options: PreviewOptions
    sandbox: Sandbox | None
    journal: JournalReader
    end: Literal["exited", "stopped", "interrupted", "cut off"]
    status: int


@contextmanager
def previewed(
    command: Sequence[str], options: PreviewOptions, show_progress: Callable[[str], object]
) -> Iterator[FinishedPreview]:
    """Preview a job. Its journal can be read until the block ends.

    `show_progress` gets a line about the job many times a second, and last an empty one.
    """
    with tempfile.TemporaryDirectory(prefix="lrplan-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        supervisor = _Supervisor(folder, options, show_progress)
        with _job.handling_signals(supervisor.signals.append):
            job, sandbox = supervisor.start(command)
            try:
                end = supervisor.follow(job)
            finally:
                status = job.poll()
                kill_all(job, supervisor.journal.folder)
                job.wait()
                supervisor.finish_output(has_exited=status is not None)
        supervisor.journal.read_new_events()
        exit_status = _job.shell_status(status or 0)
        yield FinishedPreview(options, sandbox, supervisor.journal, end, exit_status)


class _Supervisor:
    def __init__(
        self, folder: Path, options: PreviewOptions, show_progress: Callable[[str], object]
    ) -> None:
        self.journal = JournalReader(folder / "journal")
        self.signals: list[int] = []
        self._folder = folder
        self._options = options
        self._show_progress = show_progress
        out = sys.stderr if options.quiet else sys.stdout
        self._outputs = [
            JobOutput(self.journal.folder / "stdout", out),
            JobOutput(self.journal.folder / "stderr", sys.stderr),
        ]
        self._next_reminder = time.monotonic() + _SECONDS_UNTIL_A_REMINDER
        self._is_dry = False
        self._is_stepping_on = False

    def start(self, command: Sequence[str]) -> tuple[psutil.Popen, Sandbox | None]:
        access = self._options.access
        channel = self.journal.folder
        settings = Settings(str(channel), wait=self._options.wait, steps=self._options.steps)
        variables = _VARIABLES | (_OFFLINE_VARIABLES if access and not access.online else {})

        def start(enter: Callable[[], None] | None, more: dict[str, str]) -> psutil.Popen:
            out, err = (each.path for each in self._outputs)
            with out.open("ab") as stdout, err.open("ab") as stderr:
                # In a session of its own, the job does not get the user's Ctrl-C, and so no
                # handler of it saves.
                options = {"stdout": stdout, "stderr": stderr, "start_new_session": True}
                return _job.start(command, settings, variables | more, preexec_fn=enter, **options)

        if access is None:
            return start(None, {}), None
        access = access._replace(writable=(*access.writable, channel))
        return start_confined(start, access, self._folder)

    def follow(self, job: psutil.Popen) -> Literal["exited", "stopped", "interrupted", "cut off"]:
        while True:
            has_exited = job.poll() is not None
            kinds = {event["kind"] for event in self.journal.read_new_events()}
            self._is_stepping_on |= "stepping_on" in kinds
            deadline = self.journal.deadline
            if "stop" in kinds:
                return "stopped"
            if has_exited:
                return "exited"
            if self.signals:
                return "interrupted"

            if deadline:
                seconds_left = deadline - time.monotonic()
                if seconds_left < -_SECONDS_TO_REACH_AN_UPDATE and not self._is_stepping_on:
                    return "cut off"
                self._follow_dry_run(seconds_left)
            else:
                self._follow_start(job)
            time.sleep(_PAUSE)

    def _follow_start(self, job: psutil.Popen) -> None:
        for output in self._outputs:
            output.show_new()
        if time.monotonic() > self._next_reminder:
            self._next_reminder = math.inf
            access = self._options.access
            offline = " If it waits for a server, it needs --online." * bool(
                access and not access.online
            )
            print(f"lrplan: The job has not made its first updates yet.{offline}", file=sys.stderr)
        if lacks_the_probe(job, self.journal.folder):
            raise ScheduleError(
                f"The job was stopped, as lrplan could not join it. {_job.WHY_UNSEEN}"
            )

    def _follow_dry_run(self, seconds_left: float) -> None:
        """Show progress in place of the job's output, whose losses now mean nothing."""
        if not self._is_dry:
            self._is_dry = True
            for output in self._outputs:
                output.end_line()
        count = f"{self.journal.update_count:,} updates"
        if self._is_stepping_on:
            self._show_progress(f"Stepping the scheduler on to the end: {count}.")
        else:
            left = f"at most {max(seconds_left, 0):.0f} s more"
            self._show_progress(f"Dry run: {count} so far, {left}. Ctrl-C shows these.")

    def finish_output(self, has_exited: bool) -> None:
        self._show_progress("")
        for output in self._outputs:
            if not self.journal.deadline:
                output.show_new()
            elif has_exited or not self._is_dry:
                output.show_last_lines()
            output.end_line()
