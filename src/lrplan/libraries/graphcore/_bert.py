"""The named configs of Graphcore's PyTorch BERT example, for pretraining and for SQuAD."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

_OPTIONS = ("lr_schedule", "lr_warmup", "learning_rate", "training_steps", "num_epochs")
_ON_IPUS = ("layers_per_ipu", "ipus_per_replica", "replication_factor", "device_iterations")


def matches(entry: Mapping[str, Any]) -> bool:
    """Return whether a config has keys that only this layout has."""
    return "lr_warmup" in entry and "lr_schedule" in entry and any(k in entry for k in _ON_IPUS)


def trains(entry: Mapping[str, Any]) -> bool:
    """Return whether a config of this layout describes a run."""
    return "learning_rate" in entry


def read(config: Config) -> kit.Schedule:
    """Read the schedule of the selected config."""
    report_misspelt(config, _OPTIONS)
    name = kit.read_choice(config, "lr_schedule", ("constant", "linear"))
    lr = config.get("learning_rate")
    length: int | str
    if (epochs := config.get("num_epochs", None)) is None:
        length = steps = kit.count("training_steps", config.get("training_steps"))
    else:  # Only the SQuAD script counts epochs.
        length = f"{kit.count('num_epochs', epochs)} epochs"
        steps = kit.count("num_epochs", epochs) * int(config.facts.steps_per_epoch or 0)
        if name == "constant":
            message = 'The SQuAD script decays in a line whatever lr_schedule says. Write "linear".'
            config.report("no-effect", "lr_schedule", message)
            name = "linear"
    if name == "constant":
        if kit.as_fraction(config.get("lr_warmup", 0)):
            message = 'lr_warmup has no effect with lr_schedule "constant". Set it to 0.'
            config.report("warmup-ignored", "lr_warmup", message)
        return kit.constant(lr).over(length)
    share = kit.rate("lr_warmup", config.get("lr_warmup"))
    if steps:
        schedule = kit.dialect("transformers.linear", lr=lr, num_warmup_steps=int(share * steps))
    else:
        config.notes.append("The trainer rounds the warm-up down, so it may be a step shorter.")
        schedule = kit.dialect("transformers.linear", lr=lr, num_warmup_steps=0, warmup_ratio=share)
    return schedule.over(length)
