"""All the libraries' trainers and targets, and the choice among trainers that match."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from lrplan.core import libraries, library
from lrplan.libraries import kit

WITHOUT_CONFIGS = (
    "keras",
    "megengine",
    "olmo_core",
    "open_clip",
    "openrlhf",
    "optax",
    "python",
    "torch",
    "trl",
)
"""The libraries that have no config files, and so need not be imported to read one."""


def _declared(name: str, among: Iterable[str]) -> dict[str, Any]:
    """Import some libraries, and return the attribute with this name of each that has one."""
    modules = {found: library(found) for found in among}
    return {found: getattr(m, name) for found, m in modules.items() if hasattr(m, name)}


def _trainers_of(among: Iterable[str]) -> dict[str, kit.Trainer]:
    found = _declared("TRAINER", among).values()
    return dict(sorted((trainer.format, trainer) for trainer in found))


@cache
def targets() -> dict[str, kit.Target]:
    """Return the targets of `convert`, by their libraries' names."""
    return _declared("TARGET", libraries())


@cache
def trainers() -> dict[str, kit.Trainer]:
    """Return all the trainers, by their formats' names."""
    return _trainers_of(libraries())


@cache
def config_trainers() -> dict[str, kit.Trainer]:
    """Return the trainers that have config files, by their formats' names."""
    found = _trainers_of(name for name in libraries() if name not in WITHOUT_CONFIGS)
    return {name: trainer for name, trainer in found.items() if trainer.matches}


def most_specific(matching: Iterable[kit.Trainer]) -> list[kit.Trainer]:
    """Drop each trainer that another one in the list refines."""
    found = list(matching)
    return [trainer for trainer in found if not any(other.supersedes(trainer) for other in found)]


def trainer_for(tree: Mapping[str, Any]) -> kit.Trainer | None:
    """Detect a config's trainer from its keys. Return None if none matches."""
    found = most_specific(t for t in config_trainers().values() if t.matches and t.matches(tree))
    if len(found) > 1:
        names = " and ".join(trainer.format for trainer in found)
        cause = f"The file has keys of {names}. Pick one with "
        raise kit.UnreadableError(cause, kit.Argument("format"), ".")
    return found[0] if found else None
