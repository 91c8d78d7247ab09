"""Deciding whether a preview has the whole run, and saying why not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NoReturn

from lrplan.core import ScheduleError
from lrplan.tracing._job import WHY_UNSEEN, why_updates_are_missing
from lrplan.tracing._observation import Event, SchedulerSteps, StageRates
from lrplan.tracing._supervisor import FinishedPreview
from lrplan.tracing.probe._ahead import MOST_RATES, MOST_UPDATES

_RECORD = "To see what the real job applies, record it: lrplan trace -- YOUR COMMAND"
_ROUNDING = 0.01
"""The share by which a scheduler's length may be off, as each job rounds it in its own way."""


@dataclass
class Ending:
    """How the curve of a preview ends.

    Attributes:
        why_partial: Why the curve may not be the whole run, or None if it is.
        scheduler_error: What a scheduler raised at the curve's end, as it will in the real job.
        ended_early: Whether the job has ended by itself, but sooner than something in it states.
        observed: Sentences about the end that state what was seen.
        assumed: Sentences about the end that state what was assumed.
    """

    why_partial: str | None = None
    scheduler_error: str | None = None
    ended_early: bool = False
    observed: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    @property
    def loops_have_ended(self) -> bool:
        """Whether the schedulers have had all the steps that the job's loops would give them."""
        return self.why_partial is None or self.ended_early


def refuse_without_updates(job: FinishedPreview) -> NoReturn:
    """Raise an error that explains why a job has made no update."""
    if job.end == "interrupted":
        raise KeyboardInterrupt
    if stops := job.journal.events("stop"):
        raise ScheduleError(_why_stopped(stops[0]))
    failures = job.journal.events("failure")
    if job.status or any(each.get("needs") in ("write", "network") for each in failures):
        how = f" with exit status {job.status}" if job.status else ""
        raise ScheduleError(
            f"The job failed{how} before its first update.{_way_out(job, failures)}"
        )
    if job.journal.events("loaded_torch"):
        raise ScheduleError(
            "The job ended, and never updated an optimizer of torch. If it changes its weights by "
            "hand, lrplan cannot see its rate. If a script starts it with &, end that with `wait`."
        )
    raise ScheduleError(
        f"The job ended, and never updated an optimizer of torch, or even loaded it. {WHY_UNSEEN}"
    )


def ending_of(job: FinishedPreview, track: list[StageRates]) -> Ending:
    """Explain the end of the main optimizer's updates."""
    last = track[-1]
    length = track[0].start + sum(len(stage.rates) for stage in track)
    stop = next(iter(job.journal.events("stop")), {})
    if left := job.journal.events("trainer_left"):
        return Ending(_why_trainer_left(left[0]))
    if job.end == "exited":
        return _after_exit(job, track, length)
    if stop.get("reason") == "stepped_to_the_end":
        return _after_stepping_on(job, last, length, stop["failure"])
    if stop.get("reason") == "reached_total" or last.start + len(last.rates) == last.total:
        ending = Ending(assumed=["No other stage follows."])
        _name_source_of_length(ending, job, last, length)
        return ending

    planned = f" {last.trainer} plans {last.total:,} updates." if last.total else ""
    if job.end == "interrupted":
        return Ending(f"The preview was interrupted.{planned}")
    if stop and stop["reason"] != "time_up":
        return Ending(_why_stopped(stop) + planned)
    why = stop.get("why", "the job was busy with something other than updates")
    seconds = last.last_time - last.first_time
    pace = f": it made {len(last.rates) / seconds:,.0f} updates a second" if seconds > 1 else ""
    return Ending(
        f"The {job.options.wait:g} seconds of --wait were up, and the rest cannot be worked out, "
        f"because {why}.{planned} To see more, pass a longer --wait{pace}."
    )


def stops_short(stage: StageRates) -> SchedulerSteps | None:
    """Return the scheduler that set a stage's last rates, if it did not get to its planned end."""
    stepped = [each for each in stage.schedulers if each.steps]
    last = max(stepped, key=lambda each: each.updates_at_last_step, default=None)
    if last is None or last.planned is None:
        return None
    updates_between_steps = max(last.updates_at_last_step / last.steps, 1)
    is_in_charge = len(stage.rates) - last.updates_at_last_step <= 2 * updates_between_steps
    return last if is_in_charge and last.position + 1 < (1 - _ROUNDING) * last.planned else None


def planned_in_updates(stage: StageRates, scheduler: SchedulerSteps) -> bool:
    """Return whether a scheduler that is stepped by the epoch has its stage's length in updates."""
    updates = stage.start + len(stage.rates)
    slack = _ROUNDING * updates + scheduler.position  # Each epoch's length may be rounded.
    is_by_epoch = 2 * scheduler.position <= updates
    return is_by_epoch and abs(updates - (scheduler.planned or 0)) <= slack


