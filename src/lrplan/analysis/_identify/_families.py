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
    """Call a recipe with the numbers, of which a warm-up's start means nothing without one."""

    def build(p: Numbers) -> Schedule:
        unused = ("offset", "start") if p.get("warmup") == 0 else ("offset",)
        return recipe(**{name: value for name, value in p.items() if name not in unused}, **fixed)

    return build


def rise_of(rows: LoggedRates, top: int) -> Numbers:
    """Guess a warm-up from the rows before the one at the top."""
    x, y, peak = rows.x, rows.y, float(rows.y[top])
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


def fall(shape: Callable[[Numbers], Shape]) -> Body:
    """A decay from the peak to the floor."""
    return lambda x, p: ramp(x, p["peak"], p["floor"], p["total"] - p["warmup"], shape(p))


def _settled(rows: LoggedRates) -> int:
    """Find the first row after the top that is as low as the last."""
    return int((rows.y[rows.last_top :] <= rows.y[-1]).argmax()) + rows.last_top


def fall_guesses(rows: LoggedRates, total: int | None) -> list[Numbers]:
    """Guess a warm-up and a decay, for each place where the decay may end."""
    x, settled, rise = rows.x, _settled(rows), rise_of(rows, rows.top)
    ends = [float(x[settled])] if settled < len(rows) - 2 else []
    ends += [float(total)] if total else [x[-1] + rows.gap / 2, 2 * x[-1]]
    floors = (float(rows.y[-1]) * (end <= x[-1] + rows.gap) for end in ends)
    return [rise | {"total": end, "floor": floor} for end, floor in zip(ends, floors, strict=True)]


def smooth_families(rows: LoggedRates, total: int | None) -> Iterator[CurveFamily]:
    """Propose the families that rise once and then only fall."""
    x, y, rise = rows.x, rows.y, rise_of(rows, rows.top)
    if rows.last_top == len(rows) - 1:
        return
    settled, falls = _settled(rows), fall_guesses(rows, total)
    line, wave = fall(lambda _: LINEAR), fall(lambda _: COSINE)
    for guess in falls:
        yield CurveFamily("linear", guess, warmed(line), called(recipes.linear))
        yield CurveFamily("cosine", guess, warmed(wave), called(recipes.cosine))
    middle = (rows.top + settled + 1) // 2
    since, left = max(x[middle] - rise["warmup"], 1), min(y[middle] / rows.peak, 0.999)
    bound = {"floor": float(y[-1]) * (settled < len(rows) - 2)}
    root = rise | bound | {"timescale": since * left**2 / (1 - left**2) + 1e-3}
    yield CurveFamily("inverse_sqrt", root, warmed(_root), called(recipes.inverse_sqrt))
    for guess in falls:
        if guess["floor"]:
            values = warmed(fall(lambda _: _EXPONENTIAL))
            yield CurveFamily("exponential", guess, values, called(recipes.exponential))
    decay = rise | bound | {"speed": -math.log(max(left, 1e-30)) / since * x[-1]}
    yield CurveFamily(
        "exponential", decay, warmed(partial(_decay, x[-1])), partial(_by_factor, x[-1])
    )
    for guess in falls:
        if rows.top > 2:
            yield CurveFamily("one_cycle", guess, warmed(wave, COSINE), _one_cycle)
            torch = {k: v for k, v in guess.items() if k != "warmup"}
            torch["share"] = guess["warmup"] / guess["total"]
            yield CurveFamily(
                "one_cycle", torch, partial(_in_torch, warmed(wave, COSINE)), _torch_cycle
            )
        for name, shape in SHAPES.items() if rows.last_top > rows.top else ():
            held = guess | {"decay": guess["total"] - x[rows.last_top] - rows.gap / 2}
            yield CurveFamily("wsd", held, partial(_wsd, shape), called(recipes.wsd, shape=name))
        for name in ("1-sqrt", "1-square", "rex"):
            values = warmed(fall(partial(lambda name, _: SHAPES[name], name)))
            yield CurveFamily("wsd", guess, values, partial(_without_hold, name))
        yield from _overlapping(guess) if rows.top else ()
        power = fall(lambda p: Polynomial(p["power"]))
        yield CurveFamily(
            "polynomial", guess | {"power": 1.5}, warmed(power), called(recipes.polynomial)
        )
        if rows.last_top > rows.top:
            held = guess | {"decay": guess["total"] - x[rows.last_top], "power": 1.5}
            yield CurveFamily("wsd", held, _held_polynomial, _hold_then_polynomial)


def _root(x: Floats, p: Numbers) -> Floats:
    return np.maximum(values_between(InverseSqrt(p["peak"], p["timescale"]), x), p["floor"])


def _decay(extent: float, x: Floats, p: Numbers) -> Floats:
    """`speed` is the logarithm of the fall over the log's extent, which fits well."""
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


def _overlapping(guess: Numbers) -> Iterator[CurveFamily]:
    """Decays that are timed from step 0, under a warm-up that aims at them or at the peak."""
    for name, shape, recipe in (
        ("cosine", COSINE, recipes.cosine),
        ("linear", LINEAR, recipes.linear),
    ):

        def values(x: Floats, p: Numbers, shape: Shape = shape, to_peak: bool = False) -> Floats:
            main = ramp(np.append(x, p["warmup"]), p["peak"], p["floor"], p["total"], shape)
            up = ramp(x, p.get("start", 0), p["peak"] if to_peak else main[-1], p["warmup"])
            return np.where(x < p["warmup"], up, main[:-1])

        def overlaid(p: Numbers, recipe: Any = recipe) -> Schedule:
            main: Schedule = recipe(p["peak"], floor=p["floor"], total=p["total"])
            return main.warmup(p["warmup"], mode="overlay")

        def timm(p: Numbers, name: str = name) -> Schedule:
            kind = {"cosine": "CosineLRScheduler", "linear": "PolyLRScheduler"}[name]
            return dialect(
                f"timm.{kind}",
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
