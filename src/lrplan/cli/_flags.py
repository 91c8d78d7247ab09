"""The flags that commands share, declared in one order and under the same headings."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lrplan.core import Argument, GivenValue, ScheduleError

SOURCE = "the text form, a saved schedule, a config, a launch command or a log"
LOG = "a training log, or a run's folder"
FACTS = {
    "length": ("--steps", 'the length of the run, such as 50000, 50k or "300B tokens"'),
    "steps_per_epoch": ("--steps-per-epoch", "optimizer updates in one epoch"),
    "dataset_size": ("--dataset-size", "samples in one epoch"),
    "batch_size": ("--batch-size", "samples in one update, over all devices"),
    "seq_len": ("--seq-len", "tokens in one sample"),
}
COLUMNS = ("step", "rate", "loss")


def flag_for(need: str) -> str:
    """Return the flag that supplies a missing fact, such as `--steps` for `total_steps`."""
    return FACTS[need.replace("total_steps", "length")][0]


@contextmanager
def blaming(name: str, flag: str) -> Iterator[None]:
    """Make an error about a Python argument name its flag instead."""
    try:
        yield
    except ScheduleError as error:
        given, *problem = error.parts
        if isinstance(given, GivenValue) and given.key == name:
            error.parts = (f"{flag} {given.shown} ", *problem)
        raise


def worded(error: ScheduleError) -> str:
    """Return an error's place and message, with flags in place of Python arguments."""
    return error.place + error.message(as_flag)


def as_flag(argument: Argument) -> str:
    """Write an argument of `load` or `read_log` as the flag that stands for it."""
    value = "" if argument.value == "..." else argument.value.strip("'\"")
    if argument.name == "select" and argument.keys:
        return "--select " + shlex.quote(f"{argument.keys[0]}={value}")
    if argument.keys:
        value = "null" if value == "None" else value or "VALUE"
        return " ".join("--set " + shlex.quote(f"{key}={value}") for key in argument.keys)
    column = "-column" if argument.name in COLUMNS else ""
    flag = f"--{argument.name.replace('_', '-')}{column}"
    return f"{flag} {shlex.quote(value)}" if value else flag


def examples(*lines: str) -> str:
    """Format example commands for the end of a help text."""
    return "examples, from a clone of lrplan:\n" + "".join(f"  lrplan {line}\n" for line in lines)


def add_shared(
    parser: argparse.ArgumentParser,
    *,
    plots: bool = True,
    shared: Sequence[str] = ("facts", "configs"),
) -> None:
    """Add the shared flags, after a command's own.

    `shared` names the groups "facts" and "configs", or single flags: a key of `FACTS`, or "select".
    """
    parser.set_defaults(plot=None)
    if plots:
        parser.add_argument(
            "--plot", metavar="FILE", type=Path, help="also draw into a PNG, SVG or PDF file"
        )
    parser.add_argument("--json", action="store_true", help="print JSON instead")
    group = parser.add_argument_group("what a source leaves out")
    for fact, (flag, meaning) in FACTS.items():
        if "facts" in shared or fact in shared:
            group.add_argument(flag, dest=fact, metavar="N", help=meaning)
    if "configs" in shared or "select" in shared:
        group.add_argument(
            "--select", metavar="NAME", help="which of a file's named configs or runs to read"
        )
    if "configs" in shared:
        _add_config_flags(group)
    group = parser.add_argument_group("a log's columns, where they are ambiguous")
    for role in COLUMNS:
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"the column of the {role}")


def _add_config_flags(group: Any) -> None:
    group.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="replace or add a key of a config",
    )
    group.add_argument(
        "--format",
        metavar="KIND",
        choices=_Formats(),
        help="the kind of source, instead of detecting it: %(choices)s",
    )


class _Formats:
    """The choices of `--format`. Listing them imports every library, so it waits until needed."""

    def __iter__(self) -> Iterator[str]:
        from lrplan.sources import formats

        return iter(formats())
