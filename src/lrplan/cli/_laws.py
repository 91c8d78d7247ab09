"""What `forecast` and `design` share: the flags that choose a loss law, and their output."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from pathlib import Path

from lrplan import render
from lrplan.cli import _sources
from lrplan.configs import read_text
from lrplan.core import ScheduleError, brief
from lrplan.forecast import (
    FittedLaw,
    Law,
    PastRun,
    Ranking,
    check_run_count,
    fit,
    from_record,
    notes_on_logs,
    saved_schedule,
    without_warnings,
)
from lrplan.logs import ColumnNames, Log, RunPlace, read_run, runs_under
from lrplan.sources import SourceOptions, expecting_a_log, read_source

_LAWS = ("ensemble", "mpl")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where the law comes from, and where to save it."""
    parser.add_argument(
        "--runs",
        metavar="LOG",
        nargs="+",
        action="extend",
        default=[],
        help="past runs' logs, folders or parent folder; LOG=SOURCE states a run's schedule",
    )
    parser.add_argument(
        "--law",
        metavar="NAME",
        default=_LAWS[0],
        help="ensemble (the default), mpl (the Multi-Power Law), or a file from --save-law",
    )
    parser.add_argument("--save-law", metavar="FILE", type=Path, help="keep the fitted law")


def fit_or_load(args: argparse.Namespace) -> FittedLaw:
    """Fit a law to `--runs`, or read the one that `--law` names."""
    if args.law in _LAWS:
        if not args.runs:
            raise ScheduleError("There is nothing to learn from. Pass --runs, or a saved --law.")
        places = [pair for text in args.runs for pair in _places(text)]
        check_run_count(len(places))
        read = [_read_run(place, source, args) for place, source in places]
        runs = [run for run, _ in read]
        with without_warnings():
            return FittedLaw(fit(runs, args.law), runs, notes_on_logs(read))
    if args.runs or not os.path.exists(args.law):  # noqa: PTH110 - Path raises on long names
        raise ScheduleError(
            f"--law {brief(args.law)}: Give {' or '.join(_LAWS)} with --runs, "
            "or else a saved law's file alone."
        )
    try:
        return FittedLaw(Law.from_json(read_text(Path(args.law))))
    except ScheduleError as error:
        raise error.at(args.law) from None


def _places(text: str) -> list[tuple[RunPlace, str]]:
    """Return the runs that LOG or LOG=SOURCE names, each with that SOURCE."""
    # Either side may hold "=", so the longest path that exists is the log.
    ends = [i for i, character in enumerate(text + "=") if character == "="]
    end = next((i for i in reversed(ends) if os.path.exists(text[:i])), len(text))  # noqa: PTH110
    return [(place, text[end + 1 :]) for place in runs_under(Path(text[:end]))]


def _read_run(place: RunPlace, source: str, args: argparse.Namespace) -> tuple[PastRun, Log]:
    with expecting_a_log(str(place.path)):
        record = read_run(place.path, ColumnNames(**_sources.request(args).columns))
        if not source:
            return from_record(place.name, record, saved=saved_schedule(place.path)), record.log
    # --steps is the length of the run to come, not of this past one.
    stated = read_source(source, SourceOptions(facts=replace(_sources.facts(args), length=None)))
    return from_record(place.name, record, stated.schedule), record.log


def write_outputs(ranking: Ranking, args: argparse.Namespace) -> None:
    """Write the files that the flags ask for, and print the ranking."""
    chart = render.forecast_chart(ranking.candidates, ranking.fitted.runs)
    if args.plot:
        render.save_chart(chart, args.plot, above=render.design_chart(ranking))
    if args.save_law:
        render.write_whole(args.save_law, ranking.fitted.law.to_json().encode())
    if args.json:
        render.print_json(render.ranking_fields(ranking))
    else:
        render.report_ranking(ranking, chart)
