"""`lrplan forecast` and `lrplan design`: what past runs say about schedules not yet run."""

from __future__ import annotations

import argparse
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrplan.analysis._output import write_whole
from lrplan.cli import _sources
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._recipes import constant, cosine, linear, wsd
from lrplan.core._schedule import Schedule
from lrplan.readers._files import read_text
from lrplan.readers._source import Request, read_source

if TYPE_CHECKING:
    from lrplan.forecast import Law
    from lrplan.forecast._runs import Logged

_FORECAST = """examples:
  lrplan forecast "cosine(3e-4, warmup=2k)" "wsd(3e-4, warmup=2k)" --steps 72k --runs logs/*.csv
  lrplan forecast train.yaml --runs a.csv "b.csv=constant(3e-4, warmup=2k)" --save-law law.json
"""
_DESIGN = """examples:
  lrplan design --runs logs/*.csv --steps 72k
  lrplan design --law law.json --steps 72k --plot design.svg
"""
_LAWS = ("ensemble", "mpl")
_DESIGNED = "the design"


def add_to(commands: Any) -> None:
    """Declare both commands."""
    purpose = "rank schedules by the loss that past runs predict for them"
    forecast = _sources.command(commands, "forecast", purpose, _FORECAST, plots=True)
    forecast.add_argument("sources", metavar="SOURCE", nargs="+", help="a schedule to forecast")
    purpose = "find the decay for which past runs predict the lowest loss"
    design = _sources.command(commands, "design", purpose, _DESIGN, plots=True, completes=False)
    _sources.add_fact_flags(design)
    for parser, run in ((forecast, _forecast), (design, _design)):
        parser.add_argument(
            "--runs",
            metavar="LOG",
            nargs="+",
            action="extend",
            default=[],
            help="logs of past runs; write LOG=SOURCE if the rates do not show the whole schedule",
        )
        parser.add_argument(
            "--law",
            metavar="NAME",
            default=_LAWS[0],
            help="ensemble (the default), mpl (the Multi-Power Law), or a file from --save-law",
        )
        parser.add_argument("--save-law", metavar="FILE", type=Path, help="keep the fitted law")
        parser.set_defaults(run=run)


def _forecast(args: argparse.Namespace) -> int:
    sources = [_sources.read(text, args) for text in args.sources]
    schedules = [_sources.runnable(source.schedule, total=True) for source in sources]
    names = [str(source.path or source.schedule) for source in sources]
    notes = [f"{name}: {n}" for name, s in zip(names, sources, strict=True) for n in s.notes]
    _report(*_law(args), dict(zip(names, schedules, strict=True)), notes, args)
    return 0


def _design(args: argparse.Namespace) -> int:
    if args.length is None:
        raise ScheduleError("A design needs the length of the run. Pass --steps.")
    total = _sources.runnable(constant(1).over(_sources.facts(args)), total=True).total or 0
    law, runs = _law(args)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The report lists them as notes.
        best = law.design(total)
    same: dict[str, Any] = {
        "peak": law.peak,
        "warmup": law.warmup,
        "start": best(0) * bool(law.warmup),
    }
    usual = [cosine(**same, floor="10%"), linear(**same)]
    usual += [wsd(**same)] * (law.warmup < 0.79 * total)
    schedules = {_DESIGNED: best} | {str(s): s.over(total) for s in usual}
    _report(law, runs, schedules, [], args, best)
    return 0


def _law(args: argparse.Namespace) -> tuple[Law, list[Logged]]:
    from lrplan.forecast import Law, fit

    runs = [_run(text, args) for text in args.runs]
    if args.law in _LAWS:
        if not runs:
            raise ScheduleError("There is nothing to learn from. Pass --runs, or a saved --law.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return fit(runs, args.law), runs
    if runs or not os.path.exists(args.law):  # noqa: PTH110 - Path raises on long names
        raise ScheduleError(
            f"--law {brief(args.law)}: Give {' or '.join(_LAWS)} with --runs, "
            "or else a saved law's file alone."
        )
    try:
        return Law.from_json(read_text(Path(args.law))), []
    except ScheduleError as error:
        raise ScheduleError(f"{args.law}: {error}") from None


def _run(text: str, args: argparse.Namespace) -> Logged:
    """Read LOG or LOG=SOURCE. Either may hold "=", so the longest path that exists is the log."""
    from lrplan.forecast._logs import from_log
    from lrplan.readers.logs import read_losses

    ends = [i for i, character in enumerate(text + "=") if character == "="]
    end = next((i for i in reversed(ends) if os.path.exists(text[:i])), ends[0])  # noqa: PTH110
    path, source = text[:end], text[end + 1 :]
    log = read_losses(path, **_sources.columns(args))
    if not source:
        return from_log(path, log)
    # --steps is the length of the runs to come.
    stated = read_source(source, Request(facts=replace(_sources.facts(args), length=None)))
    return from_log(path, log, stated.schedule)


def _report(
    law: Law,
    runs: list[Logged],
    schedules: dict[str, Schedule],
    notes: list[str],
    args: argparse.Namespace,
    design: Schedule | None = None,
) -> None:
    from lrplan.analysis._figure import write
    from lrplan.forecast._picture import Picture
    from lrplan.forecast._ranking import rank

    ranked = rank(law, schedules)
    picture = Picture.of(runs, ranked)
    common = [note for note in ranked[0].notes if all(note in each.notes for each in ranked)]
    own = [f"{each.name}: {note}" for each in ranked for note in each.notes if note not in common]
    notes = [*law.notes, *notes, *common, *own]
    if args.plot:
        write(picture.draw, args.plot)
    if args.save_law:
        write_whole(args.save_law, law.to_json().encode())
    if not args.json:
        from lrplan.cli._report import report_forecasts

        report_forecasts(ranked, picture, notes, design)
        return
    rows = [
        {"schedule": str(each.schedule), "source": each.name, "total": each.schedule.total}
        | dict(zip(("final", "low", "high"), each.final, strict=True))
        | {"tied_with": list(each.ties)}
        for each in ranked
    ]
    keys = ("schedule", "total", "final", "low", "high")
    found = {key: row[key] for row in rows for key in keys if design and row["source"] == _DESIGNED}
    print(json.dumps(found | {"forecasts": rows, "law": law.name, "notes": notes}, indent=2))
