"""Registers each of torch's classes, with `lr`, its fields and the options that all take."""

from __future__ import annotations

import inspect
import math
from dataclasses import MISSING, fields
from typing import Annotated, Any, get_type_hints

from lrplan.libraries import kit
from lrplan.libraries.torch._base import LRScheduler
from lrplan.libraries.torch._cyclic import CyclicLR, OneCycleLR
from lrplan.libraries.torch._nested import (
    CLASSES,
    TAKE_CODE,
    ChainedScheduler,
    construct,
    needs_code,
    require_fresh_start,
)
from lrplan.libraries.torch._nested_curve import nested_curve

_Interval = Annotated[str, kit.one_of("step", "epoch")]


def _verbose_note(verbose: object) -> str:
    """Note the option that older configs still carry."""
    return "" if verbose is None else "verbose does not change the rate. Recent torch refuses it."


@kit.register("torch.ReduceLROnPlateau")
def reduce_lr_on_plateau(
    span: kit.Span,
    *,
    lr: kit.Rate,
    mode: kit.Mode = "min",
    factor: kit.Rate = 0.1,
    patience: kit.Steps = 10,
    threshold: kit.Rate = 1e-4,
    threshold_mode: kit.ThresholdMode = "rel",
    cooldown: kit.Steps = 0,
    min_lr: kit.GroupRate = 0.0,
    eps: kit.Rate = 1e-8,
    verbose: Any = None,
    interval: _Interval = "step",
) -> kit.Curve:
    """Times `factor` whenever the metric stalls. The caller decides how often it is observed."""
    return kit.plateau_curve(
        lr,
        mode=mode,
        factor=factor,
        patience=patience,
        threshold=threshold,
        threshold_mode=threshold_mode,
        cooldown=cooldown,
        floor=min_lr,
        eps=eps,
    ).with_notes(_verbose_note(verbose))


_COMMON = {
    "last_epoch": (Annotated[int, require_fresh_start], -1),
    "verbose": (Any, None),
    "interval": (_Interval, "step"),
}


def _curve(
    built: LRScheduler | ChainedScheduler, lr: float, span: kit.Span, interval: str
) -> kit.Curve:
    run = kit.run_steps(span)
    if run and interval == "epoch":
        run = math.ceil(run / span.steps_per_epoch(math.ceil))
    if isinstance(built, LRScheduler):
        return built.curve(lr).with_notes(built.note_on_reaching((run or math.inf) - 1, lr))
    return nested_curve(*construct(built, lr), run)


def _register(name: str, kind: type[LRScheduler] | type[ChainedScheduler]) -> None:
    def build(
        span: kit.Span,
        *,
        lr: float | None,
        last_epoch: int,
        verbose: Any,
        interval: str,
        **more: Any,
    ) -> kit.Curve:
        curve = _curve(kind(**more), lr or 0.0, span, interval).with_notes(_verbose_note(verbose))
        return kit.in_epochs(curve, span, math.ceil) if interval == "epoch" else curve

    hints = get_type_hints(kind, include_extras=True)
    options: dict[str, tuple[Any, Any]] = {
        "lr": (kit.Rate | None, None) if kind in (CyclicLR, OneCycleLR) else (kit.Rate, MISSING),
        **{f.name: (hints[f.name], f.default) for f in fields(kind)},
        **_COMMON,
    }
    new = inspect.Parameter
    keywords = (
        new(option, new.KEYWORD_ONLY, default=new.empty if default is MISSING else default)
        for option, (_, default) in options.items()
    )
    vars(build)["__signature__"] = inspect.Signature([new("span", new.POSITIONAL_ONLY), *keywords])
    build.__annotations__ = {option: hint for option, (hint, _) in options.items()}
    build.__doc__ = kind.__doc__
    kit.register(f"torch.{name}")(build)


def _refuse(name: str) -> None:
    @kit.register(f"torch.{name}")
    def build(span: kit.Span, **options: object) -> kit.Curve:
        raise needs_code(name)


for _name, _kind in CLASSES.items():
    _register(_name, _kind)
for _name in TAKE_CODE:
    _refuse(_name)
