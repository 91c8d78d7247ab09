"""Schedules that are made of others."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Annotated, Any

from lrplan.libraries import kit
from lrplan.libraries.optax._decays import warmup_cosine


def _options(where: str, name: str, params: Any) -> kit.Options:
    if not isinstance(params, Mapping):
        raise kit.ScheduleError(f"{where} has the options {kit.brief(params)}. Give a mapping.")
    try:
        return kit.Call.make(f"optax.{name}", (), (), params).args
    except kit.ScheduleError as error:
        raise kit.ScheduleError(f"{where}: {error}") from None


def _child(where: str, value: Any) -> kit.Options:
    match value:
        case {"name": str(name), "params": params} if len(value) == 2:
            name = name.removeprefix("optax.")
            return kit.Options([("name", name), ("params", _options(where, name, params))])
    raise kit.bad_value(
        where,
        value,
        'is no schedule. Write one like {"name": "constant_schedule", "params": {"value": 0.1}}.',
    )


def _children(name: str, value: Any) -> Any:
    # `nested_data` limits their size and their depth.
    return kit.list_of(_child)(name, kit.nested_data(name, value))


def _cosine_options(where: str, value: Any) -> kit.Options:
    return _options(where, "warmup_cosine_decay_schedule", value)


Children = Annotated[Sequence[Mapping[str, Any]], _children]
CosineOptions = Annotated[Mapping[str, Any], _cosine_options]


def _joined(curves: Sequence[kit.Curve], origins: Sequence[Fraction]) -> kit.Curve:
    """Join curves. A step belongs to the last curve whose origin it has reached, or the first."""
    ends = [*reversed(list(accumulate(map(math.ceil, reversed(origins[1:])), min))), None]
    used = [
        (curve, origin, end)
        for curve, origin, end in zip(curves, origins, ends, strict=True)
        if end is None or end > max(0, math.ceil(origin))
    ]
    peak = max(curve.peak for curve, _, _ in used)
    opening = True  # Whether the run is still in its first warm-up. A later one is a rise.
    pieces: list[kit.Piece] = []
    for curve, origin, end in used:
        names = [
            (at, kit.RISE if n == kit.WARMUP and not opening else n) for at, n in curve.phase_starts
        ]
        if end is None and names[-1][1] == kit.STABLE and curve.peak < peak:
            names[-1] = names[-1][0], kit.FLOOR
        pieces.append(
            (None, end, kit.shift_curve(curve.replace(phase_starts=tuple(names)), origin))
        )
        opening = opening and end is not None and end - math.ceil(origin) <= curve.warmup
    last, origin, _ = used[-1]
    length = last.horizon and kit.first_length(math.ceil(origin + last.horizon.amount))
    joined = kit.join_phases(*pieces, peak=peak, floor=last.floor, horizon=length)
    return joined.derived_from(*(curve for curve, _, _ in used)).with_notes(
        any(origin % 1 for origin in origins)
        and "A schedule starts between two steps. If its own lengths are not whole either, "
        "its turns can come a step late here."
    )


@kit.register("optax.join_schedules")
def join(span: kit.Span, *, schedules: Children, boundaries: Sequence[kit.Position]) -> kit.Curve:
    """Each schedule from its boundary on, with its own clock starting there."""
    kit.require(schedules, "schedules is empty. Give at least one.")
    origins = [kit.as_written(step) for step in (0, *boundaries)][: len(schedules)]
    curves = [
        kit.find_builder(f"optax.{child['name']}").curve(span, child["params"])
        for child in schedules[: len(origins)]
    ]
    unsorted = (
        f"boundaries={kit.brief(list(boundaries))} do not rise, so a schedule never runs. "
        "Count each boundary from step 0, not from the one before."
    )
    unmatched = (
        f"{len(schedules)} schedules need {len(schedules) - 1} boundaries, and there are "
        f"{len(boundaries)}. optax drops the entries that are left over, so match the two lists."
    )
    return _joined(curves, origins).with_notes(
        len(boundaries) != len(schedules) - 1 and kit.mistake("no-effect", "boundaries", unmatched),
        origins[1:] != sorted(origins[1:]) and kit.mistake("no-effect", "boundaries", unsorted),
    )


@kit.register("optax.sgdr_schedule")
def sgdr(span: kit.Span, *, cosine_kwargs: Sequence[CosineOptions]) -> kit.Curve:
    """One `warmup_cosine_decay_schedule` after another."""
    kit.require(
        cosine_kwargs, "cosine_kwargs is empty. Give at least one cycle.", key="cosine_kwargs"
    )
    lengths = (kit.as_written(options["decay_steps"]) for options in cosine_kwargs)
    *origins, end = accumulate(lengths, initial=Fraction(0))
    joined = _joined([warmup_cosine(span, **options) for options in cosine_kwargs], origins)
    named = kit.join_phases(
        (None, math.ceil([*origins, end][1]), joined),
        (kit.RESTARTS, math.ceil(end), joined),
        (kit.FLOOR, None, joined),
        peak=joined.peak,
    )
    return joined.replace(phase_starts=named.phase_starts)
