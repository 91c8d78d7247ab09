"""`lrplan identify`: the schedule that a log came from."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from lrplan.cli import _flags, _sources
from lrplan.render import identification_chart, print_json, save_chart
from lrplan.sources import open_log

if TYPE_CHECKING:
    from lrplan.analysis import Identification, LoggedRates

_EXAMPLES = _flags.examples(
    "identify examples/logs/cosine.csv",
    "identify examples/logs/wsd.csv --rate-column lr --plot fit.svg",
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    purpose = "name the schedule that a training log came from"
    with _flags.command(
        commands, "identify LOG", purpose, _EXAMPLES, _run, shared=["select"]
    ) as parser:
        parser.add_argument("log", metavar="LOG", help=_flags.LOG)


def _run(args: argparse.Namespace) -> int:
    from lrplan.analysis import identify_with_rows

    return report(*identify_with_rows(open_log(args.log, _sources.request(args))), args)


def report(
    found: Identification,
    rows: LoggedRates,
    args: argparse.Namespace,
    more: dict[str, Any] | None = None,
) -> int:
    """Print what was found, with `more` keys in JSON, and return the exit status."""
    chart = identification_chart(found.schedule, rows) if found.schedule else None
    if args.plot and chart:
        save_chart(chart, args.plot)
    if args.json:
        print_json(vars(found) | (more or {}))
    else:
        from lrplan.render import report_identification

        report_identification(found, chart)
    return int(found.schedule is None)
