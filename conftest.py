"""Runs the examples in docstrings, with `lp` imported, and the Python blocks of the docs."""

import gc
import os
import sys
from pathlib import Path

import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

import lrplan

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# The models are tiny and the workers fill the cores, so more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Without cached bytecode, each worker and each subprocess would compile its frameworks again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# The frameworks hold millions of objects, which the default threshold would scan again and again.
gc.set_threshold(50_000, 20, 100)

# These are inputs, or need frameworks that only nox installs. It names files, which overrides this.
collect_ignore_glob = [
    "tests/systems",
    "tests/data",
    "tests/mindspore_*",
    "docs/systems",
    "src/*/_user_dir",
    "src/*/compat",
    "src/*/tracing/startup",
]
collect_ignore_glob += [
    f"src/*/adapters/*{name}*" for name in ("fairseq", "keras", "megengine", "mindspore", "oneflow")
]

pytest_collect_file = Sybil([PythonCodeBlockParser(), SkipParser()], pattern="*.md").pytest()


def pytest_addoption(parser):
    """Add the option that `tests/oracles.py` reads."""
    parser.addoption(
        "--oracles",
        choices=["replay", "live", "record"],
        default="replay",
        help="read the rates of optax and Keras from recordings, check those, or write them",
    )


@pytest.fixture(autouse=True)
def _lp(doctest_namespace):
    doctest_namespace["lp"] = lrplan


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Run a single file without workers, each of which would import the frameworks again."""
    paths = {argument.partition("::")[0] for argument in config.args}
    return 0 if len(paths) == 1 and Path(*paths).is_file() else None


_frozen_modules = 0


def pytest_runtest_setup():
    """Spare the collector each framework, once it is imported. Trainers collect again and again."""
    global _frozen_modules
    if len(sys.modules) > _frozen_modules + 100:
        _frozen_modules = len(sys.modules)
        gc.collect()
        gc.freeze()
