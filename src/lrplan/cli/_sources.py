"""The flags that every command takes to complete a SOURCE."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from lrplan.core._errors import ScheduleError, brief
from lrplan.core._run import Run, known_facts
from lrplan.readers._source import FORMATS, Request, Source, read_source
from lrplan.readers._tree import read_tree

_FACTS = {
    "length": ("--steps", 'the length of the run, such as 50000, 50k or "300B tokens"'),
    "steps_per_epoch": ("--steps-per-epoch", "optimizer updates in one epoch"),
    "dataset_size": ("--dataset-size", "samples in one epoch"),
    "batch_size": ("--batch-size", "samples in one update, over all devices"),
    "seq_len": ("--seq-len", "tokens in one sample"),
}


def flag_for(need: str) -> str:
    """Name the flag that supplies a missing fact."""
    return _FACTS[need.replace("total_steps", "length")][0]


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    group = parser.add_argument_group("what a source leaves out")
    for name, (flag, meaning) in _FACTS.items():
        group.add_argument(flag, dest=name, metavar="N", help=meaning)
    group.add_argument("--select", metavar="NAME", help="which of a file's named configs to read")
    group.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="replace or add a key of a config",
    )
    group.add_argument(
        "--format", choices=FORMATS, help="the kind of source, instead of detecting it"
    )


def read(text: str, args: argparse.Namespace) -> Source:
    """Read a source, and note the flags that it overrules."""
    given = {name: getattr(args, name) for name in _FACTS}
    for name, value in given.items():
        try:
            Run(**{name: value})
        except ScheduleError as error:
            raise ScheduleError(str(error).replace(f"{name}=", f"{_FACTS[name][0]} ")) from None
    facts = Run(**given)
    source = read_source(
        text, Request(args.format, args.select, dict(map(_override, args.set)), facts)
    )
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
