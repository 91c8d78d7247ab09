"""`lrplan steer`: where a running job is on its plan, and requests to change that."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

from lrplan import render
from lrplan.analysis import ScheduleSummary
from lrplan.cli import _flags, _sources
from lrplan.core import SCHEDULE_OPTIONS, SHAPES, ScheduleError, rate
from lrplan.scheduler import Edit, last_to_end, phase_at
from lrplan.steering import Sender, Status

_EXAMPLES = """examples, for a job with Scheduler(..., control="runs/a"):
  lrplan steer runs/a
  lrplan steer runs/a --cooldown 2000
"""
_BELONGS_TO = {"floor": ["cooldown"], "shape": ["cooldown"], "blend": ["switch", "scale"]}


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan steer FOLDER [options]"
    parser.epilog = _EXAMPLES
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the job's control=")
    edits = parser.add_mutually_exclusive_group()
    edits.add_argument("--cooldown", metavar="N", help="decay over N steps from now, and end")
    edits.add_argument("--extend", metavar="N", help="end at step N, or with +N, that much later")
    edits.add_argument("--switch", metavar="SOURCE", help="follow this schedule from now on")
    edits.add_argument("--scale", metavar="FACTOR", help="multiply the rate from now on")
    edits.add_argument(
        "--new-stage", metavar="SOURCE", help="begin this schedule now, from its own step 0"
    )
    parser.add_argument("--floor", metavar="RATE", help="where the cooldown ends (default: 0)")
    parser.add_argument("--shape", choices=SHAPES, help="of the cooldown (default: linear)")
    parser.add_argument("--blend", metavar="N", help="steps to fade into --switch or --scale")
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        default="10",
        help="how long to wait for the job to take the request (default: 10)",
    )
    _flags.add_shared(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with _flags.blaming("wait", "--wait"):
        wait = rate("wait", args.wait)
    for option, flags in _BELONGS_TO.items():
        if getattr(args, option) is not None and all(getattr(args, f) is None for f in flags):
            raise ScheduleError(f"--{option} is for --{' or --'.join(flags)}.")
    sender = Sender(args.folder)
    before = sender.status()
    edit = _edit(args)
    with (
        _flags.blaming("over", "--cooldown"),
        _flags.blaming("total", "--extend"),
        _flags.blaming("by", "--scale"),
    ):
        outcome = sender.send(edit, wait) if edit else None
    status = outcome.status if outcome else before
    pending = [*sender.pending(status)]
    facts = _facts(status) | {"pending": pending, "notes": outcome.notes if outcome else []}
    if outcome:
        facts |= {
            "before": last_to_end(before.schedules),
            "after": outcome.schedule,
            "taken_at": outcome.step,
        }
        chart = render.difference_chart(outcome.schedule, last_to_end(before.schedules))
    else:
        chart = render.schedule_chart(ScheduleSummary(last_to_end(status.schedules)))
    if args.json:
        render.print_json(facts)
    else:
        render.report_steering(facts, chart, time.time())
    if args.plot:  # Last, so that a failure here does not hide that the request was sent.
        render.save_chart(chart, args.plot)
    return 0


def _edit(args: argparse.Namespace) -> Edit | None:
    options = {name: value for name in _BELONGS_TO if (value := getattr(args, name)) is not None}
    if args.cooldown is not None:
        return Edit("cooldown", {"over": args.cooldown, **options})
    if args.scale is not None:
        return Edit("scale", {"by": args.scale, **options})
    for name, option in SCHEDULE_OPTIONS.items():
        if (source := getattr(args, name)) is not None:
            return Edit(name, {option: _sources.read(source, args).schedule.to_json(), **options})
    return None if args.extend is None else Edit("extend", {"total": args.extend})


def _facts(status: Status) -> dict[str, Any]:
    """Describe where the job is. Times are seconds since 1970."""
    schedule = last_to_end(status.schedules)
    ends_at = None
    if schedule.total and status.seconds_per_step:
        ends_at = status.time + max(schedule.total - status.step, 0) * status.seconds_per_step
    return {
        "step": status.step,
        "total": schedule.total,
        "rate": status.rate,
        "phase": phase_at(schedule, status.step),
        "schedule": schedule,
        "seen_at": status.time,
        "seconds_per_step": status.seconds_per_step,
        "ends_at": ends_at,
        "deadline": status.deadline,
    }
