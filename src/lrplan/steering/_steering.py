"""Editing a running job's schedule, as a request in its folder or its deadline asks.

Only rank 0 polls the folder and reads the clock. It broadcasts its changes, with the step of its
next poll. So all ranks change at the same step, and most steps cost no communication.
"""

from __future__ import annotations

import hashlib
import logging
import math
import os
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.core import ScheduleError, bad_value, position_at, rate_label
from lrplan.scheduler import Edit, Position, last_to_end, require_in_time
from lrplan.steering._control import Answer, ControlFolder, Status
from lrplan.steering._deadline import Deadline, seconds
from lrplan.steering._exit import after_the_last_line
from lrplan.steering._finishing import finish_all, without_waiting_cooldown
from lrplan.steering._inbox import Inbox, OpenRequest
from lrplan.steering._protocols import Ranks, SteeredPlan
from lrplan.steering._sender import require_loop_to_follow

_PERIOD = 1.0
"""The seconds between two polls of the folder."""
_MOST_STEPS = 20
"""The most steps between two polls in a distributed job, whose pace may drop in between."""
_log = logging.getLogger("lrplan")


class _Taken(NamedTuple):
    """A request, and the position at which it applies."""

    name: str
    edit: Edit
    at: Position


_Change = _Taken | int
"""What rank 0 has done: taken a request, or moved the end to the total that the deadline allows."""


