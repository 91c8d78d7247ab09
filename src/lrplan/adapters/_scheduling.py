"""The methods that our schedulers have in every framework."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from lrplan.adapters._driver import Driver
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._numbers import count
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule


class Scheduling:
    """A mixin for a framework's scheduler class, whose own counter stays the only one."""

    _COUNTER: ClassVar[str]
    """The attribute that holds the number of updates done."""
    _driver: Driver

    @property
    def _done(self) -> int:
        done: int = getattr(self, self._COUNTER)
        return done

    @property
    def schedule(self) -> Schedule:
        """The learning-rate schedule being followed, or the first of several."""
        return self._driver.main

    @property
    def plateau(self) -> Plateau | None:
        """The plateau in use, with its cuts so far."""
        return self._driver.plateau

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        setattr(self, self._COUNTER, count("step", step, least=0))
        self._driver.write(self._done)

    def observe(self, metric: Any) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update."""
        self._driver.observe(metric, self._done)

    def get_last_lr(self) -> list[Any]:
        """Give each group's rate for the next update, as floats."""
        return self._driver.rates(max(self._done, 0))

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {self._COUNTER: self._done, "lrplan": self._driver.save(self._done)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once."""
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("lrplan"), str):
            raise ScheduleError(
                f"{brief(state_dict)} is not the state of an lrplan Scheduler. To continue from "
                "another scheduler's checkpoint, call seek(updates_done)."
            )
        state = self._driver.load(state_dict["lrplan"])
        if state.in_charge:
            self.seek(state.step)
        else:
            setattr(self, self._COUNTER, state.step)
