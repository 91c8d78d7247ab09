"""torch's `ReduceLROnPlateau`, which transformers, timm and fairseq all wrap."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

from lrplan.core import (
    STABLE,
    Const,
    Curve,
    Plateau,
    Rate,
    Schedule,
    SharedOptions,
    format_number,
    join_phases,
    mistake,
    one_of,
)
from lrplan.libraries.kit._options import GroupRate, Steps, require

Mode = Annotated[str, one_of("min", "max")]
ThresholdMode = Annotated[str, one_of("rel", "abs")]


class TorchPlateau(Plateau):
    """A plateau that also supports an absolute threshold, and skips cuts of `eps` or less."""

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
        # As in torch, a negative metric that gets slightly worse counts as an improvement.
        return self.threshold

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
    """Return a constant curve at `lr`, with a plateau that cuts it when a metric stalls.

    `called` holds the library's own names for `factor` and `floor`, which the messages use.
    """
    message = f"{called[0]}={format_number(factor)} would not lower the rate. Use one below 1."
    require(factor < 1, message, key=called[0])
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


@dataclass(frozen=True, kw_only=True)
class PlateauOptions(SharedOptions):
    """The options of torch's `ReduceLROnPlateau`, under torch's names."""

    mode: Mode = "min"
    factor: Rate = 0.1
    patience: Steps = 10
    threshold: Rate = 1e-4
    threshold_mode: ThresholdMode = "rel"
    cooldown: Steps = 0
    min_lr: GroupRate = 0.0
    eps: Rate = 1e-8

    def curve(self, lr: float) -> Curve:
        """Return the curve for an optimizer whose rate is `lr`."""
        settings = asdict(self)
        return plateau_curve(lr, floor=settings.pop("min_lr"), **settings)
