"""Reading the journal of a previewed job: its events, and the rates of each of its optimizers."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrplan.tracing.probe._journal import DEADLINE, UPDATE

Event = dict[str, Any]

_UPDATE = np.dtype([("time", "=f8"), ("stage", "=u4"), ("groups", "=u4")])


class SchedulerSteps(NamedTuple):
    """What a job did with a scheduler. `position` counts the steps before a resume too."""

    name: str
    planned: int | None
    position: float
    steps: int
    updates_at_last_step: int


@dataclass
class StageRates:
    """The updates of one optimizer.

    Attributes:
        rates: A row for each update, and a column for each group. It is NaN before a group exists.
        observed: How many of the rows the job's own loop has made.
        start: The updates that came before a resume.
        total: The updates that the trainer planned, if there is one.
        initial_rate: The rate that the job gave its highest group, before a scheduler changed it.
    """

    process: str
    name: str
    rates: NDArray[np.float64]
    observed: int
    first_time: float
    last_time: float
    start: int
    trainer: str | None
    total: int | None
    group_names: list[str]
    schedulers: list[SchedulerSteps]
    initial_rate: float
    scales_itself: bool

    @property
    def main_rates(self) -> NDArray[np.float64]:
        """The rates of the highest of the groups that the optimizer began with."""
        peaks = self.rates.max(axis=0)  # That of a later group is NaN.
        return self.rates[:, int(np.nan_to_num(peaks, nan=-1).argmax())]


class JournalReader:
    """Creates the journal's folder, and follows what the job writes there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._events: list[Event] = []
        self._bytes_read = 0
        folder.mkdir()
        (folder / "events").touch()
        (folder / "deadline").write_bytes(DEADLINE.pack(0))

    @property
    def deadline(self) -> float:
        """The monotonic time at which the loop must stop, or 0 before its first updates end."""
        return float(DEADLINE.unpack((self.folder / "deadline").read_bytes())[0])

    @property
    def update_count(self) -> int:
        """The updates so far, of all optimizers."""
        return sum(path.stat().st_size for path in self.folder.glob("*.updates")) // UPDATE.size

    def read_new_events(self) -> list[Event]:
        """Return the events that have come since the last call."""
        with (self.folder / "events").open("rb") as file:
            file.seek(self._bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._bytes_read += sum(map(len, lines))
        new = [json.loads(line) for line in lines]
        self._events += new
        return new

    def events(self, kind: str) -> list[Event]:
        """Return the events of one kind that have been read."""
        return [event for event in self._events if event["kind"] == kind]

    def tracks(self) -> list[list[StageRates]]:
        """Return the optimizers, each followed by those that have replaced it.

        An optimizer replaces another if its first update comes after the other's last.
        """
        stages = [stage for path in self.folder.glob("*.updates") for stage in self._stages(path)]
        tracks: list[list[StageRates]] = []
        for stage in sorted(stages, key=lambda each: each.first_time):
            ended = next((each for each in tracks if each[-1].last_time <= stage.first_time), None)
            if ended:
                ended.append(stage)
            else:
                tracks.append([stage])
        return tracks

    def _stages(self, path: Path) -> list[StageRates]:
        process = path.stem
        rates = np.fromfile(path.with_suffix(".rates"))
        updates = np.fromfile(path, _UPDATE)
        ends = np.cumsum(updates["groups"], dtype=np.int64)
        updates = updates[ends <= len(rates)]  # A kill may have come between the two writes.
        stepped_on = [each for each in self.events("stepping_on") if each["process"] == process]
        observed = stepped_on[0]["observed"] if stepped_on else len(updates)

        latest = {e["number"]: e for e in self.events("stage") if e["process"] == process}
        order = np.argsort(updates["stage"], kind="stable")
        numbers, firsts = np.unique(updates["stage"][order], return_index=True)
        stages = []
        for number, rows in zip(numbers, np.split(order, firsts[1:]), strict=False):
            facts = latest[number]
            stages.append(
                StageRates(
                    rates=_padded(rates, ends[rows], updates["groups"][rows]),
                    observed=int((rows < observed).sum()),
                    first_time=updates["time"][rows[0]],
                    last_time=updates["time"][rows[-1]],
                    schedulers=[SchedulerSteps(**each) for each in facts["schedulers"]],
                    **{key: facts[key] for key in _STATED},
                )
            )
        return stages


_STATED = (
    *("process", "name", "start", "trainer", "total"),
    *("group_names", "initial_rate", "scales_itself"),
)


def _padded(values: NDArray[np.float64], ends: Any, widths: Any) -> NDArray[np.float64]:
    """Lay rows of unequal widths out as a table. Each row ends in `values` at one of `ends`."""
    table = np.full((len(ends), widths.max()), np.nan, order="F")
    starts = ends - widths
    for column in range(table.shape[1]):
        has_it = widths > column
        own = values[starts[has_it] + column]
        table[has_it, column] = np.where(np.isnan(own), np.inf, own)  # NaN stands for no group.
    return table
