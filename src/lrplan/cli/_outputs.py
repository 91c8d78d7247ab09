"""Keeps `--plot` and `--save-law` from overwriting a command's input."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from lrplan import render
from lrplan.core import ScheduleError
from lrplan.sources import SourceOptions, is_law, is_log, read_source

_INPUTS = ("source", "sources", "a", "b", "log", "runs", "law", "plan", "switch", "new_stage")


def check_files(args: argparse.Namespace) -> None:
    """Before any slow work, refuse a picture of an unknown format, or overwriting an input."""
    law: Path | None = getattr(args, "save_law", None)
    if args.plot:
        render.picture_format(args.plot)
    if args.plot and law and os.path.realpath(args.plot) == os.path.realpath(law):
        raise ScheduleError(f"--plot and --save-law both name {law}. Give each its own file.")
    for flag, path in (("--plot", args.plot), ("--save-law", law)):
        if path and os.path.isfile(path) and _holds_input(path, args):  # noqa: PTH113 - Path raises on long names
            raise ScheduleError(
                f"{flag} {path} would replace a log, a config or another input. Name a new file."
            )


def _holds_input(path: Path, args: argparse.Namespace) -> bool:
    """Return whether a file is named as an input, or is any log or config.

    Any log or config counts because a command also reads a run's folder and a config's includes.
    """
    for text in _input_paths(args):
        with contextlib.suppress(OSError, ValueError):
            if path.samefile(text):
                return True
    if is_law(str(path)):
        return False
    with contextlib.suppress(ScheduleError):
        return is_log(str(path), SourceOptions()) or bool(read_source(str(path), SourceOptions()))
    return path.resolve().suffix in (".yaml", ".yml", ".toml", ".sh")


def _input_paths(args: argparse.Namespace) -> Iterator[str]:
    """Yield every text among the arguments that could be the path of an input."""
    for value in (getattr(args, name, None) or [] for name in _INPUTS):
        for text in [value] if isinstance(value, str) else value:
            cuts = [i for i, character in enumerate(text) if character == "="]  # LOG=SOURCE
            yield from (text, *(text[:i] for i in cuts), *(text[i + 1 :] for i in cuts))
