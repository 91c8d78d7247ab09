import math

import numpy as np
import pytest
from dialect_checks import flaws, phases

import lrplan as lp

BASE = {"init_lr": 0, "max_lr": 1, "min_lr": 0, "lr_warmup_steps": 10, "lr_decay_steps": 110}
WSD = {"wsd_decay_steps": 20, "lr_wsd_decay_style": "linear"}


def build(style, **changes):
    return lp.dialect("megatron.OptimizerParamScheduler", lr_decay_style=style, **BASE | changes)


def test_a_warmup_may_end_between_updates():
    s = build("linear", lr_warmup_steps=2.5, lr_decay_steps=12.5)
    np.testing.assert_allclose(s([2, 3, 12, 13]), [0.8, 0.95, 0.05, 0])


def test_lengths_in_samples_count_by_the_increment():
    s = build("linear", lr_warmup_steps=80, lr_decay_steps=400, increment=32)
    np.testing.assert_allclose(s([2, 3, 12, 13]), [0.8, 0.95, 0.05, 0])
    assert s.total == 13
    unwarmed = build("inverse-square-root", lr_warmup_steps=0, increment=16)
    np.testing.assert_allclose(unwarmed([0, 1, 4]), [1, 1 / 4, 1 / 8])


def test_inverse_square_root_drops_to_the_floor_after_its_length():
    s = build("inverse-square-root", min_lr=0.01)
    np.testing.assert_allclose(s([110, 111]), [math.sqrt(10 / 110), 0.01])
    assert phases(build("inverse-square-root", min_lr=0.5))["floor"] == 40


def test_wsd():
    want = {"warm-up": 0, "stable": 10, "decay": 90, "floor": 110}
    assert phases(build("WSD", **WSD).over(200)) == want
    too_long = build("WSD", **WSD | {"wsd_decay_steps": 110})
    np.testing.assert_allclose(too_long([10, 11]), [1, 0.9])
    assert list(build("WSD", wsd_decay_steps=0)([110, 111])) == [1, 0]


def test_weight_decay_does_not_touch_the_rate():
    decay = {"start_wd": 0.01, "end_wd": 0.1, "wd_incr_steps": 50, "wd_incr_style": "cosine"}
    np.testing.assert_array_equal(build("cosine", **decay).values(), build("cosine").values())


@pytest.mark.parametrize(
    ("style", "changes", "want"),
    [
        ("cosine", {"lr_wsd_decay_style": "exponential"}, []),
        ("cosine", {"min_lr": 1}, [("flat-decay", "min_lr")]),
        ("cosine", WSD, [("no-effect", "wsd_decay_steps")]),
        ("constant", {"min_lr": 0.1}, [("no-effect", "min_lr")]),
        ("linear", {"init_lr": 0.1, "lr_warmup_steps": 0}, [("no-effect", "init_lr")]),
    ],
)
def test_flaws(style, changes, want):
    assert flaws(build(style, **changes)) == want


@pytest.mark.parametrize(
    ("style", "changes", "named"),
    [
        ("wsd", WSD, "Did you mean 'WSD'"),
        ("WSD", {}, "wsd_decay_steps"),
        ("WSD", {"wsd_decay_steps": 5}, "lr_wsd_decay_style=None"),
        ("cosine", {"min_lr": 2}, "min_lr=2"),
        ("cosine", {"lr_warmup_steps": 110}, "lr_warmup_steps=110"),
    ],
)
def test_refusals(style, changes, named):
    with pytest.raises(lp.ScheduleError, match=named):
        build(style, **changes)


