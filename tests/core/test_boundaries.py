"""The exact step or value at which behaviour changes, worked out by hand."""

import pytest
from pytest import approx

import lrplan as lp

GROWING = "batch_size=[(0, 4), (3, 8)]"  # 0, 4, 8, 12, 20, 28, 36, 44 samples before each step.

VALUES = {
    "linear(1, warmup=2, start=1, floor=1, total=3)": [1, 1, 1],
    "linear(1, floor=0%, total=2)": [1, 0.5],
    "linear(1, total=2).clip(0.7, 0.7)": [0.7, 0.7],
    "linear(1, total=2).warmup(2, mode=mask)": [0, 0.25],
    "linear(1, total=2) * table([0.5])": [0.5, 0.25],
    "table([0.5]) * linear(1, total=2)": [0.5, 0.25],
    "wsd(1, decay=2, total=2)": [1, 0.5],
    "table([1, 2]).repeat(2, shrink=2)": [1, 2, 2, 4],
    "cyclic(1, period=2, floor=0.5, shrink=2, total=4)": [0.5, 1, 0.5, 1.5],
    "chain(piecewise({2: 0.5}), constant(1)).over(4)": [0.5, 0.5, 1, 1],
    "chain(hold(0.5, over=2), piecewise({0: 1})).over(3)": [0.5, 0.5, 1],
    "table([1]).switch(at=1, to=piecewise({0: 1, 1: 1, 3: 0})).over(3)": [1, 1, 0.5],
    "chain(hold(1, over=1), linear(2), hold(3, over=1)).over(4)": [1, 2, 1, 3],
    "chain(hold(1, over=2), linear(2), hold(3, over=1)).over(3)": [1, 1, 3],
    "constant(1).cooldown(at=1, over=2, floor=1)": [1, 1, 1],
    "constant(1, total=4).switch(at=2, to=constant(0.5), blend=2)": [1, 1, 1, 0.75],
    "linear(1, total=4).extend(at=3, total=5)": [1, 0.75, 0.5, 0.25, 0.125],
    "multistep(1, at=[10%], factor=0.5, total=2).extend(at=0, total=4)": [0.5] * 4,
    # At 4 steps the drop rounds to step 0, and at 10 it would not. Step 0 is the past, so it stays.
    "multistep(1, at=[10%], factor=0.5, total=4).extend(at=0, total=10)": [0.5] * 10,
    # Every 1.2 steps: at 1.2, 2.4, 3.6, 4.8, 6 and 7.2, each rounded.
    "step(64, every=15%, factor=0.5, total=8)": [64, 32, 16, 16, 8, 4, 2, 1],
    "constant(1) * table([0.5])": [0.5],
    "chain(linear(1, total=2), hold(0.5, over=2)).extend(at=3, total=6)": [1] + [0.5] * 5,
    "linear(1, total=2 epochs).over(Run(steps_per_epoch=1))": [1, 0.5],
    f"step(1, every=20 samples).over(Run(8, {GROWING}))": [1] * 4 + [0.1] * 3 + [0.01],
    # The 40 samples after step 1 are spread over 8 steps, so each step stands for 5.
    f"linear(44).over(Run(44 samples, {GROWING})).extend(at=1, total=9)": [44, *range(40, 0, -5)],
}


@pytest.mark.parametrize("text", VALUES)
def test_values(text):
    s = lp.parse(text)
    assert s.values() == approx(VALUES[text])
    assert [s(n) for n in range(s.total)] == approx(VALUES[text])


@pytest.mark.parametrize(
    ("text", "phases"),
    [
        ("step(1, every=2, factor=1, total=4)", [("stable", 0)]),
        ("exponential(1, factor=2, total=4)", [("rise", 0)]),
        ("ramp(1, 1, over=2)", [("stable", 0)]),
        ("multistep(1, at=[2], total=4)", [("level 1", 0), ("level 2", 2)]),
        ("cyclic(1, period=2, total=4)", [("cycle 1", 0), ("cycle 2", 2)]),
        ("cyclic(1, period=2, shrink=0.5, total=4)", [("cycle 1", 0), ("cycle 2", 2)]),
        ("constant(1, warmup=2).cooldown(at=2, over=3)", [("warm-up", 0), ("cooldown", 2)]),
        (  # Step 3 of 6 moves to 4.5 of 9, so step 4 is still before it.
            "linear(1, total=3).repeat(2).extend(at=0, total=9)",
            [("cycle 1", 0), ("cycle 2", 5)],
        ),
        (
            "linear(1, warmup=2, total=6) * multistep(1, at=[1, 3])",
            [("warm-up", 0), ("decay", 2)],
        ),
    ],
)
def test_phases(text, phases):
    assert [(phase.name, phase.start) for phase in lp.parse(text).phases] == phases


@pytest.mark.parametrize(
    "text",
    [
        "piecewise({0: 1, 5: 2, 9: 0.5})",
        "constant(1).switch(at=5, to=constant(2))",
        "constant(2).switch(at=5, to=constant(1))",
    ],
)
def test_the_peak_is_the_highest_of_the_parts(text):
    assert lp.parse(text).peak == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("linear(1, total=4).extend(at=4, total=9)", "run its course"),
        ("constant(1, total=4).extend(at=9, total=9)", "not after"),
        ("linear(1, total=4).over(9).extend(at=4, total=20)", "run its course"),
        ("table([1, 2]).extend(at=2, total=4)", "run its course"),
        ("piecewise({0: 1, 50%: 0}).over(4).extend(at=2, total=9)", "run its course"),
        ("polynomial(1, power=0, total=4)", "power=0"),
        ("constant(1).over(Run(4, length=4))", "one length"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(lp.ScheduleError, match=cause):
        lp.parse(text)


def test_a_last_part_without_a_length_goes_on():
    assert lp.chain(lp.hold(0.5, over=2), lp.constant(1))([1, 2, 99]) == approx([0.5, 1, 1])


def test_an_open_part_before_the_last_needs_the_length_of_the_run():
    with pytest.raises(lp.ScheduleError, match="length"):
        lp.chain(lp.hold(1, over=1), lp.constant(2), lp.hold(3, over=1))(0)


def test_a_shorter_plan_that_never_lands_is_planned_again():
    s = lp.piecewise({0: 1, 12: 0.5, "90%": 0.1})
    assert s.over(40).extend(at=0, total=4) == s.over(4)


def test_a_switch_at_the_very_end_does_not_inherit_the_total():
    s = lp.linear(1, total=2)
    assert [s.switch(at, to=lp.constant(0.5)).total for at in (1, 2)] == [2, None]


def test_a_cooldown_starts_from_the_rate_of_a_stretched_run():
    s = lp.linear(1, total=4).extend(at=0, total=6).cooldown(at=1, over=2)
    assert s.values() == approx([1, 5 / 6, 5 / 12])


def test_a_run_differs_from_another_at_its_first_step():
    assert lp.diff(lp.table([1, 2, 2]), lp.table([2, 2, 2])).first_step == 0
