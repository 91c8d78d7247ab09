"""The smooth kinds of schedule, the simplest first, each with a first guess at its numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lrplan.analysis._identify._fitting import CurveFamily, Numbers
from lrplan.analysis._identify._rows import Floats, LoggedRates
from lrplan.core import (
    COSINE,
    LINEAR,
    SHAPES,
    Geometric,
    InverseSqrt,
    Ops,
    Polynomial,
    Schedule,
    Shape,
    chain,
    dialect,
    recipes,
    round_digits,
    values_between,
)

Body = Callable[[Floats, Numbers], Floats]

_EXPONENTIAL = SHAPES["exponential"]


class _Shares(NamedTuple):
    """The progress of a ramp, as a `Shape` reads it."""

    done: Floats

    @property
    def left(self) -> Floats:
        return 1.0 - self.done


class _Functions:
    """The operations that a `Shape` calls, on arrays."""

    def apply(self, function: str, values: Floats) -> Any:
        return getattr(np, function)(values)

    half_cosine = Ops.half_cosine
    compound = Ops.compound


def ramp(x: Floats, start: float, end: float, length: float, shape: Shape = LINEAR) -> Floats:
    """Evaluate a ramp that begins at x = 0.

    A search does this thousands of times, so it skips the exact integer clock of a real `Ramp`.
    """
    if shape is _EXPONENTIAL:
        start, end = max(start, 1e-30), max(end, 1e-30)
    done = np.minimum(np.maximum(x / max(length, 1e-9), 0.0), 1.0)
    return shape.between(start, end, _Shares(done), _Functions())  # type: ignore[arg-type, no-any-return]


def warmed(body: Body, rise: Shape = LINEAR) -> Body:
    """Put a warm-up before a body, whose clock starts where that ends."""

    def values(x: Floats, p: Numbers) -> Floats:
        up = ramp(x, p["start"], p["peak"], p["warmup"], rise)
        return np.where(x < p["warmup"], up, body(x - p["warmup"], p))

    return values


def called(recipe: Callable[..., Schedule], **fixed: Any) -> Callable[[Numbers], Schedule]:
    """Return a function that builds a recipe from a fit's numbers. `start` needs a warm-up."""

    def build(p: Numbers) -> Schedule:
        unused = ("offset", "start") if p.get("warmup") == 0 else ("offset",)
        return recipe(**{name: value for name, value in p.items() if name not in unused}, **fixed)

    return build


def rise_of(rows: LoggedRates, top: int) -> Numbers:
    """Guess a warm-up from the rows before the one at the top."""
    x, y = rows.x, rows.y
    peak = float(y[top])
    if top < 2:
        steps = x[0] * peak / y[0] if top and x[0] and y[0] else x[top] / 2
        return {"peak": peak, "warmup": float(min(steps, x[top])), "start": 0.0}
    slope = (y[top - 1] - y[0]) / (x[top - 1] - x[0]) or 1.0
    start = max(float(y[0] - slope * x[0]), 0.0)
    steps = np.clip((peak - start) / slope, x[top - 1] + 0.01, x[min(top + 1, len(x) - 1)])
    return {"peak": peak, "warmup": float(steps), "start": start}


def constant(rows: LoggedRates) -> CurveFamily:
    """A warm-up, then a hold."""
    values = warmed(lambda x, p: np.full(len(x), p["peak"]))
    return CurveFamily("constant", rise_of(rows, rows.top), values, called(recipes.constant))


def rising(rows: LoggedRates) -> CurveFamily:
    """A line that is still rising in the last row."""
    end = float(rows.x[-1]) + 2

    def values(x: Floats, p: Numbers) -> Floats:
        return ramp(x, p["start"], p["peak"], end)

    guess = {"peak": rows.peak, "start": 0.0}
    return CurveFamily("warmup_only", guess, values, called(recipes.constant, warmup=end))


def without_decay(rows: LoggedRates) -> CurveFamily:
    """A hold, or a line that is still rising if the rows show no hold."""
    held = rows.x[-1] - rows.x[rows.top]
    # With few digits, a rising rate repeats too, but no longer than it did before.
    repeats = np.diff(rows.x[np.flatnonzero(np.diff(rows.y))]).max(initial=0)
    return rising(rows) if held < repeats or not held else constant(rows)


