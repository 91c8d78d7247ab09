"""LitGPT: its pretraining schedule, and its configs. Finetuning follows `transformers.cosine`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit


@kit.register("litgpt.pretrain")
def pretrain(
    span: kit.Span,
    *,
    lr: kit.Rate,
    min_lr: kit.Rate = 4e-5,
    lr_warmup_steps: kit.Steps | None = None,
    lr_warmup_fraction: kit.Rate | None = None,
    gradient_accumulation_iters: kit.Count = 1,
) -> kit.Curve:
    """A warm-up and a cosine that count micro-batches. An update has the rate of its last one."""
    message = "lr_warmup_fraction and lr_warmup_steps are both set. Empty one of them."
    kit.require(not (lr_warmup_fraction and lr_warmup_steps), message)
    each = gradient_accumulation_iters
    end = math.floor(span.between(span.start, span.end._replace(unit="steps")).amount * each)
    kit.require(end >= each, "The run is shorter than one update. Raise max_tokens.")
    warm = (lr_warmup_steps or 0) * each
    if lr_warmup_fraction:
        warm = math.ceil(lr_warmup_fraction * (span.steps_per_epoch(math.floor) * each))
    is_cut = warm > end
    warm = min(warm, end)
    rise = kit.shift_node(kit.Ramp(0.0, lr, warm), 1 - each, each)
    fall = kit.shift_node(kit.Ramp(lr, min_lr, end - warm, kit.COSINE), warm + 1 - each, each)
    return kit.join_phases(
        (kit.WARMUP, warm // each, rise),
        (kit.DECAY, end // each, fall),
        (kit.FLOOR, None, kit.Const(min_lr)),
        peak=lr,
        floor=min_lr,
        length=kit.first_length(end // each),
    ).with_notes(
        is_cut and "The warm-up is cut to the run's length.",
        each > 1 and "The schedule counts micro-batches. An update has the rate of its last one.",
    )


_OPTIONS = ("lr_warmup_steps", "lr_warmup_fraction", "min_lr", "max_tokens", "max_steps", "epochs")
_SIGNS = ("checkpoint_dir", "model_name", "model_config", "out_dir")
_USUAL_MIN_LR = kit.as_fraction("6e-5")
"""The default, which LitGPT's own finetuning configs list although it goes unused."""


def _matches(tree: Mapping[str, Any]) -> bool:
    if not kit.has_keys(tree, "train", *_OPTIONS):
        return False
    batched = {"micro_batch_size", "global_batch_size"} <= tree["train"].keys()
    warmed = kit.has_keys(tree, "train", "lr_warmup_steps", "lr_warmup_fraction")
    signed = any(key in tree for key in _SIGNS)
    return sum((batched, warmed, signed)) >= 2


def _read(config: Config) -> kit.Schedule:
    report_misspelt(config, _OPTIONS, under="train")
    finetunes = config.peek("train.epochs") is not None or "checkpoint_dir" in config.tree
    if finetunes and config.peek("train.max_tokens") is None:
        return _read_finetuning(config)
    return _read_pretraining(config)


def _rate(config: Config) -> Any:
    if config.peek("train.learning_rate") is not None:  # From before the optimizer had a key.
        return config.get("train.learning_rate")
    name = config.peek("optimizer.class_path") or config.peek("optimizer") or "AdamW"
    if isinstance(name, str) and name.removeprefix("torch.optim.") in ("Adam", "AdamW"):
        return kit.read_or_default(config, "optimizer.init_args.lr", 1e-3)
    return config.get("optimizer.init_args.lr")


def _read_pretraining(config: Config) -> kit.Schedule:
    options = kit.read_options(config, ("lr_warmup_steps", "lr_warmup_fraction", "min_lr"), "train")
    has_steps = kit.has_keys(config.tree, "train", "lr_warmup_steps")
    if not (has_steps or options.get("lr_warmup_fraction")):
        options["lr_warmup_steps"] = 2000
    size, accumulation = _batch(config)
    if config.peek("train.max_steps") is not None:
        config.notes.append("In pretraining, train.max_steps does not shape the schedule.")
    length = config.facts.length
    if length is None or config.peek("train.max_tokens") is not None:
        tokens = kit.read_or_default(config, "train.max_tokens", 3 * 10**12)
        length = f"{kit.count('max_tokens', tokens)} tokens"
    seq_len = config.get("train.max_seq_length", None)
    seq_len = seq_len or config.get("model_config.block_size", None)
    return kit.dialect(
        "litgpt.pretrain", lr=_rate(config), gradient_accumulation_iters=accumulation, **options
    ).over(kit.Run(length, batch_size=size, seq_len=seq_len))


def _batch(config: Config) -> tuple[int, int]:
    """Return the samples in an update, and the micro-batches that each device accumulates."""
    written = kit.read_or_default(config, "train.global_batch_size", 512, config.facts.batch_size)
    size = kit.count("global_batch_size", written)
    if kit.as_fraction(config.get("devices", "auto")) in (None, -1):
        config.notes.append(
            "devices is not a number, so the accumulation is unknown. With any, each update's "
            "rate lies up to one step further along this curve."
        )
        return size, 1
    keys = {"devices": 1, "num_nodes": 1, "train.micro_batch_size": 4}
    at_once = math.prod(kit.count(key, config.get(key, default)) for key, default in keys.items())
    if not (accumulation := size // at_once):
        raise kit.ScheduleError(
            f"global_batch_size={size} is below the {at_once} samples of one micro-batch on "
            "each device. Raise it.",
            key="global_batch_size",
        )
    return accumulation * at_once, accumulation


def _read_finetuning(config: Config) -> kit.Schedule:
    warmup = config.get("train.lr_warmup_steps", 100)
    schedule = kit.dialect("transformers.cosine", lr=_rate(config), num_warmup_steps=warmup)
    if kit.as_fraction(warmup) == 0:
        message = "Finetuning divides by lr_warmup_steps, and stops at 0. Use 1 or more."
        config.report("refused", "train.lr_warmup_steps", message)
    unused = "Finetuning decays to 0, and train.min_lr has no effect."
    if (floor := kit.as_fraction(config.peek("train.min_lr"))) == _USUAL_MIN_LR:
        config.notes.append(unused)
    elif floor:
        config.report("no-effect", "train.min_lr", f"{unused} Remove it.")
    if config.peek("train.lr_warmup_fraction"):
        message = "Only pretraining takes lr_warmup_fraction. Use lr_warmup_steps."
        config.report("warmup-ignored", "train.lr_warmup_fraction", message)
    epochs = kit.count("epochs", kit.read_or_default(config, "train.epochs", 5))
    cap = kit.count("max_steps", config.get("train.max_steps", 0), least=0)
    epoch = config.facts.steps_per_epoch
    if not cap or (epoch and epochs * epoch < cap):
        return schedule.over(f"{epochs} epochs")
    if not epoch:
        config.notes.append(f"The run ends before max_steps if {epochs} epochs take fewer steps.")
    return schedule.over(cap)


TRAINER = kit.Trainer(
    "litgpt",
    _read,
    checked_against="LitGPT 0.5.13",
    ignores=r"train\.(min_lr|lr_warmup_fraction|max_steps|epochs)",
    epoch=math.floor,
    matches=_matches,
    refines=("lightning",),
)
