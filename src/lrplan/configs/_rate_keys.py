"""Recognising keys about the rate by their words, and the rule for those that were not read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from lrplan.configs._config import Config, Key
from lrplan.configs._tree import sections
from lrplan.core import UnreadableError, brief, override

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
    r"|splash|turn|diloco|distill|chord|load|sampling|sampler|rollout(?!_ref)|inference|hydra|mask|data"
    r"|dataset|dataloader|defaults|tag|curriculum|exploration|epsilon|entropy|replay|reward|slurm"
    r"|vllm|pruning|sparsity|cosine_(margin|sim|similarity|(min|max)_len)|value_(wrong|correct)"
    r")([._]|$)"
)
"""Words which show that a key schedules something other than the rate."""

_SHAPE = "shape"
_LENGTH_OF_RUN = "length"
_MEANINGS = {
    "warm-up": re.compile(r"warm_?up|^(lr_)?(ramp_?up|burn_?in)(_(st|it|ep|ra|fr)|$)"),
    "floor": re.compile(
        r"(min|minimum|end|final)_(decay_)?(lr|learning_rate)|(lr|learning_rate)_(min|end|final)|eta_min"
        r"|^lrf$"
    ),
    "decay": re.compile(
        r"sched|cooldown|anneal|milestones|phase_ratio|(hold|stable)_(steps|ratio)"
        r"|(^|(lr|rate|num)_)decay_(ep|it|ra|st|ty)|(lr|rate)_(decay|drop|gamma|policy|step)"
    ),
    "peak rate": re.compile(r"(^|_)(b?lr[s0]?|learning_?rate)$|^lr_(max|peak|base|init|float)$"),
    _LENGTH_OF_RUN: re.compile(
        r"^((n|num|number_of|max|total)_?)?(train_|training_)?(epochs?|steps|iter(ation)?s|updates)$"
        r"|^(max|total|train)_(iter|update|duration)$|^train_samples$"
    ),
}
"""What a key may stand for. The first pattern that is found in its name counts."""
_SPAN = r"(steps|iters|updates|epochs|samples|tokens|ratio|frac|fraction|start)"
_DETAILS = {
    "cool-down": re.compile(rf"^(lr_|num_)?(cool_?down|warm_?down|anneal(ing)?)(_{_SPAN})?$"),
    "time at a constant rate": re.compile(rf"^(lr_|num_)?(hold|stable|flat|constant)_{_SPAN}$"),
    "length of the decay": re.compile(rf"^(lr_|num_)?(wsd_)?decay_{_SPAN}$"),
    "restarts": re.compile(r"^(lr_)?(num_(cycles|restarts)|restart_(every|interval|steps))$"),
    "drops": re.compile(r"^(lr_)?(decay_)?milestones$|^lr_(decay_)?(multi_?step|drop)"),
    "form of the warm-up": re.compile(
        r"^(lr_)?warm_?up_(type|style|shape|method|(init|start)(_lr|_factor)?|lr)$"
    ),
}
"""Parts of a curve that the name of a shape and the length of a warm-up leave open."""
_SHAPE_WORD = re.compile(
    r"(^|_)(cosine|wsd|one_?cycle|plateau|noam|inv(erse)?_sqrt|(cos|linear|constant|flat|decay)_lr"
    r"|use_(lr_)?sched(uler?)?)(_|$)"
)
_CHOOSES_A_SHAPE = re.compile(
    r"(^|[._])((lr|rate)_(policy|decay)|sched(uler?)?(_name|_type|_class)?"
    r"|decay_(style|type|shape))$"
)
"""A key that chooses the shape if its value is a name."""
_IN_A_SCHEDULER = re.compile(r"(^|[._])(sched(ulers?|ule)?|annealing|lr_config)\.")
_OFF: tuple[object, ...] = (0, "0", "", [], "false", "False", "none", "None")
"""Values that set nothing, such as a warm-up of 0."""
_SHOWN = 4


@lru_cache(maxsize=4096)
def is_about_the_rate(key: str, *, or_length: bool = False) -> bool:
    """Return whether the words of a dotted key are about the rate, or about the run's length."""
    name = _last_name(key)
    found = _RATE.search(name) or (or_length and _LENGTH.search(name))
    return bool(found) and not _OTHER_SCHEDULE.search(_plain(key))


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
    missing = {_signature(key): key for key in reversed(config.unset)}
    unread = _unread_keys(config, lambda key: _may_matter(key) or _signature(key) in missing)
    if not unread:
        return
    settled = {None, *_meanings_read(config)}
    if not has_own_length:
        settled.add(_LENGTH_OF_RUN)
    doubtful = [
        key for key in unread if _signature(key.key) in missing or _meaning(key) not in settled
    ]
    if doubtful and config.has_defaults:
        raise _refusal(config, doubtful, missing.get(_signature(doubtful[0].key)))
    _note(config, unread)


