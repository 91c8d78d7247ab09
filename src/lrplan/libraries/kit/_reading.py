"""What readers of configs share: finding keys, reading groups of them, and the run's length."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.core import (
    NOTHING_KNOWN,
    Argument,
    Schedule,
    UnreadableError,
    UnresolvedError,
    bad_value,
    constant,
    find_builder,
    one_of,
    period,
    positive,
)

RunLength = int | str | None
"""A number of steps, a text such as "3 epochs", or None if the config has no length."""


def has_keys(tree: Mapping[str, Any], section: str, *keys: str) -> bool:
    """Return whether a top-level section has any of these keys."""
    return isinstance(tree.get(section), dict) and any(key in tree[section] for key in keys)


def first_set(config: Config, *keys: str) -> str:
    """Return the first of the keys that has a value. If none has, return the first key."""
    return next((key for key in keys if config.peek(key) is not None), keys[0])


def options_of(scheduler: str) -> list[str]:
    """List the options of a dialect's scheduler, such as "fairseq.cosine"."""
    return list(find_builder(scheduler).parameters.named)


def read_options(config: Config, names: Collection[str], under: str = "") -> dict[str, Any]:
    """Read those of the named keys that have a value."""
    values = {name: config.get(f"{under}.{name}".lstrip("."), None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def read_section(
    config: Config, names: Collection[str], under: str, others: Collection[str] = ()
) -> dict[str, Any]:
    """Read the named keys of a section that is all about the schedule.

    `others` are the section's keys that are read elsewhere, or have no effect on the curve.
    """
    keys = config.peek(under) or {}
    if not isinstance(keys, Mapping):
        raise bad_value(under, keys, "is not a mapping. Write its options out.")
    report_misspelt(config, names, under=under, others=others)
    section = re.escape(config.key(under))
    config.ignored += [rf"^{section}\.{re.escape(key)}(\.|$)" for key in others]
    return read_options(config, names, under)


def read_choice(
    config: Config, key: str, names: Collection[str], default: str | None = None
) -> str:
    """Read a key that holds one of a few names."""
    value = config.get(key, default) if default else config.get(key)
    return str(one_of(*names)(config.key(key), value))


def read_or_default(config: Config, key: str, default: Any, fact: Any = None) -> Any:
    """Read a key that shapes the whole run, such as its length.

    If the key is unset, use `fact`, which the user gave about the run. If that is None too, use the
    trainer's default, and say so in a note.
    """
    if config.peek(key) is None and fact is not None:
        return fact
    value = config.get(key, default)
    if config.peek(key) is None or value is None:
        value = default if value is None else value
        note = f"{config.key(key)} is not set, so it has the trainer's default of {value}."
        config.notes += [note] if note not in config.notes else []
    return value


def with_length(schedule: Schedule, length: RunLength) -> Schedule:
    """Return `schedule.over(length)`, or the schedule itself if the length is None."""
    return schedule if length is None else schedule.over(length)


def read_epochs(
    config: Config, key: str, default: Any = None, rounding: Callable[[float], int] = math.ceil
) -> RunLength:
    """Read a number of epochs as a length. If it is not whole in steps, apply `rounding`."""
    written = read_or_default(config, key, default) if default else config.get(key, None)
    if written is None:
        return None
    epochs = positive(config.key(key), written)
    steps = epochs * (config.facts.steps_per_epoch or 0)
    return max(1, rounding(steps)) if steps % 1 else f"{epochs} epochs"


def steps_in(config: Config, length: RunLength) -> int | None:
    """Return a length in steps, or None if too little is known about the run to count them."""
    length = length if length is None else period("length", length)
    if isinstance(length, int) or (length is None and config.facts.length is None):
        return length
    if config.facts == NOTHING_KNOWN:
        return None
    try:
        return with_length(constant(1), length).over(config.facts).total
    except UnresolvedError:
        return None


def required_steps(config: Config, length: RunLength, why: str) -> int:
    """Count a length in steps, and refuse with `why` if that is not possible."""
    if (steps := steps_in(config, length)) is None:
        raise UnreadableError(
            f"{why} Pass ", Argument("steps"), " or ", Argument("steps_per_epoch"), "."
        )
    return steps


def required_batch_size(config: Config, why: str, key: str) -> int:
    """Return the global batch size, which the option `key` needs, or refuse with `why`."""
    if not isinstance(size := config.facts.batch_size, int):
        raise UnreadableError(f"{why} Pass ", Argument("batch_size"), ".", key=key)
    return size
