"""`lrplan check`: lists the mistakes in schedules and configs, each with its cause and fix."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from dataclasses import asdict

from lrplan import render
from lrplan.analysis import RULES, Finding, Review, rule_ids
from lrplan.cli import _flags, _sources
from lrplan.core import kind_of
from lrplan.render import printable

_EXAMPLES = _flags.examples(
    'check "cosine(3e-4, warmup=2k, floor=100%)" --steps 50k',
    "check examples --ignore decay-cut-short",
)


def declare(parser: argparse.ArgumentParser) -> None:
    """Add the command's usage, examples and arguments to its parser."""
    parser.usage = "lrplan check SOURCE... [options]"
    rules = (f"  {name:17}{rule.severity:9}{rule.meaning}\n" for name, rule in RULES.items())
    parser.epilog = f"rules:\n{''.join(rules)}\n{_EXAMPLES}"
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
    _flags.add_shared(parser, plots=False)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    with _flags.blaming("ignore", "--ignore"):
        ignored = rule_ids([name.strip() for text in args.ignore for name in text.split(",")])
    review = Review(_sources.request(args), _flags.as_flag)
    for source in args.sources:
        review.add(source, named=not args.skip_unknown)
    review.require_overrides_used()
    if not args.skip_unknown:
        review.require_a_schedule(*args.sources)
    found = review.distinct_findings(ignored)
    for error in review.errors:
        print(f"lrplan: {printable(_flags.worded(error))}", file=sys.stderr)
    has_results = review.read or review.findings
    if args.json and (has_results or not review.errors):
        _print_json(review, found)
    elif has_results:
        _report(review, found, args.sources)
    return 2 if review.errors else int(any(finding.severity != "note" for finding in found))


def _needs(review: Review) -> dict[str, list[str]]:
    """Return the facts that are missing, for each source that lacks some."""
    return {text: needs for text, source, _ in review.read if (needs := review.needs(source))}


def _notes(review: Review, *, with_source: bool) -> list[str]:
    """List the notes on the sources that the user named, except those that are findings."""
    notes = (
        f"{text}: {note}" if with_source else note
        for text, source, named in review.read
        if named
        for note in _sources.noting_flags(source, review.request.facts).notes
        if kind_of(note) not in RULES
    )
    return list(dict.fromkeys(notes))


def _print_json(review: Review, found: list[Finding]) -> None:
    report = {
        "findings": [*map(asdict, found)],
        "checked": len(review.read),
        "unread_scripts": review.unread_scripts,
        "unread_configs": review.unread_configs,
        "needs": _needs(review),
        "notes": _notes(review, with_source=True),
    }
    print(json.dumps(report, indent=2))


def _report(review: Review, found: list[Finding], named: list[str]) -> None:
    # The reasons are long, so the scripts that were found in a folder are only listed.
    listed = set(review.unread_scripts) - set(named)
    for finding in found:
        if finding.id != "unreadable" or (finding.run_by or finding.source) not in listed:
            _print_finding(finding)
    _print_verdict(review, sum(finding.severity != "note" for finding in found))
    missing = (need for needs in _needs(review).values() for need in needs)
    if flags := dict.fromkeys(map(_flags.flag_for, missing)):
        print(f"To check the whole run in steps, pass {' and '.join(flags)}.")
    if notes := _notes(review, with_source=len(named) > 1):
        render.report_notes(notes)


def _print_finding(finding: Finding) -> None:
    place = printable(finding.source, 200) + (f":{finding.line}" if finding.line else "")
    inside = f" (in {finding.selected})" if finding.selected else ""
    inside += f" (as {finding.run_by} runs it)" if finding.run_by else ""
    print(printable(f"{place}: {finding.severity} {finding.id}{inside}: {finding.message}"))


def _print_verdict(review: Review, mistakes: int) -> None:
    verdict = "No schedule was checked."
    if review.schedule_count:
        schedules = _counted(review.schedule_count, "schedule")
        verdict = f"{_counted(mistakes, 'mistake') if mistakes else 'No mistakes'} in {schedules}."
    if configs := review.unread_configs:
        verdict += f" {_counted(len(configs), 'config')} could not be read."
    if not (scripts := review.unread_scripts):
        print(verdict)
        return
    print(f"{verdict} {_counted(len(scripts), 'training script')} could not be read:")
    for script in scripts:
        print(f"  {printable(script, 200)}")
    print(printable(f"To see why, run: lrplan show {shlex.quote(scripts[0])}"))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
