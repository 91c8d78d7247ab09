"""Guards on output: no command overwrites its input, or crashes on a closed or full stream."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from lrplan.core import ScheduleError
from lrplan.render import picture_format
from lrplan.sources import SourceOptions, is_law, is_log, read_source

_INPUTS = ("source", "sources", "a", "b", "log", "runs", "law", "plan", "switch", "new_stage")


def check_files(args: argparse.Namespace) -> None:
    """Refuse, before any slow work, a file that cannot be written or that must not be."""
    law: Path | None = getattr(args, "save_law", None)
    if args.plot:
        picture_format(args.plot)
    if args.plot and law and os.path.realpath(args.plot) == os.path.realpath(law):
        raise ScheduleError(f"--plot and --save-law both name {law}. Give each its own file.")
    for flag, path in (("--plot", args.plot), ("--save-law", law)):
        if path and os.path.isfile(path) and _holds_input(path, args):  # noqa: PTH113 - Path raises on long names
            raise ScheduleError(
                f"{flag} {path} would replace a log, a config or another input. Name a new file."
            )


def _holds_input(path: Path, args: argparse.Namespace) -> bool:
    """Tell whether a file is one that the command names, or is any log or config.

    The second test is needed because a run's folder and a config's includes are read too.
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


class GuardedStream:
    """Wraps stdout or stderr. A failed write is recorded, not raised, so the command can finish."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()
        self._missing = stream is None
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._missing:
            self.failure = OSError(0, "It is closed")
        self._attempt(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Any, *args: str) -> None:
        try:
            if not self.failure:
                action(*args)
        except OSError as error:
            self.failure = error
            with contextlib.suppress(OSError), Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())  # Python flushes it again at exit.
