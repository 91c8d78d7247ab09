"""`scale`, `new_stage`, a leading plus and `resume`, against values that are worked out here."""

import pickle
import random

import numpy as np
import pytest
from pytest import approx

import lrplan as lp

COSINE = lp.cosine(1e-3, warmup=100, total=1000)
WSD = lp.wsd(1e-3, warmup=100, total=1000)


def in_tokens(batch, recipe=lp.wsd, total="4M tokens"):
    run = lp.Run(batch_size=f"{batch} tokens")
    return recipe(1e-3, warmup="200k tokens", total=total).over(run)


@pytest.mark.parametrize("seed", range(20))
def test_scales_and_stages_equal_slices_of_arrays(seed):
    rng = random.Random(seed)
    s = rng.choice([COSINE, WSD, lp.restarts(1, period=70, total=1000), COSINE * 0.5])
    expected = s.values()
    for _ in range(8):
        at = rng.choice([0, rng.randrange(s.total), rng.randrange(s.total)])
        if rng.random() < 0.6:
            by, blend = rng.choice([0.5, 0.3, 2]), rng.choice([0, 0, 7, 300])
            s = s.scale(at, by, blend)
            done = np.arange(len(expected) - at) / blend if blend else 1
            expected[at:] *= 1 + (by - 1) * np.minimum(done, 1)
        else:
            stage = lp.linear(rng.random(), warmup=10, total=rng.randrange(50, 900))
            s, expected = s.new_stage(at, stage), np.append(expected[:at], stage.values())
        assert s.values() == approx(expected, rel=1e-12)
        assert s(at) == approx(expected[at], rel=1e-12)
    assert lp.parse(str(s)) == lp.from_json(s.to_json()) == s


def test_they_are_written_as_they_are_called():
    text = "linear(1, total=9).scale(at=2, by=0.5, blend=3).new_stage(at=6, stage=hold(2, over=4))"
    assert str(lp.parse(text)) == text
    assert lp.parse("linear(1, total=9).scale(2, 0.5, 3).new_stage(6, hold(2, over=4))") == (
        lp.parse(text)
    )


def test_a_stage_takes_the_peak_the_length_and_the_rate_that_it_leaves_open():
    staged = COSINE.new_stage(600, lp.linear(warmup="10%"))
    assert staged.values()[600:] == approx(lp.linear(1e-3, warmup=40, total=400).values())
    assert [phase.name for phase in staged.phases] == ["warm-up", "decay", "rise", "decay"]
    assert COSINE.new_stage(550, lp.ramp(to=1e-3, over=10))(555) == approx(7.5e-4)
    for edited in COSINE.scale(100, 2), COSINE.scale(500, 0.1), COSINE.new_stage(9, "hold(1)"):
        assert edited.new_stage(600, lp.constant())(600) == 1e-3
    with pytest.raises(lp.ScheduleError, match="Give it a total"):
        COSINE.new_stage(1000, lp.cosine())
    with pytest.raises(lp.ScheduleError, match="has a peak"):
        lp.cosine(total=10).new_stage(5, COSINE)


def test_a_scaled_wsd_is_still_planned_again():
    assert WSD.scale(300, 0.5).extend(400, 2000) == WSD.replace(total=2000).scale(300, 0.5)


def test_many_edits_do_not_nest():
    s, rate = lp.cosine(1, total=10_000), 1.0
    for at in range(1, 120):
        rate = s(at) * 0.99
        s = s.scale(at, 0.99).extend(at, "+10")
    assert (s.total, s(119)) == (11_190, approx(rate))


@pytest.mark.parametrize("s", [COSINE, WSD])
@pytest.mark.parametrize("more", ["+500", " +500 steps", "+0.5k", "+50%"])
def test_a_plus_means_more(s, more):
    assert s.extend(200, more).values() == approx(s.extend(200, 1500).values())
    assert lp.parse(f"{s}.extend(at=200, total={more})").total == 1500


