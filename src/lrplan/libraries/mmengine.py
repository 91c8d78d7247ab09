"""MMEngine: its list of schedulers, each of which changes the current rate, and its configs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit

_OPTIONS: dict[Any, dict[str, Any]] = {
    "LinearLR": {"start_factor": 1 / 3, "end_factor": 1.0},
    "ConstantLR": {"factor": 1 / 3},
    "StepLR": {"step_size": None, "gamma": 0.1},
    "MultiStepLR": {"milestones": None, "gamma": 0.1},
    "ExponentialLR": {"gamma": None},
    "PolyLR": {"eta_min": 0.0, "power": 1.0},
    "CosineAnnealingLR": {"T_max": 0, "eta_min": 0.0, "eta_min_ratio": 0.0},
}
"""Each type's own options, with their defaults."""
_SHARED = ("type", "begin", "end", "by_epoch", "convert_to_iter_based", "verbose", "_scope_")
_LONGEST_OVERLAP = 200_000
_HOOK = "ParamSchedulerHook"
_RATE_HOOK = re.compile(r"ParamScheduler|L[Rr](?![a-z])|LearningRate")
_REFUSED: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "convert_to_iter_based with by_epoch=False. Remove one.": lambda entry: (
        entry.get("convert_to_iter_based") and entry.get("by_epoch") is False
    ),
    "eta_min beside eta_min_ratio. Remove one.": lambda entry: (
        "eta_min" in entry and "eta_min_ratio" in entry
    ),
    "a factor above 1. Raise lr instead.": lambda entry: any(
        kit.real(key, entry.get(key, 1)) > 1 for key in ("factor", "start_factor", "end_factor")
    ),
}


@dataclass(frozen=True)
class _Part:
    """A scheduler, which multiplies the rate's height above `floor` by `factor(k) / factor(k - 1)`.

    `k` counts its own steps from 0. It acts from step `start` to before step `stop`, at every
    `stride`-th one.
    """

    factor: str
    floor: float
    start: int
    stop: int
    stride: int
    trough: float
    """The step at which a cosine turns to climb again."""

    def at(self, step: int) -> float:
        return kit.value_at(kit.Expression(self.factor), step) if step >= self.start else 1.0


def _factor(name: str, options: Mapping[str, Any], k: str, length: int, scale: int) -> str:
    """Write what a scheduler has multiplied the rate by, once it has taken the steps up to `k`."""
    o = options
    last = max(length - 1, 1)
    match name:
        case "LinearLR":
            return f"{o['start_factor']} + {o['end_factor'] - o['start_factor']} * {k} / {last}"
        case "ConstantLR":
            return f"{o['factor']} if {k} < {last} else 1"
        case "StepLR":
            return f"{o['gamma']} ** ({k} // {o['step_size'] * scale})"
        case "MultiStepLR":
            passed = " + ".join(f"({k} >= {at * scale})" for at in o["milestones"]) or "0"
            return f"{o['gamma']} ** ({passed})"
        case "ExponentialLR":
            return f"{o['gamma']} ** {k}"
        case "PolyLR":
            return f"(1 - {k} / {last}) ** {o['power']}"
    return f"0.5 + 0.5 * cos({math.pi} * {k} / {o['T_max'] * scale or length})"


