"""The schedulers of detectron2's `SOLVER` table, and of its DeepLab project."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from lrplan.libraries import kit

FUDGE = 1e-6
"""What fvcore adds to the share of the run before it compares it with a boundary."""
_DEFAULT_STEPS = (30_000,)
_MAX_DECAYS = 1000


@dataclass(frozen=True, kw_only=True)
class _WarmupOptions(kit.SharedOptions):
    """The warm-up that every scheduler has."""

    WARMUP_ITERS: kit.Steps = 1000
    WARMUP_FACTOR: kit.Rate = 0.001
    WARMUP_METHOD: Annotated[str, kit.one_of("linear", "constant")] = "linear"


class _FvcoreProgress:
    """fvcore's clock, which goes from 0 to 1 over the run, or over what follows the warm-up."""

    def __init__(
        self, span: kit.Span, total: int | None, warmup: _WarmupOptions, rescale: bool
    ) -> None:
        self.total = total or max(1, span.step(span.end))
        self.warmup = min(warmup.WARMUP_ITERS, self.total)
        self.origin = self.warmup if rescale and self.warmup < self.total else 0
        """The step at which the main curve's clock shows 0."""
        self._options = warmup
        self._rescale = rescale

    def reaching(self, count: int, parts: int) -> int:
        """Return the first step at which `count / parts` of the main curve is done."""
        skipped = self.origin / self.total
        return self._first(lambda x: ((x - skipped) / (1 - skipped) + FUDGE) * parts >= count)

    def with_warmup(self, main: kit.Curve) -> kit.Curve:
        """Replace the first steps by a warm-up."""
        start = self._options.WARMUP_FACTOR * main.peak
        target = main.peak if self._rescale else main.value(self.warmup)
        end = self._first(lambda x: x + FUDGE > self.warmup / self.total)
        is_linear = self._options.WARMUP_METHOD == "linear"
        rise = kit.Ramp(start, target, self.warmup) if is_linear else kit.Const(start)
        curve = kit.join_phases(
            (kit.WARMUP, end, rise), (None, None, main), peak=main.peak, floor=main.floor
        )
        early = "fvcore's rounding moves boundaries forward by a millionth of the run."
        return curve.replace(horizon=kit.first_length(self.total)).with_notes(
            *main.notes,
            self.warmup < self._options.WARMUP_ITERS
            and "WARMUP_ITERS is above MAX_ITER, so the warm-up is cut to the run.",
            target < main.peak
            and f"The warm-up does not delay the decay, so it ends at {target:.4g}, below BASE_LR.",
            self.total * FUDGE >= 1 and early,
        )

    def _first(self, reached: Callable[[float], bool]) -> int:
        return bisect_left(range(self.total), True, key=lambda step: reached(step / self.total))


@kit.register("detectron2.WarmupMultiStepLR")
def multi_step(
    span: kit.Span,
    *,
    BASE_LR: kit.Rate = 0.001,
    MAX_ITER: kit.Total[kit.Count] | None = None,
    STEPS: Sequence[kit.Rate] = _DEFAULT_STEPS,
    GAMMA: kit.Rate = 0.1,
    warmup: _WarmupOptions,
    RESCALE_INTERVAL: bool = False,
) -> kit.Curve:
    """Multiply the rate by `GAMMA` from each of `STEPS` on."""
    clock = _FvcoreProgress(span, MAX_ITER, warmup, RESCALE_INTERVAL)
    steps = [math.ceil(step) for step in STEPS if step < clock.total]
    kit.require(
        steps == sorted(steps), f"STEPS={kit.brief(steps)} do not rise. Sort them.", key="STEPS"
    )
    main = kit.drops(BASE_LR, [clock.reaching(step, clock.total) for step in steps], GAMMA)
    late = f"The run ends at step {clock.total}, so STEPS from there on have no effect."
    if len(steps) < len(STEPS):
        fix = f"{late} Lower them, or raise MAX_ITER."
        main = main.with_notes(
            late if STEPS == _DEFAULT_STEPS else kit.mistake("no-effect", "STEPS", fix)
        )
    return clock.with_warmup(main).with_notes(
        clock.total in STEPS and "detectron2 refuses an entry of STEPS that equals MAX_ITER."
    )


