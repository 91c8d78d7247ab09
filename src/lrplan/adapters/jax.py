"""Schedules for optax, and for any code under `jax.jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lrplan.adapters._graph import check_counter, curve_for_graph
from lrplan.core._extras import needs
from lrplan.core._schedule import Schedule, as_schedule
from lrplan.core._traced import Traced

with needs("jax"):
    import jax
    import jax.numpy as jnp

__all__ = ["schedule"]


def schedule(s: Schedule | str) -> Callable[[Any], jax.Array]:
    """Give a function of the update count that can be traced, for use as an optax learning rate.

    It computes in float32, or in float64 if `jax_enable_x64` is set.

    >>> import jax, optax
    >>> from lrplan.adapters.jax import schedule
    >>> rate = schedule(lp.linear(1.0, total=4))
    >>> float(jax.jit(rate)(1))
    0.75
    >>> optimizer = optax.adamw(rate)
    """
    curve = curve_for_graph(as_schedule("s", s))
    check_counter(curve.total or 0, jnp.result_type(int).name)

    def rate(count: Any) -> jax.Array:
        if isinstance(count, int):
            check_counter(count, jnp.result_type(int).name)
        count = jnp.asarray(count)
        integer = "int64" if count.dtype.itemsize == 8 else "int32"
        check_counter(curve.total or 0, integer)
        ops = Traced(jnp, jnp.asarray, integer, jnp.result_type(float).name)
        value: jax.Array = ops.evaluate(curve.node, count)
        return value

    return rate
