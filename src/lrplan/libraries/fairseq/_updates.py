"""The schedulers that count only updates. The cosine has a module of its own."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from lrplan.libraries import kit
from lrplan.libraries.fairseq._options import (
    MaxUpdate,
    Rates,
    WarmupOptions,
    all_rates,
    single_rate,
)


@kit.register("fairseq.step")
def step(
    span: kit.Span,
    *,
    lr: Rates,
    warmup: WarmupOptions,
    min_lr: float = 0.0,
    lr_deacy_period: int = 25000,
    lr_decay: kit.Rate = 0.5,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Warm up, then multiply by `lr_decay` after each `lr_deacy_period` (fairseq's spelling)."""
    peak = all_rates(lr)[0]
    period = lr_deacy_period
    kit.require(
        period > 0,
        f"lr_deacy_period={period} is not above 0.",
        key="lr_deacy_period",
        original=AssertionError,
    )
    kit.require(
        lr_decay <= 1,
        f"lr_decay={lr_decay} is above 1. Use at most 1.",
        key="lr_decay",
        original=AssertionError,
    )
    kit.require(
        0 <= min_lr < peak,
        f"min_lr={min_lr} is not in [0, lr={peak}).",
        key="min_lr",
        original=AssertionError,
    )
    stairs = kit.at_least(kit.Repeat(kit.Const(peak), kit.Every(period), lr_decay), min_lr)
    floor = peak if lr_decay == 1 else min_lr or None
    main = kit.Curve(
        stairs, peak, ((0, kit.DECAY),), kit.cycle_starts(period), floor, preview_steps=4 * period
    )
    curve = warmup.before(main, default_start=min_lr).replace(horizon=kit.first_length(max_update))
    return curve.with_notes(
        len(all_rates(lr)) > 1
        and kit.mistake("no-effect", "lr", "Only the first entry of lr is used. Drop the others."),
        lr_decay == 1 and kit.no_decay_note("lr_decay", 1),
        warmup.warmup_updates > 0
        and 0 <= warmup.warmup_init_lr < min_lr
        and "min_lr does not apply during the warm-up.",
    )


@dataclass(frozen=True, kw_only=True)
class _LongWarmup(WarmupOptions):
    warmup_updates: int = 4000


@kit.register("fairseq.inverse_sqrt")
def inverse_sqrt(
    span: kit.Span, *, lr: Rates, warmup: _LongWarmup, max_update: MaxUpdate = 0
) -> kit.Curve:
    """Linear warm-up, then `lr * sqrt(warmup_updates / step)`."""
    peak = single_rate(lr)
    steps = warmup.warmup_updates
    message = f"warmup_updates={steps} leaves inverse_sqrt undefined. Use at least 1."
    kit.require(steps > 0, message, key="warmup_updates")
    main = kit.Curve(kit.InverseSqrt(peak, steps), peak, ((0, kit.DECAY),))
    return warmup.before(main, default_start=0.0).replace(horizon=kit.first_length(max_update))


