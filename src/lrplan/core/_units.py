"""Durations: an exact amount with its unit."""

from __future__ import annotations

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from lrplan.core._diagnostics import bad_value, suggest
from lrplan.core._numbers import MAX_STEP, as_fraction, format_decimal, round_half_up

_UNITS = ("steps", "epochs", "samples", "tokens")
_WITH_UNIT = re.compile(r"(.*?[\d.][kKMBT]?)\s*(%|[A-Za-z]{2,})", re.ASCII)


class Duration(NamedTuple):
    """An amount of `steps`, `%`, `epochs`, `samples` or `tokens`."""

    amount: Fraction
    unit: str = "steps"

    def times(self, factor: Fraction | int) -> Duration:
        """Scale the amount."""
        return Duration(self.amount * factor, self.unit)

    def rounded(self) -> Duration:
        """Round to what can be written: whole steps, or 12 decimals of any other unit."""
        is_steps = self.unit == "steps"
        amount = Fraction(round_half_up(self.amount)) if is_steps else round(self.amount, 12)
        return Duration(amount, self.unit)

    @property
    def written(self) -> int | str:
        """The canonical spelling, which is what schedules store and compare."""
        if self.unit == "steps" or not self.amount:
            return int(self.amount)
        if self.unit == "%":
            return f"{format_decimal(self.amount)}%"
        unit = self.unit.removesuffix("s") if self.amount == 1 else self.unit
        return f"{format_decimal(self.amount, suffix=self.unit != 'epochs')} {unit}"


def duration(value: Any, name: str = "length") -> Duration:
    """Read `2000`, `1e5`, `"10k"`, `"2%"`, `"1.5 epochs"`, `"4M samples"` or `"2B tokens"`."""
    if type(value) is int and 0 <= value <= MAX_STEP:
        return Duration(Fraction(value))
    is_short_text = type(value) is str and len(value) < 100
    return _read_remembered(value, name) if is_short_text else _read(value, name)


def _read(value: Any, name: str) -> Duration:
    if has_plus(value):
        raise bad_value(
            name, value, "has a plus, which means 'more' only in the total of extend. Leave it out."
        )
    number = value
    unit = "steps"
    if isinstance(value, str) and (match := _WITH_UNIT.fullmatch(value.strip()[:100])):
        number, word = match.groups()
        unit = word if word == "%" else word.lower().removesuffix("s") + "s"
        if unit not in ("%", *_UNITS):
            raise bad_value(name, value, "has an unknown unit. ", suggest(word, _UNITS))
    amount = as_fraction(number)
    if amount is None:
        raise bad_value(
            name,
            value,
            'is not a duration. Write steps, or one like "2%", "3 epochs" or "2B tokens".',
        )
    if amount < 0:
        raise bad_value(name, value, "is negative. Use 0 or more.")
    if amount > MAX_STEP or amount.denominator > 10**30:
        raise bad_value(name, value, "is out of range. The limits are 2**53 and 30 decimals.")
    if unit == "steps" and amount.denominator != 1:
        share = f'For that share of the run, write {name}="{format_decimal(amount * 100)}%".'
        hint = share if amount < 1 else f"Round it, as in {name}={round(amount)}."
        raise bad_value(name, value, f"is not a whole number of steps. {hint}")
    return Duration(amount, unit)


_read_remembered = lru_cache(maxsize=1024)(_read)


def order(written: float | str) -> tuple[bool, str, Fraction]:
    """Return a key that sorts positions within each unit, steps first."""
    amount, unit = duration(written)
    return unit != "steps", unit, amount


def length(name: str, value: Any) -> int | str:
    """Accept a duration that may be 0."""
    return duration(value, name).written


def period(name: str, value: Any) -> int | str:
    """Accept a duration above 0."""
    if type(value) is int and 0 < value <= MAX_STEP:
        return value
    number = as_fraction(value)
    if (number is not None and number <= 0) or (written := length(name, value)) == 0:
        raise bad_value(name, value, "is not above 0. Use at least 1 step.")
    return written


def has_plus(value: Any) -> bool:
    """Return whether a length is written with a leading plus, as in "+1B tokens"."""
    return isinstance(value, str) and value.lstrip().startswith("+")


def period_or_more(name: str, value: Any) -> int | str:
    """Accept a duration above 0, with or without a leading plus."""
    return f"+{period(name, value.lstrip()[1:])}" if has_plus(value) else period(name, value)
