"""Converting a schedule to optax's schedules."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose optax's ready-made schedules, and then a join of one schedule for each segment."""
    rise = {"init_value": curve.start, "peak_value": curve.peak, "warmup_steps": curve.warmup}
    if curve.warmup:
        yield kit.propose("warmup_constant_schedule", **rise)
        yield kit.propose(
            "warmup_cosine_decay_schedule",
            **rise,
            decay_steps=curve.decay_end,
            end_value=curve.floor,
        )
    scales = {
        str(b - curve.warmup): kit.ratio(y, x) for (_, x), (b, y) in pairwise(curve.levels.items())
    }
    stairs = {"transition_steps": curve.every, "decay_rate": curve.step_factor, "staircase": True}
    smooth = {"transition_steps": curve.decay_steps, "decay_rate": curve.total_factor}
    decay = {"init_value": curve.peak, "end_value": curve.lower_bound or None}
    mains = [kit.nested_scheduler("constant_schedule", value=curve.peak)]
    if len(scales) > 3:
        mains.append(kit.nested_scheduler("exponential_decay", **decay, **stairs))
    mains += [
        kit.nested_scheduler(
            "piecewise_constant_schedule", init_value=curve.peak, boundaries_and_scales=scales
        ),
        kit.nested_scheduler("exponential_decay", **decay, **smooth),
    ]
    warmup = _part(kit.Ramp(curve.start, curve.peak, curve.warmup))
    for main in mains:
        yield _joined({0: warmup, curve.warmup: main})
    yield _joined({start: _part(ramp) for start, ramp in curve.segments})


def _part(ramp: kit.Ramp) -> dict[str, Any]:
    first, last = ramp.start, ramp.end
    steps = int(ramp.length)
    line = {"init_value": first, "end_value": last, "transition_steps": steps}
    if first == last:
        return kit.nested_scheduler("constant_schedule", value=first)
    if isinstance(ramp.shape, kit.Polynomial):
        return kit.nested_scheduler("polynomial_schedule", **line, power=ramp.shape.power)
    if first and ramp.shape == kit.COSINE:
        alpha = kit.ratio(last, first)
        return kit.nested_scheduler(
            "cosine_decay_schedule", init_value=first, decay_steps=steps, alpha=alpha
        )
    if ramp.shape == kit.EXPONENTIAL:
        return kit.nested_scheduler("exponential_decay", **line, decay_rate=kit.ratio(last, first))
    return kit.nested_scheduler("linear_schedule", **line)


def _joined(parts: dict[int, dict[str, Any]]) -> kit.Proposal:
    if len(parts) == 1:
        return kit.propose(parts[0]["name"], **parts[0]["params"])
    return kit.propose("join_schedules", schedules=[*parts.values()], boundaries=[*parts][1:])


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `schedule`."""
    return f"import optax\n\nschedule = {_call(name, params)}\n"


def _call(name: str, params: dict[str, Any]) -> kit.Code:
    options = dict(params)
    if "schedules" in options:
        options["schedules"] = [_call(c["name"], c["params"]) for c in options["schedules"]]
    if scales := options.get("boundaries_and_scales"):
        options["boundaries_and_scales"] = {int(step): scale for step, scale in scales.items()}
    return kit.python_call(f"optax.schedules.{name}", **options)


_AS_A_TABLE = (
    "jax.jit cannot trace the plain Python function, so fill a table from it: "
    "rates = jnp.array([schedule(n) for n in range(steps)]). Then give optax "
    "lambda n: rates[jnp.minimum(n, steps - 1)]."
)

TARGET = kit.Target(_proposals, _code, function_note=_AS_A_TABLE)
