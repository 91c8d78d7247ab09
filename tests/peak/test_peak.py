"""`best_peak` and `lrplan peak`, on runs whose best rate is known."""

import json
import math

import numpy as np
import pytest

import lrplan as lp
from lrplan.cli import main
from lrplan.forecast import best_peak
from lrplan.peak._scaling import published_rules

BEST, RATES = 3e-3, (5e-4, 1e-3, 2e-3, 4e-3, 8e-3)


def final(lr, best=BEST):
    return 3 * (1 + 0.008 * math.log(lr / best) ** 2)


def rows(rates=RATES, best=BEST, **more):
    return [{"lr": lr, "loss": final(lr, best), **more} for lr in rates]


def write_log(path, lr, until=1000, total=1000, lift=0.0):
    """A high rate keeps the loss up until it has decayed, as in real runs."""
    s, steps = lp.cosine(lr, warmup=50, total=total), np.arange(10, until + 1, 10)
    losses = (
        final(lr) * np.exp(0.026 * np.sqrt(s(steps) / 1e-3) + (total - steps) / total / 4) + lift
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{n},{s(n):.6g},{loss:.5f}\n" for n, loss in zip(steps, losses, strict=True))
    path.write_text("step,lr,loss\n" + "".join(lines))
    return path


def test_a_sweep_that_brackets_its_best_rate():
    advice = best_peak(rows())
    assert advice.peak == pytest.approx(BEST, rel=0.1)
    assert BEST / 2 < advice.low < BEST < advice.high < 2 * BEST
    assert (advice.bracketed, advice.next, advice.batch_size, advice.notes) == (
        True,
        None,
        None,
        (),
    )


@pytest.mark.parametrize(("rates", "side"), [((2e-4, 4e-4, 8e-4), 1), ((1e-2, 2e-2, 4e-2), -1)])
def test_an_open_sweep_says_what_to_try_next(rates, side):
    advice, edge = best_peak(rows(rates)), rates[-1 if side > 0 else 0]
    assert not advice.bracketed
    assert side * math.log(advice.next / edge) > 0.65
    assert advice.low < BEST < advice.high


@pytest.mark.parametrize("loss", [math.nan, math.inf, 7.5, "NaN"])
def test_a_run_that_diverged_is_evidence(loss):
    advice = best_peak([*rows(RATES[:2]), {"lr": 2e-3, "loss": loss}])
    assert (advice.peak, advice.bracketed, advice.runs[2].status) == (1e-3, True, "diverged")
    assert advice.high < 2e-3


def test_every_run_diverged():
    advice = best_peak([{"lr": lr, "loss": math.nan} for lr in RATES])
    assert advice.next < RATES[0] >= advice.high
    assert not advice.bracketed


def test_sweeps_of_small_runs_give_the_rate_and_batch_of_a_large_one():
    def best_rate(params, tokens):
        return BEST * (params / 1e8) ** -0.6 * (tokens / 2e9) ** 0.2

    runs = []
    for params, tokens in [(5e7, 1e9), (5e7, 4e9), (1e8, 2e9), (1e8, 8e9), (2e8, 4e9), (2e8, 16e9)]:
        for size in (32, 128, 512):
            miss = 1 + 0.004 * math.log(size / (128 * (tokens / 4e9) ** 0.5)) ** 2
            sweep = rows(
                best=best_rate(params, tokens),
                params=params,
                tokens=tokens,
                batch_size=size,
                seq_len=2048,
            )
            runs += [run | {"loss": run["loss"] * miss} for run in sweep]
    advice = best_peak(runs, params="1B", tokens=64e9)
    assert advice.low < best_rate(1e9, 64e9) < advice.high
    assert advice.peak == pytest.approx(best_rate(1e9, 64e9), rel=0.25)
    assert 384 <= advice.batch_size <= 640
    assert best_peak(runs, params="1B", tokens=64e9, batch_size=100).batch_size == 100
    assert "for the largest" in best_peak(runs).notes[0]


def test_with_no_runs_it_is_a_wide_prior_beside_the_published_rules():
    advice = best_peak(params=1e9, tokens=2e10)
    assert advice.high / advice.low > 10
    assert advice.low < 3e-4 * 1.5 < advice.peak < advice.high
    assert "Step Law gives 1e-3" in advice.notes[-1]


@pytest.mark.parametrize(("params", "published"), [(7e9, 4.2e-4), (67e9, 3.2e-4)])
def test_deepseeks_rule_gives_the_rates_of_its_authors_models(params, published):
    assert published_rules(params, 2e12)["DeepSeek LLM"][0] == pytest.approx(published, rel=0.02)


def test_runs_that_differ_in_something_else_are_not_pooled():
    two = rows(optimizer="adamw") + rows(best=5e-4, optimizer="lion")
    with pytest.raises(
        lp.ScheduleError, match=r"differ in 'optimizer'.* select={'optimizer': 'adamw'}"
    ):
        best_peak(two)
    assert best_peak(two, select={"optimizer": "adamw"}).peak == best_peak(rows()).peak
    worse = [run | {"loss": run["loss"] + 0.1} for run in rows(best=5e-4, weight_decay=0)]
    advice = best_peak(worse + rows(weight_decay=0.1))
    assert advice.peak == best_peak(rows()).peak
    assert "weight_decay=0.1" in advice.notes[0]
    assert not best_peak(rows(seed=0) + rows(seed=1)).notes


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_table_as_a_tracker_exports_it(delimiter, tmp_path):
    table = [
        [
            "Name",
            "State",
            "Runtime",
            "learning_rate",
            "train/learning_rate",
            "train/loss",
            "eval/loss",
            "_step",
        ]
    ]
    table += [
        [f"run-{i}", "finished", 60 + i, lr, 0, 2.9, final(lr), 999] for i, lr in enumerate(RATES)
    ]
    table += [
        ["late", "running", 5, 1e-4, 1e-4, 5, 5, 20],
        ["blown", "crashed", 9, 0.1, 0.1, "NaN", "NaN", 31],
    ]
    text = "\r\n".join(delimiter.join(f'"{cell}"' for cell in row) for row in table)
    (path := tmp_path / "export.csv").write_text(
        "\ufeff" + text.replace(".", "," if delimiter == ";" else ".")
    )
    advice = best_peak(path)
    assert advice.peak == pytest.approx(best_peak(rows()).peak, rel=0.01)
    assert [run.status for run in advice.runs] == ["finished"] * 5 + ["diverged"]


def test_a_spreadsheets_total_and_blanks_are_no_runs(tmp_path):
    lines = [f"run,{run['lr']},{run['loss']}" for run in rows()]
    (path := tmp_path / "a.csv").write_text(
        "\n".join(["name,lr,loss", *lines, "late,3e-3,n/a", "Total,0.02,15"])
    )
    advice = best_peak(path)
    assert (advice.peak, len(advice.runs)) == (best_peak(rows()).peak, 5)


def test_a_data_frame_and_json(tmp_path):
    import pandas as pd

    (path := tmp_path / "runs.json").write_text(
        json.dumps([{"config": {"lr": r["lr"]}, "summary": {"loss": r["loss"]}} for r in rows()])
    )
    assert best_peak(path).peak == best_peak(pd.DataFrame(rows())).peak == best_peak(rows()).peak


@pytest.mark.parametrize(
    "layout", ["lr={}/metrics.csv", "lr={}/train.csv", "{}.csv", "{}/v0/log.txt"]
)
def test_a_sweeps_parent_folder_and_its_logs(layout, tmp_path):
    paths = [write_log(tmp_path / layout.format(lr), lr) for lr in RATES]
    blown = write_log(tmp_path / layout.format(0.1), 0.1, until=100)
    blown.write_text(blown.read_text() + "110,0.099,nan\n120,0.098,nan\n")
    advice = best_peak(tmp_path)
    assert advice.peak == pytest.approx(BEST, rel=0.15)
    assert sorted((run.lr, run.status) for run in advice.runs)[-2:] == [
        (8e-3, "finished"),
        (0.1, "diverged"),
    ]
    assert (
        best_peak([*paths, blown]).peak
        == best_peak(map(lp.read_log, [*paths, blown])).peak
        == advice.peak
    )


def test_a_run_that_was_cut_off_when_it_blew_up_is_evidence(tmp_path):
    for lr in RATES[:3]:
        write_log(tmp_path / f"{lr}.csv", lr)
    blown = write_log(tmp_path / "blown.csv", 4e-3, until=200)
    blown.write_text(blown.read_text() + "210,3.73e-3,9.5\n")
    advice = best_peak(tmp_path)
    assert (advice.bracketed, advice.runs[-1].status) == (True, "diverged")


def test_the_noise_of_single_batches_is_no_divergence(tmp_path):
    noise = np.random.default_rng(0)
    for lr in RATES:
        log = lp.read_log(write_log(tmp_path / f"{lr}.csv", lr, until=300))
        losses = log.losses * noise.lognormal(0, 0.3, 30)
        lines = (
            f"{n},{rate},{loss}\n"
            for n, rate, loss in zip(log.steps, log.rates, losses, strict=True)
        )
        (tmp_path / f"{lr}.csv").write_text("step,lr,loss\n" + "".join(lines))
    advice = best_peak(tmp_path)
    assert "from row to row" in advice.notes[0]
    assert {run.status for run in advice.runs} <= {"running", "can stop"}


def test_run_folders_tell_their_settings(tmp_path):
    for lr in RATES:
        for decay, lift in ((0, 0.1), (0.1, 0)):
            log = write_log(tmp_path / f"{lr}-{lift}" / "metrics.csv", lr, lift=lift)
            config = {"lr": lr, "weight_decay": decay, "output_dir": str(log.parent), "seed": lr}
            log.with_name("args.json").write_text(json.dumps(config))
    assert "weight_decay=0.1" in best_peak(tmp_path).notes[0]


def test_logs_with_other_schedules_are_not_pooled(tmp_path):
    for lr in RATES:
        write_log(tmp_path / f"{lr}.csv", lr)
    s = lp.wsd(1e-3, warmup=50, total=1000)
    lines = (f"{n},{s(n):.6g},{2.9 + (1000 - n) / 1000}\n" for n in range(10, 1001, 10))
    (tmp_path / "other.csv").write_text("step,lr,loss\n" + "".join(lines))
    advice = best_peak(tmp_path)
    assert advice.peak == pytest.approx(BEST, rel=0.15)
    assert "schedule" in advice.notes[0]


def test_an_unfinished_sweep_says_which_runs_can_stop(tmp_path):
    rates = (1e-4, 2e-4, *RATES)
    for number, lr in enumerate(rates):
        write_log(tmp_path / f"{lr}.csv", lr, until=500 + 10 * number)
    advice = best_peak(tmp_path)
    assert advice.peak == pytest.approx(BEST, rel=0.15)
    assert [run.lr for run in advice.runs if run.status == "can stop"] == [1e-4, 2e-4, 5e-4, 1e-3]
    assert "50% done" in advice.notes[0]


@pytest.mark.parametrize(
    ("runs", "options", "words"),
    [
        ([], {}, "no runs"),
        (rows(), {"params": 1e9}, "do not state their params"),
        (rows(), {"tokens": 1e9, "steps": 9}, "twice"),
        ([{"lr": -1, "loss": 3}], {}, "row 1 has lr=-1"),
        ([{"lr": 1, "loss": "low"}], {}, "loss='low'"),
        ([{"lr": 1, "accuracy": 0.9}], {}, "no loss, only: 'lr', 'accuracy'"),
        ([{"lr": 1, "loss": None}], {}, "No run has a loss"),
        ([{"lr": lr, "loss": 3, "weight_decay": lr} for lr in RATES], {}, "also differ in"),
        (rows(), {"select": {"optimizer": "x"}}, "do not differ in"),
        ([3], {}, "no path"),
        ("absent.csv", {}, "absent.csv: Cannot read"),
    ],
)
def test_what_is_refused(runs, options, words):
    with pytest.raises(lp.ScheduleError, match=words):
        best_peak(runs, **options)


def test_the_command(tmp_path, capsys):
    (table := tmp_path / "runs.json").write_text(
        json.dumps(rows(group="a") + rows(group="b\x1b[2J"))
    )
    assert main(["peak", str(table)]) == 2
    assert "--select group=a" in capsys.readouterr().err
    assert main(["peak", str(table), "--select", "group=a", "--json"]) == 0
    keys = ["peak", "low", "high", "bracketed", "next", "batch_size", "runs", "notes"]
    assert list(json.loads(capsys.readouterr().out)) == [*keys, "kind", "best_run"]
    assert main(["peak", str(table), "--select", "group=a", "--plot", str(tmp_path / "a.svg")]) == 0
    assert "The sweep brackets its best rate." in capsys.readouterr().out
    assert "90% interval" in (tmp_path / "a.svg").read_text()
