"""The units that a call's lengths are written in."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from fractions import Fraction

from lrplan.core._calls import Call
from lrplan.core._diagnostics import ScheduleError, UnresolvedError
from lrplan.core._run import known_facts
from lrplan.core._timeline import Timeline
from lrplan.core._units import duration


def units_in(value: object, *, of_batches: bool) -> set[str]:
    """Collect the units, such as "tokens", in a call's arguments and runs."""
    match value:
        case Call():
            run = known_facts(value.run) if of_batches else value.run.length
            return units_in((*value.of, value.args, run), of_batches=of_batches)
        case Mapping():
            return units_in(tuple(value.items()), of_batches=of_batches)
        case tuple():
            return {unit for part in value for unit in units_in(part, of_batches=of_batches)}
        case str() if value[:1].isdigit():
            with contextlib.suppress(ScheduleError):  # It is a word, such as a shape's name.
                return {duration(value).unit}
    return set()


def data_unit(call: Call) -> str:
    """Name the finest unit of data among a call's lengths that its run can count, or "steps"."""
    written = units_in(call, of_batches=False)
    for unit in ("tokens", "samples", "epochs"):
        if unit in written and not call.has_mixed_batches:
            with contextlib.suppress(UnresolvedError):
                return Timeline(call.facts).amount_at(Fraction(0), unit).unit
    return "steps"
