import json
from pathlib import Path

import pytest

import lrplan as lp
from lrplan.cli import main
from lrplan.forecast import fit, multi_power

LOGS = sorted((Path(__file__).parent.parent.parent / "examples" / "logs").glob("*.csv"))
RUNS = ["--runs", *map(str, LOGS)]
WSD, CONSTANT = "wsd(0.01, warmup=100)", "constant(0.01, warmup=100)"
STATED = "wsd(0.01, warmup=100, total=1500)"


@pytest.fixture
def run(capsys):
    def run(*args, status=0):
        assert main(list(map(str, args))) == status
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return json.loads(out) if "--json" in args else out + err

    return run


@pytest.fixture
def with_wsd_log(run, tmp_path):
    """Design from the example logs, with the rows of the last one changed."""

    def design(change, stated="", status=0):
        path = tmp_path / "lr=0.01" / "wsd.csv"
        path.parent.mkdir(exist_ok=True)
        rows = [line.split(",") for line in LOGS[2].read_text().splitlines()]
        path.write_text("".join(",".join(row) + "\n" for row in change(rows)))
        flags = ["--steps", "3k", *["--json"] * (not status)]
        return run("design", *flags, *RUNS[:3], f"{path}{stated}", status=status)

    return design


def test_candidates_are_ranked_and_close_ones_are_called_a_tie(run):
    args = "forecast", CONSTANT, WSD, "wsd(0.01, warmup=100, decay=21%)", "--steps=3k", *RUNS
    first, second, last = run(*args, "--json")["forecasts"]
    assert lp.parse(last["schedule"]) == lp.parse(CONSTANT).over(3000)
    assert first["low"] < first["final"] < second["final"] < second["high"] < last["low"]
    assert [each["tied_with"] for each in (first, second, last)] == [[1], [0], []]
    assert last["final"] == pytest.approx(fit(LOGS).predict(CONSTANT, 2999).loss)
    text = run(*args)
    assert "1 cannot be told apart from 2.\n" in text
    assert f"3  {last['final']:.4f} ({last['low']:.4f} to {last['high']:.4f})  constant" in text
    assert "loss against step" in text


def test_a_design_can_be_shown_and_forecast_like_any_schedule(run):
    found = run("design", "--json", "--steps=3000", *RUNS)
    assert run("design", "--steps=3000", *RUNS).splitlines()[0] == found["schedule"]
    shown = run("show", "--json", found["schedule"])
    assert (shown["total"], shown["peak"], shown["warmup"]) == (3000, 0.01, 100)
    assert run("check", "--json", found["schedule"])["findings"] == []
    (again,) = run("forecast", "--json", found["schedule"], *RUNS)["forecasts"]
    assert all(again[key] == found[key] for key in ("final", "low", "high"))
    best, offered, *_ = found["forecasts"]
    assert (best["source"], best["tied_with"][0]) == ("the design", 1)
    assert found["schedule"] == offered["schedule"]
    assert found["schedule"].startswith("wsd(")


def test_the_length_of_a_design_can_be_in_tokens(run):
    facts = "--steps", "3.072M tokens", "--batch-size=16", "--seq-len=64"
    assert run("design", "--json", *facts, *RUNS)["total"] == 3000


@pytest.mark.parametrize("name", ["ensemble", "mpl"])
def test_a_saved_law_gives_the_same_forecast(run, tmp_path, name):
    path, args = tmp_path / "law.json", ("forecast", "--json", WSD, "--steps=3k")
    first = run(*args, "--law", name, "--save-law", path, *RUNS)
    assert first["law"] == name
    assert run(*args, "--law", path) == first
    run("design", "--steps=3k", "--law", path, "--plot", tmp_path / "a.svg")
    assert all(
        words in (tmp_path / "a.svg").read_text() for words in ("the design", "Learning rate")
    )


def test_doubts_are_notes(run):
    assert "lrplan peak" in run("forecast", "wsd(0.02, warmup=100)", "--steps=3k", *RUNS, status=2)
    args = "forecast", "wsd(0.01, warmup=900)", WSD, "--steps=30k", *RUNS
    far, warmup = run(*args, "--json")["notes"]
    assert far.startswith("The horizon of 30,000 steps")
    assert warmup.startswith("wsd(0.01, warmup=900).over(30000): The warm-up lasts 900 steps")
    assert "The horizon" in run(*args)


def test_a_stated_schedule_stands_in_for_missing_rates(with_wsd_log):
    whole = with_wsd_log(lambda rows: rows)
    assert with_wsd_log(lambda rows: [row[::2] for row in rows], f"={STATED}") == whole
    assert with_wsd_log(lambda rows: rows[:1] + rows[10:], f"={STATED}") == whole


