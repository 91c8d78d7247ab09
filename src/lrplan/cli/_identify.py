"""`lrplan identify`: the schedule that a log came from."""

from __future__ import annotations

import argparse
from typing import Any

from lrplan import render
from lrplan.analysis import Identification, LoggedRates, identify_with_rows
from lrplan.cli import _flags, _sources
from lrplan.sources import open_log

_EXAMPLES = _flags.examples(
    "identify examples/logs/cosine.csv",
    "identify examples/logs/wsd.csv --rate-column lr --plot fit.svg",
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan identify LOG [options]"
    parser.epilog = _EXAMPLES
    parser.add_argument("log", metavar="LOG", help=_flags.LOG)
    _flags.add_shared(parser, shared=["select"])


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    return report(*identify_with_rows(open_log(args.log, _sources.request(args))), args)


def report(
    found: Identification,
    rows: LoggedRates,
    args: argparse.Namespace,
    more: dict[str, Any] | None = None,
) -> int:
    """Print what was found, with `more` keys in JSON, and return the exit status."""
    chart = render.identification_chart(found.schedule, rows) if found.schedule else None
    if args.plot and chart:
        render.save_chart(chart, args.plot)
    if args.json:
        render.print_json(vars(found) | (more or {}))
    else:
        render.report_identification(found, chart)
    return int(found.schedule is None)
