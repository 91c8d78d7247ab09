"""Recognising keys about the rate by their words, and what each of them could stand for."""

from __future__ import annotations

import re
from functools import lru_cache

from lrplan.configs._config import Config, Key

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

SHAPE = "shape"
LENGTH_OF_RUN = "length"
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
    LENGTH_OF_RUN: re.compile(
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


@lru_cache(maxsize=4096)
def is_about_the_rate(key: str, *, or_length: bool = False) -> bool:
    """Return whether the words of a dotted key are about the rate, or about the run's length."""
    name = _last_name(key)
    found = _RATE.search(name) or (or_length and _LENGTH.search(name))
    return bool(found) and not _OTHER_SCHEDULE.search(_plain(key))


@lru_cache(maxsize=4096)
def signature(key: str) -> str:
    """Return the part of a key that stays the same if the key is put in the wrong section.

    That is its name if the name is about the rate. A name such as `gamma` needs its section too.
    """
    if is_about_the_rate(key):
        return _last_name(key)
    return ".".join(_plain(key).split(".")[-2:])


@lru_cache(maxsize=4096)  # A project's configs share most of their keys.
def may_matter(key: str) -> bool:
    """Return whether a key's words are about any part of the curve, or about the run's length."""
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


def meaning_of(key: Key) -> str | None:
    """Return what an unread key could set, judged by its name and its value."""
    path = _plain(key.key)
    name = path.rpartition(".")[2]
    if key.value in _OFF:
        return None
    is_switch = key.value in (True, "true", "True")
    if _IN_A_SCHEDULER.search(path) or (is_switch and _SHAPE_WORD.search(name)):
        return SHAPE
    if isinstance(key.value, str) and _CHOOSES_A_SHAPE.search(path) and "warm" not in name:
        return SHAPE
    meaning = _detail_of_name(name) or _meaning_of_name(name)
    return meaning or ("decay" if _SHAPE_WORD.search(name) else None)


def meanings_read(config: Config) -> set[str | None]:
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


def could_mean(key: str, meaning: str) -> bool:
    """Return whether the name of a trainer's own key has this meaning."""
    meaning_of_name = _detail_of_name if meaning in _DETAILS else _meaning_of_name
    return meaning_of_name(_last_name(key)) == meaning
