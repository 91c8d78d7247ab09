"""`lrplan diff`: both curves overlaid, and where they part."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from typing import Any

from lrplan.analysis._diff import diff, paired
from lrplan.analysis._figure import save
from lrplan.analysis._overview import Overview
from lrplan.cli import _sources

_EXAMPLES = """examples:
  lrplan diff old.yaml new.yaml --steps-per-epoch 1250
  lrplan diff train.yaml "cosine(3e-4, warmup=2%)" --plot both.svg
"""


def add_to(commands: Any) -> None:
    """Declare the command."""
    parser = _sources.command(commands, "diff", "compare two schedules", _EXAMPLES, plots=True)
    parser.add_argument("a", metavar="A", help="a source")
    parser.add_argument("b", metavar="B", help="another; without a length, it takes that of A")
    parser.add_argument(
        "--tolerance",
        metavar="SHARE",
        default="1e-12",
        help="the gap that counts as the same, as a share of the peak (default: 1e-12)",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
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
