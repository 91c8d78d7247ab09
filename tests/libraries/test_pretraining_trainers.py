"""Options that change the curve in the trainers for pre-training, vision and speech.

The expected rates are arithmetic from the formulas in each trainer's source.
"""

import math

import pytest
from pytest import approx
from reading import read, write

import lrplan as lp
from lrplan.configs import ChoiceError

TITAN = """
from torchtitan.components.optim import Adam, AdamW, DistMuon, LRSchedulersContainer, Optim
from torchtitan.components.optim import OptimizersContainer
from torchtitan.config import TrainingConfig
from torchtitan.trainer import Trainer

def small() -> Trainer.Config:
    return Trainer.Config(
        optim=Optim.Config(
            optimizer=OptimizersContainer.Config(optimizers=[{optimizers}]),
            lr_scheduler=LRSchedulersContainer.Config(warmup_steps=10, {options}),
        ),
        training=TrainingConfig(steps=110),
    )
"""
OLMO_CORE = """
from olmo_core import optim, train
from olmo_core.train import callbacks, train_module
module = train_module.TransformerTrainModuleConfig(
    optim=optim.AdamWConfig(lr=1.0), scheduler=optim.{scheduler}
)
trainer = train.TrainerConfig(max_duration=train.Duration.steps(100), {options})
"""
MMENGINE = """
optim_wrapper = dict(optimizer=dict(type="SGD", lr=1.0))
train_cfg = dict(by_epoch=True, max_epochs=4)
"""
PADDLE = "epoch: 12\nLearningRate:\n  base_lr: 1\n"
WENET = "dataset_conf: {}\nscheduler: warmuplr\n"
NOAM = "noam: !new:speechbrain.nnet.schedulers.NoamScheduler {lr_initial: 1, n_warmup_steps: 4}\n"
NEOX = "optimizer: {params: {lr: 1}}\ntrain_iters: 100\nwarmup: 0.1\n"
FOUNDRY = "optimizer: {lr: 1}\nscheduler: {name: linear_decay_with_warmup, t_warmup: 0ba}\n"
OPEN_CLIP = "python -m open_clip_train.main --train-data d --lr 1 --epochs 2 "


def titan(optimizers="AdamW.Config(lr=1.0)", options="", more=""):
    return {"a.py": TITAN.format(optimizers=optimizers, options=options) + more}


def olmo_core(scheduler="CosWithWarmup(warmup=10)", options="", more=""):
    return {"a.py": OLMO_CORE.format(scheduler=scheduler, options=options) + more}


def nemo(trainer, sched="name: WarmupAnnealing"):
    return {"a.yaml": f"trainer: {{{trainer}}}\nmodel: {{optim: {{lr: 1, sched: {{{sched}}}}}}}"}


def nanotron(options):
    section = f"learning_rate_scheduler: {{min_decay_lr: 0, {options}}}"
    return {"a.yaml": f"tokens: {{train_steps: 100}}\noptimizer: {{{section}}}"}


def levanter(options):
    return {"a.yaml": f"trainer: {{num_train_steps: 100}}\noptimizer: {{{options}}}"}


def paddle(*schedulers):
    return {"a.yml": PADDLE + "  schedulers:\n" + "".join(f"  - {each}\n" for each in schedulers)}


