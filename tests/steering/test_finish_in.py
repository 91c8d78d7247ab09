"""`finish_in`, on a clock that the test moves, so that a day takes a moment."""

import random
import time
from datetime import timedelta

import numpy as np
import pytest
from torch_helpers import sgd

import lrplan as lp
from lrplan.adapters.torch import Scheduler
from lrplan.steering._deadline import seconds

HOURS = 10 * 3600
PLANS = [
    "cosine(1, warmup=2%, floor=10%, total=4000)",
    "wsd(warmup=50, floor=10%, shape=1-sqrt, total=4000)",
    "wsd(1, decay=1500, total=4000)",
    "linear(1, warmup=40M tokens).over(Run(4B tokens, batch_size=1M tokens))",
    "inverse_sqrt(1, warmup=100, total=4000)",
    "chain(ramp(0, 1, over=100), hold(), ramp(to=0, over=20%)).over(4000)",
    "transformers.cosine(lr=1, num_warmup_steps=100, num_training_steps=4000)",
]
PACES = {
    "steady": lambda now, step: 18,
    "slower halfway": lambda now, step: 12 if now < HOURS / 2 else 36,
    "fits, and then slower": lambda now, step: 7 if now < HOURS / 2 else 30,
    "ever slower": lambda now, step: 10 + 20 * now / HOURS,
    "checkpoints": lambda now, step: 14 + 400 * (step % 100 == 99),
}


@pytest.fixture
def train(monkeypatch):
    """Run a plan at a pace with 20% of noise. Give its scheduler, the rates and the time taken."""
    now, noise = [0.0], random.Random(0)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def run(plan, pace, **options):
        optimizer, rates = sgd(), []
        scheduler = Scheduler(optimizer, plan, finish_in="10 hours", **options)
        while not scheduler.finished:
            rates.append(optimizer.param_groups[0]["lr"])
            now[0] += pace(now[0], len(rates)) * noise.uniform(0.8, 1.2)
            scheduler.step()
        return scheduler, rates, now[0]

    return run


@pytest.mark.parametrize("pace", PACES.values(), ids=PACES)
@pytest.mark.parametrize("plan", [*map(lp.parse, PLANS)], ids=PLANS)
def test_the_decay_ends_in_time_with_few_edits_and_no_jump(plan, pace, train):
    scheduler, rates, taken = train(plan, pace)
    assert 0.85 * HOURS < taken < HOURS
    replayed = Scheduler(sgd(), plan)
    replayed.load_state_dict(scheduler.state_dict())
    for saved in (replayed.schedule, lp.parse(str(scheduler.schedule))):
        assert [saved(n) for n in range(saved.total)] == pytest.approx(rates, rel=1e-13, abs=0)
    assert str(saved).count("(at=") <= 5
    assert saved(saved.total) == pytest.approx(plan(plan.total), abs=1e-7)
    assert abs(np.diff(rates)).max() < 0.07


@pytest.mark.parametrize(
    "pace",
    [
        lambda now, step: 8.4,
        lambda now, step: 2000 if step < 3 else 7,
        lambda now, step: 5000 if step == 1500 else 7,
        lambda now, step: 6 + 200 * (step % 100 == 99),
    ],
    ids=["barely", "a slow start", "one long pause", "checkpoints"],
)
def test_a_plan_that_fits_is_left_alone(pace, train):
    assert str(train(PLANS[0], pace)[0].schedule) == PLANS[0]


def test_time_that_comes_back_is_used_but_not_beyond_the_plan(train):
    scheduler, _, taken = train(PLANS[2], lambda now, step: 40 if now < HOURS / 3 else 4)
    assert scheduler.schedule.total == 4000
    assert taken < HOURS


def test_a_run_on_its_floor_and_a_constant_one_just_end(train):
    idle = "chain(linear(floor=10%, total=100), hold(over=3900))"
    for plan in (idle, "constant(0.1, total=4000)"):
        _, rates, _ = train(plan, PACES["steady"])
        assert rates[100:] == pytest.approx([0.1] * (len(rates) - 100))
        assert len(rates) < 2000


def test_other_hyperparameters_end_with_the_run(train):
    scheduler, *_ = train(PLANS[0], PACES["steady"], weight_decay=lp.ramp(0, 0.4))
    assert scheduler.optimizer.param_groups[0]["weight_decay"] == pytest.approx(0.4)