def fall(shape: Shape) -> Body:
    """A decay from the peak to the floor."""
    return lambda x, p: ramp(x, p["peak"], p["floor"], p["total"] - p["warmup"], shape)


def _settled(rows: LoggedRates) -> int:
    """Find the first row after the top that is as low as the last."""
    return int((rows.y[rows.last_top :] <= rows.y[-1]).argmax()) + rows.last_top


def fall_guesses(rows: LoggedRates, total: int | None) -> list[Numbers]:
    """Guess a warm-up and a decay, for each place where the decay may end."""
    x = rows.x
    settled = _settled(rows)
    rise = rise_of(rows, rows.top)
    ends = [float(x[settled])] if settled < len(rows) - 2 else []
    ends += [float(total)] if total else [x[-1] + rows.gap / 2, 2 * x[-1]]
    floors = (float(rows.y[-1]) * (end <= x[-1] + rows.gap) for end in ends)
    return [rise | {"total": end, "floor": floor} for end, floor in zip(ends, floors, strict=True)]


def smooth_families(rows: LoggedRates, total: int | None) -> Iterator[CurveFamily]:
    """Propose the families that rise once and then only fall."""
    if rows.last_top == len(rows) - 1:
        return
    guesses = fall_guesses(rows, total)
    for guess in guesses:
        yield CurveFamily("linear", guess, warmed(fall(LINEAR)), called(recipes.linear))
        yield CurveFamily("cosine", guess, warmed(fall(COSINE)), called(recipes.cosine))
    yield from _flattening_families(rows, guesses)
    for guess in guesses:
        yield from _rarer_families(rows, guess)


def plain_decays(rows: LoggedRates, total: int | None) -> Iterator[CurveFamily]:
    """Propose only the lines and the cosines."""
    return (each for each in smooth_families(rows, total) if each.name in ("linear", "cosine"))


def _flattening_families(rows: LoggedRates, guesses: list[Numbers]) -> Iterator[CurveFamily]:
    """Propose an inverse square root and exponentials, through the row midway down the decay."""
    settled = _settled(rows)
    middle = (rows.top + settled + 1) // 2
    floor = float(rows.y[-1]) * (settled < len(rows) - 2)
    shared = rise_of(rows, rows.top) | {"floor": floor}
    since = max(rows.x[middle] - shared["warmup"], 1)
    left = min(rows.y[middle] / rows.peak, 0.999)
    root = shared | {"timescale": since * left**2 / (1 - left**2) + 1e-3}
    yield CurveFamily("inverse_sqrt", root, warmed(_root), called(recipes.inverse_sqrt))
    for guess in guesses:
        if guess["floor"]:
            values = warmed(fall(_EXPONENTIAL))
            yield CurveFamily("exponential", guess, values, called(recipes.exponential))
    extent = rows.x[-1]
    decay = shared | {"speed": -math.log(max(left, 1e-30)) / since * extent}
    values = warmed(partial(_decay, extent))
    yield CurveFamily("exponential", decay, values, partial(_by_factor, extent))


def _rarer_families(rows: LoggedRates, guess: Numbers) -> Iterator[CurveFamily]:
    """Propose one cycle, holds before a decay, overlaid warm-ups and powers, from one guess."""
    if rows.top > 2:
        cycle = warmed(fall(COSINE), COSINE)
        yield CurveFamily("one_cycle", guess, cycle, _one_cycle)
        torch = {k: v for k, v in guess.items() if k != "warmup"}
        torch["share"] = guess["warmup"] / guess["total"]
        yield CurveFamily("one_cycle", torch, partial(_in_torch, cycle), _torch_cycle)
    has_hold = rows.last_top > rows.top
    after_hold = guess["total"] - rows.x[rows.last_top]
    for name, shape in SHAPES.items() if has_hold else ():
        held = guess | {"decay": after_hold - rows.gap / 2}
        yield CurveFamily("wsd", held, partial(_wsd, shape), called(recipes.wsd, shape=name))
    for name in ("1-sqrt", "1-square", "rex"):
        yield CurveFamily("wsd", guess, warmed(fall(SHAPES[name])), partial(_without_hold, name))
    if rows.top:
        yield from _overlapping(guess, "cosine")
        yield from _overlapping(guess, "linear")
    power = {"power": 1.5}
    yield CurveFamily("polynomial", guess | power, warmed(_polynomial), called(recipes.polynomial))
    if has_hold:
        held = guess | {"decay": after_hold} | power
        yield CurveFamily("wsd", held, _held_polynomial, _hold_then_polynomial)


