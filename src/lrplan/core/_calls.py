"""The call that a user wrote, as plain data, and the registry that turns it into a curve."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from lrplan.core._arguments import (
    MAX_NESTING,
    Accept,
    Options,
    acceptor,
    is_total,
    nested_data,
)
from lrplan.core._curve import Curve
from lrplan.core._diagnostics import ScheduleError, UnresolvedError, brief, suggest
from lrplan.core._lazy import libraries, library, register_own_builders
from lrplan.core._numbers import MAX_PARTS
from lrplan.core._record import record
from lrplan.core._run import NOTHING_KNOWN, Run, merge_runs
from lrplan.core._span import Point, Span
from lrplan.core._timeline import Timeline
from lrplan.core._units import duration

Build = TypeVar("Build", bound=Callable[..., Curve])

MAX_VISITS = 2 * MAX_PARTS + 1
"""The most calls that placing one schedule may visit. A chain places each of its parts twice."""
MAX_EDITS = 2_000

EDITS = ("extend", "cooldown", "switch", "scale", "new_stage")
"""Edits do not nest. An "edited" call lists the schedule that ran first, and then each edit.

The builder of an edit takes the span, and then the curve as it was before the edit.
"""
SCHEDULE_OPTIONS = {"switch": "to", "new_stage": "stage"}
"""The edits whose second argument is a schedule, each with that argument's name."""


class SharedOptions:
    """The base of a dataclass that declares options for several builders at once.

    If a builder's parameter has such a type, users pass the class's fields as options instead. A
    field named `span` is not an option: it receives the builder's span.
    """


