import jax
import jax.numpy as jnp
import optax
import pytest

import lrplan as lp
from lrplan.adapters.jax import schedule

nnx = pytest.importorskip("flax.nnx", reason="the tests' flax needs Python 3.11")
ocp = pytest.importorskip("orbax.checkpoint", reason="it is installed with flax")


class Weight(nnx.Module):
    def __init__(self):
        self.weight = nnx.Param(jnp.zeros(()))


@nnx.jit
def applied_rate(model, optimizer):
    model.weight[...] = jnp.zeros(())
    optimizer.update(model, nnx.grad(lambda model: model.weight[...])(model))
    return -model.weight[...]


def build(rate):
    model = Weight()
    return model, nnx.Optimizer(model, optax.inject_hyperparams(optax.sgd)(rate), wrt=nnx.Param)


def save(folder, optimizer):
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "optimizer", nnx.state(optimizer))


def restore(folder, optimizer):
    with ocp.StandardCheckpointer() as checkpointer:
        nnx.update(optimizer, checkpointer.restore(folder / "optimizer", nnx.state(optimizer)))


def halving():
    return schedule("constant(1)", plateau=lp.Plateau(factor=0.5, patience=0))


@pytest.mark.parametrize("assign", [True, False])
def test_a_plateau_cuts_inside_an_nnx_optimizer(assign):
    rate = halving()
    model, optimizer = build(rate)
    layout = jax.tree.structure(nnx.state(optimizer))
    applied = []
    for _ in range(4):
        applied.append(applied_rate(model, optimizer))
        state = rate.observe(optimizer.opt_state, 3.0)
        if assign:
            optimizer.opt_state = state
    assert applied == [1, 1, 0.5, 0.25]
    assert jax.tree.structure(nnx.state(optimizer)) == layout


def test_an_orbax_checkpoint_keeps_the_cuts_and_the_best_metric(tmp_path):
    rate = halving()
    model, optimizer = build(rate)
    for _ in range(2):
        applied_rate(model, optimizer)
        rate.observe(optimizer.opt_state, 3.0)
    save(tmp_path, optimizer)

    rate = halving()
    model, optimizer = build(rate)
    restore(tmp_path, optimizer)
    assert applied_rate(model, optimizer) == 0.5
    rate.observe(optimizer.opt_state, 3.0)
    assert applied_rate(model, optimizer) == 0.25
