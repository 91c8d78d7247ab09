"""The file that a job's rates are recorded in, and comparing it with a plan while it grows."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lrplan.analysis import Audit, compare_with_log
from lrplan.core import ScheduleError, rate_label
from lrplan.logs import Log, read_log
from lrplan.sources import Source

_HEADER = re.compile(rb"step(,lr(/opt\d+)?(/pg\d+)?)+(,skipped)?\n")


class Recording:
    """A new file, or an earlier recording that a resumed job adds to. `rate` names a column."""

    def __init__(self, path: Path, rate: str | None = None) -> None:
        self.path = path.absolute()
        self._rate = rate
        try:
            if path.exists() and not path.is_file():
                raise ScheduleError(f"--out {path} is not a file.")
            with path.open("ab+") as file:
                self._old_size = file.tell()
                file.seek(0)
                if self._old_size and not _HEADER.fullmatch(file.readline(2**20)):
                    raise ScheduleError(f"--out {path} holds something else. Name a new file.")
        except OSError as error:
            raise ScheduleError(f"Cannot write {path}: {error.strerror}.") from None

    @property
    def new_bytes(self) -> int:
        """How much this job has written."""
        with suppress(OSError):
            return max(self.path.stat().st_size - self._old_size, 0)
        return 0

    def read(self) -> Log:
        """Read the rows so far."""
        return read_log(self.path, rate=self._rate)


class PlanWatcher:
    """Calls `warn` once, when the recorded rates first differ from a plan."""

    def __init__(self, plan: Source, recording: Recording, warn: Callable[[str], object]) -> None:
        self._plan = plan
        self._recording = recording
        self._warn = warn
        self._size = 0
        self._next_look = 0.0
        self._has_warned = False

    def look(self) -> None:
        """Compare if there are new rows, but spend at most a twentieth of the time on it."""
        started_at = time.monotonic()
        size = self._recording.new_bytes
        if self._has_warned or started_at < self._next_look or size == self._size:
            return
        self._size = size
        with suppress(Exception):  # Whatever goes wrong here, the job must keep its parent.
            self.compare()
        self._next_look = started_at + 20 * (time.monotonic() - started_at)

    def compare(self) -> Audit:
        """Compare all the rows so far."""
        plan, rows, difference, _ = compare_with_log(self._plan, self._recording.read(), 0)
        if (step := difference.first_step) is not None and not self._has_warned:
            self._has_warned = True
            rate = float(rows.y[rows.x.searchsorted(step)])
            self._warn(
                f"The run leaves the plan at step {step:,}, with a rate of {rate_label(rate, 5)} "
                f"where the plan has {rate_label(plan(step), 5)}."
            )
        return difference
