"""Examples in docstrings and docs are run with `lp` imported."""

import pytest

import lrplan


@pytest.fixture(autouse=True)
def _lp(doctest_namespace):
    doctest_namespace["lp"] = lrplan
