"""Runs the examples in docstrings, with `lp` imported, and the Python blocks of the docs."""

import os

import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

import lrplan

os.environ.setdefault("KERAS_BACKEND", "jax")

# These need frameworks that only nox installs. It names the files, which overrides this.
collect_ignore_glob = [
    "tests/systems",
    "tests/mindspore_*",
    "docs/systems",
    "src/*/_user_dir",
    "src/*/compat",
]
collect_ignore_glob += [
    f"src/*/adapters/*{name}*.py"
    for name in ("fairseq", "keras", "megengine", "mindspore", "oneflow")
]

pytest_collect_file = Sybil([PythonCodeBlockParser(), SkipParser()], pattern="*.md").pytest()


@pytest.fixture(autouse=True)
def _lp(doctest_namespace):
    doctest_namespace["lp"] = lrplan
