import numpy as np
import pytest
import torch
from cases import PLAN, assert_planned
from jobs import Model, lightning_fit, recording
from lightning.pytorch.callbacks import (
    BackboneFinetuning,
    BaseFinetuning,
    Callback,
    GradientAccumulationScheduler,
    LearningRateFinder,
    ModelCheckpoint,
)
from lightning.pytorch.plugins import MixedPrecision
from pytest import approx

import lrplan as lp
from lrplan.adapters.lightning import configure
from lrplan.adapters.torch import Scheduler

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def fit(folder, schedule, **more):
    lightning_fit(folder, moves := [], schedule, **more)
    return moves


@pytest.mark.parametrize(
    "length",
    [{"max_epochs": 2}, {"max_epochs": 4, "data": 18}, {"max_steps": 20, "max_epochs": -1}],
)
def test_a_warm_up_advances_every_update_and_the_trainer_supplies_the_length(length, tmp_path):
    assert_planned(fit(tmp_path, PLAN, **length), rtol=1e-5)


def test_epochs_and_samples_come_from_the_trainer(tmp_path):
    moves = fit(tmp_path, "multistep(1, at=[1 epoch, 28 samples])", data=18, max_steps=9)
    assert moves == approx([1] * 5 + [0.1] * 2 + [0.01] * 2, abs=1e-6)


def test_the_length_is_right_when_the_accumulation_changes(tmp_path):
    varying = {"callbacks": GradientAccumulationScheduler({1: 4}), "accumulate_grad_batches": 1}
    assert_planned(fit(tmp_path, PLAN, data=32, max_epochs=2, **varying), rtol=1e-5)


SAVING = {
    "mid-epoch": {"every_n_train_steps": 3},
    "last batch": {"every_n_train_steps": 5},
    "validation": {"save_on_train_epoch_end": False},
    "epoch's end": {"save_on_train_epoch_end": True},
}


def saving(folder, when):
    return {"callbacks": ModelCheckpoint(folder, "{step}", save_top_k=-1, **SAVING[when])}


@pytest.mark.parametrize(
    ("when", "step"), [("mid-epoch", 12), ("validation", 15), ("epoch's end", 15)]
)
def test_a_resume_with_a_plateau(when, step, tmp_path):
    run = {"data": 20, "max_epochs": 5, "options": {"plateau": lp.Plateau(factor=0.5, patience=0)}}
    moves = fit(tmp_path, "constant(1, warmup=5)", **run, **saving(tmp_path, when))
    assert moves[4::5] == approx([0.8, 1, 1, 0.5, 0.25], abs=1e-5)
    again = fit(tmp_path, "constant(1, warmup=5)", **run, resume=tmp_path / f"step={step}.ckpt")
    assert again == approx(moves[step:], abs=1e-5)


@pytest.mark.parametrize("when", SAVING)
def test_a_resume_with_other_accumulation_still_ends_with_the_run(when, tmp_path):
    step = 6 if when == "mid-epoch" else 5
    fit(tmp_path, "linear(1)", data=20, max_epochs=4, **saving(tmp_path, when))
    run = {"data": 20, "max_epochs": 4, "accumulate_grad_batches": 1}
    run |= {"options": {"on_change": "continue"}, **saving(tmp_path / "again", when)}
    moves = fit(tmp_path, "linear(1)", **run, resume=tmp_path / f"step={step}.ckpt")
    assert moves == approx((lp.linear(1 - step / 20, total=len(moves))).values(), abs=1e-5)

    del run["options"]
    again = fit(tmp_path, "linear(1)", **run, resume=tmp_path / "again" / "step=15.ckpt")
    # After two resumes from an epoch's last batch, Lightning itself runs an epoch too many.
    assert again[: len(rest := moves[15 - step :])] == approx(rest, abs=1e-5)


def test_a_plateau_on_a_training_metric_and_a_missing_one(tmp_path):
    options = {"plateau": lp.Plateau(factor=0.5, patience=0), "monitor": "flat"}
    moves = fit(tmp_path, "constant(1)", data=4, max_epochs=4, options=options, limit_val_batches=0)
    assert moves == [1, 1, 0.5, 0.25]
    with pytest.raises(lp.ScheduleError, match=r"'f1'.*val_loss"):
        fit(tmp_path, "constant(1)", max_epochs=1, options=options | {"monitor": "f1"})


