"""Finds the arguments of Hugging Face's Trainer in a script, and checks that they hold."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lrplan.configs import (
    Escape,
    Function,
    Imported,
    PythonCall,
    Script,
    Unfollowed,
    UnfollowedError,
    is_about_the_rate,
)

_TRAINER = re.compile(r"(transformers|trl|unsloth|sentence_transformers|optimum)\.[\w.]*Trainer")
_READ_LATE = ("learning_rate", "lr_scheduler_type", "warmup_steps", "max_steps", "num_train_epochs")
"""The arguments that may still be set between building them and building the Trainer."""
_OTHER_WORK = re.compile(
    r"compute_\w+|evaluat\w+|predict\w*|log(_metrics)?|_?save(_\w+)?|push_to_hub|create_model_card"
    r"|is_\w+|get_\w+_dataloader|_get_\w+_sampler|model|tokenizer|processing_class|\w+_dataset"
    r"|data_collator|state|accelerator"
)
"""The methods and attributes of a Trainer that have nothing to do with its rate or its length."""
_ONLY_LOGS = re.compile(r"transformers\.(?!.*EarlyStopping)[\w.]*Callback")


def arguments_in(script: Script, classes: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield a name such as "line-12" and the options of each call to one of `classes`.

    If other code in the script may overrule the options, they are yielded as `Unfollowed`.
    """
    for call in script.calls(classes):
        try:
            for trainer in _trainers_of(script, call):
                _check_options(trainer)
                _check_subclass(trainer)
                _check_uses(script, trainer)
                _check_trains_once(script, trainer)
            options = script.options(call, "output_dir")
        except UnfollowedError as error:
            options = Unfollowed(error.reason, call.site)
        yield f"line-{call.site.line}", options


def _trainers_of(script: Script, arguments: PythonCall) -> list[PythonCall]:
    """Return the Trainers that receive these arguments. Refuse if other code can change them."""
    trainers: list[PythonCall] = []
    for _, cause, through, by in script.escapes(arguments):
        key = through.removeprefix("=")
        if key != through:
            is_harmless = not is_about_the_rate(key, or_length=True)
            is_harmless |= key in _READ_LATE and not trainers
        elif through:
            is_harmless = through not in ("__dict__", "lr_scheduler_kwargs", "set_lr_scheduler")
        else:
            is_harmless = bool(by and _TRAINER.fullmatch(by.cls.foreign if by.cls else by.target))
            trainers += [by] if by else []
        if not is_harmless:
            raise UnfollowedError(f"the Trainer's arguments may change, as {cause}")
    return trainers


def _check_options(trainer: PythonCall) -> None:
    """Refuse a Trainer that is given an optimizer, or a callback that may do more than log."""
    place = trainer.site.place
    if trainer.gap or trainer.get("optimizer_cls_and_kwargs") is not None:
        raise UnfollowedError(f"the Trainer at {place} may be given its own optimizer")
    if trainer.get("optimizers", [None, None]) != [None, None]:
        raise UnfollowedError(f"the Trainer at {place} is given its own optimizers")
    callbacks = trainer.get("callbacks") or []
    for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
        name = getattr(callback, "target", None) or getattr(callback, "name", "")
        if not _ONLY_LOGS.fullmatch(name):
            raise UnfollowedError(f"a callback at {place} may change the rate or end the run")


def _check_subclass(trainer: PythonCall) -> None:
    """Refuse a subclass that replaces or touches a part of the Trainer that concerns the rate."""
    for name, method in (trainer.cls or {}).items():
        if not isinstance(method, Function):
            is_harmless = not name.startswith(("create_", "get_optimizer", "train", "_"))
        else:
            attributes = [each for each in ast.walk(method.node) if isinstance(each, ast.Attribute)]
            is_harmless = bool(_OTHER_WORK.fullmatch(name)) and not any(map(_touches, attributes))
        if not is_harmless:
            subclass = f"{trainer.name}, at {trainer.site.place},"
            raise UnfollowedError(f"{subclass} has its own {name}, which may replace the scheduler")


def _touches(attribute: ast.Attribute) -> bool:
    sets_argument = isinstance(attribute.ctx, ast.Store) and ".args." in ast.unparse(attribute)
    return sets_argument or attribute.attr in ("optimizer", "lr_scheduler", "control")


def _check_uses(script: Script, trainer: PythonCall) -> None:
    """Refuse a Trainer that other code can change, or whose library is patched."""
    for value, cause, through, by in script.events(Escape):
        if isinstance(value, Imported) and through.startswith("="):
            is_harmless = not re.match(r"(transformers|trl)\b(?!.*logging)", value.name)
        elif value is trainer:
            method = by.name if by and by.receiver is trainer else ""
            name = through.removeprefix("=") or method
            is_harmless = method == "train" or bool(_OTHER_WORK.fullmatch(name))
        else:
            continue
        if not is_harmless:
            raise UnfollowedError(f"the Trainer may change, as {cause}")


def _check_trains_once(script: Script, trainer: PythonCall) -> None:
    """Refuse a Trainer that trains twice, since each call of `train` restarts its schedule."""
    sites = [call.site for call in script.calls(r"\.train") if call.receiver is trainer]
    for site in sites:
        # Calls in the two branches of an `if` exclude each other.
        follows_another = site is not sites[0] and (
            sites[0].conditions == trainer.site.conditions or not site.conditions
        )
        if follows_another or site.loops != trainer.site.loops:
            raise UnfollowedError(f"{site.place} may train again, which restarts the schedule")
