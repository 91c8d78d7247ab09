"""What a scheduler is in every framework: its clock, its groups' rates, its edits and its state."""

from lrplan.scheduler._base import BaseScheduler, phase_at
from lrplan.scheduler._checks import LoopCheck
from lrplan.scheduler._driver import Detached, Driver, varies
from lrplan.scheduler._edits import Edit, Position, require_in_time
from lrplan.scheduler._foreign_state import is_our_state
from lrplan.scheduler._graph import check_counter, curve_for_graph, refuse_plateau
from lrplan.scheduler._groups import has_default_rate, stated_rate
from lrplan.scheduler._history import EditHistory
from lrplan.scheduler._hyperparameters import (
    BETAS,
    RateSchedules,
    fill_or_replace,
    has_setting,
    is_rate,
    last_to_end,
    map_schedules,
    remember_initial,
    schedules_by_name,
    setting_of,
)
from lrplan.scheduler._rates import GroupRates, Slot
from lrplan.scheduler._state import Group
from lrplan.scheduler._trainer import (
    TrainerScheduler,
    calling_frame,
    check_total,
    missing_facts,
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
    "EditHistory",
    "Group",
    "GroupRates",
    "LoopCheck",
    "Position",
    "RateSchedules",
    "Slot",
    "TrainerScheduler",
    "calling_frame",
    "check_counter",
    "check_total",
    "curve_for_graph",
    "fill_or_replace",
    "has_default_rate",
    "has_setting",
    "is_our_state",
    "is_rate",
    "last_to_end",
    "map_schedules",
    "missing_facts",
    "monitored_metric",
    "phase_at",
    "place_all_on_run",
    "place_on_run",
    "refuse_plateau",
    "remember_initial",
    "require_in_time",
    "schedules_by_name",
    "setting_of",
    "stated_rate",
    "varies",
]
