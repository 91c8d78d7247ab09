"""The methods that our schedulers have in every framework."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from lrplan.adapters._driver import Driver
from lrplan.adapters._plan import Rates, extended, is_rate, switched
from lrplan.adapters._takeover import take_over
from lrplan.core._numbers import count
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule


class Scheduling:
    """A mixin for a framework's scheduler class, whose own counter stays the only one."""

    _COUNTER: ClassVar[str]
    """The attribute that holds the number of updates done."""
    _driver: Driver
    _jump: str | None = None
    """The warning of a takeover that changed the rate."""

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

    def _outlast_loading(self, optimizer: Any) -> None:
        """Write our values again after the optimizer loads its own, where it has no hook."""
        optimizer.load_state_dict = partial(self._load_optimizer, optimizer)

    def _load_optimizer(self, optimizer: Any, *args: Any, **keywords: Any) -> None:
        type(optimizer).load_state_dict(optimizer, *args, **keywords)
        self.seek(self._done)

    def observe(self, metric: Any) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update."""
        self._driver.observe(metric, self._done)

    def extend(self, total: float | str) -> None:
        """Move the run's end to `total`, as `Schedule.extend` does at the current step.

        Other hyperparameters are extended too, unless their schedules have ended.
        """
        self._edit(extended(self._driver.schedules, self._done, total))

    def cooldown(self, over: float | str, floor: float | str = 0, shape: str = "linear") -> None:
        """Let the learning rate fall from here to `floor`, as `Schedule.cooldown` does."""
        rates = {name: s for name, s in self._driver.schedules.items() if is_rate(name)}
        self._edit({name: s.cooldown(self._done, over, floor, shape) for name, s in rates.items()})

    def switch(self, to: Rates, blend: float | str = 0) -> None:
        """Follow another learning rate after the next update, as `Schedule.switch` does."""
        self._edit(switched(self._driver.schedules, self._done, to, blend))

    def _edit(self, schedules: dict[str, Schedule]) -> None:
        self._driver.follow(schedules)

    def get_last_lr(self) -> list[Any]:
        """Give each group's rate for the next update, as floats."""
        return self._driver.rates(max(self._done, 0))

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {self._COUNTER: self._done, "lrplan": self._driver.save(self._done)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        The state of one of the framework's own schedulers gives the step and the groups' ratios.
        """
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("lrplan"), str):
            step, self._jump = take_over(state_dict, self._COUNTER, self._driver)
            self.seek(step)
            if self._jump:
                warnings.warn(self._jump, stacklevel=2)
        elif (state := self._driver.load(state_dict["lrplan"])).in_charge:
            self.seek(state.step)
        else:
            setattr(self, self._COUNTER, state.step)
