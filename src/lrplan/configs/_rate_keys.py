"""Finding the keys that seem to be about the rate, so that none goes unread without a word."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from lrplan.configs._config import Config, Key
from lrplan.configs._tree import sections
from lrplan.core import brief

_RATE = re.compile(
    r"(^|_)lr[sf0]?(_|$)|learning_?ra|warm_?up|(^|_)sched(ule|uler)?(_|$)|decay_(ep|it|mi|ra|st)"
    r"|cooldown|anneal|phase_ratio|hold_steps"
)
_LENGTH = re.compile(
    r"epochs?$|^(n|num|max|train|total)_(.*_)?(steps|updates?|iters|samples|tokens)$"
)
_OTHER_SCHEDULE = re.compile(
    r"(^|[._])(ema|kl|wd|weight_decay|momentum|beta\d?|noise|timestep|temp|temperature|dropout|loss"
    r"|pipeline|pp|profiler?|profiling|augment|aug|eval|val|valid|cuda_graph|clip|critic_warmup"
    r"|splash|turn|diloco|distill|chord|load|sampling|sampler|rollout|inference|hydra|mask|data|dataset|dataloader)([._]|$)"
)
"""Words which show that a key schedules something else than the rate."""
_SHOWN = 4


@lru_cache(maxsize=4096)
def is_about_the_rate(key: str, *, or_length: bool = False) -> bool:
    """Tell by its words whether a dotted key is about the rate, or else the run's length."""
    key = key[-200:].lower().replace("-", "_")
    name = key.rpartition(".")[2]
    found = _RATE.search(name) or (or_length and _LENGTH.search(name))
    return bool(found) and not _OTHER_SCHEDULE.search(key)


def _rate_keys(tree: Mapping[str, Any], *, or_length: bool) -> Iterator[Key]:
    for prefix, section in sections(tree):
        for name, value in section.items():
            is_set = value is not None and value is not False and not isinstance(value, dict)
            if is_set and is_about_the_rate(prefix + name, or_length=or_length):
                yield Key(prefix + name, value, getattr(section, "lines", {}).get(name))


def _listed(keys: list[Key]) -> str:
    """Write a few keys with their values and lines."""
    shown = [
        f"{brief(key.key)[1:-1]} = {brief(str(key.value), 26)[1:].removesuffix(chr(39))}"
        + (f" (line {key.line})" if key.line else "")
        for key in keys[:_SHOWN]
    ]
    return ", ".join(shown) + (f" and {len(keys) - _SHOWN} more" if len(keys) > _SHOWN else "")


def describe_rate_keys(tree: Mapping[str, Any]) -> str:
    """Write a sentence on the keys of an unknown trainer that seem to be about the rate."""
    keys = sorted(_rate_keys(tree, or_length=True), key=lambda k: not is_about_the_rate(k.key))
    return f" It has {_listed(keys)}." if keys else ""


def note_unread(config: Config) -> None:
    """Name each key about the rate that was not read, and may shape the curve."""
    read = tuple(f"{key}." for key in config.keys)
    unread = [
        key
        for key in _rate_keys(config.tree, or_length=bool(config.flags))
        if key.key.startswith(config.prefix)
        and (key.key in config.flags or is_about_the_rate(key.key))
        and not f"{key.key}.".startswith(read)
        and not any(re.search(pattern, key.key) for pattern in config.ignored)
    ]
    for start in range(0, min(len(unread), 5 * _SHOWN), _SHOWN):
        keys = _listed(unread[start : start + _SHOWN if start < 4 * _SHOWN else None])
        config.notes.append(f"Not read, and so not in this curve: {keys}.")
