"""fairseq's flags."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import TINY, Proposal, flags, offer


def proposals(o: Outline) -> Iterator[Proposal]:
    """Every scheduler that counts updates."""
    kind = partial(offer, lr=[o.peak], warmup_updates=o.warmup)
    rising = partial(kind, warmup_init_lr=o.start if o.warmup else None)
    yield kind("fixed")
    yield rising("inverse_sqrt")
    yield rising("cosine", min_lr=o.floor, lr_period_updates=o.length, lr_shrink=None)
    yield kind("polynomial_decay", total_num_update=o.end, end_learning_rate=o.floor, power=o.power)
    bound = o.bound if o.bound < o.peak else 0.0
    yield rising("step", lr_deacy_period=o.every, lr_decay=o.factor, min_lr=bound)
    yield offer(
        "tri_stage",
        lr=[o.peak],
        warmup_steps=o.warmup,
        hold_steps=o.begin - o.warmup,
        decay_steps=o.length,
        init_lr_scale=ratio(o.start, o.peak),
        final_lr_scale=ratio(o.floor, o.peak) or TINY,
    )
    yield rising("step", lr_deacy_period=1, lr_decay=o.gamma, min_lr=bound)
    first, growth, shrink, low, top, trough = o.cycles
    yield rising("cosine", min_lr=low, lr_period_updates=first, t_mult=growth, lr_shrink=shrink)
    yield offer(
        "triangular",
        lr=[o.value(0)],
        max_lr=o.value(top),
        lr_period_updates=trough,
        lr_shrink=ratio(o.value(trough + top), o.value(top)),
    )
    if (levels := replace(o, warmup=0).levels) and len(levels) <= 100:
        table = {str(step): value for step, value in levels.items()}
        yield offer("manual", lr=[o.value(0)], update2lr=str(table))


def code(name: str, params: dict[str, Any]) -> str:
    """Write the flags of `fairseq-train`."""
    return flags({"lr_scheduler": name} | params)
