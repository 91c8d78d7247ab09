"""Each trainer's flags."""

import math

import pytest
from pytest import approx

import lrplan as lp
from lrplan.sources import SourceOptions, read_source


@pytest.fixture
def script(tmp_path):
    def write(text, name="train.sh"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def read(source, **overrides):
    return read_source(source, SourceOptions(overrides=overrides))


MEGATRON = "pretrain_gpt.py --lr 1 --min-lr 0.1 --lr-decay-style cosine --global-batch-size 8 "


@pytest.mark.parametrize(
    "lengths",
    [
        "--train-iters 150 --lr-decay-iters 100 --lr-warmup-iters 20",
        "--train-iters 150 --lr-decay-iters 100 --lr-warmup-fraction .2",
        "--train-samples 1_203 --lr-decay-samples 800 --lr-warmup-samples 160",
        "--train-samples 9999 --train-tokens 4800 --lr-decay-tokens 3200 --lr-warmup-tokens 640 "
        "--seq-length 4",
    ],
)
def test_megatron(lengths):
    s = read(MEGATRON + lengths).schedule
    assert (s.total, [s(n) for n in (10, 20, 60, 120)]) == (150, approx([0.5, 1, 0.55, 0.1]))


@pytest.mark.parametrize(
    ("lengths", "key"),
    [
        ("--train-iters 5000 --lr-decay-iters 500 --lr-warmup-iters 1000", "lr_warmup_iters"),
        ("--train-iters 50 --lr-warmup-fraction 1", "lr_warmup_fraction"),
        ("--train-iters 50 --lr-warmup-samples 8", "lr_warmup_samples"),
        ("--train-iters 50 --lr-decay-samples 400", "lr_decay_samples"),
        ("--train-iters 50 --train-samples 400", "train_samples"),
        ("--train-iters 50 --rampup-batch-size 2 2 72", "rampup_batch_size"),
        ("--train-iters 50 --lr-warmup-iters 5 --lr-warmup-fraction .1", "lr_warmup_iters"),
        ("--train-samples 400 --lr-warmup-iters 5", "lr_warmup_iters"),
        ("--train-samples 400 --lr-decay-iters 50", "lr_decay_iters"),
    ],
)
def test_a_megatron_command_that_cannot_start_is_refused(lengths, key):
    for start in (MEGATRON, "pretrain_gpt.py --lr 3e-4 --min-lr 3e-5 "):
        (found,) = [f for f in lp.check(start + lengths) if f.id == "refused"]
        assert key in found.message


def test_megatron_allows_a_warm_up_of_zero_in_the_other_unit():
    assert not lp.check(MEGATRON + "--train-iters 50 --lr-warmup-samples 0")
    assert not lp.check(MEGATRON + "--train-samples 400 --lr-warmup-iters 0")


@pytest.mark.parametrize(
    ("flag", "meant"),
    [
        ("--min-lrr 0.1", "min_lr"),
        ("--mni-lr 0.1", "min_lr"),
        ("--lr-min 0.1", "min_lr"),
        ("--lr-warmup-steps 10", "lr_warmup_iters"),
        ("--warmup-ratio 0.1", "lr_warmup_fraction"),
        ("--lr-decay-steps 50", "lr_decay_iters"),
        ("--lr-scheduler-type cosine", "lr_decay_style"),
    ],
)
def test_a_misspelt_megatron_flag_is_found(flag, meant):
    (found,) = lp.check(f"pretrain_gpt.py --lr 1 --train-iters 50 --weight-decay 0.1 {flag}")
    assert (found.id, found.message.split()[-1]) == ("misspelt", f"{meant}.")


@pytest.mark.parametrize(
    ("key", "meant"), [("lr_warmup_ratio", "warmup_ratio"), ("warmup_iters", "warmup_steps")]
)
def test_a_trainer_argument_in_other_words_is_found(script, key, meant):
    (found,) = lp.check(script(f"learning_rate: 1\nnum_train_epochs: 3\n{key}: 0.1", "sft.yaml"))
    assert (found.id, found.line, found.message.split()[-1]) == ("misspelt", 3, f"{meant}.")


def test_a_warm_up_longer_than_the_run_is_read():
    s = read(MEGATRON + "--train-iters 10 --lr-warmup-iters 20").schedule
    assert (s.total, s(5)) == (10, 0.25)
    s = read("train.py --sched cosine --lr 1 --warmup-lr 0 --epochs 2 --warmup-epochs 4").schedule
    assert list(s.over(lp.Run(steps_per_epoch=1)).values()) == [0, 0.25]


def test_megatrons_batch_ramp_slows_the_schedule():
    lengths = "--train-samples 1200 --lr-decay-samples 800 --lr-warmup-samples 160"
    s = read(f"{MEGATRON} {lengths} --rampup-batch-size 2 2 72").schedule
    seen, rates = 0, []
    while seen < 1200:
        wave = math.cos(math.pi * min(1, (seen - 160) / 640))
        rates.append(seen / 160 if seen < 160 else 0.55 + 0.45 * wave)
        seen += min(8, 2 + seen // 24 * 2)
    assert list(s.values()) == approx(rates)


def test_fairseq():
    s = read(
        "fairseq-train data --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 "
        "--warmup-init-lr '1e-07' --min-lr 1e-09 --max-update 20000"
    ).schedule
    assert (s(0), s(4000), s(16000), s.total) == approx((1e-7, 5e-4, 2.5e-4, 20000))
    s = read(
        "fairseq-train --lr 1 --lr-scheduler tri_stage --phase-ratio '[.1,.4,.5]' --max-update 100"
    ).schedule
    assert [phase.end for phase in s.phases[:2]] == [10, 50]


def test_timm_scales_its_rate_by_the_launchers_devices(show):
    command = "./distributed_train.sh 4 /data --sched multistep --decay-milestones 2 4 -b 256"
    shown = show(command + " --epochs 6 --warmup-epochs 0", "--steps-per-epoch", 10, "--at", 0)
    assert (shown["peak"], shown["total"], shown["final"]) == approx((0.4, 60, 0.004))


def test_diffusers_ignores_a_warm_up_when_constant():
    source = read(
        "t.py --pretrained_model_name_or_path=sd --learning_rate=1e-4 "
        "--lr_warmup_steps=50 --max_train_steps=400"
    )
    assert (source.schedule(0), source.schedule.total) == (1e-4, 400)
    assert (source.notes[-1].kind, source.notes[-1].key) == ("warmup-ignored", "lr_warmup_steps")
