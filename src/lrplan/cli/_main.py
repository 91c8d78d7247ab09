"""Choosing a command, and turning its errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from lrplan import __version__
from lrplan.analysis._labels import printable
from lrplan.cli import _check, _convert, _diff, _forecast, _identify, _show
from lrplan.core._errors import ScheduleError

_BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is well, 1 for findings, and 2 for bad input."""
    parser = argparse.ArgumentParser(
        prog="lrplan",
        description="See, check and translate a learning-rate schedule before you train on it.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lrplan {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (_show, _check, _diff, _convert, _identify, _forecast):
        module.add_to(commands)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = parser.parse_args(argv)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except (ScheduleError, ModuleNotFoundError) as error:
        print(f"lrplan: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return status
