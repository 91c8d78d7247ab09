"""Converting a schedule to the classes of `torch.optim.lr_scheduler`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each class after the warm-up, then the cycles, then a class for each segment."""
    rise = _part(kit.Ramp(curve.start, curve.peak, curve.warmup), curve.peak)
    if curve.warmup:
        yield kit.propose("LinearLR", lr=curve.peak, **rise["params"])
    drops = [step - curve.warmup for step in curve.milestones]
    mains = [kit.nested_scheduler("ConstantLR", factor=1.0)]
    if len(drops) > 3:
        mains.append(kit.nested_scheduler("StepLR", step_size=curve.every, gamma=curve.step_factor))
    mains += [
        kit.nested_scheduler("MultiStepLR", milestones=drops, gamma=curve.factor),
        kit.nested_scheduler("ExponentialLR", gamma=curve.gamma),
        kit.nested_scheduler("CosineAnnealingLR", T_max=curve.decay_steps, eta_min=curve.floor),
        kit.nested_scheduler(
            "CosineAnnealingWarmRestarts",
            T_0=curve.cycles.first,
            T_mult=max(round(curve.cycles.growth), 1),
            eta_min=curve.cycles.low,
        ),
    ]
    for main in mains:
        yield _sequence(curve.peak, {0: rise, curve.warmup: main})
    if curve.warmup and curve.start:
        for strategy in ("cos", "linear"):
            yield kit.propose(  # Its phases end a step before their nominal lengths.
                "OneCycleLR",
                max_lr=curve.peak,
                total_steps=curve.total + 1,
                pct_start=(curve.warmup + 1) / (curve.total + 1),
                anneal_strategy=strategy,
                div_factor=kit.ratio(curve.peak, curve.start),
                final_div_factor=kit.ratio(curve.start, curve.floor or kit.TINY * curve.peak),
            )
    top, trough = curve.cycles.top, curve.cycles.trough
    for mode in ("triangular", "triangular2") if top < trough else ():
        sizes = {"step_size_up": top, "step_size_down": trough - top}
        yield kit.propose(
            "CyclicLR", base_lr=curve.value(0), max_lr=curve.value(top), mode=mode, **sizes
        )
    base = max(max(ramp.start, ramp.end) for _, ramp in curve.segments)
    yield _sequence(base, {start: _part(ramp, base) for start, ramp in curve.segments})


def _part(ramp: kit.Ramp, base: float) -> dict[str, Any]:
    """Return the scheduler for one ramp. It is a line unless the ramp starts at the base rate."""
    steps = int(ramp.length)
    first = kit.ratio(ramp.start, base)
    last = kit.ratio(ramp.end, base)
    if first == last:
        return kit.nested_scheduler("ConstantLR", factor=first, total_iters=steps)
    if first == 1 and ramp.shape == kit.COSINE:
        return kit.nested_scheduler("CosineAnnealingLR", T_max=steps, eta_min=ramp.end)
    if first == 1 and ramp.shape == kit.EXPONENTIAL:
        return kit.nested_scheduler("ExponentialLR", gamma=last ** (1 / steps))
    if first == 1 and not last and isinstance(ramp.shape, kit.Polynomial):
        return kit.nested_scheduler("PolynomialLR", total_iters=steps, power=ramp.shape.power)
    return kit.nested_scheduler(
        "LinearLR", start_factor=max(first, kit.TINY), end_factor=last, total_iters=steps
    )


def _sequence(base: float, parts: dict[int, dict[str, Any]]) -> kit.Proposal:
    if len(parts) == 1:
        return kit.propose(parts[0]["name"], lr=base, **parts[0]["params"])
    return kit.propose(
        "SequentialLR", lr=base, schedulers=[*parts.values()], milestones=[*parts][1:]
    )


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    return (
        "from torch.optim import lr_scheduler\n\n"
        f"{kit.set_rate_code(params.get('lr'))}scheduler = {_call(name, params)}\n"
    )


def _call(name: str, params: dict[str, Any]) -> kit.Code:
    options = {key: value for key, value in params.items() if key not in ("lr", "interval")}
    if "schedulers" in options:
        options["schedulers"] = [_call(c["name"], c["params"]) for c in options["schedulers"]]
    if name in ("OneCycleLR", "CyclicLR"):
        options.setdefault("cycle_momentum", False)
    if name == "ChainedScheduler":
        return kit.python_call(f"lr_scheduler.{name}", **options)
    return kit.python_call(f"lr_scheduler.{name}", kit.Code("optimizer"), **options)


def _lambda_lr(peak: float | None) -> kit.FunctionCall:
    """Write a `LambdaLR` around `schedule(step)`, which is divided by the peak if there is one."""
    factor = f"lambda step: schedule(step) / {kit.python_literal(peak)}" if peak else "schedule"
    return kit.FunctionCall(
        "LambdaLR",
        imports="from torch.optim import lr_scheduler",
        code=f"{kit.set_rate_code(peak)}scheduler = lr_scheduler.LambdaLR(optimizer, {factor})\n",
    )


TARGET = kit.Target(
    _proposals, _code, rates=("lr", "max_lr", "base_lr", "eta_min"), from_function=_lambda_lr
)
