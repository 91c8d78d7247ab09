"""Schedules for optax, and for any code under `jax.jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from lrplan.core import Plateau, Schedule, Traced, as_plateau, as_schedule, requires_extra
from lrplan.scheduler import check_counter, curve_for_graph, refuse_plateau

with requires_extra("jax"):
    import jax
    import jax.numpy as jnp

    from lrplan.adapters.jax._plateau import PlateauSchedule

__all__ = ["schedule"]


@overload
def schedule(s: Schedule | str, *, plateau: None = None) -> Callable[[Any], jax.Array]: ...
@overload
def schedule(s: Schedule | str, *, plateau: Plateau) -> PlateauSchedule: ...
def schedule(s: Schedule | str, *, plateau: Plateau | None = None) -> Any:
    """Return a function of the update count that can be traced, for use as an optax learning rate.

    It computes in float32, or in float64 if `jax_enable_x64` is set.

    With a `plateau`, the result is for `optax.inject_hyperparams`, and its
    `observe(opt_state, metric)` returns the optimizer's state after a validation.

    >>> import jax, optax
    >>> from lrplan.adapters.jax import schedule
    >>> rate = schedule(lp.linear(1.0, total=4))
    >>> float(jax.jit(rate)(1))
    0.75
    >>> optimizer = optax.adamw(rate)
    """
    s = as_schedule("s", s)
    curve = curve_for_graph(s)
    if plateau is None:
        refuse_plateau(s, "Pass plateau=s.plateau, and call observe after each validation.")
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

    return rate if plateau is None else PlateauSchedule(s, rate, as_plateau(plateau))