# With 100 steps in an epoch: the files, the schedule's length, and some rates.
DRAWN = {
    "torchtitan: the nested rate and scheduler": (titan(), 110, {4: 0.5, 60: 0.5}),
    "torchtitan: each optimizer has its own default": (titan("Adam.Config()"), 110, {9: 1e-3}),
    "torchtitan: groups with one rate": (
        titan("DistMuon.Config(lr=2.0, adjust_lr_fn='original'), AdamW.Config(lr=2.0)"),
        110,
        {9: 2},
    ),
    "torchtitan: the floor is held after total_steps": (
        titan(options="total_steps=50, min_lr_factor=0.2"),
        110,
        {30: 0.6, 50: 0.2, 109: 0.2},
    ),
    "nemo: a number of batches, two to an update": (
        nemo("max_epochs: 10, limit_train_batches: 19, accumulate_grad_batches: 2"),
        100,
        {50: 0.5},
    ),
    "nemo: a share of the batches": (nemo("max_epochs: 4, limit_train_batches: 0.25"), 100, {}),
    "nemo: 1 is one batch": (nemo("max_epochs: 4, limit_train_batches: 1"), 4, {}),
    "nemo: 1.0 is every batch": (nemo("max_epochs: 4, limit_train_batches: 1.0"), 400, {}),
    "nemo: a limit above the data": (nemo("max_epochs: 4, limit_train_batches: 500"), 400, {}),
    "nemo: a cycle never begins": (
        nemo("max_steps: 100", "name: PolynomialDecayAnnealing, power: 2, cycle: true"),
        100,
        {50: 0.25},
    ),
    "paddledetection: the last gamma follows the last milestone": (
        paddle("!PiecewiseDecay {milestones: [8]}", "!LinearWarmup {steps: 50}"),
        1200,
        {799: 1, 800: 0.01},
    ),
    "paddledetection: the default schedulers": (
        {"a.yml": PADDLE},
        1200,
        {0: 1 / 3, 500: 1, 800: 0.1, 1100: 0.01},
    ),
    "paddledetection: a cosine holds its last entry": (
        paddle("!CosineDecay {max_epochs: 1}", "!LinearWarmup {steps: 96}"),
        1200,
        {98: 0.5, 500: (1 + math.cos(0.75 * math.pi)) / 2},
    ),
    "mmengine: a limit on the batches": (
        {"a.py": MMENGINE + "train_dataloader = dict(num_batch_per_epoch=5)"},
        20,
        {0: 1},
    ),
    "mmengine: its own hook": (
        {
            "a.py": MMENGINE
            + "default_hooks = dict(param_scheduler=dict(type='ParamSchedulerHook'))"
        },
        400,
        {0: 1},
    ),
    "wenet: no warm-up, and 100 epochs": (
        {"a.yaml": WENET + "optim_conf: {lr: 1}\nscheduler_conf: {warmup_steps: 0}"},
        10_000,
        {0: 1, 1: 1, 100: 0.1},
    ),
    "wenet: save_interval makes one epoch": (
        {"a.yaml": WENET + "optim_conf: {lr: 1}\nmax_epoch: 9\nsave_interval: 10"},
        100,
        {},
    ),
    "nanotron: an empty schedule squares the rate": (
        nanotron("learning_rate: 0.1, lr_warmup_style: linear, lr_decay_steps: 0"),
        100,
        {50: 0.01},
    ),
    "graphcore: SQuAD is always linear": (
        {
            "a.yml": "quick: {layers_per_ipu: [2], num_epochs: 2, learning_rate: 1,"
            " lr_schedule: constant, lr_warmup: 0.1}"
        },
        200,
        {10: 0.5, 110: 0.5},
    ),
    "levanter: the warm-up is cut to the run": (
        levanter("learning_rate: 1, warmup: 1000"),
        100,
        {50: 0.5},
    ),
    "levanter: the decay is cut to what follows the warm-up": (
        levanter("learning_rate: 1, warmup: 20, decay: 1.0, min_lr_ratio: 0"),
        100,
        {20: 1, 60: 0.5},
    ),
    "levanter: NAMO has its own default": (levanter("type: namo"), 100, {1: 0.01}),
    "levanter: an included optimizer": (
        {
            "a.yaml": "trainer: {num_train_steps: 100}\noptimizer: !include optim/b.yaml",
            "optim/b.yaml": "learning_rate: 2",
        },
        100,
        {1: 2},
    ),
    "ultralytics: the arguments lie over cfg": (
        {
            "a.py": "from ultralytics import YOLO\nYOLO('m.pt').train(cfg='b.yaml', epochs=10)",
            "b.yaml": "optimizer: SGD\nlr0: 1\nlrf: 0\nepochs: 3",
        },
        1000,
        {500: 0.5},
    ),
    "speechbrain: the counter holds the epochs": (
        {"a.yaml": NOAM + "N_epochs: 3\nepoch_counter:\n  limit: !ref <N_epochs>"},
        300,
        {16: 0.5},
    ),
    "gpt-neox: update 0 has the rate of update 1": ({"a.yml": NEOX}, 100, {0: 0.1, 1: 0.1, 2: 0.2}),
    "llm-foundry: a subset of the batches": (
        {"a.yaml": FOUNDRY + "max_duration: 2ep\ntrain_subset_num_batches: 10"},
        20,
        {10: 0.5},
    ),
}


@pytest.mark.parametrize("name", DRAWN)
def test_an_option_is_drawn(name, tmp_path):
    files, total, rates = DRAWN[name]
    found = read(tmp_path, files, steps_per_epoch=100)
    assert found.schedule.total == total
    assert {step: found.schedule(step) for step in rates} == approx(rates)
    assert [note for note in found.notes if note.startswith("Not read")] == []


@pytest.mark.parametrize(
    ("files", "stop", "total"),
    [
        (nemo("max_epochs: 2, max_steps: 1000"), 200, 1000),
        (nemo("max_epochs: 20, max_steps: 1000"), None, 1000),
        (olmo_core(options="hard_stop=train.Duration.steps(40)"), 40, 100),
        ({"a.yaml": "optimizer: {learning_rate: 1}\nmax_duration: 900\nstop_at: 40"}, 40, 900),
        ({"a.yaml": NOAM + "number_of_epochs: 3\noptimizer_step_limit: 40"}, 40, 300),
        ({"a.yml": NEOX + "exit_interval: 40"}, 40, 100),
    ],
)
def test_an_early_stop_ends_the_run_and_keeps_the_schedule(files, stop, total, tmp_path):
    found = read(tmp_path, files, steps_per_epoch=100)
    assert (found.stop, found.schedule.total) == (stop, total)


