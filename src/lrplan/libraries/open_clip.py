"""open_clip: its schedulers, under the names of `--lr-scheduler`, and its commands."""

from __future__ import annotations

import math
import re

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

_MODULE = re.compile(r"\b(open_clip_train|training)[./](legacy_)?main\b")


@kit.register("open_clip.cosine")
def cosine(span: kit.Span, *, lr: kit.Rate = 5e-4, warmup: kit.Steps = 10_000) -> kit.Curve:
    """Rise by `(step + 1) / warmup`, then follow half a cosine to 0."""
    length = span.step(span.end) - warmup
    rise = kit.Ramp(0.0, lr, warmup).after(-1)
    return kit.trapezoid(lr, rise, warmup, warmup, length, 0.0, kit.COSINE)


@kit.register("open_clip.const")
def constant(
    span: kit.Span,
    *,
    lr: kit.Rate = 5e-4,
    warmup: kit.Steps = 10_000,
    epochs_cooldown: kit.Steps = 0,
    lr_cooldown_end: kit.Rate = 0.0,
    lr_cooldown_power: kit.Rate = 1.0,
) -> kit.Curve:
    """Rise by `(step + 1) / warmup`, and hold. With `epochs_cooldown`, this is `const-cooldown`."""
    rise = kit.Ramp(0.0, lr, warmup).after(-1)
    shape = kit.Polynomial(lr_cooldown_power)
    if not epochs_cooldown:
        return kit.trapezoid(lr, rise, warmup, 0, 0, lr, shape)
    length = epochs_cooldown * span.steps_per_epoch(math.floor)
    start = span.step(span.end) - length
    return kit.trapezoid(lr, rise, warmup, start, length, lr_cooldown_end, shape)


def _is_command(flags: Flags) -> bool:
    trains = any(key in flags for key in ("train_data", "train_num_samples"))
    return trains and bool(_MODULE.search(flags.launch))


def _read(config: Config) -> kit.Schedule:
    name = kit.read_choice(config, "lr_scheduler", ("cosine", "const", "const-cooldown"), "cosine")
    options = kit.read_options(config, ("lr", "warmup"))
    cooldown = kit.read_options(config, ("epochs_cooldown", "lr_cooldown_end", "lr_cooldown_power"))
    if name == "const-cooldown":
        options |= cooldown
        if "epochs_cooldown" not in cooldown:
            message = "open_clip refuses const-cooldown without --epochs-cooldown. Add it."
            config.report("refused", "lr_scheduler", message)
    elif "epochs_cooldown" in cooldown:
        message = f"--epochs-cooldown has no effect with {name}. Use --lr-scheduler const-cooldown."
        config.report("no-effect", "epochs_cooldown", message)
    schedule = kit.dialect(f"open_clip.{name.removesuffix('-cooldown')}", **options)
    return kit.with_length(schedule, kit.read_epochs(config, "epochs", 32))


TRAINER = kit.Trainer(
    "open_clip",
    _read,
    checked_against="open_clip 4.3.0",
    ignores="^train_num_samples$",
    refuses={"skip_scheduler": "leaves the optimizer's rate as it is"},
    epoch=math.floor,
    command=kit.CommandLine(_is_command, switches=("skip_scheduler",)),
    refines=("transformers",),
)