@pytest.mark.parametrize("steps_it_too", [False, True])
def test_manual_optimization(steps_it_too, tmp_path):
    def manual(base):
        class Manual(base):
            automatic_optimization = False

            def training_step(self, batch):
                self.manual_backward(self.model(**batch)["loss"])
                self.optimizers().step(), self.optimizers().zero_grad()
                if steps_it_too:
                    self.lr_schedulers().step()

        return Manual

    moves = fit(tmp_path, PLAN, module=manual, max_epochs=1, accumulate_grad_batches=1)
    assert_planned(moves, rtol=1e-5)


def test_the_schedule_waits_when_mixed_precision_skips_an_update(tmp_path):
    def overflowing(base):
        class Overflowing(base):
            def training_step(self, batch):
                return super().training_step(batch) * (
                    torch.inf if self.global_step in (0, 3) else 1
                )

        return Overflowing

    precision = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))
    moves = fit(tmp_path, "linear(1)", module=overflowing, max_steps=8, plugins=precision)
    assert moves == [1 - n / 8 for n in range(6)]


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_checkpoint_from_before_lrplan_continues_at_the_trainers_step(scheduled, tmp_path):
    def earlier(base):
        class Earlier(base):
            def configure_optimizers(self):
                optimizer = torch.optim.SGD(self.parameters(), lr=1.0)
                return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 9)] * scheduled

        return Earlier

    fit(tmp_path, None, module=earlier, max_epochs=1, **saving(tmp_path, "epoch's end"))
    run = {"max_epochs": 2, "resume": tmp_path / "step=10.ckpt"}
    if scheduled:
        with pytest.raises(lp.ScheduleError, match=r"would jump from 1 to 0.5"):
            fit(tmp_path, "linear(1)", **run)
        continued = fit(tmp_path, "linear(1)", options={"on_change": "continue"}, **run)
        assert (continued[0], continued[-1]) == approx((1, 0.145), abs=1e-5)
        run["options"] = {"on_change": "new"}
    moves = fit(tmp_path, "linear(1)", **run)
    assert moves == approx([0.5 - n / 20 for n in range(10)], abs=1e-5)


def test_a_total_in_samples_survives_other_accumulation(tmp_path):
    fit(tmp_path, "linear(1, total=80 samples)", max_epochs=2, **saving(tmp_path, "epoch's end"))
    run = {"max_epochs": 2, "accumulate_grad_batches": 4, "resume": tmp_path / "step=10.ckpt"}
    moves = fit(tmp_path, "linear(1, total=80 samples)", **run)
    assert moves == approx([0.5, 0.4, 0.3, 0.2, 0.1], abs=1e-5)


def test_two_optimizers_share_max_steps(tmp_path):
    def two(base):
        class Two(base):
            automatic_optimization = False

            def training_step(self, batch):
                for optimizer in self.optimizers():
                    self.manual_backward(self.model(**batch)["loss"])
                    optimizer.step(), optimizer.zero_grad()

            def configure_optimizers(self):
                return [super().configure_optimizers(), super().configure_optimizers()]

        return Two

    moves = fit(tmp_path, "linear(1)", module=two, max_steps=8, accumulate_grad_batches=1)
    assert moves == [1, 1, 0.75, 0.75, 0.5, 0.5, 0.25, 0.25]


def test_two_optimizers_on_one_clock_keep_their_rates_through_a_resume(tmp_path):
    def two(base):
        class Two(base):
            automatic_optimization = False

            def __init__(self):
                super().__init__()
                self.other = Model()

            def training_step(self, batch):
                self.manual_backward(self.model(**batch)["loss"] + self.other(**batch)["loss"])
                for optimizer in self.optimizers():
                    optimizer.step(), optimizer.zero_grad()

            def configure_optimizers(self):
                optimizers = [recording(model, moves) for model in (self.model, self.other)]
                optimizers[1].param_groups[0]["lr"] = 0.25
                return configure(self, optimizers, "linear()")

        return Two

    run, moves = {"module": two, "data": 4, "max_epochs": 2, "accumulate_grad_batches": 1}, []
    fit(tmp_path, None, **run, **saving(tmp_path, "epoch's end"))
    fit(tmp_path, None, **run, resume=tmp_path / "step=4.ckpt")
    assert moves == [
        rate * share for rate in (1, 0.75, 0.5, 0.25, 0.5, 0.25) for share in (1, 0.25)
    ]


