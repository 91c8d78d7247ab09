"""Checking and normalising arguments.

A builder's parameter is annotated with a type such as `Rate`, which names the function that accepts
its values. Such a function takes the option's name, for errors, and the value.

Normalised values are hashable and made of JSON's types, so equal calls compare and save alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from lrplan.core._diagnostics import ScheduleError, bad_value, suggest
from lrplan.core._numbers import as_fraction, count, format_decimal, format_number, real, whole
from lrplan.core._shapes import SHAPES
from lrplan.core._units import length, period

Accept = Callable[[str, Any], Any]

MAX_ITEMS = 10_000_000
MAX_ENTRIES = 100_000
"""The most entries in an option that is a list or a mapping, such as milestones."""
MAX_NESTING = 32
_MAX_RATE = 1e12


class Options(Mapping[Any, Any]):
    """A mapping that cannot change, and so can be hashed."""

    def __init__(self, items: Iterable[tuple[Any, Any]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def rate(name: str, value: Any) -> float:
    """Accept a finite number that is not negative."""
    number = real(name, value)
    if number < 0:
        raise bad_value(name, value, "is negative. Use 0 or more.")
    if number > _MAX_RATE:
        raise bad_value(name, value, "is too large. The limit is 1e12.")
    return number


def positive(name: str, value: Any) -> float:
    """Accept a finite number above 0."""
    if real(name, value) <= 0:
        raise bad_value(name, value, "is not above 0. Use a positive number.")
    if (number := rate(name, value)) < 1e-100:  # Dividing by it would overflow.
        raise bad_value(name, value, "is too small. The limit is 1e-100.")
    return number


def level(name: str, value: Any) -> float | str:
    """Accept a value, or a percentage of the peak."""
    if not (isinstance(value, str) and value.rstrip().endswith("%")):
        return rate(name, value)
    share = as_fraction(value.rstrip()[:-1])
    if share is None or not 0 <= share <= 10**6 or share.denominator > 10**30:
        raise bad_value(name, value, 'is no share of the peak. Write one like "10%".')
    return f"{format_decimal(share)}%" if share else 0.0


def level_of(peak: float, value: float | str) -> float:
    """Turn a percentage of the peak into a value, in decimals: 10% of 3e-4 is exactly 3e-5."""
    if isinstance(value, str):
        return float(Fraction(repr(peak)) * Fraction(value[:-1]) / 100)
    return value


def require_share(name: str, value: float | str) -> None:
    """Check that a floor or start is 0 or a percentage, as it must be if there is no peak."""
    if value and not isinstance(value, str):
        raise ScheduleError(
            f"{name}={format_number(value)} could be a rate or a share, "
            "since the schedule has no peak. "
            f'Write a percentage, as in {name}="10%", or give the schedule a peak.',
            key=name,
        )


def below_peak(name: str, value: float | str, peak: float) -> float:
    """Turn a value or a percentage of the peak into a value, and check that it is not above it."""
    if (number := level_of(peak, value)) > peak:
        shown = value if isinstance(value, str) else format_number(value)
        raise ScheduleError(
            f"{name}={shown} is above the peak of {format_number(peak)}. "
            f'Lower it, or give a share of the peak, as in {name}="10%".',
            key=name,
        )
    return number


def one_of(*choices: str) -> Accept:
    """Accept one of a few words."""

    def accept(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise bad_value(name, value, "is unknown. ", suggest(value, choices))
        return str(value)

    return accept


def is_listlike(value: Any) -> bool:
    """Return whether a value is a list, tuple, range, array or the like."""
    single = isinstance(value, (str, bytes, Mapping)) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not single


def list_of(accept: Accept, *, most: int = MAX_ITEMS) -> Accept:
    """Accept a list of items."""

    def accept_all(name: str, values: Any) -> tuple[Any, ...]:
        if not is_listlike(values):
            raise bad_value(name, values, "is not a list. Write it in [brackets].")
        exact_array = str(getattr(values, "dtype", "")) == "float64"
        items = list(islice(values.tolist() if exact_array else values, most + 1))
        if len(items) > most:
            raise ScheduleError(f"{name} is too long. The limit is {most:,} entries.", key=name)
        return tuple(accept(f"{name}[{i}]", item) for i, item in enumerate(items))

    return accept_all


def nested_data(name: str, value: Any) -> Any:
    """Accept nested data of any layout, and turn text that spells a number into that number."""
    budget = iter(range(MAX_ENTRIES))

    def freeze(item: Any, depth: int) -> Any:
        if depth > MAX_NESTING or next(budget, None) is None:
            raise ScheduleError(
                f"{name} is too large. The limits are {MAX_NESTING} levels and "
                f"{MAX_ENTRIES:,} values.",
                key=name,
            )
        if isinstance(item, Mapping):
            keys = sorted(item, key=str)
            return Options((str(key), freeze(item[key], depth + 1)) for key in keys)
        if is_listlike(item):
            return tuple(freeze(entry, depth + 1) for entry in item)
        is_word = isinstance(item, str) and as_fraction(item) is None
        if is_word or item is None or isinstance(item, bool):
            return item
        number = real(name, item)
        return int(number) if number.is_integer() and not isinstance(item, float) else number

    return freeze(value, 0)


def boolean(name: str, value: Any) -> bool:
    """Accept true or false."""
    is_scalar = isinstance(value, (int, str)) or hasattr(value, "item")
    word = str(value).lower() if is_scalar else ""
    if word not in ("true", "false", "1", "0"):
        raise bad_value(name, value, "is neither True nor False.")
    return word in ("true", "1")


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise bad_value(name, value, "is not text. Put it in quotes.")
    return str(value)


def acceptor(hint: Any) -> Accept:
    """Find the function that normalises values of an annotated type."""
    origin = get_origin(hint)
    inner = get_args(hint)
    if origin is Annotated:
        accept: Accept = inner[1] if callable(inner[1]) else acceptor(inner[0])
        return accept
    if origin is Sequence:
        return list_of(acceptor(inner[0]), most=MAX_ENTRIES)
    if NoneType in inner:
        required = acceptor(inner[0])
        return lambda name, value: None if value is None else required(name, value)
    by_type: dict[Any, Accept] = {
        float: real,
        int: whole,
        bool: boolean,
        str: _text,
        Any: nested_data,
    }
    return by_type[hint]


def is_total(hint: Any) -> bool:
    """Return whether an annotation is a `Total`, or an optional one."""
    return any(part == _TOTAL or is_total(part) for part in get_args(hint))


_T = TypeVar("_T")
_TOTAL = "the length of the run"
Total = Annotated[_T, _TOTAL]
"""Marks another library's option for the length of the run, so that `extend` can change it."""
Rate = Annotated[float, rate]
Positive = Annotated[float, positive]
Count = Annotated[int, count]
Level = Annotated[float | str, level]
Length = Annotated[float | str, length]
Period = Annotated[float | str, period]
ShapeName = Annotated[str, one_of(*SHAPES)]
