"""MegEngine 1.13. A step is one call of the scheduler's `step()`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

from lrplan.libraries import kit


@kit.register("megengine.MultiStepLR")
def multi_step(
    span: kit.Span,
    *,
    lr: kit.Rate,
    milestones: Sequence[float],
    gamma: kit.Rate = 0.1,
    current_epoch: int = -1,
) -> kit.Curve:
    """`lr * gamma ** k`, where k counts the milestones reached."""
    kit.require(
        list(milestones) == sorted(milestones),
        f"milestones={kit.brief(list(milestones))} fall somewhere. List them in rising order.",
        key="milestones",
    )
    return kit.drops(lr, [math.ceil(milestone) for milestone in milestones], gamma).with_notes(
        len(set(milestones)) < len(milestones) and "A repeated milestone applies gamma each time.",
        any(m <= 0 for m in milestones)
        and "A milestone of 0 or less applies from the first update.",
        any(m % 1 for m in milestones)
        and "A fractional milestone applies from the next whole step.",
        milestones and gamma > 1 and "gamma is above 1, so each milestone raises the rate.",
        milestones and gamma == 0 and "gamma is 0, so the rate is 0 from the first milestone on.",
        milestones and gamma == 1 and kit.no_decay_note("gamma", 1),
        current_epoch != -1
        and f"With current_epoch={current_epoch}, "
        f"MegEngine enters this curve at step {current_epoch + 1}.",
    )


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    yield kit.propose("MultiStepLR", lr=curve.peak, milestones=curve.milestones, gamma=curve.factor)


TARGET = kit.Target(_proposals, partial(kit.scheduler_code, "megengine.optimizer"), rates=("lr",))