def fine_tune(folder, text, callback, bare=False, **more):
    """Train a head and a backbone, five updates an epoch. Give how far each update moved each."""

    def tuned(base):
        class Tuned(base):
            def __init__(self):
                super().__init__()
                self.backbone = Model()
                # Lightning takes equal weights for the same one.
                self.backbone.weight.data = torch.zeros(1, 1)

            def training_step(self, batch):
                return self.model(**batch)["loss"] + self.backbone(**batch)["loss"]

            def on_train_start(self):  # After a resume, Lightning leaves it frozen.
                self.backbone.requires_grad_(len(self.optimizers().param_groups) > 1)

            def on_train_batch_end(self, *_):
                weights = self.model.weight, self.backbone.weight
                moves.append([-w.item() for w in weights])
                for w in weights:
                    w.data.zero_()

            def configure_optimizers(self):
                optimizer = torch.optim.SGD(self.model.parameters(), lr=1.0)
                if bare:
                    return [optimizer], [Scheduler(optimizer, lp.parse(text).over(20))]
                return configure(self, optimizer, text)

        return Tuned

    moves, callbacks = [], [callback, saving(folder, "epoch's end")["callbacks"]]
    run = {"data": 10, "max_epochs": 4, "accumulate_grad_batches": 1, "callbacks": callbacks}
    fit(folder, None, module=tuned, **run, **more)
    return np.array(moves)


class Unfreeze(BaseFinetuning):
    def __init__(self, epoch, denominator):
        super().__init__()
        self.epoch, self.denominator = epoch, denominator

    def freeze_before_training(self, module):
        self.freeze(module.backbone)

    def finetune_function(self, module, epoch, optimizer):
        if epoch == self.epoch:
            self.unfreeze_and_add_param_group(module.backbone, optimizer, None, self.denominator)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("text", ["linear(1)", "linear()"])
def test_a_backbone_joins_at_the_rate_that_the_callback_gives_it(text, bare, tmp_path):
    moves = fine_tune(tmp_path, text, Unfreeze(2, 1), bare)
    assert moves[10:] == approx(np.outer(1 - np.arange(10, 20) / 20, [1, 1]))
    again = fine_tune(tmp_path, text, Unfreeze(2, 1), bare, resume=tmp_path / "step=15.ckpt")
    assert again == approx(moves[15:])


def test_a_backbone_that_would_join_at_rate_0_is_refused(tmp_path):
    with pytest.raises(lp.ScheduleError, match=r'never train.*start="1%"'):
        fine_tune(tmp_path, "constant(warmup=2)", Unfreeze(0, 10))
    moves = fine_tune(tmp_path, "constant(warmup=2, start=1%)", Unfreeze(0, 10))
    assert moves[:3] == approx(np.outer([0.01, 0.505, 1], [1, 0.1]))


def test_the_rate_that_backbone_finetuning_sets_holds_through_its_epoch(tmp_path):
    moves = fine_tune(tmp_path, "constant()", BackboneFinetuning(1))
    assert moves[:, 1] == approx(np.repeat([0, 0.1, 0.2, 0.4], 5))
    again = fine_tune(
        tmp_path, "constant()", BackboneFinetuning(1), resume=tmp_path / "step=15.ckpt"
    )
    assert again == approx(moves[15:])


def test_the_trainer_stops_where_a_cooldown_ends_and_refuses_an_extension(tmp_path):
    class Edit(Callback):
        def on_train_batch_end(self, trainer, module, *_):
            if trainer.global_step == 2 and module.lr_schedulers().schedule.total == 20:
                with pytest.raises(lp.ScheduleError, match="max_steps=30"):
                    module.lr_schedulers().extend(total=30)
                module.lr_schedulers().cooldown(over=2)

    assert fit(tmp_path, "constant()", max_epochs=2, callbacks=Edit()) == [1, 1, 1, 0.5]


@pytest.mark.parametrize("turns", [[[0, 0, 1]], [[0], [1]]])
@pytest.mark.parametrize("length", [{"max_epochs": 1}, {"max_steps": 12}])
def test_optimizers_that_take_uneven_turns_reach_the_end_of_their_clock(turns, length, tmp_path):
    def uneven(base):
        class Uneven(base):
            automatic_optimization = False

            def training_step(self, batch, batch_idx):
                for turn in turns[batch_idx % len(turns)]:
                    self.manual_backward(self.model(**batch)["loss"])
                    self.optimizers()[turn].step(), self.zero_grad()

            def configure_optimizers(self):
                return configure(self, [recording(self.model, moves) for _ in "dg"], "linear()")

        return Uneven

    moves = []
    fit(tmp_path, None, module=uneven, data=24, accumulate_grad_batches=1, **length)
    assert moves[0] == 1
    assert 0 < moves[-1] < 0.34


