"""The rule for keys that a reader left unread: no default is drawn that one may stand for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from lrplan.configs._config import Config, Key
from lrplan.configs._rate_keys import (
    LENGTH_OF_RUN,
    SHAPE,
    could_mean,
    is_about_the_rate,
    may_matter,
    meaning_of,
    meanings_read,
    signature,
)
from lrplan.configs._tree import sections
from lrplan.core import UnreadableError, brief, override

_SHOWN = 4


def describe_rate_keys(tree: Mapping[str, Any]) -> str:
    """Write a sentence on the keys of an unknown trainer that seem to be about the rate."""
    keys = list(_keys_set_in(tree, partial(is_about_the_rate, or_length=True)))
    keys.sort(key=lambda key: not is_about_the_rate(key.key))
    return f" It has {_listed(keys)}." if keys else ""


def account_for_unread_keys(config: Config, *, has_own_length: bool) -> None:
    """Refuse a curve that an unread key may change, and name the other unread keys in a note.

    A key may change the curve if it could choose the shape, or if it could stand for something
    that the reader did not find, so that the curve has a default in its place.

    Args:
        config: A config whose reader has finished.
        has_own_length: Whether the curve has a length that the user did not supply.
    """
    missing = {signature(key): key for key in reversed(config.unset)}
    unread = _unread_keys(config, lambda key: may_matter(key) or signature(key) in missing)
    if not unread:
        return
    settled = {None, *meanings_read(config)}
    if not has_own_length:
        settled.add(LENGTH_OF_RUN)
    doubtful = [
        key for key in unread if signature(key.key) in missing or meaning_of(key) not in settled
    ]
    if doubtful and config.has_defaults:
        raise _refusal(config, doubtful, missing.get(signature(doubtful[0].key)))
    _note(config, unread)


def parts_left_to_defaults(config: Config) -> list[str]:
    """List the main parts of a curve for which no key was read, and the user supplied nothing."""
    settled = meanings_read(config)
    if config.facts.length:
        settled.add(LENGTH_OF_RUN)
    parts = ("peak rate", "warm-up", "decay", LENGTH_OF_RUN)
    return [part for part in parts if part not in settled]


def _refusal(config: Config, keys: list[Key], own_key: str | None) -> UnreadableError:
    """Name the first of the keys that may change the curve, and the ways to settle all of them.

    `own_key` is the trainer's key that the first one looks like, if there is such a key.
    """
    first = keys[0]
    meaning = meaning_of(first)
    if meaning and not own_key:
        own_key = next((key for key in config.unset if could_mean(key, meaning)), None)
    effect = "shape the curve" if meaning == SHAPE else f"set the {meaning or 'curve'}"
    config.keys[first.key] = first  # The error then has its line.
    parts = [
        f"{_listed([first._replace(line=None)])} may {effect}, and lrplan does not read that key "
        "for this trainer. If it has no effect, pass ",
        override([key.key for key in keys[: 2 * _SHOWN]], "None"),
        ".",
    ]
    if own_key:
        parts += [f" If it stands for {own_key}, pass ", override(own_key), " too."]
    return UnreadableError(*parts, key=first.key)


def _note(config: Config, unread: list[Key]) -> None:
    """Name the unread keys about the rate, a few in each note, and any flags about the length."""
    keys = [key for key in unread if is_about_the_rate(key.key, or_length=key.key in config.flags)]
    for start in range(0, min(len(keys), 5 * _SHOWN), _SHOWN):
        listed = _listed(keys[start : start + _SHOWN if start < 4 * _SHOWN else None])
        config.notes.append(f"Not read, and so not in this curve: {listed}.")


def _unread_keys(config: Config, is_wanted: Callable[[str], bool]) -> list[Key]:
    """List the wanted keys that the trainer neither read nor declares to be harmless."""
    read = tuple(f"{key}." for key in config.keys)
    return [
        key
        for key in _keys_set_in(config.tree, is_wanted)
        if key.key.startswith(config.prefix)
        and not f"{key.key}.".startswith(read)
        and not any(re.search(pattern, key.key) for pattern in config.ignored)
    ]


def _keys_set_in(tree: Mapping[str, Any], is_wanted: Callable[[str], bool]) -> Iterator[Key]:
    for prefix, section in sections(tree, in_lists=True):
        for name, value in section.items():
            if is_wanted(prefix + name) and _is_set(value):
                line = getattr(section, "lines", {}).get(name)
                yield Key(prefix + name, value, line, getattr(section, "files", {}).get(name))


def _is_set(value: object) -> bool:
    return value is not None and value is not False and not isinstance(value, dict)


def _listed(keys: list[Key]) -> str:
    """Write a few keys with their values and lines."""
    shown = [
        f"{brief(key.key)[1:-1]} = {brief(str(key.value), 26)[1:].removesuffix(chr(39))}"
        + (f" (line {key.line})" if key.line else "")
        for key in keys[:_SHOWN]
    ]
    return ", ".join(shown) + (f" and {len(keys) - _SHOWN} more" if len(keys) > _SHOWN else "")
