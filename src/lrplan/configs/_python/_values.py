"""What the names of a Python file can stand for, beside constants, lists, `Tree` and `Unknown`."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrplan.configs._tree import Tree, Unknown

MISSING: Any = object()
COUNTER = re.compile(r"_[nc]\d+_")
"""The name of a counter in a formula: `_n1_` for a loop's own, and `_c1_` for a variable."""
_LONGEST_FORMULA = 5000
_ENDS_OF_A_PLAN = ("finished", "schedule", "total")
_OPTIMIZER = re.compile(
    r"((torch|oneflow|timm|bitsandbytes)\.optim|megengine\.optimizer|apex\.optimizers)"
    r"\.(?!lr_sch|swa_|multi_step|\w*LR$)(\w+\.)?[A-Z]\w*|transformers\.(optimization\.)?AdamW"
)
KNOWN_PACKAGES = (
    *("torch", "transformers", "trl", "unsloth", "sentence_transformers", "optimum", "diffusers"),
    *("timm", "megengine", "optax", "keras", "torchtitan", "olmo_core", "lrplan", "numpy"),
)
"""Their calls change no list or mapping, and their objects keep the options that they are given."""


@dataclass(frozen=True)
class Alias(Unknown):
    """An unknown value that may be one of the `held` values, or their attribute `through`."""

    held: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    through: str = ""


class Rest(Alias):
    """As an item of a list: any number of items."""


class Computed(Alias):
    """What the file computes from unknown values. The next variable that holds it names it."""


class Varying(Alias):
    """A value that may differ from one pass of a loop to the next."""


class Tensors(Unknown):
    """A model's parameters, which are known not to be groups with rates of their own."""


@dataclass(frozen=True)
class Arithmetic:
    """Arithmetic on the counters of loops, or on `steps_per_epoch`, as an expression's text."""

    text: str


STEPS_PER_EPOCH = Arithmetic("steps_per_epoch")
COUNT = Arithmetic("_n00_")
"""A counter that no loop has: the argument of a function that a scheduler is given."""


@dataclass(frozen=True)
class Imported:
    """Something from a module that is not read, by its full name."""

    name: str


@dataclass(frozen=True)
class Lazy:
    """An imported name, or a class, that is read only if it is used."""

    load: Callable[[], Any]


