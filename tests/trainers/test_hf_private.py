"""Each private name of the Trainer means what the adapter takes it to, and is missed aloud."""

import pytest
from jobs import Model, hf_trainer, samples
from transformers import Trainer

import lrplan as lp
from lrplan.adapters.hf import _private, attach


def test_created_lr_scheduler_marks_a_scheduler_that_the_next_run_replaces(tmp_path):
    trainer = hf_trainer(tmp_path, moves := [], max_steps=2)
    other = hf_trainer(tmp_path, []).create_scheduler(100)
    trainer.lr_scheduler = other
    assert _private.was_given_a_scheduler(trainer)
    _private.set_scheduler(trainer, other)
    assert not _private.was_given_a_scheduler(trainer)
    trainer.train()
    assert moves == [1, 0.5]


def test_without_created_lr_scheduler_attach_is_refused(tmp_path):
    trainer = hf_trainer(tmp_path, [])
    del trainer._created_lr_scheduler
    with pytest.raises(lp.ScheduleError, match="has no _created_lr_scheduler"):
        attach(trainer, "linear()")


def search(trainer):
    def space(trial):
        return {"learning_rate": trial.suggest_categorical("learning_rate", [0.25])}

    def weight(_):
        return trainer.model.weight.item()

    return trainer.hyperparameter_search(space, weight, 1, backend="optuna").objective


@pytest.fixture
def trainer(tmp_path):
    args = hf_trainer(tmp_path, [], optim="sgd", max_steps=2).args
    return Trainer(args=args, model_init=Model, train_dataset=samples(8), eval_dataset=samples(2))


def test_trial_names_what_a_search_varies(trainer):
    assert not _private.searched_arguments(trainer)
    search(trainer)
    assert list(_private.searched_arguments(trainer)) == ["learning_rate"]


def test_without_trial_a_search_warns_and_trains_at_its_rate(trainer, monkeypatch):
    def hidden(self):
        raise AttributeError("_trial")

    monkeypatch.setattr(Trainer, "_trial", property(hidden, lambda *_: None), raising=False)
    attach(trainer, "constant(1)")
    with pytest.warns(UserWarning, match="has no _trial"):
        assert search(trainer) == -0.5
