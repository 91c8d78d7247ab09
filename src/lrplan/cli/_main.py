"""Choosing a command, and turning its errors into messages and exit statuses."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any

from lrplan import __version__
from lrplan.cli import _flags
from lrplan.cli._parser import BAD_INPUT, Parser
from lrplan.cli._streams import GuardedStream
from lrplan.core import ScheduleError
from lrplan.render import printable

_COMMANDS = {
    "show": "plot a schedule with its phases and quirks, or compare several",
    "check": "find the mistakes in schedules and configs",
    "trace": "preview or record the rates of an unchanged PyTorch job",
    "steer": "see where a running job is, or change its schedule",
    "diff": "compare two schedules, or a plan with a training log",
    "convert": "write a schedule in another library's terms, or in lrplan's",
    "identify": "name the schedule that a training log came from",
    "peak": "find the best peak of a sweep, or for a larger run",
    "forecast": "rank schedules by the loss that past runs predict for them",
    "design": "find the decay for which past runs predict the lowest loss",
}
"""The purpose of each command. Its module, such as `_show`, has `declare` and `run`."""

_EPILOG = """Each command has its own --help. The exit status is 0 if all is well, 1 for a
mistake, a difference or no match, and 2 for bad input.

""" + _flags.examples(
    'show "cosine(3e-4, warmup=2%, floor=10%)" --steps 50k', "check examples/fairseq.yaml"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default that of `sys.argv`, and return its exit status.

    The status is 0 if all is well, 1 for findings, and 2 for bad input.
    """
    if argv is None:
        argv = sys.argv[1:]
        _tune_process(_command_in(argv))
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


def _tune_process(command: str | None) -> None:
    """Save time at the start and the end of a process that runs only this command."""
    # Imports make many objects and no garbage. Searching them for cycles, as they are made and
    # again at exit, would take a fifth of the time of `show`.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # NumPy starts a thread for each core as it loads. The other commands keep those, because the
    # last digits of a fit depend on them, and because a traced job would inherit the setting.
    if command in ("show", "check", "diff", "convert", "steer"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _delivered(out: GuardedStream) -> bool:
    """Return whether the output was written, or a reader such as `head` closed the pipe early."""
    out.flush()
    if out.failure is None or isinstance(out.failure, BrokenPipeError):
        return True
    print(f"lrplan: Cannot write to standard output: {out.failure.strerror}.", file=sys.stderr)
    return False


def _run(argv: Sequence[str]) -> int:
    parser = _parser_for(argv)
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.exit(BAD_INPUT, parser.format_help())
    from lrplan.cli._outputs import check_files  # Not at the top, so that --help is quick.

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


def _parser_for(argv: Sequence[str]) -> Parser:
    """Build a parser that lists all commands, but import only the one that `argv` names."""
    parser = Parser(
        prog="lrplan",
        description="See, check and translate a learning-rate schedule before you train on it.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"lrplan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    chosen = _command_in(argv)
    for name, purpose in _COMMANDS.items():
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=description)
        if name == chosen:
            module = import_module(f"lrplan.cli._{name}")
            module.declare(command)
            command.set_defaults(run=module.run)
    return parser


def _command_in(argv: Sequence[str]) -> str | None:
    return next((word for word in argv if word in _COMMANDS), None)
