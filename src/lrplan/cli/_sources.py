"""Opening a SOURCE, with what the flags add to it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrplan.analysis import open_schedule
from lrplan.cli._flags import COLUMNS, FACTS, blaming
from lrplan.configs import read_tree
from lrplan.core import Run, ScheduleError, brief, known_facts
from lrplan.sources import Source, SourceOptions


def changed(args: argparse.Namespace, **flags: Any) -> argparse.Namespace:
    """Copy the flags, with some replaced."""
    return argparse.Namespace(**vars(args) | flags)


def request(args: argparse.Namespace) -> SourceOptions:
    """Gather what the flags supply. A command may lack those of configs, or of the run."""
    overrides = dict(map(_override, getattr(args, "set", ())))
    columns = {role: getattr(args, f"{role}_column") for role in COLUMNS}
    form, select = getattr(args, "format", None), getattr(args, "select", None)
    return SourceOptions(form, select, overrides, facts(args), columns)


def facts(args: argparse.Namespace) -> Run:
    """Gather what the flags say about the run."""
    given = {name: getattr(args, name, None) for name in FACTS}
    for name, value in given.items():
        with blaming(name, FACTS[name][0]):
            Run(**{name: value})
    return Run(**given)


def read_several(
    texts: Sequence[str], args: argparse.Namespace, names: Sequence[str | None]
) -> list[Source]:
    """Read sources, each with a name to select. The flags of configs leave the others alone."""
    sources = []
    if texts[1:] and (cut := [t for t in texts if t.endswith(",") and t.count("(") > t.count(")")]):
        raise ScheduleError(
            f"{brief(cut[0])} is only a part of a schedule. Put the text form in quotes."
        )
    for text, name in zip(texts, names, strict=True):
        source = None
        if name or args.set or args.format:
            with suppress(ScheduleError):
                source = read(text, changed(args, select=None, set=[], format=None))
        if source is None or source.format not in ("text", "saved"):
            source = read(text, changed(args, select=name or None))
        sources.append(source)
    if (args.select or args.set) and all(each.format in ("text", "saved") for each in sources):
        raise ScheduleError("--select and --set are for configs, and no source is one.")
    return sources


def read(text: str, args: argparse.Namespace) -> Source:
    """Read a source."""
    asked = request(args)
    return noting_flags(open_schedule(text, asked), asked.facts)


def noting_flags(source: Source, facts: Run) -> Source:
    """Note the flags that a source overrules."""
    used, total = known_facts(source.schedule.run), source.schedule.total
    if isinstance(facts.length, int):  # It may have become steps_per_epoch, or lost to a total.
        used["length"] = source.stop or total or used["length"]
    overruled = [
        f"{FACTS[name][0]} has no effect, because the source says {used[name]}."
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
