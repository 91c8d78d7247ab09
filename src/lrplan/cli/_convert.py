"""`lrplan convert`: the same curve in another library's own terms."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict, replace
from typing import Any

from lrplan.analysis._targets import TARGETS
from lrplan.cli import _flags, _sources

_EXAMPLES = _flags.examples(
    'convert "cosine(3e-4, warmup=2%)" --steps 50k --to optax',
    "convert examples/fairseq.yaml --to python > schedule.py",
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    usage, purpose = "convert SOURCE --to DIALECT", "write a schedule in another library's terms"
    with _flags.command(commands, usage, purpose, _EXAMPLES, _run, plots=False) as parser:
        parser.add_argument("source", metavar="SOURCE", help=_flags.SOURCE)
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


def _run(args: argparse.Namespace) -> int:
    from lrplan.analysis._convert import convert

    source = _sources.read(args.source, args)
    result = convert(_sources.runnable(source.schedule), args.to, approximate=args.approximate)
    result = replace(result, notes=(*result.notes, *source.notes))
    if args.json:
        print(json.dumps(asdict(result), indent=2))
    else:  # Only the code goes to standard output, which can then be saved as it is.
        from lrplan.cli._reports._console import report_notes

        sys.stdout.write(result.code or "")
        if result.exact:
            print(f"Exact, checked at {result.checked}.", file=sys.stderr)
        elif result.code:
            print("Not exact.", file=sys.stderr)
        else:
            print(
                "Not exact. Pass --approximate for the nearest, or use --to python.",
                file=sys.stderr,
            )
        report_notes(result.notes, sys.stderr)
    return int(result.code is None)
