"""Training loops that call `step()` too often or never, or that set the rate themselves."""

import gc
import weakref
from itertools import combinations
from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from torch_helpers import applied, first, sgd

import lrplan as lp
from lrplan.adapters.torch import Scheduler

PLAN = lp.linear(warmup=10, total=100)


def stepping(scheduler, times):
    return SimpleNamespace(step=lambda: [scheduler.step() for _ in range(times)])


@pytest.mark.parametrize("times", [2, 4])
def test_a_step_for_each_micro_batch_is_refused_in_the_first_updates(times):
    loop = stepping(Scheduler(optimizer := sgd(), PLAN), times)
    with pytest.raises(lp.ScheduleError, match=f"called {times} times for one.*check_loop=False"):
        applied(optimizer, loop, 6)
    loop = stepping(Scheduler(optimizer := sgd(), PLAN, check_loop=False), times)
    assert first(applied(optimizer, loop, 20)) == [PLAN(times * n) for n in range(20)]


@pytest.mark.parametrize("skipped", [*combinations(range(8), 3)])
def test_a_few_skipped_batches_are_no_pattern(skipped):
    scheduler, moves = Scheduler(optimizer := sgd(), PLAN), []
    for batch in range(20):
        moves += (
            applied(optimizer, scheduler, 1) if batch not in skipped else scheduler.step() or []
        )
    assert first(moves) == [PLAN(n) for n in range(20) if n not in skipped]


@pytest.mark.parametrize("updates", [1, 16])
def test_seeking_counts_as_stepping(updates):
    plan = lp.linear(warmup=100, total="1M")
    scheduler = Scheduler(optimizer := sgd(), plan)
    for env_steps in range(0, 2048 * 12, 2048):
        scheduler.seek(env_steps)
        assert first(applied(optimizer, stepping(scheduler, 0), updates))[-1] == plan(env_steps)


@pytest.mark.parametrize("epoch", [3, 100])
def test_lengths_in_epochs_that_are_stepped_once_an_epoch_are_refused(epoch):
    scheduler = Scheduler(
        optimizer := sgd(), lp.linear().over(lp.Run("10 epochs", steps_per_epoch=epoch))
    )
    with pytest.raises(lp.ScheduleError, match=r"never called.*check_loop=False"):
        applied(optimizer, stepping(scheduler, 0), epoch)


def test_other_code_that_sets_the_rate_at_every_step_is_refused():
    def train(**options):
        ours = Scheduler(optimizer := sgd(), "linear(total=20)", **options)
        halving = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        return applied(optimizer, SimpleNamespace(step=lambda: (ours.step(), halving.step())), 12)

    with pytest.raises(lp.ScheduleError, match=r"Other code sets.*check_loop=False"):
        train()
    assert first(train(check_loop=False)) == approx([(1 - n / 20) / 2**n for n in range(12)])


def test_an_optimizer_that_was_replaced_gets_a_warning():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    applied(optimizer, scheduler, 10)
    replacement = torch.optim.SGD(optimizer.param_groups[0]["params"], lr=1.0)
    with pytest.warns(UserWarning, match=r"replaced the optimizer.*seek\(14\)") as said:
        applied(replacement, scheduler, 20)
    assert len(said) == 1


def test_calls_before_the_first_update_fast_forward():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    stepping(scheduler, 55).step()
    assert first(applied(optimizer, scheduler, 20)) == [PLAN(n) for n in range(55, 75)]


def test_updates_that_cannot_be_seen_never_freeze_it():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    applied(optimizer, stepping(scheduler, 0), 4)  # A CUDA graph's warm-up, and its capture.
    stepping(scheduler, 55).step()
    assert first(applied(optimizer, scheduler, 2)) == [PLAN(55), PLAN(56)]


def test_a_loop_that_began_well_is_never_ended():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    applied(optimizer, scheduler, 9)
    assert first(applied(optimizer, stepping(scheduler, 3), 9)) == [*PLAN(range(9, 36, 3))]


