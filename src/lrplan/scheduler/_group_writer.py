"""Writing a step's values into an optimizer's groups, and noticing when other code sets a rate."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from lrplan.core._schedule import Schedule
from lrplan.scheduler._hyperparameters import BETAS, fill_or_replace, has_setting, remember_initial
from lrplan.scheduler._state import Group


class GroupWriter(ABC):
    """The part of a `Driver` that runs at every step, and so works from cached look-ups."""

    _optimizer: Any
    _live_groups: list[Group]
    """How each of the optimizer's `param_groups` follows its schedule."""
    _other_schedules: list[tuple[str, Schedule, bool]]
    """Each other hyperparameter's name and schedule, and whether that is relative."""
    _step = 0
    """The step that was last written or loaded."""
    _warned = False

    @abstractmethod
    def _prepare(self) -> None:
        """Fill the caches, for the groups that the optimizer has now."""

    def _clear_caches(self) -> None:
        self._shared_rate: Callable[[int], float] | None = None
        """The one schedule that every group follows at a fixed ratio, if there is one."""
        self._group_rates: list[Callable[[int], float]] = []
        self._ratios: list[float] = []
        self._tensor_versions: dict[int, int] = {}
        self._pairs: list[tuple[dict[str, Any], float]] = []
        """Each group with its ratio. This holds while `param_groups` is `_paired_list`."""
        self._paired_list: Any = None
        self.forget_written()

    def forget_written(self) -> None:
        """Until the next write, do not take a changed rate for the work of other code."""
        self._last_value = math.nan  # Otherwise, the value of `_shared_rate` that was last written.

    def rates(self, step: int) -> list[float]:
        """Compute each group's learning rate."""
        if len(self._optimizer.param_groups) != len(self._ratios):
            self._prepare()
        if self._shared_rate is None:
            return _rates(self._group_rates, self._live_groups, step)
        value = self._shared_rate(step)
        return [value * ratio for ratio in self._ratios]

    def rates_function(self) -> Callable[[int], list[float]]:
        """Give `rates` for today's schedules, in a form that does not keep the optimizer alive."""
        return partial(_rates, self._group_rates, self._live_groups)

    def advance(self, step: int) -> None:
        """Write the next step's values, and warn if other code has set a rate since the last."""
        groups, ratios, shared = self._optimizer.param_groups, self._ratios, self._shared_rate
        written = 0
        if shared is not None and len(groups) == len(ratios):  # The fast path, for the usual case.
            last, value = self._last_value, shared(step)
            pairs = self._pairs if groups is self._paired_list else zip(groups, ratios, strict=True)
            for group, ratio in pairs:
                current = group["lr"]
                if type(current) is not float or current != last * ratio:
                    written = next(index for index, other in enumerate(groups) if other is group)
                    break
                group["lr"] = value * ratio
            else:
                self._last_value, self._step = value, step
                if self._other_schedules:
                    self._write_others(step)
                return
        changed = {i: rate for i, rate in self.outside_rates(step - 1).items() if i >= written}
        self.warn_of_outside_rates(step - 1, changed)
        self.write(step)

    def write(self, step: int) -> None:
        """Set every group's values for an update."""
        rates = self.rates(step)
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            stored = group["lr"] = fill_or_replace(group["lr"], rate)
            if hasattr(stored, "_version"):
                self._tensor_versions[id(stored)] = stored._version
        self._step, self._last_value = step, self._shared_rate(step) if self._shared_rate else 1.0
        self._paired_list = self._optimizer.param_groups
        self._pairs = [*zip(self._paired_list, self._ratios, strict=True)]
        self._write_others(step)

    def _write_others(self, step: int) -> None:
        for name, schedule, relative in self._other_schedules:
            planned = schedule(step)
            for group, live in zip(self._optimizer.param_groups, self._live_groups, strict=True):
                if not has_setting(group, name) or (name == "weight_decay" and not live.decays):
                    continue
                value = planned * remember_initial(group, name) if relative else planned
                if name in group:
                    group[name] = fill_or_replace(group[name], value)
                else:
                    betas = list(group["betas"])
                    betas[BETAS[name]] = fill_or_replace(betas[BETAS[name]], value)
                    group["betas"] = tuple(betas)

    def outside_rates(self, step: int) -> dict[int, float]:
        """Find the rates that other code has set since ours, by the index of their group."""
        if step < 0 or self._surely_unchanged():
            return {}
        pairs = enumerate(zip(self.rates(step), self._optimizer.param_groups, strict=True))
        return {
            index: float(current)
            for index, (ours, group) in pairs
            if not (type(current := group["lr"]) is float and current == ours)
            and self._differs(current, ours)
        }

    def _surely_unchanged(self) -> bool:
        """Rule changes out quickly in the usual case, since this runs before every update."""
        groups, value, pairs = self._optimizer.param_groups, self._last_value, self._pairs
        if (
            self._shared_rate is None
            or groups is not self._paired_list
            or len(groups) != len(pairs)
        ):
            return False
        for live, (group, ratio) in zip(groups, pairs, strict=True):
            if live is not group or type(rate := group["lr"]) is not float or rate != value * ratio:
                return False
        return True

    def _differs(self, current: Any, ours: float) -> bool:
        # A tensor counts its own changes. Reading its value would wait for the device.
        if self._tensor_versions.get(id(current), -1) == getattr(current, "_version", None):
            return False
        return not (
            math.isnan(self._last_value) or math.isclose(float(current), ours, rel_tol=1e-6)
        )

    def warn_of_outside_rates(self, step: int, rates: Mapping[int, float]) -> None:
        """Say, once in a run, that other code has set a rate."""
        if rates and not self._warned:
            self._warned = True
            index, theirs = next(iter(rates.items()))
            warnings.warn(
                f"Other code set the rate of parameter group {index} to {theirs:.6g}, where the "
                f"schedule has {self.rates(step)[index]:.6g}. The schedule owns the rate, and "
                "overwrites it. To change it during a run, use switch, cooldown or a plateau.",
                stacklevel=4,
            )

    def restore_outside_rates(self, step: int, rates: Mapping[int, float]) -> None:
        """Put back rates that other code had set, in the groups that still hold ours."""
        changed, groups = self.outside_rates(step), self._optimizer.param_groups
        for index in rates.keys() - changed.keys():
            groups[index]["lr"] = fill_or_replace(groups[index]["lr"], rates[index])

    def in_charge(self, step: int) -> bool:
        """Tell whether the optimizer holds our rate, and not that of another scheduler."""
        if step < 0:
            return False
        return bool(self._optimizer.param_groups[0]["lr"] == self.rates(step)[0])


def _rates(functions: list[Callable[[int], float]], groups: list[Group], step: int) -> list[float]:
    return [
        rate(step) * group.ratio_at(step) for rate, group in zip(functions, groups, strict=True)
    ]
