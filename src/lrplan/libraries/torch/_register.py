"""Registers each of torch's classes. Its options are `lr`, its fields, and those in `_COMMON`."""

from __future__ import annotations

import math
from dataclasses import MISSING, fields
from inspect import Parameter, Signature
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
    """Return a note on `verbose`, which older configs still set."""
    return "" if verbose is None else "verbose does not change the rate. Recent torch refuses it."


@kit.register("torch.ReduceLROnPlateau")
def reduce_lr_on_plateau(
    span: kit.Span,
    *,
    lr: kit.Rate,
    plateau: kit.PlateauOptions,
    verbose: Any = None,
    interval: _Interval = "step",
) -> kit.Curve:
    """Multiply the rate by `factor` when the metric stalls. `interval` has no effect here."""
    return plateau.curve(lr).with_notes(_verbose_note(verbose))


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
    # `kit.register` reads the options from the signature and the annotations.
    parameters = [Parameter("span", Parameter.POSITIONAL_ONLY)]
    for option, (_, default) in options.items():
        given = Parameter.empty if default is MISSING else default
        parameters.append(Parameter(option, Parameter.KEYWORD_ONLY, default=given))
    vars(build)["__signature__"] = Signature(parameters)
    build.__annotations__ = {option: hint for option, (hint, _) in options.items()}
    kit.register(f"torch.{name}")(build)


def _refuse(name: str) -> None:
    @kit.register(f"torch.{name}")
    def build(span: kit.Span, **options: object) -> kit.Curve:
        raise needs_code(name)


for _name, _kind in CLASSES.items():
    _register(_name, _kind)
for _name in TAKE_CODE:
    _refuse(_name)
