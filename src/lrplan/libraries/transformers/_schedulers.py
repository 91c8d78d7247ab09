"""The options of all types, and the constant, linear, polynomial and inverse square root types."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any

from lrplan.libraries import kit


@dataclass(frozen=True, kw_only=True)
class Arguments(kit.SharedOptions):
    """The options that every type takes. The run's length is asked for only where it matters."""

    span: kit.Span
    lr: kit.Rate
    num_warmup_steps: kit.FractionalSteps = 0
    num_training_steps: kit.Total[kit.FractionalSteps] | None = None
    warmup_ratio: (
        Annotated[float, partial(kit.share, fix="For a count, use num_warmup_steps.")] | None
    ) = None

    @property
    def total(self) -> float:
        """`num_training_steps`, or else the length of the run."""
        if self.num_training_steps is None:
            return self.span.step(self.span.end)
        return self.num_training_steps

    @cached_property
    def warmup(self) -> float:
        """The warm-up's length. A count wins over a ratio."""
        if self.num_warmup_steps or not self.warmup_ratio:
            return self.num_warmup_steps
        return math.ceil(self.total * self.warmup_ratio)

    @property
    def decay_steps(self) -> float:
        """The steps from the end of the warm-up to the total, at least 1."""
        return max(1, self.total - self.warmup)

    def after_warmup(
        self, *pieces: kit.Piece, floor: float | None, rise: kit.Node | None = None
    ) -> kit.Curve:
        """Follow the warm-up, by default a line from 0, with these pieces."""
        rise = rise or kit.Ramp(0.0, self.lr, max(1, self.warmup))
        curve = kit.join_phases(
            (kit.WARMUP, math.ceil(self.warmup), rise), *pieces, peak=self.lr, floor=floor
        )
        return curve.replace(horizon=kit.first_length(self.num_training_steps)).with_notes(
            self.num_warmup_steps
            and self.warmup_ratio
            and kit.mistake(
                "no-effect",
                "warmup_ratio",
                f"warmup_ratio={kit.format_number(self.warmup_ratio)} has no effect, "
                f"because a warm-up of {kit.format_number(self.num_warmup_steps)} steps "
                "is set too. Keep one of the two.",
            ),
            0 < self.num_warmup_steps < 1
            and "num_warmup_steps counts steps even below 1. For a share, use warmup_ratio.",
        )

    def without_warmup(self, curve: kit.Curve, name: str, fix: str) -> kit.Curve:
        """Finish the curve of a type that takes no warm-up."""
        option = "num_warmup_steps" if self.num_warmup_steps else "warmup_ratio"
        return curve.replace(horizon=kit.first_length(self.num_training_steps)).with_notes(
            (self.num_warmup_steps or self.warmup_ratio)
            and kit.mistake(
                "warmup-ignored", option, f'The "{name}" scheduler ignores the warm-up. {fix}'
            )
        )


def _unused_kwargs(name: str, options: Mapping[str, Any]) -> list[str]:
    """Report the `lr_scheduler_kwargs` of a type that never receives them."""
    return [
        kit.mistake(
            "no-effect",
            key,
            f'{kit.brief(key)} has no effect on the "{name}" scheduler. Remove it.',
        )
        for key in options
    ]


@kit.register("transformers.constant")
def constant(span: kit.Span, *, args: Arguments, **more: Any) -> kit.Curve:
    """`lr` from the first step, whatever the warm-up."""
    curve = kit.hold_value(args.lr).with_notes(*_unused_kwargs("constant", more))
    return args.without_warmup(curve, "constant", 'Use "constant_with_warmup".')


@kit.register("transformers.constant_with_warmup")
def constant_with_warmup(span: kit.Span, *, args: Arguments, **more: Any) -> kit.Curve:
    """Linear warm-up, then `lr`."""
    curve = args.after_warmup((kit.STABLE, None, kit.Const(args.lr)), floor=args.lr)
    return curve.with_notes(*_unused_kwargs("constant_with_warmup", more))


@kit.register("transformers.linear")
def linear(span: kit.Span, *, args: Arguments) -> kit.Curve:
    """Linear warm-up, then a line down to 0."""
    steps = args.total - args.warmup
    fall = kit.shift_node(kit.Ramp(args.lr * min(steps, 1), 0.0, steps), args.warmup)
    return args.after_warmup(
        (kit.DECAY, math.ceil(args.total), fall), (kit.FLOOR, None, kit.Const(0.0)), floor=0.0
    )


@kit.register("transformers.polynomial")
def polynomial(
    span: kit.Span, *, args: Arguments, lr_end: kit.Rate = 1e-7, power: kit.Rate = 1.0
) -> kit.Curve:
    """Linear warm-up, then `(lr - lr_end) * share_left ** power + lr_end`."""
    message = (
        f"lr_end={kit.format_number(lr_end)} is not below lr={kit.format_number(args.lr)}. "
        "Lower lr_end."
    )
    kit.require(lr_end < args.lr, message, key="lr_end")
    steps = args.total - args.warmup
    fall = kit.shift_node(kit.Ramp(args.lr, lr_end, steps, kit.Polynomial(power)), args.warmup)
    end = math.ceil(args.total) if power else math.floor(args.total) + 1  # 0 ** 0 is 1.
    return args.after_warmup(
        (kit.DECAY if power else kit.STABLE, end, fall),
        (kit.FLOOR, None, kit.Const(lr_end)),
        floor=lr_end,
    ).with_notes(
        not steps
        and "The warm-up fills the run, so transformers divides by zero when it ends. "
        "Here the rate drops to lr_end."
    )


@kit.register("transformers.inverse_sqrt")
def inverse_sqrt(
    span: kit.Span, *, args: Arguments, timescale: kit.Positive | None = None
) -> kit.Curve:
    """Linear warm-up, then `lr / sqrt(1 + steps_since / timescale)`."""
    scale = timescale or args.warmup or 10_000
    curve = args.after_warmup(
        (kit.DECAY, None, kit.shift_node(kit.InverseSqrt(args.lr, scale), args.warmup)), floor=None
    )
    return curve.replace(preview_steps=4 * math.ceil(args.warmup + scale)).with_notes(
        not (timescale or args.warmup) and "Without a warm-up, the timescale is 10,000 steps."
    )
