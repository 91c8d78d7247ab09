"""`lrplan convert`: writes the same curve in another library's own terms."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from lrplan.analysis import require_steps
from lrplan.cli import _flags, _sources
from lrplan.libraries import targets
from lrplan.render import print_json

_EXAMPLES = _flags.examples(
    'convert "cosine(3e-4, warmup=2%)" --steps 50k --to optax',
    "convert examples/fairseq.yaml --to lrplan",
    'convert "wsd(2e-5, warmup=3%)" --steps 900 --to transformers --yaml',
    "convert examples/fairseq.yaml --to python > schedule.py",
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    usage = "convert SOURCE --to DIALECT"
    purpose = "write a schedule in another library's terms, or in lrplan's"
    with _flags.command(commands, usage, purpose, _EXAMPLES, _run, plots=False) as parser:
        parser.add_argument("source", metavar="SOURCE", help=_flags.SOURCE)
        parser.add_argument(
            "--to",
            metavar="DIALECT",
            required=True,
            choices=["lrplan", *targets(), "python"],
            help="one of %(choices)s",
        )
        parser.add_argument(
            "--yaml", action="store_true", help="for transformers: the keys of a Trainer's config"
        )
        parser.add_argument(
            "--approximate", action="store_true", help="print the nearest if nothing is exact"
        )


def _run(args: argparse.Namespace) -> int:
    from lrplan.analysis import convert

    source = _sources.read(args.source, args)
    result = convert(
        require_steps(source.schedule), args.to, approximate=args.approximate, yaml=args.yaml
    )
    result = replace(result, notes=(*result.notes, *source.notes))
    if args.json:
        print_json(vars(result))
    else:
        from lrplan.render import report_conversion

        report_conversion(result)
    return int(result.code is None)
