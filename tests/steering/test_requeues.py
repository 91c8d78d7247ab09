"""A plan in tokens through edits, kills and new batch sizes, against the run that was not broken.

LRPLAN_SAMPLES sets how many runs are generated.
"""

import os
import random
import warnings
from collections import Counter
from contextlib import suppress

import pytest
from pytest import approx
from torch_helpers import applied, first, sgd

import lrplan as lp
from lrplan.adapters.torch import Scheduler
from lrplan.scheduler import Edit
from lrplan.steering import Sender, _steering

BATCHES = (100, 200, 400)
GRID = 2000
"""Every length is a multiple of this many tokens, so that its fifths are whole steps too."""
PLANS = [
    "wsd(1, warmup=4k tokens, total=40k tokens)",
    "cosine(1, warmup=10%, floor=10%, total=40k tokens)",
    "linear(warmup=2k tokens, total=40k tokens)",
    "chain(ramp(0, 1, over=2k tokens), hold(over=28k tokens), ramp(to=0, over=10k tokens))",
]


def random_edit(rng):
    def tokens(most):
        return f"{GRID * rng.randint(1, most)} tokens"

    return rng.choice(
        [
            ("scale", {"by": 0.5}),
            ("scale", {"by": rng.choice([0.5, 1.5]), "blend": tokens(2)}),
            ("extend", {"total": "+" + tokens(3)}),
            ("extend", {"total": f"{GRID * rng.randint(22, 28)} tokens"}),
            ("cooldown", {"over": tokens(12)}),
            ("new_stage", {"stage": f"cosine(warmup=2k tokens, total={GRID * 10} tokens)"}),
            ("switch", {"to": "linear(total=60k tokens)", "blend": tokens(2)}),
        ]
    )


class Job:
    """Trains, with the script's edits and the requests, each at its own count of tokens."""

    def __init__(self, folder, plan, edits, requests):
        self.folder, self.plan, self.edits, self.unsent = folder, plan, edits, dict(requests)
        self.rates, self.checkpoint = {}, None

    def run(self, batch, saves=(), killed_at=None):
        """Start from the checkpoint, and tell whether the run has finished."""
        optimizer, tokens = sgd(), 0
        plan = lp.parse(self.plan).over(lp.Run(batch_size=f"{batch} tokens"))
        scheduler = Scheduler(optimizer, plan, control=self.folder)
        if self.checkpoint:
            tokens, state = self.checkpoint
            scheduler.load_state_dict(state)
        self.rates = {at: rate for at, rate in self.rates.items() if at < tokens}
        while not scheduler.finished:
            if edit := self.edits.get(tokens):
                with suppress(lp.ScheduleError):  # Such as an extension after the decay.
                    getattr(scheduler, edit[0])(**edit[1])
            if tokens in saves:
                self.checkpoint = tokens, scheduler.state_dict()
            if tokens == killed_at:
                return False
            if request := self.unsent.pop(tokens + batch, None):
                self._send(*request)
            [self.rates[tokens]] = first(applied(optimizer, scheduler, 1))
            tokens += batch
        self.end = tokens
        return True

    def _send(self, name, options):
        options = {
            k: lp.parse(v).to_json() if k in ("to", "stage") else v for k, v in options.items()
        }
        with suppress(lp.ScheduleError):
            Sender(self.folder).send(Edit(name, options), wait=0)


def compare(seed, folder, counts):
    rng = random.Random(seed)
    places = rng.sample(range(GRID, 36_000, GRID), rng.randint(1, 5))
    edits, requests = {}, {}
    for place in places:
        name, options = edit = random_edit(rng)
        # A script that asks for the very same end or switch twice is taken to repeat itself.
        adds_up = name in ("scale", "new_stage") or "+" in options.get("total", "")
        is_script = rng.random() < 0.5 and (adds_up or edit not in edits.values())
        (edits if is_script else requests)[place] = edit
    plan = rng.choice(PLANS)
    unbroken, broken = (Job(folder / f"{seed}{name}", plan, edits, requests) for name in "ab")
    unbroken.run(min(BATCHES))
    saves = {at for at in range(GRID, 100_000, GRID) if rng.random() < 0.3}
    for killed_at in sorted(rng.sample(range(min(saves), 100_000, max(BATCHES)), 8)):
        if broken.run(rng.choice(BATCHES), saves, killed_at):
            break
        counts["kills"] += 1
    else:
        broken.run(rng.choice(BATCHES))
    counts.update(runs=1, edits=len(edits), requests=len(requests), updates=len(broken.rates))
    case = seed, plan, edits, requests
    assert broken.end == unbroken.end, case
    assert broken.rates == approx({at: unbroken.rates[at] for at in broken.rates}, abs=1e-6), case


