"""Configs of Hugging Face's Trainer and the tools on it, timm, LightningCLI and Hydra."""

import math

import pytest
import yaml
from pytest import approx

import lrplan as lp
from lrplan.sources import SourceOptions, read_file

HF = "learning_rate: 1e-3\nnum_train_epochs: 10\n"
AXOLOTL = "base_model: a\nsequence_len: 8\nlearning_rate: 1e-3\nnum_epochs: 10\n"
LLAMA_FACTORY = HF + "stage: sft\nfinetuning_type: lora\n"
TIMM = "sched: cosine\nlr: 1e-3\nepochs: 10\n"
LIGHTNING = """\
trainer: {max_epochs: 10}
optimizer: {class_path: torch.optim.SGD, init_args: {lr: 1}}
lr_scheduler: {class_path: StepLR, init_args: {step_size: 4, gamma: 0.5}}
"""
HYDRA = "trainer: {max_epochs: 10}\noptimizer: {_target_: torch.optim.SGD, lr: 1}\n"
STEP = "{_target_: torch.optim.lr_scheduler.StepLR, _partial_: true, step_size: 4, gamma: 0.5}"


@pytest.fixture
def read(tmp_path):
    def run(text, name="run.yaml", **overrides):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        request = SourceOptions(
            overrides=overrides, facts=lp.Run(steps_per_epoch=10), lists_mistakes=True
        )
        return read_file(tmp_path / name, request)

    return run


def flaws(source):
    notes = (*source.notes, *source.schedule.notes)
    return [(note.kind, note.key) for note in notes if hasattr(note, "kind")]


@pytest.mark.parametrize(
    ("text", "format", "total", "shares"),
    [
        (HF, "hf-args", 100, {0: 1, 50: 0.5}),
        (HF + "max_steps: 20\nwarmup_steps: 0.5\nlr_scheduler_type:", "hf-args", 20, {5: 0.5}),
        (HF + "max_steps: -1\nwarmup_steps: 0\nwarmup_ratio: 0.095", "hf-args", 100, {5: 0.5}),
        (HF + "max_steps: 20\nwarmup_steps: 40", "hf-args", 20, {10: 0.25}),
        (
            HF + "lr_scheduler_type: SchedulerType.COSINE_WITH_MIN_LR\n"
            "lr_scheduler_kwargs: '{\"min_lr_rate\": 0.2}'",
            "hf-args",
            100,
            {50: 0.6},
        ),
        (
            "wandb_version: 1\nlearning_rate: {value: 1e-3}\nnum_train_epochs: {value: 1}",
            "hf-args",
            10,
            {5: 0.5},
        ),
        ("train: {args: {learning_rate: 1e-3, num_train_epochs: 0.5}}", "hf-args", 5, {1: 0.8}),
        (
            LLAMA_FACTORY + "lr_scheduler_type: warmup_stable_decay\nwarmup_steps: 10",
            "llama-factory",
            100,
            {40: 1, 70: 0.5},
        ),
        (AXOLOTL + "warmup_steps:\nwarmup_ratio:\nlr_scheduler:", "axolotl", 100, {1: 1 / 3}),
        (AXOLOTL + "num_epochs: 1000", "axolotl", 10000, {50: 0.5}),
        (AXOLOTL + "warmup_steps: 1", "axolotl", 100, {1: 0.5, 51: 0.5}),
        (AXOLOTL + "warmup_ratio: 0.109", "axolotl", 100, {5: 0.5}),
        (AXOLOTL + "warmup_steps: 0\ncosine_min_lr_ratio: 0.2", "axolotl", 100, {50: 0.6}),
        (
            AXOLOTL + "warmup_steps: 20\ncosine_min_lr_ratio: 0.2\ncosine_constant_lr_ratio: 0.8",
            "axolotl",
            100,
            {10: 0.5, 50: 0.6, 90: 0.2},
        ),
        (AXOLOTL + "warmup_steps: 20\nlr_scheduler: one_cycle", "axolotl", 100, {0: 0.04, 19: 1}),
    ],
)
def test_the_trainers_arguments(read, text, format, total, shares):
    source = read(text)
    assert (source.format, source.schedule.total, flaws(source)) == (format, total, [])
    assert {step: source.schedule(step) / 1e-3 for step in shares} == approx(shares)


