"""A scheduler's step: moving it, and checking it against the optimizer's updates."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

from lrplan.core import ScheduleError, count
from lrplan.scheduler._checks import LoopCheck, StartDoubts, updates_before_a_step
from lrplan.scheduler._driver import Driver
from lrplan.scheduler._foreign_state import counts_agree, miscount_message


class Clock:
    """The part of a scheduler that counts, in the framework's own attribute such as `last_epoch`.

    An adapter calls `_before_update`, `_before_optimizer_load` and `_optimizer_loaded` from its
    framework's hooks. Where there are none, it calls `_watch_optimizer` once.
    """

    _COUNTER: ClassVar[str]
    """The attribute that holds the number of updates done. It is -1 until the scheduler begins."""
    _driver: Driver
    _checks_loop = True
    _step_is_unconfirmed = False
    """Whether the step is another scheduler's count, which the optimizer has not confirmed."""
    _owns_rates_at_load = True
    _loaded_rates: list[float] | None = None
    """The rates that the optimizer has loaded, before ours replaced them."""

    @cached_property
    def _check(self) -> LoopCheck:
        return LoopCheck(is_over=not self._checks_loop)

    @cached_property
    def _doubts(self) -> StartDoubts:
        return StartDoubts()

    def __getstate__(self) -> dict[str, Any]:
        """Leave the checks out, since unpickling counts as loading."""
        self._driver.pickled_step = self._updates_done
        return {key: value for key, value in vars(self).items() if key not in ("_check", "_doubts")}

    @property
    def _updates_done(self) -> int:
        done: int = getattr(self, self._COUNTER)
        return done

    @property
    def _is_fresh(self) -> bool:
        """Whether the scheduler is at step 0 only because it has just been built."""
        return not self._updates_done and not self._doubts.is_placed

    def seek(self, step: int) -> None:
        """Go to where `step` updates are done, at the same cost for any step."""
        step = count("step", step, least=0)
        now = self._updates_done
        is_resume = step < now or (step > 1 and self._is_fresh)
        self._driver.keep_outside_rates_for_seek(now, step, is_resume=is_resume)
        self._check.note_seek()
        self._go_to(step)

    def _go_to(self, step: int) -> None:
        if self._updates_done < 0:  # As torch's SequentialLR begins each part, from `initial_lr`.
            self._doubts.settle_base()
        setattr(self, self._COUNTER, step)
        self._doubts.settle_step()
        self._step_is_unconfirmed = False
        self._driver.write(step)

    def _restart(self, step: int, *, is_in_charge: bool = True) -> None:
        """Continue from a saved step. If another scheduler was in charge there, its rates stay."""
        vars(self).pop("_check", None)
        self._doubts.settle_base()
        if is_in_charge:
            self._go_to(step)
        else:
            setattr(self, self._COUNTER, step)
            self._doubts.settle_step()
            self._driver.put_back(self._loaded_rates)
        self._loaded_rates = None

    def _advance(self) -> None:
        step = self._updates_done + 1
        setattr(self, self._COUNTER, step)
        if not self._driver.groups.advance(step):
            self._write_carefully(step)

    def _write_carefully(self, step: int) -> None:
        """Write the step that the clock has just reached, and keep any rate of other code."""
        was_overruled = self._driver.keep_outside_rates(step - 1)
        self._driver.write(step)
        if was_overruled:
            self._check.check_outside_rate(step)

    def _optimizer_step_count(self) -> int | None:
        """Return the optimizer's own count of its updates, if it has one."""
        return None

    def _before_update(self, shard: int = 0) -> None:
        """Refuse the update that is about to be made, if the run has begun wrongly."""
        step = self._updates_done
        if step < 0:
            return
        self._require_no_doubts()
        if not self._check.is_over:
            self._check.check_update(shard, step, self._patience)

    def _require_no_doubts(self) -> None:
        if refusal := self._doubts.refusal_at(self._updates_done):
            raise ScheduleError(refusal)

    def _patience(self) -> float:
        """Return how many updates may pass before the first `step()`."""
        driver = self._driver
        step = self._updates_done
        if not driver.varies or driver.set_by_others(step):
            return math.inf
        return updates_before_a_step(driver.main, driver.rates(step))

    def _before_optimizer_load(self) -> None:
        """Record whether the rates are ours. Only then are they written again after the load."""
        step = self._updates_done
        self._owns_rates_at_load = self._is_fresh or (
            step >= 0 and not self._driver.set_by_others(step)
        )

    def _optimizer_loaded(self, *, is_restored: bool) -> None:
        """Check the step against an optimizer that has loaded a state, and put our values back.

        The optimizer `is_restored` if that state may be one of a run that has made updates.
        """
        step = self._updates_done
        updates = self._optimizer_step_count()
        if self._step_is_unconfirmed and updates and not counts_agree(step, updates):
            self._doubts.doubt_step(step, miscount_message(step, updates))
        elif is_restored and self._is_fresh:
            self._doubt_step_0()
        if self._owns_rates_at_load:
            self._loaded_rates = self._driver.current_rates()
            self._driver.write(step)

    def _doubt_step_0(self) -> None:
        if self._driver.varies:
            updates = self._optimizer_step_count()
            when = f" after {updates} updates" if updates else ""
            self._doubts.doubt_step(
                0,
                f"The optimizer was restored{when}, but the scheduler is at step 0, so the "
                "schedule would start again. Load the scheduler's state too, or call "
                f"seek({updates or 'updates_done'}). To start anew, call seek(0).",
            )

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
        self._before_optimizer_load()
        type(optimizer).load_state_dict(optimizer, *args, **keywords)
        has_moved = self._driver.set_by_others(self._updates_done)
        self._optimizer_loaded(is_restored=bool(has_moved or self._optimizer_step_count()))
