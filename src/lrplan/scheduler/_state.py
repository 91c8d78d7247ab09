"""A scheduler's saved state: one versioned JSON string."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from lrplan.core import (
    MAX_STEP,
    Schedule,
    ScheduleError,
    brief,
    call_of,
    curve_of,
    data_seen,
    json_format,
    period,
    rate,
)
from lrplan.scheduler._edits import last_edit_key
from lrplan.scheduler._hyperparameters import is_rate

_FORMAT = "lrplan.state"
_VERSION = 3


@dataclass(frozen=True)
class Group:
    """How one parameter group follows its schedule."""

    ratio: float
    """What its schedule is multiplied by. Under a relative schedule, that is its rate."""
    decays: bool
    """Whether it follows a schedule of the weight decay."""
    optimizer: int = 0
    """The index of its optimizer."""
    initial_ratio: float | None = None
    """The ratio that the script gave it, or None if it was added during the run."""
    fade: tuple[float, int, int] | None = None
    """An earlier ratio, and the steps between which it turns into this one."""
    held: float | None = None
    """A rate that other code set while the schedule was at 0. It holds until that rises."""
    stated: float | None = None
    """The `lr` that the script passed to the group's optimizer, which no load replaces."""

    def rate(self, value: float, step: int) -> float:
        """Return the rate for an update at which the group's schedule has this value."""
        return value * self.ratio_at(step) if value or self.held is None else self.held

    def ratio_at(self, step: int) -> float:
        """Return the ratio for an update, part of the way through any fade."""
        if self.fade is None or step >= self.fade[2]:
            return self.ratio
        old, first, last = self.fade
        return old + (self.ratio - old) * max(step - first, 0) / (last - first)

    def divided_by(self, peak: float) -> Group:
        """Divide the ratios, so that the rates stay when a relative schedule gets this peak."""
        fade = self.fade and (self.fade[0] / peak, *self.fade[1:])
        initial_ratio = self.initial_ratio and self.initial_ratio / peak
        return replace(self, ratio=self.ratio / peak, initial_ratio=initial_ratio, fade=fade)


@dataclass(frozen=True)
class State:
    """All that a resume needs. Schedules are named by what they set, such as "lr" or "beta1"."""

    step: int
    initial_schedules: dict[str, Schedule]
    """The schedules that the run started with, before any edit."""
    schedules: dict[str, Schedule]
    reference: float
    """The rate that a group added later must have in order to get a ratio of 1."""
    groups: list[Group]
    """In each optimizer's order. Those added during the run may be added again after loading."""
    plateau: dict[str, Any] | None
    in_charge: bool
    """False if the scheduler had not begun, as in torch's `SequentialLR`.

    Before version 3, it was also False if other code had set the rates.
    """
    edit_keys: list[str]
    """The keys of the edits that a restarted script may ask for again."""
    version: int = _VERSION
    run_id: str | None = None
    """This field and the next two are those of `EditHistory`."""
    requests_taken: tuple[str, ...] = ()
    unhurried_end: int | str | None = None

    def to_json(self) -> str:
        """Write the current format."""
        seen = data_seen(next(iter(self.schedules.values())), max(self.step, 0))
        return json_format.dump(
            _FORMAT,
            _VERSION,
            position={"updates": self.step, **seen},
            schedules={name: json_format.encode(call_of(s)) for name, s in self.schedules.items()},
            began={
                name: json_format.encode(call_of(s))
                for name, s in self.initial_schedules.items()
                if s != self.schedules[name]
            },
            reference=self.reference,
            groups=[_group_to_json(group) for group in self.groups],
            plateau=self.plateau,
            in_charge=self.in_charge,
            requests=self.edit_keys,
            **({"control": [self.run_id, *self.requests_taken]} if self.run_id else {}),
            **({"unhurried_end": self.unhurried_end} if self.unhurried_end else {}),
        )

    @staticmethod
    def from_json(text: str) -> State:
        """Read any released format."""
        saved = json_format.load(text, _FORMAT, _VERSION)
        match _upgraded(saved) if (version := saved["version"]) == 1 else saved:
            case {
                "position": {"updates": int(step)},
                "schedules": dict(calls),
                "began": dict(initial_calls),
                "reference": float(reference),
                "groups": [{"optimizer": 0, "began": float()}, *_] as groups,
                "plateau": dict() | None as plateau,
                "in_charge": bool(in_charge),
                "requests": list(edit_keys),
            } if (
                is_rate(next(iter(calls), ""))
                and initial_calls.keys() <= calls.keys()
                and not isinstance(step, bool)
                and (step >= 0 or not in_charge)
                and abs(step) <= MAX_STEP
            ):
                schedules = _schedules(calls, version)
                if version == 1:
                    edit_keys = last_edit_key(next(iter(schedules.values())))
                return State(
                    step,
                    schedules | _schedules(initial_calls, version),
                    schedules,
                    rate("reference", reference),
                    [*map(_group_from_json, groups)],
                    plateau,
                    in_charge,
                    [*map(str, edit_keys)],
                    version,
                    *_control(saved.get("control")),
                    saved.get("unhurried_end") and period("unhurried_end", saved["unhurried_end"]),
                )
        raise ScheduleError("The scheduler's state is damaged: a field is missing or out of range.")


def _upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """Convert version 1, which had one optimizer, and counted the groups that it began with."""
    match saved:
        case {"groups": list(groups), "founding_groups": int(founding)} if all(
            isinstance(group, dict) for group in groups
        ) and founding <= len(groups):
            groups = [
                group
                | {
                    "optimizer": 0,
                    "fade": None,
                    "began": group.get("ratio") if i < founding else None,
                }
                for i, group in enumerate(groups)
            ]
            return saved | {"groups": groups, "requests": []}
    return {}


def _control(saved: Any) -> tuple[str | None, tuple[str, ...]]:
    match saved:
        case None:
            return None, ()
        case [str(run_id), *taken]:
            return run_id, tuple(map(str, taken))
    raise ScheduleError(f"The scheduler's state is damaged: control={brief(saved)}.")


def _schedules(saved: dict[str, Any], version: int) -> dict[str, Schedule]:
    schedules = {name: Schedule(json_format.decode(call, version)) for name, call in saved.items()}
    for schedule in schedules.values():
        curve_of(schedule)  # Refuse one that lacks facts.
    return schedules


def _group_to_json(group: Group) -> dict[str, Any]:
    """Return a group's fields. In saved states, the key of `initial_ratio` is "began"."""
    return {"began" if key == "initial_ratio" else key: value for key, value in vars(group).items()}


def _group_from_json(saved: Any) -> Group:
    match saved:
        case {
            "ratio": float(ratio),
            "decays": bool(decays),
            "optimizer": int(optimizer),
            "began": float() | None as initial,
            "fade": None | [float(), int(), int()] as fade,
        } if optimizer >= 0 and (not fade or 0 <= fade[1] < fade[2] <= MAX_STEP):
            fading = (rate("fade", fade[0]), fade[1], fade[2]) if fade else None
            held, stated = (saved.get(key) and rate(key, saved[key]) for key in ("held", "stated"))
            initial = initial and rate("began", initial)
            return Group(rate("ratio", ratio), decays, optimizer, initial, fading, held, stated)
    raise ScheduleError(f"The scheduler's state is damaged: {brief(saved)} describes no group.")
