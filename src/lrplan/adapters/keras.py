"""Schedules for Keras 3, on TensorFlow, JAX and PyTorch."""

from __future__ import annotations

import inspect
import warnings
from typing import Any

from lrplan.adapters._graph import check_counter, curve_for_graph
from lrplan.core._extras import needs
from lrplan.core._numbers import count
from lrplan.core._schedule import Schedule, as_schedule, from_json
from lrplan.core._traced import Traced

with needs("keras"):
    import keras

if not hasattr(keras, "ops"):
    raise ImportError(f"This part of lrplan needs Keras 3, not {keras.__version__}. Upgrade Keras.")

from keras.optimizers.schedules import LearningRateSchedule

__all__ = ["schedule"]


def schedule(s: Schedule | str, accumulation: int = 1) -> LearningRateSchedule:
    """Give a learning rate for any Keras optimizer. It is saved and loaded with the model.

    Args:
        s: A schedule or its text form.
        accumulation: The optimizer's `gradient_accumulation_steps`. Keras counts micro-batches,
            and the schedule counts updates.
    """
    return _Rate(as_schedule("s", s), accumulation)


# Saved models refer to this class by its registered name and its config.
@keras.saving.register_keras_serializable("lrplan", "Schedule")
class _Rate(LearningRateSchedule):
    def __init__(self, schedule: Schedule, accumulation: int) -> None:
        self.schedule = schedule
        self.accumulation = count("accumulation", accumulation)
        self._integer = "int64" if keras.backend.backend() == "tensorflow" else "int32"
        self._curve = curve_for_graph(schedule)
        check_counter((self._curve.total or 0) * self.accumulation, self._integer)

    def __call__(self, step: Any) -> Any:
        self._check_caller(inspect.currentframe())
        if isinstance(step, int):
            check_counter(step, self._integer)
        updates = _cast(step, self._integer) // self.accumulation
        return Traced(keras.ops, _cast, self._integer, "float32").evaluate(
            self._curve.node, updates
        )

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
        return {"schedule": self.schedule.to_json(), "accumulation": self.accumulation}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> _Rate:
        return cls(from_json(config["schedule"]), config["accumulation"])


def _cast(value: Any, dtype: str) -> Any:
    if isinstance(value, (int, list)):  # `cast` would pass these through 32 bits.
        return keras.ops.convert_to_tensor(value, dtype)
    return keras.ops.cast(value, dtype)
