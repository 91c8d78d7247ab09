"""Finding the mistakes in a schedule, and the line of the config that makes each."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from lrplan.analysis._folders import (
    files_in,
    is_about_training,
    is_script,
    is_worth_reading,
    launches_with_a_rate,
)
from lrplan.analysis._logs import open_schedule
from lrplan.analysis._rules import RULES, CheckedCurve
from lrplan.analysis._summary import ScheduleSummary
from lrplan.configs import IncompleteError, Key, UnusedOverrideError, option_name
from lrplan.core import Argument, Call, Curve, Note, Schedule, ScheduleError, call_of, one_of
from lrplan.sources import Source, SourceOptions, is_log, read_all

_MISTAKES = ("invalid", "refused", "misspelt")
"""The kinds of error that are a mistake in a config, as opposed to a limit of lrplan's reader."""
_ABOUT_RATES = ("flat-decay", "warmup-jump")
_RATE_EDITS = ("scale", "new_stage")
_CAUSED_BY_RATE_EDITS = (*_ABOUT_RATES, "climbs-again")
"""Those edits break these rules on purpose, so the rules look at the plan before the edits."""


@dataclass(frozen=True)
class Finding:
    """A mistake.

    Attributes:
        id: The rule's stable name.
        severity: `"error"`, `"warning"` or `"note"`.
        message: The cause and the fix.
        source: The file, or else the schedule's text.
        line: The line of the key to change, where it is known.
        selected: Which of a file's named configs has the mistake.
        run_by: The script whose command runs that config, if the mistake shows only there.
    """

    id: str
    severity: str
    message: str
    source: str
    line: int | None = None
    selected: str | None = None
    run_by: str | None = None


def check(
    source: Schedule | str | os.PathLike[str], *, ignore: Collection[str] = ()
) -> list[Finding]:
    """List the mistakes in a schedule, its text form, a command, a config, a log or a folder.

    If a fact such as the run's length is missing, only the mistakes that do not depend on it are
    reported. Each config or training script in a folder that could not be read is listed too, as
    a note with the id `"unreadable"`.

    >>> [finding.id for finding in lp.check("cosine(3e-4, floor=100%)")]
    ['flat-decay']
    """
    ignored = rule_ids([ignore] if isinstance(ignore, str) else ignore)
    review = Review(SourceOptions())
    if isinstance(source, Schedule):
        review.findings += findings(Source(source, "text"))
    else:
        review.add(os.fspath(source))
        review.require_a_schedule(os.fspath(source))
    if review.errors:
        raise review.errors[0]
    return review.distinct_findings(ignored)


