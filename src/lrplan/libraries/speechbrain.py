"""SpeechBrain's hparams files. A scheduler is taken to be stepped as in the stock recipes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit

_TAG = "new:speechbrain.nnet.schedulers."


def _schedulers(tree: Mapping[str, Any]) -> dict[str, str]:
    tags = {key: str(value.get("_tag_")) for key, value in tree.items() if isinstance(value, dict)}
    return {
        key: tag.removeprefix(_TAG)
        for key, tag in tags.items()
        if tag.startswith(_TAG) and "Loss" not in tag
    }


def _read(config: Config) -> kit.Schedule:
    found = _schedulers(config.tree)
    key = config.select(list(found), "schedulers")
    if found[key] not in _READERS:
        raise kit.ask_to_trace(f"SpeechBrain's {kit.brief(found[key])} is not drawn.", key)
    length = kit.read_epochs(config, "epochs")
    if limit := config.get("optimizer_step_limit", None):
        kit.stop_early(config, "optimizer_step_limit", limit, length)
    # The file's other keys about the rate feed this scheduler, or another optimizer.
    config.ignored.append(rf"^(?!{re.escape(key)}\.)")
    return kit.with_length(_READERS[found[key]](config, key), length)


def _noam(config: Config, key: str) -> kit.Schedule:
    lr = kit.rate("lr_initial", config.get(f"{key}.lr_initial"))
    warmup = kit.positive("n_warmup_steps", config.get(f"{key}.n_warmup_steps"))
    size = config.get(f"{key}.model_size", None)
    scale = warmup**0.5 if size is None else kit.positive("model_size", size) ** -0.5
    at = "max(step, 1)"
    config.notes.append("Update 0 has the optimizer's own rate, which is not drawn.")
    text = f"{lr * scale} * min(1 / sqrt({at}), {at} / {warmup**1.5})"
    return kit.dialect("python.formula", rate=text)


def _cyclic(config: Config, key: str) -> kit.Schedule:
    if config.peek(f"{key}.scale_fn") is not None:
        raise kit.ask_to_trace(f"{key}.scale_fn is code, which is never run.")
    base = config.get(f"{key}.base_lr", 0.001)
    return kit.dialect(
        "torch.CyclicLR",
        lr=base,
        base_lr=base,
        max_lr=config.get(f"{key}.max_lr", 0.006),
        step_size_up=config.get(f"{key}.step_size", 2000),
        mode=config.get(f"{key}.mode", "triangular"),
        gamma=config.get(f"{key}.gamma", 1),
    )


_READERS = {"NoamScheduler": _noam, "CyclicLRScheduler": _cyclic}

TRAINER = kit.Trainer(
    "speechbrain",
    _read,
    checked_against="SpeechBrain 1.1.2",
    keys={"epochs": ("epoch_counter.limit", "number_of_epochs")},
    refuses={"stage_one_epochs": "hands the later epochs to another optimizer"},
    matches=lambda tree: bool(_schedulers(tree)),
    refines=("transformers",),
)
