"""The text form: Python's call syntax, where units and single words need no quotes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from lrplan.core._arguments import MAX_NESTING
from lrplan.core._calls import BUILDERS, EDITS, SCHEDULE_OPTIONS, Call, find_builder
from lrplan.core._diagnostics import ScheduleError, brief, suggest
from lrplan.core._numbers import format_number
from lrplan.core._run import NOTHING_KNOWN, Run, known_facts, run_from

_METHODS = ("warmup", "staircase", "clip", "repeat", *EDITS)
_ALWAYS_NAMED = ("mode", "low", "high", "at", "over", "total", "floor", "shape", "blend", "by")
_WORDS = {"None": None, "True": True, "False": False, "null": None, "true": True, "false": False}
_BARE = r"[-+]?\.?\d[\w.+-]*(?:[ \t]*%|[ \t]+[A-Za-z]+\b)?|[-+]?[A-Za-z_][\w.-]*"
_QUOTED = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'"""
_TOKEN = re.compile(rf"\s*(?:#.*\s*)*(?:(?P<bare>{_BARE})|(?P<quoted>{_QUOTED})|(?P<mark>\S)|\Z)")
_NUMERAL = re.compile(
    r"-?(?:(?P<integer>\d{1,40})|(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d+)?)", re.ASCII
)
"""A number with a plus stays a word, since the plus has a meaning in `extend`."""


def write_text(call: Call) -> str:
    """Write a call as text, leaving out the options that have their default."""
    parameters = BUILDERS[call.name].parameters
    changed = {k: v for k, v in call.args.items() if (k, v) not in parameters.defaults.items()}
    options = _options(
        changed, [name for name in parameters.positional if name not in _ALWAYS_NAMED]
    )
    if call.name == "product":
        text = f"{write_text(call.of[0])} * {_operand(call.of[1])}"
    elif call.name == "times":
        text = f"{write_text(call.of[0])} * {_value(call.args['by'])}"
    elif call.name == "edited":
        text = ".".join([_operand(call.of[0]), *map(write_text, call.of[1:])])
    elif call.name in EDITS:
        options += "".join(f", {SCHEDULE_OPTIONS[call.name]}={write_text(to)}" for to in call.of)
        text = f"{call.name}({options})"
    elif call.name in _METHODS:
        text = f"{_operand(call.of[0])}.{call.name}({options})"
    else:
        inside = ", ".join(map(write_text, call.of)) or options
        text = f"{call.name}({inside})"
    if call.run == NOTHING_KNOWN:
        return text
    facts = known_facts(call.run)
    run = (
        _value(call.run.length)
        if list(facts) == ["length"]
        else f"Run({_options(facts, ['length'])})"
    )
    return f"({text}).over({run})" if call.name in ("product", "times") else f"{text}.over({run})"


def _operand(call: Call) -> str:
    bare_product = call.name in ("product", "times") and call.run == NOTHING_KNOWN
    return f"({write_text(call)})" if bare_product else write_text(call)


