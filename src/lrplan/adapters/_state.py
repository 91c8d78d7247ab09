"""A scheduler's saved state: one versioned JSON string."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lrplan.adapters._batches import data_seen
from lrplan.adapters._plan import is_rate
from lrplan.core import _json
from lrplan.core._arguments import rate
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._numbers import MAX_STEP
from lrplan.core._schedule import Schedule, call_of, curve_of

_FORMAT, _VERSION = "lrplan.state", 1


@dataclass(frozen=True)
class Group:
    """How one parameter group follows the plan."""

    ratio: float
    decays: bool
    """Whether it began with a weight decay above 0."""


@dataclass(frozen=True)
class State:
    """Everything that a resume needs. Schedules go by what they set, such as "lr" or "beta1"."""

    step: int
    began: dict[str, Schedule]
    schedules: dict[str, Schedule]
    reference: float
    groups: list[Group]
    founding_groups: int
    """How many groups there were from the start. Later ones may be added again after loading."""
    plateau: dict[str, Any] | None
    in_charge: bool
    """False if another scheduler was setting the rates, as in torch's `SequentialLR`."""

    def to_json(self) -> str:
        """Write the current format."""
        samples, tokens = data_seen(next(iter(self.schedules.values())).run, max(self.step, 0))
        return _json.dump(
            _FORMAT,
            _VERSION,
            position={"updates": self.step, "samples": samples, "tokens": tokens},
            schedules={name: _json.encode(call_of(s)) for name, s in self.schedules.items()},
            began={
                name: _json.encode(call_of(s))
                for name, s in self.began.items()
                if s != self.schedules[name]
            },
            reference=self.reference,
            groups=[vars(group) for group in self.groups],
            founding_groups=self.founding_groups,
            plateau=self.plateau,
            in_charge=self.in_charge,
        )

    @staticmethod
    def from_json(text: str) -> State:
        """Read any released format."""
        match _json.load(text, _FORMAT, _VERSION):
            case {
                "position": {"updates": int(step)},
                "schedules": dict(saved),
                "began": dict(began),
                "reference": float(reference),
                "groups": list(groups),
                "founding_groups": int(founding),
                "plateau": dict() | None as plateau,
                "in_charge": bool(in_charge),
            } if (
                is_rate(next(iter(saved), ""))
                and began.keys() <= saved.keys()
                and not isinstance(step, bool)
                and (step >= 0 or not in_charge)
                and abs(step) <= MAX_STEP
                and 0 < founding <= len(groups)
            ):
                schedules = _schedules(saved)
                first = schedules | _schedules(began)
                reference = rate("reference", reference)
                return State(
                    step,
                    first,
                    schedules,
                    reference,
                    [*map(_group, groups)],
                    founding,
                    plateau,
                    in_charge,
                )
        raise ScheduleError("The scheduler's state is damaged: a field is missing or out of range.")


def _schedules(saved: dict[str, Any]) -> dict[str, Schedule]:
    schedules = {name: Schedule(_json.decode(call)) for name, call in saved.items()}
    for schedule in schedules.values():
        curve_of(schedule)
    return schedules


def _group(saved: Any) -> Group:
    match saved:
        case {"ratio": float(ratio), "decays": bool(decays)}:
            return Group(rate("ratio", ratio), decays)
    raise ScheduleError(f"The scheduler's state is damaged: {brief(saved)} describes no group.")