def parts_left_to_defaults(config: Config) -> list[str]:
    """List the main parts of a curve for which no key was read, and the user supplied nothing."""
    settled = _meanings_read(config)
    if config.facts.length:
        settled.add(_LENGTH_OF_RUN)
    parts = ("peak rate", "warm-up", "decay", _LENGTH_OF_RUN)
    return [part for part in parts if part not in settled]


def _refusal(config: Config, keys: list[Key], own_key: str | None) -> UnreadableError:
    """Name the first of the keys that may change the curve, and the ways to settle all of them.

    `own_key` is the trainer's key that the first one looks like, if there is such a key.
    """
    first = keys[0]
    meaning = _meaning(first)
    if meaning and not own_key:
        meaning_of = _detail_of_name if meaning in _DETAILS else _meaning_of_name
        alike = (key for key in config.unset if meaning_of(_last_name(key)) == meaning)
        own_key = next(alike, None)
    effect = "shape the curve" if meaning == _SHAPE else f"set the {meaning or 'curve'}"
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


@lru_cache(maxsize=4096)
def _signature(key: str) -> str:
    """Return the part of a key that stays the same if the key is put in the wrong section.

    That is its name if the name is about the rate. A name such as `gamma` needs its section too.
    """
    if is_about_the_rate(key):
        return _last_name(key)
    return ".".join(_plain(key).split(".")[-2:])


def _is_set(value: object) -> bool:
    return value is not None and value is not False and not isinstance(value, dict)


@lru_cache(maxsize=4096)  # A project's configs share most of their keys.
def _may_matter(key: str) -> bool:
    key = _plain(key)
    if _OTHER_SCHEDULE.search(key):
        return False
    name = key.rpartition(".")[2]
    return bool(
        is_about_the_rate(key, or_length=True)
        or _meaning_of_name(name)
        or _detail_of_name(name)
        or _SHAPE_WORD.search(name)
        or _CHOOSES_A_SHAPE.search(key)
        or _IN_A_SCHEDULER.search(key)
    )


def _meaning(key: Key) -> str | None:
    """Return what an unread key could set, judged by its name and its value."""
    path = _plain(key.key)
    name = path.rpartition(".")[2]
    if key.value in _OFF:
        return None
    is_switch = key.value in (True, "true", "True")
    if _IN_A_SCHEDULER.search(path) or (is_switch and _SHAPE_WORD.search(name)):
        return _SHAPE
    if isinstance(key.value, str) and _CHOOSES_A_SHAPE.search(path) and "warm" not in name:
        return _SHAPE
    meaning = _detail_of_name(name) or _meaning_of_name(name)
    return meaning or ("decay" if _SHAPE_WORD.search(name) else None)


def _meanings_read(config: Config) -> set[str | None]:
    """List the parts of the curve that came from the file, or from the user's settings."""
    names = {
        name
        for key in config.keys.values()
        if key.value is not None
        for name in (*_plain(key.key).split("."), _plain(key.option))
    }
    return {*map(_meaning_of_name, names), *map(_detail_of_name, names)}


@lru_cache(maxsize=4096)
def _meaning_of_name(name: str) -> str | None:
    return next((meaning for meaning, words in _MEANINGS.items() if words.search(name)), None)


@lru_cache(maxsize=4096)
def _detail_of_name(name: str) -> str | None:
    return next((detail for detail, words in _DETAILS.items() if words.search(name)), None)


def _plain(key: str) -> str:
    return key[-200:].lower().replace("-", "_")


def _last_name(key: str) -> str:
    return _plain(key).rpartition(".")[2]


def _listed(keys: list[Key]) -> str:
    """Write a few keys with their values and lines."""
    shown = [
        f"{brief(key.key)[1:-1]} = {brief(str(key.value), 26)[1:].removesuffix(chr(39))}"
        + (f" (line {key.line})" if key.line else "")
        for key in keys[:_SHOWN]
    ]
    return ", ".join(shown) + (f" and {len(keys) - _SHOWN} more" if len(keys) > _SHOWN else "")
