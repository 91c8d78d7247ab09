"""The kinds of schedule whose warm-up is not a line."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from lrplan.analysis._identify._families import Body, fall, fall_guesses, rise_of, warmed
from lrplan.analysis._identify._fitting import CurveFamily, Numbers
from lrplan.analysis._identify._rows import Floats, LoggedRates
from lrplan.core import (
    COSINE,
    LINEAR,
    SHAPES,
    Schedule,
    chain,
    dialect,
    ramp,
    recipes,
    round_digits,
)

_BODIES: dict[str, Body] = {
    "constant": lambda x, p: np.full(len(x), p["peak"]),
    "linear": fall(LINEAR),
    "cosine": fall(COSINE),
}


def curved_warmups(rows: LoggedRates, total: int | None) -> Iterator[CurveFamily]:
    """Propose DeepSpeed's logarithm, half a cosine and an exponential, before each plain decay."""
    if not rows.top:
        return
    rise = {"warmup": float(rows.x[rows.top]), "start": float(rows.y[0])}
    guesses = [("constant", rise_of(rows, rows.top))]
    if rows.last_top < len(rows) - 1:
        guesses = [(name, g) for g in fall_guesses(rows, total) for name in ("linear", "cosine")]
    for name, guess in guesses:
        from_zero = {key: value for key, value in (guess | rise).items() if key != "start"}
        if name == "linear":
            del from_zero["floor"]
        yield CurveFamily(name, from_zero, partial(_logarithmic, name), partial(_deepspeed, name))
        for shape in ("cosine", "exponential") if rows.top > 2 else ():
            values = warmed(_BODIES[name], SHAPES[shape])
            yield CurveFamily(name, guess | rise, values, partial(_chained, name, shape))


def _logarithmic(name: str, x: Floats, p: Numbers) -> Floats:
    """DeepSpeed counts from 1, and its line begins to fall a step later than its cosine."""
    risen = p["peak"] * np.log(np.maximum(x, 1)) / math.log(max(p["warmup"], 2))
    body = _BODIES[name](x - p["warmup"] - (name == "linear"), {"floor": 0.0} | p)
    return np.where(x < p["warmup"], risen, body)


def _deepspeed(name: str, p: Numbers) -> Schedule:
    options = {"warmup_num_steps": p["warmup"]}
    if name == "constant":
        return dialect("deepspeed.WarmupLR", warmup_max_lr=p["peak"], **options)
    options["total_num_steps"] = p["total"]
    if name == "linear":
        return dialect("deepspeed.WarmupDecayLR", warmup_max_lr=p["peak"], **options)
    ratio = round_digits(p["floor"] / (p["peak"] or 1), 9)
    return dialect("deepspeed.WarmupCosineLR", lr=p["peak"], cos_min_ratio=ratio, **options)


def _chained(name: str, shape: str, p: Numbers) -> Schedule:
    options = {"floor": p["floor"], "total": p["total"] - p["warmup"]} if "total" in p else {}
    rise = ramp(p["start"], p["peak"], over=p["warmup"], shape=shape)
    return chain(rise, getattr(recipes, name)(p["peak"], **options))
