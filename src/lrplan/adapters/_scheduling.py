"""The methods that our schedulers have in every framework."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from lrplan.adapters import _takeover
from lrplan.adapters._driver import Driver
from lrplan.adapters._pace import Pace
from lrplan.adapters._plan import Rates, extended, is_rate, named, switched
from lrplan.adapters._requests import request
from lrplan.core._errors import ScheduleError
from lrplan.core._numbers import count
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule

_MOST_EPOCHS = 10_000
"""A longer schedule surely counts updates. A shorter one may be meant to be stepped each epoch."""


class Scheduling:
    """A mixin for a framework's scheduler class, whose own counter stays the only one.

    The adapter calls `_before_update` and `_optimizer_loaded`, where its framework lets it.
    """

    _COUNTER: ClassVar[str]
    """The attribute that holds the number of updates done."""
    _driver: Driver
    _pace: Pace | None = None
    _placed_at: int | None = None
    """The step that `seek` or loading last gave."""
    _dormant_at: int | None = None
    """A step at which it was saved while another scheduler was in charge."""
    _reloaded = False
    """Whether the optimizer has loaded rates of its own since the last update."""
    _reclaimed: tuple[int, dict[int, float]] | None = None
    """The step at which other code's rates were last overwritten before an update, and those."""
    _taken_over = False
    """Whether that step is another scheduler's count, which nothing has confirmed."""
    _doubt: tuple[int, str] | None = None
    """A step that may be wrong, and the refusal of an update that is made there."""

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
        self._placed_at, self._taken_over, self._reloaded = self._done, False, False
        self._doubt = self._dormant_at = None
        if self._pace:
            self._pace.jumped()
        self._driver.write(self._done)

    def _advance(self) -> None:
        setattr(self, self._COUNTER, self._done + 1)
        self._driver.advance(self._done)

    def _updates_made(self) -> int | None:
        """Give the optimizer's own count, 0 if it is fresh, or None if it keeps no count."""
        return None

    def _before_update(self, part: int = 0) -> None:
        """Make sure that the update about to be made uses the rate that the user asked for."""
        if (step := self._done) < 0 or step == self._dormant_at:
            return  # Another scheduler is in charge, as in SequentialLR.
        if self._doubt and self._doubt[0] == step:
            raise ScheduleError(self._doubt[1])
        pace = self._pace = self._pace or Pace()
        pace.update(part, step, self._needs_steps)
        reloaded, self._reloaded = self._reloaded, False
        if not pace.is_first(part, step):  # It is no longer stepped, so the rate is free.
            if self._reclaimed and self._reclaimed[0] == step:
                self._driver.give_back(*self._reclaimed)
                self._reclaimed = None
        elif reloaded:
            self._driver.write(step)
        elif overwritten := self._driver.overwritten(step):
            self._reclaim(overwritten)

    def _reclaim(self, overwritten: dict[int, float]) -> None:
        if self._done < (self.schedule.total or math.inf):
            self._driver.warn(self._done, overwritten)
            self._driver.write(self._done)
            self._reclaimed = self._done, overwritten

    def _needs_steps(self) -> bool:
        driver, step = self._driver, self._done
        stuck = not any(driver.rates(step)) or (driver.main.total or 0) > _MOST_EPOCHS
        return stuck and driver.varies and driver.in_charge(step)

    def _optimizer_loaded(self, moved: bool = False) -> None:
        """Put our values back, or doubt our step. `moved` says that the rates are not step 0's."""
        step, made = self._done, self._updates_made()
        if self._taken_over and made and not _takeover.agree(step, made):
            self._doubt = step, _takeover.miscounted(step, made)
        elif (
            not step
            and self._placed_at is self._dormant_at is None
            and (made or moved)
            and self._driver.varies
        ):
            self._doubt = (
                0,
                f"The optimizer was restored{f' after {made} updates' * bool(made)}, but the "
                "scheduler is at step 0, so the schedule would start again. Load the scheduler's "
                f"state too, or call seek({made or 'updates_done'}). To start anew, call seek(0).",
            )
        if self._placed_at == step:
            self._driver.write(step)
        else:  # A state that is yet to be loaded may put another scheduler in charge.
            self._driver.forget()
            self._reloaded = True

    def _intercept(self, optimizer: Any) -> None:
        """See the updates and the loading of an optimizer that has no hooks."""
        update = vars(optimizer).get("step") or partial(type(optimizer).step, optimizer)
        if isinstance(update, partial) and update.func.__name__ == "_update":
            update = update.args[0]  # An earlier scheduler's, which this one replaces.
        optimizer.step = partial(self._update, update)
        optimizer.load_state_dict = partial(self._load_optimizer, optimizer)

    def _update(self, update: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self._before_update()
        return update(*args, **keywords)

    def _load_optimizer(self, optimizer: Any, *args: Any, **keywords: Any) -> None:
        type(optimizer).load_state_dict(optimizer, *args, **keywords)
        self._optimizer_loaded(moved=not self._driver.in_charge(self._done))
        self._driver.write(self._done)

    def observe(self, metric: Any) -> None:
        """Pass a validation metric to the plateau. A cut applies from the next update."""
        self._driver.observe(metric, self._done)

    def extend(self, total: float | str) -> None:
        """Move the run's end to `total`, as `Schedule.extend` does at the current step.

        Other hyperparameters are extended too, if their schedules end with the run. Like the
        other edits, it does nothing if it repeats the last edit of a run that was just loaded.
        """
        self._edit(
            request("extend", total=total),
            lambda: extended(self._driver.schedules, self._done, total),
        )

    def cooldown(self, over: float | str, floor: float | str = 0, shape: str = "linear") -> None:
        """Let the learning rate fall from here to `floor`, as `Schedule.cooldown` does."""

        def cooled() -> dict[str, Schedule]:
            rates = {name: s for name, s in self._driver.schedules.items() if is_rate(name)}
            return {name: s.cooldown(self._done, over, floor, shape) for name, s in rates.items()}

        self._edit(request("cooldown", over=over, floor=floor, shape=shape), cooled)

    def switch(self, to: Rates, blend: float | str = 0) -> None:
        """Follow another learning rate after the next update, as `Schedule.switch` does."""
        self._edit(
            request("switch", *named(to).values(), blend=blend),
            lambda: switched(self._driver.schedules, self._done, to, blend),
        )

    def _edit(self, request: str, make: Callable[[], dict[str, Schedule]]) -> None:
        if not self._driver.requests.is_repeat(request, self._done):
            self._follow(make())
            self._driver.requests.record(request, self._done)

    def _follow(self, edited: dict[str, Schedule]) -> None:
        """Take edited schedules. An adapter whose framework cannot follow them refuses here."""
        self._driver.follow(edited)

    def get_last_lr(self) -> list[Any]:
        """Give each group's rate for the next update, as floats."""
        return self._driver.rates(max(self._done, 0))

    def state_dict(self) -> dict[str, Any]:
        """Give the state: fixed keys of built-in types, which load with `weights_only=True`."""
        return {self._COUNTER: self._done, "lrplan": self._driver.save(self._done)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once.

        The state of one of the framework's own schedulers gives the step, if it counted updates.
        """
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("lrplan"), str):
            self._take_over(state_dict, self._updates_made())
        elif (state := self._driver.load(state_dict["lrplan"])).in_charge:
            self.seek(state.step)
        else:
            setattr(self, self._COUNTER, state.step)
            self._placed_at, self._dormant_at, self._doubt = None, state.step, None

    def _take_over(self, state: Mapping[str, Any], made: int | None, *, sure: bool = False) -> None:
        """Continue from another scheduler. `made` counts the updates, and `sure` overrules it."""
        step = _takeover.old_step(state, self._COUNTER)
        driver = self._driver.with_ratios(_takeover.old_rates(state, self._COUNTER))
        if made and not _takeover.agree(step, made):
            if not sure:
                raise ScheduleError(_takeover.miscounted(step, made))
            step = made
        jump = _takeover.jump(state, driver, step)
        doubt = jump or _takeover.other_lengths(state, driver, step) or self._miscounts()
        if doubt and step and not made and driver.on_change != "new":
            raise ScheduleError(
                f"{doubt} It may have counted epochs or processes, and not updates. Call "
                'seek(updates_done) instead of loading its state, or pass on_change="new" to go on '
                f"from step {step}."
            )
        self._driver = driver
        self.seek(step)
        self._taken_over = not made
        if jump and driver.on_change != "new":
            warnings.warn(f"{jump} The step is right, so the two schedules differ.", stacklevel=3)

    def _miscounts(self) -> str | None:
        """Say why, in this job, another scheduler's count would not be one of updates."""
        return None
