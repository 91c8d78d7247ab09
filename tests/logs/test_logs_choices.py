"""Which rate and which counter are read, and whether the advice of each refusal works."""

import json
import sqlite3
from contextlib import closing

import pytest

import lrplan as lp
from lrplan.cli import main

PLAN = lp.cosine(1e-3, warmup=20, total=120)
STEPS = range(120)


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.mark.parametrize(
    ("actor", "critic"),
    [
        ("actor/lr", "critic/lr"),
        ("actor_lr", "critic_lr"),
        ("train/actor_lr", "train/critic_lr"),
        ("act_lr", "cri_lr"),
        ("policy_lr", "value_lr"),
    ],
)
@pytest.mark.parametrize("critics_rate", [1e-5, 0.1])
def test_an_actors_rate_is_preferred_to_its_critics(tmp_path, actor, critic, critics_rate):
    rows = [{"step": n, critic: critics_rate, actor: PLAN(n)} for n in STEPS]
    forms = [
        map(json.dumps, rows),
        [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)],
        [" - ".join(f"{key}:{value}" for key, value in row.items()) for row in rows],
    ]
    for lines in forms:
        log = write(tmp_path / "log", lines)
        assert lp.identify(log).schedule == PLAN
        assert set(lp.read_log(log, rate=critic).rates) == {critics_rate}


@pytest.mark.parametrize("rate", [None, "lr"])
def test_a_number_may_stand_before_its_name(tmp_path, rate):
    lines = [f"{n + 1} epoch, LR {PLAN(n):.6f}, LOSS 2.5, ACC 3.00%" for n in STEPS]
    log = lp.read_log(write(tmp_path / "log", lines), rate=rate)
    assert (log.unit, log.steps.tolist()) == ("epoch", list(range(1, 121)))


@pytest.mark.parametrize("plan", [PLAN, lp.cosine(0.1, total=120).staircase(6)], ids=str)
@pytest.mark.parametrize("line", ["Epoch: [{}][5/6]", "Epoch: [{}]  [5/6]", "epoch {} step 5/6"])
def test_one_row_an_epoch_is_placed_by_its_batch(tmp_path, plan, line):
    lines = [f"{line.format(epoch)}  lr: {plan(6 * epoch + 5):.6e}" for epoch in range(20)]
    log = lp.read_log(write(tmp_path / "log", lines))
    assert log.steps.tolist() == list(range(5, 120, 6))
    assert lp.identify(log).schedule(STEPS) == pytest.approx(plan(STEPS), rel=1e-6)


def test_a_rate_that_is_printed_as_zero_is_not_called_zero(tmp_path):
    found = lp.identify(write(tmp_path / "log", (f"step:{n} - actor/lr:0.000" for n in STEPS)))
    assert (found.schedule, "too few decimals" in found.notes[-1]) == (None, True)
    assert lp.identify(write(tmp_path / "log", (f"step {n} lr 0.0" for n in STEPS))).peak == 0


def test_an_empty_file_is_called_empty(tmp_path):
    with pytest.raises(lp.ScheduleError, match="The file is empty"):
        lp.read_log(write(tmp_path / "log.csv", []))


def mlflow_run(folder, peak, stage="active", step=lambda n: n):
    points = (f"{1700000000000 + n} {peak * (1 - n / 20)} {step(n)}" for n in range(20))
    write(folder / "metrics/lr", points)
    write(folder / "meta.yaml", [f"lifecycle_stage: {stage}"])


def test_mlflows_deleted_runs_are_read_only_when_named(tmp_path):
    mlflow_run(tmp_path / "mlruns/1/a", 0.1)
    mlflow_run(tmp_path / "mlruns/1/b", 0.2, "deleted")
    mlflow_run(tmp_path / "mlruns/.trash/2/c", 0.3)
    for folder in (".", "mlruns", "mlruns/1"):
        log = lp.read_log(tmp_path / folder)
        assert (log.runs, log.rates[0]) == (1, 0.1)
    assert lp.read_log(tmp_path / "mlruns/1/b").rates[0] == 0.2


