"""The fine-tuning trainers' options, against arithmetic from the formulas in their sources."""

import math

import pytest
from pytest import approx
from reading import read

import lrplan as lp
from lrplan.analysis import ScheduleSummary

OPTIM = "actor_rollout_ref.actor.optim"
VERL = f"python -m verl.trainer.main_ppo trainer.total_epochs=10 {OPTIM}.lr=1"
VERL_SFT = "torchrun -m verl.trainer.sft_trainer trainer.total_epochs=10"
MODEL = "--pretrained_model_name_or_path m --learning_rate 1 --max_train_steps 100"
KOHYA = f"accelerate launch train_network.py {MODEL} --network_module networks.lora"
DIFFUSERS = f"{MODEL} --lr_scheduler linear --lr_warmup_steps 10"
ACCUMULATES = "--gradient_accumulation_steps 4"
SWIFT = "swift sft --model m --learning_rate 1"
MLX = "mlx_lm.lora --model m --train --iters 100"
AXOLOTL = "base_model: m\nsequence_len: 8\nlearning_rate: 1\nmax_steps: 100\n"
TRAINER = "learning_rate: 1\nmax_steps: 100\n"


def cosine(done):
    return (1 + math.cos(math.pi * done)) / 2


def source_of(folder, files, **arguments):
    """Read some files, or a single command."""
    return read(folder, {"a.sh": files} if isinstance(files, str) else files, **arguments)


# With 10 steps in an epoch: the command or the files, the total, and some rates.
DRAWN = {
    "verl: 0 warm-up steps yield to the ratio": (
        f"{VERL} {OPTIM}.lr_warmup_steps=0 {OPTIM}.lr_warmup_steps_ratio=0.1",
        100,
        {5: 0.5, 50: 1},
    ),
    "verl: the epochs end the run part of the way down": (
        f"{VERL} {OPTIM}.lr_scheduler_type=cosine trainer.total_training_steps=400",
        100,
        {99: cosine(99 / 400)},
    ),
    "verl: a config that comes with verl need not be found": (
        f"{VERL} --config-path=config --config-name=ppo_megatron_trainer.yaml",
        100,
        {50: 1},
    ),
    "verl: the user's config is read": (
        {
            "a.sh": "python -m verl.trainer.main_ppo --config-name=mine trainer.total_epochs=10",
            "mine.yaml": "defaults: [ppo_trainer, _self_]\n"
            "actor_rollout_ref: {actor: {optim: {lr: 2}}}",
        },
        100,
        {50: 2},
    ),
    "verl: a group is chosen beside its keys": (
        f"{VERL_SFT} optim=megatron optim.lr=1 optim.lr_decay_style=linear optim.min_lr=0.5",
        100,
        {50: 0.75},
    ),
    "kohya: a percentage is a share": (
        f"{KOHYA} --lr_scheduler linear --lr_warmup_steps 20%",
        100,
        {10: 0.5, 60: 0.5},
    ),
    "kohya: only the text encoder trains": (
        f"{KOHYA} --unet_lr 3 --text_encoder_lr 2 --network_train_text_encoder_only",
        100,
        {0: 2},
    ),
    "kohya: a U-Net at rate 0 does not train": (f"{KOHYA} --unet_lr 0", 100, {0: 1}),
    "kohya: full fine-tuning has no unet_lr": (
        {
            "a.sh": "accelerate launch sdxl_train.py --config_file c.toml",
            "c.toml": "learning_rate = 1\nunet_lr = 2\nmax_train_steps = 100",
        },
        100,
        {0: 1},
    ),
    "diffusers: one script multiplies by the accumulation": (
        f"accelerate launch train_text_to_image_sdxl.py {DIFFUSERS} {ACCUMULATES}",
        100,
        {20: 0.5, 76: 0.9},
    ),
    "diffusers: another does not": (
        f"accelerate launch train_text_to_image.py {DIFFUSERS} {ACCUMULATES}",
        100,
        {5: 0.5, 55: 0.5},
    ),
    "diffusers: Flax has no scheduler": (
        f"python train_text_to_image_flax.py {DIFFUSERS}",
        100,
        {0: 1, 99: 1},
    ),
    "swift: max_epochs stops the run, and a share is of the whole plan": (
        f"{SWIFT} --num_train_epochs 10 --max_epochs 4 --warmup_ratio 0.2",
        40,
        {10: 0.5, 36: cosine(0.2)},
    ),
    "swift: only the vision tower trains": (
        f"{SWIFT} --max_steps 100 --freeze_llm true --freeze_vit false --vit_lr 2",
        100,
        {0: 2},
    ),
    "swift: a config without a rate still chooses the default": (
        {"a.sh": "swift sft c.yaml", "c.yaml": "tuner_type: full"},
        30,
        {0: 1e-5},
    ),
    "megatron-swift: the fraction wins": (
        "megatron sft --lr 1 --train_iters 100 --lr_warmup_fraction 0.2 --lr_warmup_iters 5",
        100,
        {10: 0.5, 60: 0.5},
    ),
    "mlx-lm: the config fills what the flags leave": (
        {
            "a.sh": f"{MLX} -c c.yaml",
            "c.yaml": "lr_schedule: {name: cosine_decay, arguments: [2, 100]}",
        },
        100,
        {50: 1},
    ),
    "trl: Accelerate's file is not the job's config": (
        "accelerate launch --config_file zero3.yaml trl/scripts/sft.py --max_steps 100",
        100,
        {50: 1e-5},
    ),
    "a missing config is harmless if the flags say it all": (
        f"{SWIFT} --config c.yaml --max_steps 100 --warmup_steps 0 --lr_scheduler_type linear",
        100,
        {50: 0.5},
    ),
}


