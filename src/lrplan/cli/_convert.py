"""`lrplan convert`: writes the same curve in another library's own terms."""

from __future__ import annotations

import argparse
from dataclasses import replace

from lrplan import render
from lrplan.analysis import convert, require_steps
from lrplan.cli import _flags, _sources
from lrplan.libraries import targets

_EXAMPLES = _flags.examples(
    'convert "cosine(3e-4, warmup=2%)" --steps 50k --to optax',
    "convert examples/fairseq.yaml --to lrplan",
    'convert "wsd(2e-5, warmup=3%)" --steps 900 --to transformers --yaml',
    "convert examples/fairseq.yaml --to python > schedule.py",
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan convert SOURCE --to DIALECT [options]"
    parser.epilog = _EXAMPLES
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
    _flags.add_shared(parser, plots=False)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    source = _sources.read(args.source, args)
    result = convert(
        require_steps(source.schedule), args.to, approximate=args.approximate, yaml=args.yaml
    )
    result = replace(result, notes=(*result.notes, *source.notes))
    if args.json:
        render.print_json(vars(result))
    else:
        render.report_conversion(result)
    return int(result.code is None)
