"""`lrplan forecast`: schedules not yet run, ranked by the loss that past runs predict."""

from __future__ import annotations

import argparse

from lrplan.cli import _flags, _laws, _sources
from lrplan.core import ScheduleError
from lrplan.forecast import named_schedules, rank_schedules

_EXAMPLES = _flags.examples(
    'forecast "cosine(0.01, warmup=100)" "wsd(0.01, warmup=100)" \\\n'
    "      --steps 3k --runs examples/logs/*.csv --save-law law.json",
    'forecast "linear(0.01, warmup=100)" --steps 3k --law law.json',
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan forecast SOURCE... --runs LOG... [options]"
    parser.epilog = _EXAMPLES
    # `run` checks that there is one, because it can say why it seems to be missing.
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=_flags.SOURCE).required = False
    _laws.add_flags(parser)
    _flags.add_shared(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    if not args.sources:
        raise ScheduleError(
            "There is no schedule to forecast. Put it before --runs, which takes all that follows."
        )
    sources = _sources.read_several(args.sources, args, [args.select] * len(args.sources))
    schedules, notes = named_schedules(sources)
    _laws.write_outputs(rank_schedules(_laws.fit_or_load(args), schedules, notes), args)
    return 0
