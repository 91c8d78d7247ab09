"""What every format shares: columns, runs, resumes, folders and limits."""

import io
import json
import math
import sys

import numpy as np
import pytest

import lrplan as lp
from lrplan.cli import main
from lrplan.configs._tree import UnrecognisedError
from lrplan.logs import _stream, _table, is_log


@pytest.fixture
def read(tmp_path):
    def run(text, name="log.csv", **options):
        (tmp_path / name).write_text(text)
        return lp.read_log(tmp_path / name, **options)

    return run


def test_real_logs_are_read_as_labelled(corpus):
    """The labels are model-labelled."""
    entries = [json.loads(line) for line in (corpus / "manifest.jsonl").read_text().splitlines()]
    assert sum(entry["file"].startswith("logs/") for entry in entries) == 19
    for entry in entries:
        path, label = corpus / entry["file"], entry["expect"]
        assert is_log(path) == entry["file"].startswith("logs/"), path
        if is_log(path):
            log = lp.read_log(path)
            found = log.rows, log.unit, log.runs, log.format
            assert found == (label["rows"], label["unit"], label.get("runs", 1), entry["format"])
            assert log.total in (None, label["total_steps"])
            assert (np.diff(log.steps) > 0).all()


def test_later_rows_replace_those_that_a_resume_repeats(read):
    log = read("step,lr\n10,1\n20,2\n30,3\n40,4\n30,5\n40,6\n50,7\n")
    assert log.steps.tolist() == [10, 20, 30, 40, 50]
    assert log.rates.tolist() == [1, 2, 5, 6, 7]
    assert (log.rows, log.runs, log.resumes) == (7, 1, (30,))


def test_steps_that_every_process_writes_are_no_resumes(read):
    log = read("step,lr\n" + "".join(f"{n},{n}\n" * 2 for n in range(20)))
    assert (len(log.steps), log.resumes) == (20, ())


def test_appended_runs_are_told_apart_and_selected(read):
    text = "step,lr\n10,1\n20,1\n60,1\n70,1\n50,2\n100,2\n"
    assert read(text).rates.tolist() == [2, 2]
    assert "2 runs" in read(text).notes[0]
    assert read(text, select=1).steps.tolist() == [10, 20, 60, 70]
    with pytest.raises(lp.ScheduleError, match=r"select=3 names no single run.* from 1 to 2"):
        read(text, select=3)


@pytest.mark.parametrize("key", [str, lambda n: -n, lambda n: n * 7 % 30])
def test_rows_sorted_another_way_are_one_run(read, key):
    log = read("step,lr\n" + "".join(f"{n},{n}\n" for n in sorted(range(30), key=key)))
    assert (log.rates.tolist(), log.runs) == (list(range(30)), 1)


def test_a_loss_on_its_own_row_joins_the_rate_of_its_own_run(read):
    text = "step,lr,loss,val_loss\n1,.1,,\n1,,9,\n2,.2,,\n2,,,5\n1,.3,,\n1,,7,\n2,.4,,\n2,,6,\n"
    assert read(text).losses.tolist() == [7, 6]
    assert read(text, select=1).losses.tolist() == pytest.approx([9, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("header", "step", "rate", "loss"),
    [
        ("Step,train/global_step,train/learning_rate,train/loss", 1, 2, 3),
        ("ITERATION,Learning Rate,val_loss,Train Loss", 0, 1, 3),
        ("epoch,train_min_lr,train_lr,train_loss", 0, 2, 3),
        ("step,lr-AdamW-momentum,lr-AdamW,loss", 0, 2, 3),
        ("globalStep,learningRate,loss_scale,trainLoss", 0, 1, 3),
    ],
)
def test_columns_are_found_by_name(read, header, step, rate, loss):
    names = header.split(",")
    found = read(f"{header}\n1,2,3,4\n2,4,5,6\n").columns
    assert found == {"step": names[step], "rate": names[rate], "loss": names[loss]}


def test_among_groups_the_one_that_warms_up_is_read(read):
    log = read("epoch,lr/pg0,lr/pg1\n1,.07,.003\n2,.04,.007\n3,.01,.01\n4,.005,.005\n")
    assert log.columns["rate"] == "lr/pg1"


@pytest.mark.parametrize(
    ("text", "flag", "choice"),
    [
        ("step,gen_lr,disc_lr\n1,1,2\n2,2,1\n", "rate", "disc_lr"),
        ("step,train/step,lr\n1,5,2\n2,10,1\n", "step", "train/step"),
        ("step,eta\n1,2\n2,1\n", "rate", "ETA"),
        ("tick,lr\n1,2\n2,1\n", "step", "tick"),
        (",loss,lr\n0,3,2\n1,3,1\n", "step", "column 1"),
    ],
)
def test_an_unclear_column_is_asked_for(read, text, flag, choice, tmp_path, capsys):
    with pytest.raises(lp.ScheduleError, match=f"log.csv: .* {flag}=") as caught:
        read(text)
    assert caught.value.file == str(tmp_path / "log.csv")
    assert main(["identify", caught.value.file]) == 2
    assert f"--{flag}-column" in capsys.readouterr().err
    assert read(text, **{flag: choice}).rates.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("step,lr,box_loss,cls_loss\n1,1,2,3\n2,1,2,3\n", ["loss"]),
        ("step,lr,loss\n1,1,2\n2,1,oops\n", ["loss"]),
        ("step,lr,loss\n1,1,\n2,,3\n", ["loss-without-rate"]),
        ("step,lr\n1,1\n2,1\n1,2\n2,2\n", ["several-runs"]),
    ],
)
def test_notes_have_kinds(read, text, kinds):
    assert [note.kind for note in read(text).notes] == kinds


