"""Starting a command so that the kernel keeps it from changing files or using the network.

The sandbox guards against a job's accidents, such as a cleared output folder. It is not meant to
hold hostile code. It calls the kernel directly, because the tools that would serve are missing
where jobs run: few machines have a bubblewrap with overlays, and Landlock has no standard tool.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from lrplan.core import ScheduleError
from lrplan.tracing.sandbox._access import Access

__all__ = ["Access", "Sandbox", "start_confined"]

Process = TypeVar("Process")


class Sandbox(Protocol):
    """One of the kernel's ways to confine a process."""

    name: str
    write_limit: str
    """A sentence that says which writes fail."""
    network_limit: str
    """A sentence that says what the job cannot reach, unless it is online."""

    def variables(self) -> dict[str, str]:
        """Return the environment variables that a job needs in order to work in here."""

    def enter(self) -> None:
        """Confine this process, which has just been forked, or raise `OSError`."""


def start_confined(
    start: Callable[[Callable[[], None], dict[str, str]], Process], access: Access, scratch: Path
) -> tuple[Process, Sandbox]:
    """Start a process in the best sandbox that works on this machine.

    Args:
        start: Starts the process. It gets a function to call in the child before the command runs,
            as `subprocess.Popen` calls its `preexec_fn`, and variables for the environment.
        access: What the process may really use.
        scratch: An empty folder, which the caller deletes afterwards.
    """
    reasons = []
    reason_file = scratch / "reason"
    for sandbox in _candidates(access, scratch):

        def enter(sandbox: Sandbox = sandbox) -> None:
            try:
                sandbox.enter()
            except Exception as error:  # Popen would not say which.
                reason_file.write_text(str(error))
                raise

        reason_file.write_text("")
        try:
            return start(enter, sandbox.variables()), sandbox
        except subprocess.SubprocessError:
            reasons.append(f"{sandbox.name}: {reason_file.read_text()}")
    why = "; ".join(reasons) or "it needs Linux"
    raise ScheduleError(
        f"This machine has no sandbox that would keep your files safe from the job ({why}). "
        "To let the job run up to its first updates without one, point its output at a scratch "
        "folder and pass --unprotected."
    )


def _candidates(access: Access, scratch: Path) -> list[Sandbox]:
    if sys.platform != "linux":
        return []
    from lrplan.tracing.sandbox._landlock import Landlock
    from lrplan.tracing.sandbox._overlay import Overlay

    return [Overlay(access, scratch), Landlock(access, scratch)]
