import pytest
from cases import PLAN, assert_planned
from jobs import hf_trainer
from pytest import approx
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer, TrainerCallback

import lrplan as lp
from lrplan.adapters.hf import attach


def train(folder, schedule, resume=None, options=(), **arguments):
    trainer = hf_trainer(folder, moves := [], **arguments)
    attach(trainer, schedule, **dict(options))
    trainer.train(resume_from_checkpoint=resume and str(folder / f"checkpoint-{resume}"))
    return moves


def test_the_trainer_supplies_the_length_and_logs_the_rate_used(tmp_path):
    trainer = hf_trainer(tmp_path, moves := [], num_train_epochs=2)
    attach(trainer, str(PLAN))
    for _ in range(2):
        moves.clear()
        trainer.train()
        assert_planned(moves, rtol=1e-5)
        assert_planned([row["learning_rate"] for row in trainer.state.log_history[:20]])


def test_a_subclass_with_its_own_hook(tmp_path):
    class Custom(Seq2SeqTrainer):
        def __init__(self, model, args, **more):
            args = Seq2SeqTrainingArguments(
                args.output_dir, max_steps=20, max_grad_norm=0, use_cpu=True
            )
            super().__init__(model, args, **more)

        def create_scheduler(self, num_training_steps, optimizer=None):
            return super().create_scheduler(num_training_steps, optimizer)

    assert_planned(train(tmp_path, PLAN, kind=Custom), rtol=1e-5)


def test_epochs_and_samples_come_from_the_trainer(tmp_path):
    moves = train(tmp_path, "multistep(1, at=[1 epoch, 28 samples])", data=18, max_steps=9)
    assert moves == approx([1] * 5 + [0.1] * 2 + [0.01] * 2, abs=1e-6)


@pytest.mark.parametrize("only_model", [False, True])
def test_a_resume(only_model, tmp_path):
    moves = train(tmp_path, PLAN, max_steps=20, save_only_model=only_model)
    assert train(tmp_path, PLAN, resume=15, max_steps=20) == approx(moves[15:], abs=1e-6)


def test_a_longer_run_is_an_error_or_continues_without_a_jump(tmp_path):
    train(tmp_path, "linear(1)", max_steps=10)
    with pytest.raises(lp.ScheduleError, match="continue"):
        train(tmp_path, "linear(1)", resume=5, max_steps=15)
    moves = train(tmp_path, "linear(1)", 5, {"on_change": "continue"}, max_steps=15)
    assert moves == approx([0.5 - n / 20 for n in range(10)], abs=1e-6)


def test_it_takes_over_from_the_trainers_own_scheduler(tmp_path):
    hf_trainer(tmp_path, stock := [], max_steps=10, warmup_steps=2).train()
    assert train(tmp_path, "linear(1, warmup=2)", 5, max_steps=10) == approx(stock[5:], abs=1e-6)


def test_a_plateau_after_a_warm_up_and_across_a_resume(tmp_path):
    options = {"plateau": lp.Plateau(mode="max", factor=0.5, patience=0)}  # The loss only falls.
    arguments = {"max_steps": 8, "eval_strategy": "steps", "eval_steps": 1}
    moves = train(tmp_path, "constant(1, warmup=2)", None, options, **arguments)
    assert moves == [0, 0.5, 1, 1, 0.5, 0.25, 0.125, 0.0625]
    assert train(tmp_path, "constant(1, warmup=2)", 5, options, **arguments) == moves[5:]
    with pytest.raises(lp.ScheduleError, match=r"eval_f1.*eval_loss"):
        train(tmp_path, "constant(1)", None, options | {"monitor": "f1"}, **arguments)
    with pytest.raises(lp.ScheduleError, match="eval_strategy"):
        train(tmp_path, "constant(1)", None, options)


def test_a_plateau_on_one_of_several_evaluation_sets(tmp_path):
    trainer = hf_trainer(tmp_path, moves := [], max_steps=4, eval_strategy="steps", eval_steps=1)
    trainer.eval_dataset = dict.fromkeys("ab", trainer.eval_dataset)
    attach(
        trainer,
        "constant(1)",
        plateau=lp.Plateau(mode="max", factor=0.5, patience=0),
        monitor="b_loss",
    )
    trainer.train()
    assert moves == [1, 1, 0.5, 0.25]


class At(TrainerCallback):
    def __init__(self, step, edit):
        self.step, self.edit = step, edit

    def on_step_end(self, args, state, control, lr_scheduler, **_):
        if state.global_step == self.step:
            self.edit(lr_scheduler)


def edited(folder, edit, step=2, max_steps=10):
    trainer = hf_trainer(folder, moves := [], max_steps=max_steps)
    attach(trainer, "constant(1)")
    trainer.add_callback(At(step, edit))
    trainer.train()
    return moves


def test_a_callback_can_edit_the_run_and_a_checkpoint_has_the_schedule(tmp_path):
    assert edited(tmp_path, lambda s: s.cooldown(over=4), 2, 6) == [1, 1, 1, 0.75, 0.5, 0.25]
    followed = lp.load(tmp_path / "checkpoint-6" / "schedule.json")
    assert followed == lp.constant(1).over(6).cooldown(at=2, over=4)


@pytest.mark.parametrize(
    ("edit", "step", "end"),
    [
        (lambda s: s.extend(total=30), 2, 30),
        (lambda s: s.cooldown(over=4), 10, 14),
        (lambda s: s.cooldown(over=4, floor=0.5), 2, 6),
    ],
)
def test_an_edit_that_the_trainer_cannot_follow_is_pointed_out(tmp_path, edit, step, end):
    with pytest.warns(UserWarning, match=f"ends at step {end}, but the trainer runs 10") as caught:
        assert len(edited(tmp_path, edit, step=step)) == 10
    assert sum("ends at step" in str(each.message) for each in caught) == 1


def test_conflicts_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="total is 9 updates, but the trainer runs 2"):
        train(tmp_path, "linear(1, total=9)", max_steps=2)
    with pytest.warns(UserWarning, match="batch_size is 64, but the trainer's is 4"):
        train(tmp_path, "linear(1).over(Run(batch_size=64))", max_steps=2)
    with pytest.warns(UserWarning, match="warm-up in TrainingArguments"):
        train(tmp_path, "linear(1)", max_steps=2, warmup_steps=1)
    trainer = hf_trainer(tmp_path, [])
    given = trainer.optimizer, trainer.create_scheduler(5)
    with pytest.raises(lp.ScheduleError, match="has a scheduler"):
        attach(Trainer(trainer.model, trainer.args, optimizers=given), "linear(1)")


def test_a_total_in_samples_survives_another_batch_size(tmp_path):
    train(tmp_path, "linear(1, total=40 samples)", max_steps=10)
    options = {"max_steps": 15, "gradient_accumulation_steps": 1}
    moves = train(tmp_path, "linear(1, total=40 samples)", 5, **options)
    assert moves == approx([0.5 - n / 20 for n in range(10)], abs=1e-6)


def test_a_plateau_in_the_wrong_direction_and_a_jump_at_a_takeover_are_pointed_out(tmp_path):
    arguments = {"metric_for_best_model": "accuracy", "eval_strategy": "steps"}
    with pytest.raises(lp.ScheduleError, match='Pass mode="max"'):
        train(tmp_path, "constant(1)", None, {"plateau": lp.Plateau()}, **arguments)
    hf_trainer(tmp_path, [], max_steps=10).train()
    with pytest.warns(UserWarning, match="jumps from 0.5 to 3"):
        train(tmp_path, "constant(3)", 5, max_steps=10)
