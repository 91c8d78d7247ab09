"""A preview is right if it gives the rates by which the same job, left to run, moves its weight."""

import json
import os
import random
from pathlib import Path

import pytest
from generated_jobs import generated_job
from traced import drawn, findings, moves, write_job

import lrplan as lp

JOBS = Path(__file__).parents[1] / "data" / "jobs"
RATES = json.loads((JOBS / "rates.json").read_text())
SAMPLES = int(os.environ.get("LRPLAN_SAMPLES", 20))
MISTAKES = {"never_stepped": ["no-effect"], "lightning_two_optimizers": ["decay-cut-short"] * 2}


@pytest.mark.parametrize("name", RATES)
def test_recorded_jobs(name, trace):
    found = trace([JOBS / f"{name}.py"], "--preview", status=int(name in MISTAKES))
    assert drawn(found) == pytest.approx(RATES[name], abs=1e-9)
    assert (found["whole"], found["observed_steps"]) == (True, len(RATES[name]))
    assert [each["id"] for each in found["findings"]] == MISTAKES.get(name, [])


@pytest.mark.parametrize("seed", range(SAMPLES))
def test_generated_jobs(seed, trace):
    found = trace(write_job(generated_job(random.Random(seed))), "--preview", status=(0, 1, 2))
    assert found["whole"] or "ended before the" in trace.err  # Its scheduler is too long.
    trace("job.py")
    assert drawn(found) == pytest.approx(moves(), abs=1e-9)


