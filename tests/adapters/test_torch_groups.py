"""The rate that each group trains at, in one optimizer or several."""

import pickle

import numpy as np
import pytest
import torch
from pytest import approx
from torch_helpers import ORDERS, applied, resumed, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler, range_test


def test_lora_plus_keeps_its_rates_without_a_peak_and_is_refused_with_the_lower_as_peak():
    optimizer = sgd(2e-4, 3.2e-3)
    with pytest.raises(lp.ScheduleError, match=r"divided by 16.*leave the peak out.*3.2e-3"):
        Scheduler(optimizer, "constant(2e-4)")
    for text in ("constant()", "constant(3.2e-3)"):
        assert applied(optimizer, Scheduler(optimizer, text), 1) == [approx([2e-4, 3.2e-3])]


def test_placeholders_are_not_taken_for_rates():
    ratios = sgd(0.1, 1.0)
    assert applied(ratios, Scheduler(ratios, "constant(0.1)"), 1) == [approx([0.01, 0.1])]
    unset = torch.optim.SGD([{"params": [weight()]}, {"params": [weight()], "lr": 2e-3}])
    for optimizer in unset, sgd(1e-3, 2e-3):  # A default cannot be told from the same number.
        with pytest.raises(lp.ScheduleError, match="divided by 2"):
            Scheduler(optimizer, "constant(1e-3)")


@pytest.mark.parametrize("options", [{}, {"lr": 1e-3}])
def test_a_rate_of_its_own_below_the_default_has_two_readings(options):
    groups = [{"params": [weight()]}, {"params": [weight()], "lr": 2e-6}]
    optimizer = torch.optim.SGD(groups, **options)
    with pytest.raises(lp.ScheduleError, match=r"rate of 2e-6.*peak at 4e-8.*leave the peak out"):
        Scheduler(optimizer, "constant(2e-5)")
    optimizer = sgd(2e-5, 2e-6)
    assert applied(optimizer, Scheduler(optimizer, "constant()"), 1) == [[2e-5, 2e-6]]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("text", ["constant()", "constant(1e-3)"])
@pytest.mark.parametrize("key", ["lr_scale", "lr_mult"])
@pytest.mark.parametrize("rates", [[1e-3] * 3, [5.625e-4, 7.5e-4, 1e-3]])
def test_layer_decay_is_applied_once(rates, key, text, order):
    def layered():
        optimizer = sgd(*rates)
        for group, scale in zip(optimizer.param_groups, [0.5625, 0.75, 1], strict=True):
            group[key] = scale
        return optimizer

    scheduler = Scheduler(optimizer := layered(), text)
    moves = applied(optimizer, scheduler, 1)
    saved = through_disk(optimizer, scheduler)
    moves += applied(*resumed(saved, order, layered(), lambda o: Scheduler(o, text)), 1)
    assert moves == [approx([5.625e-4, 7.5e-4, 1e-3])] * 2


