"""What `lrplan steer` prints for a person."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

from lrplan.core import rate_label
from lrplan.render._chart import Chart
from lrplan.render._output import printable
from lrplan.render._reports import print_legend, print_notes
from lrplan.render._terminal import open_console, print_chart

_QUIET_SECONDS = 30


def report_steering(facts: Mapping[str, Any], chart: Chart, now: float) -> None:
    """Print a job's plan, where it is, and what became of a request. `facts` are as in --json."""
    with open_console() as console:
        if "after" in facts:
            print_legend(console, ("after", "before"), chart)
        else:
            console.print(printable(str(facts["schedule"]), 400), style="bold", end="\n\n")
        print_chart(console, chart)
        console.print()
        if "after" in facts:
            console.print(_outcome(facts), style="bold")
        for line in _position(facts, now):
            console.print(line)
        waiting = (f"Waiting to be taken: {printable(each, 200)}" for each in facts["pending"])
        print_notes(console, (*facts["notes"], *waiting))


def _outcome(facts: Mapping[str, Any]) -> str:
    new = facts["after"].total
    old = facts["before"].total
    if facts["taken_at"] is None:
        return (
            "The job has not taken the request yet. It will after its next update, or on resuming."
        )
    instead = f" instead of {old:,}" if old and old != new else ""
    end = f" It ends at step {new:,}{instead}." if new else ""
    return f"The job took the request at step {facts['taken_at']:,}.{end}"


def _position(facts: Mapping[str, Any], now: float) -> Iterator[str]:
    step = facts["step"]
    total = facts["total"]
    age = now - facts["seen_at"]
    of = f" of {total:,}" if total else ""
    yield f"Step {step:,}{of}: {facts['phase']}, at a rate of {rate_label(facts['rate'])}."
    if total and step >= total:
        return
    if age > _QUIET_SECONDS + 2 * (facts["seconds_per_step"] or 0):
        yield f"That was {_span(age)} ago. The job has stopped, or is busy with something else."
    elif ends_at := facts["ends_at"]:
        yield f"It should end in {_span(ends_at - now)}, at {_moment(ends_at)}."
    if (deadline := facts["deadline"]) and deadline > now:
        yield f"finish_in will end it by {_moment(deadline)}, and shorten the plan if need be."


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(seconds, 0), 2**37)))
