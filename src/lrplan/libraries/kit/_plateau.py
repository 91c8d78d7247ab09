"""torch's `ReduceLROnPlateau`, which transformers, timm and fairseq all wrap."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

from lrplan.core import (
    STABLE,
    Const,
    Curve,
    Plateau,
    Schedule,
    format_number,
    join_phases,
    mistake,
    one_of,
)
from lrplan.libraries.kit._options import require

Mode = Annotated[str, one_of("min", "max")]
ThresholdMode = Annotated[str, one_of("rel", "abs")]


class TorchPlateau(Plateau):
    """Has an absolute threshold too, and skips a cut of `eps` or less."""

    def __init__(self, *, threshold_mode: str, eps: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.threshold_mode = threshold_mode
        self.eps = eps

    def _improves(self, metric: float, best: float) -> bool:
        if self.threshold_mode == "rel":
            return super()._improves(metric, best)
        if self.mode == "min":
            return metric < best - self.threshold
        return metric > best + self.threshold

    def _margin(self, best: float) -> float:
        return self.threshold  # So a negative metric "improves" by getting slightly worse.

    def _worth_cutting(self, schedule: Schedule, step: int) -> bool:
        rate = self.value(schedule, step)
        return rate - max(rate * self.factor, float(self.floor)) > self.eps


def plateau_curve(
    lr: float,
    *,
    factor: float,
    floor: float,
    called: tuple[str, str] = ("factor", "min_lr"),
    eps: float = 1e-8,
    threshold_mode: str = "rel",
    **settings: Any,
) -> Curve:
    """Hold `lr`, and leave the cuts to a plateau. `called` names the factor and the floor."""
    message = f"{called[0]}={format_number(factor)} would not lower the rate. Use one below 1."
    require(factor < 1, ValueError, message, key=called[0])
    plateau = partial(
        TorchPlateau, factor=factor, floor=floor, eps=eps, threshold_mode=threshold_mode, **settings
    )
    return join_phases((STABLE, None, Const(lr)), peak=lr, plateau=plateau).with_notes(
        "This is the curve before any cut. Validation results decide the cuts, "
        f"and one of {format_number(eps)} or less is skipped.",
        floor >= lr
        and mistake(
            "flat-decay",
            called[1],
            f"{called[1]}={format_number(floor)} is not below lr={format_number(lr)}, "
            "so the rate is never cut. "
            f"Lower {called[1]}.",
        ),
    )
