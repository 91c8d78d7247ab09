"""Each extra, used as the manual shows. `nox -s lowest` runs a class on its extra's lower bounds.

Every job has one weight under a unit gradient, so each update moves it by the rate applied.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from cases import DATA
from moves import Moves
from pytest import approx

import lrplan as lp
from lrplan.cli import main

PLAN = "linear(1, warmup=2)"
RATES = [0, 0.5, 1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]


class TorchJob:
    """A subclass has `train`, which saves after update 5, and with `resume` goes on from there."""

    def test_the_rates_and_a_resume(self, tmp_path):
        self.train(tmp_path, moves := [], 10)
        self.train(tmp_path, rest := [], 10, resume=True)
        assert moves == approx(RATES, abs=1e-6)
        assert rest == approx(RATES[5:], abs=1e-6)

    def test_a_cooldown_request_and_a_resume(self, tmp_path, monkeypatch):
        monkeypatch.setattr("lrplan.steering._steering._PERIOD", 0)
        moves = Moves(lambda: main(["steer", str(tmp_path), "--cooldown", "3", "--wait", "0"]))
        self.train(tmp_path, moves, 10, control=tmp_path)
        self.train(tmp_path, rest := [], 10, resume=True, control=tmp_path)
        assert moves == approx([*RATES[:4], 0.75, 0.5, 0.25], abs=1e-6)
        assert rest == approx([0.5, 0.25], abs=1e-6)

    def test_it_finishes_in_time(self, tmp_path, monkeypatch):
        moves = []
        monkeypatch.setattr(time, "monotonic", lambda: 60.0 * len(moves))
        self.train(tmp_path, moves, 200, finish_in="1 hour")
        assert 50 < len(moves) < 60
        assert moves[-1] < 0.05


class TestTorch(TorchJob):
    def train(self, folder, moves, steps, resume=False, **options):
        import torch
        from jobs import Model, recording

        from lrplan.adapters.torch import Scheduler

        optimizer = recording(model := Model(), moves)
        scheduler = Scheduler(optimizer, lp.parse(PLAN).over(steps), **options)
        if resume:
            saved = torch.load(folder / "saved.pt", weights_only=True)
            optimizer.load_state_dict(saved[0]), scheduler.load_state_dict(saved[1])
        while not scheduler.finished:
            model(torch.zeros(1))["loss"].backward()
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
            if len(moves) == 5 and not resume:
                torch.save([optimizer.state_dict(), scheduler.state_dict()], folder / "saved.pt")

    def test_a_mistake_in_the_loop_is_still_seen_after_compile(self):
        """Before torch 2.3, `torch.compile` switches off the step hooks of every optimizer."""
        import torch
        from jobs import Model, recording

        from lrplan.adapters.torch import Scheduler

        compiled = torch.compile(Model(), backend="eager")
        optimizer = recording(compiled, [])
        _never_stepped = Scheduler(optimizer, lp.parse(PLAN).over(1000))
        with pytest.raises(lp.ScheduleError, match="step"):  # noqa: PT012
            for _ in range(1000):
                compiled(torch.zeros(1))["loss"].backward()
                optimizer.step()

    @pytest.mark.parametrize("flags", [[], ["--preview"]], ids=["record", "preview"])
    def test_trace(self, flags, tmp_path):
        job = sys.executable, DATA.parent.parent / "examples" / "plain_torch.py"
        command = sys.executable, "-m", "lrplan", "trace", "--json", *flags, "--", *job
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout, done.stderr
        traced = lp.parse(json.loads(done.stdout)["schedule"])
        assert traced.values(200) == approx(0.05 + 0.05 * np.cos(np.pi * np.arange(200) / 100))


class TestAccelerate(TorchJob):
    def train(self, folder, moves, steps, resume=False, **options):
        from accelerate import Accelerator
        from jobs import DataLoader, Model, recording, samples

        from lrplan.adapters.accelerate import prepare

        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
        parts = (model := Model()), recording(model, moves), DataLoader(samples(2 * steps))
        model, optimizer, loader = accelerator.prepare(*parts)
        scheduler = prepare(accelerator, optimizer, PLAN, dataloader=loader, epochs=1, **options)
        if resume:
            accelerator.load_state(folder / "saved")
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                optimizer.step(), scheduler.step(), optimizer.zero_grad()
            if len(moves) == 5 and accelerator.sync_gradients and not resume:
                accelerator.save_state(folder / "saved")
            if scheduler.finished:
                break


class TestHf(TorchJob):
    def train(self, folder, moves, steps, resume=False, **options):
        from jobs import hf_trainer

        from lrplan.adapters.hf import attach

        attach(trainer := hf_trainer(folder, moves, max_steps=steps), PLAN, **options)
        trainer.train(resume_from_checkpoint=resume and str(folder / "checkpoint-5"))


class TestLightning(TorchJob):
    def train(self, folder, moves, steps, resume=False, **options):
        from jobs import lightning_fit
        from lightning.pytorch.callbacks import ModelCheckpoint

        saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=5)
        saved = folder / "step=5.ckpt" if resume else None
        run = {"max_steps": steps, "callbacks": saver, "resume": saved}
        lightning_fit(folder, moves, PLAN, options=options, **run)


class TestJax:
    def moves(self, optimizer, updates, state=None, after=lambda state: state):
        """Give the moves, and the state as plain arrays, which is how a checkpoint holds it."""
        import jax

        state, update, seen = state or optimizer.init(np.float32(0)), jax.jit(optimizer.update), []
        for _ in range(updates):
            move, state = update(np.float32(1), state)
            seen.append(-float(move))
            state = after(state)
        return seen, jax.tree_util.tree_map(np.asarray, state)

    def test_the_rates_and_a_resume(self):
        import optax

        from lrplan.adapters.jax import schedule

        plan = lp.parse(PLAN).over(10)
        moves, saved = self.moves(optax.sgd(schedule(plan)), 5)
        rest, _ = self.moves(optax.sgd(schedule(plan)), 5, saved)
        assert moves + rest == approx(RATES)

    def test_a_plateau(self):
        import optax

        from lrplan.adapters.jax import schedule

        rate = schedule("constant(1)", plateau=lp.Plateau(factor=0.5, patience=0))
        optimizer = optax.inject_hyperparams(optax.sgd)(rate)
        moves, _ = self.moves(optimizer, 4, after=lambda state: rate.observe(state, 3.0))
        assert moves == [1, 1, 0.5, 0.25]


class TestKeras:
    def model(self, s):
        import keras

        from lrplan.adapters.keras import schedule

        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile(keras.optimizers.SGD(schedule(s)), "mae")
        return model

    def moves(self, model, updates, *callbacks):
        import keras

        weights = [model.get_weights()[0].item()]
        record = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: weights.append(model.get_weights()[0].item())
        )
        x, y = np.ones((1, 1)), np.full((1, 1), 100.0)
        model.fit(x, y, epochs=updates, callbacks=[*callbacks, record], verbose=0)
        return np.diff(weights).tolist()

    def test_the_rates_and_a_resume(self, tmp_path):
        import keras

        moves = self.moves(model := self.model(lp.parse(PLAN).over(10)), 5)
        model.save(tmp_path / "saved.keras")
        rest = self.moves(keras.saving.load_model(tmp_path / "saved.keras"), 5)
        assert moves + rest == approx(RATES, abs=1e-6)

    def test_a_plateaus_cuts_are_saved_with_the_weights(self, tmp_path):
        from lrplan.adapters.keras import OnPlateau

        plateau = lp.Plateau(mode="max", factor=0.5, patience=0)  # The loss only falls.
        moves = self.moves(model := self.model("constant(1)"), 3, OnPlateau(plateau, "loss"))
        model.save_weights(tmp_path / "saved.weights.h5")
        again = self.model("constant(1)")
        again.optimizer.build(again.trainable_variables)
        again.load_weights(tmp_path / "saved.weights.h5")
        moves += self.moves(again, 2, OnPlateau(plateau, "loss"))
        assert moves == [1, 1, 0.5, 0.25, 0.125]


class TestTensorboard:
    def test_an_event_file_is_read(self, tmp_path):
        from tensorboard.summary import Writer

        writer = Writer(str(tmp_path))
        for step, rate in enumerate(RATES):
            writer.add_scalar("lr", rate, step)
        writer.close()
        assert lp.read_log(tmp_path).rates.tolist() == RATES


class TestWandb:
    def test_an_offline_run_is_read(self, tmp_path):
        job = f"""if True:
            import wandb
            with wandb.init(mode="offline") as run:
                for rate in {RATES}:
                    run.log({{"lr": rate}})
        """
        env = os.environ | {"WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
        subprocess.run([sys.executable, "-c", job], cwd=tmp_path, env=env, check=True)
        assert lp.read_log(tmp_path / "wandb").rates.tolist() == RATES
