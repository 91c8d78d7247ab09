"""Composer's schedulers, under their names in LLM Foundry, and LLM Foundry's configs.

A config stands alone, or as the `parameters` of a MosaicML job.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

_UNITS = {"ba": "steps", "ep": "epochs", "sp": "samples", "tok": "tokens", "dur": "%"}
_TIME = re.compile(rf"(.{{1,60}}?)({'|'.join(_UNITS)})")


def _read_time(name: str, value: Any) -> kit.Duration:
    """Read a time such as `100ba`, `2ep` or `0.02dur`."""
    match = _TIME.fullmatch(value.strip()) if isinstance(value, str) else None
    amount = kit.as_fraction(match[1]) if match else None
    if not match or amount is None or not 0 <= amount <= kit.MAX_STEP:
        raise kit.bad_value(
            name,
            value,
            f"is not a time. Write a number and one of the units {', '.join(_UNITS)}, as in 100ba.",
        )
    if match[2] == "dur":
        return kit.Duration(amount * 100, "%")
    message = f"{name}={kit.brief(value)} is not whole. Round it, or give a share, as in 0.1dur."
    kit.require(amount.denominator == 1, message, key=name)
    return kit.Duration(amount, _UNITS[match[2]])


def _time(name: str, value: Any) -> str:
    amount, unit = _read_time(name, value)
    suffix = next(suffix for suffix, known in _UNITS.items() if known == unit)
    return kit.format_decimal(amount / 100 if unit == "%" else amount) + suffix


Time = Annotated[str, _time]


def _steps(span: kit.Span, time: str) -> Fraction:
    """Convert a time to steps. Composer truncates a share in the unit of the run, or in batches."""
    amount, unit = _read_time("time", time)
    if unit == "%" and amount:
        if span.length is None:
            raise kit.UnresolvedError("total_steps")
        share = float(amount / 100)
        length, unit = span.length
        if unit == "epochs":
            share *= span.steps_per_epoch(math.floor)
            unit = "steps"
        amount = Fraction(int(share * length))
    return _measured(span, kit.Duration(amount, unit)) if amount else amount


def _measured(span: kit.Span, length: kit.Duration) -> Fraction:
    if length.unit == "epochs":
        return length.amount * span.steps_per_epoch(math.floor)
    steps, unit = span.measure(length)
    message = "Composer has one batch size. Give a single batch_size."
    kit.require(unit == "steps", message)
    return steps


def _with_warmup(
    span: kit.Span, warm: Fraction, peak: float, *pieces: kit.Piece, floor: float
) -> kit.Curve:
    """Rise from 0, and run until `max_duration` is reached or passed."""
    return kit.join_phases(
        (kit.WARMUP, math.ceil(warm), kit.Ramp(0.0, peak, float(warm))),
        *pieces,
        peak=peak,
        floor=floor,
        length=span.length and kit.first_length(float(_measured(span, span.length))),
    )


def _decay(
    span: kit.Span, peak: float, floor: float, t_warmup: str, t_max: str, shape: kit.Shape
) -> kit.Curve:
    warm = _steps(span, t_warmup)
    end = _steps(span, t_max)
    if end <= warm:
        curve = _with_warmup(span, warm, peak, (kit.STABLE, None, kit.Const(peak)), floor=peak)
        return curve.with_notes("The warm-up lasts to t_max, so the rate never decays.")
    fall = kit.shift_node(kit.Ramp(peak, floor, float(end - warm), shape), warm)
    pieces: list[kit.Piece] = [
        (kit.DECAY, math.ceil(end), fall),
        (kit.FLOOR, None, kit.Const(floor)),
    ]
    curve = _with_warmup(span, warm, peak, *pieces, floor=floor)
    ends_early = curve.length is not None and math.ceil(end) < curve.length.amount
    message = "Composer refuses a t_max below max_duration. Raise it."
    return curve.replace(horizon=kit.first_length(float(end))).with_notes(
        ends_early and kit.mistake("refused", "t_max", message)
    )


@kit.register("composer.constant_with_warmup")
def constant(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_warmup: Time,
    alpha: kit.Rate = 1.0,
    t_max: kit.Total[Time] = "1dur",
    scale_warmup: bool = False,
) -> kit.Curve:
    """Rise to `alpha * lr`, and stay there."""
    peak = alpha * lr
    warm = _steps(span, t_warmup)
    return _with_warmup(span, warm, peak, (kit.STABLE, None, kit.Const(peak)), floor=peak)


@kit.register("composer.linear_decay_with_warmup")
def linear(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_warmup: Time,
    alpha_i: kit.Rate = 1.0,
    alpha_f: kit.Rate = 0.0,
    t_max: kit.Total[Time] = "1dur",
    scale_warmup: bool = False,
) -> kit.Curve:
    """Rise to `alpha_i * lr`, then fall in a line to `alpha_f * lr` at `t_max`."""
    return _decay(span, alpha_i * lr, alpha_f * lr, t_warmup, t_max, kit.LINEAR)


@kit.register("composer.cosine_with_warmup")
def cosine(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_warmup: Time,
    alpha_f: kit.Rate = 0.0,
    t_max: kit.Total[Time] = "1dur",
    scale_warmup: bool = False,
) -> kit.Curve:
    """Rise, then follow half a cosine to `alpha_f * lr` at `t_max`."""
    return _decay(span, lr, alpha_f * lr, t_warmup, t_max, kit.COSINE)


@kit.register("composer.inv_sqrt_with_warmup")
def inverse_sqrt(
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_warmup: Time,
    t_scale: Time,
    t_cooldown: Time,
    t_max: kit.Total[Time] = "1dur",
    alpha_f_decay: kit.Rate = 0.0,
    alpha_f_cooldown: kit.Rate = 0.0,
) -> kit.Curve:
    """Near `alpha_f_decay * lr` by an inverse square root, then cool down in a line."""
    message = (
        f"alpha_f_cooldown={kit.format_number(alpha_f_cooldown)} is above alpha_f_decay. Lower it."
    )
    kit.require(alpha_f_cooldown <= alpha_f_decay, message, key="alpha_f_cooldown")
    for name, time in {"t_warmup": t_warmup, "t_scale": t_scale, "t_cooldown": t_cooldown}.items():
        message = f"{name}={time} is a share of the run. Use the unit of max_duration."
        kit.require(not time.endswith("dur"), message, key=name)
    warm, scale, cool, end = (_steps(span, t) for t in (t_warmup, t_scale, t_cooldown, t_max))
    message = f"t_scale={t_scale} divides by zero. Use a time above 0."
    kit.require(scale, message, key="t_scale")
    low = alpha_f_decay * lr
    turn = max(warm, end - cool)
    root = kit.Combine("+", kit.Const(low), kit.InverseSqrt(lr - low, float(scale)))
    reached = low + (lr - low) * math.sqrt(scale / (scale + turn - warm))
    floor = alpha_f_cooldown * lr if cool else reached
    cooldown = kit.Ramp(reached, floor, float(cool))
    pieces: list[kit.Piece] = [
        (kit.DECAY, math.ceil(turn), kit.shift_node(root, warm)),
        (kit.COOLDOWN, math.ceil(turn + cool), kit.shift_node(cooldown, turn)),
        (kit.FLOOR, None, kit.Const(floor)),
    ]
    curve = _with_warmup(span, warm, lr, *pieces, floor=floor)
    return curve.replace(horizon=kit.first_length(float(end)))


_FACTS = {
    "batch_size": ("global_train_batch_size", ("sp", "tok")),
    "seq_len": ("max_seq_len", ("tok",)),
}
"""Each fact's key, and the units of time that need it."""


