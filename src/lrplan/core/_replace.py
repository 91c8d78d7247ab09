"""Changing the arguments of a schedule that is already written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lrplan.core._calls import KINDS, Call
from lrplan.core._errors import ScheduleError, brief, suggest


def with_arguments(call: Call, changes: Mapping[str, Any]) -> Call:
    """Change the one recipe or dialect that is under a call's methods and edits."""
    if call.name == "edited" or len(call.of) == 1:
        return replace(call, of=(with_arguments(call.of[0], changes), *call.of[1:]))
    if call.of and changes:
        raise ScheduleError(
            f"A {call.name} has several parts, so it is not clear whose {next(iter(changes))} to "
            "replace. Call replace on that part, or multiply the whole by a number."
        )
    known = [*KINDS[call.name].parameters.named, *call.args]
    for name in changes:
        if name not in known:  # Some dialects would accept it, and ignore it.
            raise ScheduleError(f"{call.name} has no option {brief(name)}. {suggest(name, known)}")
    return with_options(call, changes)


def with_options(call: Call, options: Mapping[str, Any]) -> Call:
    """Change a call's own options, with every check that a new call gets."""
    return replace(call, args=Call.make(call.name, call.of, (), {**call.args, **options}).args)


def with_peak(call: Call, peak: Any) -> Call:
    """Give a peak to each recipe that has none. In a product, one factor takes it."""
    if "peak" in call.args and call.args["peak"] is None:
        return with_options(call, {"peak": peak})
    parts = tuple(with_peak(part, peak) for part in call.of)
    if call.name == "product" and parts[0] != call.of[0]:
        parts = parts[0], call.of[1]
    return replace(call, of=parts)