def test_a_stated_schedule_is_checked_against_the_rates(with_wsd_log):
    error = with_wsd_log(lambda rows: rows, "=linear(0.01, warmup=100, total=1500)", status=2)
    assert "The log's rates leave the stated schedule at step 124" in error


def test_a_log_of_several_runs_says_how_to_give_another(with_wsd_log):
    note, _ = with_wsd_log(lambda rows: rows + rows[1:])["notes"]
    assert note.endswith("this is the last. For another, give its own file or subfolder.")


def test_rows_without_a_loss_are_passed_over(with_wsd_log):
    found = with_wsd_log(lambda rows: [[*r[:2], "" if i % 2 else r[2]] for i, r in enumerate(rows)])
    assert found["final"] == pytest.approx(with_wsd_log(lambda rows: rows)["final"], abs=0.02)


@pytest.mark.parametrize(
    ("change", "stated", "words"),
    [
        (lambda rows: rows[:1] + rows[10:], "", "not show the warm-up. State its schedule: LOG="),
        (lambda rows: rows[:40] + [[*r[:2], "nan"] for r in rows[40:]], "", "after step 974"),
        (lambda rows: rows[:-2] + [[*r[:2], "NaN"] for r in rows[-2:]], "", "diverged"),
        (lambda rows: rows[:40] + [[*r[:2], "inf"] for r in rows[40:]], "", "diverged"),
        (lambda rows: rows[:40] + [[*r[:2], "5.5"] for r in rows[40:]], "", "diverged"),
        (lambda rows: rows[:1] + rows[2:5], f"={STATED}", "Too little data"),
        (lambda rows: [row[:2] for row in rows], "", "has no loss"),
        (lambda rows: [row[::2] for row in rows], "", "LOG=SOURCE"),
        (lambda rows: [["epoch", "lr", "loss"], *rows[1:]], "", "counts epochs"),
        (lambda rows: rows, f"={WSD}", "give total="),
    ],
)
def test_a_log_that_cannot_be_used_is_refused_by_name(with_wsd_log, change, stated, words):
    message = with_wsd_log(change, stated, status=2)
    assert words in message
    assert "wsd.csv: " in message


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["design", *RUNS], "Pass --steps"),
        (["forecast", CONSTANT, *RUNS], "Pass --steps"),
        (["design", "--steps=3k"], "Pass --runs"),
        (["design", "--steps=150", *RUNS], "--steps 150 leaves no room"),
        (["forecast", "--steps=3k", *RUNS, WSD], "Put it before --runs"),
        (["design", "--steps=3k", "--law=mlp", *RUNS], "ensemble or mpl"),
        (["design", "--steps=3k", "--law", LOGS[0]], "not the JSON of an lrplan.law"),
        (["design", "--steps=3k", "--runs", "absent.csv"], "absent.csv: Cannot read"),
        (["design", "--steps=3k", "--save-law", "absent/law.json", *RUNS], "Cannot write"),
    ],
)
def test_bad_arguments_are_refused(run, args, words):
    assert words in run(*args, status=2)


def test_python_takes_logs_as_the_command_does():
    law = fit([LOGS[0], lp.read_log(LOGS[1]), (STATED, LOGS[2])])
    assert law.predict(STATED).loss == pytest.approx(fit(LOGS).predict(STATED).loss)
    assert law.predict(STATED).loss == pytest.approx(lp.read_log(LOGS[2]).losses[-1], abs=0.015)


def test_evaluations_between_the_logged_rates_are_all_used(run, tmp_path):
    for path in LOGS:
        log = lp.read_log(path)
        used = lp.identify(log).schedule
        rows = [{"step": n, "learning_rate": used(n - 1), "loss": 9} for n in range(10, 1501, 10)]
        rows += [
            {"step": n, "eval_loss": loss}
            for n, loss in zip(log.steps.tolist(), log.losses.tolist(), strict=True)
        ]
        state = {"log_history": sorted(rows, key=lambda row: row["step"]), "max_steps": 1500}
        (folder := tmp_path / path.stem / "checkpoint-1500").mkdir(parents=True)
        (folder / "trainer_state.json").write_text(json.dumps(state, indent=2))
    args = "forecast", WSD, "--steps=3k", "--json"
    found = run(*args, "--loss-column=eval_loss", "--runs", *sorted(tmp_path.iterdir()))
    assert found["forecasts"] == run(*args, *RUNS)["forecasts"]
    assert all("Read checkpoint-1500/trainer_state.json" in note for note in found["notes"])
    assert len(found["notes"]) == 3


