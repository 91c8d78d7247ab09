"""Following a job through its dry run, and stopping it when the time is up.

A stopped process waits to be killed. An exception or a signal would run its handlers, which save.
"""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable, NoReturn

from ._ahead import MOST_RATES, MOST_UPDATES, step_to_the_end
from ._dry import DryRun
from ._exits import ExitWatcher
from ._journal import Journal
from ._other_frameworks import watch_other_frameworks
from ._patching import after_import, around
from ._pattern import LoopHistory, UnpredictableError
from ._plateaus import switch_off_plateaus, watch_rate_finders
from ._schedulers import Groups, MethodCall
from ._stages import Stage, Stages, rates_of
from ._trainers import TrainerRun
from ._updates import UpdateWatcher

if TYPE_CHECKING:
    from . import Settings

REAL_UPDATES = 3
_MOST_ACCUMULATED = 10_000
"""Backward passes before the first update, beyond which the job will surely never make one."""
_SECONDS_TO_BE_KILLED = 600
"""A stopped process exits by itself after this time, as the command must have died."""


class Preview(UpdateWatcher):
    """Reports each update and each event of one process to the command."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._journal = Journal(settings.folder)
        self._exits = ExitWatcher(self._report_exit)
        self._stages = Stages(self.schedulers)
        self._dry_run = DryRun(lambda: self.optimizers, self.note_step)
        self._history: LoopHistory | None = None
        self._is_rank_0 = True
        self._is_stopping = False
        self._backward_passes = 0
        self._first_backward_at = 0.0
        self._in_backward = False
        self._updates_in_backward = False

    def begin(self) -> None:
        """Prepare a new interpreter."""
        self._exits.watch()
        watch_other_frameworks(self._trains_otherwise)
        switch_off_plateaus(lambda name: self._journal.add_event("switched_off", name=name))
        watch_rate_finders(lambda: self._stop("rate_finder"))
        after_import("torch", self.watch)

    def watch(self, torch: Any) -> None:
        super().watch(torch)
        around(torch.autograd, "backward", self._backward)
        self._dry_run.prepare(torch)
        self._journal.add_event("loaded_torch")

    def failed(self, error: Exception) -> None:
        self._stop("probe_failed", error=repr(error))

    def _backward(self, backward: Callable[..., Any], *args: Any, **more: Any) -> Any:
        self._backward_passes += 1
        if not self._stages.all:
            self._require_an_update_soon()
        self._in_backward = True
        try:
            return backward(*args, **more)
        finally:
            self._in_backward = False

    def _require_an_update_soon(self) -> None:
        self._first_backward_at = self._first_backward_at or time.monotonic()
        is_late = time.monotonic() >= self._first_backward_at + self._settings.wait
        if is_late and (not self.optimizers or self._backward_passes > _MOST_ACCUMULATED):
            self._stop("never_updates", has_optimizer=bool(self.optimizers))

    def _trains_otherwise(self, framework: str) -> None:
        if not self.optimizers:
            self._stop("other_framework", name=framework)

    def updated(self, optimizer: Any, groups: Groups) -> None:
        stage = self._stages.of_optimizer(optimizer) or self._begin_stage(optimizer, groups)
        stage.groups = groups
        if len(groups) != len(stage.group_names):
            stage.note_groups()
            self._report_stage(stage)
        rates = rates_of(groups)
        stage.updates += 1
        stage.check_rates(rates)
        self._history = self._history or LoopHistory(stage)
        self._history.add_update(stage)
        if self._is_rank_0:
            self._journal.add_update(stage.number, rates)
            self._journal.flush()

        self._updates_in_backward |= self._in_backward
        if stage.updates == REAL_UPDATES:
            self._end_first_updates()
        self._stop_if_due(self._history)

    def _begin_stage(self, optimizer: Any, groups: Groups) -> Stage:
        self._is_rank_0 = not self.rank
        run = self.trainers.current()
        if run and self._history and not self._history.main.trainer:
            self._history = None
        return self._stages.begin(optimizer, groups, run, self.loaded)

    def _end_first_updates(self) -> None:
        self._journal.start_clock(self._settings.wait)
        # An optimizer that a gradient's hook steps would see no update in a dry run.
        if not self._dry_run.is_active and not self._updates_in_backward:
            self._dry_run.begin()

    def scheduler_called(self, call: MethodCall, make: Callable[[], Any]) -> Any:
        if self._is_stopping:
            return make()
        self._dry_run.note_effect()
        stages = self._stages.of_scheduler(call.scheduler)
        tallies = [stage.tally_of(call.scheduler) for stage in stages]
        for stage in stages:
            stage.check_rates(rates_of(stage.groups))
        try:
            result = super().scheduler_called(call, make)
        except Exception as error:
            self._exits.blame_scheduler(error)
            raise
        for stage, tally in zip(stages, tallies):
            stage.expected_rates = rates_of(stage.groups)
            if call.method in tally.methods:
                tally.count(call, stage.updates, self._backward_passes)
        if self._history and tallies and call.method in tallies[0].methods:
            self._history.add_step(tallies[0], call)
        return result

    def trainer_ended(self, run: TrainerRun) -> None:
        self._stages.find_schedulers()
        self._stages.close()
        self._history = None
        self._report_if_unfinished(run)

    def _stop_if_due(self, history: LoopHistory) -> None:
        main = history.main
        wait = self._settings.wait
        total = main.total or (self._settings.steps if main is self._stages.all[0] else None)
        is_at_the_end = total is not None and main.start + main.updates >= total
        is_late = 0 < self._journal.deadline <= time.monotonic()
        if not self._is_rank_0:
            # Were it to stop at a later deadline, rank 0 might wait for it and never report.
            if not wait and (main.updates >= REAL_UPDATES or is_at_the_end):
                self._wait_to_be_killed()
        elif is_at_the_end and (is_late or not wait or not main.total):
            self._stop("reached_total")
        elif self._journal.update_count >= MOST_UPDATES or self._journal.rate_count >= MOST_RATES:
            self._stop("over_limit")
        elif is_late and (wait or self._dry_run.is_active or self._updates_in_backward):
            self._go_on_without_the_job(history, total)

    def _go_on_without_the_job(self, history: LoopHistory, total: int | None) -> NoReturn:
        self._is_stopping = True
        self._stages.find_schedulers()
        try:
            failure = step_to_the_end(history, total, self.trainers.current(), self._journal)
        except UnpredictableError as error:
            self._stop("time_up", why=str(error))
        self._stop("stepped_to_the_end", failure=failure)

    def _report_stage(self, stage: Stage) -> None:
        if self._is_rank_0:
            self._journal.add_event("stage", **stage.describe())

    def _report_if_unfinished(self, run: TrainerRun | None) -> None:
        if run and run.is_unfinished and self._is_rank_0:
            self._journal.add_event("trainer_left", name=run.name, done=run.done, total=run.total)

    def _report_schedulers(self) -> None:
        self._stages.find_schedulers()
        for stage in self._stages.all:
            if stage.tallies:
                self._report_stage(stage)

    def _report_exit(self, failure: dict[str, Any] | None) -> None:
        if self._journal.update_count:
            self._report_schedulers()
            self._report_if_unfinished(self.trainers.current())
            has_read = self._dry_run.has_read_values
            unseen = self.steps_without_updates()
            self._journal.add_event("exit", has_read_values=has_read, steps_without_updates=unseen)
        if failure:
            self._journal.add_event("failure", **failure)

    def _stop(self, reason: str, **facts: Any) -> NoReturn:
        self._is_stopping = True
        with suppress(Exception):
            self._report_schedulers()
            self._journal.add_event("stop", reason=reason, **facts)
        self._wait_to_be_killed()

    def _wait_to_be_killed(self) -> NoReturn:
        try:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            time.sleep(_SECONDS_TO_BE_KILLED)
        finally:
            self._exits.leave_at_once()