def _part(span: kit.Span, lr: float, entry: Any, is_by_epoch: bool) -> _Part:
    name = entry.get("type") if isinstance(entry, Mapping) else entry
    if not isinstance(entry, Mapping) or name not in _OPTIONS:
        drawn = ", ".join(_OPTIONS)
        raise kit.ask_to_trace(f"The scheduler {kit.brief(name)} is not drawn. These are: {drawn}.")
    for key in entry:
        message = f"{name} has no option {kit.brief(key)}. Remove it."
        kit.require(key in _SHARED or key in _OPTIONS[name], message, key=key)
    given = {key: entry.get(key, default) for key, default in _OPTIONS[name].items()}
    options = {
        key: kit.list_of(kit.rate, most=50)(key, value)
        if key == "milestones"
        else kit.rate(key, value)
        for key, value in given.items()
    }
    by_epoch = kit.boolean("by_epoch", entry.get("by_epoch", True))
    converts = kit.boolean("convert_to_iter_based", entry.get("convert_to_iter_based", False))
    total = span.step(span.end)
    unit = 1  # The steps in one unit of `begin` and `end`.
    if by_epoch:  # A loop that counts iterations is one long epoch.
        unit = span.steps_per_epoch(math.ceil) if is_by_epoch or converts else total
    scale = unit if converts else 1
    stride = 1 if converts else unit
    begin = int(kit.rate("begin", entry.get("begin", 0)) * scale)
    end = int(kit.rate("end", entry["end"]) * scale) if "end" in entry else -(-total // stride)
    kit.require(begin < end, f"{name} ends before it begins. Raise end.", key="end")
    k = f"(min(step // {stride}, {end - 1}) - {begin})"
    floor = options.get("eta_min", 0) or lr * options.get("eta_min_ratio", 0)
    factor = _factor(str(name), options, k, end - begin, scale)
    trough = (begin + (options.get("T_max", 0) * scale or math.inf)) * stride
    return _Part(factor, floor, begin * stride, (end - 1) * stride + 1, stride, trough)


def _stepped(value: float, parts: list[_Part], step: int) -> float:
    """Apply the schedulers at one step. At an epoch's end, those that count iterations go first."""
    for part in sorted(parts, key=lambda part: step > 0 and part.stride > 1):
        if part.start <= step < part.stop and (before := part.at(step - 1)):
            value = part.floor + (value - part.floor) * part.at(step) / before
    return value


@kit.register("mmengine.param_scheduler")
def param_scheduler(
    span: kit.Span, *, lr: kit.Rate, schedulers: Any, by_epoch: bool = True
) -> kit.Curve:
    """A config's list of schedulers. `by_epoch` is that of the training loop."""
    entries = schedulers if isinstance(schedulers, tuple) else (schedulers,)
    kit.require(len(entries) <= 50, "schedulers is over the limit of 50 entries.")
    parts = [_part(span, lr, entry, by_epoch) for entry in entries]
    total = span.step(span.end)
    for part, other in permutations(parts, 2):
        if part.trough + part.stride < min(part.stop, other.stop, total):
            cause = "A cosine that runs past T_max beside another scheduler is not drawn."
            raise kit.ask_to_trace(cause, key="T_max")
    starts = sorted(edge for edge in _edges(parts) if edge < total)
    nodes: list[kit.Node] = []
    for start, stop in pairwise([*starts, total]):
        value = _stepped(kit.value_at(nodes[-1], start - 1) if nodes else lr, parts, start)
        acting = [
            part
            for part in parts
            if part.start <= start
            and (start // part.stride + 1) * part.stride < min(stop, part.stop)
        ]
        nodes.append(_between(value, acting, start, stop))
    return kit.sampled_curve(kit.Chain(tuple(starts), tuple(nodes)), total, starts)


def _edges(parts: list[_Part]) -> set[int]:
    """Return the steps at which the rate starts to follow another formula."""
    edges = {0, *(at for part in parts for at in (part.start, part.stop))}
    for part, other in permutations(parts, 2):
        # A floor and another scheduler do not commute, so each epoch that they share is an edge.
        if part.floor and part.stride > 1:
            first = -(-max(part.start, other.start) // part.stride) * part.stride
            edges.update(range(first, min(part.stop, other.stop), part.stride)[:10_000])
    return edges


def _between(value: float, parts: list[_Part], start: int, stop: int) -> kit.Node:
    """Build the rate from `value` at step `start` on, while the same schedulers act."""
    if len({part.floor for part in parts}) > 1:
        if stop - start > _LONGEST_OVERLAP:
            raise kit.ask_to_trace("Schedulers with different floors overlap for too many steps.")
        return _stepwise(value, parts, start, stop)
    floor = parts[0].floor if parts else 0.0
    height = (value - floor) / (math.prod(part.at(start) for part in parts) or 1)
    factors = "".join(f" * ({part.factor})" for part in parts)
    return kit.Expression(f"{floor} + {height}{factors}")


def _stepwise(value: float, parts: list[_Part], start: int, stop: int) -> kit.Node:
    parts = sorted(parts, key=lambda part: part.stride > 1)
    factors = [kit.scalar(kit.Expression(part.factor), float) for part in parts]
    values = [value]
    for step in range(start + 1, stop):
        for part, factor in zip(parts, factors, strict=True):
            value = part.floor + (value - part.floor) * factor(step) / (factor(step - 1) or 1)
        values.append(value)
    return kit.Table(tuple(values)).after(start)


def _matches(tree: Mapping[str, Any]) -> bool:
    return kit.has_keys(tree, "optim_wrapper", "optimizer") and bool(tree.get("train_cfg"))


def _read(config: Config) -> kit.Schedule:
    _refuse_hooks(config)
    if config.peek(limit := "train_dataloader.num_batch_per_epoch"):
        kit.limit_epoch(config, limit, kit.whole(limit, config.get(limit)))
    optimizer = config.peek("optim_wrapper.optimizer.type")
    lr = kit.optimizer_rate(config, "optim_wrapper.optimizer.lr", optimizer)
    if config.get("auto_scale_lr.enable", False):
        why = "auto_scale_lr scales the rate by the global batch size."
        size = kit.required_batch_size(config, why, "enable")
        lr *= size / kit.count("base_batch_size", config.get("auto_scale_lr.base_batch_size"))
    if config.get("optim_wrapper.accumulative_counts", 1) != 1:
        config.notes.append("The schedulers count iterations, several of which make one update.")
    listed = config.get("param_scheduler", [])
    entries = [
        _as_rate_scheduler(entry) for entry in (listed if isinstance(listed, list) else [listed])
    ]
    loop = str(config.peek("train_cfg.type"))
    key = kit.first_set(config, "train_cfg.max_epochs", "train_cfg.max_iters")
    if "IterBased" in loop or config.peek("train_cfg.by_epoch") is False:
        key = "train_cfg.max_iters"
    by_epoch = key.endswith("epochs")
    length = kit.count(key, config.get(key))
    schedulers = [entry for entry in entries if entry]
    _report_refusals(config, schedulers)
    schedule = kit.dialect(
        "mmengine.param_scheduler", lr=lr, schedulers=schedulers, by_epoch=by_epoch
    )
    return schedule.over(f"{length} epochs" if by_epoch else length)


def _refuse_hooks(config: Config) -> None:
    """Refuse a config in which MMEngine's own hook is not the only one that sets the rate."""
    hooks = config.peek("default_hooks")
    if isinstance(hooks, Mapping) and hooks.get("param_scheduler", {}) is None:
        cause = "default_hooks.param_scheduler is None, so no scheduler is ever stepped."
        raise kit.ask_to_trace(cause)
    key = "default_hooks.param_scheduler.type"
    if (name := _class_name(config.get(key, _HOOK))) != _HOOK:
        raise kit.ask_to_trace(f"The hook {kit.brief(name)} sets the rate by its own code.", key)
    custom = config.peek("custom_hooks")
    for index in range(len(custom) if isinstance(custom, list) else 0):
        name = _class_name(config.peek(f"custom_hooks.{index}.type"))
        if _RATE_HOOK.search(name):
            raise kit.ask_to_trace(f"The custom hook {kit.brief(name)} may set the rate.")


def _report_refusals(config: Config, schedulers: list[Any]) -> None:
    """Report what MMEngine refuses when it builds the loop and the schedulers."""
    if config.peek("train_cfg.type") and config.peek("train_cfg.by_epoch") is not None:
        message = "MMEngine refuses a train_cfg with both type and by_epoch. Remove one."
        config.report("refused", "train_cfg.by_epoch", message)
    for entry in schedulers:
        for what, is_refused in _REFUSED.items():
            if isinstance(entry, Mapping) and is_refused(entry):
                config.report("refused", "param_scheduler", f"MMEngine refuses {what}")


def _class_name(value: Any) -> str:
    return str(value).rpartition(".")[2]


def _as_rate_scheduler(entry: Any) -> Any:
    """Return an entry with its type as `...LR`, or None if it schedules something else."""
    if not isinstance(entry, Mapping):
        return entry
    name = _class_name(entry.get("type"))
    if name.endswith(("Momentum", "WeightDecay")) or entry.get("param_name", "lr") != "lr":
        return None
    options = {
        k: v for k, v in entry.items() if v is not None and k not in ("param_name", "_delete_")
    }
    return options | {"type": name.replace("ParamScheduler", "LR")}


TRAINER = kit.Trainer(
    "mmengine",
    _read,
    checked_against="MMEngine 0.10.7",
    ignores=r"^optim_wrapper\.paramwise_cfg",
    epoch=math.ceil,
    matches=_matches,
    script=kit.variables_if(_matches),
)
