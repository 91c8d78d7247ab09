"""Converting a schedule to LiBai's scheduler functions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each function. They all begin their decay at step 0, underneath the warm-up."""
    flat = curve.warmup > 1 and curve.value(1) == curve.start
    kind = partial(
        kit.propose,
        lr=curve.peak,
        max_iter=curve.decay_end,
        warmup_factor=kit.ratio(curve.start, curve.peak),
        warmup_iter=curve.warmup,
        warmup_method="constant" if flat else None,
    )
    if len(curve.milestones) > 3:
        yield kind("WarmupStepLR", step_size=curve.milestones[0], gamma=curve.factor)
    yield kind(
        "WarmupMultiStepLR", milestones=sorted({*curve.milestones}), gamma=curve.factor or None
    )
    yield kind("WarmupCosineLR", alpha=kit.ratio(curve.floor, curve.peak))
    yield kind("WarmupCosineAnnealingLR", eta_min=curve.floor)
    yield kind("WarmupPolynomialLR", end_learning_rate=curve.floor, power=curve.power)
    yield kind("WarmupExponentialLR", gamma=curve.gamma)


TARGET = kit.Target(
    _proposals,
    partial(kit.scheduler_code, "libai.scheduler"),
    rates=("lr", "eta_min", "end_learning_rate"),
)