def _trains(tree: Any) -> bool:
    return (
        isinstance(tree, Mapping)
        and not kit.has_keys(tree, "optimizer", "learning_rate")
        and (
            kit.has_keys(tree, "scheduler", "t_warmup")
            or ("max_duration" in tree and kit.has_keys(tree, "scheduler", "name"))
        )
        and not kit.has_keys(tree, "scheduler", "_target_")
    )


def _matches(tree: Mapping[str, Any]) -> bool:
    return _trains(tree) or _trains(tree.get("parameters"))


def _read(config: Config) -> kit.Schedule:
    if _trains(config.file.get("parameters")) and not _trains(config.file):
        config.enter("parameters")
    report_misspelt(config, ["max_duration"])
    known = {name: kit.options_of(f"composer.{name}")[1:] for name in kit.schedulers_of("composer")}
    name = kit.read_choice(config, "scheduler.name", known)
    foreign = sorted(set().union(*known.values()) - set(known[name]))
    options = kit.read_section(config, known[name], "scheduler", ("name", *foreign))
    for key in kit.read_options(config, foreign, "scheduler"):
        config.report("no-effect", f"scheduler.{key}", f"{name} has no option {key}. Remove it.")
    limit = "train_subset_num_batches"
    kit.limit_epoch(config, limit, kit.whole(limit, config.get(limit, -1)))
    length = config.get("max_duration", None)
    times = [time.strip() for time in (length, *options.values()) if isinstance(time, str)]
    _report_mixed_units(config, options.get("t_warmup"), options.get("t_max", "dur"), length)
    facts = {
        fact: kit.count(key, value)
        for fact, (key, units) in _FACTS.items()
        if any(time.endswith(units) for time in times) and (value := config.get(key, None))
    }
    if "seq_len" in facts:
        config.notes.append("Tokens are counted as if every sample were max_seq_len long.")
    schedule = kit.dialect(f"composer.{name}", lr=config.get("optimizer.lr"), **options)
    return schedule.over(kit.Run(None if length is None else _length(length), **facts))


def _report_mixed_units(config: Config, *times: Any) -> None:
    """Composer takes a warm-up as a share, in the decay's unit, or in batches beside epochs."""
    warmup, end, length = (re.sub(r"^.*[\d.]", "", str(time)[:100].strip()) for time in times)
    units = {warmup, length if end == "dur" else end}
    if len(units) > 1 and units <= {*_UNITS} - {"dur"} and units != {"ba", "ep"}:
        message = "Composer refuses a t_warmup in another unit than the run's. Use the same one."
        config.report("refused", "scheduler.t_warmup", message)


def _length(value: Any) -> int | str:
    if kit.as_fraction(value) is not None:
        return f"{kit.count('max_duration', value)} epochs"
    time = _read_time("max_duration", value)
    if time.unit == "%" or not time.amount:
        raise kit.bad_value("max_duration", value, "is no length. Write one like 1000ba.")
    return time.written


TRAINER = kit.Trainer(
    "llm-foundry",
    _read,
    checked_against="LLM Foundry 0.22.0 with Composer 0.32.1",
    ignores=r"^callbacks\.scheduled_gc\.|^optimizer\.lr_penalty$",
    refuses={"callbacks.global_lr_scaling.lr_scale": "scales the rate when the job starts"},
    matches=_matches,
    refines=("hydra",),
)
