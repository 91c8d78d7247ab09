"""Changing a call's arguments: for `replace`, and to plan it again for another total."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from lrplan.core._calls import BUILDERS, Call
from lrplan.core._curve import Curve
from lrplan.core._diagnostics import ScheduleError, UnresolvedError, brief, suggest
from lrplan.core._phases import DECAY, FLOOR, STABLE
from lrplan.core._span import Span
from lrplan.core._timeline import Timeline
from lrplan.core._units import Duration, duration, has_plus
from lrplan.core._written_units import data_unit

_WARMUPS = {"one_cycle": "rise", "warmup": "length", "ramp": "over"}
"""The option that holds a builder's warm-up, where it is not `warmup`."""
_WRAPPERS = ("warmup", "staircase", "clip", "times", "product")


def decay_end(curve: Curve) -> float:
    """Find the step from which the curve stays at the end of its last decay, or infinity."""
    last = [kind for _, kind in curve.phase_starts[-2:]]
    return curve.phase_starts[-1][0] if last[-1] == FLOOR or last == [DECAY, STABLE] else math.inf


def simplified_extension(extension: Call) -> Call:
    """Resolve a total such as "+1B tokens", and then simplify the extension with `replanned`."""
    edit = extension.last_edit
    if has_plus(asked := edit.args["total"]):
        inner = extension.before_last_edit
        extension = inner.edited(with_options(edit, {"total": _total_after(inner, asked)}))
    return replanned(extension)


def _total_after(call: Call, asked: str) -> int | str:
    """Add a length to the total. The sum is in the unit of that length."""
    more = duration(asked.removeprefix("+"))
    if more.unit == "%":
        return Duration(100 + more.amount, "%").written
    try:
        length = call.resolve().length
        so_far = length and _total_in(more.unit, call, length)
    except UnresolvedError as error:
        raise error.final() from None
    if so_far is None:
        raise ScheduleError(
            f"The plan has no end for total={asked} to move. To give it one, use a cooldown.",
            key="total",
        )
    return Duration(so_far.amount + more.amount, more.unit).written


def replanned(extension: Call) -> Call:
    """Turn an extension into the same recipe with the new total, if the past stays the same."""
    from lrplan.core._sampling import first_difference

    inner = extension.before_last_edit
    asked = extension.last_edit.args
    try:
        old = inner.resolve()
        span = Span(Timeline(inner.facts)).with_total(stated_total(inner, old))
        at = span.step(span.after(span.start, asked["at"]))
        steps = span.step(span.after(span.start, asked["total"]))
        kept = _keeping_warmup(inner, span, old.warmup)
        call = with_total(kept, _rounded(span.absolute(asked["total"]), steps), old.total)
        new = call.resolve()
    except ScheduleError:
        return extension
    if new.total != steps or steps <= at or not _decay_follows_total(old, new):
        return extension
    if old.value(at) != new.value(at) or first_difference(old, new, at + 1, 0) is not None:
        return extension
    extends = call.name == "edited" and call.last_edit.name == "extend"
    return replanned(call) if extends and call.run == extension.run else call


def _decay_follows_total(old: Curve, new: Curve) -> bool:
    """Return whether the new total has moved the end of the decay along with it."""
    old_total = old.total or 0
    new_total = new.total or 0
    ends_early = decay_end(new) < new_total and decay_end(old) >= old_total
    is_cut_off = new_total < decay_end(new) < math.inf and decay_end(old) <= old_total
    return not (ends_early or is_cut_off)


