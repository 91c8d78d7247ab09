"""Runs that were scaled or given a new stage, in `identify`, `diff` and `check`."""

import random

import numpy as np
import pytest
from log_files import write_log

import lrplan as lp

COSINE = "cosine(3e-4, warmup=500, floor=3e-5, total=10000)"
LINEAR = "linear(2e-5, warmup=300, total=10000)"
WSD = "wsd(1e-3, warmup=400, decay=2000, total=10000)"
STAGE = "cosine(2e-4, warmup=400, total=5000)"


@pytest.fixture
def log_of(tmp_path):
    def write(schedule, every=100, digits=4, offset=0):
        s = lp.parse(str(schedule))
        steps = np.arange(every, s.total + 1, every)
        return write_log(tmp_path / "log.csv", steps, s(steps + offset), digits)

    return write


@pytest.mark.parametrize(
    "text",
    [
        f"{COSINE}.scale(at=4000, by=0.5)",
        f"{LINEAR}.scale(at=3000, by=0.5).scale(at=6000, by=0.8)",
        f"{COSINE}.new_stage(at=10000, stage={STAGE})",
        f"{COSINE}.new_stage(at=7000, stage={STAGE}).scale(at=9000, by=0.5)",
        f"{WSD}.new_stage(at=10000, stage=linear(5e-4, warmup=500, total=5000))",
        f"{COSINE}.extend(at=4000, total=20000).scale(at=12000, by=0.5)",
        f"{COSINE}.scale(at=4000, by=0.5).cooldown(at=6000, over=2000)",
    ],
)
def test_identify_returns_the_edits_as_they_were_written(text, log_of):
    assert lp.identify(log_of(text, digits=6)).schedule == lp.parse(text)


def test_a_step_decay_is_not_named_as_scales(log_of):
    log = log_of("constant(0.1, total=10000).scale(at=6000, by=0.1).scale(at=8000, by=0.1)")
    assert lp.identify(log).schedule == lp.multistep(0.1, at=[6000, 8000])


def test_a_log_that_ends_in_a_later_warm_up_says_so(log_of):
    found = lp.identify(log_of(f"{COSINE}.new_stage(at=10000, stage=ramp(0, 1e-4, over=1200))"))
    assert ".new_stage(at=10000" in str(found.schedule)
    assert "ends in a stage's warm-up" in found.notes[-1]


@pytest.mark.parametrize("seed", range(2))
def test_generated_edits_are_recovered(seed, log_of):
    r = random.Random(seed)
    every, at = r.choice([20, 100]), r.randrange(3000, 7000)
    plan = lp.parse([COSINE, LINEAR, WSD][seed % 3])
    s = plan.new_stage(at, STAGE) if seed % 2 else plan.scale(at, r.choice([0.3, 0.5, 1.5]))
    found = lp.identify(log_of(s, every, r.randint(3, 5), r.choice([0, -1]))).schedule
    steps = np.arange(s.total)
    steps = steps[abs(steps - at) > every]
    assert abs(found(steps) - s(steps)).max() < 0.01 * s.peak


@pytest.mark.parametrize(
    ("edit", "first"),
    [
        ("scale(at=4321, by=0.5)", 4321),
        ("scale(at=4321, by=0.5, blend=100)", 4322),
        (f"new_stage(at=4321, stage={STAGE})", 4321),
    ],
)
def test_diff_finds_the_first_step_of_an_edit(edit, first):
    assert lp.diff(COSINE, f"{COSINE}.{edit}").first_step == first


def test_diff_names_a_scale_that_the_plan_lacks(log_of):
    found = lp.diff(COSINE, log_of(f"{COSINE}.scale(at=4321, by=0.8)"))
    assert (found.first_step, found.cause, found.factor) == (4400, "jump", 0.8)
    assert found.explanation.startswith("From step 4,400 on, the rate is 0.8 times the plan's.")


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (f"new_stage(at=7000, stage={STAGE})", "A new stage begins"),
        ("scale(at=7000, by=0.5).scale(at=8000, by=0.5)", "The rate is scaled by 0.5"),
    ],
)
def test_diff_names_the_first_edit_that_the_plan_lacks(edits, words, log_of):
    found = lp.diff(COSINE, log_of(f"{COSINE}.{edits}"))
    assert found.first_step == 7000
    assert found.explanation == f"{words} near step 7,000. The log follows {COSINE}.{edits}."


@pytest.mark.parametrize(
    ("name", "options"), [("scale", "by=0.5"), ("new_stage", f"stage={STAGE}")]
)
def test_diff_names_an_edit_that_the_log_lacks(name, options, log_of):
    plan = f"{COSINE}.{name}(at=4000, {options})"
    assert lp.diff(plan, log_of(plan)).same
    found = lp.diff(plan, log_of(COSINE))
    assert found.first_step == 4000
    assert found.explanation.endswith(f"as it was before its {name}(at=4000).")


@pytest.mark.parametrize(
    "text",
    [
        f"{COSINE}.scale(at=500, by=0.5)",
        f"{COSINE}.scale(at=4000, by=2)",
        f"{COSINE}.scale(at=4000, by=2, blend=500)",
        f"{COSINE}.scale(at=4000, by=0.5).scale(at=5000, by=2) * 0.5",
        f"{COSINE}.new_stage(at=500, stage={STAGE})",
        f"{COSINE}.new_stage(at=10000, stage={STAGE})",
        f"{COSINE}.new_stage(at=10000, stage=constant(1e-3, total=500))",
        f"chain({COSINE}, {STAGE}).scale(at=4000, by=0.5)",
    ],
)
def test_check_accepts_deliberate_edits(text):
    assert lp.check(text) == []


@pytest.mark.parametrize(
    ("plan", "rule"),
    [
        ("torch.CosineAnnealingLR(lr=1, T_max=500).over(1000)", "climbs-again"),
        ("linear(1, total=500).over(1000).new_stage(500, constant(0, total=500))", "zero-rate"),
    ],
)
def test_an_edit_does_not_hide_a_mistake(plan, rule):
    assert [finding.id for finding in lp.check(f"{plan}.scale(at=100, by=0.5)")] == [rule]
