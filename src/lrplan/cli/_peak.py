"""`lrplan peak`: the best peak of a sweep, or for a larger run."""

from __future__ import annotations

import argparse
import re
from contextlib import ExitStack
from dataclasses import fields

from lrplan import render
from lrplan.cli import _flags
from lrplan.core import ScheduleError, brief
from lrplan.peak import best_peak

_EXAMPLES = _flags.examples(
    "peak examples/sweep",
    "peak examples/sweep --steps 3k --plot valley.svg",
    "peak --params 1B --tokens 20B",
)
_BETWEEN_PAIRS = re.compile(r",(?=[^,=]+=)(?![^(\[{]*[)\]}])")
"""A comma before another KEY=, unless it is inside brackets, as in `opt=Adam(b1=0.9,b2=0.95)`."""
_TARGET = {
    "params": "the model's parameters, without embeddings",
    "tokens": "the tokens that it trains on",
}


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan peak RUN... [options]"
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "runs", metavar="RUN", nargs="*", help="a log, a run's or a sweep's folder, or a table"
    )
    parser.add_argument(
        "--kind",
        metavar="KIND",
        help="pretraining, finetuning or mup; by default, as the runs' settings show",
    )
    for name, meaning in _TARGET.items():
        parser.add_argument(f"--{name}", metavar="N", help=f"of the run to come: {meaning}")
    parser.add_argument(
        "--sweep-steps", metavar="N", help="the planned length of runs that are not finished"
    )
    _flags.add_shared(parser, shared=["length", "batch_size", "seq_len", "select"])


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    names = (*_TARGET, "kind", "batch_size", "seq_len", "sweep_steps")
    options = {name: getattr(args, name) for name in names}
    options |= {role: getattr(args, f"{role}_column") for role in _flags.COLUMNS}
    with ExitStack() as stack:
        for name in (*names, "steps"):
            stack.enter_context(_flags.blaming(name, f"--{name.replace('_', '-')}"))
        advice = best_peak(args.runs, steps=args.length, select=_selection(args.select), **options)
    chart = render.valley_chart(advice)
    if args.plot:
        render.save_chart(chart, args.plot)
    if args.json:
        found = {f.name: getattr(advice, f.name) for f in fields(advice) if f.compare}
        render.print_json(found | {"runs": [run._asdict() for run in advice.runs]})
    else:
        render.report_peak(advice, chart)
    return 0


def _selection(text: str | None) -> dict[str, str]:
    pairs = [part.partition("=") for part in _BETWEEN_PAIRS.split(text)] if text else []
    if not all(equals for _, equals, _ in pairs):
        raise ScheduleError(f"--select {brief(text)} is not KEY=VALUE, as in optimizer=adamw.")
    return {key.strip(): value for key, _, value in pairs}
