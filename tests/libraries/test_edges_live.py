"""Options of 0, 1, 2 and fractions, against the installed libraries."""

import pytest
from cases import child, each, peers
from edges import STEPS, assert_edges_agree, corner
from torch_peers import build, sgd, stepped

pytestmark = pytest.mark.filterwarnings("ignore")

RISE = child("LinearLR", start_factor=0.25, total_iters=4)
CORNERS = [
    corner("torch.OneCycleLR", max_lr=0.5, total_steps=1),
    corner("torch.OneCycleLR", max_lr=0.5, total_steps=5, pct_start=1.0, three_phase=True),
    corner(
        "torch.ChainedScheduler",
        lr=0.5,
        schedulers=[RISE, child("CosineAnnealingLR", T_max=2, eta_min=0.01)],
    ),
    corner(
        "torch.SequentialLR",
        lr=0.5,
        milestones=[3],
        schedulers=[RISE, child("PolynomialLR", total_iters=4)],
    ),
    corner(
        "torch.ChainedScheduler",
        lr=0.5,
        schedulers=[RISE, child("SWALR", swa_lr=0.1, anneal_epochs=3)],
    ),
    corner(
        "transformers.cosine_with_restarts",
        lr=1.0,
        num_warmup_steps=2.5,
        num_training_steps=5,
        num_cycles=20,
    ),
    corner(
        "transformers.polynomial", lr=1.0, num_warmup_steps=0, num_training_steps=2.5, power=0.0
    ),
    corner(
        "transformers.warmup_stable_decay",
        lr=1.0,
        num_warmup_steps=0,
        num_stable_steps=0,
        num_decay_steps=3,
        decay_type="linear",
    ),
]


def cases(dialect):
    return each([*peers(dialect), *(case for case in CORNERS if case["dialect"] == dialect)])


def without(params, *keys):
    return {key: value for key, value in params.items() if key not in keys}


@cases("torch")
def test_torch(case):
    def live(name, params):
        return stepped(build(sgd(params.get("lr", 1)), name, without(params, "lr")), STEPS)

    assert_edges_agree(case, live)


@cases("transformers")
def test_transformers(case):
    from transformers.optimization import get_scheduler

    def live(name, params):
        keys = "num_warmup_steps", "num_training_steps"
        lengths, rest = map(params.get, keys), without(params, "lr", *keys)
        return stepped(get_scheduler(name, sgd(params["lr"]), *lengths, rest), STEPS)

    assert_edges_agree(case, live)


@cases("deepspeed")
def test_deepspeed(case):
    from deepspeed.runtime import lr_schedules

    def live(name, params):
        optimizer = sgd(params.get("lr", 1))
        return stepped(getattr(lr_schedules, name)(optimizer, **without(params, "lr")), STEPS)

    assert_edges_agree(case, live)
