"""The four cosine types, and `warmup_stable_decay`, whose decay is a cosine by default."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Annotated

from lrplan.libraries import kit
from lrplan.libraries.transformers._schedulers import Arguments


def _period(steps: float, cycles: float) -> Fraction:
    """Return `steps / cycles` exactly. It is capped to fit a float, which changes no rate."""
    return min(kit.as_written(steps) / abs(kit.as_written(cycles)), Fraction(2**100))


def _waves(peak: float, floor: float, steps: float, cycles: float, origin: float) -> kit.Curve:
    """Follow a cosine that makes `cycles` whole waves in `steps`."""
    half = _period(steps, 2 * cycles) if cycles else None
    return kit.cosine_waves(peak, floor, half, origin)


def _annealed(
    args: Arguments, floor: float, cycles: float, rise: kit.Node | None = None, early: int = 0
) -> kit.Curve:
    origin = args.warmup - early
    main = _waves(args.lr, floor, args.decay_steps, cycles, origin)
    return args.after_warmup((None, None, main), floor=main.floor, rise=rise).with_notes(
        floor < args.lr
        and cycles
        and kit.runs_past(args.span, Fraction(origin) + _period(args.decay_steps, 2 * cycles))
        and "The cosine is not held at its minimum: if training goes on, it climbs again."
    )


def _floor(lr: float, min_lr: float | None, min_lr_rate: float | None) -> tuple[float, str]:
    """Return the floor, and a note if it is not below `lr`."""
    kit.require(
        (min_lr is None) != (min_lr_rate is None),
        "This type needs exactly one of min_lr and min_lr_rate. Set it in lr_scheduler_kwargs.",
    )
    if min_lr is None:
        floor = lr * (min_lr_rate or 0.0)
        return floor, kit.floor_note("min_lr_rate", floor, lr)
    kit.require(lr, "min_lr is divided by lr=0. Use an lr above 0.", key="min_lr")
    return min_lr, kit.floor_note("min_lr", min_lr, lr)


@kit.register("transformers.cosine")
def cosine(span: kit.Span, *, args: Arguments, num_cycles: float = 0.5) -> kit.Curve:
    """Linear warm-up, then `num_cycles` cosine waves between `lr` and 0."""
    return _annealed(args, 0.0, num_cycles)


@kit.register("transformers.cosine_with_min_lr")
def cosine_with_min_lr(
    span: kit.Span,
    *,
    args: Arguments,
    num_cycles: float = 0.5,
    min_lr: kit.Rate | None = None,
    min_lr_rate: kit.Rate | None = None,
) -> kit.Curve:
    """Linear warm-up from 0, then `num_cycles` cosine waves between `lr` and a floor."""
    floor, note = _floor(args.lr, min_lr, min_lr_rate)
    return _annealed(args, floor, num_cycles).with_notes(note)


@kit.register("transformers.cosine_warmup_with_min_lr")
def cosine_warmup_with_min_lr(
    span: kit.Span,
    *,
    args: Arguments,
    num_cycles: float = 0.5,
    min_lr: kit.Rate | None = None,
    min_lr_rate: kit.Rate | None = None,
    warmup_lr_rate: kit.Rate | None = None,
) -> kit.Curve:
    """`cosine_with_min_lr` one step ahead, with a warm-up that may start at `warmup_lr_rate`."""
    floor, note = _floor(args.lr, min_lr, min_lr_rate)
    steps = max(1, args.warmup)
    last = math.ceil(args.warmup) - 1
    if warmup_lr_rate is None:
        start, end = 1 / steps, (last + 1) / steps
    else:
        start = warmup_lr_rate
        end = start + (1 - start) * (last / max(1, steps - 1))
    return _annealed(
        args, floor, num_cycles, kit.Ramp(args.lr * start, args.lr * end, last), early=1
    ).with_notes(
        note, "This type runs one step ahead: the decay has already begun on its first update."
    )


@kit.register("transformers.cosine_with_restarts")
def cosine_with_restarts(span: kit.Span, *, args: Arguments, num_cycles: kit.Rate = 1) -> kit.Curve:
    """Linear warm-up, then `num_cycles` half cosines from `lr` to 0, then 0."""
    end = math.ceil(args.warmup + args.decay_steps)
    if not num_cycles:
        return args.after_warmup(
            (kit.STABLE, end, kit.Const(args.lr)), (kit.FLOOR, None, kit.Const(0.0)), floor=0.0
        )
    period = _period(args.decay_steps, num_cycles)
    node = kit.shift_node(kit.cosine_restarts(args.lr, 0.0, 1 / period), args.warmup)
    if late := _late_restarts(args, num_cycles, period):
        gate = {0: 1.0} | {step + 1: 1.0 for step in late} | dict.fromkeys(late, 0.0)
        starts, values = zip(*sorted(gate.items()), strict=True)
        node = kit.Combine("*", node, kit.Table(values, starts))
    body = kit.Curve(node, args.lr, (), kit.cycle_starts(period, args.warmup))
    return args.after_warmup(
        (kit.DECAY, min(math.ceil(Fraction(args.warmup) + period), end), body),
        (kit.RESTARTS, end, body),
        (kit.FLOOR, None, kit.Const(0.0)),
        floor=0.0,
    ).with_notes(
        num_cycles == 1 and "With num_cycles=1 there is no restart.",
        late and f"transformers' rounding gives step {late[0]} the rate 0 instead of a restart.",
    )


def _late_restarts(args: Arguments, cycles: float, period: Fraction) -> list[int]:
    """Return the restarts that transformers misses, as its progress rounds to just below them."""
    warmup = args.warmup
    remaining = args.decay_steps
    numbers = range(period.denominator, math.ceil(cycles), period.denominator)[: kit.MAX_CYCLES]
    steps = {i: math.ceil(warmup) + int(i * period) for i in numbers}
    return [step for i, step in steps.items() if cycles * ((step - warmup) / remaining) < i]


Style = Annotated[str, kit.one_of("linear", "cosine", "1-sqrt")]

_RISES = kit.SHAPES | {"1-sqrt": kit.Polynomial(0.5)}  # The decay's shape, played backwards.


@kit.register("transformers.warmup_stable_decay")
def warmup_stable_decay(
    span: kit.Span,
    *,
    args: Arguments,
    num_decay_steps: kit.FractionalSteps,
    num_stable_steps: kit.FractionalSteps | None = None,
    warmup_type: Style = "linear",
    decay_type: Style = "cosine",
    min_lr_ratio: kit.Rate = 0.0,
    num_cycles: float = 0.5,
) -> kit.Curve:
    """Up from `min_lr_ratio * lr`, a hold, and down to it again."""
    floor = args.lr * min_lr_ratio
    steps = max(1, num_decay_steps)
    stable = num_stable_steps
    if stable is None:
        stable = args.total - args.warmup - num_decay_steps
    start = args.warmup + stable
    end = math.ceil(start + num_decay_steps)
    if decay_type == "cosine":
        fall = _waves(args.lr, floor, steps, num_cycles, start)
    else:
        node = kit.shift_node(kit.Ramp(args.lr, floor, steps, kit.SHAPES[decay_type]), start)
        fall = kit.Curve(node, args.lr, ((0, kit.DECAY),))
    curve = args.after_warmup(
        (kit.STABLE, math.ceil(start), kit.Const(args.lr)),
        (None, end, fall),
        (kit.FLOOR, None, kit.Const(floor)),
        floor=floor,
        rise=kit.Ramp(floor, args.lr, max(1, args.warmup), _RISES[warmup_type]),
    )
    return curve.replace(horizon=kit.first_length(args.num_training_steps, end)).with_notes(
        kit.floor_note("min_lr_ratio", floor, args.lr),
        floor and args.warmup and "The warm-up starts at min_lr_ratio times lr, not at 0.",
        stable < 0 and "The warm-up and the decay overlap, so the decay is joined part-way.",
        num_cycles != 0.5
        and decay_type != "cosine"
        and kit.mistake(
            "no-effect",
            "num_cycles",
            f'num_cycles has no effect with decay_type="{decay_type}". Remove it, or use "cosine".',
        ),
    )
