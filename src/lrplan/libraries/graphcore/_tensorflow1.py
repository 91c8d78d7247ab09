"""The named configs of Graphcore's TensorFlow 1 CNN examples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config, report_misspelt
from lrplan.libraries import kit

_EXPONENT = "base_learning_rate_exponent"
_NEEDED = {
    "cosine": (),
    "stepped": ("learning_rate_schedule",),
    "exponential": ("lr_decay_rate", "lr_drops"),
    "polynomial_decay_lr": (),
}
_OPTIONAL = {
    "stepped": ("learning_rate_decay",),
    "polynomial_decay_lr": ("poly_lr_decay_power", "poly_lr_end_ratio", "abs_end_learning_rate"),
}
_OLDER = {_EXPONENT: "base_learning_rate", "micro_batch_size": "batch_size"}

_IMAGENET = {"learning_rate_schedule": [0.3, 0.6, 0.8, 0.9], "micro_batch_size": 4}
_CIFAR = {"learning_rate_schedule": [0.5, 0.75], _EXPONENT: -6}
_DROPS = {"lr_decay_rate": 0.97, "lr_drops": 146}
_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("resnet", "imagenet"): {**_IMAGENET, "epochs": 100},
    ("resnet", "cifar"): {**_CIFAR, "epochs": 160, "micro_batch_size": 32},
    ("efficientnet", "imagenet"): {**_IMAGENET, **_DROPS, "epochs": 350},
    ("efficientnet", "cifar"): {**_CIFAR, **_DROPS, "epochs": 300, "micro_batch_size": 8},
}
_IMAGENET_EXPONENTS = {
    "resnet": {"SGD": -8, "momentum": -11},
    "efficientnet": {"SGD": -7, "momentum": -10, "RMSprop": -14},
}


def matches(entry: Mapping[str, Any]) -> bool:
    """Return whether a config has keys that only this layout has."""
    on_ipus = "model_size" in entry and ("replicas" in entry or "shards" in entry)
    return on_ipus or _EXPONENT in entry or "abs_learning_rate" in entry


def trains(entry: Mapping[str, Any]) -> bool:
    """Return whether a config of this layout describes a run."""
    return any(key in entry for key in ("model", "dataset", "epochs", "lr_schedule", _EXPONENT))


def read(config: Config) -> kit.Schedule:
    """Read the schedule of the selected config."""
    name = kit.read_choice(config, "lr_schedule", _NEEDED, "stepped")
    optional = ("warmup_epochs", *_OPTIONAL.get(name, ()))
    report_misspelt(config, (*optional, *_NEEDED[name], "lr_schedule", "epochs", _EXPONENT))
    options = kit.read_options(config, optional) | {
        key: _setting(config, key) for key in _NEEDED[name]
    }
    if isinstance(shares := options.get("learning_rate_schedule"), str):
        options["learning_rate_schedule"] = shares.split(",")
    steps = config.get("iterations", None)
    epochs = config.get("epochs", None) if steps else _setting(config, "epochs")
    schedule = kit.dialect(f"graphcore_tf1.{name}", lr=_rate(config), epochs=epochs, **options)
    if steps:
        return schedule.over(kit.count("iterations", steps))
    return schedule.over(f"{kit.format_number(kit.real('epochs', epochs))} epochs")


def _rate(config: Config) -> Any:
    if (rate := config.get("abs_learning_rate", None)) is not None:
        return rate
    exponent = kit.real(_EXPONENT, _setting(config, _EXPONENT))
    if exponent > 30:
        raise kit.ScheduleError(
            f"{_EXPONENT}={kit.format_number(exponent)} is too large. Write one like -11.",
            key=_EXPONENT,
        )
    size = kit.count("micro_batch_size", _setting(config, "micro_batch_size"))
    for key in ("gradient_accumulation_count", "replicas"):
        size *= kit.count(key, config.get(key, 1))
    config.notes.append(
        f"The rate is 2**{kit.format_number(exponent)} for each of a batch's {size} samples."
    )
    return 2**exponent * size


def _setting(config: Config, key: str) -> Any:
    """Read a key whose default depends on the model, the data set and the optimiser."""
    if key in _OLDER and config.peek(key) is None and config.peek(_OLDER[key]) is not None:
        return config.get(_OLDER[key])
    if config.peek(key) is not None:
        return config.get(key)
    model = str(config.get("model", "resnet")).lower()
    data = str(config.get("dataset", "")).lower().partition("-")[0]
    default = _DEFAULTS.get((model, data), {}).get(key)
    if key == _EXPONENT and data == "imagenet":
        default = _IMAGENET_EXPONENTS.get(model, {}).get(str(config.get("optimiser", "SGD")))
    return config.get(key) if default is None else kit.read_or_default(config, key, default)
