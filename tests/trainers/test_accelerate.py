import pickle

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from cases import PLAN, assert_planned
from jobs import Model, recording, samples
from torch.utils.data import DataLoader

import lrplan as lp
from lrplan.adapters.accelerate import prepare
from lrplan.adapters.torch import Scheduler, capture


@pytest.fixture
def accelerator():
    yield Accelerator(cpu=True, gradient_accumulation_steps=3)
    AcceleratorState._reset_state(True), GradientState._reset_state()


def train(accelerator, build, epochs, overflows=(), **options):
    model, moves = Model(), []
    parts = model, recording(model, moves, **options), DataLoader(samples(13))
    model, optimizer, loader = accelerator.prepare(*parts)
    scheduler = build(optimizer, loader)
    for i, batch in enumerate(batch for _ in range(epochs) for batch in loader):
        with accelerator.accumulate(model):
            share = 3 if i % 13 == 12 else 1  # An epoch's last update has one batch.
            accelerator.backward(model(**batch)["loss"] * (torch.inf if i in overflows else share))
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
    return moves


def test_the_loader_and_the_epochs_supply_the_length(accelerator):
    def build(optimizer, loader):
        return prepare(accelerator, optimizer, PLAN, dataloader=loader, epochs=4)

    assert_planned(train(accelerator, build, 4), rtol=1e-5)


def test_a_scheduler_that_was_never_prepared_counts_updates_too(accelerator):
    assert_planned(train(accelerator, lambda o, _: Scheduler(o, PLAN.over(20)), 4), rtol=1e-5)


def test_capture_counts_updates_in_the_middle_of_an_accumulation(accelerator):
    model = Model()
    model, optimizer = accelerator.prepare(model, recording(model, []))
    scheduler = Scheduler(optimizer, "linear(1, total=4)")
    with accelerator.accumulate(model):
        assert capture(scheduler, 3) == lp.table([1, 0.75, 0.5])


@pytest.mark.parametrize("fused", [False, True])
def test_the_schedule_waits_when_mixed_precision_skips_an_update(accelerator, fused):
    accelerator.scaler = torch.amp.GradScaler("cpu")
    build = lambda o, _: prepare(accelerator, o, "linear(1, total=4)")  # noqa: E731
    moves = train(accelerator, build, 1, overflows=[0, 7], fused=fused)
    assert [move for move in moves if move] == pytest.approx([1, 0.75, 0.5])


def test_a_length_that_cannot_be_right_is_refused(accelerator):
    optimizer = recording(Model(), [])
    with pytest.raises(lp.ScheduleError, match="not prepared"):
        prepare(accelerator, optimizer, PLAN, dataloader=DataLoader(samples(4)), epochs=1)
    with pytest.raises(lp.ScheduleError, match="needs a dataloader"):
        prepare(accelerator, optimizer, PLAN, epochs=1)


def test_several_optimizers_keep_their_rates_through_save_and_load(accelerator, tmp_path):
    models, moves = [Model(), Model()], []
    optimizers = [recording(model, moves) for model in models]
    optimizers[1].param_groups[0]["lr"] = 0.25
    *optimizers, loader = accelerator.prepare(*optimizers, DataLoader(samples(6)))
    scheduler = prepare(accelerator, optimizers, "linear()", dataloader=loader, epochs=2)

    def epoch():
        for batch in loader:
            with accelerator.accumulate(*models):
                accelerator.backward(sum(model(**batch)["loss"] for model in models))
                for optimizer in optimizers:
                    optimizer.step(), optimizer.zero_grad()
                scheduler.step()

    epoch(), accelerator.save_state(tmp_path), epoch(), accelerator.load_state(tmp_path), epoch()
    rates = [rate * share for rate in (1, 0.75, 0.5, 0.25, 0.5, 0.25) for share in (1, 0.25)]
    assert moves == pytest.approx(rates)


class Job:
    """Four epochs of five updates, cooled down after the third update to half of the rate."""

    def __init__(self, accelerator, over=4, **options):
        self.accelerator = accelerator
        self.over = over
        self.moves = []
        model = Model()
        parts = model, recording(model, self.moves), DataLoader(samples(15))
        self.model, self.optimizer, self.loader = accelerator.prepare(*parts)
        self.start(**{"epochs": 4} | options)

    def start(self, **options):
        options["dataloader"] = self.loader
        self.scheduler = prepare(self.accelerator, self.optimizer, "constant(1)", **options)

    def epoch(self, loader=None):
        for batch in self.loader if loader is None else loader:
            with self.accelerator.accumulate(self.model):
                self.accelerator.backward(self.model(**batch)["loss"])
                self.optimizer.step(), self.scheduler.step(), self.optimizer.zero_grad()
            if self.over and self.scheduler.last_epoch == 3 and self.accelerator.sync_gradients:
                self.scheduler.cooldown(over=self.over, floor="50%")


COOLED = [1] * 4 + [0.875, 0.75, 0.625]


@pytest.mark.parametrize(("over", "rates"), [(4, COOLED), (2, [1] * 4 + [0.75])])
@pytest.mark.parametrize("epochs", [4, None])
def test_the_loop_ends_within_an_epoch_or_with_it(accelerator, over, rates, epochs):
    job = Job(accelerator, over, epochs=epochs)
    for _ in range(4):
        job.epoch()
    assert job.moves == pytest.approx(rates, rel=1e-5)
    assert not accelerator.gradient_state.in_dataloader


def test_the_loader_works_before_and_after_the_loop(accelerator):
    job = Job(accelerator)
    assert len(list(job.loader)) == 15
    for _ in range(4):
        job.epoch()
    assert job.moves == pytest.approx(COOLED, rel=1e-5)
    assert isinstance(job.loader, DataLoader)
    assert len(list(job.loader)) == len(list(pickle.loads(pickle.dumps(job.loader)))) == 15


def test_a_loop_that_waits_for_its_updates_goes_on_at_the_final_rate(accelerator):
    job = Job(accelerator)
    for _ in range(10):
        if len(job.moves) < 12:
            job.epoch()
    assert job.moves == pytest.approx(COOLED + [0.5] * 5, rel=1e-5)


def test_a_resumed_epoch_ends_with_the_plan_and_a_finished_run_stays_so(accelerator):
    job = Job(accelerator)
    job.epoch()
    job.epoch(accelerator.skip_first_batches(job.loader, 3))
    assert job.moves == pytest.approx(COOLED, rel=1e-5)
    saved = job.scheduler.state_dict()
    again = Job(accelerator)
    again.scheduler.load_state_dict(saved)
    for _ in range(4):
        again.epoch()
    assert again.moves == []


def test_a_second_stage_takes_the_loader_over(accelerator):
    job = Job(accelerator)
    job.epoch(), job.epoch()
    job.over = None
    job.start(epochs=1)
    job.epoch()
    assert job.moves == pytest.approx(COOLED + [1] * 5, rel=1e-5)
