"""The kinds of schedule that turn more than once: cycles, restarts and lines between points."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from lrplan.analysis._identify._families import called, ramp, rise_of, warmed
from lrplan.analysis._identify._fitting import CurveFamily, Numbers
from lrplan.analysis._identify._rows import Floats, LoggedRates
from lrplan.core import COSINE, SHAPES, Schedule, Shape, dialect, piecewise, recipes
from lrplan.logs import Indices

_MOST_POINTS = 12
_RISE = ("warmup", "start")


def turning_families(rows: LoggedRates) -> Iterator[CurveFamily]:
    """Propose what the tops and bends of the rows suggest."""
    moving = np.flatnonzero(np.diff(rows.y))
    rising = np.diff(rows.y)[moving] > 0
    tops = moving[:-1][rising[:-1] & ~rising[1:]] + 1
    if len(tops) > len(rows) / 4:  # That is noise.
        return
    if len(tops) > 1 and rising[0]:
        x, y = rows.x[tops], rows.y[tops]
        low = float(rows.y.min())
        period = float(np.polyfit(np.arange(len(x)), x, 1)[0])
        shrink = min((y[1] - low) / (y[0] - low), 1.0)
        guess = {"peak": y[0], "floor": low, "period": period, "rise": x[0], "shrink": shrink}
        for name in ("linear", "cosine"):
            build = called(recipes.cyclic, shape=name)
            yield CurveFamily("cyclic", guess, partial(_waves, SHAPES[name]), build)
    if len(rising) and not rising[0] and rising.any():
        bottom = moving[rising.argmax()]
        guess = {"peak": rows.peak, "floor": float(rows.y[bottom]), "period": float(rows.x[bottom])}
        yield CurveFamily("cyclic", guess, _unclamped_cosine, _annealing)
    first = int(tops[0]) if len(tops) and rising[0] else 0
    if len(later := tops[tops > first]):
        yield from _restart_families(rows, first, later)
    if points := _bends(rows.thinned(400)):
        yield CurveFamily("piecewise", points, _lines, _piecewise)


def _restart_families(rows: LoggedRates, first: int, later: Indices) -> Iterator[CurveFamily]:
    """Propose restarts for the row of the first top, and those of the later ones."""
    rise = rise_of(rows, first)
    low = float(rows.y[first:].min())
    jumps = (rows.x[later - 1] + rows.x[later]) / 2

    def guess(starts: Floats, origin: float, floor: float) -> Numbers:
        lengths = np.diff(starts, prepend=origin)
        shrink = (rows.y[later[0]] - floor) / (rise["peak"] - floor)
        grow = lengths[1] / lengths[0] if len(lengths) > 1 else 1.0
        return rise | {"period": lengths[0], "floor": floor, "shrink": shrink, "grow": grow}

    starts = jumps if not first else rows.x[later] - rise["warmup"]
    for name, shape in SHAPES.items():
        if starts[0] > rise["warmup"]:
            values = partial(_restarts, shape, None if first else jumps)
            numbers = guess(starts, 0, low)
            numbers = numbers if first else {k: v for k, v in numbers.items() if k not in _RISE}
            yield CurveFamily("restarts", numbers, values, called(recipes.restarts, shape=name))
        if shape == COSINE:
            numbers = guess(jumps, rise["warmup"], 0.0)
            yield CurveFamily("restarts", numbers, partial(_scaled_cosines, jumps), _repeated)


def _restarts(shape: Shape, jumps: Floats | None, x: Floats, p: Numbers) -> Floats:
    """Evaluate restarts, each with its own warm-up unless the rate `jumps` back to the top.

    With `jumps`, each row stays in the cycle that it was seen in, which keeps the fit smooth.
    """
    count = int(min(x.max() / max(p["period"], 1), len(x))) if jumps is None else len(jumps)
    lengths = p["period"] * p["grow"] ** np.arange(count + 1)
    starts = np.cumsum(lengths) - lengths
    warmup = p.get("warmup", 0)
    if jumps is None:
        cycle = np.searchsorted(starts[1:], x, "right")
    else:
        cycle = np.searchsorted(jumps, np.maximum(x - p["offset"], 0))
    inside = x - starts[cycle]
    wave = ramp((inside - warmup) / (lengths[cycle] - warmup), p["peak"], p["floor"], 1, shape)
    if jumps is None:
        wave = np.where(inside < warmup, ramp(inside, p["floor"], p["peak"], warmup), wave)
        wave = np.where(x < warmup, ramp(x, p["start"], p["peak"], warmup), wave)
    values: Floats = p["floor"] + (wave - p["floor"]) * p["shrink"] ** cycle
    return values


def _waves(shape: Shape, x: Floats, p: Numbers) -> Floats:
    cycle, inside = np.divmod(x, p["period"])
    down = ramp(inside - p["rise"], 1.0, 0.0, p["period"] - p["rise"], shape)
    height = np.where(inside < p["rise"], ramp(inside, 0.0, 1.0, p["rise"], shape), down)
    values: Floats = p["floor"] + (p["peak"] - p["floor"]) * height * p["shrink"] ** cycle
    return values


def _unclamped_cosine(x: Floats, p: Numbers) -> Floats:
    inside = p["period"] - abs(x % (2 * p["period"]) - p["period"])
    return ramp(inside, p["peak"], p["floor"], p["period"], COSINE)


def _annealing(p: Numbers) -> Schedule:
    return dialect("torch.CosineAnnealingLR", lr=p["peak"], T_max=p["period"], eta_min=p["floor"])


def _scaled_cosines(starts: Floats, x: Floats, p: Numbers) -> Floats:
    """One warm-up, and then restarts whose floor shrinks too, as other libraries have them."""
    cycle = np.searchsorted(starts, np.maximum(x - p["offset"], 0))
    lengths = p["period"] * p["grow"] ** np.arange(len(starts) + 1)

    def body(x: Floats, p: Numbers) -> Floats:
        done = (x - (np.cumsum(lengths) - lengths)[cycle]) / lengths[cycle]
        values: Floats = ramp(done, p["peak"], p["floor"], 1, COSINE) * p["shrink"] ** cycle
        return values

    return warmed(body)(x, p)


def _repeated(p: Numbers) -> Schedule:
    cycle = recipes.cosine(p["peak"], floor=p["floor"], total=p["period"])
    cycles = cycle.repeat(grow=p["grow"], shrink=p["shrink"])
    return cycles.warmup(p["warmup"]) if p["warmup"] else cycles


def _bends(rows: LoggedRates) -> Numbers:
    """Cover the rows with straight stretches of three or more, and find where those meet."""
    lines: list[Floats] = []
    first = 0
    while first < len(rows) - 2 and len(lines) < _MOST_POINTS:
        last = first + 1
        while last + 1 < len(rows) and _straight(rows.only(slice(first, last + 2))):
            last += 1
        if last - first >= 2:
            lines.append(np.polyfit(rows.x[first : last + 1], rows.y[first : last + 1], 1))
        first = last + 1 if last - first >= 2 else first + 1
    if len(lines) < 2 or first < len(rows) - 2:
        return {}
    meets = [(b[1] - a[1]) / (a[0] - b[0] or 1e-300) for a, b in pairwise(lines)]
    knots = zip([0.0, *meets, rows.x[-1] + rows.gap], [*lines, lines[-1]], strict=True)
    points: Numbers = {}
    for i, (at, line) in enumerate(knots):
        points |= {f"at{i}": float(at), f"value{i}": max(float(np.polyval(line, at)), 0.0)}
    return points


def _straight(rows: LoggedRates) -> bool:
    chord = np.interp(rows.x, rows.x[[0, -1]], rows.y[[0, -1]])
    return bool((abs(chord - rows.y) <= 2 * rows.error.max()).all())


def _points(p: Numbers) -> dict[float, float]:
    return {p[name]: p["value" + name[2:]] for name in p if name.startswith("at")}


def _lines(x: Floats, p: Numbers) -> Floats:
    points = np.array(sorted(_points(p).items()))
    values: Floats = np.interp(x, points[:, 0], points[:, 1])
    return values


def _piecewise(p: Numbers) -> Schedule:
    return piecewise(_points(p))
