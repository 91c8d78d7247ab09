"""optax's schedules."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Code, Proposal, call, child, offer
from lrplan.core._nodes import Ramp
from lrplan.core._shapes import COSINE, EXPONENTIAL, Polynomial


def proposals(o: Outline) -> Iterator[Proposal]:
    """The ready-made schedules, then one schedule for each segment."""
    rise = {"init_value": o.start, "peak_value": o.peak, "warmup_steps": o.warmup}
    if o.warmup:
        yield offer("warmup_constant_schedule", **rise)
        yield offer("warmup_cosine_decay_schedule", **rise, decay_steps=o.end, end_value=o.floor)
    scales = {str(b - o.warmup): ratio(y, x) for (_, x), (b, y) in pairwise(o.levels.items())}
    stairs = {"transition_steps": o.every, "decay_rate": o.factor, "staircase": True}
    smooth = {"transition_steps": o.length, "decay_rate": o.fall}
    decay = {"init_value": o.peak, "end_value": o.bound or None}
    for main in (
        child("constant_schedule", value=o.peak),
        child("exponential_decay", **decay, **stairs) if len(scales) > 3 else None,
        child("piecewise_constant_schedule", init_value=o.peak, boundaries_and_scales=scales),
        child("exponential_decay", **decay, **smooth),
    ):
        if main:
            yield _joined({0: _part(Ramp(o.start, o.peak, o.warmup)), o.warmup: main})
    yield _joined({start: _part(ramp) for start, ramp in o.segments})


def _part(ramp: Ramp) -> dict[str, Any]:
    first, last, steps = ramp.start, ramp.end, int(ramp.length)
    line = {"init_value": first, "end_value": last, "transition_steps": steps}
    if first == last:
        return child("constant_schedule", value=first)
    if isinstance(ramp.shape, Polynomial):
        return child("polynomial_schedule", **line, power=ramp.shape.power)
    if first and ramp.shape == COSINE:
        alpha = ratio(last, first)
        return child("cosine_decay_schedule", init_value=first, decay_steps=steps, alpha=alpha)
    if ramp.shape == EXPONENTIAL:
        return child("exponential_decay", **line, decay_rate=ratio(last, first))
    return child("linear_schedule", **line)


def _joined(parts: dict[int, dict[str, Any]]) -> Proposal:
    if len(parts) == 1:
        return offer(parts[0]["name"], **parts[0]["params"])
    return offer("join_schedules", schedules=[*parts.values()], boundaries=[*parts][1:])


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    return f"import optax\n\nschedule = {_call(name, params)}\n"


def _call(name: str, params: dict[str, Any]) -> Code:
    options = dict(params)
    if "schedules" in options:
        options["schedules"] = [_call(c["name"], c["params"]) for c in options["schedules"]]
    if scales := options.get("boundaries_and_scales"):
        options["boundaries_and_scales"] = {int(step): scale for step, scale in scales.items()}
    return call(f"optax.schedules.{name}", **options)
