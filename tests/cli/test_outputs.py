"""Files that are written, and exit statuses when the output cannot be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lrplan.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
LOGS = ["constant.csv", "cosine.csv", "wsd.csv"]
FLAWED = "cosine(1, floor=100%, total=9)"


@pytest.fixture
def here(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "logs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("output", "runs"),
    [
        ("constant.csv", LOGS),
        ("./link.json", LOGS),
        ("wsd.csv", ["wsd.csv=wsd(0.01, warmup=100, total=1500)"]),
        ("run/metrics.csv", ["run"]),
        ("plan.yaml", ["wsd.csv=plan.yaml"]),
    ],
)
def test_no_output_replaces_an_input(output, runs, here, capsys):
    (here / "run").mkdir()
    shutil.copy("cosine.csv", "run/metrics.csv")
    shutil.copy(EXAMPLES / "tiny_lm.yaml", "plan.yaml")
    Path("link.json").symlink_to("cosine.csv")
    before = Path(output).read_bytes()
    assert main(["design", "--steps", "3k", "--save-law", output, "--runs", *runs]) == 2
    assert "would replace" in capsys.readouterr().err
    assert Path(output).read_bytes() == before


def test_a_law_may_replace_a_law_and_a_plot_no_log(here):
    design = ["design", "--steps", "3k", "--law", "mpl", "--save-law", "law.json", "--runs", *LOGS]
    assert [main(design), main(design)] == [0, 0]
    Path("fit.svg").symlink_to("wsd.csv")
    assert main(["identify", "wsd.csv", "--plot", "fit.svg"]) == 2


def test_a_plot_goes_through_a_link_and_keeps_the_files_mode(here):
    (target := here / "private.svg").write_text("old")
    target.chmod(0o600)
    (link := here / "link.svg").symlink_to(target)
    assert main(["show", "linear(1, total=9)", "--plot", str(link)]) == 0
    assert link.is_symlink()
    assert ("<svg" in target.read_text(), target.stat().st_mode & 0o777) == (True, 0o600)


def run(args, redirection="", **streams):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, "-m", "lrplan", *args]
    return subprocess.run(command, text=True, stderr=subprocess.PIPE, **streams)


@pytest.mark.parametrize(
    ("args", "status"),
    [(["check", FLAWED], 1), (["diff", FLAWED, "linear(1)"], 1), (["show", FLAWED, "--json"], 0)],
)
def test_a_closed_pipe_leaves_the_status_as_it_is(args, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(args, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("args", [["check", FLAWED], ["show", FLAWED], ["--help"]])
def test_output_that_cannot_be_written_is_one_line_and_status_2(args):
    for done in (run(args, ">/dev/full"), run(args, ">&-")):
        assert done.returncode == 2
        assert done.stderr.startswith("lrplan: Cannot write to standard output")
        assert done.stderr.count("\n") == 1
    assert run(["show", "nonsense("], "2>/dev/full").returncode == 2


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ('learning_rate: 1e-4\nlr_scheduler_type: linear\nwarmup_steps: "x --y"', 1),
        ("schedule: cosine(1e-3, warmup=50, total=10)", 1),
        ("learning_rate: ${oc.env:LR}\nlr_scheduler_type: linear\nwarmup_steps: 5", 0),
    ],
)
def test_in_a_folder_a_config_that_cannot_be_built_fails_the_check(config, status, tmp_path):
    (tmp_path / "job.yaml").write_text(config)
    shutil.copy(EXAMPLES / "tiny_lm.yaml", tmp_path)
    assert main(["check", str(tmp_path)]) == status
