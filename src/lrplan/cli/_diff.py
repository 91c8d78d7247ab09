"""`lrplan diff`: both curves overlaid, and where they part."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any

from lrplan.analysis._diff import diff, paired
from lrplan.analysis._figure import save
from lrplan.analysis._logs import looks_like_log
from lrplan.analysis._overview import Overview
from lrplan.cli import _sources
from lrplan.core._arguments import rate

_EXAMPLES = """examples:
  lrplan diff old.yaml new.yaml --steps-per-epoch 1250
  lrplan diff train.yaml trainer_state.json
  lrplan diff train.yaml "cosine(3e-4, warmup=2%)" --plot both.svg
"""


def add_to(commands: Any) -> None:
    """Declare the command."""
    parser = _sources.command(commands, "diff", "compare two schedules", _EXAMPLES, plots=True)
    parser.add_argument("a", metavar="A", help="a source")
    parser.add_argument("b", metavar="B", help="another, or a log of the run")
    parser.add_argument(
        "--tolerance",
        metavar="SHARE",
        default="1e-12",
        help="the gap that counts as the same, as a share of the peak (default: 1e-12)",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    logs = [not args.format and looks_like_log(text) for text in (args.a, args.b)]
    if any(logs):
        return _against_log(*((args.a, args.b) if logs[1] else (args.b, args.a)), args)
    sources = _sources.read_pair([args.a, args.b], args)
    a, b = map(_sources.runnable, paired(*(source.schedule for source in sources)))
    difference, views = diff(a, b, tolerance=args.tolerance), [Overview(a), Overview(b)]
    notes = [f"{name}: {n}" for name, each in zip("AB", sources, strict=True) for n in each.notes]
    if args.plot:
        save(views, args.plot)
    if args.json:
        print(json.dumps(asdict(difference) | {"a": str(a), "b": str(b), "notes": notes}, indent=2))
    else:
        from lrplan.cli._report import report_difference

        report_difference(views, difference, notes)
    return int(not difference.same)


def _against_log(plan_text: str, log_text: str, args: argparse.Namespace) -> int:
    """Compare planned with used. `--select` is the plan's, or `--select PLAN,RUN` one of each."""
    from lrplan.analysis._audit import audit, in_steps, placed

    name, _, run = (args.select or "").partition(",")
    source = _sources.read(plan_text, argparse.Namespace(**vars(args) | {"select": name or None}))
    log = _sources.log_at(log_text, argparse.Namespace(**vars(args) | {"select": run or None}))
    assert log
    plan = _sources.runnable(placed(source.schedule, log))
    tolerance, rows = rate("--tolerance", args.tolerance), in_steps(plan, log)
    found = audit(plan, log, rows.loosened(tolerance))
    view, dots, notes = Overview(plan), rows.dots(), [*source.notes, *log.notes]
    if args.plot:
        save([view], args.plot, dots)
    if args.json:
        print(json.dumps(asdict(found) | {"a": str(plan), "b": log_text, "notes": notes}, indent=2))
    else:
        from lrplan.cli._report import report_log

        left = "" if found.same else f"The log leaves the plan at step {found.first_step:,}. "
        report_log(view, dots, left + found.explanation, notes)
    return int(not found.same)
