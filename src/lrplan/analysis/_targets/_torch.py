"""`torch.optim.lr_scheduler`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrplan.analysis._outline import Outline, ratio
from lrplan.analysis._targets import TINY, Code, Proposal, call, child, offer, setting_rate
from lrplan.core._nodes import Ramp
from lrplan.core._shapes import COSINE, EXPONENTIAL, Polynomial


def proposals(o: Outline) -> Iterator[Proposal]:
    """A scheduler alone, or after a warm-up; then cycles; then one scheduler for each segment."""
    rise = _part(Ramp(o.start, o.peak, o.warmup), o.peak)
    if o.warmup:
        yield offer("LinearLR", lr=o.peak, **rise["params"])
    drops = [step - o.warmup for step in o.milestones]
    for main in (
        child("ConstantLR", factor=1.0),
        child("StepLR", step_size=o.every, gamma=o.factor) if len(drops) > 3 else None,
        child("MultiStepLR", milestones=drops, gamma=o.factor),
        child("ExponentialLR", gamma=o.gamma),
        child("CosineAnnealingLR", T_max=o.length, eta_min=o.floor),
        child(
            "CosineAnnealingWarmRestarts",
            T_0=o.cycles.first,
            T_mult=max(round(o.cycles.growth), 1),
            eta_min=o.cycles.low,
        ),
    ):
        if main:
            yield _sequence(o.peak, {0: rise, o.warmup: main})
    if o.warmup and o.start:
        for strategy in ("cos", "linear"):
            yield offer(  # Its phases end a step before their nominal lengths.
                "OneCycleLR",
                max_lr=o.peak,
                total_steps=o.total + 1,
                pct_start=(o.warmup + 1) / (o.total + 1),
                anneal_strategy=strategy,
                div_factor=ratio(o.peak, o.start),
                final_div_factor=ratio(o.start, o.floor or TINY * o.peak),
            )
    top, trough = o.cycles.top, o.cycles.trough
    for mode in ("triangular", "triangular2") if top < trough else ():
        sizes = {"step_size_up": top, "step_size_down": trough - top}
        yield offer("CyclicLR", base_lr=o.value(0), max_lr=o.value(top), mode=mode, **sizes)
    base = max(max(ramp.start, ramp.end) for _, ramp in o.segments)
    yield _sequence(base, {start: _part(ramp, base) for start, ramp in o.segments})


def _part(ramp: Ramp, base: float) -> dict[str, Any]:
    """Only a line can start from anything but the base rate."""
    steps, first, last = int(ramp.length), ratio(ramp.start, base), ratio(ramp.end, base)
    if first == last:
        return child("ConstantLR", factor=first, total_iters=steps)
    if first == 1 and ramp.shape == COSINE:
        return child("CosineAnnealingLR", T_max=steps, eta_min=ramp.end)
    if first == 1 and ramp.shape == EXPONENTIAL:
        return child("ExponentialLR", gamma=last ** (1 / steps))
    if first == 1 and not last and isinstance(ramp.shape, Polynomial):
        return child("PolynomialLR", total_iters=steps, power=ramp.shape.power)
    return child("LinearLR", start_factor=max(first, TINY), end_factor=last, total_iters=steps)


def _sequence(base: float, parts: dict[int, dict[str, Any]]) -> Proposal:
    if len(parts) == 1:
        return offer(parts[0]["name"], lr=base, **parts[0]["params"])
    return offer("SequentialLR", lr=base, schedulers=[*parts.values()], milestones=[*parts][1:])


def code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    return (
        "from torch.optim import lr_scheduler\n\n"
        f"{setting_rate(params.get('lr'))}scheduler = {_call(name, params)}\n"
    )


def _call(name: str, params: dict[str, Any]) -> Code:
    options = {key: value for key, value in params.items() if key not in ("lr", "interval")}
    if "schedulers" in options:
        options["schedulers"] = [_call(c["name"], c["params"]) for c in options["schedulers"]]
    if name in ("OneCycleLR", "CyclicLR"):
        options.setdefault("cycle_momentum", False)
    if name == "ChainedScheduler":
        return call(f"lr_scheduler.{name}", **options)
    return call(f"lr_scheduler.{name}", Code("optimizer"), **options)
