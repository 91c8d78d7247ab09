"""The files through which the processes of a previewed job report to the command.

- `events` has a line of JSON for each event, with its `kind` and the name of its `process`.
- `PROCESS.updates` has an `UPDATE` for each update, and `PROCESS.rates` its rates as doubles.
- `deadline` holds one double: the monotonic time at which the loops must stop, or 0 until the first
  updates are done. Every process with the probe maps it, which also shows the command who has one.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import time
from array import array
from typing import Any, BinaryIO

UPDATE = struct.Struct("=dII")
"""The monotonic time, the number of the optimizer within its process, and its count of groups."""
DEADLINE = struct.Struct("=d")


class Journal:
    """One process's part of the files."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, "deadline"), "r+b") as file:
            self._deadline = mmap.mmap(file.fileno(), DEADLINE.size)
        self._begin_process()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin_process)

    def _begin_process(self) -> None:
        self._process = f"{os.getpid()}-{time.monotonic_ns()}"  # A later one may get the same id.
        self._files: tuple[BinaryIO, BinaryIO] | None = None
        self.update_count = 0
        self.rate_count = 0

    @property
    def deadline(self) -> float:
        """When the loops of all processes must stop."""
        return float(DEADLINE.unpack_from(self._deadline)[0])

    def start_clock(self, seconds: float) -> None:
        """Set the deadline, unless an earlier process of the job has."""
        if not self.deadline:
            DEADLINE.pack_into(self._deadline, 0, time.monotonic() + seconds)

    def add_event(self, kind: str, **facts: Any) -> None:
        """Report an event, after the updates that came before it."""
        self.flush()
        event = {"kind": kind, "process": self._process, "time": time.monotonic(), **facts}
        with open(os.path.join(self._folder, "events"), "ab", buffering=0) as file:
            file.write(json.dumps(event).encode() + b"\n")

    def add_update(self, optimizer_number: int, rates: list[float]) -> None:
        """Add an update, which the command sees after the next `flush`."""
        if self._files is None:
            stem = os.path.join(self._folder, self._process)
            self._files = open(f"{stem}.rates", "wb"), open(f"{stem}.updates", "wb")  # noqa: SIM115
        self._files[0].write(array("d", rates))
        self._files[1].write(UPDATE.pack(time.monotonic(), optimizer_number, len(rates)))
        self.update_count += 1
        self.rate_count += len(rates)

    def flush(self) -> None:
        """Write what has been added."""
        for file in self._files or ():
            file.flush()
