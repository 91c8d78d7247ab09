import copy
import pickle

import numpy as np
import pytest
import torch
from pytest import approx
from torch.optim import lr_scheduler as stock
from torch_helpers import applied, first, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler

LINE = lp.linear(1.0, total=4)


def test_the_applied_rates_are_the_plan():
    s, optimizer = lp.cosine(3e-4, warmup=5, total=20), sgd(123.0)
    scheduler = Scheduler(optimizer, str(s))
    assert isinstance(scheduler, stock.LRScheduler)
    assert first(applied(optimizer, scheduler, 25)) == [s(n) for n in range(25)]


def test_asking_for_the_rate_changes_nothing():
    scheduler = Scheduler(sgd(), LINE)
    scheduler.step()
    assert scheduler.get_lr() == scheduler.get_lr() == scheduler.get_last_lr() == [0.75]


@pytest.mark.parametrize(
    ("rates", "ratios"), [((0.1, 0.4, 0.0), [0.25, 1, 0]), ((0.0, 0.0), [1, 1])]
)
def test_groups_keep_their_ratios(rates, ratios):
    optimizer = sgd(*rates)
    assert applied(optimizer, Scheduler(optimizer, LINE), 2) == approx(np.outer([1, 0.75], ratios))


def test_groups_can_have_their_own_schedules():
    optimizer = sgd(0.1, 0.5)
    assert applied(optimizer, Scheduler(optimizer, [LINE, "constant(3)"]), 2) == [[1, 3], [0.75, 3]]
    for group, name in zip(optimizer.param_groups, ("body", "head"), strict=True):
        group["name"] = name
    scheduler = Scheduler(optimizer, {"head": LINE, "body": "constant(3)"})
    assert applied(optimizer, scheduler, 2) == [[3, 1], [3, 0.75]]


def test_a_group_added_later_follows_from_its_first_update():
    optimizer = sgd(0.5)
    scheduler = Scheduler(optimizer, LINE)
    applied(optimizer, scheduler, 1)
    optimizer.add_param_group({"params": [weight()], "lr": 1.0})
    assert applied(optimizer, scheduler, 2) == [[0.75, 1.5], [0.5, 1]]


def test_tensor_rates_are_filled_in_place_and_never_shared():
    rate = torch.tensor(1.0)
    optimizer = torch.optim.SGD([{"params": [weight()]}, {"params": [weight()]}], lr=rate)
    scheduler = Scheduler(optimizer, [LINE, lp.constant(3)])
    assert applied(optimizer, scheduler, 2) == [[1, 3], [0.75, 3]]
    assert optimizer.param_groups[0]["lr"] is rate
    assert optimizer.defaults["lr"] == 1


def test_a_compiled_step_with_a_tensor_rate_is_compiled_once():
    optimizer, graphs = sgd(torch.tensor(1.0)), []
    scheduler = Scheduler(optimizer, LINE)
    w = optimizer.param_groups[0]["params"][0]
    w.grad = torch.ones_like(w)
    update = torch.compile(
        lambda: w.data.sub_(optimizer.param_groups[0]["lr"] * w.grad),
        backend=lambda g, _: graphs.append(g) or g,
    )
    for _ in range(4):
        update()
        scheduler.step()
    assert (w.item(), len(graphs)) == (-2.5, 1)


def test_other_hyperparameters_are_set_absolutely():
    groups = [{"params": [weight()]}, {"params": [weight()], "weight_decay": 0.0, "lr": 1e-4}]
    optimizer = torch.optim.AdamW(groups, lr=2e-3)
    scheduler = Scheduler(
        optimizer, LINE, weight_decay=lp.ramp(0, 0.4), betas=("ramp(0.9, 0.5)", None)
    )
    scheduler.seek(2)
    settings = [(group["weight_decay"], group["betas"]) for group in optimizer.param_groups]
    assert settings == [(0.2, (0.7, 0.999)), (0, (0.7, 0.999))]


def test_scheduled_momentum_is_applied():
    optimizer = sgd(momentum=0.9)
    scheduler = Scheduler(optimizer, lp.constant(1), momentum=lp.table([0.9, 0.5, 0.25]))
    assert first(applied(optimizer, scheduler, 3)) == [1, 1.5, 1.375]


