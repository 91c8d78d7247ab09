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
