"""Noticing a job that trains with something other than an optimizer of torch."""

from __future__ import annotations

import sys
from functools import partial, wraps
from typing import Any, Callable

from ._patching import around_when_imported

_UPDATES = {
    "keras:optimizers.Optimizer.apply": "Keras",
    "fastai.optimizer:Optimizer.step": "fastai",
    "optax:apply_updates": "optax",
}


def watch_other_frameworks(trains_with: Callable[[str], object]) -> None:
    """Call `trains_with(name)` before another framework makes an update or computes a gradient."""

    def update(name: str, original: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
        trains_with(name)
        return original(*args, **more)

    def differentiate(original: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
        gradient = original(*args, **more)  # A library may build one that it never calls.

        @wraps(gradient)
        def watched(*args: Any, **more: Any) -> Any:
            users = (name for name in ("Keras", "optax") if name.lower() in sys.modules)
            return update(next(users, "JAX"), gradient, *args, **more)

        return watched

    for target, name in _UPDATES.items():
        around_when_imported(target, partial(update, name))
    for target in ("jax:grad", "jax:value_and_grad"):
        around_when_imported(target, differentiate)
