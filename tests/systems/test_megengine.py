import pickle

import megengine as mge
import numpy as np
import pytest
from cases import DATA, PLAN, assert_planned, each, recorded, regression
from drop_ins import check_loops, check_megengine
from megengine import optimizer as optim

import lrplan as lp
from lrplan.adapters.megengine import Scheduler
from lrplan.compat.megengine import MultiStepLR


def sgd(*rates, **options):
    groups = [{"params": [mge.Parameter([0.0])], "lr": rate} for rate in rates]
    return optim.SGD(groups, lr=1.0, **options)


@each(recorded("megengine"))
def test_recorded(case):
    check_megengine(case, sgd)


def test_the_drop_in_continues_the_original_and_seeks_like_it():
    original = optim.MultiStepLR(sgd(0.1, 0.5), [-1, 2.5, 6], 0.5)
    original.step(), original.step()
    ours = MultiStepLR(sgd(0.1, 0.5), [99])
    ours.load_state_dict(original.state_dict())
    assert isinstance(ours, optim.LRScheduler)
    for epoch in (None, None, 6, 2.4, 2.5, -2, -1, 100):
        original.step(epoch), ours.step(epoch)
        assert ours.get_lr() == original.get_lr() == [g["lr"] for g in ours.optimizer.param_groups]
    assert vars(ours).keys() == vars(original).keys()


class Job:
    def __init__(self, build):
        self.model, self.probe = mge.module.Linear(4, 1), mge.Parameter([0.0])
        # MegEngine cannot load the state of an SGD whose momentum is 0.
        self.optimizer = optim.SGD([*self.model.parameters(), self.probe], 0.1, momentum=1e-20)
        self.scheduler = build(self.optimizer)
        self.parts = self.model, self.optimizer, self.scheduler

    def train(self, updates):
        x, y = map(mge.tensor, regression())
        gradients = mge.autodiff.GradManager().attach(self.optimizer.param_groups[0]["params"])
        for _ in range(updates):
            self.probe[...] = 0
            with gradients:
                loss = ((self.model(x) - y) ** 2).mean()
                gradients.backward(loss + self.probe.sum())
            self.optimizer.step().clear_grad()
            self.scheduler.step()
            yield -self.probe.item(), loss.item()


def broken_run(build):
    first, second = Job(build), Job(build)
    history = [*first.train(7)]
    for old, new in zip(first.parts, second.parts, strict=True):
        new.load_state_dict(pickle.loads(pickle.dumps(old.state_dict())))
    rates, losses = zip(*history, *second.train(13), strict=True)
    assert losses[-1] < losses[0] / 20
    return rates


def test_a_model_trains_on_the_plan_across_a_resume():
    assert_planned(broken_run(lambda optimizer: Scheduler(optimizer, PLAN.over(20))))


def test_a_model_trains_on_the_drop_in_across_a_resume():
    rates = broken_run(lambda optimizer: MultiStepLR(optimizer, [5, 15], 0.5))
    np.testing.assert_allclose(rates, [0.1] * 5 + [0.05] * 10 + [0.025] * 5, rtol=1e-6)


def test_groups_hyperparameters_and_plateau():
    optimizer, plateau = sgd(0.5, 1.0, momentum=0.9), lp.Plateau(factor=0.5, patience=0)
    scheduler = Scheduler(
        optimizer, "linear(1, total=10)", momentum=lp.ramp(0.5, 1), plateau=plateau
    )
    scheduler.step(5), scheduler.observe(1), scheduler.observe(mge.tensor(1.0))
    assert [(g["lr"], g["momentum"]) for g in optimizer.param_groups] == [
        (0.125, 0.75),
        (0.25, 0.75),
    ]
    assert scheduler.current_epoch == 5


def test_another_optimizer_is_refused():
    with pytest.raises(lp.ScheduleError, match="MegEngine optimizer"):
        Scheduler(object(), "constant(1)")
    with pytest.raises(TypeError, match="MegEngine or PyTorch"):
        MultiStepLR(object(), [1])


def test_a_takeover_holds_when_the_optimizer_loads_last():
    old, new = (
        Job(lambda o: optim.MultiStepLR(o, [99])),
        Job(lambda o: Scheduler(o, "constant(0.01)")),
    )
    [*old.train(3)]
    new.scheduler.load_state_dict(old.scheduler.state_dict())
    new.optimizer.load_state_dict(old.optimizer.state_dict())
    assert (new.scheduler.current_epoch, next(new.train(1))[0]) == (3, pytest.approx(0.01))


def test_wrong_loops_are_refused():
    check_loops(lambda: Job(lambda o: Scheduler(o, "linear(warmup=10, total=100)")))


def test_a_stored_pickle_trains_on():
    scheduler = pickle.loads((DATA / "stored" / "megengine-scheduler-v2.pickle").read_bytes())
    (weight,) = scheduler.optimizer.param_groups[0]["params"]
    before, weight.grad = weight.item(), mge.tensor([1.0])
    scheduler.optimizer.step()
    scheduler.step()  # Its fifth of ten.
    assert (before - weight.item(), *scheduler.get_last_lr()) == pytest.approx((0.6, 0.5))