def _polynomial(x: Floats, p: Numbers) -> Floats:
    return fall(Polynomial(p["power"]))(x, p)


def _root(x: Floats, p: Numbers) -> Floats:
    return np.maximum(values_between(InverseSqrt(p["peak"], p["timescale"]), x), p["floor"])


def _decay(extent: float, x: Floats, p: Numbers) -> Floats:
    """Evaluate an exponential by its `speed`, the logarithm of its fall over `extent` steps.

    A factor for each step would lie too close to 1 for the fit to move it well.
    """
    curve = Geometric(p["peak"], math.exp(-p["speed"]), extent)
    return np.maximum(values_between(curve, x), p["floor"])


def _by_factor(extent: float, p: Numbers) -> Schedule:
    exact = math.exp(-p["speed"] / extent)
    factor = round_digits(exact, round(math.log10(extent)) + 9)
    rest = {name: value for name, value in p.items() if name != "speed"}
    return called(recipes.exponential, factor=factor)(rest)


def _wsd(shape: Shape, x: Floats, p: Numbers) -> Floats:
    falling = ramp(x - p["total"] + p["decay"], p["peak"], p["floor"], p["decay"], shape)
    return np.where(x < p["warmup"], ramp(x, p["start"], p["peak"], p["warmup"]), falling)


def _without_hold(shape: str, p: Numbers) -> Schedule:
    return called(recipes.wsd, shape=shape, decay=p["total"] - p["warmup"])(p)


def _held_polynomial(x: Floats, p: Numbers) -> Floats:
    return _wsd(Polynomial(p["power"]), x, p)


def _hold_then_polynomial(p: Numbers) -> Schedule:
    rise = {name: p[name] for name in ("peak", "warmup", "start")}
    held = called(recipes.constant, total=p["total"] - p["decay"])(rise)
    decay = recipes.polynomial(p["peak"], power=p["power"], floor=p["floor"], total=p["decay"])
    return chain(held, decay)


def _one_cycle(p: Numbers) -> Schedule:
    return recipes.one_cycle(
        p["peak"], rise=p["warmup"], start=p["start"], floor=p["floor"], total=p["total"]
    )


def _in_torch(cycle: Body, x: Floats, p: Numbers) -> Floats:
    """Torch's phases end a step early, and its top may lie between two steps."""
    return cycle(x, p | {"warmup": p["share"] * p["total"] - 1, "total": p["total"] - 1})


def _torch_cycle(p: Numbers) -> Schedule:
    start, floor = p["start"] or 1e-12 * p["peak"], p["floor"] or 1e-12 * p["peak"]
    return dialect(
        "torch.OneCycleLR",
        max_lr=p["peak"],
        total_steps=p["total"],
        pct_start=p["share"],
        div_factor=round_digits(p["peak"] / start, 7),
        final_div_factor=round_digits(start / floor, 7),
    )


def _overlapping(guess: Numbers, name: str) -> Iterator[CurveFamily]:
    """Propose a decay that is timed from step 0, under a warm-up that aims at it or at the peak."""

    def values(x: Floats, p: Numbers, to_peak: bool = False) -> Floats:
        main = ramp(np.append(x, p["warmup"]), p["peak"], p["floor"], p["total"], SHAPES[name])
        up = ramp(x, p.get("start", 0), p["peak"] if to_peak else main[-1], p["warmup"])
        return np.where(x < p["warmup"], up, main[:-1])

    def overlaid(p: Numbers) -> Schedule:
        main: Schedule = getattr(recipes, name)(p["peak"], floor=p["floor"], total=p["total"])
        return main.warmup(p["warmup"], mode="overlay")

    def timm(p: Numbers) -> Schedule:
        return dialect(
            "timm.PolyLRScheduler" if name == "linear" else "timm.CosineLRScheduler",
            lr=p["peak"],
            t_initial=p["total"],
            lr_min=p["floor"],
            warmup_t=p["warmup"],
            warmup_lr_init=p["start"],
            t_in_epochs=False,
            **({"power": 1} if name == "linear" else {}),
        )

    yield CurveFamily(name, {k: v for k, v in guess.items() if k != "start"}, values, overlaid)
    yield CurveFamily(name, guess, partial(values, to_peak=True), timm)
