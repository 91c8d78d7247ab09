"""`lrplan check`: mistakes, each with its cause and fix."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from lrplan.analysis import RULES, Finding, Review, rule_ids
from lrplan.cli import _flags, _sources
from lrplan.core import kind_of
from lrplan.render import printable

_EXAMPLES = _flags.examples(
    'check "cosine(3e-4, warmup=2k, floor=100%)" --steps 50k',
    "check examples --ignore decay-cut-short",
)


def add_to(commands: Any) -> None:
    """Declare the command."""
    rules = (f"  {name:17}{rule.severity:9}{rule.meaning}\n" for name, rule in RULES.items())
    epilog = f"rules:\n{''.join(rules)}\n{_EXAMPLES}"
    purpose = "find the mistakes in schedules and configs"
    with _flags.command(commands, "check SOURCE...", purpose, epilog, _run, plots=False) as parser:
        parser.add_argument(
            "sources", metavar="SOURCE", nargs="+", help=f"{_flags.SOURCE}, or a folder to search"
        )
        parser.add_argument(
            "--ignore", metavar="ID,ID", action="append", default=[], help="rules to leave out"
        )
        parser.add_argument(
            "--skip-unknown",
            action="store_true",
            help="pass over files that hold no schedule, as in a folder",
        )


def _run(args: argparse.Namespace) -> int:
    with _flags.blaming("ignore", "--ignore"):
        ignored = rule_ids([name.strip() for text in args.ignore for name in text.split(",")])
    review = Review(_sources.request(args), _flags.as_flag)
    for source in args.sources:
        review.add(source, named=not args.skip_unknown)
    if not args.skip_unknown:
        review.require_a_schedule(*args.sources)
    found = review.distinct_findings(ignored)
    needs = {text: n for text, source, _ in review.read if (n := review.needs(source))}
    notes = [
        (text, note)
        for text, source, named in review.read
        if named
        for note in _sources.noting_flags(source, review.request.facts).notes
        if kind_of(note) not in RULES
    ]
    for error in review.errors:
        print(f"lrplan: {printable(_flags.worded(error))}", file=sys.stderr)
    with_source = [*dict.fromkeys(f"{text}: {note}" for text, note in notes)]
    if args.json and (review.read or found or not review.errors):
        summary = {"findings": [*map(asdict, found)], "checked": len(review.read), "needs": needs}
        print(json.dumps(summary | {"notes": with_source}, indent=2))
    elif review.read or found:
        _report(found, len(review.read) + review.unbuilt, needs)
        if notes:
            from lrplan.render import report_notes

            report_notes(with_source if len(args.sources) > 1 else [note for _, note in notes])
    return 2 if review.errors else int(any(finding.severity != "note" for finding in found))


def _report(found: list[Finding], count: int, needs: dict[str, list[str]]) -> None:
    for finding in found:
        place = printable(finding.source, 200) + (f":{finding.line}" if finding.line else "")
        inside = f" (in {finding.selected})" if finding.selected else ""
        inside += f" (as {finding.run_by} runs it)" if finding.run_by else ""
        print(printable(f"{place}: {finding.severity} {finding.id}{inside}: {finding.message}"))
    mistakes = sum(finding.severity != "note" for finding in found)
    checked = f"{count} schedule{'s' * (count != 1)}"
    print(f"{mistakes or 'No'} mistake{'s' * (mistakes != 1)} in {checked}.")
    if flags := dict.fromkeys(_flags.flag_for(need) for each in needs.values() for need in each):
        print(f"To check the whole run in steps, pass {' and '.join(flags)}.")
