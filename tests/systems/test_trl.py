"""The steps of docs/finetuning.md that need TRL, on its own script and the real distilgpt2."""

import json
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/finetuning.md").read_text("utf-8")
SCRIPT = ROOT / "examples/finetune/sft.py"
CONFIG = ROOT / "examples/finetune/sft.yaml"
SHORT = "--max_steps 5 --logging_steps 1 --eval_strategy no --per_device_train_batch_size 1"


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    """Work in a folder in which the guide's paths are valid."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")


def train(script, flags, monkeypatch):
    """Return the logged rates of five updates. The script runs here, to import TRL only once."""
    flags = f"{SHORT} --output_dir run {flags}".split()
    monkeypatch.setattr(sys, "argv", [str(script), "--config", str(CONFIG), *flags])
    trainer = runpy.run_path(str(script))["trainer"]
    return [row["learning_rate"] for row in trainer.state.log_history if "learning_rate" in row]


def test_the_preview_prints_what_the_guide_shows_and_writes_nothing():
    pattern = r"(?s)```console\n([^`]*--preview[^`]*)```\n\n```text\n(.*?)```"
    commands, shown = re.search(pattern, GUIDE).groups()
    for command in commands.splitlines():
        done = shell(command.removeprefix("$ "))
        assert done.returncode == 0, done.stderr

    printed = done.stdout.splitlines()
    assert [line for line in shown.splitlines() if line not in printed] == []
    assert not Path("runs").exists()


def test_a_run_is_compared_with_its_own_flags_and_not_with_the_config(monkeypatch):
    rates = train(SCRIPT, "--learning_rate 1e-3", monkeypatch)
    decay = [1e-3 * (1 + math.cos(math.pi * step / 4)) / 2 for step in range(4)]
    assert rates == approx([0, *decay])

    own = shell("lrplan diff run")
    assert own.returncode == 0, own.stdout + own.stderr
    assert "The log follows the plan" in own.stdout

    other = json.loads(shell(f"lrplan diff run {CONFIG} --set max_steps=5 --json").stdout)
    assert other["cause"] == "scaled"
    assert other["factor"] == approx(1e-3 / 2e-4)


def test_attach_replaces_the_configs_scheduler(monkeypatch):
    ending = re.search(r"(?s)```py\n(from lrplan.adapters.hf .*?)```", GUIDE)[1]
    script = Path("attached.py")
    script.write_text(SCRIPT.read_text("utf-8").replace("trainer.train()\n", ending))

    assert train(script, "", monkeypatch) == approx([0, 2e-4, 2e-4, 2e-4, 1e-4])
    done = shell("lrplan diff run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "schedule.json" in done.stdout
