"""The recorded rates of the five original systems."""

import json
from pathlib import Path

import numpy as np
import pytest

import lrplan as lp

DATA = Path(__file__).parent / "data"


# One plan for every framework, and its rates worked out by hand.
PLAN = lp.wsd(0.1, warmup="20%", decay="40%", floor="20%")
PLANNED = [0.0, 0.025, 0.05, 0.075, *[0.1] * 9, 0.09, 0.08, 0.07, 0.06, 0.05, 0.04, 0.03]


def assert_planned(applied, rtol=1e-6):
    np.testing.assert_allclose(applied, PLANNED, rtol=rtol, atol=0.1 * rtol)


def regression():
    """Inputs and targets that a linear layer can learn."""
    x = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")
    return x, x @ np.array([[1.0], [-2.0], [3.0], [0.5]], "float32")


def recorded(*dialects):
    paths = [DATA / "reference" / f"{name}.jsonl" for name in dialects]
    paths = paths or sorted((DATA / "reference").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def peers(*dialects):
    """The recorded rates of today's libraries, nested schedulers included."""
    lines = (
        line for p in sorted((DATA / "peers").iterdir()) for line in p.read_text().splitlines()
    )
    return [case for case in map(json.loads, lines) if not dialects or case["dialect"] in dialects]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def child(name, **params):
    return {"name": name, "params": params}


def schedule_of(case, **changes):
    s = lp.dialect(f"{case['dialect']}.{case['name']}", **case["params"] | changes)
    epoch = case.get("inputs", {}).get("updates_per_epoch")
    return s.over(lp.Run(steps_per_epoch=epoch)) if epoch else s


def assert_rates(got, case, want=None):
    want = case["lr"] if want is None else want
    np.testing.assert_allclose(got, want, rtol=case["rtol"], atol=case["atol"])
