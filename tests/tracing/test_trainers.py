"""Previews and recordings of the real trainers."""

from pathlib import Path

import pytest
from traced import drawn, moves, write_job

import lrplan as lp

HEAD = """\
import atexit, json, os, torch
from torch.optim.lr_scheduler import *
from jobs import DataLoader, Model, hf_trainer, recording, samples

moves = []
atexit.register(lambda: open("moves.json", "w").write(json.dumps(moves)))
"""
TRAINER = """
    options = {"lr_scheduler_type": "cosine", "warmup_steps": 4, "save_steps": 2}
    trainer = hf_trainer("out", moves, data=42, num_train_epochs=3, **options)
    trainer.train(resume_from_checkpoint=os.environ.get("RESUME"))
"""
LIGHTNING = """
    import lightning as L

    class Module(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        def configure_optimizers(self):
            optimizer = recording(self.model, moves)
            return [optimizer], [{{"scheduler": {}, "interval": "{}"}}]

    trainer = L.Trainer(accelerator="cpu", max_epochs=4, accumulate_grad_batches=2, logger=False)
    trainer.fit(Module(), DataLoader(samples(40), 2))
"""
ACCELERATE = """
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), Model()
    scheduler = LinearLR(optimizer := recording(model, moves), 1, 0, 30)
    parts = model, optimizer, scheduler, DataLoader(samples(40), 2)
    model, optimizer, scheduler, loader = accelerator.prepare(*parts)
    for epoch in range(3):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                optimizer.step(), scheduler.step(), optimizer.zero_grad()
"""
DEEPSPEED = """
    import deepspeed, launcher

    os.environ.update({name: str(value) for name, value in launcher.ranks(1)[0].items()})
    deepspeed.init_distributed("gloo")
    scheduler = {"type": "WarmupDecayLR", "params": {"total_num_steps": 30, "warmup_num_steps": 8}}
    scheduler["params"] |= {"warmup_max_lr": 0.5, "warmup_type": "linear"}
    config = {"train_batch_size": 2, "gradient_accumulation_steps": 2, "scheduler": scheduler}
    config["zero_optimization"] = {"stage": STAGE}
    config["zero_allow_untested_optimizer"] = True
    model = Model()
    engine, *_ = deepspeed.initialize(model=model, optimizer=recording(model, moves), config=config)
    for batch in range(60):
        engine.backward(engine(torch.zeros(1))["loss"])
        engine.step()
"""
JOBS = {
    "trainer": (TRAINER, 33),
    "lightning-step": (LIGHTNING.format("CosineAnnealingLR(optimizer, 40)", "step"), 40),
    "lightning-epoch": (LIGHTNING.format("StepLR(optimizer, 1, 0.5)", "epoch"), 40),
    "accelerate": (ACCELERATE, 30),
    "deepspeed": (DEEPSPEED.replace("STAGE", "0"), 30),
}


@pytest.mark.parametrize(("body", "total"), JOBS.values(), ids=JOBS)
def test_the_preview_and_the_recording_are_the_rates_applied(body, total, trace):
    trace(write_job(body, HEAD), "--out", "rates.csv")
    log = lp.read_log("rates.csv")
    assert log.steps.tolist() == list(range(total))
    assert log.rates == pytest.approx(moves(), abs=1e-5)

    seen = trace("job.py", "--preview")
    stated = () if "Trainer" in body or "hf_trainer" in body else ("--steps", total)
    stepped_on = trace("job.py", "--preview", "--wait", 0, *stated)
    assert (seen["observed_steps"], stepped_on["observed_steps"]) == (total, 3)
    assert drawn(seen) == pytest.approx(log.rates, abs=1e-9)
    assert drawn(stepped_on) == pytest.approx(log.rates, abs=1e-9)


