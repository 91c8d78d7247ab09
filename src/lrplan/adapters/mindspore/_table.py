"""A schedule as a MindSpore cell.

MindSpore compiles `construct` from its source and accepts neither generated nor node-walking
code, so the cell looks its rates up in a table.
"""

from __future__ import annotations

import math
from importlib.util import find_spec
from typing import Any

from lrplan.core import (
    Chain,
    Combine,
    Const,
    Node,
    Ramp,
    Schedule,
    ScheduleError,
    Shift,
    Table,
    requires_extra,
)
from lrplan.scheduler import curve_for_graph, refuse_plateau

with requires_extra("mindspore"):
    from mindspore import Tensor, float32, int32, ops
    from mindspore.nn.learning_rate_schedule import LearningRateSchedule

_MAX_STEPS = 50_000_000
"""The table then takes 200 MB on the device."""


class TableSchedule(LearningRateSchedule):
    """Holds the rates up to where the curve turns flat, or else up to its total."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        curve = curve_for_graph(schedule)
        refuse_plateau(schedule, "Use a schedule that follows no metric.")
        flat = _flat_from(curve.node)
        last = flat if flat <= _MAX_STEPS else curve.total or flat
        if last == math.inf:
            raise ScheduleError(
                "MindSpore needs a table of all rates, and this schedule has no end. "
                "Give the run's length with total=... or .over(steps)."
            )
        if last > _MAX_STEPS:
            raise ScheduleError(
                f"MindSpore needs a table of all rates, which is limited to {_MAX_STEPS:,} steps. "
                f"This schedule has {last:,}."
            )
        self.warmup_lr_init = schedule(0)  # MindFormers' trainer fails without this attribute.
        self._last = int(last)
        # Not a Parameter, which an old checkpoint would overwrite.
        self._rates = Tensor(schedule.values(self._last + 1), float32)

    def construct(self, global_step: Any) -> Any:
        """Return the rate of the update that follows `global_step` finished ones."""
        step = ops.clamp(ops.cast(global_step, int32), 0, self._last)
        return ops.gather(self._rates, step, 0)


def _flat_from(node: Node) -> float:
    """Find a step from which a node is surely constant, or infinity."""
    match node:
        case Const():
            return 0
        case Ramp(length=length):
            return max(math.ceil(length), 0)
        case Table(values, starts):
            return starts[-1] if starts else len(values) - 1
        case Chain(starts, parts):
            return max(starts[-1], _flat_from(parts[-1]))
        case Shift(inner, by):
            return max(_flat_from(inner) + by, 0)
        case Combine(_, left, right):
            return max(_flat_from(left), _flat_from(right))
    return math.inf


def register_in_mindformers(cell: type, name: str) -> None:
    """Make a class known as a `type` of `lr_schedule`, if MindFormers is installed."""
    if find_spec("mindformers"):
        from mindformers.tools.register import MindFormerModuleType, MindFormerRegister

        MindFormerRegister.register(MindFormerModuleType.LR, alias=name)(cell)
