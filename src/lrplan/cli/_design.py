"""`lrplan design`: the decay with the lowest forecast loss, beside the usual ones."""

from __future__ import annotations

import argparse
from typing import Any

from lrplan.analysis import require_steps
from lrplan.cli import _flags, _laws, _sources
from lrplan.core import ScheduleError, constant

_EXAMPLES = _flags.examples(
    "design --steps 3k --runs examples/logs/*.csv --save-law law.json",
    "design --steps 4k --law law.json --plot design.svg",
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    usage = "design --steps N --runs LOG..."
    purpose = "find the decay for which past runs predict the lowest loss"
    with _flags.command(commands, usage, purpose, _EXAMPLES, _run, shared=["facts"]) as parser:
        _laws.add_flags(parser)


def _run(args: argparse.Namespace) -> int:
    from lrplan.forecast import rank_design

    if args.length is None:
        raise ScheduleError("A design needs the length of the run. Pass --steps.")
    # Any schedule serves to turn a length in tokens or epochs into steps.
    total = require_steps(constant(1).over(_sources.facts(args)), total=True).total or 0
    fitted = _laws.fit_or_load(args)
    with _flags.blaming("total", "--steps"):
        ranking = rank_design(fitted, total)
    _laws.write_outputs(ranking, args)
    return 0
