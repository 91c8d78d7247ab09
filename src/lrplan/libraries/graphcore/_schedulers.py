"""`get_lr_scheduler` of Graphcore's TensorFlow 2 examples, at commit 3cc8f81."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Annotated, Any

from lrplan.libraries import kit

_WARMUP_KEYS = ("warmup_mode", "warmup_epochs")
_PER_SAMPLE = "initial_learning_rate is per sample: it is multiplied by the global batch size."


def _mapping(name: str, value: Any) -> Any:
    kit.require(
        isinstance(value, Mapping),
        f"{name}={kit.brief(value)} is not a mapping.",
        key=name,
        original=TypeError,
    )
    return kit.nested_data(name, value)


Keys = Annotated[Mapping[str, Any], _mapping]


def _const(epoch: int, batch: int, factor: float, *, initial_learning_rate: kit.Rate) -> kit.Curve:
    peak = initial_learning_rate * batch * factor
    return kit.hold_value(peak).with_notes(_PER_SAMPLE)


def _cosine(
    epoch: int,
    batch: int,
    factor: float,
    *,
    initial_learning_rate: kit.Rate,
    epochs_to_total_decay: kit.Rate,
) -> kit.Curve:
    steps = _decay_steps(int(epochs_to_total_decay * epoch))
    curve = kit.decay_curve(initial_learning_rate * batch * factor, 0.0, steps, kit.COSINE)
    return curve.replace(horizon=kit.first_length(steps)).with_notes(_PER_SAMPLE)


def _stepped(
    epoch: int,
    batch: int,
    factor: float,
    *,
    boundaries: Sequence[float],
    values: Sequence[kit.Rate],
    name: Any = None,
) -> kit.Curve:
    starts = [0, *sorted(max(0, int(boundary * epoch) + 1) for boundary in boundaries)]
    by_start = {start: value * factor for start, value in zip(starts, values, strict=True)}
    return kit.levels(list(by_start), list(by_start.values()), max(values) * factor).with_notes(
        "Unlike the other schedules, stepped is not multiplied by the batch size.",
        "The step that equals a boundary still has the old value."
        if boundaries
        else "Without boundaries the original fails at its first call. Here the rate is constant.",
    )


def _polynomial(
    epoch: int,
    batch: int,
    factor: float,
    *,
    initial_learning_rate: kit.Rate,
    epochs_to_total_decay: kit.Rate,
    end_learning_rate_ratio: kit.Rate,
    power: kit.Rate,
    cycle: bool = False,
    name: Any = None,
) -> kit.Curve:
    peak = initial_learning_rate * batch * factor
    steps = kit.as_written(epochs_to_total_decay) * epoch
    curve = kit.decay_curve(
        peak, peak * end_learning_rate_ratio, _decay_steps(steps), kit.Polynomial(power)
    )
    if cycle:
        node = kit.Repeat(curve.node, kit.Widening(steps))
        curve = kit.join_phases(
            (kit.DECAY, math.floor(steps) + 1, node), (kit.RESTARTS, None, node), peak=peak
        )
        curve = curve.with_notes("With cycle, each restart is lower than the one before.")
    return curve.replace(horizon=kit.first_length(float(steps))).with_notes(
        _PER_SAMPLE,
        end_learning_rate_ratio == 1
        and kit.no_decay_note("end_learning_rate_ratio", 1, verb="decays"),
    )


def _decay_steps(steps: int | Fraction) -> float:
    kit.require(steps > 0, "epochs_to_total_decay comes to 0 steps, which gives NaN. Raise it.")
    return float(steps)


def _checked(name: str, schedule_params: Keys, warmup_params: Keys | None) -> dict[str, Any]:
    """Check the options in the same order as the original, and return the base curve's."""
    parameters = kit.Parameters(f"schedule_params of {name}", BASE_CURVES[name], skip=3)
    for key in parameters.named:
        found = key in schedule_params or key in parameters.defaults
        kit.require(found, f"schedule_params of {name} needs the key {key!r}.", original=KeyError)
    known = {key: value for key, value in schedule_params.items() if key in parameters.named}
    options = parameters.bind((), known)
    kit.require(
        name != "stepped" or len(options["values"]) == len(options["boundaries"]) + 1,
        "stepped needs exactly one more entry in values than in boundaries.",
    )
    for key in schedule_params:
        if key not in known:
            cause = f"{parameters.name} has no key {kit.brief(key)}. "
            raise kit.RefusalError(
                cause, kit.suggest(key, parameters.named), original=TypeError, key=key
            )
    if warmup_params:
        for key in _WARMUP_KEYS:
            kit.require(
                key in warmup_params, f"warmup_params needs the key {key!r}.", original=KeyError
            )
        mode = warmup_params["warmup_mode"]
        message = f'warmup_mode={kit.brief(mode)} is unknown. Use "shift" or "mask".'
        kit.require(mode in ("shift", "mask"), message, key="warmup_mode", original=NameError)
    return options


def _with_warmup(base: kit.Curve, mode: str, steps: int) -> kit.Curve:
    """Rise by `(step + 1) / (steps + 1)`, before the base curve or on top of it."""
    share: kit.Node = kit.Ramp(1 / (max(steps, 0) + 1), 1.0, steps)
    rise = kit.Combine("*", kit.Const(base.value(0)) if mode == "shift" else base.node, share)
    if mode == "shift":
        base = base.after(steps).replace(
            horizon=base.horizon and kit.first_length(int(base.horizon.amount) + steps)
        )
    moves = len(base.phase_starts) > 1 and steps > 0
    return kit.warmup_over(base, steps, rise).with_notes(
        moves
        and mode == "shift"
        and "A shift warm-up delays the decay and every boundary by its length.",
        moves and mode == "mask" and "A mask warm-up multiplies a decay that is already running.",
    )


def _scheduler(
    name: str,
    span: kit.Span,
    *,
    schedule_params: Keys,
    global_batch_size: kit.Count,
    weight_updates_per_epoch: kit.Count | None = None,
    warmup_params: Keys | None = None,
    staircase: bool = False,
    factor: kit.Rate = 1.0,
) -> kit.Curve:
    """Build a base curve and add the warm-up. `staircase` holds the rate through each epoch."""
    options = _checked(name, schedule_params, warmup_params)
    epoch = weight_updates_per_epoch or span.steps_per_epoch(math.floor)
    curve = BASE_CURVES[name](epoch, global_batch_size, factor, **options)
    if warmup_params:
        steps = int(kit.real("warmup_epochs", warmup_params["warmup_epochs"]) * epoch)
        kit.require(
            steps >= -kit.MAX_STEP,
            "warmup_epochs is far below 0. Use 0 or more.",
            key="warmup_epochs",
        )
        curve = _with_warmup(curve, warmup_params["warmup_mode"], steps)
        for key in (key for key in warmup_params if key not in _WARMUP_KEYS):
            message = (
                f"warmup_params ignores the key {kit.brief(key)}. {kit.suggest(key, _WARMUP_KEYS)}"
            )
            curve = curve.with_notes(kit.mistake("misspelt", key, message))
    if staircase:
        curve = curve.replace(
            node=kit.Stair(curve.node, kit.Every(epoch)), stride=epoch
        ).with_notes("The staircase holds the rate through each epoch, the warm-up included.")
    return curve


BASE_CURVES: dict[str, Callable[..., kit.Curve]] = {
    "const": _const,
    "cosine": _cosine,
    "stepped": _stepped,
    "polynomial": _polynomial,
}
for _name in BASE_CURVES:
    kit.register(f"graphcore.{_name}")(partial(_scheduler, _name))
