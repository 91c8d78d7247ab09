"""`lrplan forecast`: schedules not yet run, ranked by the loss that past runs predict."""

from __future__ import annotations

import argparse
from typing import Any

from lrplan.cli import _flags, _laws, _sources
from lrplan.core import ScheduleError

_EXAMPLES = _flags.examples(
    'forecast "cosine(0.01, warmup=100)" "wsd(0.01, warmup=100)" \\\n'
    "      --steps 3k --runs examples/logs/*.csv --save-law law.json",
    'forecast "linear(0.01, warmup=100)" --steps 3k --law law.json',
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    usage = "forecast SOURCE... --runs LOG..."
    purpose = "rank schedules by the loss that past runs predict for them"
    with _flags.command(commands, usage, purpose, _EXAMPLES, _run) as parser:
        # `_run` checks that there is one, because it can say why it seems to be missing.
        parser.add_argument(
            "sources", metavar="SOURCE", nargs="+", help=_flags.SOURCE
        ).required = False
        _laws.add_flags(parser)


def _run(args: argparse.Namespace) -> int:
    from lrplan.forecast import named_schedules, rank_schedules

    if not args.sources:
        raise ScheduleError(
            "There is no schedule to forecast. Put it before --runs, which takes all that follows."
        )
    sources = _sources.read_several(args.sources, args, [args.select] * len(args.sources))
    schedules, notes = named_schedules(sources)
    _laws.write_outputs(rank_schedules(_laws.fit_or_load(args), schedules, notes), args)
    return 0
