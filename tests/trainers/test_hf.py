import copy

import pytest
import torch
from cases import PLAN, assert_planned
from jobs import Model, hf_trainer, samples
from pytest import approx
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer, TrainerCallback
from transformers.modelcard import extract_hyperparameters_from_trainer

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


def test_the_trainer_saves_and_stops_where_a_cooldown_ends(tmp_path):
    assert edited(tmp_path, lambda s: s.cooldown(over=4), 3, 20) == [1] * 4 + [0.75, 0.5, 0.25]
    assert (tmp_path / "checkpoint-7").is_dir()
    assert train(tmp_path, "constant(1)", resume=5, max_steps=20) == [0.5, 0.25]


@pytest.mark.parametrize(
    ("edit", "step", "end"),
    [(lambda s: s.extend(total=30), 2, 30), (lambda s: s.cooldown(over=4), 10, 14)],
)
def test_an_edit_that_the_trainer_cannot_follow_is_refused(tmp_path, edit, step, end):
    def tried(scheduler):
        with pytest.raises(lp.ScheduleError, match=f"length at 10.*max_steps={end}"):
            edit(scheduler)
        refused.append(scheduler.schedule.total)

    refused = []
    assert (edited(tmp_path, tried, step=step), refused) == ([1] * 10, [10])


def on_its_own_optimizer(folder, **arguments):
    """A trainer that builds its SGD from `learning_rate`. Its weight adds the rates up."""
    args = hf_trainer(folder, [], **{"optim": "sgd", "max_steps": 4} | arguments).args
    return Trainer(args=args, model_init=Model, train_dataset=samples(40), eval_dataset=samples(2))


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("text", ["linear()", "linear(0.3)", "transformers.linear(lr=0.3)"])
def test_each_trial_of_a_search_trains_at_its_rate(text, tmp_path):
    import optuna

    def search(name, values):
        def moved(_):
            totals.append(-trainer.model.weight.item())
            return 0.0

        trainer.hyperparameter_search(
            lambda trial: {name: trial.suggest_categorical(name, values)},
            moved,
            len(values),
            backend="optuna",
            sampler=optuna.samplers.GridSampler({name: values}),
        )

    attach(trainer := on_its_own_optimizer(tmp_path, learning_rate=0.05), text)
    totals = []
    search("learning_rate", [0.1, 0.2, 0.4])
    assert sorted(totals) == approx([0.25, 0.5, 1])  # 1 + 3/4 + 1/2 + 1/4 times each.
    for best in (trainer.args.learning_rate, 0.8):  # The last trial's rate, and another.
        trainer.args.learning_rate = best
        trainer.train()
        assert trainer.model.weight.item() == approx(-2.5 * best)
    with pytest.raises(lp.ScheduleError, match="search is over lr_scheduler_type"):
        search("lr_scheduler_type", ["linear", "cosine"])


def test_the_arguments_the_card_and_the_saved_model_state_what_ran(tmp_path):
    trainer = on_its_own_optimizer(tmp_path, learning_rate=1e-5)
    given = trainer.args
    attach(trainer, "wsd(1e-3, warmup=2, decay=1)")
    trainer.train(), trainer.save_model()
    assert trainer.model.weight.item() == approx(-2.5e-3)
    saved = tmp_path / "training_args.bin"
    assert b"lrplan" not in saved.read_bytes()
    ran = 1e-3, 2, "constant_with_warmup"  # The last update is still at the peak.
    for args in (trainer.args, torch.load(saved, weights_only=False)):
        assert (args.learning_rate, args.warmup_steps, args.lr_scheduler_type) == ran
    card = extract_hyperparameters_from_trainer(trainer)
    assert (card["learning_rate"], card["lr_scheduler_type"]) == (
        1e-3,
        "wsd(1e-3, warmup=2, decay=1).over(4)",
    )

    assert (given.learning_rate, given.lr_scheduler_type) == (1e-5, "linear")
    attach(trainer, "constant()")
    trainer.args.max_steps = 3
    trainer.train()
    assert trainer.model.weight.item() == approx(-3e-5)


def test_a_copy_of_the_trainer_trains_its_own_model(tmp_path):
    attach(trainer := on_its_own_optimizer(tmp_path, learning_rate=0.5), "constant()")
    (other := copy.deepcopy(trainer)).train()
    assert (trainer.model.weight.item(), other.model.weight.item()) == (0, -2)


def test_the_arguments_supply_a_warm_up_that_the_schedule_lacks(tmp_path):
    assert train(tmp_path, "constant()", max_steps=4, warmup_steps=0.5) == [0, 0.5, 1, 1]
    assert train(tmp_path, "constant(warmup=1)", max_steps=3, warmup_steps=2) == [0, 1, 1]
    with pytest.raises(lp.ScheduleError, match="warm-up of 2 steps"):
        train(tmp_path, "hold(1)", max_steps=4, warmup_steps=2)


