"""The flags of Megatron-LM, and those in tokens that Megatron-DeepSpeed adds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from lrplan.configs import Config, NotSetError, Tree, option_name, report_misspelt
from lrplan.libraries import kit
from lrplan.libraries.megatron._batches import Batches

_UNITS = ("tokens", "iters", "samples")
_LENGTHS = [
    f"{name}_{unit}"
    for name in ("train", "lr_decay", "lr_warmup", "lr_wsd_decay")
    for unit in _UNITS
]
_OPTIONS = (
    *_LENGTHS,
    "lr_decay_style",
    "lr_wsd_decay_style",
    "lr_warmup_fraction",
    "lr_warmup_init",
    "min_lr",
    "rampup_batch_size",
    "step_batch_size_schedule",
    "step_lr_rescale_schedule",
)
_SIZES = "step_batch_size_schedule"
_FACTORS = "step_lr_rescale_schedule"
_EXCLUDES = {
    "train_iters": ("train_samples", "lr_decay_samples", "lr_warmup_samples", "rampup_batch_size"),
    "train_samples": ("lr_decay_iters", "lr_warmup_iters", "max_steps"),
    "lr_warmup_fraction": ("lr_warmup_iters", "lr_warmup_samples"),
}
"""What Megatron's `validate_args` does not allow beside each flag."""


def _matches(keys: Mapping[str, Any]) -> bool:
    """Detect Megatron's flags by those that only it has."""
    marks = ("train_iters", "train_samples", "lr_decay_style", "lr_warmup_fraction")
    return "lr" in keys and any(key in keys for key in marks)


def _flags_in(tree: Mapping[str, Any]) -> Tree | None:
    """Find flags that a YAML file keeps as keys, as Megatron's functional tests do."""
    for section in (tree, *tree.values()):
        if isinstance(section, Tree) and "--lr" in section:
            flags = Tree()
            for key, value in section.items():
                flags.put(option_name(key), value, section.lines.get(key))
            return flags if _matches(flags) else None
    return None


def _refuse_clashes(config: Config) -> set[str]:
    """Report and return the keys that Megatron refuses beside another. The curve omits them."""
    refused: set[str] = set()
    for key, excluded in _EXCLUDES.items():
        if key in refused or config.get(key, None) is None:
            continue
        for other in excluded:
            value = config.get(other, None)
            is_unset = value is None or ("warmup" in other and kit.as_fraction(value) == 0)
            if is_unset or other in refused:
                continue
            twin = f"{other.rpartition('_')[0]}_{key.rpartition('_')[2]}"
            fix = f"Use {twin}." if twin in _LENGTHS and twin != key else "Remove one."
            message = f"Megatron refuses to start with {other} beside {key}. {fix}"
            config.report("refused", other, message)
            refused.add(other)
    if config.peek(_SIZES) is not None and config.peek("global_batch_size") is not None:
        message = (
            "Megatron refuses --step-batch-size-schedule beside --global-batch-size. Remove one."
        )
        config.report("refused", _SIZES, message)
        refused.add(_SIZES)
    return refused


class _CountingUnit:
    """The unit of the scheduler's count: updates if every length is in those, or else samples.

    Attributes:
        given: The keys of the lengths that the config sets.
        sizes: The stages of a batch size that grows, if it does.
        increment: What one update adds to the count.
    """

    def __init__(self, config: Config, refused: set[str]) -> None:
        self._config = config
        self._refused = refused
        self.given = [k for k in _LENGTHS if config.peek(k) is not None and k not in refused]
        self.increment = 1
        self.sizes = _batch_sizes(config, refused)
        if self.sizes:
            self.increment = self.sizes[-1][1]
        elif any(not key.endswith("iters") for key in self.given) or config.peek(_FACTORS):
            known = config.facts.batch_size if isinstance(config.facts.batch_size, int) else None
            size = config.get("global_batch_size", known)
            if size is None and refused:
                config.notes.append("global_batch_size is not set, so a step is one sample here.")
            else:
                self.increment = kit.count(
                    "global_batch_size", size or config.get("global_batch_size")
                )

    def length(self, name: str, units: tuple[str, ...] = _UNITS) -> int | None:
        """Read a length in the first unit that it is given in."""
        for key in (f"{name}_{unit}" for unit in units):
            if key in self._refused or (value := self._config.get(key, None)) is None:
                continue
            amount = kit.count(key, value, least=0)
            if key.endswith("tokens"):
                seq_len = kit.count("seq_length", self._config.get("seq_length"))
                return math.ceil(Fraction(amount, seq_len))
            return amount * self.increment if key.endswith("iters") else amount
        return None


