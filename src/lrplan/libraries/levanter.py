"""Levanter: its optimizers' schedule, and its configs."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

from lrplan.configs import Config
from lrplan.libraries import kit

_SHAPES = ("cosine", "linear", "constant")


def _steps(length: float, whole: int) -> int:
    """Convert a length to steps. One of 1 or less is a share of `whole`."""
    return int(length * whole if length <= 1 else length)


@kit.register("levanter.schedule")
def schedule(
    span: kit.Span,
    *,
    learning_rate: kit.Rate = 6e-4,
    lr_schedule: Annotated[str, kit.one_of(*_SHAPES)] = "cosine",
    min_lr_ratio: kit.Rate = 0.1,
    warmup: kit.Rate = 0.01,
    decay: kit.Rate | None = None,
    rewarmup: kit.Rate = 0.0,
    cycles: Any = None,
) -> kit.Curve:
    """In each cycle a warm-up, a hold if `decay` leaves room, and a decay."""
    total = span.step(span.end)
    lr = learning_rate
    if isinstance(cycles, tuple):
        ends = list(kit.list_of(kit.count, most=1000)("cycles", cycles))
    else:
        number = min(kit.count("cycles", cycles or 1), 1000)
        ends = [int(total / number * i) for i in range(1, number)]
    floor = lr if lr_schedule == "constant" else lr * min_lr_ratio
    pieces: list[kit.Piece] = []
    for start, end in pairwise(sorted({0, *(end for end in ends if end < total), total})):
        rising = _steps(rewarmup if start else warmup, end - start)
        falling = end - start - rising if decay is None else _steps(decay, end - start)
        rise = kit.Ramp(floor if start else 0.0, lr, rising)
        shape = kit.SHAPES.get(lr_schedule, kit.LINEAR)
        cycle = kit.trapezoid(lr, rise, rising, end - start - falling, falling, floor, shape)
        pieces.append(
            (kit.CYCLES if start else None, end if end < total else None, cycle.after(start))
        )
    return kit.join_phases(*pieces, peak=lr, floor=floor)


def _matches(tree: Mapping[str, Any]) -> bool:
    own = ("mp", "num_train_steps", "per_device_parallelism", "model_axis_size", "tracker")
    optimizer = tree.get("optimizer")
    has_optimizer = isinstance(optimizer, Mapping) or str(optimizer).endswith(".yaml")
    return kit.has_keys(tree, "trainer", *own) and has_optimizer


def _read(config: Config) -> kit.Schedule:
    for key in ("optimizer", "trainer"):
        if isinstance(file := config.peek(key), str) and not config.expand(key):
            cause = f"{key} includes {kit.brief(file)}, which is not found. Put it by the config."
            raise kit.UnreadableError(cause, key=key)
    options = kit.read_options(config, kit.options_of("levanter.schedule"), "optimizer")
    if (name := options.get("lr_schedule", "cosine")) not in _SHAPES:
        lead = f"lr_schedule={kit.brief(name)} is not drawn. For {', '.join(_SHAPES)}, pass"
        raise kit.ask_to_set(lead, "optimizer.lr_schedule", "NAME", key="lr_schedule")
    if config.peek("optimizer.type") in ("namo", "namoD"):
        options["learning_rate"] = kit.read_or_default(config, "optimizer.learning_rate", 0.01)
    for key in ("warmup", "decay", "rewarmup"):
        if (amount := kit.rate(key, options.get(key, 0))) > 1 and amount % 1:
            message = f"Levanter refuses a {key} that is neither a share nor whole steps. Round it."
            config.report("refused", f"optimizer.{key}", message)
    steps = kit.read_or_default(config, "trainer.num_train_steps", 400_000, config.facts.length)
    if options.get("cycles", 1) == 1 and isinstance(steps, int):
        _cut_to_run(options, steps)
    return kit.dialect("levanter.schedule", **options).over(steps)


def _cut_to_run(options: dict[str, Any], total: int) -> None:
    """Cut the warm-up to the run, and the decay to the steps that follow the warm-up."""
    warmup = _steps(kit.rate("warmup", options.get("warmup", 0.01)), total)
    if warmup > total:
        options["warmup"] = total
    if warmup + _steps(kit.rate("decay", options.get("decay", 0)), total) > total:
        options.pop("decay", None)


TRAINER = kit.Trainer(
    "levanter",
    _read,
    checked_against="marin-levanter 0.2.227.dev40316220070",
    ignores=r"^trainer\.model_averaging\.|\.(preconditioner_lr|scion_to_signum_lr)$",
    refuses={
        "optimizer.cooldown": "adds a last decay",
        "optimizer.stable": "holds the peak in older releases",
        **dict.fromkeys(("optimizer.cycle_length", "optimizer.haps"), "cuts the run into cycles"),
    },
    matches=_matches,
    refines=("transformers",),
)
