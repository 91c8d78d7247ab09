"""Each trainer's defaults and traps, against arithmetic from the formulas in its source."""

import math

import pytest
from fvcore.common import param_scheduler as fvcore
from pytest import approx
from reading import read, write

import lrplan as lp


def cosine(done):
    return (1 + math.cos(math.pi * done)) / 2


LIBAI = {
    "configs/common/train.py": """
        from libai.config import LazyCall
        from libai.scheduler import WarmupCosineLR
        train = dict(train_iter=40, train_epoch=0, warmup_ratio=0,
                     scheduler=LazyCall(WarmupCosineLR)(warmup_factor=0.0, alpha=0.0))
        """,
    "configs/common/optim.py": """
        import oneflow as flow
        from libai.config import LazyCall
        optim = LazyCall(flow.optim.AdamW)(lr=1e-4)
        """,
}
MMENGINE = """
    optim_wrapper = dict(optimizer=dict(type="SGD", lr=1.0))
    param_scheduler = dict(type="MultiStepLR", milestones=[2, 3])
    train_cfg = dict(by_epoch=True, max_epochs=4)
    """
NEMO = "trainer: {{max_steps: -1, max_epochs: 10}}\nmodel: {{optim: {{lr: 1, sched: {{{}}}}}}}"
VERL = "python -m verl.trainer.main_ppo trainer.total_epochs=10 actor_rollout_ref.actor.optim.lr=1"
PADDLE = "epoch: 10\nLearningRate:\n  base_lr: 1\n  schedulers:\n  - {}\n  - !LinearWarmup {}"

