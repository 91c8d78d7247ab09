"""Changing a running scheduler, taking over from another, and skipped updates."""

import copy
import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from pytest import approx
from torch.optim import lr_scheduler as stock
from torch_helpers import ORDERS, applied, first, resumed, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler

COSINE = lp.cosine(1e-3, warmup="10%", floor="10%")


def resume(scheduler, s, order=ORDERS[0], **options):
    saved = through_disk(scheduler.optimizer, scheduler)
    return resumed(saved, order, sgd(), lambda optimizer: Scheduler(optimizer, s, **options))[1]


def run(scheduler, updates):
    return first(applied(scheduler.optimizer, scheduler, updates))


def at(step, s, **options):
    scheduler = Scheduler(sgd(), s, **options)
    scheduler.seek(step)
    return scheduler


@pytest.mark.parametrize("order", ORDERS)
def test_stacked_edits_survive_resumes_with_the_original_script(order):
    s, rates = COSINE.over(40), []
    scheduler = at(0, s)
    for edit in (
        lambda running: running.extend(total=80),
        lambda running: running.switch("constant(2e-3)", blend=5),
        lambda running: running.cooldown(over=10),
    ):
        rates += run(scheduler, 10)
        edit(scheduler)
        scheduler = resume(scheduler, s, order)
    edited = s.extend(10, 80).switch(20, lp.constant(2e-3), 5).cooldown(30, 10)
    assert scheduler.schedule == edited
    assert rates + run(scheduler, 10) == [edited(n) for n in range(40)]


def test_edits_reach_each_group_and_extend_other_hyperparameters():
    optimizer = sgd(1.0, 1.0, weight_decay=1.0, momentum=0.9)
    others = {"weight_decay": lp.ramp(0, 1), "momentum": lp.ramp(0, 0.5, over=2)}
    scheduler = Scheduler(optimizer, ["linear(1, total=10)", "constant(3, total=10)"], **others)
    scheduler.seek(5), scheduler.extend(15), scheduler.seek(10)
    assert scheduler.get_last_lr() == [0.25, 3]
    assert (optimizer.param_groups[0]["weight_decay"], optimizer.param_groups[0]["momentum"]) == (
        0.75,
        0.5,
    )
    scheduler.switch(["constant(1)", "constant(2)"]), scheduler.step()
    scheduler.cooldown(over=2), scheduler.step()
    assert scheduler.get_last_lr() == [0.5, 1]


def test_a_refused_edit_changes_nothing():
    scheduler = Scheduler(sgd(1.0, 1.0), ["constant(1)", "linear(1, total=4)"])
    scheduler.seek(4)
    before = scheduler.state_dict()
    for edit in (lambda: scheduler.extend(9), lambda: scheduler.switch({"head": "constant(1)"})):
        with pytest.raises(lp.ScheduleError):
            edit()
    assert scheduler.state_dict() == before


def test_doubling_the_total_at_step_600_makes_no_jump():
    old = COSINE.over(1000)
    scheduler = resume(at(600, old), COSINE.over(2000), on_change="continue")
    assert scheduler.schedule == old.extend(600, 2000)
    rates = [old(599), *run(resume(scheduler, COSINE.over(2000)), 1401)]
    assert np.all(np.diff(rates) <= 0)
    assert np.diff(rates).min() > -2e-6
    assert rates[-1] == 1e-4