@pytest.mark.parametrize("seed", range(SAMPLES // 2))
def test_generated_jobs_that_are_stopped_early_are_right_or_a_part(seed, trace):
    job = write_job(generated_job(random.Random(seed), changes_later=False))
    trace(job)
    real = moves()
    found = trace(job, "--preview", "--wait", 0, "--steps", len(real), status=(0, 1, 2))
    assert found["observed_steps"] == 3
    assert drawn(found) == pytest.approx(real if found["whole"] else real[:3], abs=1e-9)


LOOPS = {
    "a function of the job's variable": """
        step = 0
        scheduler = LambdaLR(optimizer, lambda _: 1 - step / 100)
        for step in range(100):
            update(); scheduler.step()
    """,
    "fractions of epochs": """
        scheduler = CosineAnnealingWarmRestarts(optimizer, 2)
        for epoch in range(6):
            for i in range(11):
                update(); scheduler.step(epoch + (i + 1) / 11)
    """,
    "lrplan's own": """
        from lrplan.adapters.torch import Scheduler
        scheduler = Scheduler(optimizer, "wsd(warmup=10, total=70)")
        for step in range(70):
            update(); scheduler.step()
    """,
    "a new optimizer for each epoch": """
        for epoch in range(12):
            optimizer = torch.optim.SGD([weight], lr=0.5 * 0.8**epoch)
            for batch in range(5):
                update()
    """,
    "shorter than the real updates": "update(); update()",
    "a single update": "update()",
}


@pytest.mark.parametrize("body", LOOPS.values(), ids=LOOPS)
def test_other_loops(body, exact):
    assert "That was the whole run." in exact(write_job(body))["observed"]


def test_it_finds_the_mistake_in_the_example(trace):
    found = trace([Path(__file__).parents[2] / "examples/plain_torch.py"], "--preview", status=1)
    assert (found["total"], found["peak"], [*findings(found)]) == (200, 0.1, ["climbs-again"])


def test_a_one_cycle_in_updates_that_is_stepped_once_an_epoch(exact):
    body = """
        scheduler = OneCycleLR(optimizer, 0.5, 600, cycle_momentum=False)
        for epoch in range(10):
            for batch in range(60):
                update()
            scheduler.step()
    """
    message = findings(exact(write_job(body), status=1))["decay-cut-short"]
    assert "600 steps, but gets only 10" in message
    assert "step it after each update" in message


@pytest.mark.parametrize("flags", [(), ("--wait", 0, "--steps", 80)], ids=["seen", "stepped on"])
def test_a_scheduler_that_raises_late_in_the_run(flags, trace):
    body = """
        scheduler = OneCycleLR(optimizer, 0.5, 50, cycle_momentum=False)
        for step in range(80):
            update(); scheduler.step()
    """
    found = trace(write_job(body), "--preview", *flags, status=1)
    assert "after 51 updates" in findings(found)["refused"]
    assert not found["whole"]


def test_each_optimizer_and_group(trace):
    body = """
        a, b, c = (torch.nn.Parameter(torch.zeros(1)) for _ in range(3))
        groups = [{"params": [a], "lr": 1e-3}, {"params": [b], "lr": 4e-3}, {"params": [c]}]
        other = torch.optim.AdamW(groups, lr=2e-3)
        line = lambda n: 1 - n / 40
        schedulers = CosineAnnealingLR(optimizer, 40), LambdaLR(other, [line, line, lambda n: 1])
        for step in range(40):
            update(); other.step()
            for each in schedulers:
                each.step()
    """
    for flags in (), ("--wait", 0, "--steps", 40):
        sgd, adam = trace(write_job(body), "--preview", *flags)["optimizers"]
        assert (sgd["name"], sgd["schedule"]) == ("SGD", "cosine(0.5, total=40)")
        assert (adam["name"], adam["schedule"]) == ("AdamW", "linear(4e-3, total=40)")
        assert [group["peak"] for group in adam["groups"]] == [1e-3, 4e-3, 2e-3]
        assert [group["ratio"] for group in adam["groups"]] == [0.25, 1, None]
        assert lp.parse(adam["groups"][2]["schedule"])(39) == 2e-3


def test_a_group_that_is_added_later(exact):
    body = """
        scheduler = ExponentialLR(optimizer, 0.9)
        for step in range(30):
            if step == 10:
                backbone = torch.nn.Parameter(torch.zeros(1))
                rate = optimizer.param_groups[0]["lr"] / 4
                optimizer.add_param_group({"params": [backbone], "lr": rate, "name": "backbone"})
            update(); scheduler.step()
    """
    _, added = exact(write_job(body))["optimizers"][0]["groups"]
    assert (added["name"], added["ratio"]) == ("backbone", pytest.approx(0.25))


def test_a_second_stage_is_no_mistake_and_is_checked_by_itself(exact):
    body = """
        for rate, planned in (0.1, 20), (0.5, 20):
            optimizer = torch.optim.SGD([weight], lr=rate)
            scheduler = CosineAnnealingLR(optimizer, planned)
            for step in range(20 if rate == 0.1 else 30):
                update(); scheduler.step()
    """
    (mistake,) = exact(write_job(body), status=1)["findings"]
    assert (mistake["id"], mistake["source"]) == ("climbs-again", "SGD, stage 2")


def test_a_rate_that_is_a_float32_tensor_is_named(exact):
    body = """
        optimizer = torch.optim.SGD([weight], lr=torch.tensor(0.1))
        scheduler = CosineAnnealingLR(optimizer, 300)
        for step in range(300):
            update(); scheduler.step()
    """
    assert exact(write_job(body), tolerance=1e-6)["schedule"] == "cosine(0.1, total=300)"


def test_a_warm_up_that_outlasts_the_run(exact):
    body = """
        scheduler = LambdaLR(optimizer, lambda n: min(n / 100, 1))
        for step in range(30):
            update(); scheduler.step()
    """
    assert "warmup-too-long" in findings(exact(write_job(body), status=1))


def test_a_negative_rate(trace):
    body = """
        for step in range(20):
            optimizer.param_groups[0]["lr"] = 0.1 - step / 100.5
            update()
    """
    assert "negative or not a number at step 11" in trace(write_job(body), "--preview", status=2)


@pytest.mark.parametrize("kind", ["Adam([weight], lr=0.5)", "SGD([weight], lr=0.5, momentum=0.9)"])
@pytest.mark.parametrize("flags", [(), ("--wait", 0, "--steps", 100)], ids=["seen", "stepped on"])
def test_a_resumed_job(kind, flags, trace):
    body = f"""
        optimizer = torch.optim.{kind}
        scheduler, start = LinearLR(optimizer, 1, 0, 100), 0
        if os.path.exists("saved.pt"):
            start, *states = torch.load("saved.pt")
            optimizer.load_state_dict(states[0]); scheduler.load_state_dict(states[1])
        for step in range(start, 100 if start else 40):
            update(); scheduler.step()
        torch.save([step + 1, optimizer.state_dict(), scheduler.state_dict()], "saved.pt")
    """
    trace(write_job(body))
    found = trace("job.py", "--preview", *flags)
    assert found["schedule"] == "linear(0.5, total=100)"
    assert "It resumed after 40 updates." in found["observed"]
