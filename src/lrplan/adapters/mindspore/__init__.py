"""Schedules for MindSpore optimizers. Importing this also gives MindFormers `type: lrplan`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrplan.adapters.mindspore._table import TableSchedule, register_in_mindformers
from lrplan.core import Schedule, as_schedule, bad_value, real, whole
from lrplan.scheduler import check_total, place_on_run

if TYPE_CHECKING:
    from mindspore.nn.learning_rate_schedule import LearningRateSchedule

__all__ = ["schedule"]


def schedule(s: Schedule | str) -> LearningRateSchedule:
    """Return a `learning_rate` for any MindSpore optimizer, in graph or PyNative mode.

    A schedule that never turns flat needs a total, and keeps its value there from then on.
    """
    return TableSchedule(as_schedule("s", s))


class _MindFormersSchedule(TableSchedule):
    """What `type: lrplan` builds. MindFormers' trainer always passes the last two keywords."""

    def __init__(
        self, schedule: Schedule | str, total_steps: int = -1, learning_rate: float | None = None
    ) -> None:
        steps = whole("total_steps", total_steps)
        check_total(placed := place_on_run(as_schedule("schedule", schedule), steps), steps)
        if learning_rate is not None and placed.relative:
            placed = placed.replace(peak=learning_rate)
        elif learning_rate is not None and real("learning_rate", learning_rate) != placed.peak:
            raise bad_value(
                "learning_rate", learning_rate, "has no effect beside a peak. Remove one."
            )
        super().__init__(placed)


register_in_mindformers(_MindFormersSchedule, "lrplan")
