"""Finding the names and numbers on one line of a text log."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lrplan.logs._names import COUNTERS, EVALUATION, ColumnNames, Role
from lrplan.logs._table import OUT_OF

BAR = "progress bar"
"""The name under which the count of a progress bar is kept."""

_FIRST_WORDS = (
    "learning|train|training|val|valid|validation|eval|test|lm|global|total|max|min|base|peak|"
    "initial|per|skipped|nan|decoupled|optimization|warmup|best|aux|z"
)
"""The words that may begin a name with spaces in it, such as "learning rate"."""
_VALUE = r"""
    (?:\(train\)|\ train(?=:)|\(s\))? ["']?
    (?:\s{0,40}[:=]\s{0,40}|\s\.{3,80}\s|\s{1,40}|(?=[\[(]))  # between the name and the value
    (?:["'\[(\#]\s{0,12}|tensor\(|np\.float\d\d\(){0,2}       # around the number
    ([-+]?(?:\d{1,30}(?:(?:,\d{3})+|,\d+|\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)
    (?![\w%]|[.,:]\d|-\d\d-)                                  # no percentage, time or date
    (?:\s?(?:/|of\s)\s{0,12}(\d{1,20}(?:,\d{3})*))?           # the N of "n/N"
"""
_EPOCH_AND_BATCH = re.compile(
    r"(?:epoch(?:\(train\))?|train):?\s{0,9}\[?\s{0,9}(\d+)(?:/\s{0,9}(\d+))?\]?[\s,:]{0,9}"
    r"[\[(]\s{0,9}(\d+)/\s{0,9}(\d+)"
)
"""Such as "Epoch: [3][100/5004]"."""
_BAR_COUNTER = re.compile(
    r"(?:\|\s{0,12}|^\s{0,12}(?=\d+/\d+ (?:━|\[[=>.]+\])))(\d+)/(\d+) (?:(\[)(?![=>.])|[━\[])"
)
"""The count of tqdm ("| 3/50 ["), or of Keras ("3/50 [==>.]" and "3/50 ━━")."""
_NUMBER_FIRST = re.compile(r"(?<![\w.-])(\d{1,20})(?:st|nd|rd|-?th)? (epoch|step|iteration|iter)\b")
"""Such as "3 epoch, LR 0.001"."""
_UNNAMED_COUNTER = re.compile(r"[\[(]\s{0,12}(\d+)\s?/\s{0,12}(\d+)[\])]|^s:(\d+) ")
"""Such as "[10/500]", or llm.c's "s:10"."""
_KEYWORDS = r"lr|rate|loss|step|it|epoch|update|batch|\| *\d+/|━"
_WORD = re.compile(r"[a-z_\u00c0-\u036f]{2,}")
_DIGIT = re.compile(r"\d")


class Pattern(NamedTuple):
    """What the lines that one statement printed have in common."""

    names: tuple[str, ...]
    words: frozenset[str]
    counts_batches: bool
    """Whether the step stands with its epoch, as in "[3][100/5004]"."""
    in_bar: bool
    """Whether the numbers are part of a progress bar."""

    def resembles(self, other: Pattern) -> bool:
        """Return whether one statement may have printed both, with a field more or less."""
        shared = [name for name in self.names if name in other.names]
        same_order = shared == [name for name in other.names if name in self.names]
        return same_order and 2 * len(self.words & other.words) > len(self.words | other.words)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a line's values stand. It holds for every line that differs only in its digits.

    `numbered_names` are the places of names such as "lr_0", whose digits do matter.
    """

    pattern: Pattern
    values: dict[str, slice]
    numbered_names: list[slice]


class LineParser:
    """Parses lines in lower case."""

    def __init__(self, named: ColumnNames, role: Callable[[str], Role | None]) -> None:
        self._given = "".join(f"{re.escape(name)}|" for name in named.given())
        name = rf"(?:(?:{_FIRST_WORDS})\ ){{0,2}}[a-z_][\w/.-]{{0,80}}(?:\(1e-?\d\d?\)(?=\s?[:=]))?"
        self._pairs = re.compile(rf"(?<![\w/.-])({self._given}{name}){_VALUE}", re.VERBOSE)
        self._keyword = re.compile(self._given + _KEYWORDS)
        self._role = role

    def layout(self, line: str) -> Layout | None:
        """Find where each name with a role has its first value. Return None if it is no row."""
        if not self._keyword.search(line) or "namespace(" in line or line.startswith("#"):
            return None
        batch = _EPOCH_AND_BATCH.search(line)
        values = _places(batch, "epoch", 1, 2) | _places(batch, "iter", 3, 4) if batch else {}
        numbered = self._add_pairs(line, values)
        roles = {name: self._role(name) for name in values if not name.endswith(OUT_OF)}
        if _is_evaluation(line, roles):
            return None
        found = set(roles.values())
        bar = None if "step" in found else _BAR_COUNTER.search(line)
        if "rate" in found and not bar and not found & COUNTERS:
            values |= _unnamed_counter(line)
        names = tuple(values)
        in_bar = False
        if bar:
            values |= _places(bar, BAR, 1, 2)
            # tqdm's own numbers are in brackets, and a row may be printed right after them.
            in_bar = not bar[3] or line.rfind("]") >= max(at.stop for at in values.values())
            line = line if in_bar else line[line.find("]", bar.end()) :]
        pattern = Pattern(names, frozenset(_WORD.findall(line)), bool(batch), in_bar)
        return Layout(pattern, values, numbered) if values or numbered else None

    def _add_pairs(self, line: str, values: dict[str, slice]) -> list[slice]:
        """Add the values that follow their names. Return the places of names that hold digits."""
        numbered = []
        for pair in self._pairs.finditer(line):
            role = self._role(name := pair[1])
            if role and name not in values:
                values |= _places(pair, name, 2, 3 if role in COUNTERS else None)
            if (role or self._given) and _DIGIT.search(name):
                numbered.append(slice(*pair.span(1)))
        if "lm loss" in values:  # Megatron's other losses, such as "sop loss", are minor terms.
            values.pop("loss", None)
        return numbered


def _places(
    found: re.Match[str], name: str, group: int, out_of: int | None = None
) -> dict[str, slice]:
    """Return the place of a value, and that of its N if it is printed as "n/N"."""
    places = {name: slice(*found.span(group))}
    if out_of and found[out_of]:
        places[name + OUT_OF] = slice(*found.span(out_of))
    return places


def _is_evaluation(line: str, roles: dict[str, Role | None]) -> bool:
    """Detect a line that speaks of evaluation, and has neither a rate nor a training loss."""
    trains = any("train" in name and role == "loss" for name, role in roles.items())
    return not trains and "rate" not in roles.values() and bool(EVALUATION.search(line))


def _unnamed_counter(line: str) -> dict[str, slice]:
    """Find a counter that has no name, or whose name follows it."""
    if bare := _UNNAMED_COUNTER.search(line):
        return _places(bare, "step", 1 if bare[1] else 3, 2)
    counter = _NUMBER_FIRST.search(line)
    return _places(counter, counter[2], 1) if counter else {}