class Scope(Tree):
    """The variables of a module, a class or a call. `outer` lists its `global` and `nonlocal`."""

    def __init__(self, parent: Scope | None, path: Path | None) -> None:
        super().__init__()
        self.parent = parent
        self.path = path
        self.outer: set[str] = set()

    def holder(self, name: str) -> Scope | None:
        """Find the innermost scope that has a name."""
        return self if name in self else self.parent.holder(name) if self.parent else None

    def __bool__(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Function:
    """A function or lambda of the file, with its defaults. A method has its object in `bound`."""

    name: str
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    bound: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Partial:
    """A function with some of its arguments. A `lazy` one, from LazyCall, only records its call."""

    function: Any
    args: list[Any]
    keywords: Tree
    lazy: bool = False


class Class(Tree):
    """A class's attributes, with those of its bases. `foreign` names a base that is not read."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.foreign = ""
        self.fields: list[str] = []
        self.instances: list[Instance] = []


class Instance(Tree):
    """An object of one of the file's own classes."""


@dataclass(frozen=True)
class Range:
    """What `range` returns. Any of its numbers may be a formula, or unknown."""

    start: Any
    stop: Any
    step: Any = 1


@dataclass(frozen=True, eq=False)
class Enumerated:
    """What `enumerate` returns."""

    items: Any
    start: Any = 0


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop that is read once, with `counter` for its passes.

    Attributes:
        length: The number of its passes, or None if it has no end.
        data: The object that it iterates over, unless that is a range.
        conditions: How many undecided conditions it stands under.
    """

    counter: str
    length: Any
    data: Any
    place: str
    conditions: int


def place_of(line: int, file: Path | None) -> str:
    """Name a line for a message. `file` is None for the main file."""
    return f"line {line} of {file.name}" if file else f"line {line}"


class Site(NamedTuple):
    """Where in a run something happens: in which loops, under which conditions, and how early."""

    loops: tuple[Loop, ...]
    conditions: tuple[Arithmetic | Unknown, ...]
    order: int
    line: int
    file: Path | None
    """The imported file that has the line, or None for the main file."""

    @property
    def place(self) -> str:
        """The line as a message names it."""
        return place_of(self.line, self.file)

    @property
    def tests(self) -> tuple[Arithmetic | Unknown, ...]:
        """The conditions that stand inside the outermost loop."""
        return self.conditions[self.loops[0].conditions :] if self.loops else ()


class PythonCall(Tree):
    """The result of calling something that is not read: its keywords, and where it was called.

    Attributes:
        target: The full name of what was called, or `.name` for a method of `receiver`.
        args: Its positional arguments. Lists and mappings are copied, here and in its keywords.
        given: All its arguments themselves, which later statements may change.
        cls: The class of the file that was called, if that builds on one which is not read.
        samples: What a function among its arguments gave for `COUNT`, at first and at each step.
    """

    def __init__(self, target: str, args: list[Any], site: Site, receiver: Any = None) -> None:
        super().__init__()
        self.target = target
        self.args = args
        self.site = site
        self.receiver = receiver
        self.given: list[Any] = []
        self.cls: Class | None = None
        self.samples: list[Any] = []

    @property
    def name(self) -> str:
        """The last part of the target."""
        return self.target.rpartition(".")[2]

    @property
    def is_lrplans(self) -> bool:
        """Whether it is a call of lrplan, or a product with one."""
        return self.target.startswith(("lrplan.", "*"))

    @property
    def is_optimizer(self) -> bool:
        """Whether it builds an optimizer that applies the rate of its groups and keeps it."""
        return bool(_OPTIMIZER.fullmatch(self.target))

    @property
    def is_known(self) -> bool:
        """Whether it is a call of a library whose habits are known."""
        return self.target.partition(".")[0] in KNOWN_PACKAGES

    def __bool__(self) -> bool:
        return True


class ParameterGroup(Tree):
    """One of an optimizer's `param_groups`. It has only the keys that the file has given it."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self.optimizer = optimizer
        self.gap = Unknown("the optimizer's groups hold it")


@dataclass(eq=False)
class ParameterGroups:
    """An optimizer's `param_groups`. A loop over them sees group 0, which stands for all."""

    optimizer: Any
    by_index: dict[int, ParameterGroup] = field(default_factory=dict)

    def group(self, index: int) -> ParameterGroup:
        """Return one of the groups."""
        return self.by_index.setdefault(index, ParameterGroup(self.optimizer))


def is_whole_list(value: Any) -> bool:
    """Return whether a value is a list whose length is known."""
    return isinstance(value, list) and not any(isinstance(item, Rest) for item in value)


def is_number(value: Any) -> bool:
    """Return whether a value is a finite number or a boolean."""
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def first_unknown(*values: Any) -> Unknown | None:
    """Return the first of some values that is unknown."""
    return next((value for value in values if isinstance(value, Unknown)), None)


def unfollowed(place: str, *held: Any, through: str = "") -> Unknown:
    """Return the result of code that is not followed. It may be a part of the `held` values."""
    return Alias(f"it comes from code at {place} that is not followed", held=held, through=through)


def formula(template: str, *values: Any) -> Arithmetic | Unknown:
    """Fill a template such as `{} + {}` with numbers and formulas."""
    if not all(isinstance(value, Arithmetic) or is_number(value) for value in values):
        cause = first_unknown(*values) or Unknown("it is computed from a value that is not read")
        return Computed(cause.cause, cause.variable, held=values)
    text = template.format(*(v.text if isinstance(v, Arithmetic) else f"({v!r})" for v in values))
    if len(text) > _LONGEST_FORMULA:
        return Unknown(f"its formula is over the limit of {_LONGEST_FORMULA:,} characters")
    return Arithmetic(f"({text})")


def same(a: Any, b: Any) -> bool:
    """Return whether two values are certainly alike."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b) <= 100 and a is not b:
        return all(not isinstance(x, list) and same(x, y) for x, y in zip(a, b, strict=True))
    return a is b or (isinstance(a, (int, float, str, Arithmetic, Imported)) and a == b)


def either(condition: Arithmetic | Unknown, yes: Any, no: Any, place: str) -> Any:
    """Return the value that depends on a condition which is not decided."""
    if same(yes, no) or (isinstance(yes, Tensors) and isinstance(no, Tensors)):
        return yes
    cause = f"it depends on a condition at {place}, which cannot be decided"
    if isinstance(condition, Unknown):
        kind = Varying if isinstance(yes, Varying) or isinstance(no, Varying) else Alias
        return kind(cause, held=(yes, no))
    value = formula("{} if {} else {}", yes, condition, no)
    if isinstance(value, Arithmetic):
        return value
    unknown = first_unknown(yes, no) or Unknown(cause)
    return Varying(unknown.cause, unknown.variable, held=(yes, no))


def is_end_of_plan(value: Any) -> bool:
    """Return whether a value is `finished` or `total`, as read from an object of lrplan."""
    if not (isinstance(value, Alias) and len(value.held) == 1):
        return False
    (owner,) = value.held
    if not value.through:  # It is negated, or it is the condition of a branch.
        return is_end_of_plan(owner)
    return isinstance(owner, PythonCall) and owner.is_lrplans and value.through in _ENDS_OF_A_PLAN


def identity(value: Any) -> object:
    """Return what distinguishes one object from another. An imported one is known by its name."""
    return value if isinstance(value, Imported) else id(value)
