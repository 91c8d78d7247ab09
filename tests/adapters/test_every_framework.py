"""PyTorch's and JAX's share of what `tests/systems` checks on the other five."""

import importlib
import sys

import numpy as np
import optax
import pytest
from cases import PLAN, assert_planned
from torch_helpers import applied, first, sgd

from lrplan.adapters.jax import schedule
from lrplan.adapters.torch import Scheduler


def test_torch_applies_the_plan():
    assert_planned(first(applied(optimizer := sgd(), Scheduler(optimizer, PLAN.over(20)), 20)))


def test_optax_applies_the_plan():
    optimizer, rates = optax.sgd(schedule(PLAN.over(20))), []
    state = optimizer.init(0.0)
    for _ in range(20):
        move, state = optimizer.update(np.float32(1), state)
        rates.append(-move)
    assert_planned(rates)


@pytest.mark.parametrize(
    ("module", "extra"),
    [
        *((f"adapters.{n}", n) for n in ("fairseq", "keras", "megengine", "mindspore", "oneflow")),
        *((f"adapters.{n}", n) for n in ("accelerate", "jax")),
        ("compat.fairseq", "fairseq"),
        ("compat.graphcore", "keras"),
        ("compat.mindformers", "mindspore"),
    ],
)
def test_a_missing_framework_names_its_extra(module, extra, monkeypatch):
    for loaded in (module, f"adapters.{extra}"):
        monkeypatch.delitem(sys.modules, f"lrplan.{loaded}", raising=False)
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf"lrplan\[{extra}\]"):
        importlib.import_module(f"lrplan.{module}")