@pytest.mark.parametrize(("files", "total", "rates"), DRAWN.values(), ids=DRAWN)
def test_the_curve_is_the_trainers(tmp_path, files, total, rates):
    source = source_of(tmp_path, files, steps_per_epoch=10)
    assert (source.stop or source.schedule.total) == total
    assert {step: source.schedule(step) for step in rates} == approx(rates)


@pytest.mark.parametrize(
    ("files", "key", "value"),
    [
        (
            f"{VERL} {OPTIM}.lr_scheduler_type=cosine {OPTIM}.zero_indexed_step=false",
            f"{OPTIM}.zero_indexed_step",
            "true",
        ),
        (f"{VERL} trainer.critic_warmup=5", "trainer.critic_warmup", "0"),
        (f"{KOHYA} --block_lr 1,2", "block_lr", None),
        (f"{KOHYA} --initial_step 5", "initial_step", None),
        (f"{KOHYA} --multi_gpu --lr_scheduler linear --lr_warmup_steps 8", "num_processes", "2"),
        (f"python mine.py {DIFFUSERS} {ACCUMULATES}", "gradient_accumulation_steps", "1"),
        (f"accelerate launch --multi_gpu train_vqgan.py {DIFFUSERS}", "num_processes", "1"),
        (
            f"{MLX} --learning-rate 1 --optimizer adafactor",
            "optimizer_config.adafactor.relative_step",
            "false",
        ),
        ({"a.yaml": "lr_scheduler_type: linear\nmax_steps: 9\nloss_type: ipo"}, "learning_rate", 1),
    ],
)
def test_a_refusal_names_a_setting_that_works(tmp_path, files, key, value):
    with pytest.raises(lp.ScheduleError, match=key):
        source_of(tmp_path, files)
    assert source_of(tmp_path, files, overrides={key: value}).schedule.peak == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{VERL} model_engine=veomni", "model_engine"),
        (f"{VERL_SFT} optim=automodel optim.lr=1", "automodel"),
        (f"{VERL} trainer.v1.trainer_mode=separate_async", "trainer_mode"),
        (f"{VERL} --config-name=mine", "mine.yaml"),
        (f"{MLX} --config absent.yaml", "absent.yaml"),
        (f"{SWIFT} absent.yaml --max_steps 100", "absent.yaml"),
        (f"{KOHYA} --config_file absent.toml", "absent.toml"),
        (
            f"{KOHYA} --optimizer_type Adafactor "
            "--optimizer_args relative_step=False warmup_init=True",
            "warmup_init",
        ),
        (
            f"{KOHYA} --optimizer_type AdamWScheduleFree --optimizer_args warmup_steps=9",
            "warmup_steps",
        ),
    ],
)
def test_what_is_not_followed_is_refused(tmp_path, command, cause):
    with pytest.raises(lp.ScheduleError, match=cause):
        source_of(tmp_path, command)


