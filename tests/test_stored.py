"""Every version of every stored format has a fixture, written by the release that had it.

Schedules are opened in `core/test_schedule.py`, laws in `forecast/test_law.py`, torch's states and
pickles in `adapters/test_torch_resume.py`, Keras' config in `systems/test_keras.py`, advice on the
peak in `peak/test_stored_advice.py`, and the rest here.
"""

import json
import pickle
import re
from importlib import import_module
from pathlib import Path

import pytest
from cases import DATA
from pytest import approx

import lrplan as lp

STORED = DATA / "stored"
FIXTURES = {
    "core._json": (
        "lrplan.schedule",
        "schedules-v{}.jsonl",
        "schedule-v{}.pickle",
        "keras-v{}.json",
    ),
    "scheduler._state": ("lrplan.state", "state-v{}.json", "hf-v{}.json", "lightning-v{}.json"),
    "steering._control": (
        "lrplan.(status|request|answer)",
        "status-v{}.json",
        "request-v{}.json",
        "answer-v{}.json",
    ),
    "forecast._saved": ("lrplan.law", "law-v{}.json"),
}


def test_every_versioned_format_is_listed():
    source = Path(lp.__file__).parent
    versioned = {
        ".".join(path.relative_to(source).with_suffix("").parts)
        for path in source.rglob("*.py")
        if re.search(r"^(\w+, )?_VERSION = ", path.read_text(encoding="utf-8"), re.M)
    }
    assert versioned == FIXTURES.keys()


@pytest.mark.parametrize("module", FIXTURES)
def test_every_version_has_its_fixtures(module):
    kind, *names = FIXTURES[module]
    for version in range(1, import_module(f"lrplan.{module}")._VERSION + 1):
        for path in (STORED / name.format(version) for name in names):
            assert path.exists(), f"Save {path.name} with this release, and open it in a test."
            header = f'"format": "{kind}", "version": {version},'
            assert re.search(header.encode(), path.read_bytes().replace(b"\\", b""))


def test_pickled_runs_and_plateaus_still_open():
    run, plateau = pickle.loads((STORED / "values-v1.pickle").read_bytes())
    assert lp.linear(1).over(run).total == 100  # 800 tokens, 2 samples of 4 at a time.
    # It halves after more than one stall. It has cut once, and stalled once since.
    assert plateau.value(lp.constant(1), 0) == 0.5
    assert plateau.observe(1.0, lp.constant(1), 0)
    assert plateau.value(lp.constant(1), 0) == 0.25


def test_a_pickled_plateau_of_a_dialect_and_a_pickled_law_still_open():
    plateau = pickle.loads((STORED / "plateau-v1.pickle").read_bytes())
    assert plateau.observe(1.0, lp.constant(1), 3)  # Its second cut to a tenth.
    assert plateau.value(lp.constant(1), 3) == approx(0.01)
    law = pickle.loads((STORED / "law-v1.pickle").read_bytes())
    assert law == lp.forecast.Law.from_json((STORED / "law-v1.json").read_text())


def test_a_pickled_plateau_of_transformers_greedy_still_opens():
    plateau = pickle.loads((STORED / "greedy-v1.pickle").read_bytes())
    assert plateau.state_dict() == lp.parse("transformers.greedy(lr=1)").plateau.state_dict()


def test_a_pickled_law_of_version_2_holds_its_json():
    saved, text = (STORED / "law-v2.pickle").read_bytes(), (STORED / "law-v2.json").read_text()
    assert text.strip().encode() in saved
    law = pickle.loads(saved)
    assert law == lp.forecast.Law.from_json(text)
    with pytest.raises(lp.ScheduleError, match="A design keeps their peak"):
        law.design(3000)  # It was fitted on runs at two peaks.


# Both trainers ran linear(1) for 10 updates. The fixtures were saved after 5, with a cooldown
# from there over 2 updates, which a run that ignored them would not follow.
COOLED = [0.5, 0.25]


