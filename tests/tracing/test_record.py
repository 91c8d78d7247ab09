"""A recording holds the rates by which the job moved its weight."""

from pathlib import Path

import pytest
from traced import moves, write_job

import lrplan as lp

BY_HAND = """
    for step in range(100):
        optimizer.param_groups[0]["lr"] = step / 20 if step < 10 else 0.5 * (100 - step) / 90
        {}
        update()
"""


def rates(**options):
    return lp.read_log("rates.csv", **options).rates.tolist()


def test_a_rate_that_is_set_by_hand(trace):
    found = trace(write_job(BY_HAND.format("")), "--out", "rates.csv")
    assert rates() == moves()
    assert (found["schedule"], found["rows"]) == ("linear(0.5, warmup=10, total=100)", 100)


def test_a_departure_from_the_plan_is_told_while_the_job_runs(trace, monkeypatch):
    from lrplan.cli import _trace

    monkeypatch.setattr(_trace, "_warn", Path("told").write_text)
    wait = 'while step == 70 and not os.path.exists("told"): os.system("sleep 0.05")'
    job = write_job(BY_HAND.format(f'optimizer.param_groups[0]["lr"] /= 2\n        {wait}'))
    found = trace(job, "--plan", "linear(0.5, warmup=10, total=100)")
    assert "at step 1, with a rate of 0.025 where the plan has 0.05" in Path("told").read_text()
    assert found["plan"]["cause"] == "scaled"


def test_a_run_that_follows_its_plan(trace):
    assert trace(write_job(BY_HAND.format("")), "--plan", "linear(warmup=10, total=100)")["plan"][
        "same"
    ]


def test_each_optimizer_and_group_has_a_column(trace):
    body = """
        other = torch.optim.Adam([{"params": [torch.zeros(1)], "lr": lr} for lr in (1e-3, 2e-3)])
        for step in range(20):
            if step == 10:
                optimizer.add_param_group({"params": [torch.zeros(1)], "lr": 0.25})
            update(); other.step()
    """
    assert trace(write_job(body), "--out", "rates.csv")["peak"] == 0.5
    assert rates() == [0.5] * 20
    assert rates(rate="lr/pg1") == [0.25] * 10
    assert rates(rate="lr/opt1/pg1") == [2e-3] * 20


def test_the_main_group_under_layer_decay_is_the_highest(trace):
    body = """
        groups = [{"params": [torch.zeros(1)], "lr_scale": scale} for scale in (0.25, 1, 0.5)]
        optimizer = torch.optim.SGD(groups)
        for step in range(20):
            for group in optimizer.param_groups:
                group["lr"] = min(step / 10, 1) * group["lr_scale"]
            update()
    """
    assert trace(write_job(body))["peak"] == 1


def test_an_optimizer_that_calls_its_base_class_counts_once(trace):
    body = """
        class Mine(torch.optim.SGD):
            def step(self):
                super().step()
        optimizer = Mine([weight], lr=0.5)
        for step in range(10): update()
    """
    assert trace(write_job(body))["rows"] == 10


def test_tensor_rates_are_read_a_hundred_at_a_time(trace):
    body = """
        optimizer = torch.optim.SGD([weight], lr=torch.tensor(0.5, dtype=float))
        scheduler = LinearLR(optimizer, 1, 0, 250)
        for step in range(250):
            update(); scheduler.step()
            assert len(open("rates.csv").readlines()) == 1 + (step + 1) // 100 * 100
    """
    trace(write_job(body), "--out", "rates.csv")
    assert rates() == moves()


def test_updates_that_a_scaler_skips(trace):
    body = """
        weight.data = weight.data.float()
        scaler, scheduler = torch.amp.GradScaler("cpu"), LinearLR(optimizer, 1, 0, 40)
        for step in range(40):
            scaler.scale(weight.sum() * (math.inf if step in (0, 7) else 1)).backward()
            scaler.step(optimizer); scaler.update(); optimizer.zero_grad(); scheduler.step()
    """
    found = trace(write_job(body), "--out", "rates.csv")
    assert lp.read_log("rates.csv").steps.tolist() == [n for n in range(40) if n not in (0, 7)]
    assert found["schedule"] == "linear(0.5, total=40)"


def test_a_compiled_step_is_not_compiled_again(trace):
    body = """
        graphs = []
        optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.5))
        scheduler = LinearLR(optimizer, 1, 0, 20)
        step = torch.compile(lambda: optimizer.step(), backend=lambda g, _: graphs.append(g) or g)
        for n in range(20):
            weight.sum().backward(); step(); scheduler.step()
            moves.append(len(graphs))
    """
    assert trace(write_job(body))["schedule"] == "linear(0.5, total=20)"
    assert moves()[2] == moves()[-1] > 0


def test_rows_before_a_kill_are_read_and_a_resume_adds_to_them(trace):
    body = """
        optimizer = torch.optim.Adam([weight], lr=0.5)
        scheduler, start = LinearLR(optimizer, 1, 0, 100), 0
        if os.path.exists("saved.pt"):
            start, *states = torch.load("saved.pt")
            optimizer.load_state_dict(states[0]); scheduler.load_state_dict(states[1])
        for step in range(start, 100):
            if step == 40:
                torch.save([step, optimizer.state_dict(), scheduler.state_dict()], "saved.pt")
            if step == 55 and not start:
                os.kill(os.getpid(), 9)
            update(); scheduler.step()
    """
    assert trace(write_job(body), "--out", "rates.csv", status=128 + 9)["rows"] == 55
    assert trace("job.py", "--out", "rates.csv")["schedule"] == "linear(0.5, total=100)"
    assert lp.read_log("rates.csv").resumes == (40,)


def test_a_fault_in_tracing_does_not_end_the_job(trace):
    limit = 'if step == 30: r = __import__("resource"); r.setrlimit(r.RLIMIT_FSIZE, (0, -1))'
    body = BY_HAND.format(limit) + "    r.setrlimit(r.RLIMIT_FSIZE, (-1, -1))"
    found = trace(write_job(body))
    assert (len(moves()), found["rows"]) == (100, 30)
    assert "The recording stopped early" in found["notes"][0]


def test_another_file_is_not_written_over(trace):
    Path("metrics.csv").write_text("step,lr,loss\n1,0.1,2\n")
    assert "holds something else" in trace(write_job("update()"), "--out", "metrics.csv", status=2)
    assert not Path("moves.json").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ("--preview", "--out", "x"),
        ("--at", "3"),
        ("--plan", "cosine("),
        ("--wait", "0"),
        ("--online",),
        ("--preview", "--wait", "-1"),
        ("--preview", "--wait", "nan"),
        ("--preview", "--writable", "job.py"),
    ],
)
def test_bad_flags_are_refused_before_the_job_starts(flags, trace):
    assert trace(write_job("update()"), *flags, status=2).count("\n") == 1
    assert not Path("moves.json").exists()
