"""detectron2's YAML configs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit
from lrplan.libraries.detectron2._lazy import is_lazy, read_lazy

_WARMUP = ("WARMUP_ITERS", "WARMUP_FACTOR", "WARMUP_METHOD")
_OPTIONS = {
    "WarmupMultiStepLR": ("STEPS", "GAMMA", "RESCALE_INTERVAL"),
    "WarmupCosineLR": ("BASE_LR_END", "RESCALE_INTERVAL"),
    "WarmupStepWithFixedGammaLR": ("NUM_DECAYS", "GAMMA", "RESCALE_INTERVAL"),
    "WarmupPolyLR": ("POLY_LR_POWER", "POLY_LR_CONSTANT_ENDING"),
}
_KNOWN = sorted({"LR_SCHEDULER_NAME", "BASE_LR", "MAX_ITER", *_WARMUP}.union(*_OPTIONS.values()))


def _is_a_relative(tree: Mapping[str, Any]) -> bool:
    """Detect the look-alikes with other defaults, such as SlowFast and maskrcnn-benchmark."""
    by_epoch = kit.has_keys(tree, "SOLVER", "LR_POLICY", "SCHED", "MAX_EPOCH", "MAX_EPOCHS")
    return by_epoch or kit.has_keys(tree, "MODEL", "WEIGHT")


def _matches(tree: Mapping[str, Any]) -> bool:
    ours = isinstance(tree.get("_BASE_"), str) or kit.has_keys(tree, "SOLVER", *_KNOWN)
    return (ours and not _is_a_relative(tree)) or is_lazy(tree)


def _read(config: Config) -> kit.Schedule:
    if is_lazy(config.tree):
        return read_lazy(config)
    config.inherit("_BASE_")
    if _is_a_relative(config.tree) and not _is_a_relative(config.file):
        raise kit.UnreadableError("_BASE_ leads to the config of another trainer than detectron2.")
    name = kit.read_choice(config, "SOLVER.LR_SCHEDULER_NAME", _OPTIONS, "WarmupMultiStepLR")
    options = kit.read_options(config, (*_WARMUP, *_OPTIONS[name]), "SOLVER")
    if "STEPS" in options:
        options["STEPS"] = _entries(options["STEPS"])
    _review(config, name)
    steps = config.facts.length if isinstance(config.facts.length, int) else None
    total = kit.count("MAX_ITER", kit.read_or_default(config, "SOLVER.MAX_ITER", 40_000, steps))
    lr = kit.read_or_default(config, "SOLVER.BASE_LR", 0.001)
    return kit.dialect(f"detectron2.{name}", BASE_LR=lr, MAX_ITER=total, **options).over(total)


def _entries(value: Any) -> Any:
    """Split a Python tuple, which YAML reads as text."""
    if not isinstance(value, str):
        return value
    return [entry.strip() for entry in value.strip().strip("()[]").split(",") if entry.strip()]


def _review(config: Config, name: str) -> None:
    report_misspelt(config, _KNOWN, under="SOLVER")
    is_dump = (
        kit.has_keys(config.file, "SOLVER", "REFERENCE_WORLD_SIZE") and "GLOBAL" in config.file
    )
    for key in ("STEPS", "BASE_LR_END"):
        if not kit.has_keys(config.file, "SOLVER", key):
            continue
        value = _entries(config.peek(f"SOLVER.{key}"))
        if value and kit.as_fraction(value) != 0 and key not in _OPTIONS[name] and not is_dump:
            message = f"{key} has no effect with {name}. Remove it, or change LR_SCHEDULER_NAME."
            config.report("no-effect", f"SOLVER.{key}", message)
    if workers := kit.as_fraction(config.get("SOLVER.REFERENCE_WORLD_SIZE", 0)):
        config.notes.append(
            f"This is the schedule on {workers} GPUs. On another number, the trainer scales the "
            "rate and every length."
        )


TRAINER = kit.Trainer(
    "detectron2",
    _read,
    checked_against="detectron2 at 02b5c4e",
    ignores=r"^SOLVER\.(BASE_LR_END|POLY_|BIAS_LR_FACTOR)|^optimizer\.params",
    matches=_matches,
    script=kit.variables_if(is_lazy),
    refines=("hydra",),
)
