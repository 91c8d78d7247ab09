"""The Trainer at an end that an edit has moved. Its own end is the oracle."""

import pytest
from jobs import hf_trainer
from pytest import approx
from transformers import TrainerCallback

from lrplan.adapters.hf import attach

COOLED = [1] * 4 + [0.875, 0.75, 0.625]


class CoolDown(TrainerCallback):
    """Ends the run at step 7, at half of the rate, so that a further update would show."""

    def on_step_end(self, args, state, control, lr_scheduler, **_):
        if state.global_step == 3:
            lr_scheduler.cooldown(over=4, floor="50%")


class Events(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_evaluate(self, args, state, control, **_):
        self.seen.append(("evaluate", state.global_step))

    def on_save(self, args, state, control, **_):
        self.seen.append(("save", state.global_step))


def run(folder, *callbacks, schedule="constant(1)", resume=False, **arguments):
    """Train, and return the moves, the evaluations and saves, and the final weight."""
    trainer = hf_trainer(folder, moves := [], **{"max_steps": 20} | arguments)
    if schedule:
        attach(trainer, schedule)
    for callback in (*callbacks, events := Events()):
        trainer.add_callback(callback)
    trainer.train(resume_from_checkpoint=resume)
    return moves, events.seen, trainer.model.weight.item()


def checkpoints(folder):
    return sorted(path.name for path in folder.glob("checkpoint-*"))


STRATEGIES = [
    {"eval_strategy": evaluate, "save_strategy": save, "metric_for_best_model": "loss"}
    for evaluate in ("no", "steps", "epoch")
    for save in ("no", "steps", "epoch", "best")
    if (evaluate, save) != ("no", "best")
]
MORE = [
    {"eval_strategy": "steps", "eval_steps": 7, "save_steps": 7},
    {"eval_strategy": "steps", "eval_delay": 9},
    # The loss only falls, so here the last model is not the best.
    {"eval_strategy": "steps", "save_strategy": "best", "metric_for_best_model": "loss"}
    | {"greater_is_better": True},
]


@pytest.mark.parametrize("arguments", STRATEGIES + MORE, ids=str)
def test_it_evaluates_and_saves_as_at_its_own_end(arguments, tmp_path):
    arguments = {"eval_steps": 5, "data": 16} | arguments
    _, expected, _ = run(tmp_path / "own", schedule=None, max_steps=7, **arguments)
    moves, events, _ = run(tmp_path / "moved", CoolDown(), **arguments)
    assert moves == approx(COOLED)
    assert events == expected
    assert checkpoints(tmp_path / "moved") == checkpoints(tmp_path / "own")


@pytest.mark.parametrize("strategy", ["steps", "epoch"])
def test_the_cooled_model_is_kept_as_the_best(strategy, tmp_path):
    strategies = {"eval_strategy": strategy, "save_strategy": strategy, "eval_steps": 5}
    best = {"load_best_model_at_end": True, "save_total_limit": 1}
    _, _, weight = run(tmp_path, CoolDown(), data=16, **strategies, **best)
    assert weight == approx(-sum(COOLED))
    assert checkpoints(tmp_path) == ["checkpoint-7"]


def files(folder):
    found = (path for path in folder.glob("checkpoint-*/*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in found}


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"data": 28},  # The run ends with an epoch.
        {"max_steps": 7},  # The cooldown ends where the Trainer does.
        {"ignore_data_skip": True},
        {"save_only_model": True},
        {"save_strategy": "epoch", "eval_strategy": "epoch"},
        {"save_strategy": "best", "eval_strategy": "epoch", "metric_for_best_model": "loss"},
        {"eval_strategy": "steps", "eval_steps": 5, "load_best_model_at_end": True},
        {"restore_callback_states_from_checkpoint": True},
    ],
    ids=str,
)
def test_resuming_a_finished_run_changes_nothing(arguments, tmp_path, caplog):
    _, _, weight = run(tmp_path, CoolDown(), save_total_limit=1, **arguments)
    before = files(tmp_path)
    assert run(tmp_path, resume=True, save_total_limit=1, **arguments) == ([], [], weight)
    assert files(tmp_path) == before
    assert "ended at step 7" in caplog.text


def test_resuming_a_finished_run_without_edits_makes_no_update_either(tmp_path):
    run(tmp_path, max_steps=7)
    assert run(tmp_path, resume=True, max_steps=7) == ([], [], -7)


def test_a_trainer_that_has_resumed_a_finished_run_can_train_again(tmp_path):
    run(tmp_path, CoolDown())
    trainer = hf_trainer(tmp_path, moves := [], max_steps=20)
    attach(trainer, "constant(1)")
    trainer.train(True)
    trainer.train(str(tmp_path / "checkpoint-5"))
    assert moves == approx(COOLED[5:])


def test_a_checkpoint_of_the_model_alone_keeps_the_cooldown(tmp_path):
    run(tmp_path, CoolDown(), save_only_model=True)
    moves, _, _ = run(tmp_path, resume=str(tmp_path / "checkpoint-5"), save_only_model=True)
    assert moves == approx(COOLED[5:])