def _read(config: Config) -> kit.Schedule:
    """Read the flags as Megatron's training loop does."""
    if flags := _flags_in(config.tree):
        config.enter("", flags)
    report_misspelt(config, _OPTIONS, others=["max_steps"], reworded=True)
    refused = _refuse_clashes(config)
    if config.peek(_SIZES) is not None and config.peek("train_iters") and _SIZES not in refused:
        raise kit.UnreadableError(f"{_SIZES} is read only with train_samples.", key=_SIZES)
    clock = _CountingUnit(config, refused)
    style = config.get("lr_decay_style", "linear")
    total, decay = _lengths(config, clock, refused)
    warmup = _warmup(config, clock, decay)
    if warmup >= decay:
        _report_long_warmup(config, clock)
        decay = math.floor(warmup) + 1
    options = {
        "init_lr": _initial_rate(config, warmup),
        "max_lr": kit.rate("lr", config.get("lr")),
        "min_lr": kit.rate("min_lr", config.get("min_lr", 0)),
        "lr_warmup_steps": warmup,
        "lr_decay_steps": decay,
        "lr_decay_style": style,
    } | _wsd(config, clock, style)
    if clock.sizes:
        run = _run_with_batch_ramp(config, total or decay, clock.sizes)
        return kit.dialect("megatron.OptimizerParamScheduler", **options, increment=None).over(run)
    schedule = kit.dialect("megatron.OptimizerParamScheduler", **options, increment=clock.increment)
    if config.peek(_FACTORS) is not None:
        schedule *= _factors(config, clock.increment)
    return schedule.over(max(1, total // clock.increment)) if total else schedule


def _lengths(config: Config, clock: _CountingUnit, refused: set[str]) -> tuple[int, int]:
    """Return the length of the run, or 0 if it is unknown, and the length of the decay."""
    planned = clock.length("train", ("iters", "samples"))
    by_tokens = clock.length("train", ("tokens",))
    supplied = config.facts.length if isinstance(config.facts.length, int) else 0
    total = min(filter(None, (planned, by_tokens)), default=supplied * clock.increment)
    horizon = kit.count("max_steps", config.get("max_steps", 0), least=0) * clock.increment
    if "max_steps" in refused:
        horizon = 0
    if 0 < horizon < total:
        message = "Megatron refuses a max_steps below train_iters. Raise it."
        config.report("refused", "max_steps", message)
    decay = horizon or clock.length("lr_decay") or planned or total
    if not decay:
        raise NotSetError("train_iters")
    return total, decay


def _warmup(config: Config, clock: _CountingUnit, decay: int) -> float:
    """Read the warm-up as a length, or as a share of the decay, which was once called --warmup."""
    length = clock.length("lr_warmup") or 0
    key = "warmup" if config.peek("warmup") is not None else "lr_warmup_fraction"
    if (written := config.get(key, None)) is None:
        return length
    share = kit.rate(key, written)
    if length:
        message = "lr_warmup_fraction is set beside another warm-up. Remove one."
        raise kit.ScheduleError(message, key="lr_warmup_fraction")
    return float(Fraction(repr(share)) * decay)


def _initial_rate(config: Config, warmup: float) -> float:
    start = kit.rate("lr_warmup_init", config.get("lr_warmup_init", 0))
    if start and not warmup:
        message = "lr_warmup_init has no effect without a warm-up. Set lr_warmup_iters."
        config.report("no-effect", "lr_warmup_init", message)
    return start if warmup else 0


def _report_long_warmup(config: Config, clock: _CountingUnit) -> None:
    if any(key.endswith("tokens") for key in clock.given if key.startswith("lr_")):
        config.notes.append("The warm-up outlasts the decay, which includes it.")
        return
    keys = ("warmup", "lr_warmup_fraction", *(key for key in clock.given if "warmup" in key))
    key = next(key for key in keys if config.peek(key) is not None)
    message = (
        f"Megatron refuses to start unless the warm-up ends before the decay does. Lower {key}, "
        "or lengthen the decay, which includes the warm-up."
    )
    config.report("refused", key, message)


def _wsd(config: Config, clock: _CountingUnit, style: Any) -> dict[str, Any]:
    """Read the options of the style WSD. With another style, report the first that is set."""
    if style != "WSD":
        if key := next((k for k in _OPTIONS if "wsd" in k and config.peek(k) is not None), None):
            config.report("no-effect", key, f"{key} has no effect with the style {style}. Use WSD.")
        return {}
    horizon = config.peek("max_steps") and kit.count("max_steps", config.get("max_steps"))
    length = clock.length("lr_wsd_decay")
    if length is None and horizon:
        length = horizon * clock.increment
    if length is None:
        message = "lr_decay_style=WSD needs lr_wsd_decay_iters. Add it."
        raise kit.ScheduleError(message, key="lr_decay_style")
    for unit, other in (("iters", "samples"), ("samples", "iters")):
        needed = f"lr_wsd_decay_{unit}"
        wrong = f"lr_wsd_decay_{other}"
        if f"train_{unit}" in clock.given and wrong in clock.given and needed not in clock.given:
            config.report("refused", wrong, f"Beside train_{unit}, Megatron needs {needed}.")
    shape = config.get("lr_wsd_decay_style", "exponential")
    return {"wsd_decay_steps": length, "lr_wsd_decay_style": shape}


def _stages(config: Config, key: str) -> list[tuple[int, str]]:
    """Read a list such as `0:16 250B:64` as thresholds with their values."""
    written = config.get(key)
    pairs = [entry.partition(":")[::2] for entry in str(written).replace(",", " ").split()]
    stages = sorted(
        (kit.count(key, at, least=0), value) for at, value in pairs[: kit.MAX_PARTS] if value
    )
    if not stages or len(stages) < len(pairs) or stages[0][0]:
        raise kit.bad_value(key, written, "is no list of THRESHOLD:VALUE that starts at 0.")
    return stages


def _factors(config: Config, batch_size: int) -> kit.Schedule:
    """Build the factors that the rate is multiplied by, each from a number of samples on."""
    stages = _stages(config, _FACTORS)
    tests = (
        f"{kit.rate(_FACTORS, v)} if step >= {at / batch_size} else " for at, v in stages[:0:-1]
    )
    return kit.dialect("python.formula", rate=f"{''.join(tests)}{kit.rate(_FACTORS, stages[0][1])}")


def _batch_sizes(config: Config, refused: set[str]) -> list[tuple[int, int]]:
    """Read a batch size that grows, as pairs of the samples seen and the size from then on."""
    if config.peek(_SIZES) is not None and _SIZES not in refused:
        tokens = kit.count("seq_length", config.get("seq_length"))
        return [(at // tokens, kit.count(_SIZES, size)) for at, size in _stages(config, _SIZES)]
    if config.peek("rampup_batch_size") is None or "rampup_batch_size" in refused:
        return []
    given = config.get("rampup_batch_size")
    items = given.strip("[]").replace(",", " ").split() if isinstance(given, str) else given
    numbers = kit.list_of(kit.count)("rampup_batch_size", items)
    final = kit.count("global_batch_size", config.get("global_batch_size"))
    if len(numbers) != 3 or not 0 <= (final - numbers[0]) / numbers[1] < kit.MAX_PARTS:
        raise kit.bad_value(
            "rampup_batch_size",
            given,
            "is not a start up to global_batch_size, an increment and a number of samples.",
        )
    config.notes.append("This follows rampup_batch_size, which megatron-core 0.21 ignores.")
    first, step, samples = numbers
    stages = (final - first) // step
    return [(-(-i * samples // stages) if i else 0, first + i * step) for i in range(stages + 1)]


def _run_with_batch_ramp(config: Config, samples: int, sizes: list[tuple[int, int]]) -> kit.Run:
    """Describe a run of `samples`, with its updates counted as `update_train_iters` does."""
    stepwise = config.peek(_SIZES) is not None and config.peek("global_batch_size") is None
    if config.peek(_FACTORS) is not None:
        key = _SIZES if stepwise else "rampup_batch_size"
        raise kit.UnreadableError(
            f"{key} is not read beside {_FACTORS}. For the curve at one batch size, pass ",
            kit.override(key, "None"),
            ".",
            key=key,
        )
    batches = Batches.from_thresholds(sizes)
    if stepwise:
        steps = batches.steps_to_reach(samples)
    else:  # After the ramp, a last batch that is not full is dropped.
        ramp_end, final_size = sizes[-1]
        steps = batches.steps_to_reach(min(ramp_end, samples) + 1)
        steps += max((samples - batches.samples_before(steps)) // final_size, 0)
    seq_len = None
    if kit.as_fraction(config.peek("seq_length")):
        seq_len = kit.count("seq_length", config.get("seq_length"))
    return kit.Run(
        f"{batches.samples_before(steps)} samples",
        batch_size=[(stage.step, int(stage.size)) for stage in batches.stages],
        seq_len=seq_len,
    )


TRAINER = kit.Trainer(
    "megatron",
    _read,
    checked_against="megatron-core 0.21.0",
    ignores="opt_param_scheduler|lr_scheduler$|^lr_wsd|^overlap_p2p|^ft_num_warmup",
    refuses={"step_lr_rescale_warmup_samples": "fades from one factor of the rate to the next"},
    matches=lambda tree: _flags_in(tree) is not None,
    command=kit.CommandLine(_matches, lists=("rampup_batch_size",)),
    refines=("transformers",),
)
