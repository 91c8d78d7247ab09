"""OLMo's schedulers and configs. It counts a step before taking it, so update 0 is step 1."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Annotated, Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit


def _amount(name: str, value: object) -> int:
    number = kit.real(name, value)
    message = f"{name}={kit.format_number(number)} is out of range. Use 0 to 2**53."
    kit.require(0 <= number <= kit.MAX_STEP, message, key=name)
    return int(number)


Amount = Annotated[int, _amount]
Units = Annotated[str, kit.one_of("steps", "tokens")]


@dataclass(frozen=True)
class _Options:
    """The rates and times that the schedulers share."""

    span: kit.Span
    units: str
    peak: float
    floor: float
    t_warmup: int
    t_max: int | None

    @property
    def warm(self) -> Fraction:
        """The warm-up's exact length in steps."""
        return self._steps(self.t_warmup)

    @property
    def end(self) -> Fraction:
        """The step at which a decay ends. Without `t_max`, this needs the run's length."""
        span = self.span
        return Fraction(span.step(span.end)) if self.t_max is None else self._steps(self.t_max)

    def after_warmup(self, node: kit.Node) -> kit.Node:
        """Start a clock where the warm-up ends."""
        return kit.shift_node(node, self.warm - 1)

    def decay(self, fall: Callable[[float], kit.Node]) -> kit.Curve:
        """Follow `fall(length)` from the warm-up to the end, and stay at the floor."""
        length = self.end - self.warm
        stop = math.ceil(self.end) if length > 0 else 0
        return kit.join_phases(
            (kit.DECAY, stop, self.after_warmup(fall(float(length)))),
            (kit.FLOOR, None, kit.Const(self.floor)),
            peak=self.peak,
            floor=self.floor,
            horizon=kit.first_length(float(self.end)),
        )

    def _steps(self, amount: int) -> Fraction:
        if self.units == "steps" or not amount:
            return Fraction(amount)
        steps, unit = self.span.measure(kit.Duration(Fraction(amount), "tokens"))
        message = "OLMo has one batch size. Give a single batch_size."
        kit.require(unit == "steps", message)
        return steps


def _constant(options: _Options) -> kit.Curve:
    return kit.hold_value(options.peak)


def _linear(options: _Options) -> kit.Curve:
    return options.decay(lambda length: kit.Ramp(options.peak, options.floor, length, kit.LINEAR))


def _cosine(options: _Options) -> kit.Curve:
    return options.decay(lambda length: kit.Ramp(options.peak, options.floor, length, kit.COSINE))


def _envelope(options: _Options) -> kit.Curve:
    def fall(length: float) -> kit.Node:
        height = kit.Ramp(options.peak - options.floor, 0.0, length, kit.COSINE)
        damped = kit.Combine("*", kit.Ramp(1.0, 0.0, length), height)
        return kit.Combine("+", kit.Const(options.floor), damped)

    return options.decay(fall)


def _inverse_sqrt(options: _Options) -> kit.Curve:
    if not options.warm:
        return kit.join_phases(
            (kit.FLOOR, None, kit.Const(0.0)), peak=options.peak, floor=0.0
        ).with_notes("The inverse square root is scaled by t_warmup, so without a warm-up it is 0.")
    node = options.after_warmup(kit.InverseSqrt(options.peak, float(options.warm)))
    return kit.join_phases(
        (kit.DECAY, None, node), peak=options.peak, preview_steps=math.ceil(10 * options.warm)
    )


def _cosine_or_root(options: _Options) -> kit.Curve:
    cosine = _cosine(options)
    return cosine.replace(node=kit.Combine("max", cosine.node, _inverse_sqrt(options).node))


def _scheduler(
    main: Callable[[_Options], kit.Curve],
    warms: bool,
    span: kit.Span,
    *,
    lr: kit.Rate,
    t_warmup: Amount = 100,
    t_max: kit.Total[Amount] | None = None,
    alpha_f: kit.Rate = 0.1,
    warmup_min_lr: kit.Rate | None = None,
    units: Units = "steps",
) -> kit.Curve:
    """Rise from `warmup_min_lr`, by default a tenth of `lr`, then follow the main curve."""
    options = _Options(span, units, lr, lr * alpha_f, t_warmup if warms else 0, t_max)
    rest = main(options)
    start = lr * 0.1 if warmup_min_lr is None else warmup_min_lr
    message = (
        f"warmup_min_lr={kit.format_number(start)} is not below the rate of "
        f"{kit.format_number(lr)}. Lower it."
    )
    kit.require(options.warm <= 1 or start < lr, message, key="warmup_min_lr")
    steps = math.floor(options.warm)
    if steps == options.warm and rest.phase_starts[0][1] == kit.FLOOR:
        steps -= 1  # The peak itself is never reached.
    rise = kit.Ramp(start, lr, float(options.warm)).after(-1)
    return kit.warmup_over(rest, steps, rise).with_notes(
        main is not _constant and "OLMo counts from 1, so update 0 has the rate of step 1.",
        steps > 0 and warmup_min_lr is None and "The warm-up starts at 10% of the peak, not at 0.",
    )


