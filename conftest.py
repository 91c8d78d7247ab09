"""Runs the examples in docstrings, with `lp` imported, and the Python blocks of the docs."""

import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

import lrplan

pytest_collect_file = Sybil([PythonCodeBlockParser(), SkipParser()], pattern="*.md").pytest()


@pytest.fixture(autouse=True)
def _lp(doctest_namespace):
    doctest_namespace["lp"] = lrplan
