"""The flags that every command takes to complete a SOURCE."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrplan.analysis._logs import looks_like_log, source_of
from lrplan.core._errors import ScheduleError, brief
from lrplan.core._run import Run, known_facts
from lrplan.core._schedule import Schedule, sketch_of
from lrplan.readers._source import FORMATS, Request, Source, read_source
from lrplan.readers._tree import read_tree

if TYPE_CHECKING:
    from lrplan.readers.logs import Log

_FACTS = {
    "length": ("--steps", 'the length of the run, such as 50000, 50k or "300B tokens"'),
    "steps_per_epoch": ("--steps-per-epoch", "optimizer updates in one epoch"),
    "dataset_size": ("--dataset-size", "samples in one epoch"),
    "batch_size": ("--batch-size", "samples in one update, over all devices"),
    "seq_len": ("--seq-len", "tokens in one sample"),
}
_COLUMNS = ("step", "rate", "loss")


def flag_for(need: str) -> str:
    """Name the flag that supplies a missing fact."""
    return _FACTS[need.replace("total_steps", "length")][0]


def command(
    commands: Any,
    name: str,
    purpose: str,
    epilog: str,
    *,
    plots: bool = False,
    completes: bool = True,
) -> argparse.ArgumentParser:
    """Declare a command, with the flags that all have."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead")
    if plots:
        parser.add_argument(
            "--plot", metavar="FILE", type=Path, help="also draw into a PNG, SVG or PDF file"
        )
    add_column_flags(parser)
    if not completes:
        return parser
    group = add_fact_flags(parser)
    group.add_argument("--select", metavar="NAME", help="which of a file's named configs to read")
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
        choices=FORMATS,
        help="the kind of source, instead of detecting it: %(choices)s",
    )
    return parser


def add_fact_flags(parser: argparse.ArgumentParser) -> Any:
    """Declare the flags that describe a run, and give their group."""
    group = parser.add_argument_group("what a source leaves out")
    for name, (flag, meaning) in _FACTS.items():
        group.add_argument(flag, dest=name, metavar="N", help=meaning)
    return group


def add_column_flags(parser: argparse.ArgumentParser) -> None:
    """Declare the flags that name a log's columns."""
    group = parser.add_argument_group("a log's columns, where they are ambiguous")
    for name in _COLUMNS:
        group.add_argument(f"--{name}-column", metavar="NAME", help=f"the column of the {name}")


def log_at(text: str, args: argparse.Namespace, *, forced: bool = False) -> Log | None:
    """Read a source that is a training log."""
    if not forced and (args.format or not looks_like_log(text)):
        return None
    from lrplan.readers.logs import read_log

    return read_log(text, select=args.select, **columns(args))


def columns(args: argparse.Namespace) -> dict[str, str | None]:
    """Gather the columns that the flags name."""
    return {name: getattr(args, f"{name}_column") for name in _COLUMNS}


def request(args: argparse.Namespace) -> Request:
    """Gather what the flags supply."""
    return Request(args.format, args.select, dict(map(_override, args.set)), facts(args))


def facts(args: argparse.Namespace) -> Run:
    """Gather what the flags say about the run."""
    given = {name: getattr(args, name) for name in _FACTS}
    for name, value in given.items():
        try:
            Run(**{name: value})
        except ScheduleError as error:
            raise ScheduleError(str(error).replace(f"{name}=", f"{_FACTS[name][0]} ")) from None
    return Run(**given)


def read_pair(texts: Sequence[str], args: argparse.Namespace) -> list[Source]:
    """Read two sources. `--select A,B` picks one for each. Text ignores the flags of configs."""
    asked, sources = request(args), []
    names = (asked.select or "").split(",")
    for text, name in zip(texts, (names[0], names[-1]), strict=True):
        try:
            source: Source | None = read_source(text, Request(facts=asked.facts))
        except ScheduleError:
            source = None
        plain = asked == Request(facts=asked.facts)
        if source is None or not (plain or source.format in ("text", "saved")):
            source = read_source(text, replace(asked, select=name or None))
        sources.append(noting_flags(source, asked.facts))
    if (asked.select or asked.overrides) and not any(source.keys for source in sources):
        raise ScheduleError("--select and --set are for configs, and neither source is one.")
    return sources


def runnable(schedule: Schedule, *, total: bool = False) -> Schedule:
    """Refuse a schedule that lacks facts, naming their flags."""
    sketch = sketch_of(schedule)
    length = ["total_steps"] * (total and sketch.curve.total is None)
    if missing := dict.fromkeys([*sketch.assumed, *sketch.curve.wants, *length]):
        raise ScheduleError(
            f"{brief(schedule, 100)} cannot be placed on steps yet. "
            f"Pass {' and '.join(map(flag_for, missing))}."
        )
    return schedule


def read(text: str, args: argparse.Namespace) -> Source:
    """Read a source."""
    asked = request(args)
    log = log_at(text, args)
    source = source_of(log, Path(text), asked.facts) if log else read_source(text, asked)
    return noting_flags(source, asked.facts)


def noting_flags(source: Source, facts: Run) -> Source:
    """Note the flags that a source overrules."""
    used, total = known_facts(source.schedule.run), source.schedule.total
    if isinstance(facts.length, int):  # It may have become steps_per_epoch, or lost to a total.
        used["length"] = total or used["length"]
    overruled = [
        f"{_FACTS[name][0]} has no effect, because the source says {used[name]}."
        for name, value in known_facts(facts).items()
        if used[name] != value
    ]
    return replace(source, notes=(*source.notes, *overruled))


def _override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ScheduleError(f"--set {brief(text)} is not KEY=VALUE, as in optimization.lr=1e-3.")
    try:
        return key.strip(), value if key == "schedule" else read_tree(value)
    except (ScheduleError, UnicodeError) as error:
        raise ScheduleError(f"--set {brief(text)}: {error}") from None
