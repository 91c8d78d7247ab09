"""Agreeing with the other processes of a job. This module is the `Ranks` of steering."""

from __future__ import annotations

import os
from typing import Any

from torch import distributed

from lrplan.core import ScheduleError


def mean_over_ranks(number: float) -> float:
    """Average a number over all processes, so that they decide alike. All must call this."""
    numbers = [number]
    if distributed.is_available() and distributed.is_initialized():
        numbers *= distributed.get_world_size()
        distributed.all_gather_object(numbers, number)
    return sum(numbers) / len(numbers)


def rank_and_world() -> tuple[int, int]:
    """Return the rank and the world size. Before `init_process_group`, return `$RANK` and 1."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK") or 0), 1


def require_one_process() -> None:
    """Refuse a job whose ranks cannot reach each other."""
    if (world := os.environ.get("WORLD_SIZE", "1")) not in ("", "1"):
        raise ScheduleError(
            f"WORLD_SIZE is {world}, but torch.distributed is not initialised, so control and "
            "finish_in could not change all ranks at one step. Call init_process_group first."
        )


def from_rank_0(message: Any) -> Any:
    """Return the message of rank 0 in every process. All must call this."""
    box = [message]
    distributed.broadcast_object_list(box)
    return box[0]
