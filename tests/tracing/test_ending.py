"""A preview is whole only if it has seen the end, or may step on to it. Else it says so."""

import pytest
from traced import drawn, findings, moves, write_job

import lrplan as lp

STEPPED_ON = {
    "each update": "update(); scheduler.step()",
    "before each update": "scheduler.step(); update()",
    "twice for each update": "scheduler.step(); scheduler.step(); update()",
    "told its step": "update(); scheduler.step(step + 1)",
    "told a fraction": "update(); scheduler.step(epoch=step / 4 + 0.75)",
}
ENDLESS = """
    scheduler = CosineAnnealingWarmRestarts(optimizer, 7)
    for step in __import__("itertools").count():
        {}
"""


@pytest.mark.parametrize("body", STEPPED_ON.values(), ids=STEPPED_ON)
def test_a_scheduler_whose_rhythm_was_seen_is_stepped_on(body, exact):
    job = write_job(ENDLESS.format(f"{body}\n        if step == 59: break"))
    found = exact(job, "--wait", 0, "--steps", 60)
    assert found["observed_steps"] == 3
    assert "stepped on to the end" in found["assumed"][0]


def test_an_epoch_that_was_seen_twice_is_continued(trace):
    body = """
        scheduler = StepLR(optimizer, 3, 0.5)
        for epoch in range(10):
            for batch in range(7):
                if (epoch, batch) == (2, 3):
                    __import__("time").sleep(0.6)
                update()
            scheduler.step()
    """
    found = trace(write_job(body), "--preview", "--wait", 0.5, "--steps", 70)
    assert found["observed_steps"] < 70
    assert drawn(found) == pytest.approx([0.5 * 0.5 ** (step // 21) for step in range(70)])


UNPREDICTABLE = {
    "sets the rate by hand": "update(); scheduler.step(); optimizer.param_groups[0]['lr'] /= 2",
    "has not been stepped yet": "update()",
    "not been seen to repeat": "update(); step or scheduler.step()",
    "has not shown a fixed pace": "update(); scheduler.step(step // 1000)",
    "argument of": "update(); scheduler.step(step // 12 + step % 12 / 12.5)",
    "is stepped for each batch": "weight.sum().backward(); scheduler.step(); step % 2 and update()",
    "has no scheduler": "scheduler = None; update()",
    "depends on more than its step": (
        "scheduler = scheduler if step else LambdaLR(optimizer, lambda _: 1 / (1 + step))\n"
        "        update(); scheduler.step()"
    ),
}


@pytest.mark.parametrize(("why", "body"), UNPREDICTABLE.items(), ids=UNPREDICTABLE)
def test_otherwise_it_shows_the_part_that_it_saw(why, body, trace):
    flags = "--preview", "--wait", 0, "--steps", 60, "--at", "2,3"
    found = trace(write_job(ENDLESS.format(body)), *flags, status=2)
    assert (found["whole"], found["observed_steps"], found["total"]) == (False, 3, 3)
    assert found["at"]["3"] is None
    assert "only the first 3 steps" in trace.err
    assert why in trace.err


def test_the_advice_to_give_the_length_works(trace):
    job = write_job(ENDLESS.format("update(); scheduler.step()"))
    trace(job, "--preview", "--wait", 0.1, status=2)
    assert "--steps" in trace.err
    found = trace(job, "--preview", "--steps", "10 epochs", "--steps-per-epoch", 7)
    assert (found["total"], found["observed_steps"]) == (70, 70)


def test_the_advice_to_wait_longer_works(exact, trace):
    body = """
        for step in range(30):
            optimizer.param_groups[0]["lr"] = 0.5 - step / 60
            update()
    """
    trace(write_job(body), "--preview", "--unprotected", status=2)
    assert "longer --wait" in trace.err
    exact("job.py", "--unprotected", "--wait", 20)


def test_a_job_that_is_busy_elsewhere_is_cut_off(trace, monkeypatch):
    monkeypatch.setattr("lrplan.tracing._supervisor._SECONDS_TO_REACH_AN_UPDATE", 0.2)
    body = "for step in range(9): update()\n__import__('time').sleep(600)"
    assert trace(write_job(body), "--preview", "--wait", 0.3, status=2)["observed_steps"] == 9
    assert "something other than updates" in trace.err


EARLY = """
    scheduler = CosineAnnealingLR(optimizer, 100)
    loss = torch.ones(())
    for step in range(100):
        optimizer.step(); scheduler.step()
        if step == 39 and {}:
            break
"""


@pytest.mark.parametrize("kind", ["CosineAnnealingLR", "StepLR", "MultiStepLR"])
def test_a_job_that_may_have_stopped_because_its_loss_is_frozen(kind, trace):
    scheduler = f"{kind}(optimizer, {[20, 100] if 'Multi' in kind else 100})"
    body = EARLY.format("loss.item() >= 1").replace("CosineAnnealingLR(optimizer, 100)", scheduler)
    found = trace(write_job(body), "--preview", status=2)
    assert (found["whole"], found["total"]) == (False, 40)
    assert f"before the 100 steps that {kind} plans" in trace.err
    assert "That was the whole run." not in found["observed"]


def test_a_job_that_cannot_have_has_a_mistake(trace):
    found = trace(write_job(EARLY.format("True")), "--preview", status=1)
    assert "plans for 100 steps, but gets only 40" in findings(found)["decay-cut-short"]


def test_a_job_that_ends_before_the_steps_that_the_user_states(trace):
    trace(write_job("for step in range(9): update()"), "--preview", "--steps", 20, status=2)
    assert "before the 20 updates that --steps states" in trace.err


@pytest.mark.parametrize(
    ("end", "why"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit(3)", "exit status 3"),
        ("os.kill(os.getpid(), 9)", "exit status 137"),
    ],
)
def test_a_job_that_fails_on_the_way(end, why, trace):
    found = trace(write_job(f"for step in range(9): update()\n{end}"), "--preview", status=2)
    assert (found["whole"], drawn(found)) == (False, [0.5] * 9)
    assert why in trace.err


def test_updates_that_were_not_seen_are_never_named(trace):
    """As under a graph that is replayed by other means than torch's."""
    body = """
        scheduler = CosineAnnealingLR(optimizer, 300)
        for step in range(3):
            update()
        for step in range(300):
            weight.data -= scheduler.get_last_lr()[0]
            scheduler.step()
    """
    assert not trace(write_job(body), "--preview", status=2)["whole"]
    assert "300 more times" in trace.err
    assert trace("job.py", "--out", "rates.csv")["schedule"] is None
    assert "300 more times" in trace.err
    assert lp.read_log("rates.csv").rates.tolist() == moves()


def test_a_stage_that_updates_by_hand_is_not_left_out_in_silence(trace):
    body = "for step in range(9): update()\nfor step in range(50): weight.sum().backward()"
    assert not trace(write_job(body), "--preview", status=2)["whole"]
    assert "50 more times" in trace.err


def test_an_error_of_the_jobs_own_does_not_blame_the_sandbox(trace):
    assert "sandbox" not in trace(write_job("{}['key']"), "--preview", status=2)


WITHOUT_UPDATES = {
    "exit status 1 before its first update": "1 / 0",
    "never updated an optimizer of torch": "pass",
    "changes its weights by hand": """
        del optimizer
        while True:
            weight.sum().backward()
            weight.data -= weight.grad
    """,
    "Is optimizer.step() missing?": "while True: weight.sum().backward()",
}


@pytest.mark.parametrize(("why", "body"), WITHOUT_UPDATES.items(), ids=WITHOUT_UPDATES)
def test_a_job_that_never_updates_a_torch_optimizer_is_told_so(why, body, trace):
    error = trace(write_job(body), "--preview", "--wait", 0.1, status=2)
    assert why in error
    assert "PYTHONPATH" not in error
