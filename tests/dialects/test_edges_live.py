"""Options of 0, 1, 2 and fractions, against the installed libraries."""

import numpy as np
import pytest
from cases import each, peers
from edges import STEPS, assert_edges_agree
from torch_peers import build, sgd, stepped

pytestmark = pytest.mark.filterwarnings("ignore")


def without(params, *keys):
    return {key: value for key, value in params.items() if key not in keys}


@each(peers("torch"))
def test_torch(case):
    def live(name, params):
        return stepped(build(sgd(params.get("lr", 1)), name, without(params, "lr")), STEPS)

    assert_edges_agree(case, live)


@each(peers("transformers"))
def test_transformers(case):
    from transformers.optimization import get_scheduler

    def live(name, params):
        keys = "num_warmup_steps", "num_training_steps"
        lengths, rest = map(params.get, keys), without(params, "lr", *keys)
        return stepped(get_scheduler(name, sgd(params["lr"]), *lengths, rest), STEPS)

    assert_edges_agree(case, live)


@each(peers("deepspeed"))
def test_deepspeed(case):
    from deepspeed.runtime import lr_schedules

    def live(name, params):
        optimizer = sgd(params.get("lr", 1))
        return stepped(getattr(lr_schedules, name)(optimizer, **without(params, "lr")), STEPS)

    assert_edges_agree(case, live)


@each(peers("optax"))
def test_optax(case):
    import jax
    import optax

    def make(name, params):
        if "schedules" in params:
            params = params | {"schedules": [make(**inner) for inner in params["schedules"]]}
        if scales := params.get("boundaries_and_scales"):
            params = params | {"boundaries_and_scales": {int(k): v for k, v in scales.items()}}
        return getattr(optax.schedules, name)(**params)

    assert_edges_agree(case, lambda *call: jax.vmap(make(*call))(np.arange(STEPS)), 1e-5)


@each(peers("keras"))
def test_keras(case):
    import jax
    import keras

    def live(name, params):
        schedule = getattr(keras.optimizers.schedules, name)(**params)
        return jax.vmap(schedule)(np.arange(STEPS, dtype="int32"))

    # Keras finds cycles of equal length by a division in float32, which can come out a step late.
    assert_edges_agree(case, live, 1e-5, skip=lambda params: params.get("t_mul") == 1)
