"""The cosine with warm restarts, whose cycles fairseq locates in floating point."""

from __future__ import annotations

import math

from lrplan.libraries import kit
from lrplan.libraries.fairseq._options import MaxUpdate, Rates, WarmupOptions, single_rate


@kit.register("fairseq.cosine")
def cosine(
    span: kit.Span,
    *,
    lr: Rates,
    warmup: WarmupOptions,
    min_lr: kit.Rate = 0.0,
    t_mult: kit.Positive = 1.0,
    lr_period_updates: float = -1,
    lr_shrink: kit.Rate = 0.1,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Linear warm-up, then half cosines, each `t_mult` times as long and `lr_shrink` as high."""
    peak = single_rate(lr)
    warmup_updates = warmup.warmup_updates
    kit.require(min_lr < peak, f"min_lr={min_lr} is not below lr={peak}. Lower it.", key="min_lr")
    message = "cosine needs max_update or lr_period_updates above 0."
    kit.require(lr_period_updates > 0 or max_update > 0, message)
    period = lr_period_updates if lr_period_updates > 0 else max_update - warmup_updates
    if period > 0:
        if t_mult == 1 and period * 1024 % 1 == 0:  # Rounding cannot move these restarts.
            main = _exact_cycles(peak, min_lr, period, lr_shrink)
        else:
            rounding = kit.FloatCycles(period, t_mult)
            *starts, stop = rounding.first_steps()
            if t_mult != 1 and stop <= kit.MAX_STEP and rounding.cycle(stop) < math.inf:
                kit.require_cycles_listed(span, stop + warmup_updates, max_update)
            main = _listed_cycles(peak, min_lr, lr_shrink, rounding, starts, stop)
        main = main.with_notes(
            f"The cosine does not stay at min_lr: {math.ceil(period)} updates after the warm-up, "
            f"it restarts at {lr_shrink:g} times the peak."
        )
    else:
        main = kit.hold_value(peak).with_notes(
            "The warm-up fills the run, which leaves the cosine no length. Here the peak is held."
        )
    curve = warmup.before(main, default_start=min_lr).derived_from(main)
    return curve.replace(floor=min_lr, horizon=kit.first_length(max_update))


def _exact_cycles(peak: float, low: float, period: float, shrink: float) -> kit.Curve:
    first = math.ceil(period)
    node = kit.cosine_restarts(peak, low, 1 / kit.as_written(period), shrink)
    body = kit.Curve(node, peak, (), kit.cycle_starts(period), preview_steps=4 * first)
    return kit.join_phases((kit.DECAY, first, body), (kit.RESTARTS, None, body), peak=peak)


def _listed_cycles(
    peak: float, low: float, shrink: float, rounding: kit.FloatCycles, starts: list[int], stop: int
) -> kit.Curve:
    """Build the cycles that begin at `starts`. After `stop`, only equal cycles go on."""
    first = math.ceil(rounding.period)
    even = kit.cosine_restarts(peak, low, 1 / kit.as_written(rounding.period), shrink)
    cycles, heights = rounding.listed(starts, shrink)
    node = kit.Combine("*", kit.Repeat(kit.Ramp(peak, low, first, kit.COSINE), cycles), heights)
    body = kit.Curve(
        node, peak, (), starts[: kit.MARKED_CYCLES], preview_steps=[*starts, stop][:5][-1]
    )
    after: kit.Node = even if rounding.growth == 1 else kit.Const(low * heights.values[-1])
    numbers = (int(rounding.cycle(step)) for step in starts)
    late = [
        i
        for i, step in zip(numbers, starts, strict=True)
        if step - rounding.start(i) > 0.999999 and rounding.start(i) < 1e9
    ]
    return kit.join_phases(
        (kit.DECAY, [*starts, stop][1], body),
        (kit.RESTARTS, stop if stop <= kit.MAX_STEP else None, body),
        (kit.RESTARTS if rounding.growth == 1 else kit.FLOOR, None, after),
        peak=peak,
        preview_steps=body.preview_steps,
    ).with_notes(
        late and f"fairseq's rounding makes restart {late[0]} come one update late.",
        rounding.growth != 1
        and stop < 1e12
        and f"The cycles end {stop} updates after the warm-up. "
        "Here the rate then stays at its bottom.",
    )