def _after_exit(job: FinishedPreview, track: list[StageRates], length: int) -> Ending:
    exits = {each["process"]: each for each in job.journal.events("exit")}
    processes = {stage.process for stage in track}
    # A helper may fail while the training goes on. What fails after it may be the next stage.
    last_exit = max((each["time"] for each in exits.values()), default=0)
    failures = job.journal.events("failure")
    failures = [e for e in failures if e["process"] in processes or e["time"] > last_exit]
    if failures and failures[0].get("in_scheduler"):
        return Ending("The job fails there.", scheduler_error=failures[0]["error"])
    if failures or job.status:
        error = failures[0]["error"][:200] if failures else f"exit status {job.status}"
        return Ending(
            f"The job failed with {error}. The real job may not, since a dry run repeats its "
            f"batches and outputs.{_way_out(job, failures)} {_RECORD}"
        )
    if not processes <= exits.keys():
        return Ending(
            "The command ended, but the process that trained did not end by itself. If a script "
            "starts it with &, end that script with `wait`."
        )
    if steps := max(exits[process]["steps_without_updates"] for process in processes):
        return Ending(why_updates_are_missing(steps))
    if why := _why_ended_early(job, track, length, exits):
        return Ending(why, ended_early=True)

    ending = Ending(observed=["That was the whole run."])
    if job.options.steps not in (None, length):
        ending.observed.append("So --steps has no effect.")
    return ending


def _why_ended_early(
    job: FinishedPreview, track: list[StageRates], length: int, exits: dict[str, Event]
) -> str | None:
    if not track[-1].total and length < (job.options.steps or 0):
        return f"The job ended before the {job.options.steps:,} updates that --steps states."
    for stage in track:
        scheduler = stops_short(stage)
        may_have_chosen = exits[stage.process]["has_read_values"] and not stage.trainer
        if scheduler and may_have_chosen and not planned_in_updates(stage, scheduler):
            return (
                f"The job ended before the {scheduler.planned:,} steps that {scheduler.name} plans "
                "for. Either the two lengths disagree, or the job stops early when its loss "
                "stalls, as every loss does in a preview."
            )
    return None


def _after_stepping_on(
    job: FinishedPreview, last: StageRates, length: int, error: str | None
) -> Ending:
    ending = Ending("The job fails there." if error else None, error)
    ending.assumed.append(
        "The time was up, so the job's scheduler was stepped on to the end in the same rhythm. "
        "Nothing else changes a rate after that, and no other stage follows."
    )
    if not error:
        _name_source_of_length(ending, job, last, length)
    return ending


def _name_source_of_length(
    ending: Ending, job: FinishedPreview, last: StageRates, length: int
) -> None:
    if not last.total:
        ending.assumed.append(f"The run has {length:,} updates, as --steps says.")
        return
    ending.observed.append(f"{last.trainer} plans {last.total:,} updates.")
    if job.options.steps not in (None, length):
        ending.observed.append("So --steps has no effect.")


def _why_trainer_left(event: Event) -> str:
    planned = (
        f" of the {event['total']:,} updates that it planned" if event["total"] else " updates"
    )
    return (
        f"{event['name']} stopped after {event['done']:,}{planned}. A callback may have stopped it "
        "because losses are frozen in a preview, or its data may have run out."
    )


def _why_stopped(stop: Event) -> str:
    match stop["reason"]:
        case "other_framework":
            return (
                f"The job trains with {stop['name']}, and never updates an optimizer of torch, so "
                "it was stopped. To check its schedule, pass its script to `lrplan show`, or a "
                "run's log to `lrplan identify`."
            )
        case "never_updates":
            cause = "Is optimizer.step() missing?"
            if not stop["has_optimizer"]:
                cause = "If it changes its weights by hand, lrplan cannot see its rate."
            return (
                "The job computes gradients, but never updates an optimizer of torch, so it was "
                f"stopped. {cause} If its updates begin later, pass a longer --wait."
            )
        case "rate_finder":
            return (
                "The job chooses its rate with Lightning's rate finder, which needs real losses, "
                f"so it was stopped. Preview it with the finder left out. {_RECORD}"
            )
        case "over_limit":
            return f"A preview holds {MOST_UPDATES:,} updates, and {MOST_RATES:,} rates of groups."
        case _:
            return f"The probe failed with {stop['error'][:200]}."


def _way_out(job: FinishedPreview, failures: list[Event]) -> str:
    """Return advice on --writable or --online, or on both if the job's error shows neither."""
    sandbox = job.sandbox
    access = job.options.access
    if sandbox is None or access is None:
        return ""
    needs = {each["needs"] for each in failures if "needs" in each} or {"write", "network"}
    if needs == {"nothing"}:
        return ""
    text = f" It ran in a sandbox ({sandbox.name})."
    if "write" in needs:
        text += (
            f" {sandbox.write_limit} If it must write elsewhere, point its output at a scratch "
            "folder, and pass --writable FOLDER."
        )
    if "network" in needs and not access.online:
        text += f" {sandbox.network_limit} If it needs one, pass --online."
    return text
