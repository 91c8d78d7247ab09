"""timm's configs and options, against the schedulers that timm builds from them."""

import argparse
import contextlib
import importlib.util
import sys
from functools import partial

import pytest
import torch
import yaml
from cases import each, peers
from edges import STEPS, assert_edges_agree, corner
from pytest import approx
from torch_helpers import applied, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler
from lrplan.sources import SourceOptions, read_file


@pytest.fixture
def factory(monkeypatch):
    """timm's schedulers, without the rest of timm, which needs torchvision."""
    spec = importlib.util.find_spec("timm")
    if "timm" not in sys.modules:
        monkeypatch.setitem(sys.modules, "timm", importlib.util.module_from_spec(spec))
    return importlib.import_module("timm.scheduler")


@pytest.mark.parametrize("on_updates", [False, True])
@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize(
    "sched", ["cosine", "tanh", "poly", "step", "multistep", "constant", "wsd", "rsqrt"]
)
def test_a_config_agrees_with_the_factory(tmp_path, factory, sched, prefix, on_updates):
    args = {"sched": sched, "lr": 0.5, "epochs": 9, "warmup_epochs": 2, "warmup_lr": 0.01}
    args |= {"min_lr": 0.02, "cooldown_epochs": 3, "decay_epochs": 2.4, "decay_rate": 0.7}
    args |= {"decay_milestones": [3, 6], "patience_epochs": 10, "warmup_prefix": prefix}
    args |= {"lr_cycle_limit": 2, "lr_cycle_mul": 2, "lr_cycle_decay": 0.5}
    args |= {"sched_on_updates": on_updates}
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    scheduler, epochs = factory.create_scheduler(argparse.Namespace(**args), optimizer, 10)
    rates = []
    for step in range(1, 10 * epochs + 1):
        rates.append(optimizer.param_groups[0]["lr"])
        scheduler.step_update(step)
        if step % 10 == 0:
            scheduler.step(step // 10)
    (path := tmp_path / "args.yaml").write_text(yaml.safe_dump(args))
    source = read_file(path, SourceOptions(facts=lp.Run(steps_per_epoch=10)))
    assert list(source.schedule.values()) == approx(rates)
    assert not any(hasattr(note, "kind") for note in (*source.notes, *source.schedule.notes))


def build(factory, name, params):
    params = dict(params)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=params.pop("lr"))
    return getattr(factory, name)(optimizer, **params)


timm_corner = partial(corner, lr=0.5, t_in_epochs=False)
CORNERS = [
    timm_corner("timm.CosineLRScheduler", t_initial=8, k_decay=2.0),
    timm_corner("timm.CosineLRScheduler", t_initial=6, cycle_mul=0.25, cycle_limit=4),
    timm_corner("timm.TanhLRScheduler", t_initial=3, cycle_mul=0.5, cycle_limit=0),
    timm_corner("timm.PolyLRScheduler", t_initial=5, cycle_decay=2.0, cycle_limit=3),
    # The float 3.5 is exact, 2.4 lies below its decimal, and 1.6 above.
    *(timm_corner("timm.StepLRScheduler", decay_t=t, decay_rate=0.9) for t in (3.5, 2.4, 1.6, 1.1)),
    timm_corner("timm.MultiStepLRScheduler", decay_t=[2, 8.5], decay_rate=0.5),
    timm_corner(
        "timm.WSDLRScheduler", t_initial=6, decay_t=1, stable_fn="rsqrt", stable_timescale=0.5
    ),
]


@each([*peers("timm"), *CORNERS])
def test_options_at_their_edges(factory, case):
    def live(name, params):
        scheduler, rates = build(factory, name, params), []
        with contextlib.suppress(ValueError):  # Shrinking cycles run out.
            for step in range(STEPS):
                rates.append(scheduler.optimizer.param_groups[0]["lr"])
                scheduler.step_update(step + 1)
        return rates

    assert_edges_agree(case, live, skip=lambda params: params["t_in_epochs"])


@pytest.mark.parametrize("limit", [0, 1, 3])
@pytest.mark.parametrize("growth", [1, 1.5, 2, 0.75])
def test_the_total_is_the_length_of_the_cycles(factory, growth, limit):
    params = {"lr": 1, "t_initial": 111, "cycle_mul": growth, "cycle_limit": limit}
    want = build(factory, "CosineLRScheduler", params).get_cycle_length()
    assert lp.dialect("timm.CosineLRScheduler", **params, t_in_epochs=False).total == want


def test_layer_decay_gives_the_rates_of_timms_own_scheduler(factory):
    def layered():
        scales = (0.5625, 0.75, 1.0)
        return torch.optim.SGD([{"params": [weight()], "lr_scale": x} for x in scales], lr=1e-3)

    theirs, ours = layered(), layered()
    cosine = importlib.import_module("timm.scheduler").CosineLRScheduler
    scheduler, counts = cosine(theirs, t_initial=10, t_in_epochs=False), iter(range(1, 11))
    scheduler.step_update(0)
    loop = argparse.Namespace(step=lambda: scheduler.step_update(next(counts)))
    expected = applied(theirs, loop, 10)
    assert applied(ours, Scheduler(ours, "cosine(total=10)"), 10) == [*map(approx, expected)]