def with_total(call: Call, total: int | str, old: int | None, *, outermost: bool = True) -> Call:
    """Replace the `old` total by another, wherever the call or its run states it."""
    under, scales = _under_scales(call)
    if scales:
        return reduce(Call.edited, scales, with_total(under, total, old, outermost=outermost))
    if call.name == "edited":
        last = with_total(call.last_edit, total, old, outermost=outermost)
        return call.before_last_edit.edited(last)
    options = {
        key: total
        for key, value in call.args.items()
        if (key == "total" and value)
        or (key in BUILDERS[call.name].parameters.totals and value == old)
    }
    parts = call.of
    if call.name in _WRAPPERS:
        parts = tuple(with_total(part, total, old, outermost=False) for part in parts)
    changed = replace(call, of=parts)
    if options:
        changed = with_options(changed, options)
    if call.run.length is not None or (outermost and changed == call):
        return replace(changed, run=replace(call.run, length=total))
    return changed


def _under_scales(call: Call) -> tuple[Call, tuple[Call, ...]]:
    """Split a call from its trailing `scale` edits, as far as they do not depend on the total."""
    scales: tuple[Call, ...] = ()
    while call.name == "edited" and (last := call.last_edit).name == "scale":
        if last.run.length or any(str(value).endswith("%") for value in last.args.values()):
            break
        call = call.before_last_edit
        scales = (last, *scales)
    return call, scales


def _keeping_warmup(call: Call, span: Span, steps: int) -> Call:
    """Replace a warm-up that is a percentage of the run by its present length."""
    under, scales = _under_scales(call)
    if scales:
        return reduce(Call.edited, scales, _keeping_warmup(under, span, steps))
    if call.name == "edited":  # Inside an edit, shares are of the run before it.
        return call
    key = _WARMUPS.get(call.name, "warmup")
    if str(call.args.get(key)).endswith("%") and (steps or key != "over"):
        return with_options(call, {key: _rounded(span.absolute(call.args[key]), steps)})
    return replace(call, of=(*(_keeping_warmup(c, span, steps) for c in call.of[:1]), *call.of[1:]))


def stated_total(call: Call, curve: Curve) -> int | str | None:
    """Return the total in the unit that the user wrote it in."""
    under, _ = _under_scales(call)
    last = under.last_edit if under.name == "edited" else under
    stated = last.args.get("total") or last.run.length
    if isinstance(stated, str) and not stated.endswith("%"):
        return stated
    if isinstance(stated, int) or not curve.length:
        return curve.total
    return _total_in(data_unit(call), call, curve.length).written


def _total_in(unit: str, call: Call, length: Duration) -> Duration:
    span = Span(Timeline(call.facts))
    return span.timeline.amount_at(span.after(span.start, length).at, unit).rounded()


def _rounded(length: Duration, steps: int) -> int | str:
    return steps if length.unit == "steps" else length.written


def with_arguments(call: Call, changes: Mapping[str, Any]) -> Call:
    """Change the one recipe or dialect that is under a call's methods and edits."""
    if call.name == "edited" or len(call.of) == 1:
        return replace(call, of=(with_arguments(call.of[0], changes), *call.of[1:]))
    if call.of and changes:
        raise ScheduleError(
            f"A {call.name} has several parts, so it is not clear whose {next(iter(changes))} to "
            "replace. Call replace on that part, or multiply the whole by a number."
        )
    known = [*BUILDERS[call.name].parameters.named, *call.args]
    for name in changes:
        if name not in known:  # Some dialects would accept it, and ignore it.
            raise ScheduleError(f"{call.name} has no option {brief(name)}. ", suggest(name, known))
    return with_options(call, changes)


def with_options(call: Call, options: Mapping[str, Any]) -> Call:
    """Change a call's own options, with every check that a new call gets."""
    return replace(call, args=Call.make(call.name, call.of, (), {**call.args, **options}).args)


def with_peak(call: Call, peak: Any) -> Call:
    """Set the peak of each recipe that has none. In a product, only one factor gets it."""
    if "peak" in call.args and call.args["peak"] is None:
        return with_options(call, {"peak": peak})
    parts = tuple(with_peak(part, peak) for part in call.of)
    if call.name == "product" and parts[0] != call.of[0]:
        parts = parts[0], call.of[1]
    return replace(call, of=parts)
