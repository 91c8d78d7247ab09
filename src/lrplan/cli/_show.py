"""`lrplan show`: a plot, the phases, the notes and the keys that were read."""

from __future__ import annotations

import argparse

from lrplan import render
from lrplan.analysis import ScheduleSummary, on_one_axis
from lrplan.cli import _flags, _sources
from lrplan.configs import IncompleteError
from lrplan.core import ScheduleError, count, duration
from lrplan.render import printable

_EXAMPLES = _flags.examples(
    'show "cosine(3e-4, warmup=2%, floor=10%)" --steps 50k --at 0,1k',
    "show examples/fairseq.yaml --set optimization.lr=1e-4 --plot plan.svg",
    'show "cosine(warmup=2%)" "wsd(warmup=2%)" examples/fairseq.yaml',
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan show SOURCE... [options]"
    parser.epilog = _EXAMPLES
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=_flags.SOURCE)
    add_at_flag(parser)
    _flags.add_shared(parser)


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


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    positions = positions_asked_for(args)
    if args.sources[1:]:
        return _compare(args, positions)
    try:
        source = _sources.read(args.sources[0], args)
    except IncompleteError as error:
        if args.plot:
            raise
        if args.json:
            render.print_json(
                render.incomplete_schedule_fields(error, positions, error.message(_flags.as_flag))
            )
        else:
            print(printable(_flags.worded(error)))
        return 0
    summary = ScheduleSummary(source.schedule, source.stop)
    readings = [summary.reading_at(position) for position in positions]
    if args.plot:
        render.save_chart(render.schedule_chart(summary), args.plot)
    if args.json:
        render.print_json(render.schedule_fields(source, summary, readings))
    else:
        missing = {fact: _flags.flag_for(fact) for fact in summary.needs_for(readings)}
        render.report_schedule(source, summary, readings, missing)
    return 0


def _compare(args: argparse.Namespace, positions: list[int | str]) -> int:
    """Show several sources. `--select NAME` applies to all, and `--select A,B` to one each."""
    if (count := len(args.sources)) > render.MOST_COMPARED:
        raise ScheduleError(
            f"{count} sources are over the limit of {render.MOST_COMPARED} in one picture."
        )
    names = (args.select or "").split(",")
    if len(names) not in (1, count):
        raise ScheduleError(f"--select has {len(names)} names for {count} sources.")
    sources = on_one_axis(_sources.read_several(args.sources, args, (names * count)[:count]))
    summaries = [ScheduleSummary(each.schedule, each.stop) for each in sources]
    chart = render.comparison_chart(
        summaries, [str(each.path or each.schedule) for each in sources]
    )
    readings = [[each.reading_at(position) for position in positions] for each in summaries]
    if args.plot:
        render.save_chart(chart, args.plot)
    if args.json:
        render.print_json(
            {"schedules": [*map(render.schedule_fields, sources, summaries, readings)]}
        )
    else:
        render.report_comparison(sources, summaries, readings, chart)
    return 0
