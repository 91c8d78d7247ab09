"""The record of a run's edits and steering requests, so that a restart applies none twice."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lrplan.core import Schedule
from lrplan.scheduler._state import State

_log = logging.getLogger("lrplan")


class EditedPlan(NamedTuple):
    """The schedules, with the requests and the deadline's edit that they include."""

    schedules: dict[str, Schedule]
    requests_taken: tuple[str, ...]
    unhurried_end: int | str | None


class EditHistory:
    """What has edited a run: its script, the requests of `lrplan steer`, and its deadline.

    Attributes:
        script_edits: The edits that a restarted script may ask for again.
        run_id: The name by which requests address this run, through all of its resumes.
        requests_taken: The names of the requests that have been applied.
        unhurried_end: Where the plan ended before a deadline shortened it, in the plan's own unit.
    """

    def __init__(self) -> None:
        self.script_edits = ScriptEdits()
        self.run_id: str | None = None
        self.requests_taken: tuple[str, ...] = ()
        self.unhurried_end: int | str | None = None
        self._before_requests: tuple[tuple[int, EditedPlan], ...] = ()
        """The step of each request that lies ahead of the run, and the plan without it."""

    def load(self, state: State) -> None:
        """Replace the record with that of a saved run."""
        self.script_edits = self.script_edits.after_load(state.edit_keys, state.step)
        self.run_id = state.run_id
        self.requests_taken = state.requests_taken
        self.unhurried_end = state.unhurried_end
        self._before_requests = ()

    def note_edit(self, *, moves_end: bool) -> None:
        """Record an edit. If it moves the end, a deadline no longer restores the earlier one."""
        if moves_end:
            self.unhurried_end = None
        self._before_requests = ()

    @contextmanager
    def taking_request(
        self, name: str, schedules: dict[str, Schedule], step: int, at: int
    ) -> Iterator[None]:
        """Record a request, whose edit of `schedules` is made inside the `with` block.

        If a killed job resumes from an older checkpoint, it takes the request again, and `at` may
        lie after the current `step`. Until the run gets there, the script's own edits and the saved
        state use the plan without the request. The edits thus keep their order from before.
        """
        before = (*self._before_requests, (at, self.plan_at(at, schedules)))
        yield
        self.requests_taken += (name,)
        self._before_requests = before if at > step else ()

    def plan_at(self, step: int, schedules: dict[str, Schedule]) -> EditedPlan:
        """Return the `schedules` without the requests that were first taken after `step`."""
        earlier = (plan for at, plan in self._before_requests if at > step)
        return next(earlier, EditedPlan(schedules, self.requests_taken, self.unhurried_end))


class ScriptEdits:
    """The keys of the edits that a script may ask for again when it is restarted.

    A script that calls `cooldown` after loading does so at every restart, and only the first call
    may count. So the state saves the edits that were made at the step where this process started,
    and those made at the step of the latest edit.
    """

    def __init__(self) -> None:
        self._start = 0
        """The step of the latest load."""
        self._expected: list[str] = []
        """The loaded edits that the script has not yet repeated."""
        self._made: list[tuple[int, str]] = []
        self._asked: set[str] = set()
        """Every edit that the script has asked of this scheduler."""
        self._asked_before: frozenset[str] = frozenset()
        """Those asked before the latest load. A restarted script would have a new scheduler."""

    def after_load(self, saved: Iterable[str], start: int) -> ScriptEdits:
        """Return the edits to expect once a state has been loaded."""
        loaded = ScriptEdits()
        loaded._start = start
        loaded._expected = list(saved)
        loaded._asked = set(self._asked)
        loaded._asked_before = frozenset(self._asked)
        return loaded

    def to_save(self) -> list[str]:
        """List the keys that the next process has to recognise."""
        return [*(key for _, key in self._made), *self._expected]

    def is_repeat(self, key: str, step: int, *, adds_up: bool) -> bool:
        """Return whether the loaded run already has this edit. Each is recognised only once.

        An edit that `adds_up`, such as a `scale`, may well be meant twice, for two loss spikes. It
        is a repeat only right after the load, and only in a script that has been restarted.
        """
        if key not in self._expected:
            return False
        if adds_up:
            if step > self._start + 1 or key in self._asked_before:
                return False
            _log.warning(
                "lrplan: The checkpoint has %s already, so it is not made again. To make it once "
                "more, call it twice.",
                key.replace("at=0, ", ""),
            )
        self._expected.remove(key)
        self._made.append((step, key))
        self._asked.add(key)
        return True

    def record(self, key: str, step: int) -> None:
        """Remember a new edit."""
        kept = [(at, earlier) for at, earlier in self._made if at in (self._start, step)]
        self._made = [*kept, (step, key)]
        self._asked.add(key)
        if step > self._start:
            self._expected = []