def test_uneven_fractions_of_epochs_are_not_rounded(read):
    with pytest.raises(lp.ScheduleError, match=r"'epoch' holds 0\.5"):
        read("epoch,lr\n0.5,1\n1,2\n1.13,3\n1.9,4\n2.31,5\n")


@pytest.mark.parametrize("text", ["hello\n", "a,b\n1,2\n", "step,lr\n", "{}", "[[" * 5000])
def test_a_file_without_rows_says_what_was_looked_for(read, text):
    with pytest.raises(UnrecognisedError, match="Looked for rows with a step"):
        read(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(lp.ScheduleError, match=r"gone\.csv: Cannot read"):
        lp.read_log(tmp_path / "gone.csv")


def test_a_folder_gives_its_latest_checkpoint(tmp_path):
    for last in (9, 10):
        (tmp_path / f"checkpoint-{last}").mkdir()
        state = {"log_history": [{"step": last, "learning_rate": 0.1}]}
        (tmp_path / f"checkpoint-{last}" / "trainer_state.json").write_text(json.dumps(state))
    assert is_log(tmp_path)
    assert lp.read_log(tmp_path).steps.tolist() == [10]


@pytest.mark.parametrize(
    "text",
    [
        lp.cosine(1e-3, total=100).to_json(),
        lp.piecewise({n: 1 / (n + 1) for n in range(50)}).to_json(),
        lp.table([0.1] * 50).to_json(),
        json.dumps({"stages": [{"step": n, "lr": 0.1} for n in range(4)]}),
        json.dumps({"steps": [10, 20, 30], "lr": [0.1, 0.01, 0.001]}, indent=2),
        "step(0.1, every=30)",
        '{"steps": 1000, "lr": 0.001}',
        '{"step": 1000, "lr": 0.001, "loss": "mse"}',
        "epochs: 10\nlr: 0.1\nstages:\n- step: 1\n  lr: 0.1\n- step: 5\n  lr: 0.01\n",
        "python train.py --step 100 --lr 0.1\n" * 3,
        "",
    ],
)
def test_configs_scripts_and_schedules_are_no_logs(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert not is_log(tmp_path / "file")


def test_too_large_a_log_is_refused(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.log").open("wb") as file:
        file.truncate(_stream.MAX_BYTES + 1)
    with pytest.raises(lp.ScheduleError, match="limit of 8 GiB"):
        lp.read_log(tmp_path / "huge.log")
    monkeypatch.setattr(_table, "MAX_CELLS", 20)
    with pytest.raises(lp.ScheduleError, match="limit of 20 steps, rates and losses"):
        read("step,lr\n" + "1,2\n" * 11)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_read_shows_progress_on_a_terminal(read, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_stream, "PROGRESS_FROM_BYTES", 1)
    monkeypatch.setenv("TERM", "xterm")
    read("step,lr\n1,2\n")
    assert ("Reading log.csv" in screen.getvalue()) == terminal