@pytest.mark.parametrize(
    ("text", "rule", "key"),
    [
        (HF + "lr_scheduler_type: constant\nwarmup_steps: 5", "warmup-ignored", "warmup_steps"),
        (HF + "warmup_steps: 5\nwarmup_ratio: 0.1", "no-effect", "warmup_ratio"),
        (HF + "warmup_step: 5", "misspelt", "warmup_step"),
        (HF + "lr_schedular_type: cosine", "misspelt", "lr_schedular_type"),
        (HF + "warm_up_ratio: 0.1", "misspelt", "warm_up_ratio"),
        (AXOLOTL + "lr_scheduler_type: linear", "misspelt", "lr_scheduler_type"),
        (AXOLOTL + "cosine_min_lr_ratio: 1", "flat-decay", "cosine_min_lr_ratio"),
        (
            AXOLOTL + "lr_scheduler: linear\ncosine_min_lr_ratio: .1",
            "no-effect",
            "cosine_min_lr_ratio",
        ),
        (TIMM + "decay_epochs: 3", "no-effect", "decay_epochs"),
        (TIMM + "min_lr: 1e-3", "flat-decay", "min_lr"),
        (TIMM.replace("cosine", "none") + "warmup_epochs: 3", "warmup-ignored", "warmup_epochs"),
    ],
)
def test_a_mistake_is_flagged_once_under_the_files_key(read, text, rule, key):
    assert flaws(read(text)) == [(rule, key)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HF + "scheduler: cosine", "overrides={'lr_scheduler_type': ...}"),
        (HF + "lr_scheduler_type: cosin", "Did you mean"),
        (HF + "warmup_ratio: 100", "run.yaml:3: warmup_ratio=100 is above 1"),
        (AXOLOTL + "lr_scheduler: one_cycle\njagged_restart_steps: 9", "drawn only over"),
        ("sched: cosine\nlr_base: 0.1", "--batch-size"),
        (LIGHTNING.replace("StepLR", "mine.StepLR"), "{'lr_scheduler.class_path': NAME}"),
        (HYDRA + "scheduler: {name: cosine}", "no scheduler has a _target_"),
        (HYDRA + "defaults: [scheduler: cosine]", "scheduler/cosine.yaml"),
        (HYDRA.replace("lr: 1", "lr: '${eval:1}'"), "overrides={'optimizer.lr': ...}"),
    ],
)
def test_what_is_not_understood_is_not_guessed(read, text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        read(text)


def test_timm_scales_lr_base(read):
    text = "sched: cosine\nlr:\nlr_base: 0.1\nbatch_size: 128\nworld_size: 4\nopt: "
    peaks = [read(text + opt).schedule.peak for opt in ("sgd", "adamw")]
    assert peaks == approx([0.2, 0.1 * math.sqrt(2)])


@pytest.mark.parametrize(
    ("text", "format"),
    [
        (LIGHTNING, "lightning-cli"),
        (yaml.safe_dump({"fit": yaml.safe_load(LIGHTNING)}), "lightning-cli"),
        (LIGHTNING.replace("init_args: {lr: 1}", "lr: 1"), "lightning-cli"),
        (
            LIGHTNING.replace("\n", "\n  ").replace(
                "  optimizer", "model:\n init_args:\n  optimizer"
            ),
            "lightning-cli",
        ),
        (HYDRA + f"scheduler: {STEP}\nnoise_scheduler: {{_target_: diffusers.DDPM}}", "hydra"),
        (HYDRA + f"lr_scheduler: {{interval: epoch, scheduler: {STEP}}}", "hydra"),
    ],
)
def test_torchs_schedulers_step_once_an_epoch(read, text, format):
    source = read(text)
    s = source.schedule
    assert (source.format, s.total, s(39), s(40), s(80)) == (format, 100, 1, 0.5, 0.25)


def test_a_config_may_say_that_its_scheduler_steps_with_each_update(read):
    assert read(HYDRA + f"scheduler: {STEP}\ninterval: step").schedule(4) == 0.5


def test_schedulers_in_sequence(read):
    rise = "{_target_: torch.optim.lr_scheduler.ConstantLR, factor: 0.1, total_iters: 2}"
    both = f"_target_: torch.optim.lr_scheduler.SequentialLR, schedulers: [{rise}, {STEP}]"
    s = read(HYDRA + f"scheduler: {{{both}, milestones: [2]}}").schedule
    assert (s(19), s(20), s(60)) == approx((0.1, 1, 0.5))


def test_lightning_stops_at_the_first_limit(read):
    totals = [read(LIGHTNING, **{"trainer.max_steps": n}).schedule.total for n in (-1, 70, 700)]
    assert totals == [100, 70, 100]


def test_hydra_composes_its_defaults(read, tmp_path):
    files = {
        "model/net.yaml": "defaults: [base]\noptimizer: {lr: 2}",
        "model/base.yaml": "optimizer: {_target_: torch.optim.SGD, lr: 1}",
        "scheduler/step.yaml": STEP,
        "scheduler/old.yaml": "{_target_: torch.optim.lr_scheduler.CosineAnnealingLR, T_max: 1}",
        "experiment/long.yaml": "# @package _global_\n"
        "defaults: [override /scheduler@model.scheduler: step]\n"
        "trainer: {max_epochs: 20}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    groups = "model: net, scheduler@model.scheduler: old, logger: missing, experiment: long"
    own = "trainer: {max_epochs: 5}\n"
    source = read(f"{own}defaults: [_self_, {groups}]")
    assert (source.schedule.total, source.schedule(39), source.schedule(40)) == (200, 2, 1)
    files_of = {key.key: key.file for key in source.keys}
    assert files_of["model.optimizer.lr"] == tmp_path / "model/net.yaml"
    source = read(f"{own}defaults: [{groups}]", **{"model.scheduler.gamma": 0.25})
    assert (source.schedule.total, source.schedule(40)) == (50, 0.5)