for _name, _main in {
    "constant": _constant,
    "constant_with_warmup": _constant,
    "linear_with_warmup": _linear,
    "cosine_with_warmup": _cosine,
    "cosine_linear_envelope": _envelope,
    "inverse_sqrt_with_warmup": _inverse_sqrt,
    "max_scheduler": _cosine_or_root,
}.items():
    kit.register(f"olmo.{_name}")(partial(_scheduler, _main, _name != "constant"))


_DECAYS = ("cosine_with_warmup", "linear_with_warmup", "cosine_linear_envelope", "max_scheduler")
_NAMES = (*_DECAYS, "inverse_sqrt_with_warmup", "constant", "constant_with_warmup")
_OPTIONS = ("t_warmup", "t_max", "alpha_f", "warmup_min_lr", "units")
_OTHERS = ("name", "grad_clip_warmup_steps", "grad_clip_warmup_factor")


def _matches(tree: Mapping[str, Any]) -> bool:
    timed = "max_duration" in tree or kit.has_keys(tree, "scheduler", "t_warmup", "alpha_f")
    return timed and kit.has_keys(tree, "optimizer", "learning_rate")


def _read(config: Config) -> kit.Schedule:
    report_misspelt(config, ["scheduler", "max_duration"])
    name = kit.read_choice(config, "scheduler.name", _NAMES, "cosine_with_warmup")
    options = kit.read_section(config, _OPTIONS, "scheduler", _OTHERS)
    _review(config, name, options)
    duration = kit.read_or_default(config, "max_duration", 10_000, config.facts.length)
    in_tokens = options.get("units") == "tokens"
    if config.peek("max_duration") is None:
        run = kit.Run(duration, **(_batch(config) if in_tokens else {}))
    else:
        amount, unit = _duration(duration)
        batch = _batch(config) if in_tokens or unit == "T" else {}
        if unit == "T":
            if in_tokens and name in _DECAYS:  # The decay then ends inside the last step.
                options.setdefault("t_max", amount)
            amount = -(-amount // math.prod(batch.values()))
        run = kit.Run(f"{amount} epochs" if unit == "ep" else amount, **batch)
    for key in ("stop_at", "stop_after"):
        if kit.as_fraction(config.peek(key)):
            kit.stop_early(config, key, config.get(key), run.length)
    lr = kit.read_or_default(config, "optimizer.learning_rate", 1e-4)
    return kit.dialect(f"olmo.{name}", lr=lr, **options).over(run)


def _duration(value: Any) -> tuple[int, str]:
    """Split `max_duration`, whose `T` stands for tokens."""
    number, unit = re.findall(r"(.*?)\s*(T|ep|)$", str(value).strip()[:100])[0]
    if (amount := kit.as_fraction(number)) is None:
        raise kit.bad_value(
            "max_duration", value, "is not a length. Write steps, or one like 2e12T or 2ep."
        )
    return kit.count("max_duration", int(amount)), unit


def _batch(config: Config) -> dict[str, int]:
    size = config.facts.batch_size if isinstance(config.facts.batch_size, int) else None
    keys = {
        "batch_size": ("global_train_batch_size", 512, size),
        "seq_len": ("model.max_sequence_length", 1024, config.facts.seq_len),
    }
    return {
        fact: kit.count(key[0], kit.read_or_default(config, *key)) for fact, key in keys.items()
    }


def _review(config: Config, name: str, options: Mapping[str, Any]) -> None:
    if name == "constant" and kit.as_fraction(options.get("t_warmup")):
        message = 't_warmup has no effect with the name "constant". Use "constant_with_warmup".'
        config.report("warmup-ignored", "scheduler.t_warmup", message)
    if config.peek("load_path") and config.peek("reset_trainer_state") is not True:
        config.notes.append("If load_path is a checkpoint, the run joins this curve at its step.")


TRAINER = kit.Trainer(
    "olmo", _read, checked_against="OLMo 0.6.0", matches=_matches, refines=("hydra",)
)