@kit.register("detectron2.WarmupCosineLR")
def cosine(
    span: kit.Span,
    *,
    BASE_LR: kit.Positive = 0.001,
    MAX_ITER: kit.Total[kit.Count] | None = None,
    BASE_LR_END: kit.Rate = 0.0,
    warmup: _WarmupOptions,
    RESCALE_INTERVAL: bool = False,
) -> kit.Curve:
    """Half a cosine down to `BASE_LR_END`, timed from step 0 unless `RESCALE_INTERVAL` is set."""
    message = (
        f"BASE_LR_END={kit.format_number(BASE_LR_END)} is above "
        f"BASE_LR={kit.format_number(BASE_LR)}. Lower it."
    )
    kit.require(BASE_LR_END <= BASE_LR, message, key="BASE_LR_END")
    clock = _FvcoreProgress(span, MAX_ITER, warmup, RESCALE_INTERVAL)
    main = kit.decay_curve(BASE_LR, BASE_LR_END, clock.total - clock.origin, kit.COSINE).after(
        clock.origin
    )
    main = kit.join_phases(
        (kit.DECAY, clock.origin, kit.Const(BASE_LR)), (None, None, main), peak=BASE_LR
    )
    return clock.with_warmup(main.replace(floor=BASE_LR_END))


@kit.register("detectron2.WarmupStepWithFixedGammaLR")
def fixed_gamma(
    span: kit.Span,
    *,
    BASE_LR: kit.Rate = 0.001,
    MAX_ITER: kit.Total[kit.Count] | None = None,
    NUM_DECAYS: kit.Count = 3,
    GAMMA: kit.Positive = 0.1,
    warmup: _WarmupOptions,
    RESCALE_INTERVAL: bool = False,
) -> kit.Curve:
    """Multiply the rate by `GAMMA` at `NUM_DECAYS` steps, which cut the run into equal parts."""
    message = f"NUM_DECAYS={NUM_DECAYS} is over the limit of {_MAX_DECAYS}. Use fewer."
    kit.require(NUM_DECAYS <= _MAX_DECAYS, message, key="NUM_DECAYS")
    clock = _FvcoreProgress(span, MAX_ITER, warmup, RESCALE_INTERVAL)
    steps = [clock.reaching(k + 1, NUM_DECAYS + 1) for k in range(NUM_DECAYS)]
    return clock.with_warmup(kit.drops(BASE_LR, steps, GAMMA))


@kit.register("detectron2.WarmupPolyLR")
def polynomial(
    span: kit.Span,
    *,
    BASE_LR: kit.Rate = 0.001,
    MAX_ITER: kit.Total[kit.Count] | None = None,
    POLY_LR_POWER: kit.Positive = 0.9,
    POLY_LR_CONSTANT_ENDING: kit.Rate = 0.0,
    warmup: _WarmupOptions,
) -> kit.Curve:
    """`(1 - step / MAX_ITER) ** POLY_LR_POWER` times the warm-up, down to a share of `BASE_LR`."""
    total = MAX_ITER or span.step(span.end)
    floor = BASE_LR * POLY_LR_CONSTANT_ENDING
    fall = kit.Ramp(BASE_LR, 0.0, total, kit.Polynomial(POLY_LR_POWER))
    steps = warmup.WARMUP_ITERS
    start = warmup.WARMUP_FACTOR
    share: kit.Node = kit.Const(start)
    if warmup.WARMUP_METHOD == "linear":
        share = kit.Ramp(start, 1.0, steps)
    left = min(POLY_LR_CONSTANT_ENDING, 1.0) ** (1 / POLY_LR_POWER)
    held = kit.at_least(fall, floor)
    return kit.join_phases(
        (kit.WARMUP, steps, held if start == 1 else kit.Combine("*", fall, share)),
        (kit.DECAY, math.ceil(total * (1 - left)), held),
        (kit.FLOOR, None, kit.Const(floor)),
        peak=BASE_LR,
        floor=floor,
        horizon=kit.first_length(total),
    ).with_notes(steps > 0 and "The warm-up multiplies a decay that is already running.")
