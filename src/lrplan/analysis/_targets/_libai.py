"""LiBai's scheduler functions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import Proposal, offer, on_optimizer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every function. All count their decay from step 0, under the warm-up."""
    flat = o.warmup > 1 and o.value(1) == o.start
    kind = partial(
        offer,
        lr=o.peak,
        max_iter=o.end,
        warmup_factor=ratio(o.start, o.peak),
        warmup_iter=o.warmup,
        warmup_method="constant" if flat else None,
    )
    if len(o.milestones) > 3:
        yield kind("WarmupStepLR", step_size=o.milestones[0], gamma=o.factor)
    yield kind("WarmupMultiStepLR", milestones=sorted({*o.milestones}), gamma=o.factor or None)
    yield kind("WarmupCosineLR", alpha=ratio(o.floor, o.peak))
    yield kind("WarmupCosineAnnealingLR", eta_min=o.floor)
    yield kind("WarmupPolynomialLR", end_learning_rate=o.floor, power=o.power)
    yield kind("WarmupExponentialLR", gamma=o.gamma)


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    return on_optimizer("libai.scheduler", name, params)
