"""Noticing the schedulers that a job builds, and the calls that it makes to them."""

from __future__ import annotations

import re
import weakref
from functools import partial
from typing import Any, Callable, Dict, List, NamedTuple

from ._patching import around, around_when_imported

Groups = List[Dict[str, Any]]

_BASE_CLASSES = {
    "torch.optim.lr_scheduler": ("LRScheduler", "_LRScheduler", "SequentialLR", "ChainedScheduler"),
    "timm.scheduler.scheduler": ("Scheduler",),
    "fairseq.optim.lr_scheduler.fairseq_lr_scheduler": ("FairseqLRScheduler",),
    "deepspeed.runtime.lr_schedules": ("WarmupLR", "WarmupCosineLR", "OneCycle", "LRRangeTest"),
}
"""A rate that any other class sets is seen too, and counts as set by hand."""
_METHODS = ("step", "step_update", "step_begin_epoch")
_LENGTHS = (
    *("total", "total_steps", "num_training_steps", "total_num_steps", "T_max", "t_initial"),
    "step_size",  # A run surely lasts until its first drop.
)


class MethodCall(NamedTuple):
    """A call that the job made to a method of a scheduler."""

    scheduler: Any
    method: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    @property
    def count_given(self) -> Any:
        """The first argument, by which a job tells a scheduler its epoch or its update."""
        return self.args[0] if self.args else next(iter(self.keywords.values()), None)


class SchedulerWatcher:
    """Passes the job's own calls to a listener, and not those that schedulers make to each other.

    Args:
        listener: Gets each call and a function that makes it, and must return the call's result.
    """

    def __init__(self, listener: Callable[[MethodCall, Callable[[], Any]], Any]) -> None:
        self._listener = listener
        self._built: list[weakref.ref[Any]] = []
        self._watched: set[type] = set()
        self._in_call = False
        self._is_compiling: Callable[[], bool] = bool

    def watch(self, torch: Any) -> None:
        """Begin, once torch has been imported."""
        self._is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        for module, names in _BASE_CLASSES.items():
            for name in names:
                around_when_imported(f"{module}:{name}.__init__", self._build)

    def schedulers_of(self, groups: Groups) -> list[Any]:
        """Return the schedulers of some groups, without those that are parts of another."""
        ours = {id(group) for group in groups}
        alive = [each for each in (ref() for ref in self._built) if each is not None]
        found = [each for each in alive if ours & {*map(id, groups_of(each))}]
        parts = set()
        for value in (value for each in found for value in vars(each).values()):
            parts |= {*map(id, value)} if isinstance(value, (list, tuple)) else {id(value)}
        return [each for each in found if id(each) not in parts]

    def _build(self, build: Callable[..., None], scheduler: Any, *args: Any, **more: Any) -> None:
        self._built = [ref for ref in self._built if ref() is not None and ref() is not scheduler]
        self._built.append(weakref.ref(scheduler))
        kind = type(scheduler)
        if kind not in self._watched:
            self._watched.add(kind)
            for name in filter(partial(hasattr, kind), _METHODS):
                around(kind, name, partial(self._call, name))
        self._without_listener(build, scheduler, *args, **more)

    def _call(self, name: str, method: Any, scheduler: Any, /, *args: Any, **more: Any) -> Any:
        # Compiled code that counted calls would be compiled again for each.
        if self._is_compiling() or self._in_call:
            return method(scheduler, *args, **more)
        make = partial(self._without_listener, method, scheduler, *args, **more)
        return self._listener(MethodCall(scheduler, name, args, more), make)

    def _without_listener(self, function: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
        was_in_call = self._in_call
        self._in_call = True
        try:
            return function(*args, **more)
        finally:
            self._in_call = was_in_call


def groups_of(scheduler: Any) -> Groups:
    """Return the groups that a scheduler sets."""
    attributes = vars(scheduler)
    optimizers = attributes.get("optimizers", [attributes.get("optimizer")])
    return [group for each in optimizers for group in getattr(each, "param_groups", ())]


def name_of(scheduler: Any) -> str:
    """Name a scheduler with what it is made of, as in "SequentialLR(LinearLR, StepLR)"."""
    parts = [*map(name_of, vars(scheduler).get("_schedulers", ()))]
    for function in vars(scheduler).get("lr_lambdas", ())[:1]:
        name = getattr(getattr(function, "func", function), "__name__", "<")
        parts += [] if "<" in name else [re.sub("^_get_|_lr_lambda$", "", name)]
    return type(scheduler).__name__ + (f"({', '.join(parts)})" if parts else "")


def planned_steps(scheduler: Any) -> int | None:
    """Return the number of steps that a scheduler's options plan for, if they state one."""
    options = dict(vars(scheduler))
    if milestones := options.get("_milestones"):
        last_part = planned_steps(options["_schedulers"][-1])
        return last_part and int(milestones[-1]) + last_part
    for function in options.get("lr_lambdas", ())[:1]:
        options.update(getattr(function, "keywords", {}))
    options["total"] = getattr(getattr(scheduler, "schedule", None), "total", None)
    if "power" in options or options.get("end_factor", 0) < options.get("start_factor", 0):
        options.setdefault("total_steps", options.get("total_iters"))  # Elsewhere it is a warm-up.
    if drops := options.get("milestones"):
        options.setdefault("total_steps", max(drops))
    return next((options[name] for name in _LENGTHS if type(options.get(name)) is int), None)


def moving_methods(scheduler: Any) -> list[str]:
    """Return the methods that move a scheduler on. timm's and fairseq's have several."""
    if hasattr(scheduler, "t_in_epochs"):
        return ["step" if scheduler.t_in_epochs else "step_update"]
    if hasattr(scheduler, "step_begin_epoch"):
        # Its base class has all three, and they do nothing there.
        originals = {name: getattr(scheduler, name).__qualname__ for name in _METHODS}
        return [name for name in _METHODS if not originals[name].startswith("FairseqLRScheduler.")]
    return ["step"]


def position_of(scheduler: Any) -> int | None:
    """Return how many steps a scheduler has made in its run, if it counts them."""
    attributes = vars(scheduler)
    count: int | None = attributes.get("last_epoch", attributes.get("last_batch_iteration"))
    return count