@pytest.mark.parametrize("path", sorted(STORED.glob("hf-v*.json")), ids=lambda path: path.name)
def test_a_trainers_checkpoint_still_resumes(path, tmp_path):
    import torch
    from jobs import hf_trainer

    from lrplan.adapters.hf import attach

    def train(resume):
        attach(trainer := hf_trainer(tmp_path, moves := [], max_steps=10), "linear(1)")
        trainer.train(resume_from_checkpoint=resume)
        return moves

    train(None)
    torch.save(json.loads(path.read_text()), tmp_path / "checkpoint-5" / "scheduler.pt")
    assert train(str(tmp_path / "checkpoint-5")) == approx(COOLED, abs=1e-6)


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("path", sorted(STORED.glob("lightning-v*")), ids=lambda path: path.name)
def test_a_lightning_checkpoint_still_resumes(path, tmp_path):
    import torch
    from jobs import lightning_fit
    from lightning.pytorch.callbacks import ModelCheckpoint

    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=5)
    lightning_fit(tmp_path, [], "linear(1)", max_steps=10, callbacks=saving)
    saved = torch.load(file := tmp_path / "step=5.ckpt")
    torch.save(saved | {"lr_schedulers": [json.loads(path.read_text())]}, file)
    lightning_fit(tmp_path, moves := [], "linear(1)", max_steps=10, resume=file)
    assert moves == approx(COOLED, abs=1e-6)


@pytest.mark.parametrize("version", [1, 2])
def test_a_steered_job_resumes_from_a_checkpoint_and_stored_files(version, tmp_path):
    from torch_helpers import sgd

    from lrplan.adapters.torch import Scheduler
    from lrplan.steering._sender import Sender

    for name in (".status", "-1.request", "-1.answer"):
        saved = STORED / f"{name.partition('.')[2]}-v{version}.json"
        (tmp_path / f"_lrplan{name}").write_bytes(saved.read_bytes())
    assert Sender(tmp_path).status().step == 30
    scheduler = Scheduler(sgd(), plan := lp.linear(1, total=100), control=tmp_path)
    scheduler.load_state_dict(json.loads((STORED / "steered-state-v2.json").read_text()))
    scheduler.step()
    assert scheduler.schedule == plan.cooldown(at=30, over=10)


def test_a_pickled_scheduler_with_two_optimizers_and_a_deadline_trains_on():
    scheduler = pickle.loads((STORED / "steered-scheduler-v2.pickle").read_bytes())
    scheduler.step()  # Its fifth of ten.
    assert [each.param_groups[0]["lr"] for each in scheduler.optimizers] == [0.5, 0.25]


def test_a_pickled_range_test_still_opens():
    found = pickle.loads((STORED / "range-test-v1.pickle").read_bytes())
    assert (found.peak, found.stopped) == (approx(0.048, abs=5e-4), "diverged")


def test_a_pickled_state_of_optax_keeps_its_cut():
    import optax

    from lrplan.adapters.jax import schedule

    rate = schedule(lp.constant(1.0), plateau=lp.Plateau(factor=0.5, patience=0))
    state = pickle.loads((STORED / "optax-state-v1.pickle").read_bytes())
    gradient = state.hyperparams["learning_rate"] * 0 + 1
    updates, _ = optax.inject_hyperparams(optax.sgd)(learning_rate=rate).update(gradient, state)
    assert updates == -0.5


def test_pickled_schedulers_of_state_version_3_train_on():
    edited, steered = pickle.loads((STORED / "schedulers-v3.pickle").read_bytes())
    edited.extend(total=20)  # A requeued script repeats its edit.
    edited.optimizer.step()
    edited.step()
    assert edited.get_last_lr() == [approx(0.5 * 0.8 * 17 / 18)]
    assert (steered.last_epoch, steered.schedule.total) == (2, 10)


def test_pickled_results_still_open():
    results = pickle.loads((STORED / "results-v3.pickle").read_bytes())
    advice, log, identified, difference, [finding], conversion = results
    assert (advice.peak, advice.kind) == (0.0101, "pretraining")
    assert log.steps[0] == 24
    assert identified.family == "wsd"
    assert not difference.same
    assert finding.id == "flat-decay"
    assert "CosineAnnealingLR" in conversion.code
