"""Each limit of docs/limits.md is reached, and the next one up is refused."""

from functools import reduce

import pytest

import lrplan as lp

ONE = lp.hold(1, over=1)


def nested(levels, inside):
    s = reduce(lambda s, _: inside(s), range(levels - 1), ONE)
    return lp.from_json(lp.parse(str(s)).to_json())


def swallowed(levels, inside):
    """An option that a dialect takes without reading it."""
    option = reduce(lambda value, _: inside(value), range(levels), 1)
    return lp.dialect("mindformers.cosine", learning_rate=1, total_steps=9, extra=option)


LIMITS = {
    "steps": (2**53, lambda n: lp.linear(1, total=n)),
    "steps of a chain": (2**53, lambda n: lp.chain(ONE, lp.hold(over=n - 1))),
    "epochs": (2**53, lambda n: lp.linear(1, total=f"{n} epochs")),
    "rate": (10**12, lp.constant),
    "levels": (32, lambda n: nested(n, lambda s: s.staircase(1))),
    "levels beside a flat part": (32, lambda n: nested(n, lambda s: s * ONE)),
    "levels of lists": (32, lambda n: swallowed(n, lambda value: [value])),
    "levels of mappings": (32, lambda n: swallowed(n, lambda value: {"a": value})),
    "points": (10_000, lambda n: lp.piecewise(dict.fromkeys(range(n), 1))),
    "batch sizes": (10_000, lambda n: lp.Run(batch_size=[(i, i + 1) for i in range(n)])),
    "milestones": (100_000, lambda n: lp.multistep(1, at=range(1, n + 1), factor=1)),
    "unequal cycles": (20_000, lambda n: lp.linear(1, total=9).repeat(n, grow=1.0001)),
    "parts": (10_000, lambda n: lp.chain(*[ONE] * n)),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_reached_and_not_passed(name):
    most, make = LIMITS[name]
    make(most)
    with pytest.raises(lp.ScheduleError):
        make(most + 1)
