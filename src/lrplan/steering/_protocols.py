"""All that steering knows of a scheduler, and of the framework that it runs in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from lrplan.core import Schedule
from lrplan.scheduler import EditHistory


class SteeredPlan(Protocol):
    """The schedules that a scheduler follows."""

    schedules: dict[str, Schedule]
    history: EditHistory
    """The record of edits and requests, which is saved with the scheduler's state."""
    loop_length: int | None
    """The largest number of updates that the job's loop can make, if that is known."""
    end_is_watched: bool
    """Whether the job's loop reads `scheduler.finished`."""

    @property
    def end(self) -> float:
        """The step by which every group's schedule has ended, or infinity."""

    @property
    def first_end(self) -> float:
        """The step at which the run was to end before any edit."""

    @property
    def end_moved(self) -> bool:
        """Whether an edit has moved that end."""

    def rates(self, step: int) -> list[float]:
        """Return each group's rate at a step."""

    def follow(self, edited: Mapping[str, Schedule], step: int) -> None:
        """Follow edited schedules, in place of those with the same names, from this update on."""


class Ranks(Protocol):
    """The processes of a job."""

    def rank_and_world(self) -> tuple[int, int]:
        """Return this process's rank, and the number of processes."""

    def require_one_process(self) -> None:
        """Refuse a job that has several processes, which cannot reach each other."""

    def from_rank_0(self, message: Any) -> Any:
        """Return the message of rank 0 in every process. All must call this."""