LARGE = """
def large() -> Trainer.Config:
    config = small()
    config.optim.optimizer.optimizers[0].lr = 3.0
    return config
"""


@pytest.mark.parametrize(
    ("files", "peaks"),
    [
        (titan(more=LARGE), [1, 3]),
        (titan("DistMuon.Config(lr=2.0), AdamW.Config(lr=1.0)"), [2, 1]),
        ({"a.yaml": WENET + "optim_conf: {lr: [2, 1]}\nscheduler_conf: {warmup_steps: 9}"}, [2, 1]),
    ],
)
def test_recipes_and_groups_with_their_own_rates_are_selected(files, peaks, tmp_path):
    with pytest.raises(ChoiceError) as caught:
        read(tmp_path, files, steps_per_epoch=100)
    found = [read(tmp_path, files, select=name, steps_per_epoch=100) for name in caught.value.names]
    assert [each.schedule(9) for each in found] == approx(peaks)


@pytest.mark.parametrize(
    ("files", "key"),
    [
        (nemo("max_steps: 100, overfit_batches: 2"), "trainer.overfit_batches"),
        (
            paddle("!PiecewiseDecay {use_warmup: false, values: [3, 2, 1]}"),
            "LearningRate.schedulers.0.values",
        ),
        (levanter("stable: 0.5"), "optimizer.stable"),
        ({"a.yml": "steps: 100\nwarmup_steps_fraction: 0.1\nnum_batches: 4"}, "num_batches"),
        ({"a.yaml": NOAM + "number_of_epochs: 3\nstage_one_epochs: 2"}, "stage_one_epochs"),
        ({"a.sh": "yolo train optimizer=SGD resume=True"}, "resume"),
        (
            olmo_core(more="c = callbacks.BatchSizeSchedulerCallback()"),
            "BatchSizeSchedulerCallback",
        ),
        (
            {
                "a.yaml": FOUNDRY
                + "max_duration: 9ba\ncallbacks: {global_lr_scaling: {lr_scale: 2}}"
            },
            "callbacks.global_lr_scaling.lr_scale",
        ),
    ],
)
def test_an_option_that_is_not_drawn_is_refused_with_advice_that_works(files, key, tmp_path):
    with pytest.raises(lp.ScheduleError, match=f"'{key}': None"):
        read(tmp_path, files, steps_per_epoch=100)
    assert read(tmp_path, files, overrides={key: None}, steps_per_epoch=100).schedule(5) > 0


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": MMENGINE + "default_hooks = dict(param_scheduler=dict(type='YOLOv5Hook'))"},
        {"a.py": MMENGINE + "default_hooks = dict(param_scheduler=None)"},
        {"a.py": MMENGINE + "custom_hooks = [dict(type='PPYOLOEParamSchedulerHook')]"},
        {"a.py": "import torchtitan, other\ndef run() -> Trainer.Config:\n    return other.make()"},
    ],
)
def test_code_that_sets_the_rate_is_left_to_trace(files, tmp_path):
    with pytest.raises(lp.ScheduleError, match="lrplan trace"):
        read(tmp_path, files, steps_per_epoch=100)


@pytest.mark.parametrize(
    "files",
    [
        titan(options="min_lr_factor=2.0"),
        nemo("max_steps: 100", "name: NoamAnnealing, d_model: 4, min_lr: 2"),
        paddle("!PiecewiseDecay {milestones: [1, 2, 3], use_warmup: false}"),
        nanotron("learning_rate: 1, lr_warmup_steps: 10"),
        levanter("warmup: 10.5"),
        {"a.py": MMENGINE + "train_cfg['type'] = 'EpochBasedTrainLoop'"},
        {"a.py": MMENGINE + "param_scheduler = dict(type='LinearLR', end_factor=2)"},
        {"a.yml": "steps: 100\nlr_schedule_type: wsd\nwarmup_steps_fraction: 0.95"},
        olmo_core("CosWithWarmup()"),
        olmo_core("WSD(warmup=10, decay=20)"),
        {"a.sh": OPEN_CLIP + "--lr-scheduler const-cooldown"},
        {"a.yml": NEOX + "min_lr: 2"},
        {"a.yaml": FOUNDRY.replace("0ba", "0ba, t_max: 5ba") + "max_duration: 9ba"},
    ],
)
def test_check_finds_what_the_trainer_refuses(files, tmp_path):
    assert "refused" in [finding.id for finding in lp.check(write(tmp_path, files))]


def test_olmo_core_takes_a_decay_in_steps_once_its_share_is_none(tmp_path):
    path = write(tmp_path, olmo_core("WSD(warmup=10, decay=20, decay_fraction=None)"))
    assert "refused" not in [finding.id for finding in lp.check(path)]
