"""`lrplan check`: mistakes, each with its cause and fix."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lrplan.analysis._check import Finding, findings, is_bad_input, rule_ids, unread
from lrplan.analysis._labels import printable
from lrplan.analysis._logs import looks_like_log, source_of
from lrplan.analysis._overview import Overview
from lrplan.analysis._rules import RULES
from lrplan.cli import _sources
from lrplan.core._errors import ScheduleError
from lrplan.core._flaws import Flaw
from lrplan.readers._several import read_all
from lrplan.readers._source import Source, UnrecognisedError

_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".sh", ".slurm", ".sbatch")
_NOT_ENTERED = ("node_modules", "site-packages", "__pycache__")


def add_to(commands: Any) -> None:
    """Declare the command."""
    rules = (f"  {name:17}{rule.severity:9}{rule.meaning}\n" for name, rule in RULES.items())
    parser = _sources.command(
        commands, "check", "find the mistakes in schedules and configs", "rules:\n" + "".join(rules)
    )
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help="also a folder to search")
    parser.add_argument(
        "--ignore", metavar="ID,ID", action="append", default=[], help="rules to leave out"
    )
    parser.add_argument(
        "--skip-unknown",
        action="store_true",
        help="pass over files that hold no schedule, as in a folder",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    ignored = rule_ids([name.strip() for text in args.ignore for name in text.split(",")])
    request = _sources.request(args)
    found: list[Finding] = []
    needs: dict[str, list[str]] = {}
    errors, notes, count = [], [], 0
    for text, lenient in _expanded(args):
        results: list[Source | ScheduleError]
        try:
            log = None if lenient else _sources.log_at(text, args)
            results = (
                [source_of(log, Path(text), request.facts)] if log else [*read_all(text, request)]
            )
        except ScheduleError as error:
            results = [error]
        for result in results:
            if isinstance(result, Source):
                found += findings(result)
                count += 1
                remarks = () if lenient else _sources.noting_flags(result, request.facts).notes
                notes += [f"{text}: {note}" for note in remarks if not isinstance(note, Flaw)]
                if missing := Overview(result.schedule).needs:
                    needs[text] = missing
            elif not lenient and is_bad_input(result, results):
                errors.append(str(result))
            elif not isinstance(result, UnrecognisedError):
                found.append(unread(text, result))
    if not (count or found or errors or args.skip_unknown):
        errors.append(f"No schedule found in {', '.join(args.sources)}.")
    found = [finding for finding in found if finding.id not in ignored]
    for cause in errors:
        print(f"lrplan: {printable(cause)}", file=sys.stderr)
    if args.json and (count or found or not errors):
        summary = {"findings": [*map(asdict, found)], "checked": count, "needs": needs}
        print(json.dumps(summary | {"notes": [*dict.fromkeys(notes)]}, indent=2))
    elif count or found:
        sys.stdout.writelines(printable(note) + "\n" for note in dict.fromkeys(notes))
        _report(found, count, needs)
    return 2 if errors else int(any(finding.severity != "note" for finding in found))


def _expanded(args: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    """Yield each source, and whether it is one that the user did not pick by hand."""
    for text in args.sources:
        if not os.path.isdir(text) or looks_like_log(text):  # noqa: PTH112 - Path raises on long names
            yield text, args.skip_unknown
            continue
        for folder, folders, files in os.walk(text):
            folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_ENTERED)
            paths = (
                Path(folder, name) for name in sorted(files) if name.lower().endswith(_SUFFIXES)
            )
            yield from ((str(path), True) for path in paths if path.is_file())


def _report(found: list[Finding], count: int, needs: dict[str, list[str]]) -> None:
    for finding in found:
        place = printable(finding.source, 200) + (f":{finding.line}" if finding.line else "")
        inside = f" (in {finding.selected})" if finding.selected else ""
        print(printable(f"{place}: {finding.severity} {finding.id}{inside}: {finding.message}"))
    mistakes = sum(finding.severity != "note" for finding in found)
    checked = f"{count} schedule{'s' * (count != 1)}"
    print(f"{mistakes or 'No'} mistake{'s' * (mistakes != 1)} in {checked}.")
    if flags := dict.fromkeys(_sources.flag_for(need) for each in needs.values() for need in each):
        print(f"To check the whole run in steps, pass {' and '.join(flags)}.")
