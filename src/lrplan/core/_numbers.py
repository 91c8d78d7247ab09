"""Reading numbers as people write them, and writing them back exactly."""

from __future__ import annotations

import math
import re
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from lrplan.core._diagnostics import bad_value

MAX_STEP = 2**53
"""Beyond this, float64 cannot tell neighbouring steps apart."""
MAX_PARTS = 10_000
"""The most parts in a chain, points in `piecewise`, and sizes in a batch-size ramp."""

SUFFIXES = {"T": 10**12, "B": 10**9, "M": 10**6, "k": 10**3}
_LARGEST = int(1e300)  # A fraction is slow to compare with a float.
_NUMBER = re.compile(
    r"\s*([-+]?(?:\d[\d_]{0,40}\.?\d{0,400}|\.\d{1,400})(?:[eE][-+]?\d{1,3})?)([kKMBT]?)\s*",
    re.ASCII,
)


def as_fraction(value: Any) -> Fraction | None:
    """Return the decimal that the user wrote (0.1 is one tenth), or None if it is no number."""
    if getattr(value, "ndim", None) == 0:  # NumPy scalars and 0-d tensors
        # float32's 3e-4 widens to 0.00030000001; its own shortest spelling is what was meant.
        value = str(value) if type(value).__name__ in ("float32", "float16") else value.item()
    if isinstance(value, bool):
        return None
    if isinstance(value, (int, Fraction)):
        return Fraction(value)
    if isinstance(value, (float, Decimal)):
        return Fraction(str(value)) if math.isfinite(value) else None
    if isinstance(value, str) and (match := _NUMBER.fullmatch(value)):
        digits, suffix = match.groups()
        return Fraction(digits.replace("_", "")) * SUFFIXES.get(suffix.replace("K", "k"), 1)
    return None


def real(name: str, value: Any) -> float:
    """Accept any finite number, also when written as text."""
    if type(value) is float and abs(value) <= 1e300:  # Making a fraction is slow.
        return value + 0.0  # This turns -0.0 into 0.0.
    number = as_fraction(value)
    if number is None or abs(number) > _LARGEST:
        raise bad_value(name, value, "is not a finite number. Write one like 3e-4.")
    return float(number)


def whole(name: str, value: Any) -> int:
    """Accept any whole number, also when written as 1e5 or "10k"."""
    number = as_fraction(value)
    if number is None or number.denominator != 1:
        raise bad_value(name, value, "is not a whole number. Write one like 1000.")
    if abs(number) > MAX_STEP:
        raise bad_value(name, value, "is too large. The limit is 2**53.")
    return int(number)


def count(name: str, value: Any, least: int = 1) -> int:
    """Accept a whole number of at least `least`."""
    if (number := whole(name, value)) < least:
        raise bad_value(name, value, f"is too small. Use {least} or more.")
    return number


def round_half_up(number: Fraction) -> int:
    """Round to the nearest integer, and a tie upwards, where `round` goes to the even one."""
    return (2 * number.numerator + number.denominator) // (2 * number.denominator)


def round_digits(number: float, count: int) -> float:
    """Round to significant digits."""
    return float(f"{number:.{count}g}")


def format_number(number: float) -> str:
    """Write a float so that it reads back identically, small ones in the usual 3e-4 style."""
    if number and not 0.01 <= abs(number) < 1e16:
        return f"{Decimal(repr(number)).normalize():e}".replace("e+", "e")
    return repr(number).removesuffix(".0")


def rate_label(rate: float, digits: int = 4) -> str:
    """Write a rate for a message or a plot, rounded to significant digits, as in 2.997e-4."""
    return format_number(round_digits(rate, digits))


def format_decimal(number: Fraction, *, suffix: bool = False) -> str:
    """Write a decimal fraction in full, or with `suffix` as 2B or 1.5M if that is exact."""
    for letter, size in SUFFIXES.items() if suffix else ():
        if number >= size and number * 100 % size == 0:
            return format_decimal(number / size) + letter
    return f"{Context(prec=60).divide(number.numerator, number.denominator):f}"


def roundest(low: float, high: float) -> int:
    """Choose the roundest whole number above `low` and up to `high`."""
    units = (int(unit * 10**power) for power in range(15, -1, -1) for unit in (5, 1))
    return next((n for unit in units if (n := int(high // unit * unit)) > low), int(high))
