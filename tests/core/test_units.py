import numpy as np
import pytest
from pytest import approx

import lrplan as lp


@pytest.mark.parametrize(
    ("length", "run", "steps"),
    [
        ("10k", {}, 10_000),
        ("1_000 steps", {}, 1000),
        ("1.5 epochs", {"steps_per_epoch": 5}, 8),
        ("0.29 Epoch", {"steps_per_epoch": 50}, 15),  # 14.499999999999998 in floats
        ("3 epochs", {"dataset_size": 1000, "batch_size": 64}, 47),
        ("3 epochs", {"dataset_size": 1000, "batch_size": 64, "steps_per_epoch": 16}, 48),
        ("4M samples", {"batch_size": 1024}, 3906),
        ("500 samples", {"dataset_size": 1000, "steps_per_epoch": 10}, 5),
        ("2B tokens", {"batch_size": 1024, "seq_len": 4096}, 477),
        ("3000 samples", {"batch_size": [(0, 10), (100, 20)]}, 200),
        ("3000 samples", {"batch_size": [(0, 10), ("1000 samples", 20)]}, 200),
        ("6k tokens", {"batch_size": [(0, 10), ("2k tokens", 20), (150, 100)], "seq_len": 2}, 160),
    ],
)
def test_lengths_in_steps(length, run, steps):
    assert lp.constant(1).over(lp.Run(length, **run)).total == steps


def test_over_fills_only_what_is_missing():
    s = lp.cosine(1, warmup="10%", total=200).over(1000)
    assert (s.total, s.phases[0].end) == (200, 20)
    assert lp.cosine(1).over(100).over(200) == lp.cosine(1).over(100)
    assert lp.cosine(1).over("3 epochs").over(lp.Run(steps_per_epoch=7)).total == 21
    assert lp.cosine(1, total=10).over("3 epochs").total == 10


def test_a_length_in_steps_tells_how_long_the_epochs_are():
    s = lp.cosine(1, warmup="1 epoch").over("3 epochs").over(1000)
    assert (s.total, s.phases[0].end) == (1000, 333)


def test_methods_see_the_facts_of_their_schedule():
    s = lp.linear(1).over(lp.Run("2 epochs", steps_per_epoch=2)).staircase("1 epoch")
    assert s.values().tolist() == [1, 1, 0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("cosine(1)", ["length"]),
        ("constant(1, warmup=1 epoch)", ["steps_per_epoch"]),
        ("wsd(1, warmup=2B tokens)", ["batch_size", "seq_len", "length"]),
    ],
)
def test_an_unresolved_schedule_names_every_missing_fact(text, facts):
    s = lp.parse(text)
    assert (s.total, s.peak) == (None, 1)
    for ask in (lambda: s(0), s.values, lambda: s.phases):
        with pytest.raises(lp.ScheduleError, match=".*".join(facts)):
            ask()


def test_an_explicit_total_is_known_before_the_rest():
    assert lp.cosine(1, warmup="2B tokens", total=5000).total == 5000


@pytest.mark.parametrize(
    "text",
    [
        "cosine(1, warmup=800 samples)",
        "wsd(1, warmup=10%, decay=50%, shape=1-sqrt)",
        "step(1, every=400 samples, factor=0.9)",
        "exponential(1, every=1 epoch, factor=0.5)",
        "inverse_sqrt(1, warmup=400 samples)",
        "multistep(1, at=[1 epoch, 75%])",
        "linear(1).staircase(400 samples)",
        "chain(ramp(0, 1, over=10%), ramp(to=0.5), ramp(to=0, over=1 epoch))",
        "cyclic(1, period=800 samples, shrink=0.5)",
        "linear(1, total=800 samples).repeat(grow=2)",
    ],
)
def test_under_a_batch_ramp_the_rate_follows_the_samples(text):
    def on(batch_size):
        return lp.parse(text).over(lp.Run("8k samples", dataset_size=2000, batch_size=batch_size))

    sizes = [10] * 80 + [20] * 80 + [40] * 140
    ramped, steady = on([(0, 10), ("800 samples", 20), ("2400 samples", 40)]), on(10)
    assert ramped.total == len(sizes)
    assert ramped.values() == approx(steady(np.cumsum([0, *sizes[:-1]]) // 10), abs=1e-12)


def test_under_a_batch_ramp_steps_stay_steps():
    s = lp.linear(1, warmup=200).over(lp.Run(400, batch_size=[(0, 1), (100, 9)]))
    assert (s(100), s(300)) == (0.5, 0.5)


@pytest.mark.parametrize(
    "run",
    [
        {"length": 0},
        {"length": "50%"},
        {"steps_per_epoch": 0},
        {"seq_len": 1.5},
        {"batch_size": True},
        {"batch_size": []},
        {"batch_size": [1, 2]},
        {"batch_size": [(5, 1)]},
        {"batch_size": [(0, 1), ("10%", 2)]},
        {"batch_size": [(0, 1), (20, 2), (10, 3)]},
    ],
)
def test_bad_runs_are_refused_by_name(run):
    with pytest.raises(lp.ScheduleError, match=next(iter(run))):
        lp.constant(1, warmup="9 samples").over(lp.Run(**run))


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"seq_len": "8k"}, "8000 or 8192"),
        ({"batch_size": "1M"}, "1000000 or 1048576"),
        ({"batch_size": [(0, "1k"), (9, 2048)]}, "1000 or 1024"),
    ],
)
def test_a_size_with_a_suffix_is_ambiguous(facts, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.Run(**facts)


def test_units_both_ways():
    run = lp.Run("1000 samples", batch_size=[(0, 10), ("500 samples", 50)], seq_len=4)
    s = lp.linear(1).over(run)
    assert [s.step_at(at) for at in (7, "50%", "600 samples", "4000 tokens")] == [7, 50, 52, 60]
    assert [s.batch_size_at(step) for step in (0, 49, 50, 10**6)] == [10, 10, 50, 50]
    for ask, need in (
        (lambda: s.step_at("1 epoch"), "steps_per_epoch"),
        (lambda: lp.linear().batch_size_at(0), "batch_size"),
    ):
        with pytest.raises(lp.ScheduleError, match=need):
            ask()


@pytest.mark.parametrize("seq_len", [None, 4000])
def test_batch_sizes_in_tokens(seq_len):
    s = lp.linear(1).over(lp.Run("1T tokens", batch_size="4M tokens", seq_len=seq_len))
    assert (s.total, s(s.step_at("250B tokens"))) == (250_000, 0.75)
    sizes = [(0, "1M tokens"), ("100B tokens", "4M tokens")]
    ramped = lp.linear(1).over(lp.Run("1T tokens", batch_size=sizes, seq_len=seq_len))
    assert (ramped.total, ramped(100_000)) == (325_000, pytest.approx(0.9))
    assert lp.parse(str(ramped)) == lp.from_json(ramped.to_json()) == ramped
    assert ramped.extend("50B tokens", "1950B tokens")(337_500 - 25_000) == pytest.approx(0.5)


def test_samples_need_seq_len_when_batches_are_in_tokens():
    s = lp.constant(1).over(lp.Run(batch_size="8192 tokens"))
    for ask in (lambda s: s.step_at("8 samples"), lambda s: s.batch_size_at(0)):
        with pytest.raises(lp.ScheduleError, match="seq_len"):
            ask(s)
        assert ask(s.over(lp.Run(seq_len=4096))) in (2, 4)
