"""The recorded rates of the five original systems."""

import json
from pathlib import Path

import numpy as np
import pytest

import lrplan as lp

DATA = Path(__file__).parent / "data"


def recorded(*dialects):
    paths = [DATA / "reference" / f"{name}.jsonl" for name in dialects]
    paths = paths or sorted((DATA / "reference").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def schedule_of(case, **changes):
    s = lp.dialect(f"{case['dialect']}.{case['name']}", **case["params"] | changes)
    epoch = case.get("inputs", {}).get("updates_per_epoch")
    return s.over(lp.Run(steps_per_epoch=epoch)) if epoch else s


def assert_rates(got, case, want=None):
    want = case["lr"] if want is None else want
    np.testing.assert_allclose(got, want, rtol=case["rtol"], atol=case["atol"])