def test_a_plus_keeps_its_unit():
    assert in_tokens(1000).extend(500, "+1M tokens") == in_tokens(1000, total="5M tokens")
    epochs = lp.cosine(1, total=250).over(lp.Run(steps_per_epoch=100)).extend(5, "+1 epoch")
    assert str(epochs).endswith("extend(at=5, total=3.5 epochs)")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda: COSINE.cooldown("+5", 10), "only in the total of extend"),
        (lambda: lp.parse("cosine(1, total=+500)"), "only in the total of extend"),
        (lambda: lp.constant(1).extend(5, "+10"), "no end"),
        (lambda: COSINE.extend(5, "+0"), "not above 0"),
        (lambda: COSINE.extend(5, "+1M tokens"), "batch_size"),
        (lambda: COSINE.scale(5, 0), "not above 0"),
        (lambda: COSINE.resume(COSINE, 5, on_change="keep"), "on_change"),
        (lambda: COSINE.resume("cosine(1)", 5), "not the JSON"),
    ],
)
def test_mistakes_are_named(edit, message):
    with pytest.raises(lp.ScheduleError, match=message):
        edit()


@pytest.mark.parametrize("recipe", [lp.wsd, lp.cosine])
def test_resume_keeps_the_edits_and_the_place_in_the_data(recipe):
    unbroken = in_tokens(500, recipe).extend(400, "+1M tokens").scale(800, 0.5)
    resumed, step = unbroken, 2000
    for millions, batch in enumerate((2000, 500, 500, 4000), 1):  # Each for 1M tokens.
        resumed = in_tokens(batch, recipe).resume(resumed.to_json(), step)
        tokens = np.arange(millions * 10**6, (millions + 1) * 10**6, batch)
        assert resumed(step + np.arange(len(tokens))) == approx(unbroken(tokens // 500))
        step += len(tokens)
    assert resumed.total == step


def test_resume_follows_on_change():
    longer = COSINE.replace(total=2000)
    with pytest.raises(lp.ScheduleError, match="first differ at step 101"):
        longer.resume(COSINE, 500)
    assert longer.resume(COSINE, 500, "saved") == COSINE
    assert longer.resume(COSINE, 500, "new") == longer
    continued = longer.resume(COSINE, 500, "continue")
    assert continued == COSINE.extend(500, 2000)
    assert longer.resume(pickle.loads(pickle.dumps(continued)), 900) == continued
    assert WSD.replace(total=2000).resume(WSD, 500).total == 2000


def test_resume_takes_the_edits_that_a_script_has_gained():
    script = COSINE.scale(300, 0.5)
    assert script.resume(COSINE, 300) == script
    assert script.resume(cooled := script.cooldown(400, 100), 450) == cooled


def test_parts_with_different_batch_sizes_count_no_data():
    first, second = (
        lp.linear(1, total="320 samples").over(lp.Run(batch_size=size)) for size in (16, 32)
    )
    for s in (lp.chain(first, second), first.new_stage(20, second)):
        assert (s.total, s.cooldown(25, 2).total) == (30, 27)
        for ask, *given in (
            (s.batch_size_at, 25),
            (s.step_at, "64 samples"),
            (s.extend, 5, "+9 samples"),
        ):
            with pytest.raises(lp.ScheduleError, match="give the whole one run"):
                ask(*given)
    part = lp.linear(1, total="320 samples")
    whole = lp.chain(part, part).over(lp.Run(batch_size=[(0, 16), ("320 samples", 32)]))
    assert (whole.total, whole.batch_size_at(25)) == (30, 32)


def test_a_batch_in_tokens_must_fill_its_samples():
    with pytest.raises(lp.ScheduleError, match="4,194,304"):
        COSINE.over(lp.Run(batch_size="4M tokens", seq_len=4096))
    assert COSINE.over(lp.Run(batch_size="4194304 tokens", seq_len=4096)).batch_size_at(0) == 1024
    stored = lp.parse("linear(1).over(Run(1T tokens, batch_size=4M tokens, seq_len=4096))")
    assert lp.from_json(stored.to_json()).over(10).total == 250_000
    with pytest.raises(lp.ScheduleError, match="4,194,304"):
        stored.batch_size_at(0)
