"""Writing each group's rate, and detecting a rate that other code has set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lrplan.scheduler._state import Group

RateFunction = Callable[[int], float]
FillTensors = Callable[[list[Any], list[float]], None]


def fill_each(tensors: list[Any], values: list[float]) -> None:
    """Write a number into each tensor, in the way that every framework has."""
    for tensor, value in zip(tensors, values, strict=True):
        tensor.fill_(value)


@dataclass
class Slot:
    """One of an optimizer's groups, as it is now."""

    group: dict[str, Any]
    index: int
    """Its place among the saved groups, which are in the order of joining."""
    curve: RateFunction
    peak: float
    ratio: float = 1.0
    written: Any = None
    """The number that was last written, or None before the first."""
    tensor: Any = None
    """The tensor that it was written into, if the rate is one."""
    version: int = 0

    def has_unchanged_tensor(self) -> bool:
        """Check the tensor's own count of changes. Reading its value would wait for the device."""
        return self.group["lr"] is self.tensor and self.tensor._version == self.version

    def holds(self, rate: float) -> bool:
        """Return whether the group's rate is this one, as far as float32 can show."""
        if self.has_unchanged_tensor():
            return True
        return math.isclose(float(self.group["lr"]), rate, rel_tol=1e-7)

    def remember(self, rate: float) -> None:
        """Record that the group now has this rate."""
        current = self.group["lr"]
        self.written = rate
        self.tensor = current if hasattr(current, "fill_") else None
        self.version = getattr(current, "_version", 0)


class GroupRates:
    """Writes the groups' rates, and keeps a rate that other code has set.

    A group's rate is its curve times its ratio. If a group does not hold what was last written,
    other code has set it, and the group gets the ratio with which the curve goes on from there.

    Attributes:
        saved: How each group follows its curve, as the state holds it. After a load, some may
            belong to groups that the script has yet to add.
        slots: The optimizers' groups. The list is changed in place, as an adapter may hold it.
    """

    def __init__(self, saved: Iterable[Group]) -> None:
        self.saved = list(saved)
        self.slots: list[Slot] = []
        self._lists: list[tuple[Any, Any, int]] = []
        self._fill: FillTensors = fill_each
        self._shared_curve: RateFunction | None = None
        self._fast_curve: RateFunction | None = None

    def bind(self, optimizers: Sequence[Any], slots: list[Slot], rates_only: bool) -> None:
        """Follow the groups that the optimizers have now.

        With `rates_only`, a step has nothing to write but rates, so `advance` may be used.
        """
        known = {slot.index: slot for slot in self.slots}
        for slot in slots:
            if earlier := known.get(slot.index):
                slot.written = earlier.written
                slot.tensor = earlier.tensor
                slot.version = earlier.version
            elif known:  # It has joined with the rate that it was given, which nobody has changed.
                slot.remember(float(slot.group["lr"]))
        self.slots[:] = slots
        self._lists = [(each, each.param_groups, len(each.param_groups)) for each in optimizers]
        is_shared = rates_only and all(slot.curve is slots[0].curve for slot in slots)
        self._shared_curve = slots[0].curve if is_shared else None
        self._prepare_fast_path()

    def is_bound(self) -> bool:
        """Return whether the optimizers still have the groups that `bind` was given."""
        groups = [group for optimizer, _, _ in self._lists for group in optimizer.param_groups]
        return bool(groups) and [*map(id, groups)] == [id(slot.group) for slot in self.slots]

    def advance(self, step: int) -> bool:
        """Write a step's rates if that takes only a multiplication each, and return whether it did.

        This runs at every step. It returns False at anything unusual, and `write` takes over.
        """
        curve = self._fast_curve
        if curve is None:
            return False
        for optimizer, groups, count in self._lists:
            if optimizer.param_groups is not groups or len(groups) != count:
                return False
        value = curve(step)
        for slot in self.slots:
            group = slot.group
            if group["lr"] is not slot.written:  # It may be equal all the same, or a tensor.
                return self._advance_tensors(value)
            group["lr"] = slot.written = value * slot.ratio
        return True

    def _advance_tensors(self, value: float) -> bool:
        """Write the rates if all are tensors that nobody has changed, and return whether it did."""
        if not all(map(Slot.has_unchanged_tensor, self.slots)):
            return False
        rates = [value * slot.ratio for slot in self.slots]
        self._fill([slot.tensor for slot in self.slots], rates)
        for slot, rate in zip(self.slots, rates, strict=True):
            slot.written = rate
            slot.version = slot.tensor._version
        return True

    def planned(self, step: int) -> list[float]:
        """Return each group's rate at a step."""
        values: dict[int, float] = {}
        rates = []
        for slot in self.slots:
            if id(slot.curve) not in values:
                values[id(slot.curve)] = slot.curve(step)
            rates.append(self.saved[slot.index].rate(values[id(slot.curve)], step))
        return rates

    def set_by_others(self, step: int) -> dict[int, float]:
        """Return the rates that other code has set since this step was written, by group index."""
        expected = [slot.written for slot in self.slots]
        if None in expected:  # The scheduler was unpickled, or took a state without writing.
            expected = self.planned(step)
        pairs = enumerate(zip(self.slots, expected, strict=True))
        return {at: float(slot.group["lr"]) for at, (slot, rate) in pairs if not slot.holds(rate)}

    def going_on_from(
        self, rates: dict[int, float], step: int, *, as_peaks: bool = False
    ) -> list[Group]:
        """Return the saved groups, with the ratios that make them continue from `rates` at `step`.

        `rates` maps a group's index to its rate, or under `as_peaks` to its peak.

        Where a curve is at 0 there is nothing to scale. The rate then stays until the curve rises,
        and is the group's peak from there on.
        """
        saved = list(self.saved)
        for at, rate in rates.items():
            slot = self.slots[at]
            value = 0 if as_peaks else slot.curve(step)
            ratio = rate / (value or slot.peak or 1)
            held = None if value or as_peaks else rate
            saved[slot.index] = replace(saved[slot.index], ratio=ratio, fade=None, held=held)
        return saved

    def keep(self, rates: dict[int, float], step: int, *, as_peaks: bool = False) -> None:
        """Adopt the ratios that `going_on_from` computes for these rates."""
        self.saved[:] = self.going_on_from(rates, step, as_peaks=as_peaks)
        for at, rate in rates.items():
            self.slots[at].remember(rate)
        self._prepare_fast_path()

    def write(self, step: int, fill: FillTensors, places: Iterable[int] | None = None) -> None:
        """Write the rates of a step, into all groups or into those at the indices `places`."""
        self._fill = fill
        rates = self.planned(step)
        places = range(len(rates)) if places is None else list(places)
        in_tensors = [at for at in places if hasattr(self.slots[at].group["lr"], "fill_")]
        if in_tensors:
            tensors = [self.slots[at].group["lr"] for at in in_tensors]
            fill(tensors, [rates[at] for at in in_tensors])
        for at in places:
            slot = self.slots[at]
            if not hasattr(slot.group["lr"], "fill_"):
                slot.group["lr"] = rates[at]
            slot.remember(rates[at])
            if self.saved[slot.index].held is not None and slot.curve(step):
                self.saved[slot.index] = replace(self.saved[slot.index], held=None)
        self._prepare_fast_path()

    def _prepare_fast_path(self) -> None:
        is_plain = True
        for slot in self.slots:
            group = self.saved[slot.index]
            slot.ratio = group.ratio
            is_plain = is_plain and group.held is None and not group.fade
        self._fast_curve = self._shared_curve if is_plain else None
