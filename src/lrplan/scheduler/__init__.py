"""What a scheduler is in every framework: its clock, its groups' rates, its edits and its state."""

from lrplan.scheduler._base import BaseScheduler, phase_at
from lrplan.scheduler._driver import Detached, Driver
from lrplan.scheduler._edits import Edit, require_in_time
from lrplan.scheduler._graph import check_counter, curve_for_graph, refuse_plateau
from lrplan.scheduler._groups import recover_script_rate
from lrplan.scheduler._hyperparameters import (
    BETAS,
    RateSchedules,
    fill_or_replace,
    is_rate,
    last_to_end,
    map_schedules,
    remember_initial,
    schedules_by_name,
)
from lrplan.scheduler._state import Group
from lrplan.scheduler._step_counter import LoopCheck, StepCounter
from lrplan.scheduler._trainer import (
    TrainerScheduler,
    calling_frame,
    check_total,
    monitored_metric,
    place_all_on_run,
    place_on_run,
)

__all__ = [
    "BETAS",
    "BaseScheduler",
    "Detached",
    "Driver",
    "Edit",
    "Group",
    "LoopCheck",
    "RateSchedules",
    "StepCounter",
    "TrainerScheduler",
    "calling_frame",
    "check_counter",
    "check_total",
    "curve_for_graph",
    "fill_or_replace",
    "is_rate",
    "last_to_end",
    "map_schedules",
    "monitored_metric",
    "phase_at",
    "place_all_on_run",
    "place_on_run",
    "recover_script_rate",
    "refuse_plateau",
    "remember_initial",
    "require_in_time",
    "schedules_by_name",
]