def _options(args: Mapping[str, Any], positional: list[str]) -> str:
    written = []
    for i, (name, value) in enumerate(args.items(), 1):
        label = name if name.isidentifier() and _value(name) == name else json.dumps(name)
        in_place = list(args)[:i] == positional[:i]
        written.append(_value(value) if in_place else f"{label}={_value(value)}")
    return ", ".join(written)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_value(k)}: {_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    if isinstance(value, str):
        bare = value.isascii() and re.fullmatch(_BARE, value) and _atom(value) == value
        return value if bare else json.dumps(value)
    return format_number(value) if isinstance(value, float) else repr(value)


def _atom(word: str) -> Any:
    if numeral := _NUMERAL.fullmatch(word):
        return int(word) if numeral["integer"] else float(word)
    return _WORDS.get(word, word)


def read_text(text: str) -> Call:
    """Read a call. Nothing is evaluated, and names are looked up in our own registry only."""
    if not isinstance(text, str):
        raise ScheduleError(f"{brief(text)} is not text. Write a schedule like 'cosine(3e-4)'.")
    reader = _Reader(text.removeprefix("\ufeff"))
    value = reader.product(0)
    if reader.token:
        raise reader.unexpected("the end of the schedule")
    if not isinstance(value, Call):
        raise ScheduleError(
            f"{brief(text)} is not a schedule. Write one like 'cosine(3e-4, warmup=2%)'."
        )
    return value


class _Reader:
    """A recursive-descent parser. Its rules are `product`, `with_methods` and `primary`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = _TOKEN.finditer(text)
        self.token = ""
        self.advance()

    def advance(self) -> str:
        """Move to the next token, and return the one that was passed."""
        passed = self.token
        match = next(self.matches, None)
        self.kind = match.lastgroup if match else None
        self.token = match[self.kind] if match and self.kind else ""
        self.position = match.start(self.kind) if match and self.kind else len(self.text)
        return passed

    def take(self, mark: str) -> bool:
        return self.kind == "mark" and self.token == mark and bool(self.advance())

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise self.unexpected(repr(mark))

    def unexpected(self, wanted: str) -> ScheduleError:
        found = brief(self.token) if self.token else "the end"
        before = self.text[max(0, self.position - 30) : self.position]
        place = f"after {before!r}" if before else "at the start"
        return ScheduleError(f"Cannot read the schedule: expected {wanted} {place}, found {found}.")

    def product(self, depth: int) -> Any:
        if depth > 2 * MAX_NESTING:
            raise ScheduleError(f"The schedule is nested over the limit of {MAX_NESTING} levels.")
        value = self.with_methods(depth)
        while self.take("*"):
            calls, numbers = _calls_and_others((value, self.with_methods(depth)))
            if not calls:
                raise ScheduleError("The text form does no arithmetic. Write the product itself.")
            value = Call.make("times" if numbers else "product", calls, numbers, {})
        return value

    def with_methods(self, depth: int) -> Any:
        value = self.primary(depth)
        while isinstance(value, Call) and self.take("."):
            name = self.advance()
            known = (*_METHODS, "over")
            if name not in known:
                raise ScheduleError(f"There is no method {brief(name)}. ", suggest(name, known))
            self.expect("(")
            args, keywords = self.arguments(depth)
            if name != "over":
                value = value.then(name, args, keywords)
            elif len(args) == 1 and not keywords:
                value = value.over(args[0] if isinstance(args[0], Run) else Run(args[0]))
            else:
                raise ScheduleError("over takes one length or one Run(...).")
        return value

    def primary(self, depth: int) -> Any:
        if self.take("["):
            return self.items("]", depth)
        if self.take("("):
            items = self.items(")", depth)
            return items[0] if len(items) == 1 else items
        if self.take("{"):
            return self.mapping(depth)
        if self.kind == "quoted":
            return self.quoted()
        if self.kind != "bare":
            raise self.unexpected("a value")
        word = self.advance()
        return self.call(word, depth) if self.take("(") else _atom(word)

    def quoted(self) -> str:
        if self.token[0] == "'":
            return re.sub(r"\\(['\\])", r"\1", self.advance()[1:-1])
        try:
            text: str = json.loads(self.token, strict=False)
        except ValueError:
            raise self.unexpected("text with JSON's escapes") from None
        self.advance()
        return text

    def call(self, word: str, depth: int) -> Call | Run:
        name = word.removeprefix("lp.").removeprefix("lrplan.")
        args, keywords = self.arguments(depth)
        if name == "Run":
            return run_from(args, keywords)
        if name == "dialect" and args and isinstance(args[0], str):
            name, args = args[0], args[1:]
        if find_builder(name).inputs == 0:
            return Call.make(name, (), args, keywords)
        return Call.make(name, *_calls_and_others(args), keywords)

    def more(self, closer: str, started: bool) -> bool:
        """Pass a comma or the closing bracket, and return whether another item follows."""
        if started and self.token != closer and not self.take(","):
            raise self.unexpected(f"',' or {closer!r}")
        return not self.take(closer)

    def items(self, closer: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while self.more(closer, bool(items)):
            items.append(self.product(depth + 1))
        return items

    def mapping(self, depth: int) -> dict[Any, Any]:
        pairs: dict[Any, Any] = {}
        while self.more("}", bool(pairs)):
            key = self.primary(depth + 1) if self.kind in ("bare", "quoted") else None
            if not isinstance(key, (int, float, str)):
                raise self.unexpected("a number or a word as key")
            self.expect(":")
            _store(pairs, key, self.product(depth + 1))
        return pairs

    def arguments(self, depth: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        while self.more(")", bool(args or keywords)):
            value = self.product(depth + 1)
            if isinstance(value, str) and self.take("="):
                _store(keywords, value, self.product(depth + 1))
            elif keywords:
                raise self.unexpected("name=value")
            else:
                args.append(value)
        return tuple(args), keywords


def _calls_and_others(values: tuple[Any, ...]) -> tuple[tuple[Call, ...], tuple[Any, ...]]:
    calls = tuple(value for value in values if isinstance(value, Call))
    return calls, tuple(value for value in values if not isinstance(value, Call))


def _store(pairs: dict[Any, Any], key: Any, value: Any) -> None:
    if key in pairs:
        raise ScheduleError(f"{brief(key)} is given twice. Keep one.")
    pairs[key] = value
