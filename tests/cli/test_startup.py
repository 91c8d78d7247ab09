"""A command imports only what it needs, because imports are most of its time."""

import subprocess
import sys

import pytest

from lrplan.core import libraries, library
from lrplan.libraries._index import WITHOUT_CONFIGS

PROGRAM = """
import sys
from lrplan.cli import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""
CONFIGS = {
    "trainer.json": '{"learning_rate": 1e-4, "warmup_steps": 10, "max_steps": 90000}',
    "axolotl.yaml": "base_model: é\nsequence_len: 8\nlearning_rate: 1e-4\nlr_scheduler: rex",
    "titan.toml": "[training]\nsteps = 90000\n[lr_scheduler]\nwarmup_steps = 10",
}
NOT_FOR_A_CONFIG = {
    "charset_normalizer",
    "numpy.ma",
    "lrplan.cli._check",
    "lrplan.configs._python",
    "lrplan.libraries.torch",
}


def run(*args):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *args], capture_output=True, text=True)
    return done.stdout, set(done.stderr.split())


@pytest.mark.parametrize("name", CONFIGS)
def test_showing_a_config_loads_no_other_reader_or_command(tmp_path, name):
    (tmp_path / name).write_text(CONFIGS[name], "utf-8")
    printed, loaded = run("show", tmp_path / name)
    assert "Keys read" in printed
    assert not loaded & NOT_FOR_A_CONFIG


def test_the_help_loads_neither_numpy_nor_a_library():
    printed, loaded = run("--help")
    assert "design" in printed
    assert not loaded & {"numpy", "lrplan.libraries", "lrplan.sources"}


def test_the_libraries_that_a_config_skips_are_exactly_those_without_configs():
    trainers = {name: getattr(library(name), "TRAINER", None) for name in libraries()}
    without = {name for name, trainer in trainers.items() if not (trainer and trainer.matches)}
    assert set(WITHOUT_CONFIGS) == without


def test_a_traced_job_keeps_its_threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    job = "import os; print('threads', os.environ.get('OPENBLAS_NUM_THREADS'))"
    printed, _ = run("trace", "--", sys.executable, "-c", job)
    assert "threads None" in printed
