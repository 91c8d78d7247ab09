"""optax, with accumulation and a plateau: python examples/trainers/with_optax.py."""

import jax
import optax

import lrplan as lp
from lrplan.adapters.jax import schedule

x = jax.random.normal(jax.random.key(0), (256, 4))
rate = schedule(lp.cosine(0.1, warmup="10%", total=50), plateau=lp.Plateau(patience=1))
optimizer = optax.MultiSteps(optax.inject_hyperparams(optax.adamw)(rate), every_k_schedule=2)


def loss(weights: jax.Array) -> jax.Array:
    """Give the mean squared error."""
    return ((x @ weights - x.sum(1)) ** 2).mean()


@jax.jit
def update(weights: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
    """Take one micro-batch."""
    change, state = optimizer.update(jax.grad(loss)(weights), state, weights)
    return weights + change, state


state = optimizer.init(weights := jax.numpy.zeros(4))
for batch in range(1, 103):
    weights, state = update(weights, state)
    if batch % 10 == 0:
        state = rate.observe(state, loss(weights))
print("final rate:", state.inner_opt_state.hyperparams["learning_rate"])
