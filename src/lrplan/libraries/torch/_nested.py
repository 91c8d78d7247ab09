"""The children of `SequentialLR` and `ChainedScheduler`, written as `{"name", "params"}`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from lrplan.libraries import kit
from lrplan.libraries.torch._annealing import SWALR, CosineAnnealingLR, CosineAnnealingWarmRestarts
from lrplan.libraries.torch._base import LRScheduler
from lrplan.libraries.torch._cyclic import CyclicLR, OneCycleLR
from lrplan.libraries.torch._factors import (
    ConstantLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from lrplan.libraries.torch._stepping import Chained, Leaf, Running, Sequential

_MAX_CHILDREN = 200
TAKE_CODE = ("LambdaLR", "MultiplicativeLR")


def needs_code(name: str) -> kit.ScheduleError:
    """Return the error for a scheduler that takes a function, such as `LambdaLR`."""
    return kit.ScheduleError(
        f"{name} takes a function, which a schedule cannot hold. "
        "Build it in torch, and pass it to lrplan.adapters.torch.capture."
    )


def require_fresh_start(name: str, value: Any) -> int:
    """Accept the `last_epoch` of a run that starts at its beginning."""
    message = f"{name}={kit.brief(value)} resumes a run. Leave it out: the curve starts at step 0."
    kit.require(kit.nested_data(name, value) == -1, message, key=name)
    return -1


def _child(label: str, value: Any) -> kit.Options:
    if not (isinstance(value, Mapping) and "name" in value and set(value) <= {"name", "params"}):
        raise kit.bad_value(label, value, 'is no scheduler. Write {"name": ..., "params": {...}}.')
    name = str(value["name"]).rpartition(".")[2]
    given = value.get("params") or {}
    if name in TAKE_CODE:
        raise needs_code(name)
    kit.require(name != "ReduceLROnPlateau", f"torch cannot nest {name}. Use it alone.")
    if name not in CLASSES:
        raise kit.ScheduleError(f"{label} names {kit.brief(name)}. ", kit.suggest(name, CLASSES))
    if not isinstance(given, Mapping):
        raise kit.ScheduleError(
            f"{label} has params={kit.brief(given)}. Give a mapping of options."
        )
    require_fresh_start("last_epoch", given.get("last_epoch", -1))
    options = {key: given[key] for key in given if key not in ("last_epoch", "verbose")}
    parameters = _PARAMETERS[name]
    bound = parameters.bind((), options).items()
    changed = kit.Options(pair for pair in bound if pair not in parameters.defaults.items())
    return kit.Options([("name", name), ("params", changed)])


def _children(name: str, value: Any) -> tuple[kit.Options, ...]:
    children: tuple[kit.Options, ...] = kit.list_of(_child, most=_MAX_CHILDREN)(
        name, kit.nested_data(name, value)
    )
    kit.require(children, f"{name} is empty. List at least one scheduler.", key=name)
    return children


@dataclass(frozen=True)
class ChainedScheduler:
    """At every step, each scheduler acts on the rate that the one before it left."""

    schedulers: Annotated[Sequence[kit.Options], _children]


@dataclass(frozen=True)
class SequentialLR(ChainedScheduler):
    """Each scheduler from its milestone to the next, with its own count starting at 0."""

    milestones: Sequence[kit.Milestone]

    def __post_init__(self) -> None:
        wanted = len(self.schedulers) - 1
        message = f"milestones={kit.brief(list(self.milestones))} should have {wanted} entries."
        kit.require(len(self.milestones) == wanted, message, key="milestones")


CLASSES: dict[str, type[LRScheduler] | type[ChainedScheduler]] = {
    kind.__name__: kind
    for kind in (
        *(ConstantLR, LinearLR, ExponentialLR, PolynomialLR, StepLR, MultiStepLR),
        *(CosineAnnealingLR, CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR, SWALR),
        *(SequentialLR, ChainedScheduler),
    )
}
_PARAMETERS = {name: kit.Parameters(name, kind, skip=0) for name, kind in CLASSES.items()}


@dataclass
class _Group:
    """The optimizer's parameter group, which every constructor changes."""

    rate: float
    initial: float | None = None
    shared: dict[str, Any] = field(default_factory=dict)

    def build(self, built: LRScheduler | ChainedScheduler) -> Running:
        if isinstance(built, LRScheduler):
            return self._leaf(built)
        children = [self.build(CLASSES[c["name"]](**c["params"])) for c in built.schedulers]
        if not isinstance(built, SequentialLR):
            return Chained(children)
        running = Sequential(children, built.milestones)
        self.share_options(running)
        self.rate = running.construct(self.initial or 0.0)
        return running

    def _leaf(self, scheduler: LRScheduler) -> Leaf:
        if scheduler.own_rate is not None:
            self.rate = scheduler.own_rate
        if self.initial is None or isinstance(scheduler, OneCycleLR):
            self.initial = self.rate
        self.shared |= {name: getattr(scheduler, name) for name in scheduler.SHARED}
        self.rate = scheduler.construct(self.rate, self.initial)
        return Leaf(scheduler, self.initial)

    def share_options(self, running: Running) -> None:
        """Replace each scheduler's `SHARED` options with the last ones written to the group."""
        for one in running.leaves(acting=False):
            if found := {name: self.shared[name] for name in one.scheduler.SHARED}:
                one.adopt(replace(one.scheduler, **found))


def construct(built: ChainedScheduler, lr: float) -> tuple[Running, float]:
    """Run the constructors in torch's order. Return the container, and the rate that they leave."""
    group = _Group(lr)
    running = group.build(built)
    group.share_options(running)
    return running, group.rate
