"""Push the options of a scheduler to their edges, where off-by-one faults show."""

import random
import re

import numpy as np

import lrplan as lp

STEPS = 200
LENGTHS = 0, 1, 1, 2, 2, 3, 4, 5, 6, 8, 12, 20
REFUSALS = ArithmeticError, AssertionError, TypeError, ValueError

# Where a dialect parts from its library, and says so. A length of 0 fails there after the warm-up.
STATED = "is not a whole number", "have no closed form", "=0 is not above 0", "k_decay=0"


def edges(value):
    """Give copies of nested options, each with one number changed."""
    match value:
        case dict():
            yield from (value | {key: edge} for key in value for edge in edges(value[key]))
        case list():
            for i, item in enumerate(value):
                yield from ([*value[:i], edge, *value[i + 1 :]] for edge in edges(item))
        case bool():
            yield not value
        case int():
            yield from (0, 1, 2, 1.5, 13.25)
        case float():
            yield from (0.0, 1.0, 2.0)


def small(rng, value):
    """Give nested options with every length small, and some other numbers at an edge."""
    match value:
        case dict():
            return {small(rng, k) if str(k).isdigit() else k: small(rng, value[k]) for k in value}
        case list():
            return [small(rng, item) for item in value]
        case bool():
            return value
        case int():
            return rng.choice(LENGTHS) + rng.choice([0] * 11 + [0.5])
        case float():
            return rng.choice([value] * 5 + [0.0, 0.25, 0.5, 1.0, 2.0])
        case str():
            return re.sub(r"^\d+(?=$| ?[a-z])", str(rng.choice(LENGTHS)), value)
    return value


def corner(name, **params):
    """A case for options that have to coincide, and that no recorded case comes near."""
    dialect, name = name.split(".")
    return {"id": f"{dialect}-{name}-corner", "dialect": dialect, "name": name, "params": params}


def usable(live, name, params):
    """The library's rates, or None if it raises or gives some that no run could use."""
    try:
        rates = np.array(live(name, params), dtype=float)
    except REFUSALS:
        return None
    return rates if len(rates) and np.all((rates >= 0) & (rates < 1e9)) else None


def assert_edges_agree(case, live, tolerance=1e-9, skip=lambda params: False):
    """Compare the dialect with `live(name, params)`, which gives up to `STEPS` rates."""
    compared, rng, given = 0, random.Random(case["id"]), case["params"]
    for params in (given, *edges(given), *(small(rng, given) for _ in range(8))):
        if skip(params) or (want := usable(live, case["name"], params)) is None:
            continue
        try:
            s = lp.dialect(f"{case['dialect']}.{case['name']}", **params)
        except lp.ScheduleError as error:
            if len(want) < STEPS or any(words in str(error) for words in STATED):
                continue
            raise
        if not any(words in note for words in STATED for note in s.notes):
            atol, got = tolerance * max(want.max(), s.peak), s.values(len(want))
            np.testing.assert_allclose(got, want, rtol=0, atol=atol, err_msg=str(s))
            compared += 1
    assert compared
