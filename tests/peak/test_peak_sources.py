"""`best_peak` and `fit` find the same runs however they were kept."""

import json
import math
import os
import subprocess
import sys

import pytest

import lrplan as lp
from lrplan.forecast import best_peak, fit

RATES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
RESULTS = [{"lr": lr, "loss": 2 + 0.02 * math.log(lr / 1e-3) ** 2} for lr in RATES]


def lines(template, rows):
    return "".join(template.format(**row) + "\n" for row in rows)


def log_rows(lr, loss):
    s = lp.cosine(lr, warmup=50, total=1000)
    return [{"n": n, "lr": s(n), "loss": loss + 3 / n**0.5} for n in range(10, 1000, 10)]


TABLES = {
    "fenced.json": f"```json\n{json.dumps(RESULTS, indent=1)}\n```\n",
    "fenced.md": f"# Results\n\n```json\n{json.dumps(RESULTS)}\n```\n",
    "fenced.csv": f"```csv\nlr,loss\n{lines('{lr},{loss}', RESULTS)}```\n",
    "nested.json": json.dumps({"project": "a", "runs": RESULTS}),
    "table.md": "| lr | loss |\n|---|--:|\n" + lines("| {lr} | {loss} |", RESULTS),
    "table.txt": "lr  loss\n" + lines("{lr}  {loss}", RESULTS),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_people_paste_it(tmp_path, name):
    (tmp_path / name).write_text(TABLES[name])
    advice = best_peak(tmp_path / name)
    assert [(run.lr, run.loss) for run in advice.runs] == [(r["lr"], r["loss"]) for r in RESULTS]
    assert not advice.notes


def test_a_table_that_holds_the_logs_of_several_runs(tmp_path):
    logs = (lines(f"r{n},{{n}},{{lr}},{{loss}}", log_rows(**r)) for n, r in enumerate(RESULTS))
    (tmp_path / "all.csv").write_text("run,step,lr,loss\n" + "".join(logs))
    advice = best_peak(tmp_path / "all.csv")
    assert tuple(run.lr for run in advice.runs) == RATES
    assert advice.peak == 1e-3


@pytest.mark.parametrize("counter", ["step", "epoch"])
def test_a_validation_loss_under_another_counter_is_no_divergence(tmp_path, counter):
    for number, result in enumerate(RESULTS):
        text = ""
        for row in log_rows(**result):
            text += lines("iter {n}: loss {loss:.4f}, lr {lr:.3e}", [row])
            if row["n"] % 240 == 0:
                text += lines(counter + " {n}: train loss {loss:.4f}, val loss {loss:.4f}", [row])
        (tmp_path / f"{number}.log").write_text(text)
    advice = best_peak(tmp_path)
    assert advice.peak == 1e-3
    assert {run.status for run in advice.runs} == {"finished"}
    with pytest.raises(lp.ScheduleError, match="No row has both 'val loss' and 'iter'"):
        best_peak(tmp_path, loss="val loss")


def test_runs_are_named_as_their_tracker_names_them():
    optuna = [{"number": n, **row} for n, row in enumerate(RESULTS)]
    assert best_peak(optuna).best_run == "trial 2"
    mlflow = [{"run_id": f"a{n}", "tags.mlflow.runName": f"owl-{n}"} for n in range(5)]
    assert best_peak([a | b for a, b in zip(mlflow, RESULTS, strict=True)]).best_run == "owl-2"


def test_the_note_on_the_kind_names_the_clearest_setting():
    advice = best_peak([{"init_lora_weights": True, "peft_type": "LORA"} | r for r in RESULTS])
    assert "The kind of run was read from the setting 'peft_type'." in advice.notes


GRID = """
import math, mlflow, wandb, lrplan as lp
from mlflow.entities import Metric
from torch.utils.tensorboard import SummaryWriter

for wd, best in ((0.0, 1e-4), (0.1, 1e-3)):
    for lr in (1e-4, 1e-3, 1e-2):
        name = f"lr{lr}_wd{wd}"
        loss = 2 - wd + 0.02 * math.log(lr / best) ** 2
        rates = lp.cosine(lr, warmup=5, total=40).values().tolist()
        rows = [{"lr": rate, "loss": loss + 1 / (n + 1)} for n, rate in enumerate(rates)]
        points = [Metric(*cell, 17 * 10**11, n) for n in range(40) for cell in rows[n].items()]
        for uri in ("files/mlruns", "sqlite:///mlflow.db"):
            mlflow.set_tracking_uri(uri)
            mlflow.set_experiment("e")
            with mlflow.start_run() as run:
                mlflow.log_params({"lr": lr, "wd": wd})
                mlflow.MlflowClient().log_batch(run.info.run_id, points)
        with wandb.init(dir="wb", mode="offline", config={"lr": lr, "wd": wd}) as run:
            for row in rows:
                run.log(row)
        with SummaryWriter(f"tb/runs/{name}") as writer:
            for point in points:
                writer.add_scalar(point.key, point.value, point.step)
"""


def test_a_grid_in_one_tracker_is_not_pooled(tmp_path):
    (tmp_path / "wb").mkdir()
    offline = {"WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true", "HOME": str(tmp_path)}
    env = os.environ | offline | {"MLFLOW_ALLOW_FILE_STORE": "true"}
    subprocess.run([sys.executable, "-c", GRID], cwd=tmp_path, env=env, check=True)
    for place in ("files", "mlflow.db", "wb", "tb"):
        advice = best_peak(tmp_path / place)
        assert "The answer is for wd=0.1." in advice.notes[0], place
        assert [run.status for run in advice.runs].count("left out") == 3
        assert advice.low < 1e-3 < advice.high


def test_optimizers_in_one_tracker_are_not_taken_for_seeds(tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    import mlflow

    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    for optimizer, best in (("adam", 1e-3), ("lion", 1e-4)):
        for lr in (1e-5, 1e-4, 1e-3, 1e-2):
            loss = 2 + 0.01 * math.log(lr / best) ** 2
            points = [
                (key, value, 0, n) for n in range(9) for key, value in (("lr", lr), ("loss", loss))
            ]
            settings = {"optimizer": optimizer, "output_dir": f"out/{optimizer}{lr}"}
            client.log_batch(
                client.create_run("0").info.run_id,
                [mlflow.entities.Metric(*point) for point in points],
                [mlflow.entities.Param(*pair) for pair in settings.items()],
            )
    with pytest.raises(lp.ScheduleError, match="optimizer"):
        best_peak(tmp_path / "mlflow.db")
    assert best_peak(tmp_path / "mlflow.db", select={"optimizer": "lion"}).peak == 1e-4


def test_fit_takes_a_parent_folder(tmp_path):
    plans = (lp.cosine(1e-3, warmup=50, total=1000), lp.linear(1e-3, warmup=50, total=1000))
    for number, s in enumerate(plans):
        rows = [
            {"n": n, "lr": s(n), "loss": 2 + 3 / n**0.5 + 50 * s(n)} for n in range(10, 1000, 10)
        ]
        (tmp_path / f"{number}").mkdir()
        text = "step,lr,loss\n" + lines("{n},{lr},{loss}", rows)
        (tmp_path / f"{number}" / "metrics.csv").write_text(text)
    expected = fit(sorted(tmp_path.glob("*/metrics.csv"))).to_json()
    assert fit(tmp_path).to_json() == fit([str(tmp_path)]).to_json() == expected


def test_logs_whose_counter_the_user_names_are_not_tables(tmp_path):
    for number, result in enumerate(RESULTS):
        text = "tick,lr,loss\n" + lines("{n},{lr},{loss}", log_rows(**result))
        (tmp_path / f"{number}.csv").write_text(text)
    advice = best_peak(sorted(tmp_path.iterdir()), step="tick")
    assert tuple(run.lr for run in advice.runs) == RATES


@pytest.mark.parametrize("step", [0, 10, 300])
def test_runs_that_were_evaluated_only_early_have_not_diverged(tmp_path, step):
    for number, result in enumerate(RESULTS):
        text = f"step,lr,loss,val_loss\n{step},,,9\n"
        (tmp_path / f"{number}.csv").write_text(
            text + lines("{n},{lr},{loss},", log_rows(**result))
        )
    advice = best_peak(tmp_path)
    assert advice.peak == 1e-3
    assert {run.status for run in advice.runs} == {"finished"}
