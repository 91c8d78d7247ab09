"""Converting a schedule to fairseq's flags."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each scheduler that counts updates."""
    kind = partial(kit.propose, lr=[curve.peak], warmup_updates=curve.warmup)
    rising = partial(kind, warmup_init_lr=curve.start if curve.warmup else None)
    yield kind("fixed")
    yield rising("inverse_sqrt")
    yield rising("cosine", min_lr=curve.floor, lr_period_updates=curve.decay_steps, lr_shrink=None)
    yield kind(
        "polynomial_decay",
        total_num_update=curve.decay_end,
        end_learning_rate=curve.floor,
        power=curve.power,
    )
    bound = curve.lower_bound if curve.lower_bound < curve.peak else 0.0
    yield rising("step", lr_deacy_period=curve.every, lr_decay=curve.step_factor, min_lr=bound)
    yield kit.propose(
        "tri_stage",
        lr=[curve.peak],
        warmup_steps=curve.warmup,
        hold_steps=curve.decay_start - curve.warmup,
        decay_steps=curve.decay_steps,
        init_lr_scale=kit.ratio(curve.start, curve.peak),
        final_lr_scale=kit.ratio(curve.floor, curve.peak) or kit.TINY,
    )
    yield rising("step", lr_deacy_period=1, lr_decay=curve.gamma, min_lr=bound)
    first, growth, shrink, low, top, trough = curve.cycles
    yield rising("cosine", min_lr=low, lr_period_updates=first, t_mult=growth, lr_shrink=shrink)
    yield kit.propose(
        "triangular",
        lr=[curve.value(0)],
        max_lr=curve.value(top),
        lr_period_updates=trough,
        lr_shrink=kit.ratio(curve.value(trough + top), curve.value(top)),
    )
    if (levels := replace(curve, warmup=0).levels) and len(levels) <= 100:
        table = {str(step): value for step, value in levels.items()}
        yield kit.propose("manual", lr=[curve.value(0)], update2lr=str(table))


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the flags of `fairseq-train`."""
    return kit.shell_flags({"lr_scheduler": name} | params)


TARGET = kit.Target(_proposals, _code)