class Steering:
    """What a scheduler with `control` or `finish_in` does after each step."""

    ranks: Ranks
    """The adapter sets this, also after unpickling."""

    def __init__(self, control: Any, finish_in: Any) -> None:
        self._finish_in = finish_in
        self._deadline = None
        self._inbox = None
        if finish_in is not None:
            self._deadline = Deadline(time.monotonic(), seconds("finish_in", finish_in))
        if control is not None:
            if not (isinstance(control, (str, os.PathLike)) and os.fspath(control)):
                raise bad_value("control", control, "is no path. Give the run's folder.")
            if os.path.isfile(control):  # noqa: PTH113 - Path raises without permission
                raise bad_value("control", os.fspath(control), "is a file. Give the run's folder.")
            self._inbox = Inbox(ControlFolder(Path(control).absolute()))
        self._step = 0
        """The step at which the control folder was last read."""
        self._due_step: float = 0
        self._due_time = self._expected_at = math.inf
        self._polls: deque[tuple[int, float]] = deque(maxlen=600)
        """The step and time of the latest polls."""
        self._warned: set[str] = set()
        self._to_retire: tuple[str, ...] = ()
        # A preview steps through the whole run, perhaps beside the real job.
        self._muted = "LRPLAN_PREVIEW" in os.environ

    @property
    def folder(self) -> Path | None:
        """The control folder."""
        return self._inbox.folder.path if self._inbox else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Steering, (self.folder, self._finish_in)

    def begin(self, plan: SteeredPlan) -> None:
        """Start a new run. An earlier run's status stays for now, as the script may yet load it."""
        if self._deadline and plan.end == math.inf:
            raise ScheduleError(
                "finish_in shortens a plan, and this one has no total. Give it the most steps that "
                'you would want, as in wsd(warmup=1000, total="1M").'
            )
        if not self._inbox or self._muted:
            return
        plan.history.run_id = secrets.token_hex(8)
        with self._guarded("write to"):
            if not self.ranks.rank_and_world()[0]:
                self._inbox.folder.path.mkdir(parents=True, exist_ok=True)
                if self._inbox.folder.status_writer() is None:
                    self._inbox.publish(self._status(plan, 0))

    def loaded(self, plan: SteeredPlan, step: int, has_id: bool) -> None:
        """Continue a saved run. If it has no id, derive one that is the same at each resume."""
        self._due_step = 0
        self._to_retire = ()
        self._polls.clear()
        if self._inbox and not self._muted:
            if not has_id:
                main = next(iter(plan.schedules.values()))
                digest = hashlib.sha256(f"{step} {main.to_json()}".encode()).hexdigest()
                plan.history.run_id = digest[:16] if step > 0 else secrets.token_hex(8)
            self._inbox.forget()
            with self._guarded("write to"):
                if not self.ranks.rank_and_world()[0]:
                    self._inbox.publish(self._status(plan, step))

    def edited(self, step: int) -> None:
        """Poll at the next step, because the script has made an edit on every rank."""
        self._due_step = min(self._due_step, step + 1)

    def saved(self, plan: SteeredPlan, step: int) -> None:
        """Record a save. Once a finished run is saved, its requests can be deleted."""
        if self._inbox and step >= plan.end and not self._to_retire:
            self._to_retire = plan.history.requests_taken
            after_the_last_line(self._retire_requests)

    def after_step(self, plan: SteeredPlan, step: int) -> None:
        """Poll the folder and the deadline, if a poll is due. This runs at every step."""
        is_early = self._step <= step < self._due_step and time.monotonic() < self._due_time
        if not (is_early or self._muted):
            self._poll(plan, step)

    def _poll(self, plan: SteeredPlan, step: int) -> None:
        rank, world = self.ranks.rank_and_world()
        if world == 1 and not self._step:
            self.ranks.require_one_process()
        rank = rank if world > 1 else 0
        changes: list[_Change] = []
        due = math.inf
        if not rank:
            wait = self._decide(plan, step, changes)
            if world > 1:
                pace = self._pace() or math.inf
                due = step + min(max(int(wait / pace), 1), _MOST_STEPS)
            else:
                self._due_time = self._expected_at
        if world > 1:
            message = changes, due, plan.history.run_id, plan.history.requests_taken
            changes, due, plan.history.run_id, taken = self.ranks.from_rank_0(message)
            for change in changes if rank else ():
                _apply(plan, step, change)
            plan.history.requests_taken = taken
        end = plan.end
        self._step = step
        self._due_step = min(due, end if step < end else end + 1 if step == end else math.inf)
        if step > end and plan.end_moved and not rank:
            self._warn_once(
                f"The plan ended at step {end:,}, and the loop goes on at a rate of "
                f"{rate_label(max(plan.rates(int(end))))}. Stop when scheduler.finished."
            )

    def _decide(self, plan: SteeredPlan, step: int, changes: list[_Change]) -> float:
        """Make the edits that are due, and add them to `changes`. Return the seconds to wait."""
        now = time.monotonic()
        wait = _PERIOD
        self._polls.append((step, now))
        if self._inbox:
            with self._guarded("read"):
                if not self._take_requests(self._inbox, plan, step, changes):
                    wait = 0
        if self._deadline and step < plan.end < math.inf:
            self._deadline.note_pause(now - self._expected_at)
            main = last_to_end(plan.schedules)
            unhurried = plan.history.unhurried_end
            planned = main.step_at(unhurried) if unhurried else None
            decay_start = main.phases[-1].start if unhurried else 0
            if total := self._deadline.new_total(now, step, int(plan.end), planned, decay_start):
                self._move_end(plan, step, total, changes)
            wait = min(wait, self._deadline.round_ends - now)
        if self._inbox:
            writing = time.monotonic()
            with self._guarded("write to"):
                self._inbox.publish(self._status(plan, step))
            wait = max(wait, min(50 * (time.monotonic() - writing), 10 * wait))  # A slow disk
        self._expected_at = now + wait
        return wait

    def _take_requests(
        self, inbox: Inbox, plan: SteeredPlan, step: int, changes: list[_Change]
    ) -> bool:
        """Take the open requests in order. Return False if a new one must wait for a step."""
        for request in inbox.open_requests(plan.history.run_id or "", plan.history.requests_taken):
            if answer := self._take(plan, step, request, changes):
                inbox.answer(request.name, answer)
            elif not request.answer:
                return False
        return True

    def _take(
        self, plan: SteeredPlan, step: int, request: OpenRequest, changes: list[_Change]
    ) -> Answer | None:
        """Apply or refuse a request, and return the answer. Return None if it has to wait.

        If a killed job had taken the request after its last checkpoint, the request applies at the
        same position as it did then, in the plan's own unit.
        """
        earlier = request.answer
        main = last_to_end(plan.schedules)
        at: Position = step
        try:
            if earlier and earlier.position and main.step_at(earlier.position) > step:
                at = earlier.position
            if not earlier and (counted := _counted_end(plan)):
                edited = plan.schedules | request.edit.applied(plan.schedules, at)[0]
                if not self._has_looped and (last_to_end(edited).total or 0) > counted:
                    return None  # A loop may ask whether it has finished only after its step.
                require_loop_to_follow(edited, counted)
            notes = _apply(plan, step, taken := _Taken(request.name, request.edit, at))
        except Exception as error:
            if at != step:
                return None  # It may rest on an edit that the script has yet to repeat.
            _log.warning("lrplan: Refused a request: %s", error)
            return Answer(time.time(), None, str(error))
        changes.append(taken)
        taken_at = main.step_at(at)
        again = ", again, since the checkpoint is older" * bool(earlier)
        _log.warning(
            "lrplan: Took a request for step %s%s: %s", f"{taken_at:,}", again, request.edit
        )
        when = earlier.time if earlier else time.time()
        position = position_at(main, step) if at == step else at
        return Answer(when, taken_at, None, tuple(notes), position)

    @property
    def _has_looped(self) -> bool:
        """Whether the job has run its loop's whole body, which a second poll shows."""
        return len(self._polls) > 1

    def _move_end(self, plan: SteeredPlan, step: int, total: int, changes: list[_Change]) -> None:
        before = plan.end
        try:
            _apply(plan, step, total)
        except ScheduleError as error:
            self._warn_once(f"Cannot change the plan for finish_in. {error}")
            return
        changes.append(total)
        if plan.end != before:
            _log.warning("lrplan: To use its time, the run now ends at step %s.", f"{total:,}")

    def _pace(self) -> float | None:
        """Return the seconds for each step, over the latest polls."""
        if not self._polls:
            return None
        first_step, first_time = self._polls[0]
        last_step, last_time = self._polls[-1]
        steps = last_step - first_step
        return (last_time - first_time) / steps if steps > 0 else None

    def _status(self, plan: SteeredPlan, step: int) -> Status:
        step = max(step, 0)
        now = time.time()
        deadline = now + self._deadline.end - time.monotonic() if self._deadline else None
        return Status(
            run=plan.history.run_id or "",
            step=step,
            time=now,
            schedules=plan.schedules,
            rate=float(max(plan.rates(step))),
            seconds_per_step=self._pace(),
            limit=plan.loop_length,
            deadline=deadline,
            counted_end=_counted_end(plan) if self._has_looped else None,
        )

    def _retire_requests(self) -> None:
        if self._inbox:
            self._inbox.retire(self._to_retire)

    @contextmanager
    def _guarded(self, action: str) -> Iterator[None]:
        """Turn any error with the folder into a warning, so that the job continues."""
        try:
            yield
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            self._warn_once(f"Cannot {action} {self.folder}: {cause}. The job goes on.")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("lrplan: %s", message)


