"""The curve of nested schedulers.

At each event, such as a milestone, the schedulers take one step exactly as torch would. Between two
events, the curve is a formula if one exists, and otherwise a table that is filled step by step.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lrplan.libraries import kit
from lrplan.libraries.torch._factors import ExponentialLR, StepLR
from lrplan.libraries.torch._phases import PhaseRecorder
from lrplan.libraries.torch._stepping import Leaf, Running


class _ClosedForm(NamedTuple):
    """A formula from the current step on, the steps that it holds for, and its floor.

    `node` is None if there is no formula. `steps` is None if no event lies ahead.
    """

    node: kit.Node | None
    steps: int | None
    floor: float | None = None


def _effective(acting: Sequence[Leaf]) -> Sequence[Leaf]:
    """Leave out the schedulers whose work a later one overwrites."""
    setters = (i for i, one in enumerate(acting) if one.scheduler.sets(one.count))
    return acting[max(setters, default=0) :]


def _closed_form(acting: Sequence[Leaf], rate: float) -> _ClosedForm:
    """Find the formula that continues from `rate`, which the `_effective` schedulers just set."""
    moving = [one for one in acting if one.scheduler.moves(one.count)]
    waits = [(one, at - one.count) for one in acting if (at := one.scheduler.event(one.count))]
    setter = acting[0] if acting[0].scheduler.sets(acting[0].count) else None
    if setter or any(one.scheduler.fixed_point for one in moving):
        # Stairs that do not share the others' fixed point can only be followed from drop to drop.
        for one in tuple(moving):
            if isinstance(one.scheduler, StepLR):
                moving.remove(one)
                waits.append((one, one.scheduler.step_size - one.count % one.scheduler.step_size))
    steps = min((wait for _, wait in waits), default=None)
    if not moving:
        return _ClosedForm(kit.Const(rate), steps, rate)
    first, *others = moving
    if setter:
        return _own(first, others, rate, steps)
    if not others and _close(first.curve.value(first.count), rate):
        steps = min((wait for one, wait in waits if one is not first), default=None)
        return _own(first, others, rate, steps)
    return _ClosedForm(_product(moving, rate), steps)


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-14)


def _own(one: Leaf, others: Sequence[Leaf], rate: float, steps: int | None) -> _ClosedForm:
    """Follow a scheduler's own curve, times the factor that `others` then apply at each step.

    The factor does not compound, because this scheduler overwrites the rate at the next step.
    """
    gammas = [each.scheduler.gamma for each in others if isinstance(each.scheduler, ExponentialLR)]
    if len(gammas) < len(others):
        return _ClosedForm(None, steps)
    factor = math.prod(gammas)
    if not _close(one.curve.value(one.count) * factor, rate):
        return _ClosedForm(None, 1)
    node = kit.Shift(one.curve.node, -one.count) if one.count else one.curve.node
    if factor == 1:
        return _ClosedForm(node, steps, one.curve.floor)
    return _ClosedForm(kit.Combine("*", node, kit.Const(factor)), steps)


def _product(moving: Sequence[Leaf], rate: float) -> kit.Node | None:
    """Multiply the schedulers' gains, or return None if their fixed points differ."""
    fixed_point = moving[0].scheduler.fixed_point
    node: kit.Node = kit.Const(rate - fixed_point)
    for one in moving:
        if one.scheduler.fixed_point != fixed_point:
            return None
        if (gain := one.scheduler.gain(one.count)) is None:
            return None
        node = kit.Combine("*", node, gain)
    return kit.Combine("+", kit.Const(fixed_point), node) if fixed_point else node


_MAX_TABLED = 500_000
_MAX_PARTS = 2_000
# This many steps and parts are worked out even if they lie past the end of the run.
_SPARE_TABLED = 10_000
_SPARE_PARTS = 40


