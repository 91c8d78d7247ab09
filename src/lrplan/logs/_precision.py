"""How far a logged rate may be from the one that was used: by its digits, and its number type."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, DecimalTuple

import numpy as np

from lrplan.logs._table import Floats, Mask, parse_number

_FIXED = re.compile(r"\d*[.,](\d+)(e[-+]?\d+)?", re.IGNORECASE)
_HALF_TYPES = ((8, 0.0), (11, 2.0**-24))
"""bfloat16 and float16: the bits of precision, and the least distance between two numbers."""


def rounding_errors(rates: Floats, cells: Sequence[str] = (), scale: float = 1) -> Floats:
    """Return each rate's rounding error. `cells` are some as printed, in units of `scale`."""
    errors = _by_format(rates / scale, cells)
    errors = _by_values(rates) if errors is None else errors * scale
    return errors + _by_number_type(rates, errors)


def last_place(values: Floats) -> float:
    """Return the smallest decimal place that the values use, such as 0.01 for 0.25."""
    return 10.0 ** min((int(each.exponent) for each in _decimals(values)), default=0)


def _decimals(values: Floats) -> list[DecimalTuple]:
    distinct = np.unique(values[values != 0])
    some = distinct[:: len(distinct) // 500 + 1].tolist()
    return [Decimal(f"{value:.15g}").normalize().as_tuple() for value in some]


def _to_digits(rates: Floats, digits: int) -> Floats:
    errors: Floats = 0.5 * 10.0 ** (np.floor(np.log10(np.maximum(rates, 1e-300))) - digits + 1)
    return errors


def _by_format(rates: Floats, cells: Sequence[str]) -> Floats | None:
    """Return the errors of a fixed format, which is detected by final zeros, as in "0.0100".

    Keras uses two formats: four decimals for large rates, and an exponent for small ones.
    """
    matches = [found for cell in cells if (found := _FIXED.fullmatch(cell.strip()))]
    formats = Counter((len(found[1]), bool(found[2])) for found in matches)
    if not formats:
        return None
    (places, has_exponent), count = formats.most_common(1)[0]
    other_count = formats[places, not has_exponent]
    padded = any(len(found[1]) == places and found[1].endswith("0") for found in matches)
    if not padded or count + other_count < 0.8 * len(cells) or (places < 2 and not has_exponent):
        return None
    fixed = np.full(len(rates), 0.5 * 10.0**-places)
    errors = _to_digits(rates, places + 1) if has_exponent else fixed
    if other_count:
        least_fixed = min(parse_number(found[0]) for found in matches if not found[2])
        is_fixed = (rates >= least_fixed) | _are_rounded(rates, fixed)
        errors = np.where(is_fixed, fixed, _to_digits(rates, places + 1))
    return errors if _are_rounded(rates, errors).all() else None  # The cells were only a sample.


def _are_rounded(rates: Floats, errors: Floats) -> Mask:
    units = rates / (2 * errors)
    return abs(units - units.round()) < 1e-3


def _by_values(rates: Floats) -> Floats:
    """Infer from the values how they were rounded, as a spreadsheet drops final zeros."""
    digits = max((len(each.digits) for each in _decimals(rates)), default=0)
    place = last_place(rates)
    errors = np.maximum(_to_digits(rates, max(digits, 1)), place / 2)
    # One or two digits are round numbers, unless the rate creeps through them one by one.
    moves = abs(np.diff(rates))
    by_one = moves <= 2.01 * np.minimum(errors[1:], errors[:-1])
    creeps = (by_one & (moves > 0)).sum() >= 3 and not moves.all()
    return errors if digits >= 3 or creeps else _to_digits(rates, 3)


def _by_number_type(rates: Floats, printed: Floats) -> Floats | float:
    """Return the rounding of a 16-bit type, if many rates are all among its numbers."""
    fractions, exponents = np.frexp(rates)
    for bits, least in _HALF_TYPES:
        spacing = np.maximum(2.0 ** (exponents - bits), least)
        if (abs(rates - (rates / spacing).round() * spacing) <= printed + 1e-15 * rates).all():
            telling = fractions[printed < spacing / 8]
            # Rates such as 1/8 and 3/4 are among them too, and need few of the bits.
            if len(np.unique(telling[(telling * 2**6).round(3) % 1 > 0])) >= 6:
                return np.where(rates > 0, spacing, least) / 2
    return 0.0
