"""Optimizers and schedulers that a config names by their class. Nothing is imported by name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.core import Schedule, UnreadableError, brief, dialect, override, rate, whole
from lrplan.libraries.kit._reading import RunLength, first_set, read_choice, steps_in

_TORCH = re.compile(
    r"(?:torch\.optim\.lr_scheduler\.|(?:lightning\.pytorch|pytorch_lightning)\.(?:utilities\.)?cli\.)?"
    r"([A-Z]\w+)"
)
_TIMM = re.compile(r"timm\.scheduler\.(?:\w+\.)?(\w+LRScheduler)")
_TRANSFORMERS = re.compile(r"(?:transformers|diffusers)\.(?:optimization\.)?get_(\w*schedule\w*)")
_FUNCTIONS = {
    "constant_schedule": "constant",
    "constant_schedule_with_warmup": "constant_with_warmup",
    "linear_schedule_with_warmup": "linear",
    "cosine_schedule_with_warmup": "cosine",
    "cosine_with_hard_restarts_schedule_with_warmup": "cosine_with_restarts",
    "cosine_with_min_lr_schedule_with_warmup": "cosine_with_min_lr",
    "cosine_with_min_lr_schedule_with_warmup_lr_rate": "cosine_warmup_with_min_lr",
    "polynomial_decay_schedule_with_warmup": "polynomial",
    "inverse_sqrt_schedule": "inverse_sqrt",
    "reduce_on_plateau_schedule": "reduce_lr_on_plateau",
    "wsd_schedule": "warmup_stable_decay",
}
_DEFAULT_RATES = {
    **dict.fromkeys(("Adam", "AdamW", "RAdam", "SparseAdam", "SGD"), 1e-3),
    **dict.fromkeys(("Adagrad", "ASGD", "RMSprop", "Rprop", "Adafactor"), 1e-2),
    **{"Adamax": 2e-3, "NAdam": 2e-3, "Adadelta": 1.0, "LBFGS": 1.0},
}
NOT_OPTIONS = ("optimizer", "verbose", "monitor", "interval", "frequency", "strict", "last_epoch")
"""Keys beside a scheduler's options that do not shape its curve."""


def dialect_of(name: Any) -> str | None:
    """Return lrplan's name, such as "torch.StepLR", for a scheduler's class or function."""
    text = name if isinstance(name, str) else ""
    if match := _TRANSFORMERS.fullmatch(text):
        return f"transformers.{_FUNCTIONS.get(match[1], match[1])}"
    if match := _TIMM.fullmatch(text):
        return f"timm.{match[1]}"
    return (match := _TORCH.fullmatch(text)) and f"torch.{match[1]}"


def optimizer_rate(config: Config, key: str, optimizer: Any) -> float:
    """Read the rate under `key`. If it is unset, use the default of torch's class `optimizer`."""
    name = re.sub(r"^torch\.optim\.(\w+\.)?", "", optimizer) if isinstance(optimizer, str) else ""
    if config.get(key, None) is None and name in _DEFAULT_RATES:
        config.notes.append(f"{key} is not set, so this is the default of {name}.")
        return _DEFAULT_RATES[name]
    return rate(key, config.get(key))


def scheduler_from_class(
    key: str, name: Any, lr: Any, options: dict[str, Any], interval: str
) -> Schedule:
    """Build the scheduler that `key` names. `interval` applies only to torch's schedulers."""
    options = {"lr": lr} | options
    if found := dialect_of(name):
        if found == "transformers.scheduler":
            found = f"transformers.{options.pop('name', '')}"
        if isinstance(options.get("scheduler_specific_kwargs"), Mapping):
            options |= options.pop("scheduler_specific_kwargs")
        if found.startswith("torch."):
            options = _with_parts(key, options)
            options |= {} if counts_by_itself(name) else {"interval": interval}
        return dialect(found, **options)
    raise UnreadableError(
        f"{key}={brief(name)} is not a scheduler of torch, transformers or timm, and code is "
        "never run. If it acts like one of those, name that one with ",
        override(key, "NAME"),
        ".",
        key=key,
    )


def _with_parts(key: str, options: dict[str, Any]) -> dict[str, Any]:
    """Rewrite the children of a SequentialLR or ChainedScheduler as `{"name", "params"}`."""
    if not isinstance(options.get("schedulers"), list):
        return options
    parts = []
    for part in options["schedulers"]:
        given = dict(part) if isinstance(part, Mapping) else {}
        name = given.pop("class_path", None) or given.get("_target_")
        arguments = given.pop("init_args", None)
        if not (isinstance(name, str) and (match := _TORCH.fullmatch(name))):
            raise UnreadableError(
                f"{key} holds {brief(name or part)}, which is no torch scheduler.", key=key
            )
        given |= arguments if isinstance(arguments, Mapping) else {}
        params = {k: v for k, v in given.items() if k not in NOT_OPTIONS and k[:1] != "_"}
        parts.append({"name": match[1], "params": _with_parts(key, params)})
    return options | {"schedulers": parts}


def trainer_length(config: Config, steps_key: str, epochs_key: str) -> RunLength:
    """Read the limits of a Lightning Trainer, which stops at whichever comes first."""
    steps, epochs = (whole(key, config.get(key, -1)) for key in (steps_key, epochs_key))
    if steps > 0 and epochs > 0:
        from_epochs = steps_in(config, f"{epochs} epochs") if config.facts.length is None else None
        if from_epochs is not None:
            return min(steps, from_epochs)
        config.notes.append(f"Training stops earlier if {epochs_key}={epochs} comes first.")
    if steps > 0:
        return steps
    return f"{epochs} epochs" if epochs > 0 else None


def read_interval(config: Config, holder: str, scheduler: str, default: str) -> str:
    """Read whether the scheduler is stepped each "step" or each "epoch", or return `default`."""
    keys = [holder + key for key in ("interval", "scheduler_interval", "lr_scheduler_interval")]
    key = first_set(config, f"{scheduler}.interval".lstrip("."), *keys)
    often = first_set(config, f"{scheduler}.frequency".lstrip("."), holder + "frequency")
    if config.get(often, 1) not in (1, "1"):
        raise UnreadableError(
            f"With {often}, Lightning steps the scheduler only now and then, counting from each "
            "epoch's start. That is not drawn. For the curve without it, pass ",
            override(often, "1"),
            ".",
            key=often,
        )
    if config.peek(key) is None:
        config.notes.append(
            f"The file does not say when the scheduler steps. This is once each {default}; "
            f"--set {key}={'step' if default == 'epoch' else 'epoch'} changes that."
        )
    return read_choice(config, key, ("step", "epoch"), default)


def counts_by_itself(name: Any) -> bool:
    """Return whether `interval` does not apply: the scheduler is not torch's, or is a plateau."""
    return not (isinstance(name, str) and _TORCH.fullmatch(name)) or name.endswith("OnPlateau")
