"""`lrplan convert`: the same curve in another library's own terms."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict, replace
from typing import Any

from lrplan.analysis._labels import printable
from lrplan.analysis._targets import TARGETS
from lrplan.cli import _sources

_EXAMPLES = """examples:
  lrplan convert train.yaml --to optax
  lrplan convert "wsd(3e-4, warmup=2%)" --steps 50k --to python > schedule.py
"""


def add_to(commands: Any) -> None:
    """Declare the command."""
    parser = _sources.command(
        commands, "convert", "write a schedule in another library's terms", _EXAMPLES
    )
    parser.add_argument("source", metavar="SOURCE", help="the schedule or config to translate")
    parser.add_argument(
        "--to",
        metavar="DIALECT",
        required=True,
        choices=[*TARGETS, "python"],
        help="one of %(choices)s",
    )
    parser.add_argument(
        "--approximate", action="store_true", help="give the nearest if nothing is exact"
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from lrplan.analysis._convert import convert

    source = _sources.read(args.source, args)
    result = convert(_sources.runnable(source.schedule), args.to, approximate=args.approximate)
    result = replace(result, notes=(*result.notes, *source.notes))
    if args.json:
        print(json.dumps(asdict(result), indent=2))
    else:  # Only the code goes to standard output, which can then be saved as it is.
        sys.stdout.write(result.code or "")
        verdict = [f"Exact, checked at {result.checked}."] if result.exact else []
        hint = [] if result.code else ["Pass --approximate to get it, or use --to python."]
        print(*verdict, *map(printable, result.notes), *hint, sep="\n", file=sys.stderr)
    return int(result.code is None)
