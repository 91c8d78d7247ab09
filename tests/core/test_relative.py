"""Schedules without a peak, and `replace`."""

import pickle

import pytest
from pytest import approx

import lrplan as lp

RECIPES = [
    "constant({}warmup=4, start=10%)",
    "linear({}warmup=4, floor=10%)",
    "cosine({}floor=10%)",
    "polynomial({}power=3)",
    "wsd({}shape=exponential, floor=1%)",
    "step({}every=3, floor=5%)",
    "exponential({}floor=1%)",
    "exponential({}factor=0.9)",
    "multistep({}at=[5, 9])",
    "inverse_sqrt({}warmup=4)",
    "one_cycle({}rise=5)",
    "cyclic({}period=6, floor=10%, shrink=0.5)",
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_without_a_peak_is_its_shape(recipe):
    s, unit, rated = (lp.parse(recipe.format(peak)).over(20) for peak in ("", "1, ", "3e-4, "))
    assert (s.relative, unit.relative, s.peak) == (True, False, 1)
    assert (s.values() == unit.values()).all()
    assert s.replace(peak=3e-4) == rated
    assert rated.replace(peak=None) == s
    assert lp.parse(str(s)) == lp.from_json(s.to_json()) == pickle.loads(pickle.dumps(s)) == s


@pytest.mark.parametrize(
    "text",
    [
        "linear(total=9).warmup(2).clip(low=10%).staircase(2).repeat(2) * 0.5",
        "chain(constant(total=4), hold(over=2), ramp(to=0, over=4))",
        "chain(linear(total=4), cosine(total=5) * 0.1)",
        "linear(total=9) * cosine(total=9)",
        "linear(total=9) * ramp(0.01, 1, over=3)",
        "cosine(total=9).extend(at=3, total=20).switch(at=5, to=constant() * 0.5).cooldown(9, 3)",
    ],
)
def test_what_is_made_of_shapes_is_a_shape_and_can_be_given_a_peak(text):
    s = lp.parse(text)
    rated = s.replace(peak=0.25)
    assert (s.relative, rated.relative) == (True, False)
    assert rated.values() == approx(s.values() / 4)


def test_a_shape_takes_the_peak_of_a_factor_or_of_the_run_that_switches_to_it():
    product = lp.constant(0.5) * lp.linear(total=4)
    switched = lp.constant(0.5, total=4).switch(at=0, to="linear()")
    for s in (product, switched):
        assert (s.relative, s.values().tolist()) == (False, [0.5, 0.375, 0.25, 0.125])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cosine(floor=1e-5)", 'floor=1e-5 could be a rate or a share.*floor="10%"'),
        ("constant(start=0.1)", "start=0.1 could be"),
        ("cyclic(period=4, floor=0.1)", "floor=0.1 could be"),
        ("cosine(total=9).clip(low=1e-5)", "low=1e-5 could be"),
        ("cosine(total=9).cooldown(1, 2, floor=1e-5)", "floor=1e-5 could be"),
        ("cosine(total=9) * 3e-4", r"replace\(peak=3e-4\)"),
        ("chain(ramp(0, 3e-4, over=2), cosine(total=9))", "Part 1 of the chain states a rate"),
        ("cosine(total=9).switch(1, constant(1e-4))", "has a peak, and the old one has none"),
    ],
)
def test_a_number_that_could_be_a_rate_or_a_share_is_refused(text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.parse(text)


@pytest.mark.parametrize(
    ("text", "changes", "changed"),
    [
        ("cosine(1).over(9)", {"warmup": 2, "peak": 3}, "cosine(3, warmup=2).over(9)"),
        ("wsd(1).clip(low=1%)", {"decay": "50%"}, "wsd(1, decay=50%).clip(low=1%)"),
        ("constant(1).cooldown(5, 5)", {"peak": 2}, "constant(2).cooldown(5, 5)"),
        ("fairseq.step(lr=1, min_lr=0.1)", {"lr": 2}, "fairseq.step(lr=2, min_lr=0.1)"),
    ],
)
def test_replace(text, changes, changed):
    assert lp.parse(text).replace(**changes) == lp.parse(changed)


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ("cosine(1)", {"warmpu": 2}, "Did you mean 'warmup'"),
        ("cosine(1, floor=0.5)", {"peak": 0.1}, "above the peak"),
        ("chain(hold(1, over=2), cosine(1))", {"peak": 2}, "several parts"),
        (
            "mindformers.ConstantWarmUpLR(learning_rate=1, warmup_steps=0)",
            {"peak": 2},
            "no option 'peak'",
        ),
    ],
)
def test_replace_refuses(text, changes, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.parse(text).replace(**changes)