@dataclass
class Review:
    """What checking some sources has found. A mistake is the same in a named file and in a folder.

    Attributes:
        request: What the user supplied for every source.
        word: Writes an argument that a finding names, for Python or as a flag.
        findings: The mistakes, and a note on each file in a folder that could not be read.
        errors: Why sources that were named could not be read at all.
        read: Each schedule, with its source, and whether the user named that source.
        unbuilt: How many configs had a mistake that left no schedule to read.
        unread_scripts: The training scripts that were found, but could not be followed.
        unread_configs: The other files that may hold a schedule, but could not be read.
    """

    request: SourceOptions
    word: Callable[[Argument], str] = str
    findings: list[Finding] = field(default_factory=list)
    errors: list[ScheduleError] = field(default_factory=list)
    read: list[tuple[str, Source, bool]] = field(default_factory=list)
    unbuilt: int = 0
    unread_scripts: list[str] = field(default_factory=list)
    unread_configs: list[str] = field(default_factory=list)
    _used_overrides: set[str] = field(default_factory=set)
    _unused_overrides: dict[str, ScheduleError] = field(default_factory=dict)
    # A project's configs share few schedules, and reviewing a curve costs more than reading it.
    _curves: Callable[..., _CurveReview] = field(default_factory=lambda: cache(_review_curve))

    def add(self, source: str, *, named: bool = True) -> None:
        """Check a source or a folder. If the user `named` it, having no schedule is an error."""
        if os.path.isdir(source):  # noqa: PTH112 - Path raises on long names
            self._add_folder(source, named)
        elif named and is_log(source, self.request):
            self._add_log(source)
        elif named or is_worth_reading(source):
            self._add_file(source, named)

    def _add_folder(self, folder: str, named: bool) -> None:
        """Check a folder's files. If they hold no schedule, check the folder's log instead."""
        schedules = self.schedule_count
        notes = len(self.findings)
        for path in files_in(folder):
            self.add(path, named=False)
        if named and self.schedule_count == schedules and is_log(folder, self.request):
            self._add_log(folder, required=len(self.findings) == notes)

    def _add_log(self, source: str, *, required: bool = True) -> None:
        try:
            self._add_schedule(source, open_schedule(source, self.request), named=True)
        except ScheduleError as error:
            if required:
                self.errors.append(error)

    def _add_file(self, source: str, named: bool) -> None:
        results = list(self._read(source, self.request))
        for result in results:
            if isinstance(result, Source):
                self._add_schedule(source, result, named)
            elif result.kind in _MISTAKES:
                self.unbuilt += 1
                self._add_error(source, result, result.kind)
            elif named and len(results) == 1 and not isinstance(result, IncompleteError):
                self.errors.append(result)
            elif _may_hold_a_schedule(source, result, named):
                self._add_error(source, result, "unreadable")
                unread = self.unread_scripts if is_script(source) else self.unread_configs
                if source not in unread:
                    unread.append(source)

    def _read(self, source: str, request: SourceOptions) -> Iterator[Source | ScheduleError]:
        """Read each config of a file with those overrides that have an effect on it."""
        for result in read_all(source, request):
            if isinstance(result, UnusedOverrideError):
                self._unused_overrides.setdefault(result.override, result)
                unused = option_name(result.override)
                kept = {k: v for k, v in request.overrides.items() if option_name(k) != unused}
                if len(kept) < len(request.overrides):
                    again = replace(request, select=result.selected, overrides=kept)
                    yield from self._read(source, again)
                    continue
            if isinstance(result, Source) or result.kind in _MISTAKES:
                self._used_overrides.update(map(option_name, request.overrides))
            yield result

    def require_overrides_used(self) -> None:
        """Record an error for each override that has had no effect on any source."""
        for key, error in self._unused_overrides.items():
            if option_name(key) not in self._used_overrides:
                self.errors.append(error)

    def _add_schedule(self, text: str, source: Source, named: bool) -> None:
        self.read.append((text, source, named))
        self.findings += findings(source, self._curves(source.schedule, source.stop))

    @property
    def schedule_count(self) -> int:
        """How many schedules were checked, counting those that a mistake made unusable."""
        return len(self.read) + self.unbuilt

    def needs(self, source: Source) -> list[str]:
        """List the facts that are missing to check all of a source that was read."""
        return self._curves(source.schedule, source.stop).summary.needs

    def distinct_findings(self, ignored: Collection[str]) -> list[Finding]:
        """List each finding once, though a config may be read alone and through several scripts."""
        distinct: dict[Finding, Finding] = {}
        for each in self.findings:
            key = replace(each, source=os.path.normpath(each.source), run_by=None)
            if each.id not in ignored and (key not in distinct or not each.run_by):
                distinct[key] = each
        return list(distinct.values())

    def require_a_schedule(self, *sources: str) -> None:
        """Record an error if there was nothing to check, so that this cannot pass for success."""
        if not (self.read or self.findings or self.errors):
            self.errors.append(ScheduleError(f"No schedule found in {', '.join(sources)}."))

    def _add_error(self, source: str, error: ScheduleError, rule: str) -> None:
        message = error.message(self.word)
        file = error.file or source
        run_by = source if rule == "unreadable" and is_script(source) and file != source else None
        finding = Finding(rule, RULES[rule].severity, message, file, error.line, run_by=run_by)
        self.findings.append(finding)


def _may_hold_a_schedule(source: str, error: ScheduleError, named: bool) -> bool:
    """Return whether a file that could not be read deserves a note. Data and libraries do not."""
    if error.kind == "unrecognised":
        return launches_with_a_rate(source)
    return named or is_about_training(source)


def rule_ids(names: Collection[str]) -> set[str]:
    """Return the names as a set, or raise if one is no rule's id."""
    return {one_of(*RULES)("ignore", name) for name in names}


class _CurveReview(NamedTuple):
    """A schedule's summary, and each rule that its curve breaks with the message."""

    summary: ScheduleSummary
    broken: dict[str, str]


