"""What DeepSpeed's schedulers have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from lrplan.libraries import kit


def _per_group(name: str, value: Any) -> float | Sequence[float]:
    rates = kit.rate_list(name, value)
    kit.require(rates, f"{name} is empty. Give a rate, or one for each parameter group.", key=name)
    return rates if len(set(rates)) > 1 else float(rates[0])


def _iteration(name: str, value: Any) -> int:
    return kit.count(name, value, least=-1)


PerGroup = Annotated[float | Sequence[float], _per_group]
"""A rate, or a list with one for each parameter group."""

Iteration = Annotated[int, _iteration]


def first_group(rates: PerGroup) -> float:
    """Return the rate of the first parameter group."""
    return rates[0] if isinstance(rates, Sequence) else rates


def from_iteration(
    curve: kit.Curve, iteration: int, lr: float | None, *rates: PerGroup | None
) -> kit.Curve:
    """Start after `last_batch_iteration`, and note whether any of `rates` differ by group."""
    curve = curve.with_notes(
        any(isinstance(given, Sequence) for given in rates)
        and "The rates differ by parameter group. This is the curve of the first."
    )
    if iteration == -1:
        return curve
    rest = kit.join_phases((None, None, curve.after(-iteration - 1)), peak=curve.peak)
    opening = kit.Const(rest.value(0) if lr is None else lr)
    resumed = kit.join_phases(
        (rest.phase_starts[0][1], 1, opening),
        (None, None, rest),
        peak=curve.peak,
        floor=curve.floor,
        horizon=curve.horizon and kit.first_length(int(curve.horizon.amount) - iteration - 1),
        preview_steps=curve.preview_steps,
    )
    return resumed.derived_from(curve).with_notes(
        f"last_batch_iteration skips the first {iteration + 1} steps of the curve, and update 0 "
        "uses the rate that the optimizer holds."
    )
