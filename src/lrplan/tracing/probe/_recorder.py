"""Writing the rates of each update to a CSV file, as they are applied."""

from __future__ import annotations

import atexit
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._schedulers import Groups, position_of
from ._updates import UpdateWatcher, counted_updates, main_group

if TYPE_CHECKING:
    from . import Settings

_CREATE = os.O_WRONLY | os.O_CREAT
_HELD_ROWS = 100
"""Reading a tensor waits for its device, so rates that are tensors are read this many at a time."""


class _Columns:
    """An optimizer's columns, and its count of steps, skipped ones included."""

    def __init__(self, number: int, width: int) -> None:
        self.number = number
        self.width = width
        self.skipped = 0
        self.step: int | None = None
        self.main: int | None = None
        self.row = ""

    def names(self) -> list[str]:
        prefix = f"lr/opt{self.number}/" if self.number else "lr/"
        is_main = [not self.number and group == self.main for group in range(self.width)]
        return ["lr" if main else f"{prefix}pg{group}" for group, main in enumerate(is_main)]


class Recorder(UpdateWatcher):
    """Writes a row for each update, at once, so that a killed job loses none."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._file: int | None = None
        self._columns: dict[int, _Columns] = {}
        self._skipped_early = 0
        self._held: list[tuple[_Columns, int, int, list[Any]]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def updated(self, optimizer: Any, groups: Groups) -> None:
        columns = self._columns.get(id(optimizer))
        if columns is None or columns.step is None or columns.width != len(groups):
            if not self._open():
                return
            columns = self._write_header(optimizer, groups)
        step = columns.step or 0
        rates = [group.get("lr") for group in groups]
        columns.step = step + 1
        if self._held or set(map(type, rates)) - {float, int}:
            self._hold(columns, step, rates)
        else:
            self._write(columns.row.format(step, ",".join(map(repr, rates)), columns.skipped))

    def skipped(self, optimizer: Any) -> None:
        columns = self._columns.get(id(getattr(optimizer, "_optimizer", optimizer)))
        if columns and columns.step is not None:
            columns.step += 1
            columns.skipped += 1
        elif not self._columns:
            self._skipped_early += 1

    def built(self) -> None:
        # A new optimizer may have the address of a dropped one, and then begins another run.
        alive = {id(each) for each in self.optimizers[:-1]}
        self._columns = {key: each for key, each in self._columns.items() if key in alive}

    def failed(self, error: Exception) -> None:
        self._report("fault", repr(error))

    def _report(self, name: str, text: str) -> None:
        with open(os.path.join(self._settings.folder, name), "w") as file:
            file.write(text)

    def _open(self) -> bool:
        """Become the one process that writes, or stop watching."""
        if self._file is None and not self.rank:
            file = os.open(self._settings.out or "", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                if hasattr(os, "lockf"):  # Of two jobs that the command runs at once, one writes.
                    lock = os.open(os.path.join(self._settings.folder, "lock"), _CREATE)
                    os.lockf(lock, os.F_TLOCK, 0)
            except (BlockingIOError, PermissionError):
                os.close(file)
            else:
                self._file = file
                atexit.register(self._at_exit)
        self.active = self._file is not None
        return self.active

    def _forked(self) -> None:
        self._held = []
        self.active = self.active and self._file is None

    def _write_header(self, optimizer: Any, groups: Groups) -> _Columns:
        """Assign columns to every optimizer. The header is written again only if they change."""
        self._write_held()
        before = [each.names() for each in self._columns.values()]
        for each in (optimizer, *self.optimizers):
            if id(each) not in self._columns:
                taken = {other.number for other in self._columns.values()}
                number = min({*range(len(taken) + 1)} - taken)
                self._columns[id(each)] = _Columns(number, len(each.param_groups))
        own = self._columns[id(optimizer)]
        own.width = len(groups)
        if own.step is None:
            own.skipped = self._skipped_early
            self._skipped_early = 0
            own.step = self._updates_before(optimizer) + own.skipped
            own.main = main_group(groups)
        names = [each.names() for each in self._columns.values()]
        left = 0
        right = sum(map(len, names))
        for each in self._columns.values():
            right -= each.width
            each.row = "{}," + "," * left + "{}" + "," * right + ",{}" * self.has_scaler + "\n"
            left += each.width
        if names != before:
            header = ["step", *(name for some in names for name in some)]
            self._write(",".join(header + ["skipped"] * self.has_scaler) + "\n")
        return own

    def _updates_before(self, optimizer: Any) -> int:
        """Return the number of updates before this one, which is above 0 in a resumed job."""
        if run := self.trainers.current():
            return run.done
        if not self.loaded:
            return 0
        if count := counted_updates(optimizer):
            return count - 1
        schedulers = self.schedulers.schedulers_of(optimizer.param_groups)
        return max((position_of(each) or 0 for each in schedulers), default=0)

    def _hold(self, columns: _Columns, step: int, rates: list[Any]) -> None:
        torch = self.torch
        tensors = [rate for rate in rates if isinstance(rate, torch.Tensor)]
        if tensors and tensors[0].is_cuda and torch.cuda.is_current_stream_capturing():
            return  # The step is captured outside torch's CUDAGraph, so we see no replays.
        copies = [
            rate.detach().clone() if isinstance(rate, torch.Tensor) else rate for rate in rates
        ]
        self._held.append((columns, step, columns.skipped, copies))
        if not tensors or len(self._held) >= _HELD_ROWS:
            self._write_held()

    def _write_held(self) -> None:
        held, self._held = self._held, []
        for columns, step, skipped, rates in held:
            cells = ("" if rate is None else repr(float(rate)) for rate in rates)
            self._write(columns.row.format(step, ",".join(cells), skipped))

    def _write(self, text: str) -> None:
        os.write(self._file, text.encode())  # type: ignore[arg-type]

    def _at_exit(self) -> None:
        with suppress(Exception):
            self._write_held()
            if self.active and (steps := self.steps_without_updates()):
                self._report("unseen", str(steps))
