"""The `lr_schedule` section of a MindFormers config."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import yaml

from lrplan.analysis._outline import Outline
from lrplan.analysis._targets import Proposal, offer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every class but the wrapper and VisualGLM's."""
    kind = partial(
        offer,
        learning_rate=o.peak,
        warmup_steps=o.warmup,
        warmup_lr_init=o.start or None,
        total_steps=o.end,
    )
    yield kind("ConstantWarmUpLR")
    yield kind("LinearWithWarmUpLR")
    yield kind("CosineWithWarmUpLR", lr_end=o.floor)
    yield kind("PolynomialWithWarmUpLR", lr_end=o.floor, power=o.power)
    if o.warmup:  # Without one, its first rate is NaN.
        yield kind("WarmUpStableDecayLR", lr_end=o.floor, decay_start_steps=o.begin)
    hold = o.begin - o.warmup
    yield kind("ConstantWithCoolDownLR", keep_steps=hold, decay_steps=o.length, lr_end1=o.floor)
    first, growth, _, low, *_ = o.cycles
    yield offer(
        "CosineAnnealingWarmRestarts", base_lr=o.peak, t_0=first, t_mult=round(growth), eta_min=low
    )
    cycles = (o.total - o.warmup) / first
    yield kind("CosineWithRestartsAndWarmUpLR", total_steps=o.total, num_cycles=cycles, lr_end=low)


def code(name: str, params: dict[str, Any]) -> str:
    """Write the section."""
    return yaml.safe_dump({"lr_schedule": {"type": name} | params}, sort_keys=False)
