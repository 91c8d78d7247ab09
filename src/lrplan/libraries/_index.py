"""All the libraries' trainers and targets, and the choice among trainers that match."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from lrplan.core import libraries, library
from lrplan.libraries import kit


def _declared(name: str) -> dict[str, Any]:
    modules = {found: library(found) for found in libraries()}
    return {found: getattr(m, name) for found, m in modules.items() if hasattr(m, name)}


@cache
def targets() -> dict[str, kit.Target]:
    """Give the targets of `convert`, by their libraries' names."""
    return _declared("TARGET")


@cache
def trainers() -> dict[str, kit.Trainer]:
    """Give the trainers, by their formats' names."""
    return dict(sorted((trainer.format, trainer) for trainer in _declared("TRAINER").values()))


def most_specific(matching: Iterable[kit.Trainer]) -> list[kit.Trainer]:
    """Keep the trainers that no other one of them refines."""
    found = list(matching)
    return [trainer for trainer in found if not any(other.supersedes(trainer) for other in found)]


def trainer_for(tree: Mapping[str, Any]) -> kit.Trainer | None:
    """Find the trainer that a config's keys are those of."""
    found = most_specific(t for t in trainers().values() if t.matches and t.matches(tree))
    if len(found) > 1:
        names = " and ".join(trainer.format for trainer in found)
        cause = f"The file has keys of {names}. Pick one with "
        raise kit.UnreadableError(cause, kit.Argument("format"), ".")
    return found[0] if found else None