@pytest.mark.filterwarnings("ignore")  # GaLore's own, and those of what it imports.
@pytest.mark.parametrize(("text", "rate"), [("linear(0.1)", 0.1), ("linear()", 0.01)])
def test_a_layer_wise_optimizer_trains_at_the_rate_that_is_logged(text, rate, tmp_path):
    class WithLayer(Model):
        def __init__(self):
            super().__init__()
            self.attn = torch.nn.Linear(4, 4)

        def forward(self, x, labels=None):
            return {"loss": self.weight.sum() + self.attn.weight.sum()}

    layerwise = {"optim": "galore_adamw_layerwise", "optim_target_modules": ["attn"]}
    layerwise |= {"gradient_accumulation_steps": 1, "learning_rate": 0.01, "max_steps": 2}
    trainer = Trainer(
        WithLayer(), hf_trainer(tmp_path, [], **layerwise).args, train_dataset=samples(8)
    )
    attach(trainer, text)
    trainer.train()
    assert trainer.model.weight.item() == approx(-1.5 * rate, rel=1e-3)
    assert [row["learning_rate"] for row in trainer.state.log_history[:2]] == [rate, rate / 2]


def test_conflicts_are_pointed_out_and_refused_if_they_change_a_rate(tmp_path):
    with pytest.warns(UserWarning, match="total is 9 updates, but the trainer runs 2"):
        train(tmp_path, "linear(1, total=9)", max_steps=2)
    with pytest.raises(lp.ScheduleError, match="last 7 would be at rate 0"):
        train(tmp_path, "linear(1, total=2)", max_steps=9)
    with pytest.warns(UserWarning, match="batch_size is 64, but the trainer's is 4"):
        train(tmp_path, "linear(1).over(Run(batch_size=64))", max_steps=2)
    with pytest.raises(lp.ScheduleError, match="would be miscounted"):
        train(tmp_path, "linear(1, warmup=64 samples).over(Run(batch_size=64))", max_steps=2)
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
    with pytest.raises(lp.ScheduleError, match=r"would jump from 0.5 to 3"):
        train(tmp_path, "constant(3)", 5, max_steps=10)


def test_the_run_is_its_own_log_and_plan(tmp_path):
    trainer = hf_trainer(tmp_path, [], max_steps=20)
    attach(trainer, PLAN)
    trainer.train()
    assert lp.diff(tmp_path).same
    assert lp.diff(PLAN, trainer.state).same
    assert lp.identify(trainer.state.log_history).warmup == 4


def test_a_data_set_that_is_shorter_than_it_claims(tmp_path):
    class Short(torch.utils.data.IterableDataset):
        def __len__(self):
            return 40

        def __iter__(self):
            return iter(samples(10))

    trainer = hf_trainer(tmp_path, [], num_train_epochs=1)
    trainer.train_dataset = Short()
    attach(trainer, "cosine(1)")
    with pytest.warns(UserWarning, match="ended before its plan, after 3 of 10 updates"):
        trainer.train()


@pytest.mark.parametrize(
    "text",
    [
        "cosine(2e-5, warmup=3, floor=10%, total=20)",
        "polynomial(2e-5, warmup=1, power=0.5, floor=1e-6, total=20)",
        "wsd(2e-5, warmup=4, shape=1-sqrt, total=20)",
        "chain(linear(warmup=2, total=15), hold(over=5))",
    ],
)
@pytest.mark.filterwarnings("ignore:Both num_training_steps")
def test_the_real_trainer_follows_the_keys_of_convert(text, tmp_path):
    import yaml
    from jobs import Model, samples
    from transformers import Trainer, TrainingArguments

    s, keys = lp.parse(text), yaml.safe_load(lp.convert(text, "transformers", yaml=True).code)
    plain = {"optim": "sgd", "max_grad_norm": 0, "save_strategy": "no", "use_cpu": True}
    arguments = TrainingArguments(
        str(tmp_path), **keys, **plain, disable_tqdm=True, report_to="none"
    )
    trainer = Trainer(model := Model().double(), arguments, train_dataset=samples(8))
    weights = []
    model.register_forward_pre_hook(lambda *_: weights.append(model.weight.item()))
    trainer.train()
    moves = [a - b for a, b in zip(weights, [*weights[1:], model.weight.item()], strict=True)]
    assert moves == pytest.approx(s.values() * (5e-5 if s.relative else 1), abs=1e-14)