def test_mlflows_values_without_a_step_keep_their_order(tmp_path):
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.executescript("""
            CREATE TABLE runs (run_uuid, name, lifecycle_stage, start_time);
            CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan,
                PRIMARY KEY (key, timestamp, step, run_uuid, value, is_nan));
            INSERT INTO runs VALUES ('a', 'a', 'active', 1), ('b', 'b', 'deleted', 2);
        """)
        for n in STEPS:  # Several values share a millisecond.
            points = [("lr", PLAN(n), "a"), ("loss", 200 - n, "a"), ("lr", n, "b")]
            for key, value, run in points:
                row = key, value, n // 4, run
                database.execute("INSERT INTO metrics VALUES (?, ?, ?, ?, 0, 0)", row)
    log = lp.read_log(tmp_path)
    assert (log.unit, log.losses.tolist()) == ("row", [200 - n for n in STEPS])
    assert lp.identify(log).schedule == PLAN


def table(header, cells):
    return [header, *(cells(n) for n in STEPS)]


def appended_runs():
    earlier = [f"{n},{peak}" for peak in (0.1, 0.2, 0.3) for n in STEPS]
    return ["step,lr", *(f"{n},{PLAN(n)}" for n in STEPS), *earlier]


REFUSALS = {
    "unknown rate": (table("step,eta", lambda n: f"{n},{PLAN(n)}"), "--rate-column eta"),
    "unknown step": (table("tick,lr", lambda n: f"{n},{PLAN(n)}"), "--step-column tick"),
    "unknown rate in text": ([f"step {n} eta {PLAN(n)}" for n in STEPS], "--rate-column eta"),
    "unknown step in text": ([f"tick {n} lr {PLAN(n)}" for n in STEPS], "--step-column tick"),
    "both unknown": (
        [f"tick={n} eta={PLAN(n)}" for n in STEPS],
        "--step-column tick --rate-column eta",
    ),
    "both unknown in JSON": (
        [json.dumps({"tick": n, "eta": PLAN(n)}) for n in STEPS],
        "--step-column tick --rate-column eta",
    ),
    "two rates": (
        table("step,gen_lr,disc_lr", lambda n: f"{n},{PLAN(n)},0.1"),
        "--rate-column gen_lr",
    ),
    "two steps": (
        table("step,train/step,lr", lambda n: f"{n},{2 * n},{PLAN(n)}"),
        "--step-column step",
    ),
    "no step": (table("loss,lr", lambda n: f"2.5,{PLAN(n)}"), "--step-column row"),
    "no step in text": ([f"loss 2.5 lr {PLAN(n)}" for n in STEPS], "--step-column row"),
    "no step in JSON": ([json.dumps({"lr": PLAN(n)}) for n in STEPS], "--step-column row"),
    "fractions": (table("step,lr", lambda n: f"{n / 7},{PLAN(n)}"), "--step-column row"),
    "repeats": (table("epoch,lr", lambda n: f"{n // 40},{PLAN(n)}"), "--step-column row"),
    "repeats in text": ([f"epoch {n // 40} lr {PLAN(n)}" for n in STEPS], "--step-column row"),
    "repeats beside a counter": (
        [f"epoch {n // 40} tick {n} lr {PLAN(n)}" for n in STEPS],
        "--step-column tick",
    ),
    "epochs or runs": (table("step,lr", lambda n: f"{n % 3},{PLAN(n)}"), "--step-column row"),
    "runs": (appended_runs(), "--select 1"),
}


@pytest.mark.parametrize(
    ("name", "command"),
    [(name, ["identify"]) for name in REFUSALS]
    + [(name, ["diff", str(PLAN)]) for name in REFUSALS],
)
def test_the_advice_of_a_refusal_works(name, command, tmp_path, capsys):
    lines, advice = REFUSALS[name]
    words = [*command, str(write(tmp_path / "train.log", lines)), "--json"]
    assert main(words) == 2
    said = " ".join(capsys.readouterr().err.split())
    assert all(word in said for word in advice.split() if word.startswith("--") or word == "row")
    assert main([*words, *advice.split()]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found.get("same") or found["schedule"] == str(PLAN)