def test_a_run_counts_once_however_often_it_is_given(run, tmp_path):
    earlier = tmp_path / "earlier.csv"
    earlier.write_text("".join(LOGS[0].read_text().splitlines(keepends=True)[:20]))
    args = "forecast", WSD, WSD, "--steps=3k", "--json", *RUNS
    found = run(*args, LOGS[1], earlier)
    assert found["forecasts"] == run(*args)["forecasts"]
    assert found["notes"] == [
        f"{LOGS[1]}: It is given twice, so it counts once.",
        f"{earlier}: {LOGS[0]} holds its rows, so it counts once.",
        f"{WSD}.over(3000): It is given twice, and ranked once.",
    ]


def test_unlike_candidates_and_runs_are_pointed_out(run, tmp_path):
    (other := tmp_path / "a.csv").write_text(LOGS[0].read_text().replace("loss", "train_loss"))
    notes = run("forecast", STATED, CONSTANT, "--steps=3k", "--json", "--runs", other, *LOGS[1:])
    for words in ("last 1,500 to 3,000 steps", "'train_loss' and 'loss'"):
        assert any(words in note for note in notes["notes"])


def test_candidates_of_any_kind_and_set_for_the_config_among_them(run, tmp_path):
    (config := tmp_path / "a.yaml").write_text(
        "lr_scheduler_type: cosine\nlearning_rate: 1\nwarmup_steps: 99"
    )
    (saved := tmp_path / "b.json").write_text(lp.parse(WSD).to_json())
    flags = "--set", "learning_rate=0.01", "--steps=3k", "--json"
    found = run("forecast", config, saved, CONSTANT, *flags, *RUNS)["forecasts"]
    assert [lp.parse(each["schedule"]).peak for each in found] == [0.01] * 3
    (epochs := tmp_path / "c.csv").write_text(LOGS[2].read_text().replace("step", "epoch"))
    assert "c.csv: The log counts epochs" in run("forecast", epochs, *RUNS, status=2)


def test_a_short_design_may_decay_briefly_and_has_a_round_peak():
    numbers = {"L0": 3, "A": 0.5, "alpha": 0.5, "B": 3000, "C": 2, "beta": 0.6, "gamma": 0.6}
    law = multi_power(**numbers, peak=2.99987654e-4, warmup=10, total=200)
    best = law.design(200)
    assert best.peak == 3e-4
    assert best(120) == 3e-4 > best(199)


def test_a_design_that_loses_to_a_wsd_gives_way_to_it(run, tmp_path):
    # In this law only the depth of the fall counts, and a design stops at 1% of the peak.
    numbers = {"L0": 3, "A": 1e-6, "alpha": 0.5, "B": 30, "C": 1e4, "beta": 2, "gamma": 0.6}
    law = multi_power(**numbers, peak=0.01, warmup=10, total=3000)
    (path := tmp_path / "law.json").write_text(law.to_json())
    found = run("design", "--steps=3k", "--law", path, "--json")
    (design,) = (each for each in found["forecasts"] if each["source"] == "the design")
    assert (found["schedule"][:4], found["final"] < design["final"]) == ("wsd(", True)


@pytest.mark.parametrize("command", [("forecast", WSD), ("design",)])
@pytest.mark.parametrize("layout", ["{}.csv", "{}/metrics.csv", "{}/logs/train.csv"])
def test_runs_may_be_a_sweeps_parent_folder(run, tmp_path, command, layout):
    for log in LOGS:
        (path := tmp_path / layout.format(log.stem)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(log.read_text())
    args = *command, "--steps=3k", "--json", "--law=mpl"
    assert run(*args, "--runs", tmp_path)["forecasts"] == run(*args, *RUNS)["forecasts"]


def test_a_saved_schedule_stands_in_for_missing_rates(with_wsd_log, tmp_path):
    whole = with_wsd_log(lambda rows: rows)
    (tmp_path / "lr=0.01" / "schedule.json").write_text(lp.parse(STATED).to_json())
    assert with_wsd_log(lambda rows: [row[::2] for row in rows]) == whole


def test_the_offered_schedule_has_one_colour_in_both_panels(run, tmp_path, monkeypatch):
    from matplotlib.figure import Figure

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    found = run("design", "--json", "--steps=3000", "--plot", tmp_path / "a.png", *RUNS)
    rates, losses = figures[0].axes
    colours = {line.get_label(): line.get_color() for line in losses.lines}
    assert rates.lines[0].get_color() == colours[found["schedule"]] != colours["the design"]
