"""Recording the rates of a live torch scheduler, by stepping it and then putting it back.

Stepping a copy would not do. `copy.deepcopy` copies the model through the optimizer, and shares
each function with the original, along with whatever state the function closes over.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lrplan.adapters.torch._snapshot import Snapshot
from lrplan.core import MAX_ITEMS, Schedule, ScheduleError, bad_value, brief, count, table
from lrplan.scheduler import BaseScheduler

_MOST_ITEMS = 10_000
"""A longer list or dict is taken for a data set, which would be slow to save."""


def capture(scheduler: LRScheduler, total: int, *, group: int | str | None = None) -> Schedule:
    """Record the next `total` rates of any torch scheduler, as a table.

    Step 0 is the next update: the rate that is in the optimizer now. The scheduler, its optimizer
    and the variables of its functions are left as they were.

    Args:
        scheduler: Any `LRScheduler` that needs no metric.
        total: How many rates to record, one for each call of `step()`.
        group: The index or `"name"` of a parameter group. The default is the one with the highest
            initial rate, if the others keep their ratio to it.

    >>> import torch
    >>> from lrplan.adapters.torch import capture
    >>> optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1.0)
    >>> capture(torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.5**n), 3)
    table([1, 0.5, 0.25])
    """
    _check_arguments(scheduler, total := count("total", total))
    groups = scheduler.optimizer.param_groups
    initial = [float(entry.get("initial_lr", entry["lr"])) for entry in groups]
    chosen = initial.index(max(initial)) if group is None else _group_index(groups, group)
    ratios = [rate / max(initial) if max(initial) else 1.0 for rate in initial]

    def record() -> list[float]:
        values = []
        with _SchedulerSnapshot(scheduler), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch would warn that the optimizer has not stepped.
            for rates in _step_through(scheduler, total):
                if group is None:
                    _check_ratios(rates, ratios, chosen)
                values.append(rates[chosen])
        return values

    # State that the snapshot has missed shows as other rates in a second run.
    if (schedule := table(record())) != table(record()):
        raise ScheduleError(
            "The scheduler gave other rates when it was run again. It depends on a clock, or on "
            "state that capture cannot put back, such as an attribute of a class, which has now "
            "moved on. Keep that state in an attribute of the scheduler."
        )
    return schedule


def _check_arguments(scheduler: Any, total: int) -> None:
    if isinstance(scheduler, ReduceLROnPlateau):
        raise ScheduleError(
            "ReduceLROnPlateau follows a metric, so it has no rates to capture. "
            'Use lrplan.dialect("torch.ReduceLROnPlateau", ...).'
        )
    if not isinstance(scheduler, LRScheduler):
        raise bad_value(
            "scheduler",
            scheduler,
            "is not a torch LRScheduler. If Accelerate has wrapped one, pass its .scheduler.",
        )
    if total > MAX_ITEMS:
        raise bad_value(
            "total",
            total,
            f"is over the limit of {MAX_ITEMS:,} rates. "
            'lrplan.dialect("torch....") builds the stock schedulers at any length.',
        )


def _group_index(groups: Sequence[Mapping[str, Any]], group: int | str) -> int:
    names = [entry.get("name") for entry in groups]
    if isinstance(group, str) and group in names:
        return names.index(group)
    if isinstance(group, int) and -len(groups) <= group < len(groups):
        return group
    raise bad_value(
        "group",
        group,
        f'is no parameter group. Give an index below {len(groups)}, or a group\'s "name".',
    )


def _step_through(scheduler: LRScheduler, total: int) -> Iterator[list[float]]:
    """Yield every group's rate at each of the next `total` updates."""
    # Our own `step` would wait while Accelerate accumulates gradients, or after a skipped update.
    advance = scheduler._advance if isinstance(scheduler, BaseScheduler) else scheduler.step
    for step in range(total):
        try:
            if step:
                advance()
            rates = [float(entry["lr"]) for entry in scheduler.optimizer.param_groups]
        except Exception as error:
            raise ScheduleError(
                f"The scheduler fails on step {step} with {error!r}. "
                f"If it ends there, use total={step}."
            ) from error
        yield rates


def _check_ratios(rates: Sequence[float], ratios: Sequence[float], chosen: int) -> None:
    """Refuse a group that is off its ratio by more than float32's rounding."""
    for index, (rate, ratio) in enumerate(zip(rates, ratios, strict=True)):
        if not math.isclose(rate, rates[chosen] * ratio, rel_tol=1e-4, abs_tol=1e-15):
            raise ScheduleError(
                f"Group {index} does not keep its ratio to group {chosen}, so no one table gives "
                "both. Capture each with group=..., and give Scheduler the list."
            )


class _SchedulerSnapshot(Snapshot):
    """Saves the variables of a scheduler's functions too, but no weights.

    It saves the attributes of any object that the scheduler or a function holds. It goes no
    further, since such an object is often the trainer, which leads to the rest of the program.
    """

    def __init__(self, scheduler: LRScheduler) -> None:
        self._objects: list[object] = []
        self._refuses_iterators = True
        super().__init__([scheduler])
        for held in list(self._objects):
            self._refuses_iterators = callable(held)  # A trainer's iterator yields its data.
            self._save_deeply(vars(held))

    def _save(self, value: Any) -> Iterable[object] | None:
        if isinstance(value, FunctionType):
            scope = value.__globals__
            used = {name: scope[name] for name in value.__code__.co_names if name in scope}
            self._on_restore(scope.update, used)
            # A function from another module would lead on into that library's own state.
            local = [
                each
                for each in used.values()
                if not isinstance(each, FunctionType) or each.__globals__ is scope
            ]
            defaults = value.__defaults__, value.__kwdefaults__
            return [value.__closure__, *local, *defaults, vars(value)]
        if isinstance(value, CellType):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                self._on_restore(setattr, value, "cell_contents", value.cell_contents)
                return [value.cell_contents]
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, (list, tuple, dict)) and len(value) > _MOST_ITEMS:
            return ()
        if (parts := super()._save(value)) is not None:
            return parts
        if hasattr(value, "__dict__") and not isinstance(value, ModuleType):
            self._objects.append(value)
        elif isinstance(value, Iterator) and self._refuses_iterators:
            raise ScheduleError(
                f"The scheduler holds {brief(value)}, which could not be rewound after stepping. "
                "Compute the rate from the step, or pass the rates to lrplan.table."
            )
        return None

    def _save_tensor(self, tensor: Tensor) -> Iterable[object]:
        """Save a single number, such as a rate or a counter."""
        skipped = isinstance(tensor, (nn.Parameter, nn.UninitializedBuffer)) or tensor.numel() > 1
        return () if skipped else super()._save_tensor(tensor)
