"""Schedules for Keras 3, on TensorFlow, JAX and PyTorch."""

from __future__ import annotations

import inspect
import warnings
from typing import Any

from lrplan.adapters._graph import check_counter, curve_for_graph
from lrplan.adapters._trainer import monitored
from lrplan.core._errors import ScheduleError
from lrplan.core._extras import needs
from lrplan.core._numbers import count
from lrplan.core._plateau import Plateau, as_plateau, lowered
from lrplan.core._schedule import Schedule, as_schedule, curve_of, from_json
from lrplan.core._traced import Traced

with needs("keras"):
    import keras

if not hasattr(keras, "ops"):
    raise ImportError(f"This part of lrplan needs Keras 3, not {keras.__version__}. Upgrade Keras.")

from keras.optimizers.schedules import LearningRateSchedule

__all__ = ["OnPlateau", "schedule"]


def schedule(s: Schedule | str, accumulation: int = 1) -> LearningRateSchedule:
    """Give a learning rate for any Keras optimizer. It is saved and loaded with the model.

    Args:
        s: A schedule or its text form.
        accumulation: The optimizer's `gradient_accumulation_steps`. Keras counts micro-batches,
            and the schedule counts updates.
    """
    return _Rate(as_schedule("s", s), accumulation)


class OnPlateau(keras.callbacks.Callback):
    """Lowers a rate made by `schedule` when a metric stalls. The cuts are saved with the model.

    Args:
        plateau: The settings. They default to those of a plateau dialect.
        monitor: The metric to watch after each epoch.
    """

    def __init__(self, plateau: Plateau | None = None, monitor: str = "val_loss") -> None:
        super().__init__()
        self._settings, self._monitor = None if plateau is None else as_plateau(plateau), monitor

    def on_train_begin(self, logs: Any = None) -> None:
        """Continue from the metrics that the model's rate has seen."""
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        rate = getattr(optimizer, "_learning_rate", None)
        if not isinstance(rate, _Rate):
            raise ScheduleError("OnPlateau needs an optimizer whose rate comes from schedule(...).")
        self._rate, self._plateau = rate, as_plateau(self._settings or rate.schedule.plateau)
        self._plateau.load_state_dict(rate.cuts or Plateau().state_dict())
        self._seen, self._fresh = False, rate.cuts is None
        self._publish()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Point out a run that was restored from weights, which do not hold the cuts."""
        if self._fresh and self._updates():
            warnings.warn(
                "The run has begun, but the rate knows of no earlier cuts. Weights and "
                "BackupAndRestore do not hold them: resume with keras.saving.load_model.",
                stacklevel=2,
            )
        self._fresh = False

    def _updates(self) -> int:
        return int(keras.ops.convert_to_numpy(self.model.optimizer.iterations))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Take the metric. A cut applies from the next update."""
        if self._monitor.startswith("val_") and not any(key.startswith("val_") for key in logs):
            return  # `validation_freq` has left this epoch out.
        metric = monitored(logs, self._monitor)
        cut = self._plateau.observe(metric, self._rate.schedule, self._updates())
        self._seen = True
        self._publish()
        if cut:
            self.model.make_train_function(force=True)  # The old graph holds the old factor.

    def on_train_end(self, logs: Any = None) -> None:
        """Point out a run without any validation."""
        if not self._seen:
            warnings.warn(
                f"OnPlateau never saw {self._monitor!r}, so it cut nothing.", stacklevel=2
            )

    def _publish(self) -> None:
        self._rate.cuts = self._plateau.state_dict() | {"floor": self._plateau.floor}


# Saved models refer to this class by its registered name and its config.
@keras.saving.register_keras_serializable("lrplan", "Schedule")
class _Rate(LearningRateSchedule):
    def __init__(self, schedule: Schedule, accumulation: int, cuts: Any = None) -> None:
        self.schedule = schedule
        self.cuts = cuts
        """The state and floor of a plateau, once an `OnPlateau` has taken charge."""
        self.accumulation = count("accumulation", accumulation)
        self._integer = "int64" if keras.backend.backend() == "tensorflow" else "int32"
        self._curve = curve_of(schedule)
        check_counter((self._curve.total or 0) * self.accumulation, self._integer)

    def __call__(self, step: Any) -> Any:
        self._check_caller(inspect.currentframe())
        if isinstance(step, int):
            check_counter(step, self._integer)
        updates = _cast(step, self._integer) // self.accumulation
        ops = Traced(keras.ops, _cast, self._integer, "float32")
        if self.cuts is None:
            curve = curve_for_graph(self.schedule, "Add the callback OnPlateau().")
            return ops.evaluate(curve.node, updates)
        planned = ops.evaluate(self._curve.node, updates)
        scale, floor = self.cuts["scale"], self.cuts["floor"]
        return lowered(self.schedule, planned, scale, floor, ops.minimum, ops.maximum)

    def _check_caller(self, frame: Any) -> None:
        """Keras never tells a schedule about its optimizer, which shows only as the caller."""
        caller = frame.f_back.f_locals.get("self") if frame else None
        if isinstance(caller, keras.optimizers.Optimizer):
            steps = caller.gradient_accumulation_steps or 1
            if steps != self.accumulation:
                warnings.warn(
                    f"The optimizer accumulates {steps} batches, but the schedule has "
                    f"accumulation={self.accumulation}, so it runs at the wrong speed. "
                    f"Pass accumulation={steps}.",
                    stacklevel=3,
                )

    def get_config(self) -> dict[str, Any]:
        saved = self.schedule.to_json()
        return {"schedule": saved, "accumulation": self.accumulation, "cuts": self.cuts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> _Rate:
        return cls(from_json(config["schedule"]), config["accumulation"], config.get("cuts"))


def _cast(value: Any, dtype: str) -> Any:
    if isinstance(value, (int, list)):  # `cast` would pass these through 32 bits.
        return keras.ops.convert_to_tensor(value, dtype)
    return keras.ops.cast(value, dtype)
