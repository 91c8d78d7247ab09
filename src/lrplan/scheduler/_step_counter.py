"""A scheduler's step, and the checks that it agrees with the updates that are really made."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from lrplan.core._diagnostics import ScheduleError
from lrplan.core._numbers import count
from lrplan.scheduler._driver import Driver
from lrplan.scheduler._foreign_state import counts_agree, miscount_message

_MOST_EPOCHS = 10_000
"""A longer schedule surely counts updates. A shorter one may be meant to be stepped each epoch."""
_CHECKED_ADVANCES = 8
"""How many of the scheduler's first advances are checked. A job that passes them is never ended."""
_TOO_FAST = 3
"""This many updates with several steps between them show a wrong loop, and not a fast-forward."""
_UPDATES_WITHOUT_STEP = 5
"""Updates that may pass before the first step, as a GAN's critic or a warm-up of kernels takes."""


class LoopCheck:
    """Checks, over a run's first updates, that the scheduler is stepped once for each.

    Updates that it is not told of do no harm. A `shard` identifies what one call of the
    optimizer's `step` updates: all of an optimizer's parameters, or under DeepSpeed some of them.
    """

    def __init__(self) -> None:
        self._step: int | None = None
        """The scheduler's step at the latest update."""
        self._shard_steps: dict[int, int] = {}
        self._updates_without_step: Counter[int] = Counter()
        self._advances = self._fast_advances = 0

    def forget_step(self) -> None:
        """Take note of a `seek`, whose jump says nothing about the loop."""
        self._step = None
        self._shard_steps.clear()
        self._updates_without_step.clear()

    def is_first_update(self, shard: int, step: int) -> bool:
        """Record an update, and tell whether it is the shard's first at this step."""
        first = self._shard_steps.get(shard) != step
        self._shard_steps[shard] = step
        return first

    def check_update(self, shard: int, step: int, must_be_stepped: Callable[[], bool]) -> None:
        """Refuse the update that is about to be made, if it shows that the loop is wrong."""
        gap = 0 if self._step is None else step - self._step
        self._step = step
        if gap and self._advances < _CHECKED_ADVANCES:
            self._advances += 1
            self._fast_advances += gap > 1
            if gap > 1 and self._fast_advances >= max(_TOO_FAST, self._advances / 2):
                raise ScheduleError(
                    f"scheduler.step() was called {gap} times for one update of the optimizer, so "
                    f"the schedule would run {gap} times too fast. Call it once, right after "
                    "optimizer.step(), and give the schedule's lengths in updates."
                )
        elif not self._advances:
            self._updates_without_step[shard] += 1
            if self._updates_without_step[shard] == _UPDATES_WITHOUT_STEP + 1 and must_be_stepped():
                raise ScheduleError(
                    f"The optimizer has made {_UPDATES_WITHOUT_STEP} updates and scheduler.step() "
                    "was never called, so the rate would stay where it starts. Call it after each "
                    'optimizer.step(). For lengths in epochs, write them as in warmup="5 epochs".'
                )


