"""Loops that are read once for all their passes, and the variables that count those passes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from itertools import count
from typing import Any

from lrplan.configs._python import _operators as operators
from lrplan.configs._python._state import Counter, ScriptState, Slot, Write, value_in
from lrplan.configs._python._values import (
    COUNTER,
    MISSING,
    Arithmetic,
    Computed,
    Enumerated,
    Imported,
    Loop,
    PythonCall,
    Range,
    Site,
    Varying,
    is_number,
)
from lrplan.configs._tree import Unknown


class Repetition:
    """Finds what a loop changes. A variable that it increases by 1 becomes a counter."""

    def __init__(self, state: ScriptState) -> None:
        self.state = state
        self._counted: dict[str, Slot] = {}
        """The slot that each counter of a variable belongs to."""
        self._increments: dict[Slot, Site | None] = {}
        """Where a slot is increased by 1, or None if it is changed in other ways."""

    def note_assignment(self, slots: list[Slot]) -> None:
        """Record that some slots are assigned in a loop, so they cannot be counters."""
        self._increments |= dict.fromkeys(slots if self.state.loops else ())

    def note_increment(self, slots: list[Slot], line: int) -> None:
        """Record that some slots are increased by 1. That counts if each pass does it once."""
        loops = self.state.loops
        is_certain = loops and len(self.state.conditions) == loops[0].conditions
        for slot in slots:
            is_first = is_certain and slot not in self._increments
            self._increments[slot] = self.state.site(line) if is_first else None

    def repeat(self, loop: Loop, follow_pass: Callable[[], None]) -> None:
        """Follow a pass of a loop. Make what it changed unknown, and repeat until that settles."""
        state = self.state
        cause = f"it changes in the loop at {loop.place}"
        outer = self._increments
        known = len(state.events)
        seen: dict[Slot, Write] = {}
        counters: dict[Slot, tuple[Counter, Any]] = {}
        new: set[Slot] = set()
        for attempt in count():
            del state.events[known:]
            self._increments = {}
            with state.trial() as changed, state.under(loop=loop):
                follow_pass()
            broken = {slot for slot in counters if not self._increments.get(slot)}
            # An object that is made anew in each pass has new slots each time, which do not count.
            was_complete = attempt > 1 and not new & changed.keys()
            new = (changed.keys() - seen.keys()) | broken
            if not new or (was_complete and not broken):
                break
            seen |= changed
            for slot in new:
                container, key, after = seen[slot]
                counters.pop(slot, None)
                if counter := self._count(seen[slot], self._increments.get(slot)):
                    counters[slot] = counter, container[key]
                elif attempt and not isinstance(after, PythonCall):
                    state.blur(container, key, cause)  # To hold each new object would never end.
                else:
                    state.blur(container, key, cause, after)
        for container, key, after in changed.values():
            state.blur(container, key, cause, after)
        for slot, (counter, value) in counters.items():
            state.events.append(counter)
            if counter.depth > 1 and (site := self._increments[slot]):
                ended = Counter(f"_c{next(state.serial)}_", counter.places, 1, site.order)
                state.events.append(ended)
                text = value.text.replace(counter.name, ended.name)
                state.store(seen[slot].container, seen[slot].key, Arithmetic(text))
        self._increments = outer | {
            slot: None if slot in outer else site for slot, site in self._increments.items()
        }

    def _count(self, slot: Write, increase: Site | None) -> Counter | None:
        """Put a counter into a slot that each pass increases by 1, if its start is known."""
        state = self.state
        before = value_in(slot.container, slot.key)
        if increase is None:
            return None
        name = f"_c{next(state.serial)}_"
        depth = len(state.loops)
        places = tuple(loop.place for loop in increase.loops)
        outer = COUNTER.findall(before.text) if isinstance(before, Arithmetic) else []
        if is_number(before):
            state.store(slot.container, slot.key, _plus(before, Arithmetic(name)))
            self._counted[name] = id(slot.container), slot.key
            return Counter(name, places[depth:])
        if len(outer) == 1 and self._counted.get(outer[0]) == (id(slot.container), slot.key):
            state.store(slot.container, slot.key, Arithmetic(before.text.replace(outer[0], name)))
            return Counter(name, places, depth + 1)
        return None


def loop_over(state: ScriptState, source: Any, line: int) -> Loop:
    """Describe a loop over a range or over data. The source of a `while` is `MISSING`."""
    place = state.place(line)
    data = source.items if isinstance(source, Enumerated) else source
    if data is MISSING or isinstance(data, Range):
        length = None if data is MISSING else _length(data)
        data = None
    elif _is_loader(data):
        length = state.steps_per_epoch
    else:
        length = Unknown(f"the loop at {place} has an unknown length")
    return Loop(f"_n{next(state.serial)}_", length, data, place, len(state.conditions))


def _is_loader(data: Any) -> bool:
    """Return whether a loop over some data can stand for an epoch, as one over `zip` cannot."""
    if not isinstance(data, PythonCall):
        return isinstance(data, (Unknown, Imported)) and not isinstance(data, (Varying, Computed))
    varies = any(isinstance(each, (Arithmetic, Varying)) for each in data.given)
    is_built_in = data.target.rpartition(".")[0] in ("", "itertools") and not data.cls
    return not (varies or is_built_in)


def item_of(source: Any, loop: Loop) -> Any:
    """Return the item that a pass of a loop takes from its source."""
    counter = Arithmetic(loop.counter)
    if isinstance(source, Enumerated):
        return [_plus(source.start, counter), item_of(source.items, loop)]
    if isinstance(source, Range):
        return _plus(source.start, operators.binary(ast.Mult, counter, source.step))
    return Varying(f"it changes in the loop at {loop.place}", held=(source,), through="[]")


def _plus(start: Any, count: Any) -> Any:
    return count if is_number(start) and not start else operators.binary(ast.Add, start, count)


def _length(numbers: Range) -> Any:
    """Count the passes of a loop over a range."""
    span = _plus(operators.binary(ast.Sub, 0, numbers.start), numbers.stop)
    if is_number(numbers.step) and numbers.step == 1:
        return span
    return operators.numeric("ceil", [operators.binary(ast.Div, span, numbers.step)])
