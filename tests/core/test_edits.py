import json
import pickle
import warnings

import numpy as np
import pytest
from cases import DATA
from generated import pick, schedules, seeded
from hypothesis import given, reject
from hypothesis import strategies as st
from jit import jitted
from pytest import approx

import lrplan as lp
from lrplan.core._schedule import curve_of

COSINE = lp.cosine(1, warmup=100, total=1000, floor="10%")


@pytest.mark.parametrize(
    ("text", "at", "total", "planned"),
    [
        ("wsd(1, warmup=10%, total=100)", 80, 200, "wsd(1, warmup=10, total=200)"),
        ("wsd(1, warmup=10%).over(100)", 30, 50, "wsd(1, warmup=10).over(50)"),
        ("wsd(1, total=100).clip(0.1) * 2", 30, "200%", "wsd(1, total=200).clip(0.1) * 2"),
        ("cosine(1, warmup=50, total=100)", 20, 400, "cosine(1, warmup=50, total=400)"),
        ("one_cycle(1, total=100)", 20, 400, "one_cycle(1, rise=30, total=400)"),
        ("inverse_sqrt(1, warmup=4)", 20, 400, "inverse_sqrt(1, warmup=4).over(400)"),
        ("constant(1, total=100)", 100, 400, "constant(1, total=400)"),
        ("multistep(1, at=[30, 90], total=90)", 50, 99, "multistep(1, at=[30, 90], total=99)"),
        (
            "chain(ramp(0, 1, over=10%), hold(), ramp(to=0, over=20%)).over(100)",
            50,
            200,
            "chain(ramp(0, 1, over=10), hold(), ramp(to=0, over=20%)).over(200)",
        ),
        (
            "wsd(1, warmup=10%).over(Run(1k tokens, batch_size=2, seq_len=5))",
            "500 tokens",
            "3k tokens",
            "wsd(1, warmup=100 tokens).over(Run(3k tokens, batch_size=2, seq_len=5))",
        ),
        (
            "transformers.warmup_stable_decay(lr=1, num_training_steps=100, num_decay_steps=20)",
            50,
            200,
            "transformers.warmup_stable_decay(lr=1, num_training_steps=200, num_decay_steps=20)",
        ),
        (
            "torchtitan.linear(lr=1, steps=100, warmup_steps=4, decay_ratio=0.2)",
            50,
            200,
            "torchtitan.linear(lr=1, steps=200, warmup_steps=4, decay_ratio=0.2)",
        ),
        (
            "timm.WSDLRScheduler(lr=1, t_initial=100, decay_t=20, t_in_epochs=False)",
            50,
            200,
            "timm.WSDLRScheduler(lr=1, t_initial=200, decay_t=20, t_in_epochs=False)",
        ),
        ("fairseq.step(lr=1, max_update=100)", 50, 200, "fairseq.step(lr=1, max_update=200)"),
    ],
)
def test_extend_gives_the_plan_for_the_new_total_if_its_past_is_the_same(text, at, total, planned):
    assert lp.parse(text).extend(at, total) == lp.parse(planned)
    assert lp.parse(f"({text}).extend(at={at}, total={total})") == lp.parse(planned)