def test_the_rate_at_each_token_is_that_of_the_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.setattr(_steering, "_PERIOD", 0)
    counts = Counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Of a late extension.
        for seed in range(int(os.environ.get("LRPLAN_SAMPLES", "6"))):
            compare(seed, tmp_path, counts)
    print(dict(counts))
    assert counts["kills"] >= counts["runs"]


def test_a_lost_request_waits_for_the_scripts_edit_that_it_rests_on(tmp_path, monkeypatch):
    monkeypatch.setattr(_steering, "_PERIOD", 0)
    edits = {4000: ("new_stage", {"stage": "linear(total=8k tokens)"})}
    job = Job(
        tmp_path, "linear(total=6k tokens)", edits, {8000: ("extend", {"total": "+2k tokens"})}
    )
    assert not job.run(400, saves={2000}, killed_at=10_000)
    assert job.run(200)
    assert job.end == 14_000


def requeue(state=None, steps=10):
    """Run a script that halves the rate after loading."""
    scheduler = Scheduler(optimizer := sgd(), lp.constant(1.0))
    if state:
        scheduler.load_state_dict(state)
        scheduler.scale(0.5)
    return scheduler, first(applied(optimizer, scheduler, steps))


def test_a_script_that_halves_the_rate_after_loading_does_so_once():
    scheduler, _ = requeue()
    for _ in range(3):
        scheduler, rates = requeue(scheduler.state_dict())
        assert rates == approx([0.5] * 10)


@pytest.mark.parametrize("rewinds", [False, True])
def test_a_second_spike_halves_the_rate_again(rewinds):
    scheduler, _ = requeue(requeue()[0].state_dict())
    if rewinds:
        scheduler.load_state_dict(scheduler.state_dict())
    else:
        state = scheduler.state_dict()
        (scheduler := Scheduler(optimizer := sgd(), lp.constant(1.0))).load_state_dict(state)
        applied(optimizer, scheduler, 5)
    scheduler.scale(0.5)
    assert scheduler.optimizer.param_groups[0]["lr"] == 0.25


def test_a_scale_goes_on_from_a_rate_that_other_code_has_set():
    scheduler = Scheduler(optimizer := sgd(), lp.constant(1.0))
    applied(optimizer, scheduler, 20)
    optimizer.param_groups[0]["lr"] = 0.2
    scheduler.scale(0.5)
    assert first(applied(optimizer, scheduler, 2)) == approx([0.1, 0.1])


def wsd(total, batch=10):
    return lp.wsd(1.0, warmup=10, total=total).over(lp.Run(batch_size=batch, seq_len=10))


@pytest.mark.parametrize("updates_since", [0, 5])
def test_a_scale_is_neither_lost_nor_repeated_when_the_script_gets_longer(updates_since):
    scheduler = Scheduler(optimizer := sgd(), wsd(1000))
    scheduler.seek(100)
    scheduler.scale(0.5)
    applied(optimizer, scheduler, updates_since)
    with pytest.raises(lp.ScheduleError, match="first differ at step 100"):
        Scheduler(sgd(), wsd(2000)).load_state_dict(scheduler.state_dict())
    longer = Scheduler(sgd(), wsd(2000), on_change="continue")
    longer.load_state_dict(scheduler.state_dict())
    longer.scale(0.5)
    assert longer.schedule == wsd(2000).scale(100, 0.5)


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: s * 0.5, lambda s: s * lp.constant()])
def test_an_extension_in_percent_keeps_the_unit_of_every_schedule(wrap):
    def build(batch):
        plan = wrap(lp.wsd(1.0, total="100k tokens")).over(lp.Run(batch_size=batch, seq_len=10))
        return Scheduler(sgd(), plan, weight_decay=lp.linear(0.1))

    (before := build(10)).seek(200)
    before.extend("+20%")
    (after := build(5)).load_state_dict(before.state_dict())
    after.seek(1200)
    assert after.schedule.total == 2200
    assert after.optimizer.param_groups[0]["weight_decay"] == approx(0.04)


def test_a_group_that_has_ended_does_not_hold_up_an_extension():
    scheduler = Scheduler(sgd(1.0, 1.0), [wsd(1000), lp.cosine(0.1, total=500)])
    scheduler.seek(600)
    scheduler.extend("+100")
    scheduler.seek(850)
    assert scheduler.get_last_lr() == [1, 0]
