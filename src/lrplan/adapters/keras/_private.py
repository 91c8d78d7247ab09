"""The private names of Keras that the adapter uses. No other module names them.

Plain schedules need none. Where one is missing, the feature that needs it refuses or warns.
"""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import keras

from lrplan.core import ScheduleError
from lrplan.scheduler import calling_frame

_KIND = "Loss"
"""What the rate is saved as. Keras knows only its own kinds, and this is the plainest."""


def _find(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


_KerasSaveable = _find("keras.src.saving.keras_saveable", "KerasSaveable")
_get_attr_skipset = _find("keras.src.saving.saving_lib", "get_attr_skipset")


def _missing_for_weights() -> str | None:
    """Return the name of something that saving a rate with the weights needs, and Keras lacks."""
    if _KerasSaveable is None:
        return "KerasSaveable"
    if not hasattr(_KerasSaveable, "_obj_type"):
        return "KerasSaveable._obj_type"
    if _get_attr_skipset is None:
        return "get_attr_skipset"
    try:
        _get_attr_skipset(_KIND)
    except (TypeError, ValueError):
        return f"get_attr_skipset({_KIND!r})"
    return None


def _skipset_without_rate(kind: str) -> Any:
    """Stop Keras from skipping an optimizer's rate when it saves. Only ours has any state."""
    skipped = _get_attr_skipset(kind)
    return skipped - {"_learning_rate"} if kind == "Optimizer" else skipped


_MISSING = _missing_for_weights()
_Base: Any = object
if _MISSING is None:
    _Base = _KerasSaveable
    _saving: Any = importlib.import_module("keras.src.saving.saving_lib")
    _saving.get_attr_skipset = _skipset_without_rate


class SavedWithWeights(_Base):
    """A base for an optimizer's rate, whose own variables Keras then saves with the weights."""

    def _obj_type(self) -> str:
        return _KIND


def warn_unless_saved_with_weights() -> None:
    """Warn if this version of Keras cannot keep a plateau's cuts in a file of weights."""
    if _MISSING:
        _warn(
            _MISSING,
            "save_weights and BackupAndRestore neither keep nor restore the plateau's cuts. "
            "Resume from a whole model, with model.save and load_model.",
        )


def rate_of(optimizer: Any) -> Any:
    """Return an optimizer's schedule. Its public `learning_rate` is only the current value."""
    if not hasattr(optimizer, "_learning_rate"):
        raise ScheduleError(
            f"Keras {keras.__version__} has no Optimizer._learning_rate, so lrplan cannot reach "
            "the model's schedule. Upgrade lrplan, install Keras 3.16, or train without OnPlateau, "
            "get_schedule and set_schedule."
        )
    return optimizer._learning_rate


def optimizer_being_loaded() -> Any:
    """Return the optimizer whose rate Keras is loading, or None if the rate is held elsewhere."""
    loading = calling_frame("_load_state")  # Its own caller has just loaded the optimizer.
    if loading is None or "saveable" not in loading.f_locals:
        _warn(
            "_load_state(saveable)",
            "the plateau's cuts are loaded even if the optimizer's step is not. Build the "
            "optimizer before you load the weights.",
        )
        return None
    owner = loading.f_back.f_locals.get("saveable") if loading.f_back else None
    return owner if isinstance(owner, keras.optimizers.Optimizer) else None


def callbacks_of_fit() -> Any:
    """Return the `CallbackList` of the running `fit`, or None in a loop of the user's own."""
    fit = calling_frame("fit")
    if fit is None:
        return None
    callbacks = fit.f_locals.get("callbacks")
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks
    if fit.f_globals.get("__name__", "").startswith("keras."):
        _warn(
            "CallbackList named callbacks in fit",
            "a checkpoint may miss its epoch's cut. List OnPlateau before the callbacks that save.",
        )
    return None


def _warn(name: str, consequence: str) -> None:
    warnings.warn(f"Keras {keras.__version__} has no {name}, so {consequence}", stacklevel=3)
