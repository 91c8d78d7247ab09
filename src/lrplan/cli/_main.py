"""Choosing a command, and turning its errors into messages and exit statuses."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from lrplan import __version__
from lrplan.cli import (
    _check,
    _convert,
    _design,
    _diff,
    _flags,
    _forecast,
    _identify,
    _peak,
    _show,
    _steer,
    _trace,
)
from lrplan.cli._outputs import GuardedStream, check_files
from lrplan.cli._parser import BAD_INPUT, Parser
from lrplan.core import ScheduleError
from lrplan.render import printable

_EPILOG = """Each command has its own --help. The exit status is 0 if all is well, 1 for a
mistake, a difference or no match, and 2 for bad input.

""" + _flags.examples(
    'show "cosine(3e-4, warmup=2%, floor=10%)" --steps 50k', "check examples/fairseq.yaml"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is well, 1 for findings, and 2 for bad input."""
    out: Any = GuardedStream(sys.stdout)
    err: Any = GuardedStream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = _run(argv)
        except SystemExit:  # After the help, the version, or a bad flag.
            if _delivered(out):
                raise
            return BAD_INPUT
        return status if _delivered(out) else BAD_INPUT


def _delivered(out: GuardedStream) -> bool:
    """A broken pipe is no failure: its reader, such as `head`, has seen enough."""
    out.flush()
    if out.failure is None or isinstance(out.failure, BrokenPipeError):
        return True
    print(f"lrplan: Cannot write to standard output: {out.failure.strerror}.", file=sys.stderr)
    return False


def _run(argv: Sequence[str] | None) -> int:
    parser = Parser(
        prog="lrplan",
        description="See, check and translate a learning-rate schedule before you train on it.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"lrplan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (
        _show,
        _check,
        _trace,
        _steer,
        _diff,
        _convert,
        _identify,
        _peak,
        _forecast,
        _design,
    ):
        module.add_to(commands)
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.exit(BAD_INPUT, parser.format_help())
    try:
        check_files(args)
        status: int = args.run(args)
    except (ScheduleError, ModuleNotFoundError) as error:
        message = _flags.worded(error) if isinstance(error, ScheduleError) else str(error)
        print(f"lrplan: {printable(message)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    return status
