"""Ultralytics and YOLOv5: one value for each epoch, times a warm-up that counts batches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lrplan.configs import Config, Flags
from lrplan.libraries import kit

if TYPE_CHECKING:
    from lrplan.configs import Script


@kit.register("ultralytics.train")
def train(
    span: kit.Span,
    *,
    epochs: kit.Count,
    lr0: kit.Rate = 0.01,
    lrf: kit.Rate = 0.01,
    cos_lr: bool = False,
    warmup_epochs: kit.Rate = 3.0,
    least_warmup: kit.Steps = 0,
) -> kit.Curve:
    """From `lr0` towards `lrf * lr0`. YOLOv5 warms up for at least 100 batches."""
    decay = kit.decay_curve(lr0, lr0 * lrf, epochs, kit.COSINE if cos_lr else kit.LINEAR)
    main = kit.in_epochs(decay, span, math.ceil)
    warm = warmup_epochs if least_warmup else min(warmup_epochs, epochs - 1)
    steps = max(round(warm * span.steps_per_epoch(math.ceil)), least_warmup)
    steps = min(steps, kit.MAX_STEP)
    rise = kit.Combine("*", main.node, kit.Ramp(0.0, 1.0, steps))
    return kit.warmup_over(main, steps, rise).with_notes(
        "A step is a batch. This is the rate of the weights: in the warm-up, biases have their own."
    )


def _matches(keys: Mapping[str, Any]) -> bool:
    return "lr0" in keys and not keys.keys().isdisjoint(("lrf", "warmup_epochs", "imgsz"))


def _is_command(flags: Flags) -> bool:
    return "hyp" in flags or (
        "yolo" in flags.program and "train" in (*flags.program, flags.get("mode"))
    )


def _in_script(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for call in script.calls(r"\.train"):
        if getattr(call.receiver, "target", "").startswith("ultralytics."):
            yield f"line-{call.site.line}", script.options(call)


def _read(config: Config) -> kit.Schedule:
    is_v5 = "hyp" in config.tree or "anchor_t" in config.tree
    if is_v5 and config.peek("lr0") is None:
        config.get("lr0")  # This refuses, as the file of hyperparameters was not found.
    if not is_v5:  # YOLOv5's cfg describes the model.
        config.inherit("cfg")
    facts = config.facts
    known = None
    if isinstance(facts.length, int) and facts.steps_per_epoch:
        known = math.ceil(facts.length / facts.steps_per_epoch)
    epochs = kit.count("epochs", kit.read_or_default(config, "epochs", 100, known))
    options = kit.read_options(config, ("lr0", "lrf", "warmup_epochs"))
    if not is_v5 and str(config.get("optimizer", "auto")).lower() == "auto":
        options["lr0"] = _automatic_rate(config, epochs, options)
    cosine = kit.boolean("cos_lr", config.get("cos_lr", False))
    schedule = kit.dialect(
        "ultralytics.train", epochs=epochs, cos_lr=cosine, least_warmup=100 * is_v5, **options
    )
    return schedule.over(f"{epochs} epochs")


def _automatic_rate(config: Config, epochs: int, options: Mapping[str, Any]) -> float:
    """Return a long run's rate under `optimizer: auto`. A short run's depends on its classes."""
    batch = max(kit.real("batch", config.get("batch", 16)), 1)
    nominal = kit.real("nbs", config.get("nbs", 64))
    if (config.facts.steps_per_epoch or 0) * batch / max(batch, nominal) * epochs <= 10_000:
        raise kit.UnreadableError(
            "With optimizer=auto, lr0 is ignored. Runs of up to 10,000 updates get a rate of "
            "0.01 / (4 + classes), and longer ones 0.01. Pass the steps in an epoch, or ",
            kit.override("optimizer", "AdamW"),
            " with the rate as lr0.",
            key="optimizer",
        )
    if kit.rate("lr0", options.get("lr0", 0.01)) != 0.01:
        message = "lr0 has no effect with optimizer=auto. Name an optimizer."
        config.report("no-effect", "lr0", message)
    return 0.01


TRAINER = kit.Trainer(
    "ultralytics",
    _read,
    checked_against="Ultralytics 8.4.190",
    ignores="^warmup_bias_lr$",
    refuses={
        "time": "fits the epochs to a number of hours",
        "resume": "takes the settings from a checkpoint",
        "evolve": "changes the settings for each run",
    },
    epoch=math.ceil,
    matches=_matches,
    command=kit.CommandLine(_is_command, switches=("cos_lr",)),
    script=_in_script,
    refines=("transformers",),
)
