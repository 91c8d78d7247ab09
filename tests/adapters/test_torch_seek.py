"""Rates that other code or a checkpoint has put into the groups, where the clock then jumps."""

import copy
from collections import OrderedDict

import pytest
import torch
from pytest import approx
from torch.optim.lr_scheduler import ExponentialLR
from torch_helpers import applied, first, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler


def test_a_rate_that_is_set_before_going_back_is_that_of_the_earlier_step():
    scheduler = Scheduler(optimizer := sgd(0.1), lp.cosine(total=20, floor="1%"))
    applied(optimizer, scheduler, 20)
    optimizer.param_groups[0]["lr"] = 0.07
    scheduler.seek(0)
    assert first(applied(optimizer, scheduler, 1)) == approx([0.07])


@pytest.mark.parametrize("rate", [0.05, 0.005])
def test_a_rate_that_is_restored_by_hand_is_that_of_the_step_sought(rate):
    scheduler = Scheduler(optimizer := sgd(0.1), lp.linear(total=100, warmup=10, start="1%"))
    optimizer.param_groups[0]["lr"] = rate
    scheduler.seek(55)
    assert first(applied(optimizer, scheduler, 2)) == approx([rate, rate * 44 / 45])


class Wrapper(torch.optim.Optimizer):
    """Skips the constructor, and has only some of its tables of hooks, as timm's Lookahead does."""

    def __init__(self, inner):
        self._optimizer_step_pre_hooks = OrderedDict()
        self._optimizer_step_post_hooks = OrderedDict()
        self.inner, self.param_groups, self.defaults = inner, inner.param_groups, inner.defaults
        self.state_dict = inner.state_dict

    def step(self):
        self.inner.step()

    def load_state_dict(self, state):
        self.inner.load_state_dict(state)
        self.param_groups = self.inner.param_groups


def test_a_wrapper_whose_load_cannot_be_seen_resumes_by_seek():
    def build():
        return (optimizer := Wrapper(sgd(0.1))), Scheduler(optimizer, lp.linear(total=100))

    applied(*(before := build()), 50)
    optimizer, scheduler = build()
    optimizer.load_state_dict(before[0].state_dict())
    scheduler.seek(50)
    assert first(applied(optimizer, scheduler, 2)) == approx([0.05, 0.049])


def test_saving_does_not_take_the_rates_back_from_another_scheduler():
    ours = Scheduler(optimizer := sgd(0.1), lp.constant(warmup=5))
    applied(optimizer, ours, 5)
    applied(optimizer, theirs := ExponentialLR(optimizer, 0.9), 2)
    saved = through_disk(optimizer, theirs)
    applied(optimizer, theirs, 10)
    ours.state_dict()
    optimizer.load_state_dict(saved[0])
    theirs.load_state_dict(saved[1])
    assert first(applied(optimizer, theirs, 1)) == approx([0.081])


def test_a_new_default_rate_leaves_a_group_with_its_own_alone():
    def build(rate):
        optimizer = torch.optim.SGD(
            [{"params": [weight()]}, {"params": [weight()], "lr": 0.1}], rate
        )
        return optimizer, Scheduler(optimizer, lp.constant(warmup=2), on_change="new")

    applied(*(before := build(0.1)), 20)
    for part, state in zip(after := build(0.01), through_disk(*before), strict=True):
        part.load_state_dict(state)
    assert applied(*after, 1) == [approx([0.01, 0.1])]


@pytest.mark.parametrize(
    ("rates", "others"),
    [
        ([lp.constant(), lp.linear(total=100)], {}),
        (lp.hold(1), {"weight_decay": lp.linear(total=100)}),
    ],
)
def test_a_decayed_value_without_its_first_one_is_refused(rates, others):
    optimizer = sgd(1.0, 0.1, momentum=0.9, weight_decay=0.1)
    keys = set(optimizer.param_groups[0])
    applied(optimizer, Scheduler(optimizer, rates, **others), 50)
    state = copy.deepcopy(optimizer.state_dict())
    # As `torch.distributed.checkpoint` does, load only the keys that a fresh optimizer has.
    state["param_groups"] = [{key: group[key] for key in keys} for group in state["param_groups"]]
    (loaded := sgd(1.0, 0.1, momentum=0.9, weight_decay=0.1)).load_state_dict(state)
    with pytest.raises(lp.ScheduleError, match="Build the scheduler before you load"):
        Scheduler(loaded, rates, **others).seek(50)