@pytest.mark.parametrize("step", [50, 600, 1000])
@pytest.mark.parametrize(
    "text", ["cosine(1e-4, total=1500)", "linear(1e-3, floor=50%, total=1500)", "constant(5e-3)"]
)
def test_continue_reaches_any_new_plans_end_without_a_jump(step, text):
    old, new = COSINE.over(1000), lp.parse(text)
    rates = run(resume(at(step, old), new, on_change="continue"), 1501 - step)
    assert (rates[0], rates[-1]) == (old(step), new(1500))
    assert abs(np.diff(rates)).max() < (1e-5 if new.total else 5e-3 / (step // 10))


def test_continue_refuses_a_plan_that_is_already_over():
    with pytest.raises(lp.ScheduleError, match="ends at step 500"):
        resume(at(600, COSINE.over(1000)), COSINE.over(500), on_change="continue")


def test_an_edit_in_tokens_keeps_its_meaning_under_another_batch_size():
    def plan(size):
        return COSINE.over(lp.Run("4k tokens", batch_size=size, seq_len=2))

    scheduler = at(50, plan(10))
    scheduler.extend("8k tokens"), scheduler.seek(100)
    by_sample = plan(1).extend("1k tokens", "8k tokens")
    assert run(resume(scheduler, plan(40)), 76) == approx(
        by_sample(range(1000, 4001, 40)), abs=1e-15
    )


def test_only_the_step_is_known_and_asking_twice_changes_nothing():
    scheduler = at(45, lp.cosine(1e-3, total=100))
    assert (
        scheduler.get_lr()
        == scheduler.get_lr()
        == run(scheduler, 1)
        == [approx(5.782e-4, abs=1e-7)]
    )


STOCK = {
    "LambdaLR": lambda o: stock.LambdaLR(o, lambda n: 1 - n / 20),
    "LinearLR": lambda o: stock.LinearLR(o, 1, 0, 20),
    "SequentialLR": lambda o: stock.SequentialLR(
        o, [stock.LinearLR(o, 1, 0.8, 4), stock.LambdaLR(o, lambda n: 0.8 - n / 20)], [4]
    ),
    "ChainedScheduler": lambda o: stock.ChainedScheduler(
        [stock.PolynomialLR(o, 20), stock.StepLR(o, 99)]
    ),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", STOCK)
def test_it_takes_over_from_a_stock_scheduler(name, order):
    old = STOCK[name](optimizer := sgd(1.0, 0.5))
    applied(optimizer, old, 7)
    pair = resumed(
        through_disk(optimizer, old),
        order,
        sgd(1.0, 0.5),
        lambda o: Scheduler(o, "linear(1, total=20)"),
    )
    np.testing.assert_allclose(applied(*pair, 13), applied(optimizer, old, 13))


def old_run(build, kind=torch.optim.SGD, updates=300, every=100, calls=1):
    """Train under one of torch's schedulers, stepped `calls` times after `every` updates."""
    old = build(optimizer := kind([weight()], lr=1.0))
    optimizer.param_groups[0]["params"][0].grad = torch.ones((), dtype=torch.float64)
    for n in range(1, updates + 1):
        optimizer.step()
        for _ in range(calls * (n % every == 0)):
            old.step()
    return through_disk(optimizer, old)


@pytest.mark.parametrize("order", ORDERS[:3])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
@pytest.mark.parametrize(
    ("build", "pace", "text"),
    [
        (lambda o: stock.CosineAnnealingLR(o, 10), {}, "cosine(total=1000)"),
        (lambda o: stock.CosineAnnealingLR(o, 90), {}, "cosine(total=9000)"),
        (lambda o: stock.MultiStepLR(o, [30, 60]), {}, "multistep(at=[3000, 6000])"),
        (lambda o: stock.LinearLR(o, 1, 0, 4000), {"every": 1, "calls": 4}, "linear(total=1000)"),
    ],
)
def test_a_scheduler_that_counted_epochs_or_processes_is_refused(build, pace, text, kind, order):
    saved, optimizer = old_run(build, kind, **pace), kind([weight()], lr=1.0)
    with pytest.raises(lp.ScheduleError, match="seek"):
        applied(*resumed(saved, order, optimizer, lambda o: Scheduler(o, text)), 1)


def test_the_optimizers_count_exposes_a_takeover_whose_rates_agree():
    saved = old_run(lambda o: stock.LambdaLR(o, lambda n: 1), torch.optim.Adam)
    for order in ORDERS[:3]:
        with pytest.raises(lp.ScheduleError, match=r"seek\(300\)"):
            applied(*resumed(saved, order, torch.optim.Adam([weight()], 1.0), wsd_for), 1)


def wsd_for(optimizer):
    return Scheduler(optimizer, "wsd(total=1000)")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.SGD])
@pytest.mark.parametrize("text", ["cosine(total=1000)", "wsd(1, warmup=300, total=1000)"])
def test_a_takeover_never_jumps_unless_it_is_told_to(text, kind, order):
    saved = old_run(lambda o: stock.CosineAnnealingLR(o, 100), kind, 90, every=1)
    last, plan = saved[1]["_last_lr"][0], lp.parse(text)

    def again(choice, saved=saved):
        optimizer = kind([weight()], 1.0)
        return resumed(saved, order, optimizer, lambda o: Scheduler(o, text, on_change=choice))

    for choice in ("error", "saved"):
        with pytest.raises(lp.ScheduleError, match=r'would jump from 0.02447.*"continue".*"new"'):
            again(choice)
    assert first(applied(*again("new"), 1)) == approx([plan(90)])
    moves = first(applied(*(pair := again("continue")), 5))
    moves += first(applied(*again("error", through_disk(*pair)), 905))
    assert (moves[0], moves[-1]) == (approx(last), approx(plan(999), abs=1e-4))
    assert max(abs(a - b) for a, b in pairwise(moves)) < 0.01


def test_the_state_of_a_plateau_is_refused():
    with pytest.raises(lp.ScheduleError, match="counts metrics"):
        at(0, "constant(1)").load_state_dict(stock.ReduceLROnPlateau(sgd()).state_dict())


def test_a_finished_run_is_not_continued_at_rates_near_0():
    with pytest.raises(lp.ScheduleError, match=r"run its course.*new_stage\(.*total=500"):
        resume(at(1000, COSINE.over(1000)), COSINE.over(1500), on_change="continue")
    second = lp.cosine(1e-3, warmup=10, total=500)
    scheduler = resume(at(1000, COSINE.over(1000)), lp.chain(COSINE.over(1000), second))
    assert run(scheduler, 20) == [second(n) for n in range(20)]


@pytest.mark.parametrize(
    "script",
    [
        lambda s: s.cooldown(over=20),
        lambda s: s.extend(total="200%"),
        lambda s: s.switch("constant(5e-3)", blend=30),
        lambda s: (s.extend(total=500), s.cooldown(over="4%")),
    ],
)
def test_a_script_that_edits_after_loading_can_be_requeued(script):
    whole, scheduler, rates = at(50, COSINE.over(100)), at(50, COSINE.over(100)), []
    script(whole)
    for _ in range(3):
        script(scheduler := resume(scheduler, COSINE.over(100)))
        rates += run(scheduler, 10)
    assert (scheduler.schedule, rates) == (whole.schedule, run(whole, 30))


def test_an_edit_after_loading_is_still_known_after_a_later_one():
    scheduler = at(50, COSINE.over(100))
    for step in (120, 130):
        (scheduler := resume(scheduler, COSINE.over(100))).extend(total=200)
        scheduler.seek(step), scheduler.cooldown(over=20)
    assert scheduler.schedule.total == 140


def test_the_same_edit_later_in_one_process_is_a_new_one():
    scheduler = at(10, "constant(1)")
    scheduler.cooldown(over=20), scheduler.seek(20), scheduler.cooldown(over=20)
    assert scheduler.schedule.total == 40


def test_a_ramp_with_a_length_of_its_own_is_not_extended():
    scheduler = at(150, "linear(1, total=1000)", momentum=lp.ramp(0.85, 0.95, over=300))
    scheduler.extend(total=2000), scheduler.seek(300)
    assert scheduler.optimizer.param_groups[0]["momentum"] == 0.95


def damaged(value):
    """Yield copies of nested data with one field removed or replaced."""
    yield from (None, -1, 1e400, "x", [], {}, True, 10**30)
    places = range(len(value)) if isinstance(value, list) else ()
    for key in value if isinstance(value, dict) else places:
        without = copy.copy(value)
        del without[key]
        yield without
        for replacement in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = replacement
            yield changed


@pytest.mark.filterwarnings("ignore:Taking over")
@pytest.mark.parametrize("on_change", ["error", "saved", "new", "continue"])
def test_any_damaged_or_foreign_state_loads_or_is_refused_with_nothing_changed(on_change):
    def build():
        options = {"plateau": lp.Plateau(), "momentum": "hold(0.5)", "on_change": on_change}
        return Scheduler(sgd(1.0, 0.5), COSINE.over(lp.Run(40, batch_size=2)), **options)

    saved, refused = build(), 0
    saved.seek(9), saved.cooldown(5)
    states = [
        *(
            {"last_epoch": 9, "lrplan": json.dumps(d)}
            for d in damaged(json.loads(saved.state_dict()["lrplan"]))
        ),
        *damaged(stock.StepLR(sgd(1e-3), 99).state_dict() | {"last_epoch": 5, "_last_lr": [1e-3]}),
        sgd().state_dict(),
    ]
    for state in states:
        scheduler = build()
        before = scheduler.state_dict(), scheduler.optimizer.state_dict()
        try:
            scheduler.load_state_dict(state)
        except lp.ScheduleError:
            refused += 1
            assert (scheduler.state_dict(), scheduler.optimizer.state_dict()) == before
        assert np.isfinite(applied(scheduler.optimizer, scheduler, 2)).all()
    assert refused > len(states) / 2


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_the_schedule_waits_when_mixed_precision_skips_an_update(fused, guarded):
    weight, scaler, moves = torch.zeros(1, requires_grad=True), torch.amp.GradScaler("cpu"), []
    optimizer = torch.optim.SGD([weight], fused=fused)
    scheduler = Scheduler(optimizer, "linear(1, total=4)")
    for gradient in (torch.inf, torch.inf, 1, 1, torch.nan, 1):
        before, scale = weight.item(), scaler.get_scale()
        scaler.scale(weight.sum() * gradient).backward()
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        if not guarded or scaler.get_scale() >= scale:  # Many loops guard the call themselves.
            scheduler.step()
        moves.append(before - weight.item())
    assert moves == [0, 0, 1, 0.75, 0, 0.5]
    assert copy.deepcopy(scheduler).get_last_lr() == [0.25]


def budget(total, batch_size, seq_len=10, recipe=lp.wsd):
    return recipe(1, warmup=10, total=total).over(lp.Run(batch_size=batch_size, seq_len=seq_len))


def test_a_new_budget_counts_the_tokens_already_seen_at_other_batch_sizes():
    halved = resume(at(400, budget("80k tokens", 8)), budget("80k tokens", 16))
    assert halved.schedule.total == 700
    halved.seek(420)
    longer = resume(halved, budget("160k tokens", 16))
    assert longer.schedule.total == resume(longer, budget("160k tokens", 16)).schedule.total == 1200
    assert (
        resume(at(500, budget("80k tokens", 8)), budget("160k tokens", 16)).schedule.total == 1250
    )
    old, new = budget("80k tokens", 8, 10, lp.cosine), budget("160k tokens", 32, 10, lp.cosine)
    continued = resume(at(600, old), new, on_change="continue")
    assert (continued.schedule.total, continued.get_last_lr()) == (950, [approx(old(600))])


@pytest.mark.parametrize(("seq_len", "total"), [(20, 650), (35, 500)])
def test_another_sequence_length_keeps_the_place_in_tokens(seq_len, total):
    scheduler = at(300, budget("80k tokens", 8))
    for _ in range(2):
        scheduler = resume(scheduler, budget("80k tokens", 8, seq_len))
        assert scheduler.schedule.total == total
        assert json.loads(scheduler.state_dict()["lrplan"])["position"]["tokens"] == 24_000


def test_other_hyperparameters_follow_a_change_of_batch_size():
    scheduler = at(500, budget("80k tokens", 8), momentum=lp.ramp(0, 0.8))
    scheduler = resume(scheduler, budget("80k tokens", 16), momentum=lp.ramp(0, 0.8))
    scheduler.seek(625)
    assert scheduler.optimizer.param_groups[0]["momentum"] == approx(0.6)


def test_edits_start_from_a_plateaus_floor_without_a_jump():
    def floored():
        scheduler = at(5, lp.constant(1, total=99), plateau=lp.Plateau(patience=0, floor="50%"))
        scheduler.observe(1), scheduler.observe(1)
        return scheduler

    (cooled := floored()).cooldown(over=4)
    assert run(cooled, 5) == [0.5, 0.375, 0.25, 0.125, 0]
    (switched := floored()).switch("constant(10)", blend=9)
    assert switched.get_last_lr() == run(switched, 1) == [0.5]


@pytest.mark.parametrize("order", ORDERS)
def test_a_takeover_keeps_ratios_that_only_the_old_scheduler_knew(order):
    old = stock.OneCycleLR(optimizer := sgd(1.0, 1.0), [1, 0.1], 50, cycle_momentum=False)
    applied(optimizer, old, 7)
    saved = through_disk(optimizer, old)
    pair = resumed(
        saved, order, sgd(1.0, 1.0), lambda o: Scheduler(o, "constant(1)", on_change="new")
    )
    assert applied(*pair, 1) == [approx([1, 0.1])]
