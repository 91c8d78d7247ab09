"""Push each option of a recorded scheduler to an edge, where off-by-one faults show."""

import numpy as np

import lrplan as lp

STEPS = 200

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


def usable(live, name, params):
    """The library's rates, or None if it raises or gives some that no run could use."""
    try:
        rates = np.array(live(name, params), dtype=float)
    except (ArithmeticError, AssertionError, TypeError, ValueError):
        return None
    return rates if len(rates) and np.all((rates >= 0) & (rates < 1e9)) else None


def assert_edges_agree(case, live, tolerance=1e-9, skip=lambda params: False):
    """Compare the dialect with `live(name, params)`, which gives up to `STEPS` rates."""
    compared = 0
    for params in edges(case["params"]):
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