@pytest.mark.parametrize(
    ("files", "kind", "key"),
    [
        (f"{SWIFT} --max_steps 99 --warmup_ratio 0.1 --warmup_steps 5", "refused", "warmup_ratio"),
        (f"{KOHYA} --lr_scheduler linear --lr_warmup_steps 1.0", "refused", "lr_warmup_steps"),
        ({"a.yaml": AXOLOTL + "rl: simpo\nwarmup_ratio: 0.1"}, "refused", "warmup_ratio"),
        (
            {"a.yaml": TRAINER + "lr_scheduler_type: reduce_lr_on_plateau\neval_strategy: 'no'"},
            "refused",
            "eval_strategy",
        ),
        ({"a.yaml": TRAINER + "lr_scheduler_type: wsd(warmup=3%)"}, "refused", "lr_scheduler_type"),
    ],
)
def test_a_mistake_is_reported_at_its_key(tmp_path, files, kind, key):
    notes = source_of(tmp_path, files, steps_per_epoch=10).notes
    assert (kind, key) in [(note.kind, note.key) for note in notes if hasattr(note, "kind")]


def test_the_arguments_that_an_attached_trainer_saved_are_no_mistake(tmp_path):
    text = TRAINER + "lr_scheduler_type: linear\nwarmup_steps: 3\n"
    text += "lr_scheduler_kwargs:\n  needs_lrplan_attach: wsd(1, warmup=3%)"
    source = source_of(tmp_path, {"a.yaml": text})
    assert source.schedule(50) == 1
    assert not any(getattr(note, "kind", "") == "refused" for note in source.notes)


def test_repeated_prompts_need_the_steps_of_an_epoch(tmp_path):
    command = "trl grpo --model_name_or_path m --num_train_epochs 1"
    data = {"dataset_size": 160, "batch_size": 16}
    with pytest.raises(lp.ScheduleError, match=r"num_generations.*steps_per_epoch"):
        source_of(tmp_path, command, **data)
    assert source_of(tmp_path, command, steps_per_epoch=80, **data).schedule.total == 80


def test_a_small_dataset_without_a_batch_size_keeps_the_share_of_the_warm_up(tmp_path):
    text = "learning_rate: 1\nnum_train_epochs: 3\nwarmup_steps: 0.1"
    summary = ScheduleSummary(source_of(tmp_path, {"a.yaml": text}, dataset_size=230).schedule)
    assert summary.describe_step(summary.provisional.curve.warmup) == "10% of the run"
    assert summary.needs == ["batch_size"]
    assert summary.numbers["warmup"] is None


@pytest.mark.parametrize(
    ("files", "is_torch"),
    [
        ({"a.sh": "torchrun fit.py --speed 3"}, True),
        ({"a.sh": "python -m maxtext.train steps=3"}, False),
        ({"a.sh": "python -m paddle.distributed.launch train.py"}, False),
        ({"a.sh": "python fit.py --speed 3", "fit.py": "import keras"}, False),
    ],
)
def test_trace_is_offered_for_torch_jobs_only(tmp_path, files, is_torch):
    with pytest.raises(lp.ScheduleError) as error:
        source_of(tmp_path, files)
    assert ("lrplan trace" in str(error.value)) == is_torch
