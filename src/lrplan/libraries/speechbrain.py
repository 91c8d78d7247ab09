"""SpeechBrain's hparams files. Each recipe's own code steps the scheduler, as the usual ones do."""

from __future__ import annotations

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
    length = kit.read_epochs(config, "number_of_epochs")
    config.prefix = f"{key}."  # The other keys about the rate feed this one, or another optimizer.

    def number(name: str, default: Any = None) -> float:
        at = f"{key}.{name}"
        return kit.rate(name, config.get(at) if default is None else config.get(at, default))

    match found[key]:
        case "NoamScheduler":
            lr, warmup = number("lr_initial"), number("n_warmup_steps")
            scale = (
                kit.positive("model_size", number("model_size")) ** -0.5
                if config.peek(f"{key}.model_size")
                else warmup**0.5
            )
            at = "max(step, 1)"
            text = f"{lr * scale} * min(1 / sqrt({at}), {at} / {warmup**1.5})"
            config.notes.append("Update 0 has the optimizer's own rate, which is not drawn.")
            schedule = kit.dialect("python.formula", rate=text)
        case "CyclicLRScheduler":
            bounds = {"base_lr": number("base_lr", 0.001), "max_lr": number("max_lr", 0.006)}
            own = {"mode": config.get(f"{key}.mode", "triangular"), "gamma": number("gamma", 1)}
            schedule = kit.dialect(
                "torch.CyclicLR",
                lr=bounds["base_lr"],
                step_size_up=number("step_size", 2000),
                **bounds,
                **own,
            )
        case name:
            follows = (
                " It follows a metric." if name in ("NewBobScheduler", "ReduceLROnPlateau") else ""
            )
            raise kit.UnreadableError(
                f"SpeechBrain's {kit.brief(name)} is not drawn.{follows}", key=key
            )
    return kit.with_length(schedule, length)


TRAINER = kit.Trainer(
    "speechbrain", _read, matches=lambda tree: bool(_schedulers(tree)), refines=("transformers",)
)