@pytest.mark.parametrize(
    "text",
    [
        str(COSINE),
        "wsd(1, decay=50%, total=1000)",
        "piecewise({0: 0, 100: 1, 1000: 0})",
        "fairseq.cosine(lr=1, max_update=1000)",
        "libai.WarmupCosineAnnealingLR(lr=1, max_iter=1000, warmup_factor=0, warmup_iter=0)",
        "graphcore.cosine(schedule_params={initial_learning_rate: 1, epochs_to_total_decay: 1},"
        " global_batch_size=1, weight_updates_per_epoch=1000)",
    ],
)
def test_extend_otherwise_stretches_the_rest(text):
    s, rest = lp.parse(text), np.arange(0, 420, 4)
    assert s.extend(600, 1800)(600 + 3 * rest[:101]) == approx(s(600 + rest[:101]), abs=1e-12)
    assert s.extend(600, 700)(600 + rest[:101] // 4) == approx(s(600 + rest[:101]), abs=1e-12)
    assert s.extend(600, 1800)(1816) == approx(s(1016), abs=1e-12)


def test_phases_follow_the_edits():
    s = COSINE.extend(at=600, total=2000)
    assert [(p.name, p.start, p.end) for p in s.phases] == [
        ("warm-up", 0, 100),
        ("decay", 100, 2000),
    ]
    s = s.cooldown(at=700, over=50, floor="5%", shape="1-sqrt")
    assert [(p.name, p.start, p.end) for p in s.phases][1:] == [
        ("decay", 100, 700),
        ("cooldown", 700, 750),
    ]
    assert (
        str(s)
        == f"{COSINE}.extend(at=600, total=2000).cooldown(at=700, over=50, floor=5%, shape=1-sqrt)"
    )
    assert (s(750), s(9999), s.peak) == (0.05, 0.05, 1)


def test_extending_late_warns_and_after_the_decay_is_refused():
    with pytest.warns(UserWarning, match="low rate.*earlier checkpoint"):
        COSINE.extend(at=900, total=2000)
    for s in (COSINE, lp.cosine(1, total=10).cooldown(5, 995)):
        with pytest.raises(lp.ScheduleError, match="new_stage"):
            s.extend(at=1000, total=2000)
    again = COSINE.switch(at=1000, to=lp.constant(0.5, total=2000), blend=100)
    assert (again(1000), again(1050), again(1100), again.total) == (0.1, approx(0.3), 0.5, 2000)


def test_switch_follows_the_runs_clock_and_lends_its_length():
    s = COSINE.switch(at=500, to="linear(0.2)")
    assert (s(500), s(501), s(750), s.total) == (COSINE(500), approx(0.0998), 0.05, 1000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cosine(1).extend(at=5, total=50)", "run's length"),
        ("cosine(1).cooldown(at=5, over=50).over(100)", "can be edited"),
        ("linear(1, total=10).extend(at=5, total=5)", "not after"),
        ("linear(1, total=10).extend(at=-1, total=50)", "negative"),
        ("linear(1, total=10).cooldown(at=5, over=0)", "not above 0"),
        ("linear(1, total=10).cooldown(at=5, over=1%)", "shorter than one step"),
        ("linear(1, total=10).cooldown(at=5, over=5, floor=60%)", "above the rate of 0.5"),
        ("linear(1, total=10).cooldown(at=5, over=5, shape=exponential)", "never reaches 0"),
        ("linear(1, total=10).switch(at=5, to=linear(1, total=5))", "start of the run"),
        ("linear(1, total=10).switch(at=5, to=0.1)", "needs a schedule"),
        ("linear(1, total=10).switch(5, constant(1), at=5)", "too many"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.parse(text)


def test_edits_in_tokens_keep_their_meaning_under_a_batch_size_ramp():
    def edited(sizes):
        s = lp.cosine(1).over(lp.Run("4k tokens", batch_size=sizes, seq_len=2))
        return s.extend("1k tokens", "7k tokens").cooldown("5k tokens", "1k tokens")

    s, by_sample = edited([(0, 10), ("2k tokens", 20), ("5.2k tokens", 5)]), edited(1)
    samples = [*range(0, 1000, 10), *range(1000, 2600, 20), *range(2600, 3000, 5)]
    assert s.values() == approx(by_sample(samples), abs=1e-12)


def test_many_stacked_edits_stay_cheap_under_jit():
    s = lp.linear(1, total=1000)
    for i in range(1, 26):
        s = s.extend(at=10 * i, total=1000 + 37 * i)
    assert (s(10), s(s.total), s.total) == (0.99, 0, 1925)
    assert jitted(s)(1000) == approx(s(1000), abs=1e-6)


share = st.floats(0, 1)
edits = st.lists(
    st.tuples(pick(["extend", "cooldown", "switch"]), share, st.floats(0.01, 3), schedules()),
    min_size=1,
    max_size=3,
)


def edit(s, kind, position, length, other):
    at = int(position * (s.total - 1))
    steps = max(1, int(length * (s.total - at)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if kind == "switch":
                return at, s.switch(at, other, blend=min(steps, max(other.total - at, 1)))
            return at, s.extend(at, at + steps) if kind == "extend" else s.cooldown(at, steps)
    except lp.ScheduleError as error:
        if not any(
            cause in str(error) for cause in ("run its course", "ends at step", "batch_size")
        ):
            raise
        reject()


@seeded(250)
@given(schedules(), edits)
def test_the_past_is_identical_there_is_no_jump_and_the_end_is_as_asked(s, edits):
    for kind, position, length, other in edits:
        old, (at, s) = s, edit(s, kind, position, length, other)
        past = np.unique(np.linspace(0, at, 200).astype(int))
        assert (s(past) == old(past)).all()
        assert s(at) == old(at)
        asked, move = at + max(1, int(length * (old.total - at))), abs(s(at + 1) - s(at))
        if kind == "cooldown":
            assert (s.total, s(asked)) == (asked, 0)
            assert move <= s(at) / (asked - at) * (1 + 1e-6)
        elif kind == "switch":
            assert move <= s.peak / min(asked - at, other.total - at) * (1 + 1e-6)
            assert s.total == other.total
            assert s(s.total) == other(other.total)
        elif str(s).endswith(f".extend(at={at}, total={asked})"):
            assert s(asked) == approx(old(old.total), abs=1e-12 * s.peak)
            # The next step goes no further than the old curve did in the steps that it stands for.
            # A run in samples is stretched by samples, and a batch of 64 stands for 8 batches of 8.
            most = 8 if "batch_size=[" in str(old) else 1
            covered = old(np.arange(at, at + 2 + most * (old.total - at) // (asked - at)))
            # Between two steps, a cycle, an edit or a part's end may go where neither of them does.
            turns = any(word in str(old) for word in (".repeat", "cyclic", f"at={at},"))
            turns |= "chain" in str(old) and any(
                0 < m - at < len(covered) for m in curve_of(old).breakpoints
            )
            assert move <= np.ptp(covered) + 1e-12 or turns
        assert kind == "switch" or s.total == asked
    assert lp.parse(str(s)) == lp.from_json(s.to_json()) == pickle.loads(pickle.dumps(s)) == s


@seeded(30)
@given(schedules(), edits)
def test_edits_agree_as_scalars_arrays_and_under_jit(s, edits):
    steps = []
    for change in edits:
        at, s = edit(s, *change)
        steps += [at, at + 1, (at + s.total) // 2, s.total - 1, s.total]
    if max(steps) >= 2**31:
        reject()
    assert [s(n) for n in steps] == approx(s(steps), rel=0, abs=1e-12 * s.peak)
    assert jitted(s)(np.int32(steps)) == approx(s(steps), rel=0, abs=1e-6 * s.peak)


def test_a_final_hold_can_be_extended():
    s = lp.chain(lp.ramp(1, 0.5, over=200), lp.hold(over=700)).extend(at=600, total=2000)
    assert (s.total, s(1999)) == (2000, 0.5)


def test_a_shortened_run_does_not_overflow_int32_past_its_end_under_jit():
    s = lp.linear(1, floor=0.5, total=2 * 10**9).extend(at=10, total=10**9)
    assert jitted(s)(2**31 - 1) == 0.5


def test_a_part_with_batch_sizes_of_its_own_keeps_its_length():
    old = lp.constant(1).over(lp.Run(1000, batch_size=32))
    new = lp.linear(1).over(lp.Run("124800 samples", batch_size=[(0, 32), (100, 64)]))
    assert old.switch(100, new).total == new.total == 2000
    assert (lp.constant(1).over(lp.Run(batch_size=32)) * new).total == 2000
    assert lp.chain(old, new).total == 1000 + 124800 // 64


def test_a_second_extension_leaves_the_shares_of_the_first_plan_alone():
    s = lp.parse("chain(ramp(0, 1, over=10%), cyclic(1, period=3000), hold(over=3)).over(2000)")
    twice = s.extend(at=0, total=20).extend(at=0, total=10)
    assert twice.values() == approx(s(np.arange(0, 2000, 200)))


@pytest.mark.parametrize(
    "line", (DATA / "stored" / "edits-v1.jsonl").read_text().splitlines(), ids=len
)
def test_nested_edits_of_the_first_release_keep_their_values(line):
    saved = json.loads(line)
    s = lp.from_json(saved["json"])
    assert (s, str(s), s.total) == (lp.parse(saved["text"]), saved["text"], saved["total"])
    assert [s(n) for n in saved["steps"]] == approx(saved["lr"], rel=0, abs=1e-12 * s.peak)


def test_a_thousand_extensions_load_and_a_value_takes_the_work_of_two():
    s, left = lp.linear(1, total=10_000), 1.0
    for i in range(1, 1001):
        left *= 1 - 7 / (s.total - 7 * (i - 1))  # Each extension goes on in a line to 0.
        s = s.extend(at=7 * i, total=10_000 + 11 * i)
    loaded = lp.from_json(s.to_json())
    assert (loaded, loaded.total, loaded(21_000)) == (s, 21_000, 0)
    assert loaded([7000, 14_000]) == approx([left, left / 2], rel=1e-9)
    assert len(code_of(loaded)) == len(
        code_of(lp.linear(1, total=99).extend(7, 110).extend(14, 121))
    )


def code_of(s):
    s(0)
    return s.__call__.__code__.co_code


def test_edits_of_every_kind_do_not_nest():
    s = lp.constant(1, total=100)
    for at in range(10, 1000, 10):
        s = s.switch(at, lp.constant(at, total=at + 50)).cooldown(at + 2, 8).extend(at + 4, at + 16)
    # From 990, a quarter of the cooldown, and then half of what is left.
    assert lp.parse(str(s))([992, 994, 1000]) == approx([990, 742.5, 371.25])


def test_the_number_of_edits_has_a_limit():
    saved = json.loads(lp.constant(1).cooldown(1, 1).to_json())
    saved["schedule"]["of"] += saved["schedule"]["of"][1:] * 2000
    with pytest.raises(lp.ScheduleError, match="limit of 2,000 edits"):
        lp.from_json(json.dumps(saved))


@pytest.mark.parametrize("text", ["cooldown(at=1, over=2)", "edited(constant(1), constant(1))"])
def test_an_edit_needs_a_schedule(text):
    with pytest.raises(lp.ScheduleError, match="a schedule"):
        lp.parse(text)


def test_a_finished_run_that_switches_past_a_warm_up_is_told_of_new_stage():
    done = lp.cosine(1e-3, warmup=100, total=1000)
    with pytest.warns(UserWarning, match="new_stage"):
        done.switch(1000, lp.cosine(1e-4, warmup=100, total=1200))
    assert not done.switch(500, lp.cosine(1e-4, warmup=100, total=1200)).notes
    assert not done.switch(1000, lp.chain(done, lp.cosine(1e-4, warmup=100, total=200))).notes
