"""Schedules that are made of others."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Annotated, Any

from lrplan.core._arguments import Options, plain, several
from lrplan.core._calls import KINDS, Call, register
from lrplan.core._curve import WARMUP, Curve, Piece, lay
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._flaws import flaw
from lrplan.core._span import Span
from lrplan.dialects._common import Position, decimal, delayed, horizon, require
from lrplan.dialects._optax._decays import warmup_cosine


def _options(where: str, name: str, params: Any) -> Options:
    if not isinstance(params, Mapping):
        raise ScheduleError(f"{where} has the options {brief(params)}. Give a mapping.")
    try:
        return Call.make(f"optax.{name}", (), (), params).args
    except ScheduleError as error:
        raise ScheduleError(f"{where}: {error}") from None


def _child(where: str, value: Any) -> Options:
    match value:
        case {"name": str(name), "params": params} if len(value) == 2:
            name = name.removeprefix("optax.")
            return Options([("name", name), ("params", _options(where, name, params))])
    raise ScheduleError(
        f"{where}={brief(value)} is no schedule. Write one like "
        '{"name": "constant_schedule", "params": {"value": 0.1}}.'
    )


def _children(name: str, value: Any) -> Any:
    return several(_child)(name, plain(name, value))  # `plain` limits their size and nesting.


def _cosine_options(where: str, value: Any) -> Options:
    return _options(where, "warmup_cosine_decay_schedule", value)


Children = Annotated[Sequence[Mapping[str, Any]], _children]
CosineOptions = Annotated[Mapping[str, Any], _cosine_options]


def _joined(curves: Sequence[Curve], origins: Sequence[Fraction]) -> Curve:
    """Give each step to the last curve whose origin it has reached. The first has all others."""
    ends = [*reversed(list(accumulate(map(math.ceil, reversed(origins[1:])), min))), None]
    used = [
        (curve, origin, end)
        for curve, origin, end in zip(curves, origins, ends, strict=True)
        if end is None or end > max(0, math.ceil(origin))
    ]
    peak, opening = max(curve.peak for curve, _, _ in used), True
    pieces: list[Piece] = []
    for curve, origin, end in used:
        names = [(at, "rise" if n == WARMUP and not opening else n) for at, n in curve.names]
        if end is None and names[-1][1] == "stable" and curve.peak < peak:
            names[-1] = names[-1][0], "floor"
        pieces.append((None, end, delayed(curve.but(names=tuple(names)), origin)))
        opening = opening and end is not None and end - math.ceil(origin) <= curve.warmup
    last, origin, _ = used[-1]
    length = last.horizon and horizon(math.ceil(origin + last.horizon.amount))
    joined = lay(*pieces, peak=peak, floor=last.floor, horizon=length)
    return joined.inheriting(*(curve for curve, _, _ in used)).noting(
        any(origin % 1 for origin in origins)
        and "A schedule starts between two steps. If its own lengths are not whole either, "
        "its turns can come a step late here."
    )


@register("optax.join_schedules")
def join(span: Span, *, schedules: Children, boundaries: Sequence[Position]) -> Curve:
    """Each schedule from its boundary on, with its own clock starting there."""
    require(schedules, IndexError, "schedules is empty. Give at least one.")
    origins = [decimal(step) for step in (0, *boundaries)][: len(schedules)]
    curves = [
        KINDS[f"optax.{child['name']}"].build(span, **child["params"])
        for child in schedules[: len(origins)]
    ]
    unsorted = (
        f"boundaries={brief(list(boundaries))} do not rise, so a schedule never runs. "
        "Count each boundary from step 0, not from the one before."
    )
    unmatched = (
        f"{len(schedules)} schedules need {len(schedules) - 1} boundaries, and there are "
        f"{len(boundaries)}. optax drops the entries that are left over, so match the two lists."
    )
    return _joined(curves, origins).noting(
        len(boundaries) != len(schedules) - 1 and flaw("no-effect", "boundaries", unmatched),
        origins[1:] != sorted(origins[1:]) and flaw("no-effect", "boundaries", unsorted),
    )


@register("optax.sgdr_schedule")
def sgdr(span: Span, *, cosine_kwargs: Sequence[CosineOptions]) -> Curve:
    """One `warmup_cosine_decay_schedule` after another."""
    require(cosine_kwargs, IndexError, "cosine_kwargs is empty. Give at least one cycle.")
    lengths = (decimal(options["decay_steps"]) for options in cosine_kwargs)
    *origins, end = accumulate(lengths, initial=Fraction(0))
    joined = _joined([warmup_cosine(span, **options) for options in cosine_kwargs], origins)
    named = lay(
        (None, math.ceil([*origins, end][1]), joined),
        ("restarts", math.ceil(end), joined),
        ("floor", None, joined),
        peak=joined.peak,
    )
    return joined.but(names=named.names)
