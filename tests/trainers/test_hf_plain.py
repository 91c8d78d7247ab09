"""What a Trainer without lrplan does with the arguments and checkpoints of one with it."""

import dataclasses
import json

import pytest
import torch
import torch.distributed.checkpoint as dcp
from jobs import Model, hf_trainer, samples
from pytest import approx
from transformers import Trainer, TrainerCallback
from transformers.modelcard import extract_hyperparameters_from_trainer

import lrplan as lp
from lrplan.adapters.hf import attach
from lrplan.adapters.torch import Scheduler


class Moves(TrainerCallback):
    def __init__(self):
        self.rates = []

    def on_step_begin(self, args, state, control, model, **_):
        self.before = model.weight.item()

    def on_step_end(self, args, state, control, model, **_):
        self.rates.append(self.before - model.weight.item())


def arguments(folder, **more):
    settings = {"optim": "sgd", "learning_rate": 0.5, "max_steps": 10} | more
    return hf_trainer(folder, [], **settings).args


def train(args, schedule=None, resume=None, callbacks=(), **options):
    """Train on an optimizer that is built from the arguments. Return the trainer and the moves."""
    moves = Moves()
    trainer = Trainer(
        Model().double(), args, train_dataset=samples(40), callbacks=[moves, *callbacks]
    )
    if schedule:
        attach(trainer, schedule, **options)
    trainer.train(resume_from_checkpoint=resume and str(resume))
    return trainer, moves.rates


def reused(trainer, checkpoint):
    saved = checkpoint / "training_args.bin"
    return dataclasses.replace(trainer.args), torch.load(saved, weights_only=False)


@pytest.mark.parametrize(
    "text",
    [
        "constant()",
        "linear()",
        "wsd(warmup=2)",
        "cosine(0.3, warmup=20%, floor=10%)",
        "polynomial(0.3, warmup=1, power=2, floor=0.01)",
        "polynomial(power=2)",
        "inverse_sqrt(0.3, warmup=2)",
        "wsd(0.3, warmup=2, decay=4, shape=1-sqrt)",
    ],
)
def test_the_arguments_repeat_a_run_that_the_trainer_can_express(text, tmp_path):
    trainer, moves = train(arguments(tmp_path, lr_scheduler_type="cosine"), text)
    for args in reused(trainer, tmp_path / "checkpoint-10"):
        assert train(args)[1] == approx(moves, abs=1e-9)


class CoolDown(TrainerCallback):
    def on_step_end(self, args, state, control, lr_scheduler, **_):
        if state.global_step == 6:
            lr_scheduler.cooldown(over=2)


@pytest.mark.parametrize(
    ("schedule", "more"),
    [
        ("multistep(0.3, at=[3, 6])", {}),
        (lp.linear() * 0.5, {}),
        ("linear()", {"weight_decay": lp.ramp(0, 0.1)}),
        ("constant()", {"callbacks": [CoolDown()]}),
    ],
)
def test_other_runs_are_stated_and_need_attach(schedule, more, tmp_path):
    trainer, moves = train(arguments(tmp_path), schedule, **more)
    followed = str(trainer.lr_scheduler.schedule)
    assert extract_hyperparameters_from_trainer(trainer)["lr_scheduler_type"] == followed
    logged = json.loads(trainer.args.to_json_string())
    assert logged["lr_scheduler_kwargs"] == {"needs_lrplan_attach": followed}
    for args in reused(trainer, tmp_path / f"checkpoint-{len(moves)}"):
        with pytest.raises(TypeError, match="needs_lrplan_attach"):
            train(args)
        assert train(args, schedule, **more)[1] == approx(moves, abs=1e-9)


LINEAR = [0.5 - n / 20 for n in range(10)]


def test_the_plain_trainer_resumes_at_the_right_step_and_logs_its_rates(tmp_path):
    train(arguments(tmp_path), "linear()")
    trainer, moves = train(arguments(tmp_path), resume=tmp_path / "checkpoint-5")
    assert moves == approx(LINEAR[5:])
    assert [row["learning_rate"] for row in trainer.state.log_history[:10]] == approx(LINEAR)


def test_a_run_can_go_to_the_plain_trainer_and_come_back(tmp_path):
    train(arguments(tmp_path, save_steps=3), "linear()")
    train(arguments(tmp_path, save_steps=3), resume=tmp_path / "checkpoint-3")
    _, moves = train(arguments(tmp_path, save_steps=3), "linear()", tmp_path / "checkpoint-6")
    assert moves == approx(LINEAR[6:])


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("old", [False, True])
def test_a_distributed_checkpoint_loads(old, tmp_path):
    def scheduler_of(moves):
        attach(trainer := hf_trainer(tmp_path, moves, max_steps=10), "linear(0.5)")
        return trainer, trainer.create_scheduler(10)

    _, first = scheduler_of([])
    first.seek(5)
    state = Scheduler.state_dict(first) if old else first
    dcp.save({"scheduler": state}, checkpoint_id=tmp_path / "saved")
    trainer, second = scheduler_of(moves := [])
    dcp.load({"scheduler": second}, checkpoint_id=tmp_path / "saved")
    trainer.model.weight.sum().backward()
    trainer.optimizer.step()
    assert moves == approx([LINEAR[5]])