# With 10 steps in an epoch: the files, the total, and some rates.
CASES = {
    "libai: the longer length, and a warm-up that aims at the cosine": (
        {
            "configs/a.py": """
                from .common.train import train
                from .common.optim import optim
                from .common.absent import model
                model.cfg.width = 8
                optim.lr = 0.5 * 2
                train.train_epoch = 10
                train.warmup_ratio = 0.095
                """,
            **LIBAI,
        },
        100,
        {5: cosine(0.1) / 2, 50: 0.5},
    ),
    "libai: get_config, and milestones as shares": (
        {
            "projects/p/a.py": """
                from libai.config import LazyCall, get_config
                from libai.scheduler import WarmupMultiStepLR
                train = get_config("common/train.py").train
                optim = get_config("common/optim.py").optim
                drops = LazyCall(WarmupMultiStepLR)(warmup_factor=0, milestones=[0.5])
                train.update(scheduler=drops)
                """,
            **LIBAI,
        },
        40,
        {19: 1e-4, 20: 1e-5},
    ),
    "mmengine: a child merges into its base": (
        {
            "a.py": "_base_ = ['b.py']\noptim_wrapper = dict(optimizer=dict(lr=2 * _base_.half))",
            "b.py": MMENGINE + "half = 0.25",
        },
        40,
        {19: 0.5, 20: 0.05, 30: 0.005},
    ),
    "mmengine: a ramp has one interval fewer, and overlaps multiply": (
        {
            "a.py": """
                from mmengine.config import read_base
                from mmengine.optim import LinearLR
                with read_base():
                    from .b import *
                param_scheduler = [
                    dict(type=LinearLR, start_factor=0.2, by_epoch=False, end=25),
                    param_scheduler,
                    dict(type="CosineAnnealingMomentum", eta_min=0.5),
                ]
                """,
            "b.py": MMENGINE,
        },
        40,
        {0: 0.2, 12: 0.6, 21: 0.09, 24: 0.1},
    ),
    "mmengine: a cosine by iterations, after _delete_": (
        {
            "a.py": """
                _base_ = "b.py"
                param_scheduler = dict(_delete_=True, type="CosineAnnealingLR", eta_min=0.2,
                                       begin=2, convert_to_iter_based=True)
                """,
            "b.py": MMENGINE,
        },
        40,
        {20: 1, 30: 0.6},
    ),
    "mmengine: at an epoch's end, a floor's scheduler that counts iterations goes first": (
        {
            "a.py": """
                _base_ = "b.py"
                param_scheduler = [
                    dict(type="ExponentialLR", gamma=0.5),
                    dict(type="PolyLR", eta_min=0.2, by_epoch=False, end=21),
                ]
                """,
            "b.py": MMENGINE,
        },
        40,
        {9: 0.64, 10: 0.3, 15: 0.25},
    ),
    "nemo: the trainer's length wins": (
        {"a.yaml": NEMO.format("name: WarmupAnnealing, max_steps: 9").replace("-1", "100")},
        100,
        {50: 0.5},
    ),
    "kohya: each process steps the scheduler": (
        {
            "a.sh": "accelerate launch --num_processes 4 train_network.py --network_module m "
            "--learning_rate 1 --lr_scheduler linear --lr_warmup_steps 80 --max_train_steps 100"
        },
        100,
        {10: 0.5, 60: 0.5},
    ),
    "openrlhf: PPO's epochs multiply its episodes": (
        {
            "a.sh": "python -m openrlhf.cli.train_ppo_ray "
            "--train.num_episodes 2 --train.max_epochs 5"
        },
        100,
        {3: 1e-6},
    ),
    "torchtitan: a recipe": (
        {
            "config_registry.py": """
                from torchtitan.components.optimizer import default_adamw
                from torchtitan.trainer import Trainer
                def small():
                    return Trainer.Config(optimizer=default_adamw(1.0),
                        validator=Validator(steps=7), training=TrainingConfig(steps=1000))
                """
        },
        1000,
        {0: 1 / 200, 600: 0.5},
    ),
    "verl: a constant by default": ({"a.sh": VERL}, 100, {0: 1, 99: 1}),
    "verl: a share is rounded down": (
        {"a.sh": VERL + " +actor_rollout_ref.actor.optim.lr_warmup_steps_ratio=0.109"},
        100,
        {5: 0.5},
    ),
    "verl: fine-tuning has a cosine": (
        {"a.sh": "torchrun -m verl.trainer.fsdp_sft_trainer optim.lr=1 trainer.total_epochs=10"},
        100,
        {5: 0.5, 55: 0.5},
    ),
    "kohya: tables are joined, epochs win, and the U-Net has its own rate": (
        {
            "a.toml": "[a]\nlearning_rate = 9.0\nunet_lr = 1.0\nlr_scheduler = 'linear'\n"
            "[b]\nmax_train_steps = 7\nmax_train_epochs = 10\nlr_warmup_steps = 0.2"
        },
        100,
        {10: 0.5, 60: 0.5},
    ),
    "ultralytics: in Python": (
        {
            "a.py": "from ultralytics import YOLO\n"
            "YOLO('m.pt').train(epochs=10, lr0=1, lrf=0.5, optimizer='SGD')"
        },
        100,
        {15: 0.95 / 2, 50: 0.75},
    ),
    "ultralytics: YOLOv5 warms up for 100 batches": (
        {
            "a.sh": "python train.py --hyp hyp.yaml --epochs 20 --cos-lr",
            "hyp.yaml": "lr0: 1\nlrf: 0\nwarmup_epochs: 3\nanchor_t: 4",
        },
        200,
        {50: cosine(0.25) / 2, 100: 0.5},
    ),
    "nemo: a cosine": (
        {"a.yaml": NEMO.format("name: CosineAnnealing, warmup_ratio: 0.2, min_lr: 0.2")},
        100,
        {0: 1 / 21, 60: 0.6},
    ),
    "nemo: Noam's rate is a factor": (
        {"a.yaml": NEMO.format("name: NoamAnnealing, d_model: 4, warmup_steps: 16, min_lr: 0.06")},
        100,
        {0: 1 / 128, 16: 1 / 8, 64: 1 / 16, 99: 0.06},
    ),
    "nemo: a hold": (
        {"a.yaml": NEMO.format("name: NoamHoldAnnealing, warmup_steps: 4, hold_steps: 10")},
        100,
        {13: 1, 26: 0.5},
    ),
    "maxtext: the floor at the schedule's last step, and then 0": (
        {
            "models/a.yml": "base_config: base.yml\nlearning_rate_schedule_steps: 90",
            "base.yml": "learning_rate: 1\nsteps: 100\nwarmup_steps_fraction: 0.1",
        },
        100,
        {9: 1, 49: 0.55, 89: 0.1, 90: 0},
    ),
    "nanotron: a decay leaves out the warm-up, and not its start": (
        {
            "a.yaml": "tokens: {train_steps: 100}\noptimizer: {learning_rate_scheduler: {"
            "learning_rate: 1, lr_warmup_steps: 10, lr_decay_starting_step: 50, min_decay_lr: 0}}"
        },
        100,
        {50: 1, 95: 0.5},
    ),
    "levanter: cycles": (
        {
            "a.yaml": "trainer: {num_train_steps: 100}\noptimizer: {learning_rate: 1, warmup: 10,"
            " cycles: 2, decay: 0.2, rewarmup: 0.2, lr_schedule: linear}"
        },
        100,
        {5: 0.5, 45: 0.55, 55: 0.55, 80: 1},
    ),
    "wenet: the first two updates share a rate": (
        {
            "a.yaml": "optim_conf: {lr: 1}\nscheduler: warmuplr\nscheduler_conf: "
            "{warmup_steps: 4}\nmax_epoch: 10\ndataset_conf: {}"
        },
        100,
        {0: 0.25, 1: 0.25, 16: 0.5},
    ),
    "speechbrain: tags and references": (
        {
            "a.yaml": "number_of_epochs: 10\nlr: 1\nnoam: !new:speechbrain.nnet.schedulers."
            "NoamScheduler\n  lr_initial: !ref <lr>\n  n_warmup_steps: 4"
        },
        100,
        {2: 0.5, 16: 0.5},
    ),
    "paddledetection: later drops are tenfold": (
        {
            "a.yml": "_BASE_: [b.yml]",
            "b.yml": PADDLE.format(
                "!PiecewiseDecay {gamma: 0.5, milestones: [5, 8]}", "{steps: 4}"
            ),
        },
        100,
        {2: 2 / 3, 50: 0.5, 80: 0.05},
    ),
    "openrlhf: flags in a here-document": (
        {
            "a.sh": "N=10\nread -r -d '' args <<EOF\nopenrlhf.cli.train_sft \\\n --adam.lr 1 \\\n"
            " --train.max_epochs $N\nEOF\ndeepspeed --module $args"
        },
        100,
        {1: 1 / 3, 52: 0.1 + 0.9 * cosine(49 / 97)},
    ),
    "open_clip: a cooldown": (
        {
            "a.sh": "python -m open_clip_train.main --train-data d --lr 1 --warmup 4 --epochs 10 "
            "--lr-scheduler const-cooldown --epochs-cooldown 2"
        },
        100,
        {0: 0.25, 80: 1, 90: 0.5},
    ),
    "olmo-core: tokens, and a count from 1": (
        {
            "a.py": """
                from olmo_core.train import *
                from olmo_core import train, optim, data
                def build(opts):
                    train.TransformerTrainModuleConfig(
                        optim=optim.AdamWConfig(lr=1),
                        scheduler=optim.CosWithWarmup(warmup_steps=20))
                    data.NumpyDataLoaderConfig(global_batch_size=8)
                    train.TrainerConfig(max_duration=train.Duration.tokens(795))
                """
        },
        100,
        {0: 0.05, 59: 0.55, 99: 0.1},
    ),
    "megatron: flags as keys": (
        {"a.yaml": "MODEL_ARGS:\n  --lr: 1\n  --train-iters: 100\n  --lr-warmup-iters: 20"},
        100,
        {10: 0.5, 60: 0.5},
    ),
    "axolotl: rex counts from 1": (
        {
            "a.yaml": "base_model: m\nsequence_len: 8\nlearning_rate: 1\nnum_epochs: 10\n"
            "warmup_steps: 20\nlr_scheduler: rex"
        },
        100,
        {0: 0.05, 59: 0.5 / 0.55},
    ),
    "a command: its config, under its own flags": (
        {
            "scripts/a.sh": 'source "$(dirname "$0")/common.sh"\n'
            "trl sft --config c.yaml --max_steps $N",
            "scripts/common.sh": "N=$((400 / 4))",
            "c.yaml": "learning_rate: 1\nmax_steps: 7\nlr_scheduler_type: cosine",
        },
        100,
        {25: cosine(0.25)},
    ),
    "a command: fairseq-hydra-train": (
        {
            "a.sh": "fairseq-hydra-train --config-dir conf --config-name base "
            "optimization.max_update=100 optimization.lr='[1]'",
            "conf/base.yaml": "optimization: {max_update: 9, lr: [9]}\n"
            "lr_scheduler: {_name: inverse_sqrt, warmup_updates: 4}",
        },
        100,
        {2: 0.5, 16: 0.5},
    ),
    "a command: a DeepSpeed file that the Trainer fills": (
        {
            "a.sh": "python run.py --learning_rate 1 --num_train_epochs 10 --warmup_ratio 0.2 "
            "--lr_scheduler_type cosine --deepspeed ds.json",
            "ds.json": '{"scheduler": {"type": "WarmupDecayLR", "params": {"warmup_type": "linear",'
            '"warmup_max_lr": "auto", "warmup_num_steps": "auto", "total_num_steps": "auto"}}}',
        },
        100,
        {41: 0.75},
    ),
    "a command: it removes a key": (
        {
            "a.sh": "tune run full --config c.yaml ~lr_scheduler -m optimizer.lr=1",
            "c.yaml": "optimizer: {_component_: torch.optim.SGD, lr: 9}\nepochs: 10\n"
            "lr_scheduler: {_component_: torchtune.get_cosine_schedule_with_warmup}",
        },
        100,
        {50: 1},
    ),
    "a command: it sets an item of a list": (
        {
            "a.sh": "python tools/train.py configs/a.py --cfg-options param_scheduler.0.gamma=0.5",
            "configs/a.py": MMENGINE + "param_scheduler = [param_scheduler]",
        },
        40,
        {20: 0.5},
    ),
    "lrplan: the rate's schedule among others": (
        {
            "a.yaml": "epochs: 10\nschedule:\n  weight_decay: constant(0.1)\n"
            "  alpha: constant(0.5)\n  lr: linear(1)"
        },
        100,
        {50: 0.5},
    ),
    "lrplan: under a flag, with the command's rate and length": (
        {"a.sh": "python run.py --plan 'linear(warmup=20%)' --learning_rate 1 --max_steps 100"},
        100,
        {10: 0.5, 60: 0.5},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_trainer(name, tmp_path):
    files, total, rates = CASES[name]
    found = read(tmp_path, files, steps_per_epoch=10)
    assert found.schedule.total == total
    assert {step: found.schedule(step) for step in rates} == approx(rates)
    assert [note for note in found.notes if note.startswith("Not read")] == []


@pytest.mark.parametrize("name", CASES)
def test_it_can_be_checked_without_any_fact_of_the_run(name, tmp_path):
    read(tmp_path, CASES[name][0], steps_per_epoch=10)
    assert "invalid" not in [finding.id for finding in lp.check(tmp_path)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultiStep", {"values": [1.0, 0.1, 0.01], "milestones": [600, 800, 900]}),
        ("MultiStep", {"values": [1.0, 0.5], "milestones": [70], "num_updates": 180}),
        ("Cosine", {"start_value": 1.0, "end_value": 0.1}),
        ("Linear", {"start_value": 1.0, "end_value": 0.1}),
        ("PolynomialDecay", {"base_value": 1.0, "power": 0.9}),
    ],
)
def test_detectron2s_lazy_configs_follow_fvcore(name, options, tmp_path):
    text = f"""
        from detectron2.config import LazyCall as L
        def multiplier(length):
            inner = L({name}ParamScheduler)(**{options})
            warmup = L(WarmupParamScheduler)
            return warmup(scheduler=inner, warmup_length=9 / length, warmup_factor=0.1)
        train, optimizer = dict(max_iter=90), L(SGD)(lr=2)
        lr_multiplier = multiplier(train["max_iter"])
        """
    main = getattr(fvcore, f"{name}ParamScheduler")(**options)
    parts = [fvcore.LinearParamScheduler(0.1, main(0.1)), main]
    whole = fvcore.CompositeParamScheduler(parts, [0.1, 0.9], ["rescaled", "fixed"])
    expected = [2 * whole(step / 90) for step in range(90)]
    assert read(tmp_path, {"a.py": text}).schedule.values() == approx(expected)


def test_every_key_about_the_rate_is_read_or_named(tmp_path):
    text = "learning_rate: 1\nmax_steps: 9\nlr_scheduler_type: linear\nhead_lr: 2\nema_warmup: 5"
    assert read(tmp_path, {"a.yaml": text}).notes == (
        "Not read, and so not in this curve: head_lr = 2 (line 4).",
    )


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("trainer: {num_train_steps: 9}\noptimizer: {cooldown: 0.1}", "optimizer.cooldown"),
        ("lr0: 0.1\nlrf: 0.1\noptimizer: SGD\ntime: 2", "time"),
        ("lr0: 0.1\nlrf: 0.1", "optimizer"),
        ("learning_rate: 1\nmax_train_steps: 9\nscale_lr: true", "scale_lr"),
    ],
)
def test_an_option_that_shapes_the_curve_is_followed_or_refused(text, key, tmp_path):
    with pytest.raises(lp.ScheduleError) as refusal:
        read(tmp_path, {"a.yaml": text})
    assert (refusal.value.kind, refusal.value.key) == ("unreadable", key)


