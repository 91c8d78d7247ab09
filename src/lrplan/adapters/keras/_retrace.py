"""Keeps a model's traced training step in line with its optimizer's rate.

On JAX and TensorFlow, Keras traces the rate into the training step once. It reuses that step after
`optimizer.learning_rate = ...`, so it would report the new rate and apply the old one. It has no
hook for the assignment, so importing this module wraps the property's setter. The wrapper acts only
on models that have trained on a schedule of lrplan's.
"""

from __future__ import annotations

import weakref
from typing import Any

import keras

from lrplan.scheduler import calling_frame

_traced_models: weakref.WeakSet[Any] = weakref.WeakSet()
"""The models whose present training step has a schedule traced into it."""


def updating_optimizer(model: Any) -> Any:
    """Return the optimizer that holds a model's rate, which mixed precision wraps, or None."""
    optimizer = getattr(model, "optimizer", None)
    return getattr(optimizer, "inner_optimizer", optimizer)


def note_traced_model() -> None:
    """Remember the model whose training step is calling a schedule, if there is one."""
    if keras.backend.backend() == "torch":
        return  # It reads the optimizer's rate at every update.
    frame = calling_frame("train_step")
    model = frame.f_locals.get("self") if frame else None
    if isinstance(model, keras.Model):
        _traced_models.add(model)


def retrace(model: Any) -> None:
    """Make a model trace its training step again at the next update."""
    _traced_models.discard(model)
    if keras.backend.backend() == "jax":
        import jax

        # JAX would hand the new function the old trace, as long as anything holds the old function.
        jax.clear_caches()  # type: ignore[no-untyped-call, unused-ignore]
    if model.train_function is not None:
        model.make_train_function(force=True)


_learning_rate = keras.optimizers.Optimizer.learning_rate


def _set_learning_rate(optimizer: Any, rate: Any) -> None:
    _learning_rate.fset(optimizer, rate)
    for model in list(_traced_models):
        if updating_optimizer(model) is optimizer:
            retrace(model)


keras.optimizers.Optimizer.learning_rate = _learning_rate.setter(_set_learning_rate)
