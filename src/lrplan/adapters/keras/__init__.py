"""Schedules for Keras 3, on TensorFlow, JAX and PyTorch."""

from __future__ import annotations

import json
import sys
import warnings
from types import FrameType
from typing import Any

import numpy as np

from lrplan.core import (
    Plateau,
    Schedule,
    ScheduleError,
    Traced,
    as_plateau,
    as_schedule,
    count,
    from_json,
    lowered,
    requires_extra,
)
from lrplan.scheduler import (
    calling_frame,
    check_counter,
    curve_for_graph,
    monitored_metric,
    refuse_plateau,
)

with requires_extra("keras"):
    import keras

if [*map(int, keras.__version__.split(".")[:2])] < [3, 6]:
    raise ImportError(f"This part of lrplan needs Keras 3.6, not {keras.__version__}. Upgrade it.")

from keras.optimizers.schedules import LearningRateSchedule

from lrplan.adapters.keras import _private, _retrace

__all__ = ["OnPlateau", "get_schedule", "schedule", "set_schedule"]


def schedule(s: Schedule | str, accumulation: int | None = None) -> LearningRateSchedule:
    """Return a learning rate for any Keras optimizer. It is saved and loaded with the model.

    Args:
        s: A schedule with a peak, or its text form. It counts updates, also where the optimizer
            has `gradient_accumulation_steps`.
        accumulation: The steps in one update, for a caller that is not a Keras optimizer. If
            another schedule wraps this one and the optimizer accumulates, it is required: pass
            `gradient_accumulation_steps` if the wrapper passes on the step that Keras gives it,
            which counts batches, or 1 if the wrapper counts updates itself.
    """
    return _Rate(as_schedule("s", s), accumulation)


def get_schedule(model: keras.Model) -> Schedule:
    """Return the schedule of a compiled model, such as the one that `load_model` has restored."""
    return _rate_of(model, "get_schedule").schedule


def set_schedule(model: keras.Model, s: Schedule | str) -> None:
    """Train a compiled model on `s` from its next update on.

    The optimizer keeps its count of updates and its moments, and a plateau keeps its cuts. You can
    call this between two calls of `fit`, or from a callback.

    Args:
        model: The model. Its present rate may be a number or any schedule.
        s: A schedule with a peak, or its text form. It counts from the first update of the run.
    """
    optimizer = _optimizer_of(model, "set_schedule")
    old = _private.rate_of(optimizer)
    cuts = old.cuts if isinstance(old, _Rate) else None
    optimizer.learning_rate = _Rate(as_schedule("s", s), None, cuts)
    _retrace.retrace(model)