def _review_curve(schedule: Schedule, stop: int | None) -> _CurveReview:
    # Where facts are missing, a rule has to hold on both of the made-up runs.
    summary = ScheduleSummary(schedule, stop)
    curve, other, assumed = summary.provisional
    horizon = _own_horizon(schedule)
    call = call_of(schedule)
    formula = call.args["rate"] if call.name == "python.formula" else None
    curves = [curve, other] if assumed else [curve]
    runs = [CheckedCurve(each, horizon, summary.describe_step, formula) for each in curves]
    # A length in steps and one in epochs cannot be compared on made-up facts.
    rules = set(RULES if not assumed or _in_proportion(curve, other) else _ABOUT_RATES)
    if _is_meant_to_climb(call):
        rules.discard("climbs-again")
    broken: dict[str, str] = {}
    for name, rule in RULES.items():
        test = rule.test if name in rules else None
        if test and (message := test(runs[0])) and all(map(test, runs[1:])):
            broken[name] = message
    if broken.keys() & _CAUSED_BY_RATE_EDITS and (unedited := _before_rate_edits(call)) != call:
        plan = Schedule(unedited).over(replace(schedule.run, length=None))
        for name in set(_CAUSED_BY_RATE_EDITS) - _review_curve(plan, stop).broken.keys():
            broken.pop(name, None)
    return _CurveReview(summary, broken)


def _before_rate_edits(call: Call) -> Call:
    """Return a call as it was before its first `scale` or `new_stage`."""
    while call.name == "edited" and any(edit.name in _RATE_EDITS for edit in call.of[1:]):
        call = call.before_last_edit
    return replace(call, of=tuple(map(_before_rate_edits, call.of)))


def _is_meant_to_climb(call: Call) -> bool:
    """Return whether the rate rises on purpose, as in a range test or a chain of lrplan's parts."""
    if call.name == "chain":
        return all("." not in part.name for part in call.of)
    return call.name.endswith("RangeTest")


def findings(source: Source, review: _CurveReview | None = None) -> Iterator[Finding]:
    """Yield the mistakes that were noted while reading, and then those that the curve shows."""
    summary, broken = review or _review_curve(source.schedule, source.stop)
    seen: set[str] = set()
    for note in dict.fromkeys((*source.notes, *summary.notes)):
        # A reader and its dialect may both notice the same flat decay.
        if isinstance(note, Note) and note.kind in RULES.keys() - (seen & {"flat-decay"}):
            seen.add(note.kind)
            name = re.escape(note.key).replace("_", "[-_]")
            last_word = re.escape(note.key.rpartition("_")[2])
            yield _finding(source, note.kind, str(note), rf"(^|[.-]){name}$", last_word)
    for name, message in broken.items():
        if name not in seen:
            yield _finding(source, name, message, RULES[name].blames)


def _in_proportion(one: Curve, two: Curve) -> bool:
    """Return whether a schedule ends its last phase at the same share of two different runs."""

    def shares(curve: Curve) -> list[float]:
        total = curve.total or 1
        return [at / total for at, _ in curve.phase_starts if at > curve.warmup or at >= total]

    a = shares(one)
    b = shares(two)
    ends = one.value(one.total or 0), two.value(two.total or 0)
    alike = all(math.isclose(x, y, rel_tol=0.02) for x, y in zip(a[-1:], b[-1:], strict=False))
    return alike and len(a) == len(b) and math.isclose(*ends, abs_tol=0.01 * one.peak)


def _own_horizon(schedule: Schedule) -> int | None:
    """Return the length that a dialect's own options plan for, ignoring the run's length."""
    call = call_of(schedule)
    if "." not in call.name:
        return None
    try:
        return replace(call, run=replace(call.run, length=None)).resolve().total
    except ScheduleError:
        return None


def _finding(source: Source, rule: str, message: str, *patterns: str) -> Finding:
    """Report a mistake at the first key that a pattern matches, or else at the first key read."""
    keys = [key for key in source.keys if key.line]
    blamed = (
        key
        for pattern in patterns
        for key in keys
        if any(re.search(pattern, name, re.I) for name in (key.key, key.option) if name)
    )
    key = next(blamed, next(iter(keys), Key("", None, None)))
    where = str(key.file or source.path or source.schedule)
    line = key.line if source.path else None
    severity = RULES[rule].severity
    if key.file and source.path and source.format == "command":
        return Finding(rule, severity, message, where, key.line, run_by=str(source.path))
    return Finding(rule, severity, message, where, line, source.selected)