FLAGS = (
    "python pretrain_gpt.py --lr 1 --min-lr 0.1 --train-samples 2001 --lr-decay-samples 1900 "
    "--lr-warmup-samples 101 --seq-length 8 "
)
WSD_FLAGS = "--lr-decay-style WSD --lr-wsd-decay-samples 705 --lr-wsd-decay-style "
HEIGHTS = {
    WSD_FLAGS + "linear": lambda seen: 1 - wsd_share(seen),
    WSD_FLAGS + "cosine": lambda seen: (math.cos(math.pi * wsd_share(seen)) + 1) / 2,
    WSD_FLAGS + "exponential": lambda seen: 2 * 0.5 ** wsd_share(seen) - 1,
    WSD_FLAGS + "minus_sqrt": lambda seen: 1 - math.sqrt(wsd_share(seen)),
    "--lr-decay-style linear": lambda seen: 1 - (seen - 101) / 1799,
    "--lr-decay-style inverse-square-root": lambda seen: (math.sqrt(101 / seen) - 0.1) / 0.9,
}


def wsd_share(seen):
    return max(seen - (1900 - 705), 0) / 705


def load(tmp_path, flags):
    script = tmp_path / "run.sh"
    script.write_text(FLAGS + flags + "\n")
    return lp.load(script)


@pytest.mark.parametrize("style", HEIGHTS)
@pytest.mark.parametrize(
    "sizes",
    [
        {0: 4, 400: 8, 12_000: 16},
        {0: 6, 500: 10, 11_111: 35},  # The thresholds fall inside batches.
        {0: 12, 100: 4, 120: 24, 99_000: 48},  # One size is skipped, and one is never reached.
        {0: 7},
    ],
)
def test_a_step_batch_size_schedule_advances_the_rate_by_samples(tmp_path, style, sizes):
    written = " ".join(f"{tokens}:{size}" for tokens, size in sizes.items())
    s = load(tmp_path, f"{style} --step-batch-size-schedule '{written}'")
    seen, rates, batches = 0, [], []
    while seen < 2001:
        decayed = 0.1 if seen > 1900 else 0.1 + 0.9 * HEIGHTS[style](max(seen, 101))
        rates.append(seen / 101 if seen <= 101 else decayed)
        batches.append([size for tokens, size in sizes.items() if seen >= tokens // 8][-1])
        seen += batches[-1]
    np.testing.assert_allclose(s.values(), rates, rtol=1e-12)
    np.testing.assert_allclose([s(step) for step in range(s.total)], rates, rtol=1e-12)
    assert [s.batch_size_at(step) for step in range(s.total)] == batches
    assert lp.parse(str(s)) == s


def test_the_phases_of_wsd_under_a_step_batch_size_schedule(tmp_path):
    s = load(tmp_path, WSD_FLAGS + "linear --step-batch-size-schedule '0:10 8K:50'")
    assert phases(s) == {"warm-up": 0, "stable": 11, "decay": 104, "floor": 118}
    assert (s.total, s.step_at("8k tokens")) == (121, 100)


def test_rampup_batch_size_drops_a_last_batch_that_is_not_full(tmp_path):
    s = load(tmp_path, WSD_FLAGS + "linear --global-batch-size 20 --rampup-batch-size 10 10 90")
    assert s.total == 9 + (2001 - 90) // 20


def test_without_an_increment_each_update_counts_its_own_batch():
    s = build("linear", increment=None)
    ramp = lp.Run(batch_size=[(0, 5), (4, 30)])
    np.testing.assert_allclose(s.over(ramp).values(), [0, 0.5, 1, 0.95, 0.9, 0.6, 0.3])
    later = lp.chain(lp.hold(1, over=3), s).over(ramp)
    np.testing.assert_allclose(later([3, 4, 5]), [0, 0.5, 0.75])
    with pytest.raises(lp.ScheduleError, match="batch_size"):
        s(0)


@pytest.mark.parametrize(
    ("batch", "kept"),
    [("--global-batch-size 20", False), ("--step-batch-size-schedule '0:10 8K:50'", True)],
)
def test_lengths_in_samples_convert_back_to_flags_in_samples(tmp_path, batch, kept):
    s = load(tmp_path, f"{WSD_FLAGS}linear {batch}")
    code = lp.convert(s, "megatron").code
    assert "iters" not in code
    script = tmp_path / "converted.sh"
    run = f"--train-samples 2001 --seq-length 8 {batch if kept else ''}"
    script.write_text(f"python pretrain_gpt.py {run} {code}")
    np.testing.assert_array_equal(lp.load(script).values(), s.values())