def test_where_no_group_has_a_weight_decay_all_follow_its_schedule():
    optimizer = sgd(1.0, 1.0)
    Scheduler(optimizer, lp.constant(1), weight_decay=lp.hold(0.25))
    for group in optimizer.param_groups:
        (w,) = group["params"]
        w.data.fill_(1.0), setattr(w, "grad", torch.zeros_like(w))
    optimizer.step()
    assert [group["params"][0].item() for group in optimizer.param_groups] == [0.75, 0.75]


def test_another_hyperparameter_without_a_peak_multiplies_each_groups_own():
    groups = [{"params": [weight()], "weight_decay": decay} for decay in (0.1, 0.4, 0.0)]
    optimizer = torch.optim.AdamW(groups)
    Scheduler(optimizer, LINE, weight_decay="linear()", beta1="linear()").seek(2)
    settings = [(group["weight_decay"], group["betas"][0]) for group in optimizer.param_groups]
    assert settings == [(0.05, 0.45), (0.2, 0.45), (0, 0.45)]


def test_seek_needs_only_the_step():
    optimizer = sgd()
    scheduler = Scheduler(optimizer, lp.cosine(1e-3, total=100))
    scheduler.seek(45)
    assert first(applied(optimizer, scheduler, 1)) == approx([5.782e-4], rel=1e-4)


def test_warmup_then_plateau():
    optimizer, rates = sgd(1.0, 0.5), []
    scheduler = Scheduler(
        optimizer, lp.constant(1, warmup=2), plateau=lp.Plateau(patience=0, factor=0.5)
    )
    for _ in range(6):
        rates += applied(optimizer, scheduler, 1)
        scheduler.observe(torch.tensor(1.0, requires_grad=True))
    assert rates == approx(np.outer([0, 0.5, 1, 1, 0.5, 0.25], [1, 0.5]))


def test_a_plateau_dialect_brings_its_own():
    scheduler = Scheduler(sgd(), "fairseq.reduce_lr_on_plateau(lr=1)")
    scheduler.observe(1.0)
    scheduler.observe(1.0)
    assert scheduler.get_last_lr() == [0.1]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("saved_at", [1, 5])
@pytest.mark.parametrize("ours_first", [True, False])
def test_it_works_and_resumes_inside_sequential_lr(ours_first, saved_at, order):
    def build():
        optimizer = sgd()
        children = [Scheduler(optimizer, LINE), stock.ExponentialLR(optimizer, 0.5)]
        return optimizer, stock.SequentialLR(optimizer, children[:: 1 if ours_first else -1], [3])

    before, after = build(), build()
    rates = applied(*before, saved_at)
    for part, state in [*zip(after, through_disk(*before), strict=True)][::order]:
        part.load_state_dict(state)
    rates += applied(*after, 7 - saved_at)
    expected = (
        [1, 0.75, 0.5, 1, 0.5, 0.25, 0.125] if ours_first else [1, 0.5, 0.25, 1, 0.75, 0.5, 0.25]
    )
    assert first(rates) == expected


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_whole_scheduler_can_be_copied(clone):
    scheduler = Scheduler(sgd(), LINE)
    scheduler.step()
    other = clone(scheduler)
    assert first(applied(other.optimizer, other, 2)) == [0.75, 0.5]


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (lp.cosine(1), {}, "length"),
        (1e-3, {}, "not a schedule"),
        ([LINE] * 3, {}, "3 schedules for 2"),
        ([LINE], {}, "group 1"),
        ({"head": LINE}, {}, "has no schedule"),
        (LINE, {"weight_decy": LINE}, "Did you mean 'weight_decay'"),
        (LINE, {"momentum": LINE}, "beta1"),
        (LINE, {"beta1": LINE}, "reaches 1"),
        (LINE, {"betas": LINE}, "pair"),
        (LINE, {"last_epoch": 44}, "seek"),
        ("constant()", {"plateau": lp.Plateau(floor=1e-6)}, "could be a rate or a share"),
        ("fairseq.fixed(lr=[1, 0.1])", {}, "steps_per_epoch"),
        (LINE, {"plateau": 3}, "not a Plateau"),
        (LINE, {"on_change": "ignore"}, "on_change"),
    ],
)
def test_bad_arguments_are_refused(schedule, options, message):
    optimizer = torch.optim.AdamW([{"params": [weight()]}, {"params": [weight()]}])
    with pytest.raises(lp.ScheduleError, match=message):
        Scheduler(optimizer, schedule, **options)


def test_observing_without_a_plateau_is_refused():
    with pytest.raises(lp.ScheduleError, match="plateau="):
        Scheduler(sgd(), LINE).observe(1.0)
