"""A schedule with plateau cuts, whose state lives inside the optimizer's."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lrplan.core import Plateau, Schedule, ScheduleError, lowered


class PlateauState(NamedTuple):
    """Users' checkpoints hold these fields. `best` is infinite until a metric has counted."""

    updates: Any
    scale: Any
    best: Any
    stalled: Any
    resting: Any


class PlateauSchedule:
    """What `optax.inject_hyperparams` calls a stateful schedule."""

    def __init__(self, schedule: Schedule, rate: Callable[[Any], Any], plateau: Plateau) -> None:
        if more := plateau.state_dict().keys() - PlateauState._fields:
            raise ScheduleError(
                f"This plateau keeps {', '.join(sorted(more))}, which the optimizer's state has no "
                "place for. Pass lrplan.Plateau(...)."
            )
        self._schedule = schedule
        self._rate = rate
        self._plateau = plateau

    def init(self) -> PlateauState:
        whole, real = jnp.int32, jnp.result_type(float)
        values = (0, whole), (1, real), (math.inf, real), (0, whole), (0, whole)
        return PlateauState(*(jnp.full((), value, dtype) for value, dtype in values))

    def update(self, state: PlateauState, **_: Any) -> PlateauState:
        return state._replace(updates=jnp.minimum(state.updates, 2**31 - 2) + 1)

    def __call__(self, state: PlateauState, **_: Any) -> Any:
        if not isinstance(state, PlateauState):
            raise ScheduleError(
                "A schedule with a plateau has state. "
                "Use it as in optax.inject_hyperparams(optax.adamw)(learning_rate=rate)."
            )
        planned = self._rate(state.updates)
        floor = self._plateau.floor
        return lowered(self._schedule, planned, state.scale, floor, jnp.minimum, jnp.maximum)

    def observe(self, opt_state: Any, metric: Any) -> Any:
        """Take a validation metric, outside `jit`, and return the optimizer's new state.

        The state of a flax `nnx.Optimizer` is changed in place, as its own `update` changes it.
        """
        leaves, tree = jax.tree_util.tree_flatten(opt_state, lambda x: isinstance(x, PlateauState))
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, PlateauState)]
        if len(places) != 1:
            raise ScheduleError(
                f"The optimizer's state holds {len(places)} plateaus. Pass the part that holds "
                "this one, from optax.inject_hyperparams."
            )
        state = leaves[places[0]]
        if _is_nnx_variable(state.updates):
            arrays = PlateauState(*(variable[...] for variable in state))
            for variable, array in zip(state, self._after_metric(arrays, metric), strict=True):
                variable[...] = array
            return opt_state
        leaves[places[0]] = self._after_metric(state, metric)
        return jax.tree_util.tree_unflatten(tree, leaves)

    def _after_metric(self, state: PlateauState, metric: Any) -> PlateauState:
        # Under pmap each field has a copy for every device.
        seen = {name: np.asarray(field).flat[0].item() for name, field in state._asdict().items()}
        plateau = copy.copy(self._plateau)
        plateau.load_state_dict(seen | {"best": None if math.isinf(seen["best"]) else seen["best"]})
        plateau.observe(metric, self._schedule, seen["updates"])
        changes = {name: value for name, value in plateau.state_dict().items() if value is not None}
        return state._replace(
            **{name: jnp.full_like(getattr(state, name), value) for name, value in changes.items()}
        )


def _is_nnx_variable(value: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")  # Whoever holds such a variable has imported it.
    return nnx is not None and isinstance(value, nnx.Variable)
