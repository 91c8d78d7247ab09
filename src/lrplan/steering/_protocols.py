"""All that steering knows of a scheduler, and of the framework that it runs in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from lrplan.core import Schedule


class SteeredPlan(Protocol):
    """The schedules that a scheduler follows."""

    schedules: dict[str, Schedule]
    loop_length: int | None
    """The updates that the job's loop makes at most, if that is known."""
    end_is_watched: bool
    """Whether the job's loop asks if the plan has ended."""
    unhurried_end: int | str | None
    """Where the plan ended before a deadline shortened it. Any other move of the end clears it."""
    run_id: str | None
    """The name by which requests know this run. It is saved with the scheduler's state."""
    requests_taken: tuple[str, ...]
    """The names of the requests that have been applied. They are saved too."""

    @property
    def end(self) -> float:
        """The step by which every group's schedule has ended, or infinity."""

    @property
    def first_end(self) -> float:
        """Where the run was to end before any edit."""

    @property
    def end_moved(self) -> bool:
        """Whether an edit has moved that end."""

    def rates(self, step: int) -> list[float]:
        """Return each group's rate at a step."""

    def follow(self, edited: Mapping[str, Schedule], step: int) -> None:
        """Follow edited schedules, in place of those with the same names, from this update on."""

    def take_request(self, name: str, edited: Mapping[str, Schedule], step: int, at: int) -> None:
        """Follow a request's edit, which lies `at` this step, or a later one if it was lost."""


class Ranks(Protocol):
    """The processes of a job."""

    def rank_and_world(self) -> tuple[int, int]:
        """Return this process's rank, and the number of processes."""

    def require_one_process(self) -> None:
        """Refuse a job that has several processes, which cannot reach each other."""

    def from_rank_0(self, message: Any) -> Any:
        """Return the message of rank 0 in every process. All must call this."""