@pytest.mark.parametrize("kept", [True, False])
def test_never_stepping_a_warm_up_from_0_is_refused(kept):
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    scheduler = scheduler if kept else None
    applied(optimizer, stepping(scheduler, 0), 5)
    with pytest.raises(lp.ScheduleError, match="never called"):
        applied(optimizer, stepping(scheduler, 0), 1)


def test_a_short_schedule_may_count_epochs_and_a_long_one_cannot():
    scheduler, rates = Scheduler(optimizer := sgd(), "linear(total=2)"), []
    for _ in range(2):
        rates += first(applied(optimizer, stepping(scheduler, 0), 9))
        scheduler.step()
    assert rates == [1] * 9 + [0.5] * 9
    scheduler = Scheduler(optimizer := sgd(), "cosine(total=50k)")
    with pytest.raises(lp.ScheduleError, match="never called"):
        applied(optimizer, stepping(scheduler, 0), 9)


def test_a_scaler_may_look_for_its_scale_while_the_loop_withholds_step():
    weight, scaler = torch.zeros(1, requires_grad=True), torch.amp.GradScaler("cpu")
    scheduler = Scheduler(optimizer := torch.optim.SGD([weight], 1.0, fused=True), PLAN)
    for gradient in [torch.inf] * 12 + [1, 1]:
        scale = scaler.get_scale()
        scaler.scale(weight.sum() * gradient).backward()
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        if scaler.get_scale() >= scale:
            scheduler.step()
    assert weight.item() == approx(-0.1)


@pytest.mark.parametrize("kind", [float, torch.tensor])
@pytest.mark.parametrize("rates", ["linear(total=8)", ["linear(total=8)"] * 2])
@pytest.mark.parametrize("before_the_update", [True, False])
def test_a_rate_that_other_code_sets_is_kept(before_the_update, rates, kind):
    scheduler = Scheduler(optimizer := sgd(kind(1.0), kind(0.5)), rates)
    group, moves = optimizer.param_groups[1], applied(optimizer, scheduler, 1)

    def halve():
        group["lr"] = group["lr"].mul_(0.5) if kind is torch.tensor else group["lr"] / 2

    calls = (scheduler.step, halve) if before_the_update else (halve, scheduler.step)
    moves += applied(optimizer, SimpleNamespace(step=lambda: [call() for call in calls]), 1)
    assert scheduler.get_last_lr() == [0.75, 0.1875]
    moves += applied(optimizer, scheduler, 3)
    assert moves == [[1 - n / 8, (0.5 - n / 16) / (1 + (n > 1))] for n in range(5)]


def test_a_rate_that_is_set_where_the_curve_is_0_stays_until_that_rises():
    scheduler = Scheduler(optimizer := sgd(), "linear(warmup=2, total=4)")
    optimizer.param_groups[0]["lr"] = 0.5
    assert first(applied(optimizer, scheduler, 5)) == [0.5, 0.25, 0.5, 0.25, 0]
    optimizer.param_groups[0]["lr"] = 0.125
    assert first(applied(optimizer, scheduler, 2)) == [0.125, 0.125]
    again = Scheduler(optimizer := sgd(), "linear(warmup=2, total=4)")
    again.load_state_dict(scheduler.state_dict())
    assert first(applied(optimizer, again, 2)) == [0.125, 0.125]


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize(
    "earlier",
    [
        lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20),
        lambda optimizer: Scheduler(optimizer, "cosine(total=20, floor=12.5%)"),
    ],
)
def test_a_second_stage_whose_rate_has_two_readings_is_refused(earlier, reloaded):
    def second_stage(*keys):
        applied(optimizer := sgd(), earlier(optimizer), 20)
        if reloaded:
            state, optimizer = optimizer.state_dict(), sgd()
            optimizer.load_state_dict(state)
        optimizer.param_groups[0].update(dict.fromkeys(keys, 0.125))
        scheduler = Scheduler(optimizer, "linear(total=2)")
        scheduler.seek(0)
        return first(applied(optimizer, scheduler, 2))

    with pytest.raises(lp.ScheduleError, match=r"lr=0.125 .* initial_lr=1 .* set both"):
        second_stage("lr")
    assert second_stage("lr", "initial_lr") == [0.125, 0.0625]