class StepCounter:
    """The part of a scheduler that counts, in the framework's own attribute such as `last_epoch`.

    An adapter calls `_before_update` and `_optimizer_loaded` from its framework's hooks. Where
    there are none, it calls `_watch_optimizer` once.
    """

    _COUNTER: ClassVar[str]
    """The attribute that holds the number of updates done."""
    _driver: Driver
    _loop_check: LoopCheck | None = None
    """None until the first update."""
    _placed_at: int | None = None
    """The step that `seek` or loading last gave."""
    _inactive_at: int | None = None
    """The loaded step, if another scheduler was setting the rates when it was saved."""
    _optimizer_reloaded = False
    """Whether the optimizer has loaded rates of its own since the last update."""
    _undone_rates: tuple[int, dict[int, float]] | None = None
    """The step at which we last overwrote other code's rates before an update, and those rates."""
    _step_unconfirmed = False
    """Whether the step is another scheduler's count, which the optimizer has not confirmed."""
    _pending_refusal: tuple[int, str] | None = None
    """A step that seems wrong, and the error for an update there. A `seek` or a load clears it."""

    @property
    def _updates_done(self) -> int:
        done: int = getattr(self, self._COUNTER)
        return done

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        setattr(self, self._COUNTER, count("step", step, least=0))
        self._placed_at = self._updates_done
        self._step_unconfirmed = self._optimizer_reloaded = False
        self._pending_refusal = self._inactive_at = None
        if self._loop_check:
            self._loop_check.forget_step()
        self._driver.write(self._updates_done)

    def _advance(self) -> None:
        setattr(self, self._COUNTER, self._updates_done + 1)
        self._driver.advance(self._updates_done)

    def _optimizer_step_count(self) -> int | None:
        """Give the optimizer's own count of its updates, if it has one."""
        return None

    def _before_update(self, shard: int = 0) -> None:
        """Make sure that the update about to be made uses the rate that the user asked for."""
        if (step := self._updates_done) < 0 or step == self._inactive_at:
            return  # Another scheduler is in charge, as in SequentialLR.
        if self._pending_refusal and self._pending_refusal[0] == step:
            raise ScheduleError(self._pending_refusal[1])
        loop = self._loop_check = self._loop_check or LoopCheck()
        loop.check_update(shard, step, self._must_be_stepped)
        reloaded, self._optimizer_reloaded = self._optimizer_reloaded, False
        if not loop.is_first_update(shard, step):
            # The loop has stopped stepping this scheduler, so other code may set the rate.
            if self._undone_rates and self._undone_rates[0] == step:
                self._driver.restore_outside_rates(*self._undone_rates)
                self._undone_rates = None
        elif reloaded:
            self._driver.write(step)
        elif rates := self._driver.outside_rates(step):
            self._on_outside_rates(rates)

    def _on_outside_rates(self, rates: dict[int, float]) -> None:
        """Overwrite the rates that other code has set, unless the schedule has ended."""
        if (step := self._updates_done) < (self._driver.main.total or math.inf):
            self._driver.warn_of_outside_rates(step, rates)
            self._driver.write(step)
            self._undone_rates = step, rates

    def _must_be_stepped(self) -> bool:
        """Tell whether updates without a `step()` are surely a mistake, and not a long epoch."""
        driver, step = self._driver, self._updates_done
        stuck = not any(driver.rates(step)) or (driver.main.total or 0) > _MOST_EPOCHS
        return stuck and driver.varies and driver.in_charge(step)

    def _optimizer_loaded(self, trained: bool = False) -> None:
        """Check the step against an optimizer that has loaded a state, and put our values back.

        `trained` says that the state shows earlier updates, even if it does not count them.
        """
        step, updates = self._updates_done, self._optimizer_step_count()
        unused = (self._placed_at, self._inactive_at, self._loop_check) == (None, None, None)
        if self._step_unconfirmed and updates and not counts_agree(step, updates):
            self._pending_refusal = step, miscount_message(step, updates)
        elif not step and unused and (updates or trained) and self._driver.varies:
            when = f" after {updates} updates" if updates else ""
            self._pending_refusal = (
                0,
                f"The optimizer was restored{when}, but the scheduler is at step 0, so the "
                "schedule would start again. Load the scheduler's state too, or call "
                f"seek({updates or 'updates_done'}). To start anew, call seek(0).",
            )
        if self._placed_at == step:
            self._driver.write(step)
        else:  # A state that is yet to be loaded may put another scheduler in charge.
            self._driver.forget_written()
            self._optimizer_reloaded = True

    def _watch_optimizer(self, optimizer: Any) -> None:
        """Wrap `step` and `load_state_dict` of an optimizer that has no hooks."""
        update = vars(optimizer).get("step") or partial(type(optimizer).step, optimizer)
        if isinstance(update, partial) and update.func.__name__ == "_checked_update":
            update = update.args[0]  # Drop the wrapper of an earlier scheduler.
        optimizer.step = partial(self._checked_update, update)
        optimizer.load_state_dict = partial(self._load_optimizer, optimizer)

    def _checked_update(self, update: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self._before_update()
        return update(*args, **keywords)

    def _load_optimizer(self, optimizer: Any, *args: Any, **keywords: Any) -> None:
        type(optimizer).load_state_dict(optimizer, *args, **keywords)
        self._optimizer_loaded(trained=not self._driver.in_charge(self._updates_done))
        self._driver.write(self._updates_done)
