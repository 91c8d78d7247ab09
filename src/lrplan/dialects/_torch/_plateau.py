"""`ReduceLROnPlateau`: a constant rate, and a `Plateau` that decides as torch does."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

from lrplan.core._arguments import Rate, one_of
from lrplan.core._calls import register
from lrplan.core._curve import Curve, lay
from lrplan.core._flaws import flaw
from lrplan.core._nodes import Const
from lrplan.core._numbers import spell
from lrplan.core._plateau import Plateau
from lrplan.core._schedule import Schedule
from lrplan.core._span import Span
from lrplan.dialects._common import Steps, require
from lrplan.dialects._torch._shared import GroupRate

Mode = Annotated[str, one_of("min", "max")]
ThresholdMode = Annotated[str, one_of("rel", "abs")]
Interval = Annotated[str, one_of("step", "epoch")]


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


def until_stalled(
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
    message = f"{called[0]}={spell(factor)} would not lower the rate. Use one below 1."
    require(factor < 1, ValueError, message)
    plateau = partial(
        TorchPlateau, factor=factor, floor=floor, eps=eps, threshold_mode=threshold_mode, **settings
    )
    return lay(("stable", None, Const(lr)), peak=lr, plateau=plateau).noting(
        "This is the curve before any cut. Validation results decide the cuts, "
        f"and one of {spell(eps)} or less is skipped.",
        floor >= lr
        and flaw(
            "flat-decay",
            called[1],
            f"{called[1]}={spell(floor)} is not below lr={spell(lr)}, so the rate is never cut. "
            f"Lower {called[1]}.",
        ),
    )


def about_verbose(verbose: object) -> str:
    """Note the option that older configs still carry."""
    return "" if verbose is None else "verbose does not change the rate. Recent torch refuses it."


@register("torch.ReduceLROnPlateau")
def reduce_lr_on_plateau(
    span: Span,
    *,
    lr: Rate,
    mode: Mode = "min",
    factor: Rate = 0.1,
    patience: Steps = 10,
    threshold: Rate = 1e-4,
    threshold_mode: ThresholdMode = "rel",
    cooldown: Steps = 0,
    min_lr: GroupRate = 0.0,
    eps: Rate = 1e-8,
    verbose: Any = None,
    interval: Interval = "step",
) -> Curve:
    """Times `factor` whenever the metric stalls. The caller decides how often it is observed."""
    return until_stalled(
        lr,
        mode=mode,
        factor=factor,
        patience=patience,
        threshold=threshold,
        threshold_mode=threshold_mode,
        cooldown=cooldown,
        floor=min_lr,
        eps=eps,
    ).noting(about_verbose(verbose))
