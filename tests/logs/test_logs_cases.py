"""Small logs that each have one trait of real ones, and more of the same kinds."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from cases import each
from pytest import approx

import lrplan as lp
from lrplan.cli import main

CASES = Path(__file__).parents[1] / "data/cases"
COSINE = lp.cosine(2e-5, warmup=100, total=1000)


@each([json.loads(line) for line in (CASES / "logs.jsonl").read_text("utf-8").splitlines()])
def test_a_case(case, capsys, tmp_path):
    for name, text in case.get("files", {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    source = (tmp_path if "files" in case else CASES) / case["source"]
    status = main([case["command"], *case.get("before", []), str(source), "--json"])
    out, err = capsys.readouterr()
    if case.get("may_refuse"):
        assert (status, "Found no learning rate" in err) == (2, True)
        return
    expected = dict(case["expect"])
    assert expected.pop("mentions", "") in out
    assert {key: json.loads(out)[key] for key in expected} == expected


@pytest.fixture
def log(tmp_path):
    def write(lines):
        (tmp_path / "log").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return tmp_path / "log"

    return write


def rows(schedule, steps, digits=".17g"):
    return [f"step {n} | lr {schedule(n):{digits}} | loss 2.5" for n in steps]


def console(every, bar, first_step=False, ranks=1, steps=range(1, 1001)):
    """Print as the Trainer does, with 480 steps in an epoch."""
    for n in steps:
        if n % every and not (first_step and n == 1):
            continue
        row = {"loss": 9 - n / 200, "learning_rate": COSINE(n - 1), "epoch": round(n / 480, 2)}
        shown = " 9%|#  | {}/1000 [00:01<00:09, 5.0it/s]".format
        yield from [shown(n - n % 7)] if bar == "lagging" else [shown(n)] if bar == "exact" else []
        yield from [str(row)] * ranks
        yield from (
            [shown(n), "100%|###| 12/12 [00:01<00:00]"] if bar in ("lagging", "exact") else []
        )
    yield from [" 0%| | 0/1000 [00:00<?]", "100%|#| 1000/1000 [00:09<00:00]"] * (bar == "apart")


@pytest.mark.parametrize("bar", ["exact", "lagging", "apart", None])
@pytest.mark.parametrize("every", [1, 10, 50])
@pytest.mark.parametrize("more", [{}, {"first_step": True}, {"ranks": 2}], ids=str)
def test_the_trainers_console(log, bar, every, more):
    found = lp.identify(log(console(every, bar, **more)))
    assert (found.schedule, found.unit, found.offset) == (COSINE, "step", -1)


def test_a_resumed_console_is_placed_by_its_bar(log):
    path = log(console(2, "lagging", steps=range(701, 901)))
    assert lp.read_log(path).steps.tolist() == list(range(702, 901, 2))


def test_fractions_of_epochs_alone_need_the_steps_of_an_epoch(log):
    path = log(console(10, None))
    with pytest.raises(lp.ScheduleError, match="steps_per_epoch="):
        lp.diff(COSINE, path)
    assert lp.diff(COSINE.over(lp.Run(steps_per_epoch=480)), path).same


@pytest.mark.parametrize("digits", [".6f", ".1e", ".2g"])
@pytest.mark.parametrize("family", ["linear", "cosine"])
def test_few_digits(log, family, digits):
    plan = getattr(lp, family)(2e-5, total=5000)
    path = log(rows(plan, range(0, 5000, 20), digits))
    assert lp.identify(path).schedule == plan
    assert lp.diff(plan, path).same
    assert not lp.diff(1.15 * plan, path).same


def test_final_zeros_show_how_exact_a_rate_is(log):
    plan = lp.constant(2.04e-5, total=50)
    assert lp.diff(plan, log(rows(plan, range(50), ".6f"))).same
    assert not lp.diff(plan, log(rows(lp.constant(2e-5), range(50), ".8f"))).same


def test_a_rate_held_in_float16(log):
    plan = lp.cosine(3e-4, warmup=100, total=1000)
    path = log(rows(lambda n: float(np.float16(plan(n))), range(0, 1000, 10)))
    assert lp.identify(path).schedule == plan


def test_halved_rates_are_not_taken_for_a_short_type(log):
    path = log(rows(lp.step(1, every=10, factor=0.5), range(100)))
    assert not lp.diff(lp.step(1.002, every=10, factor=0.5), path).same


def test_skips_throughout_a_run(log):
    skipped = [3, 4, 5, 6, 250, 251, 700]
    path = log(rows(lambda n: COSINE(n - 1 - sum(n > s for s in skipped)), range(10, 1001, 10)))
    assert lp.identify(path).schedule == COSINE
    difference = lp.diff(COSINE, path)
    assert (difference.cause, difference.factor) == ("skipped", 7)


def test_megatron_counts_the_skips_since_its_last_row(log):
    row = "iteration {}/ 1000 | learning rate: {:.6E} | number of skipped iterations: {} |".format
    path = log(
        row(n, COSINE(n - 4 - (n > 500)), {10: 4, 510: 1}.get(n, 0)) for n in range(10, 1001, 10)
    )
    assert lp.identify(path).schedule == COSINE
    assert lp.diff(COSINE, path).same


def test_another_warm_up_is_not_blamed_on_skips(log):
    path = log(rows(lp.cosine(2e-5, warmup=110, total=1000), range(0, 1000, 10)))
    assert lp.diff(COSINE, path).cause == "other"


@pytest.mark.parametrize(
    "plan",
    [
        lp.cosine(0.1, total=12 * 137).staircase(137),
        lp.polynomial(0.01, power=0.9, total=20 * 75).staircase(75),
        lp.dialect("deepspeed.WarmupDecayLR", total_num_steps=1500, warmup_num_steps=200),
        lp.dialect("deepspeed.WarmupCosineLR", lr=1e-3, total_num_steps=1500, warmup_num_steps=200),
        lp.dialect("torch.CosineAnnealingLR", lr=0.1, T_max=400).over(1500),
        lp.chain(lp.ramp(1e-5, 1e-3, over=200, shape="exponential"), lp.cosine(1e-3, total=1300)),
        lp.cosine(1e-3, warmup=50, total=3000).cooldown(at=1200, over=300, shape="1-sqrt"),
        lp.cosine(1e-3, warmup=50, total=1000).extend(at=430, total=1500),
    ],
    ids=str,
)
def test_other_shapes_and_edits(log, plan):
    found = lp.identify(log(rows(plan, range(0, plan.total, 10))))
    assert found.schedule(np.arange(plan.total)) == approx(plan.values(), abs=1e-6 * plan.peak)


def test_drops_fall_at_the_ends_of_epochs(log):
    plan = lp.multistep(0.02, at=["8 epochs", "11 epochs"], total="12 epochs")
    placed = plan.over(lp.Run(steps_per_epoch=733))
    row = "Epoch [{}][{}/733] lr: {:.3e}".format
    steps = [(e, n) for e in range(12) for n in range(50, 733, 50)]
    path = log(["max_epochs=12", *(row(e + 1, n, placed(733 * e + n - 1)) for e, n in steps)])
    assert lp.identify(path).schedule.values().tolist() == placed.values().tolist()
    assert lp.diff(plan, path).same


@pytest.mark.parametrize("where", [0, 50, 100])
@pytest.mark.parametrize(
    "noise",
    [
        "Best so far: step 500 | lr 0.5 | loss 1.5",
        "config = dict(step=0, lr=0.5)",
        "name,step,lr\nhead,3,0.5\nbody,4,0.25\nstem,5,0.125",
    ],
)
def test_lines_of_another_pattern_are_no_rows(log, noise, where):
    lines = rows(COSINE, range(10, 1001, 10))
    read = lp.read_log(log([*lines[:where], noise, *lines[where:]]))
    assert (read.rows, read.runs, read.resumes) == (100, 1, ())
    assert read.rates.tolist() == COSINE(read.steps).tolist()


def test_a_row_with_one_more_field_is_kept(log):
    lines = rows(COSINE, range(10, 1001, 10))
    lines[40] += " | mfu 0.4"
    assert lp.read_log(log(lines)).rows == 100


def test_groups_on_lines_that_differ_only_in_a_digit(log):
    path = log(f"step {n} lr_{group} {0.5 / (1 + group):.3f}" for n in range(9) for group in (0, 1))
    assert set(lp.read_log(path).rates) == {0.5}
    assert set(lp.read_log(path, rate="lr_1").rates) == {0.25}


def test_ranks_that_print_out_of_order_are_one_run(log):
    jitter = random.Random(0).random
    steps = sorted([n for n in range(100) for _ in range(4)], key=lambda n: n + 3 * jitter())
    read = lp.read_log(log(rows(COSINE, steps)))
    assert (read.steps.tolist(), read.runs, read.resumes) == (list(range(100)), 1, ())


@pytest.mark.parametrize("steps", [[n // 50 for n in range(1000)], [n % 3 for n in range(30)]])
def test_no_verdict_on_what_is_left_of_a_log(log, steps):
    lines = [f"step {n} lr {math.sin(i) ** 2 + 1}" for i, n in enumerate(steps)]
    for judge in (lp.identify, lambda path: lp.diff(COSINE, path)):
        with pytest.raises(lp.ScheduleError, match="a column that counts on"):
            judge(log(lines))


def test_musgd_runs_every_other_group_at_three_times_the_rate(log):
    lines = [f"{n},{0.03 / n},{0.01 / n},{0.03 / n},{0.01 / n}" for n in range(1, 9)]
    assert lp.read_log(log(["epoch,lr/pg0,lr/pg1,lr/pg2,lr/pg3", *lines])).rates[0] == 0.01


@pytest.mark.parametrize("comment", ["// saved by hand", "# saved", "/* a\nb */"])
def test_a_comment_above_a_trainer_state_that_ended_early(log, comment):
    history = [{"step": n, "learning_rate": 1 - n / 40} for n in range(1, 7)]
    state = {"log_history": [*history, {"step": 6, "train_runtime": 1.0}], "max_steps": 40}
    read = lp.read_log(log([comment, json.dumps(state, indent=2)]))
    assert (read.rows, read.total) == (6, 40)
    assert "ended before its plan of 40 steps" in read.notes[0]