class Parameters:
    """Binds and normalises the arguments of a function, after the first `skip` of them.

    The function is inspected on first use, since most builders are registered and never called.
    """

    def __init__(self, name: str, function: Callable[..., Any], skip: int = 1) -> None:
        self.name = name
        self._function = function
        self._skip = skip

    @cached_property
    def _listed(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self._function).parameters.values())[self._skip :]

    @cached_property
    def open_ended(self) -> bool:
        """Whether the function takes `**keywords`, and so accepts options of any name."""
        return any(p.kind is p.VAR_KEYWORD for p in self._listed)

    @cached_property
    def positional(self) -> list[str]:
        """The options that users may pass without their names."""
        return [p.name for p in self._listed if p.kind is p.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        function = getattr(self._function, "func", self._function)  # Look inside a partial.
        return get_type_hints(function, include_extras=True)

    @cached_property
    def _shared(self) -> dict[str, Parameters]:
        return {
            name: Parameters(self.name, hint, skip=0)
            for name, hint in self._hints.items()
            if SharedOptions in getattr(hint, "__mro__", ())
        }

    @cached_property
    def named(self) -> dict[str, inspect.Parameter]:
        """The options that users pass, in order, with their annotations resolved."""
        named: dict[str, inspect.Parameter] = {}
        for p in self._listed:
            if p.name in self._shared:
                named |= self._shared[p.name].named
            elif p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name != "span":
                named[p.name] = p.replace(annotation=self._hints[p.name])
        return named

    @cached_property
    def totals(self) -> list[str]:
        """The options that state the length of the run."""
        return [name for name, p in self.named.items() if is_total(p.annotation)]

    @cached_property
    def _accept(self) -> dict[str, Accept]:
        return {name: acceptor(p.annotation) for name, p in self.named.items()}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The normalised default of each parameter that has one."""
        given = {name: p.default for name, p in self.named.items() if p.default is not p.empty}
        return {name: self._accept[name](name, value) for name, value in given.items()}

    def keywords(self, span: Span, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return bound options as the function's keywords, with shared ones in their classes."""
        keywords = dict(options)
        for name, shared in self._shared.items():
            fields = {option: keywords.pop(option) for option in shared.named}
            if "span" in shared._hints:
                fields["span"] = span
            keywords[name] = shared._function(**fields)
        return keywords

    def bind(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return the normalised value of every parameter, in the order of the signature."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(self.positional) or given.keys() & keywords.keys():
            options = ", ".join(n if n in self.positional else f"{n}=..." for n in self.named)
            raise ScheduleError(f"{self.name} got too many values. It takes ({options}).")
        given.update(keywords)
        unknown = sorted(given.keys() - self.named.keys())
        if unknown and not self.open_ended:
            raise ScheduleError(
                f"{self.name} has no option {brief(unknown[0])}. ",
                suggest(unknown[0], self.named),
                kind="refused",
                key=unknown[0],
            )
        missing = [name for name in self.named if name not in given and name not in self.defaults]
        if missing:
            raise ScheduleError(f"{self.name} needs {' and '.join(f'{n}=...' for n in missing)}.")
        bound = {
            name: accept(name, given[name]) if name in given else self.defaults[name]
            for name, accept in self._accept.items()
        }
        return bound | {name: nested_data(name, given[name]) for name in unknown}


@record
class Builder:
    """Turns a call of a recipe, a method or another library's scheduler into a curve.

    Attributes:
        build: Takes a span, then the calls that it is made of, then its options.
        parameters: Checks those options.
        inputs: How many calls it is made of, or None for any number.
        passes: How often it places each of them, which the limit on work counts.
        simplify: May replace an edit that a user has just made by a simpler call. Saved calls
            skip it, so that they mean the same in every release.
    """

    build: Callable[..., Curve]
    parameters: Parameters
    inputs: int | None
    passes: int
    simplify: Callable[[Call], Call]

    def curve(self, span: Span, options: Mapping[str, Any], *inputs: Curve | Call) -> Curve:
        """Build the curve, from options that `parameters` has bound."""
        return self.build(span, *inputs, **self.parameters.keywords(span, options))


BUILDERS: dict[str, Builder] = {}


def add_alias(alias: str, name: str) -> None:
    """Make a builder known under a second name."""
    BUILDERS[alias] = BUILDERS[name]


def register(
    name: str,
    *,
    inputs: int | None = 0,
    passes: int = 1,
    simplify: Callable[[Call], Call] = lambda call: call,
) -> Callable[[Build], Build]:
    """Make a builder known under the name that the text and JSON forms use."""

    def add(build: Build) -> Build:
        parameters = Parameters(name, build, 1 + (name in EDITS) + (inputs or 0))
        BUILDERS[name] = Builder(build, parameters, inputs, passes, simplify)
        return build

    return add


def find_builder(name: str) -> Builder:
    """Look a builder up, importing the module that registers it if need be."""
    if name in BUILDERS:
        return BUILDERS[name]
    dialect, dot, _ = name.partition(".")
    if not dot:
        register_own_builders()
    elif not schedulers_of(dialect):
        raise ScheduleError(f"There is no dialect {brief(dialect)}. ", suggest(dialect, dialects()))
    if name not in BUILDERS:
        known = [k for k in BUILDERS if (k.startswith(f"{dialect}.") if dot else "." not in k)]
        raise ScheduleError(f"There is no schedule {brief(name)}. ", suggest(name, known))
    return BUILDERS[name]


def schedulers_of(dialect: str) -> list[str]:
    """List a dialect's schedulers by their short names. Most dialects are named as a library."""
    for name in [dialect] if dialect in libraries() else libraries():
        library(name)
    prefix = f"{dialect}."
    return [name.removeprefix(prefix) for name in BUILDERS if name.startswith(prefix)]


def dialects() -> list[str]:
    """List the prefixes of all other libraries' schedulers."""
    for name in libraries():
        library(name)
    return sorted({name.partition(".")[0] for name in BUILDERS if "." in name})


@record
class Call:
    """What a user wrote, such as `cosine(3e-4).over(1000)`, as data that can be compared and saved.

    Attributes:
        name: The name of its builder.
        of: The calls that it is made of, such as the parts of a chain.
        args: Its normalised options, defaults included.
        run: The facts that `over` was given on this call itself. `facts` adds those of its parts.
    """

    name: str
    of: tuple[Call, ...]
    args: Options
    run: Run = NOTHING_KNOWN

    @staticmethod
    def make(
        name: str, of: tuple[Call, ...], args: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> Call:
        """Check and normalise a call."""
        builder = find_builder(name)
        of = _flattened(name, of)
        _check_inputs(name, of, builder.inputs)
        call = Call(name, of, Options(builder.parameters.bind(args, keywords).items()))
        if call.depth > MAX_NESTING or call.work > MAX_VISITS:
            raise ScheduleError(
                f"The schedule is too intricate. The limits are {MAX_NESTING} levels of nesting "
                f"and {MAX_PARTS:,} parts. For many values, use piecewise or table."
            )
        return call

    def then(self, method: str, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Call:
        """Apply one of `Schedule`'s methods, with arguments as a user writes them."""
        if method not in EDITS:
            return Call.make(method, (self,), args, keywords)
        of: tuple[Call, ...] = ()
        if option := SCHEDULE_OPTIONS.get(method):
            keywords = dict(keywords)
            given = args[1] if args[1:] else keywords.pop(option, None)
            if not isinstance(given, Call):
                raise ScheduleError(
                    f"{method} needs a schedule to follow, as in {option}=constant(1e-4)."
                )
            of = (given,)
            args = args[:1] + args[2:]
        edit = Call.make(method, of, args, keywords)
        for name in ("at", "total", "over", "blend"):
            if length := edit.args.get(name):
                self.require_one_count(duration(str(length).removeprefix("+")).unit)
        return find_builder(method).simplify(self.edited(edit))

    def edited(self, edit: Call) -> Call:
        """Append an edit. The edit's run is stored on the whole list of edits."""
        call = Call.make("edited", (self, replace(edit, run=NOTHING_KNOWN)), (), {})
        return replace(call, run=edit.run)

    @property
    def last_edit(self) -> Call:
        """The last edit of an edited call, with its run."""
        return replace(self.of[-1], run=self.run)

    @property
    def before_last_edit(self) -> Call:
        """An edited call as it was before its last edit."""
        *earlier, last, _ = self.of
        if not earlier:
            return last
        return replace(self, of=(*earlier, replace(last, run=NOTHING_KNOWN)), run=last.run)

    @cached_property
    def depth(self) -> int:
        """The levels of nesting."""
        return 1 + max((call.depth for call in self.of), default=0)

    @cached_property
    def work(self) -> int:
        """The number of calls that `place` visits."""
        return 1 + BUILDERS[self.name].passes * sum(call.work for call in self.of)

    @cached_property
    def facts(self) -> Run:
        """This call's run, with its parts' facts other than their lengths. A part's facts win."""
        facts = NOTHING_KNOWN
        for call in self.of:
            if call.facts != NOTHING_KNOWN:
                facts = merge_runs(facts, replace(call.facts, length=None))
        return self.run if facts is NOTHING_KNOWN else merge_runs(facts, self.run)

    @cached_property
    def _batch_sizes(self) -> frozenset[object]:
        """The batch sizes that its parts state, or else the one that its own run states."""
        inner = frozenset[object]().union(*(call._batch_sizes for call in self.of))
        states_one = self.run.batch_size is not None and self.name not in EDITS
        return inner or frozenset([self.run.batch_size] if states_one else [])

    @property
    def has_mixed_batches(self) -> bool:
        """Whether its parts state different batch sizes, so that its data cannot be counted."""
        return len(self._batch_sizes) > 1

    def require_one_count(self, unit: str) -> None:
        """Refuse to count data across parts that state different batch sizes."""
        if unit not in ("steps", "%") and self.has_mixed_batches:
            raise ScheduleError(
                f"The schedule's parts state different batch sizes, so its {unit} cannot be "
                "counted. Leave them out of the parts, and give the whole one run, as in "
                '.over(Run(batch_size=[(0, 16), ("1B tokens", 32)], seq_len=4096)).'
            )

    def over(self, run: Run) -> Call:
        """Add the facts of a run that this call does not have yet."""
        return replace(self, run=merge_runs(self.run, run))

    def place(self, span: Span) -> Curve:
        """Build the curve on a span."""
        if self.name in EDITS:
            raise ScheduleError(f"{self.name} needs a schedule, as in constant().{self.name}(...).")
        outer = span.timeline
        if self.facts != NOTHING_KNOWN:
            span = replace(span, timeline=Timeline(merge_runs(self.facts, outer.run)))
        return self._build(span, outer)

    def apply(self, span: Span, curve: Curve) -> Curve:
        """Apply this edit to the curve so far. The span has the facts of all the edits."""
        return self._build(span, span.timeline, curve)

    def _build(self, span: Span, outer: Timeline, *so_far: Curve) -> Curve:
        """Call the builder, and settle the curve's total. `outer` is the caller's timeline."""
        if self.run.length is not None:
            span = span.with_total(self.run.length)
        curve = BUILDERS[self.name].curve(span, self.args, *so_far, *self.of)
        length = curve.length or span.length or curve.horizon
        if length is None:
            return curve
        end = span.after(span.start, length)
        if end.unit != "steps" and outer.run.batch_size and outer.stages != span.timeline.stages:
            end = Point(end.at)  # The caller would turn samples into steps by other batch sizes.
        return curve.replace(
            length=span.between(span.start, end), horizon=None, total=span.step(end)
        )

    def resolve(self) -> Curve:
        """Build the curve of a whole run."""
        try:
            curve = self.place(Span(Timeline(NOTHING_KNOWN)))
        except OverflowError:
            raise ScheduleError("The schedule's values overflow. Use smaller factors.") from None
        if self.args.get("over") == 0:
            raise UnresolvedError("chain")
        if curve.total == 0:
            raise ScheduleError("The schedule's total rounds to 0 steps. Use at least 1 step.")
        return curve


def _flattened(name: str, of: tuple[Call, ...]) -> tuple[Call, ...]:
    """Merge an inner list of edits into the outer one, and likewise a chain that has no run."""
    if name == "chain":
        flat = (part.of if part == Call(name, part.of, Options()) else (part,) for part in of)
        return tuple(part for parts in flat for part in parts)
    if name == "edited" and of and of[0].name == "edited":
        return (*of[0].of[:-1], of[0].last_edit, *of[1:])
    return of


def _check_inputs(name: str, of: tuple[Call, ...], wanted: int | None) -> None:
    if wanted is None and not of:
        raise ScheduleError(f"{name} is made of at least 1 other schedules, not 0.")
    if wanted is not None and len(of) != wanted:
        raise ScheduleError(f"{name} is made of {wanted} other schedules, not {len(of)}.")
    if name != "edited":
        return
    edits = of[1:]
    if not edits or any(edit.name not in EDITS for edit in edits):
        raise ScheduleError(f"edited takes a schedule and then any of {', '.join(EDITS)}.")
    if len(edits) > MAX_EDITS:
        raise ScheduleError(f"The schedule is over the limit of {MAX_EDITS:,} edits.")
