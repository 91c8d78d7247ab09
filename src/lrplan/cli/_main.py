"""Choosing a command, and turning its errors into messages and exit statuses."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from lrplan import __version__
from lrplan.analysis._figure import picture_format
from lrplan.analysis._labels import printable
from lrplan.cli import _check, _convert, _design, _diff, _flags, _forecast, _identify, _show
from lrplan.cli._parser import BAD_INPUT, Parser
from lrplan.core._errors import ScheduleError

_EPILOG = """Each command has its own --help. The exit status is 0 if all is well, 1 for a
mistake, a difference or no match, and 2 for bad input.

""" + _flags.examples(
    'show "cosine(3e-4, warmup=2%, floor=10%)" --steps 50k', "check examples/fairseq.yaml"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is well, 1 for findings, and 2 for bad input."""
    parser = Parser(
        prog="lrplan",
        description="See, check and translate a learning-rate schedule before you train on it.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"lrplan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (_show, _check, _diff, _convert, _identify, _forecast, _design):
        module.add_to(commands)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.exit(BAD_INPUT, parser.format_help())
    try:
        if args.plot:
            picture_format(args.plot)  # Before any slow work.
        status: int = args.run(args)
        sys.stdout.flush()
    except (ScheduleError, ModuleNotFoundError) as error:
        print(f"lrplan: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return status