class OnPlateau(keras.callbacks.Callback):
    """Lowers a rate made by `schedule` when a metric stalls. The cuts are saved with the weights.

    Args:
        plateau: The settings. They default to those of a plateau dialect.
        monitor: The metric to watch after each epoch.
    """

    def __init__(self, plateau: Plateau | None = None, monitor: str = "val_loss") -> None:
        super().__init__()
        self._settings = None if plateau is None else as_plateau(plateau)
        self._monitor = monitor

    @property
    def _rate(self) -> _Rate:
        return _rate_of(self.model, "OnPlateau")  # Another callback may replace it.

    def on_train_begin(self, logs: Any = None) -> None:
        """Continue from the metrics that the model's rate has seen."""
        rate = self._rate
        _private.warn_unless_saved_with_weights()
        self._plateau = as_plateau(self._settings or rate.schedule.plateau)
        fit = frame.f_locals if (frame := calling_frame("fit")) else {}
        self._validates = fit.get("validation_data", True) is not None
        if (listed := _private.callbacks_of_fit()) is not None:
            listed.callbacks = self._with_savers_last(listed.callbacks)
        self._stored_cuts: Any = None
        rate.cuts = rate.cuts or self._cuts_of(Plateau())

    def _with_savers_last(self, callbacks: list[Any]) -> list[Any]:
        """Move the callbacks that save behind this one, or an epoch's file would miss its cut."""
        place = callbacks.index(self) + 1 if self in callbacks else 0
        savers = keras.callbacks.BackupAndRestore, keras.callbacks.ModelCheckpoint
        return sorted(callbacks[:place], key=lambda c: isinstance(c, savers)) + callbacks[place:]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Load the rate's cuts, which another callback may have restored by now."""
        if self._rate.cuts is self._stored_cuts:
            return
        if self._rate.cuts is None:  # Another callback has assigned a new rate.
            self._store_cuts()
            return
        if self._rate.lost_cuts and _iterations(self.model.optimizer):
            warnings.warn(
                "These weights were saved by a release that kept no cuts in them, so the rate is "
                "uncut. If there were any, resume from a whole model, with load_model.",
                stacklevel=2,
            )
        self._rate.lost_cuts = False
        # An optimizer that starts again has had no cuts.
        self._plateau.load_state_dict(
            self._rate.cuts if _iterations(self.model.optimizer) else Plateau().state_dict()
        )
        self._store_cuts()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Take the metric. A cut applies from the next update."""
        unvalidated = not any(key.startswith("val_") for key in logs)
        if self._monitor.startswith("val_") and unvalidated and self._validates:
            return  # `validation_freq` has left this epoch out.
        self._plateau.observe(
            monitored_metric(logs, self._monitor),
            self._rate.schedule,
            _iterations(self.model.optimizer),
        )
        self._store_cuts()

    def _cuts_of(self, plateau: Plateau) -> dict[str, Any]:
        return plateau.state_dict() | {"floor": self._plateau.floor}

    def _store_cuts(self) -> None:
        self._rate.cuts = self._stored_cuts = self._cuts_of(self._plateau)
        if self._rate.traced_with not in (None, (self._plateau.scale, self._plateau.floor)):
            self._rate.traced_with = None
            _retrace.retrace(self.model)  # The old graph holds the old factor.


# Saved models refer to this class by its registered name and its config.
@keras.saving.register_keras_serializable("lrplan", "Schedule")
class _Rate(LearningRateSchedule, _private.SavedWithWeights):
    traced_with: tuple[float, float | str] | None = None
    """The plateau's factor and floor that the training step was last traced with."""
    lost_cuts = False
    """Whether it has loaded weights of the first release, which held no cuts."""

    def __init__(self, schedule: Schedule, accumulation: int | None, cuts: Any = None) -> None:
        self.schedule = schedule
        self.cuts = cuts
        """The state and floor of a plateau, or None without an `OnPlateau`."""
        self.accumulation = 1 if accumulation is None else count("accumulation", accumulation)
        self._accumulation_stated = accumulation is not None
        self._integer = "int64" if keras.backend.backend() == "tensorflow" else "int32"
        self._curve = curve_for_graph(schedule)
        check_counter((self._curve.total or 0) * self.accumulation, self._integer)

    def __call__(self, step: Any) -> Any:
        # Keras never tells a schedule about its optimizer, so that is read from the stack.
        caller = sys._getframe(1)
        optimizer = _calling_optimizer(caller)
        wrapped = optimizer is not caller.f_locals.get("self")
        accumulation = self._accumulation_of(optimizer, wrapped)
        check_counter((self._curve.total or 0) * accumulation, self._integer)
        if isinstance(step, int):
            check_counter(step, self._integer)
        ops = Traced(keras.ops, _cast, self._integer, "float32")
        planned = ops.evaluate(self._curve.node, _cast(step, self._integer) // accumulation)
        scale, floor = (self.cuts["scale"], self.cuts["floor"]) if self.cuts else (1.0, 0.0)
        _retrace.note_traced_model()
        if optimizer is not None and not wrapped and calling_frame("apply"):
            self.traced_with = scale, floor
            if self.cuts is None:
                refuse_plateau(self.schedule, "Add the callback OnPlateau().")
        if scale == 1:
            return planned
        return lowered(self.schedule, planned, scale, floor, ops.minimum, ops.maximum)

    def _accumulation_of(self, optimizer: Any, wrapped: bool) -> int:
        """Return how many of the caller's steps make one update."""
        if optimizer is None:
            return self.accumulation
        steps: int = optimizer.gradient_accumulation_steps or 1
        if wrapped:
            if steps > 1 and not self._accumulation_stated:
                raise ScheduleError(
                    f"The optimizer accumulates {steps} batches, and calls the schedule through "
                    "other code, so its step may count batches or updates. If that code passes on "
                    f"the step that Keras gives it, write schedule(..., accumulation={steps}). If "
                    "it counts updates itself, write accumulation=1."
                )
            return self.accumulation
        if self.accumulation not in (1, steps):
            raise ScheduleError(
                f"The schedule has accumulation={self.accumulation}, but the optimizer accumulates "
                f"{steps} batches. Leave it out: the schedule takes the optimizer's."
            )
        return steps

    # The cuts are saved with the weights, beside the optimizer's count.
    def save_own_variables(self, store: Any) -> None:
        store["cuts"] = np.frombuffer(json.dumps(self.cuts).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        has_cuts = "cuts" in store.keys()  # noqa: SIM118 - it is no dict
        cuts = json.loads(np.asarray(store["cuts"]).tobytes()) if has_cuts else None
        if has_cuts and cuts is None:
            return  # The run had no plateau.
        optimizer = _private.optimizer_being_loaded()
        if optimizer is not None and not _iterations(optimizer):
            return  # Keras has left the count out, so the run starts again.
        if has_cuts:
            self.cuts = cuts
        else:
            self.lost_cuts = not self.cuts or self.cuts["best"] is None

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_config, (self.get_config(),)

    def get_config(self) -> dict[str, Any]:
        return {
            "schedule": self.schedule.to_json(),
            "accumulation": self.accumulation,
            "accumulation_stated": self._accumulation_stated,
            "cuts": self.cuts,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> _Rate:
        accumulation = config["accumulation"]
        # Earlier releases saved 1 where it was left out.
        stated = config.get("accumulation_stated", accumulation != 1)
        schedule = from_json(config["schedule"])
        return cls(schedule, accumulation if stated else None, config.get("cuts"))


def _optimizer_of(model: keras.Model, caller: str) -> Any:
    if not isinstance(model, keras.Model):
        raise ScheduleError(f"{caller} takes a Keras model, not {type(model).__name__}.")
    optimizer = _retrace.updating_optimizer(model)
    if optimizer is None:
        raise ScheduleError(f"{caller} needs a model with an optimizer. Call model.compile first.")
    return optimizer


def _rate_of(model: keras.Model, caller: str) -> _Rate:
    rate = _private.rate_of(_optimizer_of(model, caller))
    if not isinstance(rate, _Rate):
        raise ScheduleError(f"{caller} needs an optimizer whose rate comes from schedule(...).")
    return rate


def _calling_optimizer(frame: FrameType | None) -> Any:
    """Return the optimizer whose method runs in this frame or in the nearest caller, if any."""
    while frame:
        if "self" in frame.f_code.co_varnames:
            owner = frame.f_locals.get("self")
            if isinstance(owner, keras.optimizers.Optimizer):
                return owner
        frame = frame.f_back
    return None


def _iterations(optimizer: Any) -> int:
    return int(keras.ops.convert_to_numpy(optimizer.iterations))


def _cast(value: Any, dtype: str) -> Any:
    if isinstance(value, (int, list)):  # `cast` would pass these through 32 bits.
        return keras.ops.convert_to_tensor(value, dtype)
    return keras.ops.cast(value, dtype)