def test_a_scheduler_that_is_no_longer_stepped_leaves_the_rate_to_the_next():
    scheduler = Scheduler(optimizer := sgd(), "constant()")
    applied(optimizer, scheduler, 9)
    averaging = torch.optim.swa_utils.SWALR(optimizer, 0.5, 2, "linear")
    assert first(applied(optimizer, averaging, 4)) == approx([1, 0.75, 0.5, 0.5])


def test_rolling_the_optimizer_back_keeps_the_schedules_rate():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    saved = optimizer.state_dict()
    applied(optimizer, scheduler, 5)
    optimizer.load_state_dict(saved)
    assert first(applied(optimizer, scheduler, 1)) == [0.5]


def test_watching_keeps_no_optimizer_alive():
    scheduler = Scheduler(optimizer := sgd(), PLAN)
    applied(optimizer, scheduler, 2)
    gone = weakref.ref(optimizer)
    gc.disable()
    try:
        del optimizer, scheduler
        assert gone() is None
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_optimizer_step_is_not_compiled_again_for_being_watched():
    optimizer, graphs = (
        torch.optim.Adam([torch.zeros(2, requires_grad=True)], torch.tensor(0.1)),
        [],
    )
    scheduler = Scheduler(optimizer, "linear(total=20)")
    compiled = torch.compile(lambda: optimizer.step(), backend=lambda g, _: graphs.append(g) or g)
    (w,) = optimizer.param_groups[0]["params"]
    w.grad, counts = torch.ones(2), []
    for _ in range(12):
        compiled(), scheduler.step(), counts.append(len(graphs))
    assert counts[1] == counts[-1] > 0
    assert w[0].item() == approx(-sum(0.1 - n / 200 for n in range(12)), rel=1e-4)


@pytest.mark.parametrize("total", [9, 99])
def test_one_of_torchs_schedulers_can_take_over_from_the_rate_set_for_it(total):
    scheduler = Scheduler(optimizer := sgd(), lp.linear(total=total))
    applied(optimizer, scheduler, 9)
    optimizer.param_groups[0]["lr"] = 0.25
    halving = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    assert first(applied(optimizer, halving, 3)) == [0.25, 0.125, 0.0625]


def test_a_rate_set_by_hand_stands_once_the_scheduler_is_left_behind():
    scheduler = Scheduler(optimizer := sgd(), "constant()")
    applied(optimizer, scheduler, 9)
    optimizer.param_groups[0]["lr"] = 0.25
    assert first(applied(optimizer, stepping(scheduler, 0), 3)) == [0.25] * 3


def test_an_optimizer_that_is_loaded_does_not_bring_its_own_rate():
    scheduler = Scheduler(optimizer := sgd(), "constant(0.25)")
    optimizer.load_state_dict(sgd(3.0).state_dict())
    assert first(applied(optimizer, scheduler, 1)) == [0.25]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_scheduled_betas_are_compiled_once():
    def train(rate, wrap):
        optimizer = torch.optim.AdamW([w := torch.zeros(1, requires_grad=True)], rate)
        scheduler = Scheduler(optimizer, "linear(total=9)", beta1="ramp(0.9, 0.5)")
        step = wrap(lambda: optimizer.step())
        for n in range(8):
            w.grad = torch.tensor([n - 3.0])
            step(), scheduler.step()
        return w.item()

    graphs = []
    torch.compiler.reset()
    compiled = train(torch.tensor(0.1), torch.compile(backend=lambda g, _: graphs.append(g) or g))
    assert (compiled, len(graphs)) == (approx(train(0.1, lambda step: step), rel=1e-5), 1)
