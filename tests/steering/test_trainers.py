"""Each trainer saves and stops where a request has put the end."""

import json
import time

import pytest
from jobs import DataLoader, Model, hf_trainer, lightning_fit, recording, samples
from moves import Moves

import lrplan as lp
from lrplan.adapters.hf import attach

COOLED = lp.linear(1).over(30).cooldown(at=4, over=3)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def moves(steer):
    def act():
        assert "max_steps=50" in steer("--extend", 50, status=2)
        steer("--cooldown", 3)

    return Moves(act)


def test_the_trainer(moves, tmp_path):
    attach(trainer := hf_trainer(tmp_path, moves, max_steps=30), "linear(1)", control=tmp_path)
    trainer.train()
    assert moves == pytest.approx(COOLED.values(), abs=1e-6)
    assert lp.load(tmp_path / "checkpoint-7/schedule.json") == COOLED

    attach(again := hf_trainer(tmp_path, rest := [], max_steps=30), "linear(1)", control=tmp_path)
    again.train(resume_from_checkpoint=str(tmp_path / "checkpoint-5"))
    assert rest == pytest.approx(moves[5:], abs=1e-6)


@pytest.mark.parametrize("trainer", ["hf", "lightning"])
def test_trainers_take_a_new_stage_and_a_scale(trainer, steer, tmp_path):
    def act():
        steer("--new-stage", "linear(warmup=2, total=6)")
        steer("--scale", 0.5)

    moves = Moves(act)
    if trainer == "hf":
        attach(job := hf_trainer(tmp_path, moves, max_steps=30), "linear(1)", control=tmp_path)
        job.train()
    else:
        lightning_fit(tmp_path, moves, "linear(1)", max_epochs=3, options={"control": tmp_path})
    assert moves[4:] == pytest.approx([0, 0.25, 0.5, 0.375, 0.25, 0.125], abs=1e-6)


def test_the_trainer_ends_on_time(tmp_path, monkeypatch):
    moves = []
    monkeypatch.setattr(time, "monotonic", lambda: 60.0 * len(moves))
    trainer = hf_trainer(tmp_path, moves, max_steps=200, save_steps=1000, logging_steps=1000)
    attach(trainer, "cosine(1)", finish_in="1 hour")
    trainer.train()
    assert 50 < len(moves) < 60
    saved = lp.load(tmp_path / f"checkpoint-{len(moves)}/schedule.json")
    assert moves == pytest.approx(saved.values(), abs=1e-5)


@pytest.mark.parametrize("every", [None, 100])
def test_lightning(every, moves, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint

    more = {"min_epochs": 2, "callbacks": [ModelCheckpoint(every_n_train_steps=every)]}
    lightning_fit(tmp_path, moves, "linear(1)", max_epochs=3, options={"control": tmp_path}, **more)
    assert moves == pytest.approx(COOLED.values(), abs=1e-6)
    (saved,) = tmp_path.glob("checkpoints/*")
    assert saved.name.endswith("step=7.ckpt")


@pytest.mark.parametrize("has_loader", [True, False])
def test_accelerate(has_loader, moves, steer, tmp_path, caplog):
    from accelerate import Accelerator

    from lrplan.adapters.accelerate import prepare

    accelerator, model = Accelerator(cpu=True), Model()
    parts = model, recording(model, moves), DataLoader(samples(20), 2)
    model, optimizer, loader = accelerator.prepare(*parts)
    if has_loader:
        options = {"dataloader": loader, "epochs": 3, "control": tmp_path}
        scheduler = prepare(accelerator, optimizer, "linear(1)", **options)
    else:
        scheduler = prepare(accelerator, optimizer, "linear(1, total=30)", control=tmp_path)
        moves.act = lambda: steer("--cooldown", 3)
    for _ in range(3):
        for batch in loader:
            accelerator.backward(model(**batch)["loss"])
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
    assert moves == pytest.approx(COOLED.values(7 if has_loader else 30), abs=1e-6)
    assert ("the loop goes on" in caplog.text) != has_loader


@pytest.mark.parametrize("loader", ["sharded", "dispatched"])
def test_accelerate_ends_on_every_rank(loader, launch, tmp_path):
    launch("tests/steering/accelerate_job.py", loader, processes=2)
    for rank in range(2):
        exported = json.loads((tmp_path / f"export-{rank}.json").read_text())
        assert exported == pytest.approx(COOLED.values(), abs=1e-6)
