"""The key numbers and phases of one schedule, as far as its run is known."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrplan.core import (
    MAX_STEP,
    Argument,
    Curve,
    Phase,
    ProvisionalCurve,
    Run,
    Schedule,
    ScheduleError,
    Timeline,
    UnresolvedError,
    brief,
    call_of,
    constant,
    highest,
    level_of,
    own_unit,
    provisional_of,
    round_digits,
    sample,
    values_at,
)


class DisplayUnit(NamedTuple):
    """The unit that positions are shown in (steps, epochs or percent), and the steps in one."""

    name: str
    steps: float


class PhaseSummary(NamedTuple):
    """A phase, and the names of its fields that do not depend on a missing fact."""

    phase: Phase
    certain: frozenset[str]


class BatchSize(NamedTuple):
    """From `step` on, each update takes `size` samples or tokens."""

    step: int
    size: float
    unit: str


class Reading(NamedTuple):
    """The value at a position that a user asked for, such as 4000 or "500B tokens".

    The step and the value are None if they depend on a missing fact. `needs` lists the facts
    without which the position has no step.
    """

    position: int | str
    step: int | None
    value: float | None
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScheduleSummary:
    """What `show` says about a schedule. A number that depends on a missing fact is None.

    `stop` is the step at which the run ends, if that is before the end of the schedule.
    """

    schedule: Schedule
    stop: int | None = None

    @cached_property
    def provisional(self) -> ProvisionalCurve:
        """The curve, with made-up values for the facts that are missing."""
        provisional = provisional_of(self.schedule)
        if provisional.assumed.keys() == {"batch_size"}:
            provisional = self._with_most_steps(provisional)
        if self.stop and not provisional.assumed:
            stopped = provisional.curve.replace(total=self.stop)
            return provisional._replace(curve=stopped, other=stopped)
        return provisional

    def _with_most_steps(self, provisional: ProvisionalCurve) -> ProvisionalCurve:
        """Assume a batch of 1 if the data is so small that whole steps would distort the shares."""
        total = provisional.curve.total
        if total and total < 1000:
            with suppress(ScheduleError):
                finest = provisional_of(self.schedule.over(Run(batch_size=1)))
                return ProvisionalCurve(finest.curve, provisional.curve, {"batch_size": 1})
        return provisional

    @cached_property
    def needs(self) -> list[str]:
        """The facts that are missing to draw the whole run in steps."""
        return _missing_facts(self.provisional, total=True)

    @cached_property
    def unit(self) -> DisplayUnit:
        """Steps if they are known, else epochs or percent."""
        assumed = self.provisional.assumed
        total = self.provisional.curve.total
        if "steps_per_epoch" in assumed:
            return DisplayUnit("epochs", assumed["steps_per_epoch"])
        return DisplayUnit("percent", total / 100) if assumed and total else DisplayUnit("steps", 1)

    @cached_property
    def own_unit(self) -> str:
        """The unit of the plan's lengths, to show beside the steps. Without one, it is "steps"."""
        return "steps" if self.provisional.assumed else own_unit(self.schedule)

    def amount_at(self, step: int) -> float:
        """Return how much of the plan's own unit comes before a step."""
        return _plain_number(self._timeline.amount_at(Fraction(step), self.own_unit).amount)

    @cached_property
    def _timeline(self) -> Timeline:
        """One clock for all amounts. Building it walks through every change of the batch size."""
        return Timeline(self.schedule.run)

    @cached_property
    def batch_sizes(self) -> list[BatchSize]:
        """The batch sizes that the run reaches. The list is empty unless the size changes."""
        if self.provisional.assumed or not isinstance(self.schedule.run.batch_size, tuple):
            return []
        if call_of(self.schedule).has_mixed_batches:
            return []
        try:
            stages = self._timeline.stages
        except UnresolvedError:  # A plan in steps resolves even if its batch sizes do not.
            return []
        total = self.provisional.curve.total
        reached = [
            BatchSize(stage.step, _plain_number(stage.size), self._timeline.unit)
            for stage in stages
            if total is None or stage.step < total
        ]
        return reached if len(reached) > 1 else []

    @cached_property
    def notes(self) -> list[str]:
        """The schedule's notes, and what its picture has to assume."""
        curve, _, assumed = self.provisional
        notes = list(curve.notes)
        if curve.relative:
            notes.append("There is no peak, so each value multiplies the optimizer's own rates.")
        if assumed and not self._is_to_scale():
            facts = " and ".join(f"{name}={value}" for name, value in assumed.items())
            notes.append(f"The picture is not to scale: it assumes {facts}.")
        return notes

    def _is_to_scale(self) -> bool:
        """Return whether the phases keep their shares of the run under other made-up facts."""
        if self.unit.name == "steps" or self.provisional.fixed_steps:
            return False
        shares, others = (
            [start / steps_to_show(curve) for start, _ in curve.phase_starts]
            for curve in (self.provisional.curve, self.provisional.other)
        )
        return len(shares) == len(others) and np.allclose(shares, others, atol=2e-3)

    def describe_step(self, step: int) -> str:
        """Write "step 500" if the step is certain, else "epoch 5" or "10% of the run"."""
        if self.unit.name == "steps" or step in self.provisional.fixed_steps:
            return f"step {step:,}"
        amount = f"{round(step / self.unit.steps, 2):,.10g}"
        return f"{amount}% of the run" if self.unit.name == "percent" else f"epoch {amount}"

    def value_at(self, step: int) -> float | None:
        """Return the value at a step, or None if it depends on a missing fact."""
        return self.provisional.certain(lambda curve: curve.value(step))

    def reading_at(self, position: int | str) -> Reading:
        """Return the step and the value at a position in any unit."""
        try:
            step = self._step_at(position)
        except UnresolvedError as error:
            return Reading(position, None, None, error.needs)
        return Reading(position, step, self.value_at(step))

    def _step_at(self, position: int | str) -> int:
        if isinstance(position, int):
            return position
        if self.stop and position.endswith("%"):
            return constant().over(self.stop).step_at(position)
        return self.schedule.step_at(position)

    def needs_for(self, readings: Iterable[Reading]) -> list[str]:
        """List the facts that are missing to draw the run, or to find the readings' steps."""
        for_readings = [fact for reading in readings for fact in reading.needs]
        return list(dict.fromkeys([*self.needs, *for_readings]))

    @cached_property
    def numbers(self) -> dict[str, float | None]:
        """The total, peak, highest value, warm-up steps, last update's value and floor."""
        certain = self.provisional.certain
        plateau = self.schedule.plateau
        plateau_floor = level_of(self.schedule.peak, plateau.floor) if plateau else None
        return {
            "total": certain(lambda curve: curve.total),
            "peak": self.provisional.curve.peak,
            "highest": certain(lambda curve: highest(curve, steps_to_show(curve))),
            "warmup": certain(lambda curve: curve.warmup),
            "final": certain(lambda curve: curve.value(curve.total - 1) if curve.total else None),
            "floor": certain(lambda curve: curve.floor) if plateau is None else plateau_floor,
        }

    @cached_property
    def mean(self) -> float | None:
        """The mean rate over the run, from a sample of its steps."""

        def mean_of(curve: Curve) -> float | None:
            if not curve.total:
                return None
            steps = np.append(sample(curve.total, curve), curve.total)
            rates = values_at(curve.node, steps[:-1])
            # Between two samples, each step but the first is taken to lie on a line.
            between = (np.diff(steps) - 1) * (rates + np.append(rates[1:], rates[-1])) / 2
            return round_digits(float((rates + between).sum() / steps[-1]), 3)

        return self.provisional.certain(mean_of)

    @cached_property
    def phases(self) -> list[PhaseSummary]:
        """The phases. A field is certain if other made-up facts give it the same value."""
        phases = self.provisional.curve.phases()
        others = self.provisional.other.phases() if self.provisional.assumed else phases
        summaries = []
        for i, phase in enumerate(phases):
            other = others[i] if i < len(others) and others[i].name == phase.name else ()
            same = (f for f, a, b in zip(Phase._fields, phase, other, strict=False) if a == b)
            summaries.append(PhaseSummary(phase, frozenset(same)))
        return summaries


def _plain_number(amount: Fraction) -> float:
    return int(amount) if amount.denominator == 1 else float(amount)


def require_steps(schedule: Schedule, *, total: bool = False) -> Schedule:
    """Refuse a schedule that cannot be placed on steps. With `total`, it must also have an end."""
    missing = _missing_facts(provisional_of(schedule), total=total)
    if not missing:
        return schedule
    arguments = [Argument(fact.replace("total_steps", "steps")) for fact in missing]
    listed = [part for argument in arguments for part in (" and ", argument)][1:]
    raise ScheduleError(
        f"{brief(schedule, 100)} cannot be placed on steps yet. Pass ", *listed, "."
    )


def _missing_facts(provisional: ProvisionalCurve, *, total: bool) -> list[str]:
    length = ["total_steps"] if total and provisional.curve.total is None else []
    return list(dict.fromkeys([*provisional.assumed, *provisional.curve.missing_facts, *length]))


def steps_to_show(curve: Curve) -> int:
    """Return the total, or else enough steps to show what the curve does."""
    last_phase = curve.phase_starts[-1][0]
    enough = max(curve.preview_steps or last_phase + last_phase // 4, 5 * curve.warmup, 100)
    return curve.total or min(enough, MAX_STEP)