def _counted_end(plan: SteeredPlan) -> int | None:
    """Return the step at which the job's loop may stop, if it takes no notice of edits."""
    end = max(plan.end, plan.first_end)
    return None if plan.end_is_watched or plan.loop_length or end == math.inf else int(end)


def _apply(plan: SteeredPlan, step: int, change: _Change) -> list[str]:
    """Make a change in a job that is at `step`, and return the edit's warnings."""
    main = last_to_end(plan.schedules)
    if isinstance(change, int):
        unhurried = plan.history.unhurried_end or position_at(main, int(plan.end))
        schedules = plan.schedules
        if (
            plan.history.unhurried_end
        ):  # The edit that has moved the end last is the deadline's own.
            earlier = {name: without_waiting_cooldown(s, step) for name, s in schedules.items()}
            schedules = earlier if (last_to_end(earlier).total or 0) >= change else schedules
        plan.follow(schedules | finish_all(schedules, step, change), step)
        plan.history.unhurried_end = unhurried if plan.end < main.step_at(unhurried) else None
        return []
    edited, notes = change.edit.applied(plan.schedules, change.at)
    require_in_time(plan.schedules, edited, plan.loop_length)
    with plan.history.taking_request(change.name, plan.schedules, step, main.step_at(change.at)):
        plan.follow(edited, step)
    return notes
