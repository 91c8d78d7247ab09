"""Finding keys that narrowly miss an option of the schedule."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from lrplan.configs._config import Config
from lrplan.core import Note, ScheduleError, override

_SHORTEST = 6
"""In a shorter name, most typos cannot be distinguished from an unrelated word."""
_PHRASES = {"learning_rate": "lr", "decay_style": "scheduler_type", "max_steps": "train_steps"}
_SYNONYMS = {
    **dict.fromkeys(("step", "iter", "iters", "iterations", "updates"), "steps"),
    **dict.fromkeys(("fraction", "frac", "proportion"), "ratio"),
}


def report_misspelt(
    config: Config,
    options: Collection[str],
    *,
    under: str = "",
    others: Collection[str] = (),
    reworded: bool = False,
) -> list[str]:
    """Report and list the keys that are one typo away from an option that is not set.

    Args:
        config: The file.
        options: The names that the trainer knows.
        under: The dotted key of the mapping to look through.
        others: Keys that are valid, however close they come to an option.
        reworded: Whether to report an option in another trainer's words too.
    """
    names_by_section: dict[str, list[str]] = {}
    for option in options:
        section, _, name = config.key(f"{under}.{option}".lstrip(".")).rpartition(".")
        names_by_section.setdefault(section, []).append(name)
    spellings = (key.rpartition(".")[2] for keys in config.spellings.values() for key in keys)
    allowed = {*others, *spellings}
    found = []
    for section, names in names_by_section.items():
        keys = config.peek(section) if section else config.tree
        for key, meant in misspelt(keys, names, allowed, reworded=reworded).items():
            message = f"{key} is not an option, so the schedule does not use it. Write {meant}."
            config.report("misspelt", f"{section}.{key}".lstrip("."), message)
            found.append(key)
    return found


def refuse_misspelt(config: Config) -> None:
    """Refuse a config with a misspelt key, as its curve would have a default in that place."""
    for note in config.notes:
        if isinstance(note, Note) and note.kind == "misspelt":
            without = override(note.key, "None")
            raise ScheduleError(
                note, " For the curve without it, pass ", without, ".", key=note.key
            )


def misspelt(
    keys: Any, options: Collection[str], others: Collection[str] = (), *, reworded: bool = False
) -> dict[str, str]:
    """Map each key that is nearly an unset option to the option that is meant."""
    if not isinstance(keys, Mapping):
        return {}
    unset = tuple(option for option in options if keys.get(option) is None)
    allowed = {*options, *others}
    found = {}
    for key, value in keys.items():
        if key in allowed or value is None or "." in key:
            continue
        if meant := _meant(key[:100], unset, reworded):
            found[key] = meant
    return found


@lru_cache(maxsize=4096)  # A project's configs share most of their keys.
def _meant(key: str, options: tuple[str, ...], reworded: bool) -> str | None:
    typo = next((option for option in options if _is_typo(key, option)), None)
    if typo or not reworded or len(words := _words(key)) < 2:
        return typo
    return next((option for option in reversed(options) if _words(option) == words), None)


@lru_cache(maxsize=4096)
def _words(key: str) -> frozenset[str]:
    """Reduce a name to its meaning, so that lr_warmup_iters and num_warmup_steps are alike."""
    key = key[:100].lower().replace("-", "_").replace("warm_up", "warmup")
    for phrase, plain in _PHRASES.items():
        key = key.replace(phrase, plain)
    words = {_SYNONYMS.get(word, word) for word in key.split("_")} - {"num"}
    return frozenset(words - {"lr"} if len(words) > 2 else words)


@lru_cache(maxsize=4096)
def _letters(key: str) -> str:
    return re.sub(r"[-_ ]", "", key[:100].lower())


def _is_typo(word: str, option: str) -> bool:
    """Return whether they differ only in case, separators, and one wrong or swapped letter."""
    a = _letters(word)
    b = _letters(option)
    if a == b:
        return True
    if abs(len(a) - len(b)) > 1 or re.search(r"\d", a):
        return False
    if len(b) < _SHORTEST:
        doubled = (b[: i + 1] + b[i:] for i in range(len(b)))
        swapped = (b[:i] + b[i + 1] + b[i] + b[i + 2 :] for i in range(len(b) - 1))
        return len(b) == _SHORTEST - 1 and a in (*doubled, *swapped)
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if same is None:
        return abs(len(a) - len(b)) == 1
    a, b = a[same:], b[same:]
    if same == 0 and word[1:2] in ("_", "-"):  # A prefix, as in a GAN's d_learning_rate.
        return False
    return a[1:] in (b, b[1:]) or a == b[1:] or a[1::-1] + a[2:] == b
