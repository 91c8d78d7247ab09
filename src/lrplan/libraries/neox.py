"""GPT-NeoX: its `AnnealingLR` under the names of `lr_decay_style`, and its configs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

Style = Callable[[float, float, Fraction, Fraction], list[kit.Piece]]
"""Builds the pieces after the warm-up, from the peak, the floor, and the ends of both phases."""


def _constant(lr: float, low: float, warm: Fraction, end: Fraction) -> list[kit.Piece]:
    return [(kit.STABLE, None, kit.Const(max(lr, low)))]


def _linear(lr: float, low: float, warm: Fraction, end: Fraction) -> list[kit.Piece]:
    line = kit.shift_node(kit.Ramp(lr, 0.0, float(end - warm)), warm)
    meets = end - (end - warm) * kit.as_written(low) / kit.as_written(lr)
    return [(kit.DECAY, math.ceil(meets), line), (kit.FLOOR, None, kit.Const(low))]


def _cosine(lr: float, low: float, warm: Fraction, end: Fraction) -> list[kit.Piece]:
    return [(None, None, kit.unclamped_cosine(lr, low, end - warm, warm))]


def _exponential(lr: float, low: float, warm: Fraction, end: Fraction) -> list[kit.Piece]:
    halving = kit.Geometric(lr, math.exp(-0.693), float(end - warm))
    return [(kit.DECAY, None, kit.at_least(kit.shift_node(halving, warm), low))]


def _annealing(
    style: Style,
    span: kit.Span,
    *,
    lr: kit.Rate,
    min_lr: kit.Rate = 0.0,
    warmup: kit.Rate = 0.01,
    lr_decay_iters: kit.Steps | None = None,
    lr_decay_fraction: kit.Rate | None = None,
    train_iters: kit.Total[kit.Count] | None = None,
    skip_zero: bool = False,
) -> kit.Curve:
    """Rise from 0 over the share `warmup` of the decay's length, then follow a style.

    With `skip_zero`, update 0 has the rate of update 1, as in GPT-NeoX since commit 19f294d.
    """
    end = lr_decay_iters
    if end is None:
        share = 1 if lr_decay_fraction is None else lr_decay_fraction
        end = math.floor((train_iters or span.step(span.end)) * share)
    end = max(end, 1)
    warm = kit.as_written(warmup) * end
    flat = style is _constant or min_lr >= lr or warm >= end
    rise: kit.Node = kit.Ramp(0.0, lr, float(warm))
    if skip_zero:
        rise = kit.at_least(rise, lr / max(float(warm), 1))
    floor = max(lr, min_lr) if flat else min_lr
    is_endless = style is _exponential and not flat and not min_lr
    curve = kit.join_phases(
        (kit.WARMUP, math.ceil(warm), rise),
        *(_constant if flat else style)(lr, min_lr, warm, Fraction(end)),
        peak=lr,
        floor=None if is_endless else floor,
        horizon=kit.first_length(train_iters, end),
    )
    stuck = "min_lr is not below lr, so the rate never decays. Lower it, or use the constant style."
    both = "lr_decay_fraction has no effect beside lr_decay_iters. Remove one of them."
    return curve.with_notes(
        style is not _constant and min_lr >= lr and kit.mistake("flat-decay", "min_lr", stuck),
        style is _constant and 0 < min_lr <= lr and "min_lr has no effect on the constant style.",
        warmup >= 1 and "warmup is a share of the decay's length, and not a number of steps.",
        None not in (lr_decay_iters, lr_decay_fraction)
        and kit.mistake("no-effect", "lr_decay_fraction", both),
        *(() if flat else _quirks(style, span, min_lr, end)),
    )


def _quirks(style: Style, span: kit.Span, min_lr: float, end: int) -> list[object]:
    return [
        style is _cosine
        and kit.runs_past(span, end)
        and f"The cosine is not held at min_lr: after step {end} it climbs again.",
        style is _linear and min_lr > 0 and "The line aims at 0, and min_lr cuts it off early.",
        style is _exponential and f"The exponential style only halves the rate by step {end}.",
    ]


for _style in (_constant, _linear, _cosine, _exponential):
    kit.register(f"neox.{_style.__name__[1:]}")(partial(_annealing, _style))


_STYLES = ("constant", "linear", "cosine", "exponential")
_OPTIONS = ("min_lr", "warmup", "lr_decay_iters", "lr_decay_fraction")
_SIGNS = ("train_iters", "train_epochs", "lr_decay_style", "lr_decay_iters")


def _matches(tree: Mapping[str, Any]) -> bool:
    keys = {key.replace("-", "_") for key in tree}
    deepspeed = kit.has_keys(tree, "optimizer", "params") or "pipe_parallel_size" in keys
    return deepspeed and not keys.isdisjoint(_SIGNS)


def _read(config: Config) -> kit.Schedule:
    def key(name: str) -> str:
        """Find the spelling in use. An override comes after the file's keys, and so wins."""
        return next((k for k in reversed([*config.tree]) if k.replace("-", "_") == name), name)

    if str(config.peek("optimizer.type")).lower() == "onebitadam":
        raise kit.UnreadableError(
            "With OneBitAdam, GPT-NeoX builds no schedule and leaves it to DeepSpeed's scheduler "
            "key. Read that with ",
            kit.Argument("format", "'deepspeed'"),
            ".",
        )
    known = (*_OPTIONS, *_SIGNS)
    unset = [name for name in known if key(name) not in config.tree]
    report_misspelt(config, unset, others=[key(name) for name in known])
    style = kit.read_choice(config, key("lr_decay_style"), _STYLES, "linear")
    options = {name: config.get(key(name), None) for name in _OPTIONS}
    options = {name: value for name, value in options.items() if value is not None}
    lr = config.get("optimizer.params.lr")
    schedule = kit.dialect(f"neox.{style}", lr=lr, skip_zero=True, **options)
    if config.peek(key("use_mup")) is True:
        config.notes.append("With use_mup, each layer's rate is divided by its width multiplier.")
    if kit.rate("min_lr", options.get("min_lr", 0)) > kit.rate("lr", lr):
        config.report("refused", key("min_lr"), "GPT-NeoX refuses a min_lr above lr. Lower it.")
    length: kit.RunLength = None
    if (steps := config.get(key("train_iters"), None)) is not None:
        length = kit.count(key("train_iters"), steps)
    elif (epochs := config.get(key("train_epochs"), None)) is not None:
        length = f"{kit.count(key('train_epochs'), epochs)} epochs"
    if stop := config.get(key("exit_interval"), None):
        kit.stop_early(config, key("exit_interval"), stop, length)
    return kit.with_length(schedule, length)


TRAINER = kit.Trainer(
    "gpt-neox",
    _read,
    checked_against="GPT-NeoX at ea7aefd",
    ignores=r"^(mmap.warmup|(override|use.checkpoint).lr.scheduler)$",
    matches=_matches,
    refines=("deepspeed",),
)
