"""MegEngine's `MultiStepLR`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrplan.analysis._outline import Outline
from lrplan.analysis._targets import Proposal, offer, on_optimizer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Its one scheduler."""
    yield offer("MultiStepLR", lr=o.peak, milestones=o.milestones, gamma=o.factor)


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    return on_optimizer("megengine.optimizer", name, params)
