"""The curve of nested schedulers: one true step at each event, and a formula or a table between."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lrplan.libraries import kit
from lrplan.libraries.torch._factors import ExponentialLR, StepLR
from lrplan.libraries.torch._phases import PhaseRecorder
from lrplan.libraries.torch._stepping import Leaf, Running


class _ClosedForm(NamedTuple):
    """A node on a clock that starts now, how many steps it holds for, and where it settles."""

    node: kit.Node | None
    steps: int | None
    floor: float | None = None


def _effective(acting: Sequence[Leaf]) -> Sequence[Leaf]:
    """Leave out the schedulers whose work a later one overwrites."""
    setters = (i for i, one in enumerate(acting) if one.scheduler.sets(one.count))
    return acting[max(setters, default=0) :]


def _closed_form(acting: Sequence[Leaf], rate: float) -> _ClosedForm:
    """Continue from `rate`, which the `_effective` schedulers have just left in the optimizer."""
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
        gammas = [one.scheduler.gamma for one in others if isinstance(one.scheduler, ExponentialLR)]
        return _own(first, math.prod(gammas), rate, steps, len(gammas) == len(others))
    if not others and _close(first.curve.value(first.count), rate):
        steps = min((wait for one, wait in waits if one is not first), default=None)
        return _own(first, 1.0, rate, steps, True)
    return _ClosedForm(_product(moving, rate), steps)


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-14)


def _own(one: Leaf, factor: float, rate: float, steps: int | None, closed: bool) -> _ClosedForm:
    """Follow a scheduler's own curve. A factor that others apply is forgotten at the next step."""
    if not closed:
        return _ClosedForm(None, steps)
    if not _close(one.curve.value(one.count) * factor, rate):
        return _ClosedForm(None, 1)
    node = kit.Shift(one.curve.node, -one.count) if one.count else one.curve.node
    if factor == 1:
        return _ClosedForm(node, steps, one.curve.floor)
    return _ClosedForm(kit.Combine("*", node, kit.Const(factor)), steps)


def _product(moving: Sequence[Leaf], rate: float) -> kit.Node | None:
    """Multiply the ratios up, which takes one fixed point for all."""
    fixed_point = moving[0].scheduler.fixed_point
    node: kit.Node = kit.Const(rate - fixed_point)
    for one in moving:
        if (
            one.scheduler.fixed_point != fixed_point
            or (gain := one.scheduler.gain(one.count)) is None
        ):
            return None
        node = kit.Combine("*", node, gain)
    return kit.Combine("+", kit.Const(fixed_point), node) if fixed_point else node


_MAX_TABLED, _MAX_PARTS = 500_000, 2_000
_SPARE_TABLED, _SPARE_PARTS = 10_000, 40
"""How much is worked out even past the end of the run."""


def nested_curve(running: Running, rate: float, run: int | None) -> kit.Curve:
    """Build the curve from the rate that the constructors left. `run` counts scheduler steps."""
    phases, parts = PhaseRecorder(running, run), _Parts()
    now, floor, held = 0, None, False
    while True:
        acting = _effective(list(running.leaves(acting=True)))
        node, steps, floor = _closed_form(acting, rate)
        ahead = list(running.milestones())
        steps = min([*ahead, steps] if steps else ahead, default=None)
        steps = None if steps and now + steps > kit.MAX_STEP else steps
        needed = _needed(acting, now, ahead) if run is None else run
        if node is None:
            reach = max(needed + 1 - now, _SPARE_TABLED - parts.tabled, 1)
            if run is None and not (steps or needed):
                raise kit.UnresolvedError("total_steps")
            held, steps = steps is None or steps > reach, min(steps or reach, reach)
        phases.record(acting, now, steps)
        if node is None:
            rate = parts.tabulate(running, now, rate, steps or 1)
        else:
            parts.add(now, node)
        if steps is None:
            break
        if node is not None:
            parts.may_go_negative |= rate < 0 or rate < max(
                one.scheduler.fixed_point for one in acting
            )
            running.skip(steps - 1)
            rate = kit.value_at(node, steps - 1)
        now += steps
        if held := held or (now > needed and len(parts.starts) > _SPARE_PARTS):
            parts.add(now, kit.Const(max(rate, 0.0)))
            break
        rate = running.step(rate)
    curve = phases.curve(parts.node(), now, floor=None if held else floor)
    return curve.replace(missing_facts=("total_steps",) if held and run is None else ()).with_notes(
        held
        and "Together these schedulers have no closed form. They are followed for "
        f"{now:,} of their steps, and here the rate is held after that.",
        parts.below_zero <= needed
        and "Together these schedulers make the rate negative. Here it is 0.",
    )


def _needed(acting: Sequence[Leaf], now: int, ahead: Sequence[int]) -> int:
    """Guess the length of a run from the last step that the schedulers plan for."""
    ends = [now + one.remaining for one in acting if one.remaining is not None]
    return max([*ends, *(now + steps for steps in ahead)], default=0)


class _Parts:
    """The nodes so far, each from its start on."""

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
        """Step as torch does, and give the last rate."""
        self.tabled += steps
        if self.tabled > _MAX_TABLED:
            raise _too_long(f"{_MAX_TABLED:,} steps")
        rates = [rate, *(rate := running.step(rate) for _ in range(steps - 1))]
        if not math.isfinite(rate) or max(rates) > 1e30:
            raise OverflowError
        if min(rates) < 0:
            first = next(step for step, value in enumerate(rates, start) if value < 0)
            self.below_zero, self.may_go_negative = min(self.below_zero, first), True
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