@pytest.mark.parametrize("stage", "123")
def test_deepspeeds_shards(stage, trace):
    groups = 'torch.optim.AdamW([{"params": [each]} for each in model.parameters()])'
    body = DEEPSPEED.replace("STAGE", stage).replace("recording(model, moves)", groups)
    body = body.replace("Model()", "torch.nn.Linear(1, 1)").replace('["loss"]', ".sum()")
    warmup = [0.5 * max(step - 1, 0) / 8 for step in range(1, 10)]
    trace(write_job(body, HEAD), "--out", "rates.csv")
    recorded = lp.read_log("rates.csv").rates
    assert recorded[1:10] == pytest.approx(warmup)
    for flags in (), ("--wait", 0, "--steps", 30):
        found = trace("job.py", "--preview", *flags)
        assert drawn(found) == pytest.approx(recorded, abs=1e-9)
        assert [group["ratio"] for group in found["optimizers"][0]["groups"]] == [1, 1]


def test_a_resumed_trainer_counts_on(trace):
    trace(write_job(TRAINER, HEAD))
    Path("job.py").write_text(
        Path("job.py").read_text().replace('os.environ.get("RESUME")', '"out/checkpoint-8"')
    )
    trace("job.py", "--out", "rates.csv")
    assert lp.read_log("rates.csv").steps.tolist() == list(range(8, 33))
    for flags in (), ("--wait", 0):
        assert trace("job.py", "--preview", *flags)["schedule"] == "cosine(1, warmup=4, total=33)"


STALLING = """
    from transformers import EarlyStoppingCallback, TrainerCallback

    class Impatient(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 12

    options = {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2, "max_steps": 20}
    trainer = hf_trainer("out", moves, data=42, load_best_model_at_end=True, **options)
    trainer.eval_dataset = samples(4)
    trainer.add_callback(CALLBACK)
    trainer.train()
"""


def test_the_trainers_early_stopping_is_switched_off(trace):
    job = write_job(STALLING.replace("CALLBACK", "EarlyStoppingCallback(1)"), HEAD)
    found = trace(job, "--preview")
    assert (found["total"], found["observed_steps"]) == (20, 20)
    assert "EarlyStoppingCallback was switched off" in found["assumed"][0]


def test_a_trainer_that_ends_before_its_length_is_not_whole(trace):
    found = trace(
        write_job(STALLING.replace("CALLBACK", "Impatient()"), HEAD), "--preview", status=2
    )
    assert (found["whole"], found["total"]) == (False, 12)
    assert "after 12 of the 20 updates" in trace.err


def test_lightnings_early_stopping_is_switched_off(trace):
    body = LIGHTNING.format("CosineAnnealingLR(optimizer, 40)", "step")
    body = body.replace("return self.model", 'self.log("loss", 1.0)\n            return self.model')
    callback = 'L.pytorch.callbacks.EarlyStopping("loss", patience=1)'
    found = trace(
        write_job(body.replace("False)", f"False, callbacks={callback})"), HEAD), "--preview"
    )
    assert found["observed_steps"] == 40
    assert "EarlyStopping was switched off" in found["assumed"][0]


def test_a_rate_that_lightning_would_find_from_frozen_losses_is_refused(trace):
    body = LIGHTNING.format("StepLR(optimizer, 1)", "epoch")
    body = body.replace("False)", "False, callbacks=L.pytorch.callbacks.LearningRateFinder())")
    assert "rate finder" in trace(write_job(body, HEAD), "--preview", status=2)


def test_lightning_is_not_stepped_on_past_a_callback_that_will_take_over(trace):
    job = Path(__file__).parents[1] / "data/jobs/lightning_swa.py"
    assert trace([job], "--preview", "--wait", 0, status=2)["total"] == 3
    assert "StochasticWeightAveraging" in trace.err


def test_a_warm_up_that_lightning_steps_once_an_epoch(trace):
    body = LIGHTNING.format("LambdaLR(optimizer, lambda n: min(n / 20, 1))", "epoch")
    found = trace(write_job(body, HEAD), "--preview", "--at", "9,10,39", status=1)
    assert found["at"] == pytest.approx({"9": 0, "10": 0.05, "39": 0.15})
