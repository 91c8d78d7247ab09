"""Levanter: its optimizers' schedule, and its configs."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

from lrplan.configs import Config
from lrplan.libraries import kit


def _steps(length: float, whole: int) -> int:
    """Lengths up to and including 1 are shares."""
    return int(length * whole if length <= 1 else length)


@kit.register("levanter.schedule")
def schedule(
    span: kit.Span,
    *,
    learning_rate: kit.Rate = 6e-4,
    lr_schedule: Annotated[str, kit.one_of("cosine", "linear", "constant")] = "cosine",
    min_lr_ratio: kit.Rate = 0.1,
    warmup: kit.Rate = 0.01,
    decay: kit.Rate | None = None,
    rewarmup: kit.Rate = 0.0,
    cycles: Any = None,
) -> kit.Curve:
    """In each cycle a warm-up, a hold if `decay` leaves room, and a decay."""
    total, lr = span.step(span.end), learning_rate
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
        rise, shape = (
            kit.Ramp(floor if start else 0.0, lr, rising),
            kit.SHAPES.get(lr_schedule, kit.LINEAR),
        )
        cycle = kit.trapezoid(lr, rise, rising, end - start - falling, falling, floor, shape)
        pieces.append(
            (kit.CYCLES if start else None, end if end < total else None, cycle.after(start))
        )
    return kit.join_phases(*pieces, peak=lr, floor=floor)


def _matches(tree: Mapping[str, Any]) -> bool:
    own = ("mp", "num_train_steps", "per_device_parallelism", "model_axis_size", "tracker")
    return kit.has_keys(tree, "trainer", *own) and isinstance(tree.get("optimizer"), Mapping)


def _read(config: Config) -> kit.Schedule:
    options = kit.read_options(config, kit.options_of("levanter.schedule"), "optimizer")
    if options.get("lr_schedule") in ("inv", "inv_sqrt") or isinstance(
        options.get("lr_schedule"), Mapping
    ):
        raise kit.UnreadableError(
            "Levanter's inverse and custom schedules are not drawn.", key="lr_schedule"
        )
    steps = kit.read_or_default(config, "trainer.num_train_steps", 400_000, config.facts.length)
    return kit.dialect("levanter.schedule", **options).over(steps)


TRAINER = kit.Trainer(
    "levanter",
    _read,
    refuses={
        "optimizer.cooldown": "adds a last decay",
        **dict.fromkeys(("optimizer.cycle_length", "optimizer.haps"), "cuts the run into cycles"),
    },
    matches=_matches,
    refines=("transformers",),
)