@kit.register("fairseq.tri_stage")
def tri_stage(
    span: kit.Span,
    *,
    lr: Rates,
    warmup_steps: kit.Steps = 0,
    hold_steps: kit.Steps = 0,
    decay_steps: kit.Steps = 0,
    phase_ratio: Sequence[kit.Rate] | None = None,
    init_lr_scale: kit.Rate = 0.01,
    final_lr_scale: float = 0.01,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Linear warm-up, a hold, then exponential decay to `final_lr_scale * lr`."""
    peak = single_rate(lr)
    given = {"warmup_steps": warmup_steps, "hold_steps": hold_steps, "decay_steps": decay_steps}
    rise, hold, fall = given.values()
    if phase_ratio is not None:
        kit.require(max_update > 0, "phase_ratio needs a max_update above 0.")
        # Not `sum`, which rounds differently from Python 3.12 on.
        added = reduce(operator.add, phase_ratio, 0.0)
        kit.require(
            len(phase_ratio) == 3 and added == 1,
            f"phase_ratio={kit.brief(list(phase_ratio))} adds up to {added!r} in floating point. "
            "fairseq needs three shares that give exactly 1.",
            key="phase_ratio",
        )
        rise, hold, fall = (int(max_update * share) for share in phase_ratio)
    end = rise + hold + fall
    kit.require(end > 0, "tri_stage needs phase_ratio, or steps for a stage.")
    kit.require(
        final_lr_scale > 0, f"final_lr_scale={final_lr_scale} is not above 0.", key="final_lr_scale"
    )
    floor = peak * final_lr_scale
    return kit.join_phases(
        (kit.WARMUP, rise, kit.Ramp(peak * init_lr_scale, peak, rise)),
        (kit.STABLE, rise + hold, kit.Const(peak)),
        (kit.DECAY, end, kit.Ramp(peak, floor, fall, kit.EXPONENTIAL).after(rise + hold)),
        (kit.FLOOR, None, kit.Const(floor)),
        peak=peak,
        floor=floor,
        horizon=kit.first_length(max_update, end),
    ).with_notes(
        *(
            kit.mistake("no-effect", name, f"phase_ratio overrides {name}. Keep one of the two.")
            for name, steps in given.items()
            if steps and phase_ratio is not None
        ),
        fall
        and final_lr_scale == 1
        and kit.mistake(
            "flat-decay", "final_lr_scale", "With final_lr_scale=1, the decay is flat. Lower it."
        ),
        not fall
        and "With no decay steps fairseq divides by zero. Here the rate drops to the floor.",
        0 < max_update < end
        and f"The stages add up to {end} updates, but the run stops at {max_update}.",
    )


@kit.register("fairseq.triangular")
def triangular(
    span: kit.Span,
    *,
    lr: Rates,
    max_lr: kit.Rate,
    lr_period_updates: float = 5000,
    lr_shrink: kit.Rate = 0.1,
    shrink_min: bool = False,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Triangles from `lr` up to `max_lr`, whose tip shrinks by `lr_shrink` each period."""
    bottom = single_rate(lr)
    half = math.floor(lr_period_updates / 2)
    kit.require(
        max_lr > bottom, f"max_lr={max_lr} is not above lr={bottom}. Raise it.", key="max_lr"
    )
    kit.require(
        half > 0, f"lr_period_updates={lr_period_updates:g} is below 2.", key="lr_period_updates"
    )

    def triangles(base: float, tip: float, shrink: float) -> kit.Node:
        sides = kit.Ramp(base, tip, half), kit.Ramp(tip, base, half).after(half)
        return kit.Repeat(kit.Chain((0, half), sides), kit.Every(2 * half), shrink)

    base = triangles(bottom, 0.0, lr_shrink if shrink_min else 1.0)
    node = kit.Combine("+", base, triangles(0.0, max_lr, lr_shrink))
    marks = range(0, min(200 * half, 2**53), half)
    return kit.Curve(
        node,
        max_lr,
        ((0, kit.CYCLES),),
        marks,
        horizon=kit.first_length(max_update),
        preview_steps=8 * half,
    ).with_notes(
        "lr is the bottom of the wave, and max_lr its first tip.",
        lr_period_updates != 2 * half and f"The period is rounded down to {2 * half} updates.",
        lr_shrink < 1
        and bottom
        and not shrink_min
        and "Once the tip has shrunk below lr, the triangles point downwards.",
    )


@kit.register("fairseq.pass_through")
def pass_through(span: kit.Span, **options: object) -> kit.Curve:
    """Raise an error, because this scheduler only defers to those of the optimizer's groups."""
    raise kit.ScheduleError(
        "fairseq.pass_through has no curve of its own. Use the scheduler under optimizer.groups."
    )


@kit.register("fairseq.reduce_lr_on_plateau")
def reduce_lr_on_plateau(
    span: kit.Span,
    *,
    lr: Rates,
    lr_shrink: kit.Rate = 0.1,
    lr_threshold: kit.Rate = 1e-4,
    lr_patience: kit.Steps = 0,
    warmup: WarmupOptions,
    maximize_best_checkpoint_metric: bool = False,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Warm up in a line, then multiply the rate by `lr_shrink` whenever validation stalls."""
    main = kit.plateau_curve(
        single_rate(lr),
        mode="max" if maximize_best_checkpoint_metric else "min",
        factor=lr_shrink,
        patience=lr_patience,
        threshold=lr_threshold,
        floor=0.0,
        called=("lr_shrink", "min_lr"),
    )
    curve = warmup.before(main, default_start=0.0).replace(horizon=kit.first_length(max_update))
    return curve.replace(plateau=main.plateau, notes=(*main.notes, *curve.notes))
