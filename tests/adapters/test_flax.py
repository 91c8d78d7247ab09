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


def plan(batch):
    return lp.linear(1.0, total="800 tokens").over(lp.Run(batch_size=f"{batch} tokens"))


def test_a_plan_in_tokens_goes_on_at_twice_the_batch(tmp_path):
    model, optimizer = build(schedule(plan(100)))
    applied = [applied_rate(model, optimizer) for _ in range(4)]
    save(tmp_path, optimizer)
    saved = plan(100).to_json()

    s = plan(200).resume(saved, at=4)
    model, optimizer = build(schedule(s))
    restore(tmp_path, optimizer)
    applied += [applied_rate(model, optimizer) for _ in range(3)]
    tokens_seen = [0, 100, 200, 300, 400, 600, 800]
    assert applied == pytest.approx([1 - tokens / 800 for tokens in tokens_seen])
    assert s.total == 6


def test_a_new_transformation_carries_an_edit_into_the_compiled_step():
    model, optimizer = build(schedule(plan(100)))
    applied = [applied_rate(model, optimizer) for _ in range(2)]
    optimizer.tx = optax.inject_hyperparams(optax.sgd)(schedule(plan(100).scale(at=2, by=0.5)))
    applied += [applied_rate(model, optimizer) for _ in range(2)]
    assert applied == pytest.approx([1, 7 / 8, 3 / 8, 5 / 16])
