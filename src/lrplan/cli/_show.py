"""`lrplan show`: a plot, the phases, the notes and the keys that were read."""

from __future__ import annotations

import argparse
from typing import Any

from lrplan.analysis import ScheduleSummary, on_one_axis
from lrplan.cli import _flags, _sources
from lrplan.configs import IncompleteError
from lrplan.core import ScheduleError, count, duration
from lrplan.render import (
    MOST_COMPARED,
    comparison_chart,
    incomplete_schedule_fields,
    print_json,
    printable,
    save_chart,
    schedule_chart,
    schedule_fields,
)

_EXAMPLES = _flags.examples(
    'show "cosine(3e-4, warmup=2%, floor=10%)" --steps 50k --at 0,1k',
    "show examples/fairseq.yaml --set optimization.lr=1e-4 --plot plan.svg",
    'show "cosine(warmup=2%)" "wsd(warmup=2%)" examples/fairseq.yaml',
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    purpose = "plot a schedule with its phases and quirks, or compare several"
    with _flags.command(commands, "show SOURCE...", purpose, _EXAMPLES, _run) as parser:
        parser.add_argument("sources", metavar="SOURCE", nargs="+", help=_flags.SOURCE)
        add_at_flag(parser)


def add_at_flag(parser: argparse.ArgumentParser) -> None:
    """Declare `--at`."""
    parser.add_argument(
        "--at",
        metavar="N,N",
        action="append",
        default=[],
        help='also print the values at these positions, such as 4000, 50%% or "500B tokens"',
    )


def positions_asked_for(args: argparse.Namespace) -> list[int | str]:
    """Read `--at`. A position is a step, or an amount with its unit."""
    texts = [text for listed in args.at for text in listed.split(",")]
    return list(dict.fromkeys(map(_position, texts)))


def _position(text: str) -> int | str:
    with _flags.blaming("at", "--at"):
        if text.strip().replace(".", "", 1).isdecimal():
            return count("at", text, least=0)
        return duration(text, "at").written


def _run(args: argparse.Namespace) -> int:
    positions = positions_asked_for(args)
    if args.sources[1:]:
        return _compare(args, positions)
    try:
        source = _sources.read(args.sources[0], args)
    except IncompleteError as error:
        if args.plot:
            raise
        if args.json:
            print_json(incomplete_schedule_fields(error, positions, error.message(_flags.as_flag)))
        else:
            print(printable(_flags.worded(error)))
        return 0
    summary = ScheduleSummary(source.schedule, source.stop)
    readings = [summary.reading_at(position) for position in positions]
    if args.plot:
        save_chart(schedule_chart(summary), args.plot)
    if args.json:
        print_json(schedule_fields(source, summary, readings))
    else:
        from lrplan.render import report_schedule

        missing = {fact: _flags.flag_for(fact) for fact in summary.needs_for(readings)}
        report_schedule(source, summary, readings, missing)
    return 0


def _compare(args: argparse.Namespace, positions: list[int | str]) -> int:
    """`--select NAME` is for all sources, and `--select A,B` picks one for each."""
    if (count := len(args.sources)) > MOST_COMPARED:
        raise ScheduleError(
            f"{count} sources are over the limit of {MOST_COMPARED} in one picture."
        )
    names = (args.select or "").split(",")
    if len(names) not in (1, count):
        raise ScheduleError(f"--select has {len(names)} names for {count} sources.")
    sources = on_one_axis(_sources.read_several(args.sources, args, (names * count)[:count]))
    summaries = [ScheduleSummary(each.schedule, each.stop) for each in sources]
    chart = comparison_chart(summaries, [str(each.path or each.schedule) for each in sources])
    readings = [[each.reading_at(position) for position in positions] for each in summaries]
    if args.plot:
        save_chart(chart, args.plot)
    if args.json:
        print_json({"schedules": [*map(schedule_fields, sources, summaries, readings)]})
    else:
        from lrplan.render import report_comparison

        report_comparison(sources, summaries, readings, chart)
    return 0
