"""Continuing a loop's updates and scheduler steps, once they have been seen to repeat."""

from __future__ import annotations

import itertools
from fractions import Fraction
from functools import partial
from typing import Any, Callable, Iterator

from ._schedulers import MethodCall, moving_methods
from ._stages import SchedulerTally, Stage


class UnpredictableError(Exception):
    """The rest of the run does not follow from what was seen. The message is a clause."""


class LoopHistory:
    """The updates and the scheduler steps of one loop, in their order, from its first update on."""

    def __init__(self, main: Stage) -> None:
        self.main = main
        self._symbols: list[str] = []
        """A character for each event, so that a search of a string can find the period."""
        self._symbol_of: dict[tuple[object, str], str] = {}
        self._stages: dict[str, Stage] = {}
        self._last_calls: dict[str, tuple[SchedulerTally, MethodCall]] = {}
        self._counts: dict[int, Any] = {}
        """The first argument of each call that has one, by the call's place in the history."""

    @property
    def stages(self) -> list[Stage]:
        """The stages whose optimizers this loop updates."""
        return list(self._stages.values())

    def add_update(self, stage: Stage) -> None:
        """Add an update of a stage's optimizer."""
        self._stages[self._append(stage, "update")] = stage

    def add_step(self, tally: SchedulerTally, call: MethodCall) -> None:
        """Add a call that has moved a scheduler on."""
        if call.count_given is not None:
            self._counts[len(self._symbols)] = call.count_given
        self._last_calls[self._append(tally, call.method)] = tally, call._replace(scheduler=None)

    def _append(self, owner: object, action: str) -> str:
        symbol = self._symbol_of.setdefault((owner, action), chr(len(self._symbol_of)))
        self._symbols.append(symbol)
        return symbol

    def continuation(self, stated: list[Any]) -> Iterator[Stage | Callable[[], object]]:
        """Return the events to come, without end: a stage for an update, or else a call to make.

        The schedulers in `stated` are left out, because a trainer has stated their rhythm.
        """
        self._require_schedulers_in_charge(stated)
        calls = self._last_calls.items()
        left_out = {symbol for symbol, (tally, _) in calls if tally.scheduler() in stated}
        places = [at for at, symbol in enumerate(self._symbols) if symbol not in left_out]
        text = "".join(self._symbols[at] for at in places)
        period = text.find(text[: (len(text) + 1) // 2], 1)
        if period < 0 or text[period:] != text[:-period]:
            raise UnpredictableError("the loop has not been seen to repeat its steps")
        last_round = range(len(places) - period, len(places))
        events = [self._repeats(places[at % period :: period]) for at in last_round]
        return map(next, itertools.cycle(events))

    def _require_schedulers_in_charge(self, stated: list[Any]) -> None:
        if any(stage.set_by_hand for stage in self.stages):
            raise UnpredictableError("the job sets the rate by hand")
        if not self.main.tallies:
            raise UnpredictableError("the job has no scheduler that lrplan knows")
        for tally in (tally for stage in self.stages for tally in stage.tallies):
            scheduler = tally.scheduler()
            if scheduler is None:
                raise UnpredictableError(f"the job has dropped its {tally.name}")
            is_seen = all((tally, name) in self._symbol_of for name in moving_methods(scheduler))
            if not is_seen and scheduler not in stated:
                raise UnpredictableError(f"{tally.name} has not been stepped yet")
            if tally.counts_batches:
                raise UnpredictableError(
                    f"{tally.name} is stepped for each batch, and an epoch may leave some over"
                )
            if tally.reads_more_than_its_step():
                raise UnpredictableError("the function of LambdaLR depends on more than its step")

    def _repeats(self, places: list[int]) -> Iterator[Any]:
        """Continue one event of the pattern, which has happened at these places of the history."""
        symbol = self._symbols[places[0]]
        if symbol in self._stages:
            return itertools.repeat(self._stages[symbol])
        tally, call = self._last_calls[symbol]
        method = getattr(tally.scheduler(), call.method)
        counts = [self._counts.get(at) for at in places]
        if all(count is None for count in counts):
            return itertools.repeat(partial(method, *call.args, **call.keywords))
        return (_with_count(method, call, count) for count in _continued(counts, tally.name))


def _continued(counts: list[Any], scheduler_name: str) -> Iterator[float]:
    """Continue numbers that rise at a fixed pace, such as `epoch + batch / len(loader)`."""
    if all(isinstance(each, (int, float)) for each in counts):
        exact = [Fraction(each).limit_denominator(10**7) for each in counts]
        paces = {later - earlier for earlier, later in zip(exact, exact[1:])}
        pace = paces.pop() if len(paces) == 1 else Fraction(0)
        # A fraction of an epoch may jump where the next begins, so one such place must be seen.
        if pace > 0 and (pace.denominator == 1 or int(exact[0]) < int(exact[-1])):
            return map(type(counts[-1]), itertools.count(exact[-1] + pace, pace))
    raise UnpredictableError(f"the argument of {scheduler_name} has not shown a fixed pace")


def _with_count(method: Any, call: MethodCall, count: float) -> Callable[[], object]:
    if call.args:
        return partial(method, count, *call.args[1:], **call.keywords)
    return partial(method, **{**call.keywords, next(iter(call.keywords)): count})