def test_a_second_stage_may_rise_and_a_rising_decay_names_its_start():
    assert lp.check(lp.chain(lp.cosine(1, total=50), lp.cosine(0.5, warmup=5, total=50))) == []
    text = (
        "keras.PolynomialDecay(initial_learning_rate=1e-3, decay_steps=9, end_learning_rate=0.01)"
    )
    assert "above the peak of 1e-3" in lp.check(text)[0].message


def test_a_tab_is_named_as_what_is_wrong_with_a_yaml_file(tmp_path):
    with pytest.raises(lp.ScheduleError, match="here is a tab, at line 2"):
        read(tmp_path, {"a.yaml": "optimization:\n\tlr: [1]"})


MEGATRON = "python pretrain_gpt.py --lr 1e-3 --global-batch-size 8 "


@pytest.mark.parametrize(
    "text",
    [
        MEGATRON + "--train-iters 100 --max-steps 50",
        MEGATRON + "--train-samples 800 --max-steps 100",
        MEGATRON + "--train-iters 100 --lr-decay-style WSD --lr-wsd-decay-samples 80",
        "python train.py --sched plateau --sched-on-updates --lr 0.1",
        "optimizer: {lr: 1}\nmax_duration: 99ba\nglobal_train_batch_size: 8\n"
        "scheduler: {name: cosine_with_warmup, t_warmup: 80sp}",
    ],
)
def test_what_a_trainer_refuses_to_start_with(text, tmp_path):
    assert "refused" in [finding.id for finding in lp.check(write(tmp_path, {"job": text}))]


def test_a_config_that_scripts_run_is_blamed_once_and_for_its_own_mistakes(tmp_path):
    files = {
        "a.sh": "python run.py --config long.yaml",
        "b.sh": "python run.py --config fine.yaml --max_steps 5",
        "fine.yaml": "learning_rate: 0.1\nwarmup_steps: 9\nmax_steps: 99",
        "long.yaml": "learning_rate: 0.1\nwarmup_steps: 900\nmax_steps: 99",
    }
    write(tmp_path, files)
    assert [(found.source, found.run_by) for found in lp.check(tmp_path)] == [
        (str(tmp_path / "long.yaml"), None),
        (str(tmp_path / "fine.yaml"), str(tmp_path / "b.sh")),
    ]
