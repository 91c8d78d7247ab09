"""`keras.optimizers.schedules`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Proposal, call, offer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every class. Only the cosine has a warm-up."""
    kind = partial(offer, initial_learning_rate=o.peak, decay_steps=o.length)
    warmup = {"initial_learning_rate": o.start, "warmup_target": o.peak, "warmup_steps": o.warmup}
    stairs = replace(o, warmup=0).levels
    if len(stairs) > 4:
        yield kind("ExponentialDecay", decay_steps=o.every, decay_rate=o.factor, staircase=True)
    if len(stairs) > 1 and not (o.warmup and o.value(0) != o.value(1)):
        boundaries = [step - 1 for step in stairs][1:]  # A boundary still has the old value.
        yield offer("PiecewiseConstantDecay", boundaries=boundaries, values=[*stairs.values()])
    yield kind("CosineDecay", alpha=ratio(o.floor, o.peak), **(warmup if o.warmup else {}))
    yield kind("PolynomialDecay", end_learning_rate=o.floor, power=o.power)
    yield kind("ExponentialDecay", decay_rate=o.fall)
    yield offer(
        "CosineDecayRestarts",
        initial_learning_rate=o.peak,
        first_decay_steps=o.cycles.first,
        t_mul=o.cycles.growth,
        m_mul=ratio(o.cycles.shrink * o.peak - o.cycles.low, o.peak - o.cycles.low),
        alpha=ratio(o.cycles.low, o.peak),
    )


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    return f"import keras\n\nschedule = {call(f'keras.optimizers.schedules.{name}', **params)}\n"