@pytest.mark.parametrize(
    "length", [{"max_epochs": 2}, {"max_steps": 72}, {"max_epochs": 3, "max_steps": 72}]
)
def test_a_critic_with_five_updates_a_batch_ends_its_plan_with_the_run(length, tmp_path):
    def gan(base):
        class GAN(base):
            automatic_optimization = False

            def training_step(self, batch):
                for turn in [0] * 5 + [1]:
                    self.manual_backward(self.model(**batch)["loss"])
                    self.optimizers()[turn].step(), self.zero_grad()

            def configure_optimizers(self):
                return [configure(self, recording(self.model, moves), "linear()") for _ in "cg"]

        return GAN

    moves = []
    fit(tmp_path, None, module=gan, data=12, accumulate_grad_batches=1, **length)
    assert moves == approx(
        np.repeat(1 - np.arange(12) / 12, 6),
        abs=0.06 if length.keys() == {"max_epochs", "max_steps"} else 1e-5,
    )


def test_a_module_that_accumulates_by_hand_reaches_the_end_of_its_plan(tmp_path):
    def by_hand(base):
        class ByHand(base):
            automatic_optimization = False

            def training_step(self, batch, batch_idx):
                self.manual_backward(self.model(**batch)["loss"] / 4)
                if batch_idx % 4 == 3:
                    self.optimizers().step(), self.zero_grad()

        return ByHand

    moves = fit(tmp_path, "linear(1)", module=by_hand, max_epochs=1, accumulate_grad_batches=1)
    assert moves == approx(1 - np.arange(3, 20, 4) / 20, abs=1e-5)


@pytest.mark.parametrize(
    "text", ["linear()", "linear(warmup=10)", "linear(1, start=1%, warmup=10)"]
)
@pytest.mark.parametrize("is_bare", [False, True])
def test_it_trains_at_the_rate_that_the_finder_finds(text, is_bare, tmp_path):
    def findable(base):
        class Findable(base):
            lr = 1.0

            def training_step(self, batch):
                return (self.model.weight - 1).square().sum()

            def on_train_batch_start(self, *_):
                self.model.weight.data.zero_()

            def on_before_optimizer_step(self, optimizer):
                self.model.weight.grad.fill_(1)

            def configure_optimizers(self):
                modules.append(self)
                optimizer = recording(self.model, moves)
                if is_bare:
                    return [optimizer], [Scheduler(optimizer, lp.parse(text).over(40))]
                return configure(self, optimizer, text)

        return Findable

    moves, modules = [], []
    finder = LearningRateFinder(max_lr=0.1, num_training_steps=20, early_stop_threshold=None)
    fit(tmp_path, None, module=findable, callbacks=finder, max_epochs=2, data=80)
    assert modules[0].lr < 0.1
    # A bare scheduler sees the found rate only once the first update is made at it.
    planned = modules[0].lr * lp.parse(text).over(40).values()[is_bare:]
    assert moves[-len(planned) :] == approx(planned, rel=1e-5)


@pytest.mark.parametrize(
    "text", ["cosine(warmup=100)", "cosine(warmup=2 epochs)", "wsd(total=9000)"]
)
def test_a_fast_dev_run_runs(text, tmp_path):
    assert len(fit(tmp_path, text, fast_dev_run=4, max_epochs=100)) == 2


@pytest.mark.parametrize("length", [{"max_steps": 20}, {"max_epochs": 3, "min_epochs": 2}])
def test_resuming_a_finished_cooled_run_changes_nothing(length, tmp_path):
    class Cool(Callback):
        def on_train_batch_start(self, trainer, module, *_):
            if trainer.global_step == 3 and module.lr_schedulers().schedule.total != 7:
                module.lr_schedulers().cooldown(over=4, floor="50%")

    def checkpoints():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.ckpt")}

    callbacks = [Cool(), ModelCheckpoint(save_last=True)]
    assert len(fit(tmp_path, "constant(1)", callbacks=callbacks, **length)) == 7
    before = checkpoints()
    run = {"resume": max(before, key=before.get), "callbacks": ModelCheckpoint(save_last=True)}
    assert fit(tmp_path, "constant(1)", **run, **length) == []
    assert checkpoints() == before
