"""What `forecast` and `design` share: the flags that give a law, and their output."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lrplan.analysis import ScheduleSummary
from lrplan.cli import _sources
from lrplan.configs import read_text
from lrplan.core import ScheduleError, brief
from lrplan.render import (
    forecast_chart,
    print_json,
    ranking_fields,
    save_chart,
    schedule_chart,
    write_whole,
)
from lrplan.sources import Request, expecting_a_log, read_source

if TYPE_CHECKING:
    from lrplan.forecast import FittedLaw, PastRun, Ranking
    from lrplan.logs import Log

_LAWS = ("ensemble", "mpl")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declare where the law comes from, and where it is kept."""
    parser.add_argument(
        "--runs",
        metavar="LOG",
        nargs="+",
        action="extend",
        default=[],
        help="logs or folders of past runs; write LOG=SOURCE if the rates do not show it all",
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
    from lrplan.forecast import (
        FittedLaw,
        Law,
        check_run_count,
        fit,
        notes_on_logs,
        without_warnings,
    )

    if args.law in _LAWS:
        if not args.runs:
            raise ScheduleError("There is nothing to learn from. Pass --runs, or a saved --law.")
        check_run_count(len(args.runs))
        read = [_read_run(text, args) for text in args.runs]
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


def _read_run(text: str, args: argparse.Namespace) -> tuple[PastRun, Log]:
    """Read LOG or LOG=SOURCE. Either may hold "=", so the longest path that exists is the log."""
    from lrplan.forecast import from_log, read_run

    ends = [i for i, character in enumerate(text + "=") if character == "="]
    end = next((i for i in reversed(ends) if os.path.exists(text[:i])), len(text))  # noqa: PTH110
    path, source = text[:end], text[end + 1 :]
    with expecting_a_log(path):
        log, loss_rows = read_run(path, **_sources.request(args).columns)
        if not source:
            return from_log(path, log, None, loss_rows), log
    # --steps is the length of the run to come, not of this past one.
    stated = read_source(source, Request(facts=replace(_sources.facts(args), length=None)))
    return from_log(path, log, stated.schedule, loss_rows), log


def write_outputs(ranking: Ranking, args: argparse.Namespace) -> None:
    """Write the files that the flags ask for, and print the ranking."""
    chart = forecast_chart(ranking.candidates, ranking.fitted.runs)
    if args.plot:
        rates = ranking.design and schedule_chart(ScheduleSummary(ranking.design.schedule))
        save_chart(chart, args.plot, above=rates)
    if args.save_law:
        write_whole(args.save_law, ranking.fitted.law.to_json().encode())
    if args.json:
        print_json(ranking_fields(ranking))
    else:
        from lrplan.render import report_ranking

        report_ranking(ranking, chart)
