"""`lrplan design`: the decay with the lowest forecast loss, beside the usual ones."""

from __future__ import annotations

import argparse

from lrplan.analysis import require_steps
from lrplan.cli import _flags, _laws, _sources
from lrplan.core import ScheduleError, constant
from lrplan.forecast import rank_design

_EXAMPLES = _flags.examples(
    "design --steps 3k --runs examples/logs/*.csv --save-law law.json",
    "design --steps 4k --law law.json --plot design.svg",
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan design --steps N --runs LOG... [options]"
    parser.epilog = _EXAMPLES
    _laws.add_flags(parser)
    _flags.add_shared(parser, shared=["facts"])


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if args.length is None:
        raise ScheduleError("A design needs the length of the run. Pass --steps.")
    # Any schedule serves to turn a length in tokens or epochs into steps.
    total = require_steps(constant(1).over(_sources.facts(args)), total=True).total or 0
    fitted = _laws.fit_or_load(args)
    with _flags.blaming("total", "--steps"):
        ranking = rank_design(fitted, total)
    _laws.write_outputs(ranking, args)
    return 0
