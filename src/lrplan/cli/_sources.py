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

_OWN_FORMATS = ("text", "saved")


def changed(args: argparse.Namespace, **flags: Any) -> argparse.Namespace:
    """Copy the flags, with some replaced."""
    return argparse.Namespace(**vars(args) | flags)


def request(args: argparse.Namespace) -> SourceOptions:
    """Collect the flags that apply to a source. Not every command has all of them."""
    overrides = dict(map(_override, getattr(args, "set", ())))
    columns = {role: getattr(args, f"{role}_column") for role in COLUMNS}
    kind = getattr(args, "format", None)
    select = getattr(args, "select", None)
    return SourceOptions(kind, select, overrides, facts(args), columns)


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
    """Read sources, each with a name to select. The flags for configs apply only to configs."""
    pieces = [text for text in texts if text.endswith(",") and text.count("(") > text.count(")")]
    if pieces and len(texts) > 1:
        raise ScheduleError(
            f"{brief(pieces[0])} is only a part of a schedule. Put the text form in quotes."
        )
    sources = [_read_among_others(t, args, name) for t, name in zip(texts, names, strict=True)]
    if (args.select or args.set) and all(each.format in _OWN_FORMATS for each in sources):
        raise ScheduleError("--select and --set are for configs, and no source is one.")
    return sources


def _read_among_others(text: str, args: argparse.Namespace, name: str | None) -> Source:
    """Read a source. If it is in lrplan's own format, ignore the flags for configs."""
    if name or args.set or args.format:
        with suppress(ScheduleError):
            source = read(text, changed(args, select=None, set=[], format=None))
            if source.format in _OWN_FORMATS:
                return source
    return read(text, changed(args, select=name or None))


def read(text: str, args: argparse.Namespace) -> Source:
    """Read one source, with the flags applied to it."""
    asked = request(args)
    return noting_flags(open_schedule(text, asked), asked.facts)


def noting_flags(source: Source, facts: Run) -> Source:
    """Add a note for each flag that has no effect, because the source states that fact itself."""
    used = known_facts(source.schedule.run)
    if isinstance(facts.length, int):  # It may have become steps_per_epoch, or lost to a total.
        used["length"] = source.stop or source.schedule.total or used["length"]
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