@pytest.mark.parametrize(
    ("options", "added", "rate"),
    [
        ({}, {"lr": 2e-6}, 2e-6),
        ({}, {}, 2e-5),
        ({"lr": 1.0}, {"lr": 2e-6}, 2e-6),
        ({"lr": 1.0}, {"lr": 0.1}, 2e-6),
        ({"lr": 1e-3}, {"lr": 2e-6}, 2e-6),
        ({"lr": 2e-3}, {"lr": 2e-4}, 2e-6),
    ],
)
@pytest.mark.parametrize(
    "copied", [lambda each: each, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_a_group_added_beside_a_placeholder_has_the_rate_that_it_states(
    options, added, rate, copied
):
    optimizer = copied(torch.optim.AdamW([weight()], **options))
    scheduler = copied(Scheduler(optimizer, "constant(2e-5)"))
    optimizer = scheduler.optimizer
    optimizer.add_param_group({"params": [weight()], **added})
    assert applied(optimizer, scheduler, 1) == [approx([2e-5, rate])]


def test_an_optimizer_without_a_rate_is_refused():
    from transformers import Adafactor

    with pytest.raises(lp.ScheduleError, match="lr=None"):
        Scheduler(Adafactor([weight()], lr=None), "constant(1e-3)")
    with pytest.raises(lp.ScheduleError, match="nothing would train"):
        Scheduler(sgd(0.0), "constant()")


class Both:
    def __init__(self, *optimizers):
        self.optimizers = list(optimizers)

    @property
    def param_groups(self):
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def step(self):
        for optimizer in self.optimizers:
            optimizer.step()


@pytest.mark.parametrize("text", ["linear(total=10)", "linear(0.02, total=10)"])
def test_muon_and_adamw_share_one_clock_and_one_state(text):
    def build():
        matrix = torch.zeros(1, 1, requires_grad=True)
        both = Both(torch.optim.Muon([matrix], 0.02, 0), torch.optim.AdamW([weight()], 3e-4))
        return both, Scheduler(both.optimizers, text)

    (both, scheduler), (again, loaded) = build(), build()
    whole = applied(both, scheduler, 5)
    loaded.load_state_dict(through_disk(scheduler)[0])
    assert loaded.get_last_lr() == approx([0.01, 1.5e-4])
    # Muon's update has a size of its own, so compare it with the first.
    assert applied(again, loaded, 1)[0] == approx([whole[0][0] / 2, 1.5e-4], rel=0.02)
    with pytest.raises(lp.ScheduleError, match="in 2 optimizers"):
        Scheduler(sgd(0.02, 3e-4), text).load_state_dict(scheduler.state_dict())


def test_a_group_added_to_the_first_of_two_optimizers_shifts_no_rate():
    def build():
        both = Both(sgd(0.5), sgd(0.25))
        scheduler = Scheduler(both.optimizers, "linear(total=4)")
        both.optimizers[0].add_param_group({"params": [weight()], "lr": 2.0})
        return both, scheduler

    (both, scheduler), (again, loaded) = build(), build()
    moves = applied(both, scheduler, 1)
    loaded.load_state_dict(scheduler.state_dict())
    assert moves + applied(again, loaded, 1) == approx(np.outer([1, 0.75], [0.5, 2, 0.25]))


def test_the_clock_waits_only_if_every_optimizer_overflows():
    weights, scaler = (
        [torch.zeros(1, requires_grad=True) for _ in "ab"],
        torch.amp.GradScaler("cpu"),
    )
    optimizers = [torch.optim.SGD([w], lr=lr) for w, lr in zip(weights, [1, 2], strict=True)]
    scheduler, moves = Scheduler(optimizers, "linear(total=4)"), []
    for gradients in [(1, torch.inf), (torch.inf, torch.inf), (torch.inf, 1), (1, 1)]:
        scaler.scale(weights[0] * gradients[0] + weights[1] * gradients[1]).backward()
        for optimizer in optimizers:
            scaler.step(optimizer), optimizer.zero_grad()
        scaler.update(), scheduler.step()
        moves.append([-w.item() for w in weights])
        for w in weights:
            w.data.zero_()
    assert moves == [[1, 0], [0, 0], [0, 1.5], [0.5, 1]]


def test_a_range_test_sweeps_several_optimizers_at_their_ratio():
    both, moves = Both(sgd(0.5), sgd(0.125)), []
    scheduler = Scheduler(both.optimizers, "linear(warmup=2, total=6)")
    model = torch.nn.ParameterList([torch.zeros(1)])

    def step():
        moves.extend(applied(both, scheduler, 1))
        return 1.0

    result = range_test(model, both.optimizers, step, low=1e-3, high=0.125, steps=10)
    assert moves == approx(np.outer(result.rates, [1, 0.25]))
    assert applied(both, scheduler, 2) == [[0, 0], [0.25, 0.0625]]


@pytest.mark.parametrize("value", [[], [sgd(), 3], [optimizer := sgd(), optimizer]])
def test_a_bad_list_of_optimizers_is_refused(value):
    with pytest.raises(lp.ScheduleError, match="ptimizer"):
        Scheduler(value, "constant()")
