"""The recorded rates of torch, transformers and timm."""

import pickle

import jax
import numpy as np
from cases import assert_rates, each, peers, schedule_of

import lrplan as lp
from lrplan.adapters.jax import schedule as traced

CASES = peers("torch", "transformers", "timm")


@each(CASES)
def test_rates(case):
    s = schedule_of(case)
    assert_rates([s(n) for n in case["steps"]], case)
    assert_rates(s(np.array(case["steps"])), case)


@each(CASES)
def test_jitted_rates(case):
    got = jax.jit(traced(schedule_of(case)))(np.array(case["steps"], dtype=np.int32))
    np.testing.assert_allclose(got, case["lr"], rtol=0, atol=1e-6 * max(case["lr"]))


@each(CASES)
def test_round_trips(case):
    s = schedule_of(case)
    assert lp.parse(str(s)) == lp.from_json(s.to_json()) == pickle.loads(pickle.dumps(s)) == s