def test_lengths_of_time():
    spellings = "90 minutes", "1.5 hours", "1h 30m", "5400 seconds", timedelta(minutes=90)
    spellings += 5400, 5400.0, "1:30:00", "0-01:30:00"
    assert seconds("finish_in", "1-00:00:00") == seconds("finish_in", "24:00:00") == 86_400
    assert {seconds("finish_in", each) for each in spellings} == {5400}
    for bad in (
        0,
        True,
        float("nan"),
        "24",
        "12:00",
        "1:60:00",
        "0 hours",
        "-1 hour",
        "2 epochs",
        "1M",
    ):
        with pytest.raises(lp.ScheduleError, match="24 hours"):
            Scheduler(sgd(), PLANS[0], finish_in=bad)
    with pytest.raises(lp.ScheduleError, match="no total"):
        Scheduler(sgd(), lp.constant(), finish_in="1 hour")


@pytest.mark.parametrize("every", [500, 700, 850, 1000])
def test_a_pause_late_in_the_run_does_not_crush_the_decay(every, train):
    _, rates, taken = train(
        "wsd(1, warmup=100, total=10000)", lambda _, n: 10 + 1500 * (n % every == every - 1)
    )
    assert taken < HOURS
    assert -np.diff(rates).min() < 0.03


@pytest.mark.parametrize("plan", ["one_cycle(1, total=8000)", "cosine(1, warmup=1900, total=8000)"])
def test_a_long_rise_gives_way_to_the_decay(plan, train):
    _, rates, taken = train(plan, PACES["steady"])
    assert taken < HOURS
    assert np.argmax(rates) <= 0.55 * len(rates)
    assert rates[-1] < 0.01


def test_restarts_cool_down_from_a_top_and_not_from_a_trough(train):
    _, rates, _ = train("restarts(1, period=1600, warmup=20, total=6400)", PACES["steady"])
    assert np.mean(rates[-len(rates) // 4 :]) > 0.05
    assert rates[-1] < 0.01


def _requeued(monkeypatch, plan, limit, state=None, stop=None):
    """Run at a second an update, from a state, and give the scheduler."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    scheduler = Scheduler(sgd(), plan, finish_in=limit)
    if state:
        scheduler.load_state_dict(state)
    while not scheduler.finished and scheduler.last_epoch != stop:
        now[0] += 1
        scheduler.step()
    return scheduler


@pytest.mark.parametrize("recipe", [lp.wsd, lp.cosine, lp.inverse_sqrt])
@pytest.mark.parametrize("batch", [500, 2000])
def test_a_shortened_plan_keeps_its_unit_and_grows_back_after_a_requeue(recipe, batch, monkeypatch):
    def plan(size):
        run = lp.Run("1.2M tokens", batch_size=f"{size} tokens")
        return recipe(1, warmup="10k tokens").over(run)

    first = _requeued(monkeypatch, plan(1000), 500, stop=200)
    tokens = 1000 * first.schedule.total
    assert tokens < 500_000
    kept = _requeued(monkeypatch, plan(batch), None, first.state_dict()).schedule
    assert kept.total == kept.step_at(f"{tokens} tokens")
    regrown = _requeued(monkeypatch, plan(batch), "24 hours", first.state_dict()).schedule
    assert regrown.total == 200 + 1_000_000 // batch


def test_a_cooldown_after_a_deadline_is_not_grown_back(monkeypatch):
    first = _requeued(monkeypatch, PLANS[1], 500, stop=200)
    first.cooldown(100)
    assert _requeued(monkeypatch, PLANS[1], "24 hours", first.state_dict()).last_epoch == 300


@pytest.mark.parametrize("recipe", [lp.wsd, lp.cosine])
def test_a_scaled_plan_grows_back_too_and_keeps_its_stable_phase(recipe, monkeypatch):
    plan = recipe(1, warmup=10, total=1000)
    first = _requeued(monkeypatch, plan, 500, stop=360 if recipe is lp.wsd else 200)
    first.scale(0.1)
    regrown = _requeued(monkeypatch, plan, 5000, first.state_dict()).schedule
    assert regrown.total == 1000
    assert recipe is lp.cosine or regrown == plan.scale(360, 0.1)
