"""Converting a schedule to the `lr_schedule` section of a MindFormers config."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each class, except `LearningRateWiseLayer` and `AnnealingLR`."""
    kind = partial(
        kit.propose,
        learning_rate=curve.peak,
        warmup_steps=curve.warmup,
        warmup_lr_init=curve.start or None,
        total_steps=curve.decay_end,
    )
    yield kind("ConstantWarmUpLR")
    yield kind("LinearWithWarmUpLR")
    yield kind("CosineWithWarmUpLR", lr_end=curve.floor)
    yield kind("PolynomialWithWarmUpLR", lr_end=curve.floor, power=curve.power)
    if curve.warmup:  # Without one, its first rate is NaN.
        yield kind("WarmUpStableDecayLR", lr_end=curve.floor, decay_start_steps=curve.decay_start)
    hold = curve.decay_start - curve.warmup
    yield kind(
        "ConstantWithCoolDownLR",
        keep_steps=hold,
        decay_steps=curve.decay_steps,
        lr_end1=curve.floor,
    )
    first, growth, _, low, *_ = curve.cycles
    yield kit.propose(
        "CosineAnnealingWarmRestarts",
        base_lr=curve.peak,
        t_0=first,
        t_mult=round(growth),
        eta_min=low,
    )
    cycles = (curve.total - curve.warmup) / first
    yield kind(
        "CosineWithRestartsAndWarmUpLR", total_steps=curve.total, num_cycles=cycles, lr_end=low
    )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the section."""
    import yaml  # Importing a library loads only the standard one.

    return yaml.safe_dump({"lr_schedule": {"type": name} | params}, sort_keys=False)


TARGET = kit.Target(_proposals, _code)