def nested_curve(running: Running, rate: float, run: int | None) -> kit.Curve:
    """Build the curve from the rate that the constructors left. `run` counts scheduler steps."""
    phases = PhaseRecorder(running, run)
    parts = _Parts()
    now = 0
    while True:
        acting = _effective(list(running.leaves(acting=True)))
        node, steps, floor = _closed_form(acting, rate)
        steps = _until_milestone(running, now, steps)
        needed = _needed(running, acting, now) if run is None else run
        is_cut_short = False
        if node is None:
            if run is None and not (steps or needed):
                raise kit.UnresolvedError("total_steps")
            reach = max(needed + 1 - now, _SPARE_TABLED - parts.tabled, 1)
            is_cut_short = steps is None or steps > reach
            steps = min(steps or reach, reach)
            phases.record(acting, now, steps)
            rate = parts.tabulate(running, now, rate, steps)
        else:
            phases.record(acting, now, steps)
            parts.add(now, node)
            if steps is None:
                curve = phases.curve(parts.node(), now, floor)
                break
            parts.may_go_negative |= rate < max(0, *(one.scheduler.fixed_point for one in acting))
            running.skip(steps - 1)
            rate = kit.value_at(node, steps - 1)
        now += steps
        if is_cut_short or (now > needed and len(parts.starts) > _SPARE_PARTS):
            parts.add(now, kit.Const(max(rate, 0.0)))
            curve = _held(phases.curve(parts.node(), now, None), now, run)
            break
        rate = running.step(rate)
    return curve.with_notes(
        parts.below_zero <= needed
        and "Together these schedulers make the rate negative. Here it is 0."
    )


def _until_milestone(running: Running, now: int, steps: int | None) -> int | None:
    """Shorten a stretch of `steps` to end at the next milestone. None stands for no end."""
    ahead = list(running.milestones())
    steps = min([*ahead, steps] if steps else ahead, default=None)
    return None if steps and now + steps > kit.MAX_STEP else steps


def _held(curve: kit.Curve, now: int, run: int | None) -> kit.Curve:
    """Mark a curve that was only worked out up to step `now`."""
    return curve.replace(missing_facts=("total_steps",) if run is None else ()).with_notes(
        "Together these schedulers have no closed form. They are followed for "
        f"{now:,} of their steps, and here the rate is held after that."
    )


def _needed(running: Running, acting: Sequence[Leaf], now: int) -> int:
    """Guess the length of a run from the last step that the schedulers plan for."""
    ends = [now + one.remaining for one in acting if one.remaining is not None]
    return max([*ends, *(now + steps for steps in running.milestones())], default=0)


class _Parts:
    """The parts of the curve that are known so far, each with the step at which it starts."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.nodes: list[kit.Node] = []
        self.tabled = 0
        self.may_go_negative = False
        self.below_zero = math.inf
        """The first tabled step with a negative rate."""

    def add(self, start: int, node: kit.Node) -> None:
        if len(self.starts) >= _MAX_PARTS:
            raise _too_long(f"{_MAX_PARTS:,} changes of course")
        self.starts.append(start)
        self.nodes.append(node.after(start))

    def tabulate(self, running: Running, start: int, rate: float, steps: int) -> float:
        """Take `steps` as torch does, add their rates as a table, and return the last one."""
        self.tabled += steps
        if self.tabled > _MAX_TABLED:
            raise _too_long(f"{_MAX_TABLED:,} steps")
        rates = [rate, *(rate := running.step(rate) for _ in range(steps - 1))]
        if not math.isfinite(rate) or max(rates) > 1e30:
            raise OverflowError
        if min(rates) < 0:
            first = next(step for step, value in enumerate(rates, start) if value < 0)
            self.below_zero = min(self.below_zero, first)
            self.may_go_negative = True
        self.add(start, kit.Table(tuple(rates)))
        return rate

    def node(self) -> kit.Node:
        node = (
            kit.Chain(tuple(self.starts), tuple(self.nodes)) if self.starts[1:] else self.nodes[0]
        )
        return kit.Combine("max", node, kit.Const(0.0)) if self.may_go_negative else node


def _too_long(limit: str) -> kit.ScheduleError:
    return kit.ScheduleError(
        f"Together these schedulers have no closed form, and are followed for at most {limit}. "
        "Use SequentialLR or eta_min=0, or record them with lrplan.adapters.torch.capture."
    )
