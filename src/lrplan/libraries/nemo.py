"""NeMo: the schedulers that `optim.sched` names, and its Hydra configs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lrplan.configs import Config, compose
from lrplan.libraries import kit

_TORCH_INTERVALS = {"ExponentialLR": "epoch", "StepLR": "step"}
_NO_EFFECT = ("name", "last_epoch", "monitor", "reduce_on_plateau", "cycle")
"""Keys of `sched` that leave the curve as it is. A second `cycle` would begin after the run."""


@dataclass(frozen=True, kw_only=True)
class _WarmupOptions(kit.SharedOptions):
    """The options that all of the schedulers have."""

    span: kit.Span
    lr: kit.Rate
    warmup_steps: kit.Steps | None = None
    warmup_ratio: kit.Rate | None = None
    min_lr: kit.Rate = 0.0
    max_steps: kit.Total[kit.Count] | None = None

    @property
    def total(self) -> int:
        return self.max_steps or self.span.step(self.span.end)

    def length(self, steps: int | None, ratio: float | None) -> int:
        """Return the steps of a length that is given either in steps or as a share of the run."""
        message = "A length is given both in steps and as a ratio. Set one of them to null."
        kit.require(steps is None or ratio is None, message, key="warmup_ratio")
        return int(ratio * self.total) if ratio else steps or 0

    @property
    def steps(self) -> int:
        return self.length(self.warmup_steps, self.warmup_ratio)

    @property
    def rise(self) -> kit.Node:
        return kit.Ramp(0.0, self.lr, self.steps + 1).after(-1)

    def until_the_end(self, fall: kit.Node) -> list[kit.Piece]:
        """Follow an endless decay up to `max_steps`, after which the rate is `min_lr`."""
        return [
            (kit.DECAY, self.max_steps and self.max_steps + 1, fall),
            (kit.FLOOR, None, kit.Const(self.min_lr)),
        ]

    def falling(self, shape: kit.Shape, hold: int = 0, end: int = 0) -> kit.Curve:
        """Fall to `min_lr`, from `hold` steps after the warm-up to `end` steps before the total."""
        start = self.steps + hold
        rise = kit.Ramp(0.0, self.lr, self.steps) if end else self.rise
        curve = kit.trapezoid(
            self.lr, rise, self.steps, start, self.total - end - start, self.min_lr, shape
        )
        return curve.replace(horizon=kit.first_length(self.max_steps))


@kit.register("nemo.CosineAnnealing")
def cosine(
    span: kit.Span,
    *,
    args: _WarmupOptions,
    constant_steps: kit.Steps | None = None,
    constant_ratio: kit.Rate | None = None,
) -> kit.Curve:
    """Half a cosine to `min_lr`, which holds for the last `constant_steps`."""
    kit.require(args.min_lr <= args.lr, "min_lr is above lr. Lower it.", key="min_lr")
    return args.falling(kit.COSINE, end=args.length(constant_steps, constant_ratio))


@kit.register("nemo.WarmupAnnealing")
def linear(span: kit.Span, *, args: _WarmupOptions) -> kit.Curve:
    """A line to `min_lr`."""
    return args.falling(kit.LINEAR)


@kit.register("nemo.PolynomialDecayAnnealing")
def polynomial(span: kit.Span, *, args: _WarmupOptions, power: kit.Rate = 1.0) -> kit.Curve:
    """The share of the run that is left, to a power."""
    return args.falling(kit.Polynomial(power))


@kit.register("nemo.PolynomialHoldDecayAnnealing")
def polynomial_after_hold(
    span: kit.Span,
    *,
    args: _WarmupOptions,
    power: kit.Rate = 1.0,
    hold_steps: kit.Steps | None = None,
    hold_ratio: kit.Rate | None = None,
) -> kit.Curve:
    """Hold the peak, and then fall as the share of the run that is left, to a power."""
    if (hold_steps, hold_ratio) == (None, None) and args.steps:
        raise kit.UnreadableError(
            "Without a hold, this decay starts under the warm-up, which is not drawn. "
            "For a decay that starts after the warm-up, set hold_steps to 0."
        )
    return args.falling(kit.Polynomial(power), hold=args.length(hold_steps, hold_ratio))


@kit.register("nemo.NoamHoldAnnealing")
def noam_after_hold(
    span: kit.Span,
    *,
    args: _WarmupOptions,
    decay_rate: kit.Rate = 0.5,
    hold_steps: kit.Steps | None = None,
    hold_ratio: kit.Rate | None = None,
) -> kit.Curve:
    """Hold the peak, and then fall as `(warmup_steps / (step - hold_steps)) ** decay_rate`."""
    kit.require(args.steps, "This scheduler needs a warm-up. Set warmup_steps.")
    hold = args.length(hold_steps, hold_ratio)
    formula = f"{args.lr} * ({args.steps} / (step - {hold})) ** {decay_rate}"
    fall = kit.at_least(kit.Expression(formula), args.min_lr)
    pieces = (
        (kit.WARMUP, args.steps, args.rise),
        (kit.STABLE, args.steps + hold, kit.Const(args.lr)),
    )
    return kit.join_phases(*pieces, *args.until_the_end(fall), peak=args.lr)


@kit.register("nemo.InverseSquareRootAnnealing")
def inverse_sqrt(span: kit.Span, *, args: _WarmupOptions) -> kit.Curve:
    """`lr * sqrt((warmup_steps + 1) / (step + 1))`."""
    fall = kit.InverseSqrt(args.lr, args.steps + 1).after(args.steps)
    return kit.join_phases(
        (kit.WARMUP, args.steps, args.rise), *args.until_the_end(fall), peak=args.lr
    )


@kit.register("nemo.NoamAnnealing")
def noam(span: kit.Span, *, args: _WarmupOptions, d_model: kit.Count) -> kit.Curve:
    """A line up to `lr / sqrt(d_model * warmup_steps)`, and then an inverse square root."""
    steps = max(args.steps, 1)
    peak = args.lr / math.sqrt(d_model * steps)
    fall = kit.at_least(kit.InverseSqrt(peak, steps).after(steps), args.min_lr)
    rise = kit.at_least(kit.Ramp(0.0, peak, steps), peak / steps)
    pieces = (
        (kit.WARMUP, args.steps, rise),
        (kit.STABLE, args.steps + 1, kit.Const(peak)),
        (kit.DECAY, None, fall),
    )
    floor = args.min_lr if args.min_lr > peak else None
    return kit.join_phases(*pieces, peak=peak, floor=floor).with_notes(
        "lr is a factor, and not the peak."
    )


def _place(tree: Mapping[str, Any]) -> str | None:
    """Find the optimizer's section, which has the scheduler's inside it."""
    for at, section in kit.sections(tree):
        if at.endswith("optim.") and kit.has_keys(section, "sched", "name"):
            return at
    return None


def _read(config: Config) -> kit.Schedule:
    compose(config)
    at = _place(config.tree) or "model.optim."
    name = str(config.get(at + "sched.name"))
    lr = kit.rate("lr", config.get(at + "lr"))
    options = {k: v for k, v in config.section(at + "sched").items() if k not in _NO_EFFECT}
    if "args" in options:
        cause = "The options under sched.args are not read. Move them up."
        raise kit.UnreadableError(cause, key="args")
    _limit_epoch(config)
    steps = kit.whole("max_steps", config.get("trainer.max_steps", -1))
    length = _length(config, steps)
    if name in _TORCH_INTERVALS:
        return kit.with_length(_from_torch(name, lr, options), length)
    if name not in kit.schedulers_of("nemo"):
        raise kit.ask_to_trace(f"NeMo's scheduler {kit.brief(name)} is not drawn.", "sched.name")
    own_steps = kit.real("max_steps", options.get("max_steps", 1))
    if steps > 0 and options.pop("max_steps", None) is not None and own_steps != steps:
        config.notes.append("trainer.max_steps replaces the scheduler's own max_steps.")
    elif steps <= 0 and own_steps < 0:
        message = "With max_steps=-1, NeMo builds no scheduler. Set it to null."
        config.report("no-effect", at + "sched.max_steps", message)
        return kit.with_length(kit.constant(lr), length)
    if name == "NoamAnnealing" and kit.rate("min_lr", options.get("min_lr", 0)) > lr:
        config.report("refused", at + "sched.min_lr", "NeMo refuses a min_lr above lr. Lower it.")
    return kit.with_length(kit.dialect(f"nemo.{name}", lr=lr, **options), length)


def _from_torch(name: str, lr: float, options: dict[str, Any]) -> kit.Schedule:
    options.pop("max_steps", None)
    if own_keys := options.keys() - kit.options_of(f"torch.{name}"):
        cause = f"Only a model's own code reads sched.{min(own_keys)}."
        raise kit.ask_to_trace(cause, key="sched.name")
    return kit.dialect(f"torch.{name}", lr=lr, interval=_TORCH_INTERVALS[name], **options)


def _length(config: Config, max_steps: int) -> kit.RunLength:
    """Read the schedule's length. `max_steps` sets it even if `max_epochs` ends the run first."""
    has_epochs = kit.whole("max_epochs", config.get("trainer.max_epochs", -1)) != -1
    epochs = kit.read_epochs(config, "trainer.max_epochs") if has_epochs else None
    if max_steps <= 0:
        return epochs
    if epochs:
        kit.stop_early(config, "trainer.max_epochs", epochs, max_steps)
    return max_steps


def _limit_epoch(config: Config) -> None:
    """Shorten the epoch to `limit_train_batches`, which is a number of batches or a share."""
    key = "trainer.limit_train_batches"
    updates = config.facts.steps_per_epoch
    if not updates or (limit := config.get(key, None)) is None:
        return
    batches_key = "trainer.accumulate_grad_batches"
    batches_per_update = kit.count(batches_key, config.get(batches_key, 1))
    amount = kit.positive(key, limit)
    is_share = amount <= 1 and not isinstance(limit, int)
    batches = int(updates * batches_per_update * amount) if is_share else amount
    kit.limit_epoch(config, key, math.ceil(batches / batches_per_update))


TRAINER = kit.Trainer(
    "nemo",
    _read,
    checked_against="NeMo 3.0.0",
    refuses=dict.fromkeys(("trainer.overfit_batches", "trainer.fast_dev_run"), "shortens the run"),
    epoch=math.ceil,
    matches=lambda tree: bool(_place(tree)),
    refines=("transformers",),
)
