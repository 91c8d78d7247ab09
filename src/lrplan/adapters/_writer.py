"""Putting a step's values into an optimizer's groups, and noticing when other code does."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lrplan.adapters._plan import BETAS, has, initial
from lrplan.adapters._state import Group
from lrplan.core._schedule import Schedule


class Writer(ABC):
    """What a driver does at every step. A setting with `fill_`, a tensor, is changed in place."""

    _optimizer: Any
    _roles: list[Group]
    _others: list[tuple[str, Schedule, bool]]
    """Each other hyperparameter's name and schedule, and whether that is relative."""
    _value: float
    _warned = False

    @abstractmethod
    def _prepare(self) -> None:
        """Look up what writing needs, for the groups that the optimizer has now."""

    def _reset(self) -> None:
        self._shared: Callable[[int], float] | None = None
        self._own: list[Callable[[int], float]] = []
        self._ratios: list[float] = []
        self._versions: dict[int, int] = {}
        self._pairs: list[tuple[dict[str, Any], float]] = []
        self._paired: Any = None  # The list of groups that those pairs are of.
        self.forget()

    def rates(self, step: int) -> list[float]:
        """Compute each group's learning rate."""
        if len(self._optimizer.param_groups) != len(self._ratios):
            self._prepare()
        if self._shared is None:
            return _rates(self._own, self._roles, step)
        value = self._shared(step)
        return [value * ratio for ratio in self._ratios]

    def advance(self, step: int) -> None:
        """Go on to the next update, and say so if other code has set a rate since the last."""
        groups, ratios, shared = self._optimizer.param_groups, self._ratios, self._shared
        done = 0
        if shared is not None and len(groups) == len(ratios):  # The usual case, kept lean.
            last, value = self._value, shared(step)
            pairs = self._pairs if groups is self._paired else zip(groups, ratios, strict=True)
            for group, ratio in pairs:
                held = group["lr"]
                if type(held) is not float or held != last * ratio:
                    done = next(index for index, other in enumerate(groups) if other is group)
                    break
                group["lr"] = value * ratio
            else:
                self._value = value
                if self._others:
                    self._write_others(step)
                return
        self.warn(
            step - 1, {i: rate for i, rate in self.overwritten(step - 1).items() if i >= done}
        )
        self.write(step)

    def write(self, step: int) -> None:
        """Set every group's values for an update."""
        rates = self.rates(step)
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            self._set(group, rate)
        self._value = self._shared(step) if self._shared else 1.0
        self._paired = self._optimizer.param_groups
        self._pairs = [*zip(self._paired, self._ratios, strict=True)]
        self._write_others(step)

    def _set(self, group: dict[str, Any], rate: float) -> None:
        held = group["lr"] = filled(group["lr"], rate)
        if hasattr(held, "_version"):
            self._versions[id(held)] = held._version

    def _write_others(self, step: int) -> None:
        for name, schedule, relative in self._others:
            planned = schedule(step)
            for group, role in zip(self._optimizer.param_groups, self._roles, strict=True):
                if not has(group, name) or (name == "weight_decay" and not role.decays):
                    continue
                value = planned * initial(group, name) if relative else planned
                if name in group:
                    group[name] = filled(group[name], value)
                else:
                    betas = list(group["betas"])
                    betas[BETAS[name]] = filled(betas[BETAS[name]], value)
                    group["betas"] = tuple(betas)

    def give_back(self, step: int, rates: Mapping[int, float]) -> None:
        """Put other code's rates back, in the groups that still hold ours."""
        changed, groups = self.overwritten(step), self._optimizer.param_groups
        for index in rates.keys() - changed.keys():
            groups[index]["lr"] = filled(groups[index]["lr"], rates[index])

    def planned(self) -> Callable[[int], list[float]]:
        """Give `rates` as it is now, in a form that does not keep the optimizer alive."""
        return partial(_rates, self._own, self._roles)

    def forget(self) -> None:
        """Expect nothing of the optimizer's rates until the next write."""
        self._value = math.nan  # Else the shared schedule's value that was last written.

    def overwritten(self, step: int) -> dict[int, float]:
        """Find the rates that other code has set since ours, by the index of their group."""
        if step < 0 or self._untouched():
            return {}
        pairs = enumerate(zip(self.rates(step), self._optimizer.param_groups, strict=True))
        return {
            index: float(held)
            for index, (ours, group) in pairs
            if not (type(held := group["lr"]) is float and held == ours)
            and self._differs(held, ours)
        }

    def _untouched(self) -> bool:
        """Rule changes out quickly in the usual case, since this runs before every update."""
        groups, value = self._optimizer.param_groups, self._value
        if self._shared is None or groups is not self._paired or len(groups) != len(self._pairs):
            return False
        for live, (group, ratio) in zip(groups, self._pairs, strict=True):
            if live is not group or type(held := group["lr"]) is not float or held != value * ratio:
                return False
        return True

    def _differs(self, held: Any, ours: float) -> bool:
        # A tensor counts its own changes. Reading its value would wait for the device.
        untouched = self._versions.get(id(held), -1) == getattr(held, "_version", None)
        return not (
            untouched or math.isnan(self._value) or math.isclose(float(held), ours, rel_tol=1e-6)
        )

    def warn(self, step: int, overwritten: Mapping[int, float]) -> None:
        """Say, once in a run, that other code has set a rate."""
        if overwritten and not self._warned:
            self._warned, (index, theirs) = True, next(iter(overwritten.items()))
            warnings.warn(
                f"Other code set the rate of parameter group {index} to {theirs:.6g}, where the "
                f"schedule has {self.rates(step)[index]:.6g}. The schedule owns the rate, and "
                "overwrites it. To change it during a run, use switch, cooldown or a plateau.",
                stacklevel=4,
            )

    def in_charge(self, step: int) -> bool:
        """Tell whether the optimizer holds our rate, and not that of another scheduler."""
        if step < 0:
            return False
        return bool(self._optimizer.param_groups[0]["lr"] == self.rates(step)[0])


def _rates(own: list[Callable[[int], float]], roles: list[Group], step: int) -> list[float]:
    return [rate(step) * role.ratio_at(step) for rate, role in zip(own, roles, strict=True)]


def filled(current: Any, value: float) -> Any:
    """Keep a tensor's identity, so that compiled optimizer steps are not compiled again."""
    return current.fill_(value) if hasattr(current, "fill_") else value
