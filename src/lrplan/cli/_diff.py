"""`lrplan diff`: draws two curves together, and says where they part."""

from __future__ import annotations

import argparse

from lrplan import render
from lrplan.analysis import compare_run, compare_sources, compare_with_log
from lrplan.cli import _flags, _sources
from lrplan.core import rate
from lrplan.sources import is_log, open_log

_EXAMPLES = _flags.examples(
    'diff "cosine(3e-4, warmup=2%)" "wsd(3e-4, warmup=2%)" --steps 50k',
    'diff "wsd(0.01, warmup=100, total=1500)" examples/logs/wsd.csv',
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan diff A [B] [options]"
    parser.epilog = _EXAMPLES
    parser.add_argument("a", metavar="A", help=_flags.SOURCE)
    parser.add_argument(
        "b",
        metavar="B",
        nargs="?",
        help=f"another, or {_flags.LOG}. Not needed if A is a run's folder with its plan",
    )
    parser.add_argument(
        "--tolerance",
        metavar="SHARE",
        default="1e-12",
        help="the gap that counts as the same, as a share of the peak (default: 1e-12)",
    )
    _flags.add_shared(parser)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with _flags.blaming("tolerance", "--tolerance"):
        args.tolerance = rate("tolerance", args.tolerance)
    if args.b is None:
        return _plan_and_log(None, args.a, args)
    if is_log(args.b, _sources.request(args)):
        return _plan_and_log(args.a, args.b, args)
    if is_log(args.a, _sources.request(args)):
        return _plan_and_log(args.b, args.a, args)
    return _two_schedules(args)


def _two_schedules(args: argparse.Namespace) -> int:
    """Compare two schedules. `--select NAME` is for both, and `--select A,B` names one for each."""
    names = (args.select or "").split(",")
    first, second = _sources.read_several([args.a, args.b], args, [names[0], names[-1]])
    comparison = compare_sources(first, second, args.tolerance)
    a, b, difference, notes = comparison
    chart = render.difference_chart(a, b)
    if args.plot:
        render.save_chart(chart, args.plot)
    if args.json:
        render.print_json(vars(difference) | {"a": a, "b": b, "notes": notes})
    else:
        render.report_difference(comparison, chart)
    return int(not difference.same)


def _plan_and_log(plan_text: str | None, log_text: str, args: argparse.Namespace) -> int:
    """Compare a plan with a log.

    `--select PLAN,RUN` names the config and the log's run. A number alone names the run.
    """
    name, comma, run = (args.select or "").partition(",")
    if name.isdecimal() and not comma:
        run = name
        name = ""
    flags = _sources.changed(args, select=name or None)
    for_log = _sources.request(_sources.changed(args, select=run or None))
    if plan_text is None:
        comparison = compare_run(log_text, _sources.request(flags), for_log, args.tolerance)
    else:
        source = _sources.read(plan_text, flags)
        comparison = compare_with_log(source, open_log(log_text, for_log), args.tolerance)
    plan, rows, difference, notes = comparison
    chart = render.log_chart(plan, rows)
    if args.plot:
        render.save_chart(chart, args.plot)
    if args.json:
        render.print_json(vars(difference) | {"a": plan, "b": log_text, "notes": notes})
    else:
        render.report_log_comparison(comparison, chart)
    return int(not difference.same)
