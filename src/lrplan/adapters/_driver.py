"""What every optimizer with `param_groups` needs from a scheduler, with no framework in it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lrplan.adapters._plan import BETAS, Rates, check_settable, initial, is_rate, plan, rate_name
from lrplan.adapters._resume import CHOICES, continuation
from lrplan.adapters._state import Group, State
from lrplan.core._arguments import one_of
from lrplan.core._errors import ScheduleError
from lrplan.core._plateau import Plateau, as_plateau
from lrplan.core._schedule import Schedule, curve_of, function_of


class Detached:
    """Stands in for an optimizer that takes its rate in some other way."""

    def __init__(self) -> None:
        self.param_groups = [{"lr": 1.0}]


class Driver:
    """Writes a plan's values into an optimizer's groups. The adapter keeps the step.

    A setting that is a tensor, which is anything with `fill_`, is changed in place.
    """

    def __init__(
        self,
        optimizer: Any,
        rates: Rates,
        others: Mapping[str, Any],
        plateau: Plateau | None,
        on_change: str,
    ) -> None:
        self._optimizer, self._asked = optimizer, others
        self._on_change = one_of(*CHOICES)("on_change", on_change)
        self._built = self._began = self.schedules = plan(rates, others, optimizer.param_groups)
        self.plateau = self.main.plateau if plateau is None else as_plateau(plateau)
        self._reference = max(initial(group, "lr") for group in optimizer.param_groups)
        self._groups: list[Group] = []
        self._founding_groups = len(optimizer.param_groups)
        self._prepare()

    @property
    def main(self) -> Schedule:
        """The learning-rate schedule, or the first of several."""
        return next(iter(self.schedules.values()))

    def rebuilt(self, rates: Rates) -> Driver:
        """Start again with other rates."""
        return Driver(self._optimizer, rates, self._asked, self.plateau, self._on_change)

    def take_ratios(self, bases: list[float]) -> None:
        """Use the ratios of another scheduler's base rates, if it had the same groups."""
        if "lr" in self.schedules and len(bases) == len(self._groups) and any(bases):
            self._reference = max(bases)
            pairs = zip(bases, self._groups, strict=True)
            self._groups = [Group(base / self._reference, group.decays) for base, group in pairs]
            self._prepare()

    def follow(self, edited: Mapping[str, Schedule]) -> None:
        """Replace schedules by their edits."""
        for schedule in edited.values():
            curve_of(schedule)
        self.schedules = {**self.schedules, **edited}
        self._prepare()

    def _prepare(self) -> None:
        """Take on new groups, and look up once what `write` needs at every step."""
        groups = self._optimizer.param_groups
        names = [rate_name(self.schedules, index, group) for index, group in enumerate(groups)]
        for index, group in enumerate(groups):
            base = initial(group, "lr")
            decays = "weight_decay" in self.schedules and initial(group, "weight_decay") != 0
            if index == len(self._groups):
                shared = names[index] == "lr" and self._reference
                self._groups.append(Group(base / self._reference if shared else 1.0, decays))
        rates: dict[str, Callable[[int], float]] = {
            name: partial(self.plateau.value, s) if self.plateau else function_of(s)
            for name, s in self.schedules.items()
        }
        self._shared = rates.get("lr")
        self._own = [rates[name] for name in names]
        self._ratios = [group.ratio for group in self._groups[: len(groups)]]
        self._others = [(name, s) for name, s in self.schedules.items() if not is_rate(name)]

    def __getstate__(self) -> dict[str, Any]:
        # Generated functions stay out of pickles. Without ratios, the next use prepares them again.
        return vars(self) | {"_shared": None, "_own": [], "_ratios": []}

    def followed(self) -> list[tuple[Schedule, float]]:
        """Give each group's learning-rate schedule, and its ratio to that."""
        self._prepare()
        groups = zip(self._optimizer.param_groups, self._ratios, strict=True)
        return [
            (self.schedules[rate_name(self.schedules, index, group)], ratio)
            for index, (group, ratio) in enumerate(groups)
        ]

    def rates(self, step: int) -> list[float]:
        """Compute each group's learning rate."""
        if len(self._optimizer.param_groups) != len(self._ratios):
            self._prepare()
        if self._shared is None:
            return [rate(step) for rate in self._own]
        value = self._shared(step)
        return [value * ratio for ratio in self._ratios]

    def write(self, step: int) -> None:
        """Set every group's values for an update."""
        groups, shared = self._optimizer.param_groups, self._shared
        if shared is not None and len(groups) == len(self._ratios):  # The usual case, kept lean.
            value, factors = shared(step), self._ratios
        else:
            value, factors = 1.0, self.rates(step)
        for group, factor in zip(groups, factors):  # noqa: B905 - `strict` costs a tenth of a step
            if type(group["lr"]) is float:
                group["lr"] = value * factor
            else:
                group["lr"] = filled(group["lr"], value * factor)
        for name, schedule in self._others:
            self._write_other(name, schedule(step))

    def _write_other(self, name: str, value: float) -> None:
        for group, role in zip(self._optimizer.param_groups, self._groups, strict=False):
            if name in BETAS and group.get("betas"):
                betas = list(group["betas"])
                betas[BETAS[name]] = filled(betas[BETAS[name]], value)
                group["betas"] = tuple(betas)
            elif name in group and (name != "weight_decay" or role.decays):
                group[name] = filled(group[name], value)

    def in_charge(self, step: int) -> bool:
        """Tell whether the optimizer holds our rate, and not that of another scheduler."""
        if step < 0:
            return False
        return bool(self._optimizer.param_groups[0]["lr"] == self.rates(step)[0])

    def observe(self, metric: float, step: int) -> None:
        """Pass a metric to the plateau, and apply a cut at once."""
        if self.plateau is None:
            raise ScheduleError(
                "There is no plateau to observe for. Pass plateau=lrplan.Plateau(...)."
            )
        if self.plateau.observe(metric, self.main, step):
            self.write(step)

    def save(self, step: int) -> str:
        """Describe the run at a step."""
        self._prepare()
        plateau = self.plateau.state_dict() if self.plateau else None
        return State(
            step,
            self._began,
            self.schedules,
            self._reference,
            self._groups,
            self._founding_groups,
            plateau,
            self.in_charge(step),
        ).to_json()

    def load(self, text: str) -> State:
        """Continue a saved run. On an error, nothing has changed."""
        state, groups = State.from_json(text), self._optimizer.param_groups
        if len(groups) < state.founding_groups:
            raise ScheduleError(
                f"The run was saved with {state.founding_groups} parameter groups, but the "
                f"optimizer has {len(groups)}. Build it with the same groups."
            )
        began, schedules = self._continuations(state)
        for index, group in enumerate(groups):
            rate_name(schedules, index, group)
        for name in schedules.keys() - self._built.keys():
            check_settable(name, groups)
        plateau = copy.copy(self.plateau) or next(iter(schedules.values())).plateau
        if plateau:
            plateau.load_state_dict(state.plateau or Plateau().state_dict())
        elif state.plateau and state.plateau.get("scale") != 1 and self._on_change != "new":
            raise ScheduleError(
                "The saved run had plateau cuts, but this scheduler has no plateau. Pass "
                'plateau=lrplan.Plateau(...) to keep them, or on_change="new" to undo them.'
            )
        self._began, self.schedules, self.plateau = began, schedules, plateau
        if schedules.keys() == state.schedules.keys():
            self._reference, self._groups = state.reference, list(state.groups)
            self._founding_groups = state.founding_groups
        self._prepare()
        return state

    def _continuations(self, state: State) -> tuple[dict[str, Schedule], dict[str, Schedule]]:
        if state.schedules.keys() != self._built.keys() and state.step > 0:
            if self._on_change == "saved":
                return state.began, state.schedules
            regrouped = any(map(is_rate, state.schedules.keys() ^ self._built.keys()))
            if self._on_change == "error" or (self._on_change == "continue" and regrouped):
                raise ScheduleError(
                    f"The saved run scheduled {', '.join(state.schedules)}, but this scheduler has "
                    f'{", ".join(self._built)}. Pass on_change="saved" to keep the saved ones, or '
                    'on_change="new" to jump to the new ones.'
                )
        began, schedules = dict(self._built), dict(self._built)
        for name, built in self._built.items():
            if name in state.schedules:
                began[name], schedules[name] = continuation(
                    name,
                    state.began[name],
                    state.schedules[name],
                    built,
                    max(state.step, 0),
                    self._on_change,
                )
        return began, schedules


def filled(current: Any, value: float) -> Any:
    """Keep a tensor's identity, so that compiled optimizer steps are not compiled again."""
    return current.fill_(value) if hasattr(current, "fill_") else value
