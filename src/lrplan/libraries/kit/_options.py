"""The types of options that libraries share, and how options are refused or reported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from lrplan.core import (
    MAX_ENTRIES,
    MAX_STEP,
    ScheduleError,
    bad_value,
    brief,
    count,
    format_number,
    is_listlike,
    list_of,
    mistake,
    rate,
    real,
    whole,
)


class RefusalError(ScheduleError):
    """An error for options that the scheduler's own library refuses too.

    `original` is the class of exception that the library raises. A drop-in in `lrplan.compat`
    raises that class instead, so only the schedulers that have a drop-in need to set it.
    """

    kind = "refused"

    def __init__(
        self, *parts: object, original: type[Exception] = ValueError, key: str | None = None
    ) -> None:
        super().__init__(*parts, key=key)
        self.original = original


def require(
    condition: object,
    message: str,
    *,
    key: str | None = None,
    original: type[Exception] = ValueError,
) -> None:
    """Raise a `RefusalError` about the option `key`, unless the condition holds."""
    if not condition:
        raise RefusalError(message, original=original, key=key)


def _not_negative(name: str, value: Any) -> int:
    return count(name, value, least=0)


def _milestone(name: str, value: Any) -> float:
    """Accept any number of steps, and return a whole one as an `int`."""
    number = real(name, value)
    return whole(name, value) if number.is_integer() else number


def _amount(name: str, value: Any) -> float:
    if (number := _milestone(name, value)) < 0:
        raise bad_value(name, value, "is negative. Use 0 or more.")
    return number


def position(name: str, value: Any) -> float:
    """Accept a number of steps that can serve as a period."""
    if abs(number := real(name, value)) > MAX_STEP:
        raise bad_value(name, value, "is too large. The limit is 2**53.")
    if 0 < abs(number) < 0.001:  # Counting such periods would overflow the clock.
        raise bad_value(name, value, "is far less than a step. Use 1 or more.")
    return _milestone(name, number)


def share(name: str, value: Any, fix: str = "") -> float:
    """Accept a number from 0 to 1."""
    message = f"{name}={brief(value)} is not in [0, 1]. {fix}".rstrip()
    require(0 <= real(name, value) <= 1, message)
    return real(name, value)


def rate_list(name: str, value: Any) -> Sequence[float]:
    """Accept one rate or a list of rates, and return a list."""
    if not is_listlike(value):
        return (rate(name, value),)
    return tuple(list_of(rate, most=MAX_ENTRIES)(name, value))


def _one_group(name: str, value: Any) -> float:
    rates = set(rate_list(name, value))
    if len(rates) != 1:
        raise bad_value(
            name,
            value,
            "is not one rate. A schedule describes one parameter group: give that group's value.",
        )
    return float(rates.pop())


Steps = Annotated[int, _not_negative]

Milestone = Annotated[float, _milestone]
"""A step, which may be negative or lie between two others."""

Position = Annotated[float, position]
"""A `Milestone` that the library may divide by, so it must be neither huge nor nearly 0."""

FractionalSteps = Annotated[float, _amount]
"""A number of steps that need not be whole, as when a script computes `0.06 * total`."""

GroupRate = Annotated[float, _one_group]
"""A rate, or a list that gives every parameter group the same one."""


def no_decay_note(option: str, value: float, fix: str = "Lower it.", verb: str = "falls") -> str:
    """Return the note for an option, such as a factor of 1, that keeps the rate level."""
    message = f"With {option}={format_number(value)}, the rate never {verb}. {fix}"
    return mistake("flat-decay", option, message)


def floor_note(option: str, floor: float, peak: float) -> str:
    """Return a note if the floor is at or above the peak, and otherwise an empty string."""
    if floor == peak:
        return mistake(
            "flat-decay",
            option,
            f"{option} puts the floor at the peak of {format_number(peak)}, "
            "so the rate never decays. "
            f"Lower {option}.",
        )
    return f"{option} puts the floor above the peak, so the rate rises." if floor > peak else ""
